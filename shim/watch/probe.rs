//! Looks at how far the GPU has come, so that waiting for its work can be told from loss.
//!
//! It only queries the stream that the call itself is about to use, and always with a deadline, so
//! it cannot deadlock a program. Times are in nanoseconds.

use core::cell::Cell;
use core::num::NonZeroU64;

use super::sent::mix;
use crate::driver::{self, Driver};
use crate::hooks::Invocation;
use crate::protocol::event::{Call, backlog, flag, memory};
use crate::protocol::role::{CopyShape, Role};
use crate::sys;

/// A stream that drains within this time has no backlog: it is about what one launch takes to run.
const SHORT_BACKLOG: u64 = 25_000;
/// How long to wait for a sampled kernel.
const LONGEST_KERNEL: u64 = 250_000;
/// How long to wait for the work ahead of a copy that is going to wait for it anyway.
const LONGEST_QUEUE: u64 = 2_000_000_000;
/// After a sample, so many times its cost passes before the next: more as a run grows longer.
const SHORTEST_REST: u64 = 100;
const LONGEST_REST: u64 = 1000;
/// Until then, the rest is this part of the time so far, so that 1% of a run has several samples.
const PARTS_OF_A_RUN: u64 = 1000;
/// More than this from one launch to the next is a pause.
const LONGEST_PERIOD: u64 = 100_000;
/// What follows a call as slow as this is always looked at: was the GPU idle meanwhile?
const SLOW_CALL: u64 = 50_000;

/// A pageable download always waits for its stream. Below this size its own time hardly matters.
const LARGE_DOWNLOAD: u64 = 128 << 10;
/// A pageable upload waits once it has filled the driver's staging buffers.
const LARGE_UPLOAD: u64 = 4 << 20;

pub struct Probe {
    first_sample: Cell<u64>,
    last_launch: Cell<u64>,
    /// The time to spend launching before the next sample. By the wall clock, every sample would
    /// fall just after a pause, where the GPU is least like it is the rest of the time.
    until_sample: Cell<u64>,
    follows_slow_call: Cell<bool>,
    /// One more than the major faults when its last wait ended, until it next submits.
    faults_at_wait: Cell<Option<NonZeroU64>>,
}

impl Probe {
    /// Follows the call's start, and moves that past its own looking.
    #[inline(always)]
    pub fn before(&self, invocation: &Invocation, call: &mut Call) {
        let role = invocation.function.role;
        if !role.submits() || call.stream == 0 {
            return;
        }
        if let Some(before) = self.faults_at_wait.take() {
            call.managed_faults =
                (sys::page_faults().major + 1).saturating_sub(before.get()) as u32;
        }
        let is_sample = role.launches() && self.is_sample_due(call.start);
        let follows_slow_call = self.follows_slow_call.take();
        if is_large_and_pageable(role, call) {
            wait_for_queue(Driver::of(invocation), call);
        } else if is_sample || follows_slow_call {
            call.flags |= if is_sample { flag::SAMPLED } else { 0 };
            look_at_backlog(Driver::of(invocation), call);
        }
    }

    /// Follows the call's end.
    #[inline(always)]
    pub fn after(&self, invocation: &Invocation, call: &mut Call) {
        let role = invocation.function.role;
        if call.flags & flag::SAMPLED != 0 {
            self.finish_sample(Driver::of(invocation), call);
        }
        if role.launches() {
            return;
        }
        if call.stream != 0 && is_large_and_pageable(role, call) {
            call.page_faults = (sys::page_faults().minor as u32).wrapping_sub(call.page_faults);
        }
        if call.end - call.start >= SLOW_CALL {
            self.follows_slow_call.set(true);
        }
        if matches!(role, Role::Wait(_)) && driver::has_managed_memory() {
            self.faults_at_wait.set(NonZeroU64::new(sys::page_faults().major + 1));
        }
    }

    #[inline(always)]
    fn is_sample_due(&self, now: u64) -> bool {
        let period = (now - self.last_launch.replace(now)).min(LONGEST_PERIOD);
        self.until_sample.set(self.until_sample.get().saturating_sub(period));
        self.until_sample.get() == 0
    }

    /// On a stream that had no backlog, the time until it is idle again is the kernel's.
    #[cold]
    fn finish_sample(&self, driver: Driver, call: &mut Call) {
        if call.backlog == backlog::NONE && call.result == driver::SUCCESS {
            drains(driver, call.stream, call.end + LONGEST_KERNEL);
            call.watched_after = since(call.end);
        }
        // A thread that was descheduled in a sample has not spent that time on it.
        let cost = u64::from(call.watched_before).min(2 * SHORT_BACKLOG)
            + u64::from(call.watched_after).min(LONGEST_KERNEL);
        if self.first_sample.get() == 0 {
            self.first_sample.set(call.end);
        }
        let (cost, part) = (cost.max(5_000), (call.end - self.first_sample.get()) / PARTS_OF_A_RUN);
        let rest = part.clamp(SHORTEST_REST * cost, LONGEST_REST * cost);
        // By chance, so that samples keep step with no loop.
        self.until_sample.set(rest / 2 + mix(call.end, 0) % rest);
    }
}

fn is_large_and_pageable(role: Role, call: &Call) -> bool {
    let Role::Copy(shape, _) = role else { return false };
    shape != CopyShape::Batch
        && match (call.from, call.to) {
            (memory::PAGEABLE, memory::DEVICE) => call.bytes >= LARGE_UPLOAD,
            (memory::DEVICE, memory::PAGEABLE) => call.bytes >= LARGE_DOWNLOAD,
            _ => false,
        }
}

/// Does the waiting that the driver would do, so that the rest of the call is the copy alone.
#[cold]
fn wait_for_queue(driver: Driver, call: &mut Call) {
    if drains(driver, call.stream, call.start + LONGEST_QUEUE) == Some(true) {
        call.flags |= flag::DRAINED;
    }
    call.queued = since(call.start);
    call.page_faults = sys::page_faults().minor as u32;
}

#[cold]
fn look_at_backlog(driver: Driver, call: &mut Call) {
    call.backlog = match drains(driver, call.stream, call.start + SHORT_BACKLOG) {
        Some(true) => backlog::NONE,
        Some(false) => backlog::SOME,
        None => backlog::UNKNOWN,
    };
    call.watched_before = since(call.start);
    call.start += u64::from(call.watched_before);
}

/// Whether the stream is idle by `deadline`. `None` if that cannot be asked.
fn drains(driver: Driver, stream: u64, deadline: u64) -> Option<bool> {
    let start = sys::now();
    loop {
        let asked = sys::now();
        let is_idle = driver.is_idle(stream)?;
        if is_idle || asked > deadline {
            return Some(is_idle);
        }
        if asked - start > LONGEST_KERNEL {
            sys::sched_yield();
        }
    }
}

fn since(start: u64) -> u32 {
    (sys::now() - start).try_into().unwrap_or(u32::MAX)
}
