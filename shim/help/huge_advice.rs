//! Asks for huge pages under a fresh destination, and mends what that does to the program's mapping.
//!
//! Advice on a part of a mapping splits it, and `mremap` refuses a range that is in several parts.

use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use crate::engine::{LEAST_HUGE_TRANSFER, Pages};
use crate::engine::{MADV_HUGEPAGE, MADV_POPULATE_WRITE};
use crate::sys;

static HAS_ADVISED: AtomicBool = AtomicBool::new(false);

/// [`Pages::prepare`], for memory that is all about to be written.
pub fn prepare(start: usize, len: usize) -> Pages {
    if len >= LEAST_HUGE_TRANSFER {
        // The parts can be joined again only if the mapping had a page before it was split.
        // SAFETY: this changes no byte.
        unsafe { sys::advise((start + len - 1) & !(sys::page_size() - 1), 1, MADV_POPULATE_WRITE) };
    }
    let pages = Pages::prepare(start as _, len, len);
    if pages != Pages::Ordinary {
        HAS_ADVISED.store(true, Relaxed);
    }
    pages
}

/// Gives the whole range the same advice, if ours may have split it. False if it cannot have.
pub fn rejoin(start: usize, len: usize) -> bool {
    // SAFETY: this changes no byte.
    HAS_ADVISED.load(Relaxed)
        && sys::keeping_errno(|| unsafe { sys::advise(start, len, MADV_HUGEPAGE) })
}
