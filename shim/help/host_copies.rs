//! Shares with the workers the `memcpy` by which safetensors, JAX and NumPy fill and empty their own
//! pinned buffers, and the `memset` by which JAX clears a download's fresh destination.
//!
//! That allocates nothing, starts no thread and waits for none of the program's, and the caller does
//! any piece that no worker takes. So it is safe in a signal handler.

use core::ops::Range;
use core::slice;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use super::checks::require;
use super::faults::Faults;
use super::gpu::Gpu;
use super::undisturbed::{undisturbed, uninterrupted};
use super::{huge_advice, pinned_ranges, settings, tally, verify, workers};
use crate::driver::{self, Driver};
use crate::engine::{Pages, Workers, streaming};
use crate::hooks::Invocation;
use crate::protocol::help::{Help, Reason};
use crate::sys;

/// It is more than is written at a time, so that a piece is never shared out again.
pub const LARGE: usize = 4 << 20;
const PIECE: usize = 256 << 10;
const HUGE_PIECE: usize = 2 << 20;

static MISSED_WORKERS: AtomicBool = AtomicBool::new(false);

#[derive(Clone, Copy)]
enum Source {
    Memory(usize),
    Byte(u8),
}

/// `memcpy` cannot start threads, so the next driver call does that for it.
#[inline(always)]
pub fn start_workers_if_missed(invocation: &Invocation) {
    if MISSED_WORKERS.load(Relaxed)
        && !workers::are_inherited()
        && MISSED_WORKERS.swap(false, Relaxed)
    {
        undisturbed(|| Gpu::current(Driver::of(invocation)).ok().and_then(workers::start));
    }
}

fn is_wanted(len: usize) -> bool {
    let settings = settings::get();
    settings.memcpy && len >= settings.threshold && !workers::are_inherited()
}

/// Whether the copy has been made. If not, any part of it may have been.
///
/// # Safety
/// As for `memmove`.
pub unsafe fn copy(to: usize, from: usize, len: usize) -> bool {
    if !is_wanted(len) || to.abs_diff(from) < len {
        return false;
    }
    let Some(pinned) = pinned_ranges::at(to).or_else(|| pinned_ranges::at(from)) else {
        return false;
    };
    let Some(workers) = workers::started(pinned.device) else {
        MISSED_WORKERS.store(true, Relaxed);
        return false;
    };
    // SAFETY: passed on to the caller, and the two do not overlap.
    uninterrupted(|| unsafe { share(workers, to, prepare(to, len), Source::Memory(from), len) })
}

/// The same for `memset`, of pages that have never been touched.
///
/// # Safety
/// As for `memset`.
pub unsafe fn fill(to: usize, value: usize, len: usize) -> bool {
    let Some(workers) = workers::any_started().filter(|_| is_wanted(len)) else { return false };
    uninterrupted(|| match prepare(to, len) {
        Pages::Ordinary => false,
        // SAFETY: passed on to the caller.
        pages => unsafe { share(workers, to, pages, Source::Byte(value as u8), len) },
    })
}

/// Managed memory looks fresh too, and a signal handler cannot ask the driver which this is.
fn prepare(to: usize, len: usize) -> Pages {
    if driver::has_managed_memory() { Pages::Ordinary } else { huge_advice::prepare(to, len) }
}

/// # Safety
/// `len` bytes must be the caller's to write at `to`, and to read at a source apart from those.
unsafe fn share(workers: &Workers, to: usize, pages: Pages, source: Source, len: usize) -> bool {
    let (began, helpers, settings) = (sys::now(), workers.for_transfer(len), settings::get());
    let (faults, failed) = (Faults::now(), AtomicBool::new(false));
    let write = |at: usize, len: usize| {
        pages.populate((to + at) as _, len);
        let allow = |start: usize, writes| faults.allow(start + at..start + at + len, writes);
        // SAFETY: the piece is of the caller's ranges.
        unsafe {
            match source {
                Source::Memory(from) if allow(from, false) && allow(to, true) => {
                    streaming((from + at) as _, (to + at) as _, len)
                }
                Source::Byte(value) if allow(to, true) => {
                    ((to + at) as *mut u8).write_bytes(value, len)
                }
                _ => failed.store(true, Relaxed),
            }
        }
    };
    let write_piece = |Range { start, end }| {
        (start..end).step_by(HUGE_PIECE).for_each(|at: usize| write(at, HUGE_PIECE.min(end - at)));
    };
    // SAFETY: they are the caller's ranges.
    let is_right = || unsafe {
        match source {
            Source::Memory(from) => verify::are_same(to as _, from as _, len),
            Source::Byte(value) => {
                slice::from_raw_parts(to as *const u8, len).iter().all(|&it| it == value)
            }
        }
    };
    let attempt = || {
        require(helpers.count() > 0 || settings.insists(), Reason::NoFreeCore)?;
        let is_fresh = pages != Pages::Ordinary;
        let piece = if is_fresh { HUGE_PIECE } else { PIECE };
        let is_done = helpers.spread(len, piece, is_fresh, &write_piece) && !failed.load(Relaxed);
        require(is_done && (!settings.verify || tally::verified(len, is_right())), Reason::Failed)
    };
    let help = if matches!(source, Source::Byte(_)) { Help::Memset } else { Help::Memcpy };
    attempt().map(|()| tally::taken(help, len, began)).map_err(|it| tally::passed(it, len)).is_ok()
}
