//! Waits that leave the GPU with nothing to do.
//!
//! The time of a wait is the GPU's real work, and no loss. What is lost comes after it: the GPU
//! stands idle until the host has sent it more. Without the wait, the host would have done that
//! sending meanwhile. So the saving is the smaller of the two: the wait, and the idle time after it.

use super::ledger::{Cause, Key, Ledger, Loss, ROUND_TRIP};
use super::rates::Rates;
use crate::trace::calls::event::Call;

/// The most of the time before a wait that is put down to the framework that makes it.
const FRAMEWORK: f64 = 15e-6;
/// The GPU pauses for about this long even between kernels that are both queued.
const BETWEEN_KERNELS: f64 = 1.5e-6;

#[derive(Clone, Copy)]
pub struct Wait {
    site: u64,
    /// The host's own work for it, outside the driver.
    overhead: f64,
    pub blocked: f64,
}

impl Wait {
    pub fn new(call: &Call, gap: f64, blocked: f64) -> Self {
        Self { site: call.site, overhead: gap.min(FRAMEWORK), blocked }
    }
}

/// The last wait, until the next shows how long the GPU was idle after it.
struct Open {
    key: Key,
    overhead: f64,
    blocked: f64,
    idle: f64,
    has_resumed: bool,
}

#[derive(Default)]
pub struct Waits {
    /// With managed memory, the host most likely waits in order to work on what the GPU has used.
    pub shares_memory: bool,
    open: Option<Open>,
    /// The host's time on a small download, which the next wait is for.
    read_back: f64,
    /// How many kernels had been launched at the last wait.
    launches: f64,
}

impl Waits {
    /// The host spent `gap` outside the driver.
    pub fn add_pause(&mut self, gap: f64) {
        if let Some(open) = self.open.as_mut().filter(|open| !open.has_resumed) {
            open.idle += if self.shares_memory { gap.min(FRAMEWORK) } else { gap };
        }
    }

    pub fn submitted(&mut self, call: &Call, gap: f64) {
        self.read_back = 0.0;
        self.add_pause(gap);
        let Some(open) = self.open.as_mut().filter(|open| !open.has_resumed) else { return };
        open.has_resumed = true;
        open.idle += call.seconds().min(FRAMEWORK);
        // Another stream had work all along.
        if call.had_backlog == Some(true) {
            self.open = None;
        }
    }

    /// The GPU stood idle between two launches.
    pub fn add_idle(&mut self, idle: f64) {
        self.open.iter_mut().for_each(|open| open.idle += idle);
    }

    pub fn read_back(&mut self, call: &Call, gap: f64) {
        self.read_back = gap.min(FRAMEWORK) + call.seconds();
    }

    pub fn open(&mut self, call: &Call, wait: Wait, ledger: &mut Ledger, rates: &Rates) {
        // A second wait in a row finds the GPU idle. What comes after is lost to the first.
        if self.open.as_ref().is_some_and(|open| !open.has_resumed) {
            return self.add_pause(wait.overhead + wait.blocked);
        }
        let key = Key { cause: Cause::Wait, site: wait.site };
        let launches = ledger.progress.launches;
        let loss = ledger.count(key, call);
        loss.waited += wait.blocked;
        loss.repeats += u64::from(std::mem::replace(&mut self.launches, launches) < launches);
        let overhead = wait.overhead + std::mem::take(&mut self.read_back);
        loss.seconds += overhead;
        self.close(ledger, rates);
        self.open =
            Some(Open { key, overhead, blocked: wait.blocked, idle: 0.0, has_resumed: false });
    }

    /// A wait that is a side effect of what `key` stands for, such as freeing memory.
    pub fn open_for(&mut self, key: Key, blocked: f64, ledger: &mut Ledger, rates: &Rates) {
        self.close(ledger, rates);
        self.open = Some(Open { key, overhead: 0.0, blocked, idle: 0.0, has_resumed: false });
    }

    pub fn close(&mut self, ledger: &mut Ledger, rates: &Rates) {
        let Some(open) = self.open.take().filter(|open| open.has_resumed) else { return };
        let host = open.overhead + open.blocked;
        // Where the GPU was as good as done, the host sets the pace, and saves all of its time.
        let most = if open.blocked < ROUND_TRIP / 2.0 {
            host
        } else {
            open.idle + rates.latency_seconds - BETWEEN_KERNELS
        };
        ledger.entry(open.key).saving += host.min(most).max(0.0);
    }
}

/// Whether a site's waits are for long work, and cost no more than the round trip that any has.
pub fn is_cheap(loss: &Loss) -> bool {
    loss.saving < loss.waited / 10.0 && loss.saving < 2.0 * ROUND_TRIP * loss.calls as f64
}
