//! This process's place in a trace: the memory that it shares with the tracer, and its rank.

use core::ptr::null_mut;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32};

use super::{memory, thread};
use crate::protocol::rings::{PATH_VARIABLE, RANK_VARIABLES, Shared, phase};
use crate::sys;

static HAS_TRIED: AtomicBool = AtomicBool::new(false);
static SHARED: AtomicPtr<Shared> = AtomicPtr::new(null_mut());
/// The rank plus one, or 0.
static RANK: AtomicU32 = AtomicU32::new(0);

/// Joins the trace that the environment names, if there is one. It is done as the process starts,
/// since a program may later overwrite its environment, or give up its rights.
#[cold]
pub fn join() {
    if HAS_TRIED.swap(true, AcqRel) {
        return;
    }
    let ranks = RANK_VARIABLES.into_iter().filter_map(sys::variable);
    let rank = ranks.filter_map(|text| text.to_str().ok()?.parse::<u32>().ok()).next();
    RANK.store(rank.map_or(0, |rank| rank.wrapping_add(1)), Relaxed);
    let map = || memory::map_shared(sys::variable(PATH_VARIABLE)?);
    if let Some(address) = sys::keeping_errno(map).filter(|_| thread::prepare()) {
        SHARED.swap(address as *mut Shared, AcqRel);
    }
}

#[inline(always)]
pub fn shared() -> Option<&'static Shared> {
    // SAFETY: the pointer is null or to a mapping of this size, which is never unmapped.
    unsafe { SHARED.load(Acquire).as_ref() }
}

/// One of the values in [`phase`].
#[inline(always)]
pub fn phase() -> u32 {
    // Another library's initialiser may use the driver before the shim's has run.
    if !HAS_TRIED.load(Relaxed) {
        join();
    }
    shared().map_or(phase::OVER, |shared| shared.phase.load(Relaxed))
}

/// Whether there is a trace that is not over.
pub fn is_wanted() -> bool {
    phase() != phase::OVER
}

pub fn is_explaining() -> bool {
    shared().is_some_and(|shared| shared.phase.load(Relaxed) == phase::EXPLAINING)
}

pub fn rank_plus_one() -> u32 {
    RANK.load(Relaxed)
}
