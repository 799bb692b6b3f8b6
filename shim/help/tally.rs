//! Counts what is taken over and passed on, if `doorbell run` is there to report it.

use core::ptr::null_mut;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicI32, AtomicPtr};

use crate::protocol::help::{Count, Help, Reason, TALLY_VARIABLE, Tally};
use crate::shared_file::{self, SIZE};
use crate::sys;

static TALLY: AtomicPtr<Tally> = AtomicPtr::new(null_mut());

pub fn join() {
    let Some(path) = sys::variable(TALLY_VARIABLE) else { return };
    let size = size_of::<Tally>();
    let address = shared_file::map(path.as_ptr().cast(), 0, size, |it| it[SIZE] == size as u64);
    TALLY.store(address.unwrap_or(0) as _, Relaxed);
}

fn tally() -> Option<&'static Tally> {
    // SAFETY: the pointer is null or to a mapping of this size, which is never unmapped.
    unsafe { TALLY.load(Relaxed).as_ref() }
}

fn add(count: Option<&Count>, bytes: usize, nanoseconds: u64) {
    let Some(count) = count else { return };
    count.calls.fetch_add(1, Relaxed);
    count.bytes.fetch_add(bytes as u64, Relaxed);
    count.nanoseconds.fetch_add(nanoseconds, Relaxed);
}

/// Work that began at `start`, and has just ended.
pub fn taken(help: Help, bytes: usize, start: u64) {
    add(tally().and_then(|it| it.taken.get(help as usize)), bytes, sys::now() - start);
}

pub fn passed(reason: Reason, bytes: usize) {
    // The size of a bad call may be anything.
    let bytes = if reason == Reason::BadArguments { 0 } else { bytes };
    add(tally().and_then(|it| it.passed.get(reason as usize)), bytes, 0);
}

/// Gives `is_right` back.
pub fn verified(bytes: usize, is_right: bool) -> bool {
    if let Some(tally) = tally() {
        add(Some(&tally.verified), bytes, 0);
        tally.wrong.fetch_add((!is_right).into(), Relaxed);
    }
    is_right
}

pub fn count_process() {
    static COUNTED: AtomicI32 = AtomicI32::new(0);
    let this = sys::getpid();
    if let Some(tally) = tally().filter(|_| COUNTED.swap(this, Relaxed) != this) {
        tally.processes.fetch_add(1, Relaxed);
    }
}
