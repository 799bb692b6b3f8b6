//! What the environment asks for. It is read once, since a program may later overwrite it.

use core::ffi::CStr;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicUsize};

use super::tally;
use crate::protocol::help::*;
use crate::sys;

static HAS_TRIED: AtomicBool = AtomicBool::new(false);
static IS_ON: AtomicBool = AtomicBool::new(false);
static SWITCHES: [AtomicBool; 4] = [const { AtomicBool::new(false) }; 4];
static NUMBERS: [AtomicUsize; 3] = [const { AtomicUsize::new(0) }; 3];

#[cold]
pub fn read() {
    if HAS_TRIED.swap(true, AcqRel) {
        return;
    }
    let text = |name: &'static CStr| sys::variable(name)?.to_str().ok();
    let Some(words) = text(SWITCHES_VARIABLE) else { return };
    let names = [switch::COPIES, switch::PINNING, switch::MEMCPY, switch::VERIFY];
    for (slot, name) in SWITCHES.iter().zip(names) {
        slot.store(switch::is_among(words, name), Relaxed);
    }
    let defaults = [
        (THREADS_VARIABLE, DEFAULT_THREADS),
        (PINNED_VARIABLE, DEFAULT_PINNED),
        (THRESHOLD_VARIABLE, DEFAULT_THRESHOLD),
    ];
    for (slot, (name, default)) in NUMBERS.iter().zip(defaults) {
        // A limit that cannot be read cannot be kept to, so nothing is helped.
        let Ok(number) = text(name).map_or(Ok(default), |it| it.trim().parse()) else { return };
        slot.store(number, Relaxed);
    }
    sys::keeping_errno(tally::join);
    IS_ON.store(true, Release);
}

#[inline(always)]
pub fn is_on() -> bool {
    // Another library's initialiser may use the driver before the shim's has run.
    if !HAS_TRIED.load(Relaxed) {
        read();
    }
    IS_ON.load(Acquire)
}

#[inline(always)]
pub fn get() -> Settings {
    let [copies, pinning, memcpy, verify] = SWITCHES.each_ref().map(|it| it.load(Relaxed));
    let [threads, pinned, threshold] = NUMBERS.each_ref().map(|it| it.load(Relaxed));
    Settings { copies, pinning, memcpy, verify, threads, pinned, threshold }
}
