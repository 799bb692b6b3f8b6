//! Counts the functions that are too cheap and too common for an event each.
//!
//! A framework makes up to twenty such calls for each launch. So one call is timed, and is counted
//! together with the next so many in advance. Those get passes, which a stub spends without entering
//! Rust. At the end, the tracer takes the unspent passes off the count.

use core::sync::atomic::Ordering::Relaxed;

use super::thread::Thread;
use crate::hooks::{self, Invocation};
use crate::sys;

/// The first so many calls are all timed, and then one in so many. It is prime, so that it keeps
/// step with no loop.
const STRIDE: u8 = 251;

#[cold]
#[inline(never)]
pub fn count(thread: &Thread, invocation: &Invocation, perform: impl FnOnce() -> u32) -> u32 {
    let Some(ring) = thread.writer.ring_for_one_event() else { return perform() };
    let (before, start) = (sys::now(), sys::now());
    let result = perform();
    // Reading the clock takes as long as many a getter.
    let time = (sys::now() - start).saturating_sub(start - before);

    let tally = &ring.getters[invocation.function.symbol as usize];
    let calls = tally.calls.load(Relaxed);
    let weight = if calls < STRIDE.into() { 1 } else { STRIDE };
    tally.calls.store(calls + u64::from(weight), Relaxed);
    tally.nanoseconds.store(tally.nanoseconds.load(Relaxed) + time * u64::from(weight), Relaxed);
    ring.passes[invocation.hook].store(weight - 1, Relaxed);
    hooks::use_passes(Some(&ring.passes));
    result
}
