//! Delivers events: to a function in this process for `explain`, or down a named pipe for `trace`.

use core::ffi::{CStr, c_long, c_void};
use core::mem::transmute;
use core::ptr::null_mut;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicPtr, AtomicU8, AtomicU32};

use crate::record::{PIPE_VARIABLE, Record, Sink};
use crate::sys::{self, number};

static SINK: AtomicPtr<c_void> = AtomicPtr::new(null_mut());
static LOST: AtomicU32 = AtomicU32::new(0);
/// The pipe's path as a C string. It is a copy, because a program may overwrite its environment.
static PIPE: [AtomicU8; 1024] = [const { AtomicU8::new(0) }; 1024];

pub fn find_pipe() {
    // SAFETY: the name is a C string, and so is a value that is not null.
    let path = unsafe {
        let value = sys::getenv(PIPE_VARIABLE.as_ptr());
        if value.is_null() { c"" } else { CStr::from_ptr(value) }
    };
    if path.count_bytes() < PIPE.len() {
        PIPE.iter().zip(path.to_bytes()).for_each(|(slot, &byte)| slot.store(byte, Relaxed));
    }
}

/// Sends all further events to `sink`.
#[unsafe(no_mangle)]
pub extern "C" fn doorbell_shim_watch(sink: Sink) {
    SINK.store(sink as *mut c_void, Release);
}

pub fn send(record: &mut Record) {
    // SAFETY: the pointer is null or a `Sink`.
    if let Some(sink) = unsafe { transmute::<*mut c_void, Option<Sink>>(SINK.load(Acquire)) } {
        return sink(record);
    }
    if PIPE[0].load(Relaxed) == 0 {
        return;
    }
    record.process = sys::getpid() as u32;
    // SAFETY: gettid takes no argument.
    record.thread = unsafe { sys::syscall(number::GETTID) } as u32;
    record.call = crate::caller::driver_call();
    record.lost = LOST.swap(0, Relaxed);
    if !write_to_pipe(record) {
        LOST.fetch_add(record.lost.saturating_add(1), Relaxed);
    }
}

fn write_to_pipe(record: &Record) -> bool {
    // O_RDWR, O_NONBLOCK and O_CLOEXEC. Being a reader too, we can never get SIGPIPE.
    const FLAGS: c_long = 0o2 | 0o4000 | 0o2000000;
    // SAFETY: PIPE's last byte is always 0.
    let pipe = unsafe { sys::syscall(number::OPENAT, sys::AT_FDCWD, PIPE.as_ptr(), FLAGS) };
    if pipe < 0 {
        if sys::errno() == sys::ENOENT {
            // The trace is over, and this process has outlived it.
            PIPE[0].store(0, Relaxed);
        }
        return false;
    }
    // Once events are being lost, waiting for each would slow the program to a crawl.
    let patient = record.lost == 0;
    let sent = loop {
        // SAFETY: the pointer and the size are the record's.
        if unsafe { sys::syscall(number::WRITE, pipe, record, size_of::<Record>()) } > 0 {
            break true;
        }
        if !(sys::errno() == sys::EAGAIN && patient && wait_for_room(pipe)) {
            break false;
        }
    };
    // SAFETY: the descriptor was opened above.
    unsafe { sys::syscall(number::CLOSE, pipe) };
    sent
}

/// Waits up to a second. False if the pipe stayed full.
fn wait_for_room(pipe: c_long) -> bool {
    const POLLOUT: i32 = 4;
    let (mut poll, mut timeout) = ([pipe as i32, POLLOUT], [1i64, 0]);
    // SAFETY: these are one pollfd and one timespec, and there is no signal mask.
    unsafe { sys::syscall(number::PPOLL, &mut poll, 1usize, &mut timeout, 0usize, 0usize) != 0 }
}
