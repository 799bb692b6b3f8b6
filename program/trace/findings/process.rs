//! Follows one process's calls, and what they show of whether the GPU had work.

use super::allocations::Allocations;
use super::copies::{self, SmallCopies};
use super::helped::Saving;
use super::launches::Launches;
use super::ledger::{Cause, Key, Ledger, Loss, ROUND_TRIP};
use super::legacy::Streams;
use super::loops::recurs;
use super::rates::Rates;
use super::waits::{self, Wait, Waits};
use crate::trace::calls::event::Call;
use crate::trace::shim::protocol::event::LEGACY_STREAM;
use crate::trace::shim::protocol::functions::Symbol;
use crate::trace::shim::protocol::role::{Awaited, Resource, Role};

/// The most that serving one fault on managed memory is taken to need.
const LONGEST_FAULT: f64 = 1e-3;

#[derive(Default)]
pub struct Process {
    ledger: Ledger,
    launches: Launches,
    small_copies: SmallCopies,
    waits: Waits,
    allocations: Allocations,
    streams: Streams,
    under_run: Saving,
    /// When the host last came back from the driver.
    now: f64,
    /// The stream of the last submission, until it is known to have finished.
    busy_stream: Option<u64>,
    /// An event that was recorded behind that submission.
    closing_event: Option<u64>,
    /// Whether the GPU had a backlog when it was last seen.
    is_behind: bool,
}

/// A process's losses, each with whether it recurs, or belongs to start-up or exit.
pub struct Accounts {
    pub losses: Vec<(Key, Loss, bool)>,
    pub ignored: u64,
    /// What `doorbell run` would save it.
    pub run_saving: f64,
}

impl Process {
    pub fn now(&self) -> f64 {
        self.now
    }

    pub fn overhear(&mut self, call: &Call) {
        self.waits.shares_memory |=
            matches!(call.function.role, Role::Acquire(Resource::ManagedMemory, _));
        self.streams.learn(call);
    }

    /// Gives how long the call waited for the GPU's own work.
    pub fn add(&mut self, call: &Call, rates: &Rates) -> f64 {
        let role = call.function.role;
        if call.error.is_some() || call.is_captured && role.submits() {
            return 0.0;
        }
        // What the host did since its last call of note, in the framework or in the user's code.
        let gap = (call.start - call.watched_before - self.now).max(0.0);
        let waited = match role {
            _ if role.submits() => self.submit(call, gap, rates),
            Role::Wait(awaited) => self.wait(call, awaited, gap, rates),
            Role::Acquire(resource, _) => self.acquire(call, resource, gap),
            Role::Release(resource) => self.release(call, resource, gap, rates),
            Role::RecordEvent if self.busy_stream == Some(call.stream) => {
                self.closing_event = Some(call.object);
                return 0.0;
            }
            _ => return 0.0,
        };
        self.under_run.add(call, waited, rates);
        // A thread that only pins, as a DataLoader's does, holds up no other.
        if !matches!(role, Role::Acquire(..)) || call.start >= self.now {
            self.now = self.now.max(call.end + call.watched_after);
        }
        waited
    }

    fn submit(&mut self, call: &Call, gap: f64, rates: &Rates) -> f64 {
        let role = call.function.role;
        self.is_behind = match (call.queued, call.had_backlog) {
            (Some(queued), _) => queued > ROUND_TRIP,
            (_, seen) => seen.unwrap_or(self.is_behind),
        };
        self.ledger.settle(if self.is_behind { f64::INFINITY } else { 0.0 }, call.stream);
        self.waits.submitted(call, gap);
        self.streams.submitted(call, rates);
        if call.managed_faults > 0 {
            self.count_managed_faults(call, gap);
        }

        let is_graph =
            matches!(call.function.symbol, Symbol::cuGraphLaunch | Symbol::cuGraphLaunch_ptsz);
        let may_wait = self.busy_stream.is_some() && call.had_backlog != Some(false);
        self.ledger.progress.submissions += 1.0;
        self.ledger.end_of_work = call.end;
        (self.busy_stream, self.closing_event) = (Some(call.stream), None);
        if role.launches() || is_graph {
            self.ledger.progress.launches += 1.0;
            self.ledger.threads.launched(call);
            self.small_copies.interrupt();
        }
        if role.launches() {
            self.waits.add_idle(self.launches.add(call, gap, &mut self.ledger, rates));
            self.is_behind |= call.watched_after > 4.0 * ROUND_TRIP;
        }
        match role {
            Role::Copy(..) => self.copy(call, gap, may_wait, rates),
            _ => 0.0,
        }
    }

    fn copy(&mut self, call: &Call, gap: f64, may_wait: bool, rates: &Rates) -> f64 {
        let (waited, is_small) = (copies::waiting(call, may_wait, rates), copies::is_small(call));
        let is_read_back =
            is_small && !self.small_copies.add(call, gap, waited, &mut self.ledger, rates);
        if copies::is_large_and_pageable(call) {
            copies::count_pageable(call, waited, &mut self.ledger, rates);
            self.launches.end_stretch(waited);
            self.waits.close(&mut self.ledger, rates);
            (self.busy_stream, self.is_behind) = (None, false);
        } else if copies::blocks(call) && (is_read_back || !is_small || waited > ROUND_TRIP) {
            let gap = if is_read_back { gap } else { 0.0 };
            self.block(call, Wait::new(call, gap, call.seconds()), true, rates);
        } else if is_read_back {
            self.waits.read_back(call, gap);
        }
        waited
    }

    fn wait(&mut self, call: &Call, awaited: Awaited, gap: f64, rates: &Rates) -> f64 {
        // A wait for older work, as with double buffers, leaves the GPU something to do.
        let drains = match (awaited, self.busy_stream) {
            (Awaited::Context, _) | (_, None) => true,
            (Awaited::Stream, Some(busy)) => {
                busy == call.stream || call.stream == LEGACY_STREAM && self.streams.blocks(busy)
            }
            (Awaited::Event, Some(_)) => self.closing_event == Some(call.object),
        };
        if self.busy_stream.is_some() {
            self.ledger.end_of_work = call.end;
        }
        let for_copies = self.small_copies.absorb_wait(call, gap, &mut self.ledger);
        let blocked = call.seconds() - for_copies;
        if for_copies > 0.0 && blocked < ROUND_TRIP {
            self.ledger.settle(0.0, call.stream);
            self.waits.close(&mut self.ledger, rates);
            (self.busy_stream, self.is_behind) = (None, false);
            return 0.0;
        }
        self.streams.waited(call, &mut self.ledger, rates);
        self.block(call, Wait::new(call, gap, blocked), drains, rates);
        blocked
    }

    /// The host stood still until the GPU had come far enough, or, if it `drains`, had finished.
    fn block(&mut self, call: &Call, wait: Wait, drains: bool, rates: &Rates) {
        self.ledger.settle(wait.blocked, call.stream);
        self.launches.end_stretch(wait.blocked);
        if drains {
            self.waits.open(call, wait, &mut self.ledger, rates);
            (self.busy_stream, self.is_behind) = (None, false);
        }
    }

    fn acquire(&mut self, call: &Call, resource: Resource, gap: f64) -> f64 {
        self.waits.add_pause(gap);
        self.streams.learn(call);
        self.waits.shares_memory |= resource == Resource::ManagedMemory;
        self.allocations.acquire(call, resource, &mut self.ledger);
        0.0
    }

    fn release(&mut self, call: &Call, resource: Resource, gap: f64, rates: &Rates) -> f64 {
        self.waits.add_pause(gap);
        self.streams.learn(call);
        if matches!(resource, Resource::DeviceMemory | Resource::PooledMemory) {
            self.ledger.progress.frees += 1.0;
        }
        let may_wait = self.busy_stream.is_some() && Allocations::release_waits(call, resource);
        let waited = if may_wait { Allocations::waiting(call) } else { 0.0 };
        if may_wait {
            self.ledger.settle(waited, 0);
        }
        let key = self.allocations.release(call, resource, waited, &mut self.ledger);
        if may_wait {
            self.launches.end_stretch(waited);
            if let Some(key) = key {
                self.waits.open_for(key, waited, &mut self.ledger, rates);
            }
            (self.busy_stream, self.is_behind) = (None, false);
        }
        waited
    }

    /// The CPU took major faults between a wait and this submission, as it does on managed memory
    /// that the GPU has. The GPU's own faults, which bring the pages back, cannot be seen.
    fn count_managed_faults(&mut self, call: &Call, gap: f64) {
        let time = gap.min(call.managed_faults as f64 * LONGEST_FAULT);
        let loss = self.ledger.count(Key { cause: Cause::ManagedFaults, site: call.site }, call);
        loss.faults += call.managed_faults;
        loss.seconds += time;
    }

    pub fn finish(mut self, rates: &Rates) -> Accounts {
        self.ledger.settle(0.0, 0);
        self.waits.close(&mut self.ledger, rates);
        self.launches.finish(&mut self.ledger, rates);
        for (key, loss) in &mut self.ledger.entries {
            self.ledger.threads.mark_background(key.cause, loss);
        }
        let ledger = &self.ledger;
        let losses = (ledger.entries.iter())
            .filter(|(key, loss)| key.cause != Cause::Wait || !waits::is_cheap(loss))
            .map(|(&key, loss)| (key, loss.clone(), recurs(key, loss, ledger)))
            .collect();
        Accounts { losses, ignored: self.ledger.ignored, run_saving: self.under_run.seconds() }
    }
}
