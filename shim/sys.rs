//! The few parts of glibc and Linux that the shim uses. It is built with no crates.

use core::ffi::{CStr, c_char, c_int, c_long, c_void};
use core::sync::atomic::AtomicU32;

pub use crate::engine::{now, page_size};

pub const RTLD_NEXT: *mut c_void = usize::MAX as *mut c_void;
pub const RTLD_DEFAULT: *mut c_void = core::ptr::null_mut();
pub const AT_FDCWD: c_long = -100;
pub const READ_AND_WRITE: c_long = 3;
pub const MAP_SHARED: c_int = 1;
pub const MAP_PRIVATE: c_int = 2;
pub const MAP_FIXED: c_int = 0x10;
pub const MAP_ANONYMOUS: c_int = 0x20;
pub const MAP_FAILED: usize = usize::MAX;
pub const SIGSEGV: c_int = 11;
/// The smallest page of any machine.
pub const SMALLEST_PAGE: usize = 4096;

/// System call numbers. Raw calls are not cancellation points, and nothing interposes them.
#[cfg(target_arch = "x86_64")]
pub mod number {
    use core::ffi::c_long;
    pub const CLOSE: c_long = 3;
    pub const FSTAT: c_long = 5;
    pub const MMAP: c_long = 9;
    pub const MUNMAP: c_long = 11;
    pub const RT_SIGPROCMASK: c_long = 14;
    pub const IOCTL: c_long = 16;
    pub const MREMAP: c_long = 25;
    pub const MADVISE: c_long = 28;
    pub const NANOSLEEP: c_long = 35;
    pub const GETRUSAGE: c_long = 98;
    pub const PRCTL: c_long = 157;
    pub const GETTID: c_long = 186;
    pub const FUTEX: c_long = 202;
    pub const SCHED_GETAFFINITY: c_long = 204;
    pub const OPENAT: c_long = 257;
    pub const PROCESS_VM_READV: c_long = 310;
}

#[cfg(target_arch = "aarch64")]
pub mod number {
    use core::ffi::c_long;
    pub const CLOSE: c_long = 57;
    pub const FSTAT: c_long = 80;
    pub const MMAP: c_long = 222;
    pub const MUNMAP: c_long = 215;
    pub const IOCTL: c_long = 29;
    pub const MREMAP: c_long = 216;
    pub const MADVISE: c_long = 233;
    pub const FUTEX: c_long = 98;
    pub const NANOSLEEP: c_long = 101;
    pub const RT_SIGPROCMASK: c_long = 135;
    pub const GETRUSAGE: c_long = 165;
    pub const PRCTL: c_long = 167;
    pub const GETTID: c_long = 178;
    pub const SCHED_GETAFFINITY: c_long = 123;
    pub const OPENAT: c_long = 56;
    pub const PROCESS_VM_READV: c_long = 270;
}

#[link(name = "c")]
unsafe extern "C" {
    pub fn syscall(number: c_long, ...) -> c_long;
    fn getenv(name: *const c_char) -> *const c_char;
    pub fn readlink(path: *const c_char, buffer: *mut u8, size: usize) -> isize;
    pub fn snprintf(buffer: *mut c_char, size: usize, format: *const c_char, ...) -> c_int;
    pub fn realpath(path: *const c_char, resolved: *mut u8) -> *const c_char;
    /// Both point to a `struct sigaction`, or are null.
    pub fn sigaction(signal: c_int, new: *const c_void, old: *mut c_void) -> c_int;
    pub safe fn sched_yield() -> c_int;
    pub safe fn getpid() -> c_int;
    pub safe fn abort() -> !;
    safe fn __errno_location() -> *mut c_int;
}

pub fn errno() -> c_int {
    // SAFETY: glibc gives each thread its own errno.
    unsafe { *__errno_location() }
}

pub fn set_errno(value: c_int) {
    // SAFETY: glibc gives each thread its own errno.
    unsafe { *__errno_location() = value }
}

/// One thread's errno. It cannot be sent to another.
#[derive(Clone, Copy)]
pub struct Errno(*mut c_int);

impl Errno {
    pub fn of_this_thread() -> Self {
        Self(__errno_location())
    }

    /// Runs `work`, and leaves errno as it was.
    #[inline(always)]
    pub fn keep<T>(self, work: impl FnOnce() -> T) -> T {
        // SAFETY: glibc gives each thread its own errno.
        let before = unsafe { *self.0 };
        let result = work();
        // SAFETY: likewise.
        unsafe { *self.0 = before };
        result
    }
}

pub fn keeping_errno<T>(work: impl FnOnce() -> T) -> T {
    Errno::of_this_thread().keep(work)
}

/// A variable of the environment, which the caller must not keep.
pub fn variable(name: &CStr) -> Option<&CStr> {
    // SAFETY: the name is a C string, and so is a value that is not null.
    unsafe { getenv(name.as_ptr()).as_ref().map(|value| CStr::from_ptr(value)) }
}

/// Maps memory that can be read and written. `fd` is -1 for zeros of this process's own.
pub fn map(length: usize, fd: c_long, offset: usize) -> Option<usize> {
    let flags = c_long::from(if fd < 0 { MAP_PRIVATE | MAP_ANONYMOUS } else { MAP_SHARED });
    // SAFETY: the kernel chooses the address, so nothing is replaced.
    let address =
        unsafe { syscall(number::MMAP, 0usize, length, READ_AND_WRITE, flags, fd, offset) };
    (address != -1).then_some(address as usize)
}

/// # Safety
/// Nothing may use that memory any more.
pub unsafe fn unmap(address: usize, length: usize) {
    // SAFETY: passed on to the caller.
    unsafe { syscall(number::MUNMAP, address, length) };
}

/// Whether the kernel took the advice.
///
/// # Safety
/// It must not be advice that drops pages which are in use.
pub unsafe fn advise(address: usize, length: usize, advice: c_int) -> bool {
    // SAFETY: passed on to the caller.
    unsafe { syscall(number::MADVISE, address, length, c_long::from(advice)) == 0 }
}

/// Whether a load from `address` would succeed. The kernel reads a signal set before it looks at what
/// it is to do with it, and so says whether it could. No sandbox forbids this call.
pub fn is_readable(address: usize) -> bool {
    const EINVAL: c_int = 22;
    const NO_SUCH_ACTION: c_long = -1;
    // SAFETY: the kernel checks the address, and the call changes nothing.
    let result =
        unsafe { syscall(number::RT_SIGPROCMASK, NO_SUCH_ACTION, address & !7, 0usize, 8usize) };
    result < 0 && errno() == EINVAL
}

pub fn thread_id() -> u32 {
    // SAFETY: gettid takes no argument.
    unsafe { syscall(number::GETTID) as u32 }
}

/// This thread's name, padded with zeros.
pub fn thread_name() -> [u8; 16] {
    const PR_GET_NAME: c_long = 16;
    let mut name = [0; 16];
    // SAFETY: the kernel writes sixteen bytes at most.
    unsafe { syscall(number::PRCTL, PR_GET_NAME, &mut name) };
    name
}

pub struct PageFaults {
    pub minor: u64,
    pub major: u64,
}

/// This thread's, so far.
pub fn page_faults() -> PageFaults {
    const RUSAGE_THREAD: c_long = 1;
    let mut usage = [0u64; 18];
    // SAFETY: this is the size of `struct rusage` on both architectures.
    unsafe { syscall(number::GETRUSAGE, RUSAGE_THREAD, &mut usage) };
    PageFaults { minor: usage[8], major: usage[9] }
}

pub fn sleep(nanoseconds: u32) {
    // SAFETY: this is one timespec, and the time that is left is not asked for.
    unsafe { syscall(number::NANOSLEEP, &[0, i64::from(nanoseconds)], 0usize) };
}

/// Sleeps until `word` is woken, unless it has changed. It may be shared with another process.
pub fn sleep_while(word: &AtomicU32, value: u32, nanoseconds: u32) {
    const WAIT: c_long = 0;
    let timeout = [0, i64::from(nanoseconds)];
    // SAFETY: the kernel reads the word and one timespec.
    unsafe { syscall(number::FUTEX, word, WAIT, c_long::from(value), &timeout) };
}

pub fn wake(word: &AtomicU32) {
    const WAKE: c_long = 1;
    // SAFETY: the kernel uses only the word's address.
    unsafe { syscall(number::FUTEX, word, WAKE, 1usize) };
}

/// Gives the mask that this thread had, with a bit for each signal from 1.
fn change_signal_mask(how: c_long, mask: u64) -> u64 {
    let mut before = 0u64;
    // SAFETY: both sets are of the size that is given.
    unsafe { syscall(number::RT_SIGPROCMASK, how, &mask, &mut before, 8usize) };
    before
}

const SIG_BLOCK: c_long = 0;

#[cfg(target_arch = "x86_64")]
pub fn blocked_signals() -> u64 {
    change_signal_mask(SIG_BLOCK, 0)
}

pub fn set_signal_mask(mask: u64) {
    const SIG_SETMASK: c_long = 2;
    change_signal_mask(SIG_SETMASK, mask);
}

/// Holds back every signal until `work` is done. If it faults, the process ends.
pub fn without_signals<T>(work: impl FnOnce() -> T) -> T {
    let before = change_signal_mask(SIG_BLOCK, u64::MAX);
    let result = work();
    set_signal_mask(before);
    result
}

/// `text`, cut short or padded with zeros.
pub fn padded<const N: usize>(text: &[u8]) -> [u8; N] {
    core::array::from_fn(|i| text.get(i).copied().unwrap_or(0))
}
