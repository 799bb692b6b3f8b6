//! Work that the workers share cannot be jumped out of.

use core::ffi::c_int;

#[link(name = "pthread")]
unsafe extern "C" {
    safe fn pthread_setcancelstate(state: c_int, old: &mut c_int) -> c_int;
}

/// Holds back cancellation until `work` is done, and leaves errno as it was.
///
/// Signals still arrive. No handler may jump out of a driver call anyway, and a collector that stops
/// every thread by a signal would wait for ever if this one were waiting for a stopped one's lock.
pub fn undisturbed<T>(work: impl FnOnce() -> T) -> T {
    const PTHREAD_CANCEL_DISABLE: c_int = 1;
    let mut cancels = 0;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &mut cancels);
    let result = crate::sys::keeping_errno(work);
    pthread_setcancelstate(cancels, &mut 0);
    result
}

/// Holds back signals too, for work that waits for none of the program's threads.
#[cfg(memcpy)]
pub fn uninterrupted<T>(work: impl FnOnce() -> T) -> T {
    type SignalSet = [u64; 16];
    unsafe extern "C" {
        fn pthread_sigmask(how: c_int, set: *const SignalSet, old: *mut SignalSet) -> c_int;
    }
    const SIG_BLOCK: c_int = 0;
    const SIG_SETMASK: c_int = 2;
    // An instruction raises these, and blocking one would end the process: ILL, TRAP, BUS, FPE, SEGV
    // and SYS.
    let faults = [4, 5, 7, 8, 11, 31].iter().fold(0, |set, signal| set | 1u64 << (signal - 1));
    let (mut signals, mut before) = ([0; 16], [0; 16]);
    signals[0] = !faults;
    // SAFETY: both sets are locals, of the size of libc's.
    unsafe { pthread_sigmask(SIG_BLOCK, &signals, &mut before) };
    let result = undisturbed(work);
    // SAFETY: likewise.
    unsafe { pthread_sigmask(SIG_SETMASK, &before, core::ptr::null_mut()) };
    result
}
