//! The few functions of libc that the engine uses. It is also built with no crate to declare them.

use core::ffi::{CStr, c_char, c_int, c_long, c_uint, c_void};
use core::ptr;

/// Times are in nanoseconds.
pub const MICROSECOND: u64 = 1000;

pub type Thread = usize;

/// Room for a `sem_t`.
#[repr(C)]
pub struct Semaphore(core::cell::UnsafeCell<[u64; 4]>);

// SAFETY: only the functions made for sharing it reach it.
unsafe impl Sync for Semaphore {}

#[repr(C)]
#[derive(Default)]
struct Timespec {
    seconds: c_long,
    nanoseconds: c_long,
}

type SignalSet = [u64; 16];
pub type CpuMask = [u64; 16];

unsafe extern "C" {
    pub safe fn getpid() -> c_int;
    pub safe fn sched_getcpu() -> c_int;
    pub safe fn pthread_self() -> Thread;
    safe fn sched_yield() -> c_int;
    safe fn sched_getscheduler(process: c_int) -> c_int;
    safe fn sysconf(name: c_int) -> c_long;
    pub fn madvise(start: *mut c_void, len: usize, advice: c_int) -> c_int;
    pub fn mincore(start: *mut c_void, len: usize, resident: *mut u8) -> c_int;
    pub fn pthread_join(thread: Thread, result: *mut *mut c_void) -> c_int;
    pub fn pthread_getaffinity_np(thread: Thread, size: usize, cpus: *mut CpuMask) -> c_int;
    pub fn pthread_setaffinity_np(thread: Thread, size: usize, cpus: *const CpuMask) -> c_int;
    fn pthread_create(
        thread: *mut Thread,
        attributes: *const c_void,
        run: extern "C" fn(*mut c_void) -> *mut c_void,
        argument: *mut c_void,
    ) -> c_int;
    fn pthread_getcpuclockid(thread: Thread, clock: *mut c_int) -> c_int;
    fn pthread_setname_np(thread: Thread, name: *const c_char) -> c_int;
    fn pthread_setschedparam(thread: Thread, policy: c_int, priority: *const [c_long; 8]) -> c_int;
    fn pthread_sigmask(how: c_int, set: *const SignalSet, old: *mut SignalSet) -> c_int;
    fn sigfillset(set: *mut SignalSet) -> c_int;
    fn sigdelset(set: *mut SignalSet, signal: c_int) -> c_int;
    fn sem_init(semaphore: *const Semaphore, shared: c_int, value: c_uint) -> c_int;
    fn sem_post(semaphore: *const Semaphore) -> c_int;
    fn sem_wait(semaphore: *const Semaphore) -> c_int;
    fn clock_gettime(clock: c_int, time: *mut Timespec) -> c_int;
    fn nanosleep(time: *const Timespec, left: *mut Timespec) -> c_int;
    fn open(path: *const c_char, flags: c_int, ...) -> c_int;
    fn read(file: c_int, to: *mut c_void, len: usize) -> isize;
    fn close(file: c_int) -> c_int;
}

fn time_of(clock: c_int) -> u64 {
    let mut time = Timespec::default();
    // SAFETY: the pointer is to a local.
    unsafe { clock_gettime(clock, &mut time) };
    time.seconds as u64 * 1_000_000_000 + time.nanoseconds as u64
}

/// By CLOCK_MONOTONIC, which all processes share.
#[inline]
pub fn now() -> u64 {
    const CLOCK_MONOTONIC: c_int = 1;
    time_of(CLOCK_MONOTONIC)
}

/// The CPU time that a thread has used.
///
/// # Safety
/// The thread must not have been joined.
pub unsafe fn cpu_time(thread: Thread) -> Option<u64> {
    let mut clock = 0;
    // SAFETY: passed on to the caller, and the pointer is to a local.
    (unsafe { pthread_getcpuclockid(thread, &mut clock) } == 0).then(|| time_of(clock))
}

/// Sleeps for under a second.
pub fn sleep(time: u64) {
    // SAFETY: the pointer is to a local.
    unsafe { nanosleep(&Timespec { seconds: 0, nanoseconds: time as c_long }, ptr::null_mut()) };
}

pub fn yield_now() {
    sched_yield();
}

pub fn page_size() -> usize {
    const SC_PAGESIZE: c_int = 30;
    sysconf(SC_PAGESIZE).max(4096) as usize
}

pub fn online_cpus() -> usize {
    const SC_NPROCESSORS_ONLN: c_int = 84;
    sysconf(SC_NPROCESSORS_ONLN).max(1) as usize
}

/// As much of a file's start as one read gives. No descriptor stays open.
pub fn read_file<'a>(path: &CStr, buffer: &'a mut [u8]) -> Option<&'a [u8]> {
    const O_CLOEXEC: c_int = 0o2000000;
    // SAFETY: the path ends in a zero, the buffer has that length, and the descriptor is ours.
    let len = unsafe {
        let file = Some(open(path.as_ptr(), O_CLOEXEC)).filter(|&file| file >= 0)?;
        (read(file, buffer.as_mut_ptr().cast(), buffer.len()), close(file)).0
    };
    buffer.get(..usize::try_from(len).ok()?)
}

/// Starts a thread that takes none of the program's signals, and that never takes a core from
/// another thread just because it has been woken.
pub fn spawn(
    name: &CStr,
    run: extern "C" fn(*mut c_void) -> *mut c_void,
    argument: usize,
) -> Option<Thread> {
    const SIG_SETMASK: c_int = 2;
    // A fault is the thread's own, and the program may have a handler for it.
    const FAULTS: [c_int; 2] = [7, 11];
    let (mut thread, mut blocked, mut before) = (0, [0; 16], [0; 16]);
    // SAFETY: the pointers are to locals, which are at least as large as libc's types.
    unsafe {
        sigfillset(&mut blocked);
        FAULTS.into_iter().for_each(|signal| _ = sigdelset(&mut blocked, signal));
        pthread_sigmask(SIG_SETMASK, &blocked, &mut before);
        let status =
            pthread_create(&mut thread, ptr::null(), run, ptr::without_provenance_mut(argument));
        pthread_sigmask(SIG_SETMASK, &before, ptr::null_mut());
        if status != 0 {
            return None;
        }
        pthread_setname_np(thread, name.as_ptr());
        set_preempts(thread, false);
    }
    Some(thread)
}

const SCHED_OTHER: c_int = 0;
const SCHED_BATCH: c_int = 3;

/// Says whether a thread may take a core from another when it is woken. In a program that has
/// chosen some other policy, nothing changes.
///
/// # Safety
/// The thread must not have been joined.
pub unsafe fn set_preempts(thread: Thread, preempts: bool) {
    if sched_getscheduler(0) == SCHED_OTHER {
        let policy = if preempts { SCHED_OTHER } else { SCHED_BATCH };
        // SAFETY: passed on to the caller, and the zeros are at least a `sched_param`.
        unsafe { pthread_setschedparam(thread, policy, &[0; 8]) };
    }
}

impl Semaphore {
    /// # Safety
    /// No other thread may be using it.
    pub unsafe fn reset(&self) {
        // SAFETY: passed on to the caller.
        unsafe { sem_init(self, 0, 0) };
    }

    pub fn post(&self) {
        // SAFETY: any thread may do this.
        unsafe { sem_post(self) };
    }

    /// It may return with no post.
    pub fn wait(&self) {
        // SAFETY: any thread may do this.
        unsafe { sem_wait(self) };
    }
}
