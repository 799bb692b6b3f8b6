//! What one process loses, by cause and site.

use std::collections::HashMap;

use super::threads::{Spread, Threads};
use crate::trace::calls::event::Call;
use crate::trace::shim::protocol::role::Resource;

/// Further sites are counted, and otherwise ignored.
const MOST_ENTRIES: usize = 1 << 13;
const MOST_PENDING: usize = 1024;
/// How many of a site's first addresses are remembered, to see whether it comes back to them.
const ADDRESSES: usize = 4;
/// A wait this short is the round trip to an idle GPU.
pub const ROUND_TRIP: f64 = 30e-6;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Cause {
    PageableUpload,
    PageableDownload,
    SmallCopies,
    SmallLaunches,
    Wait,
    /// Acquiring and releasing it again and again.
    Churn(Resource),
    LegacyStream,
    ManagedFaults,
}

impl Cause {
    /// Whether it is worth telling of even where nothing is known to be saved.
    pub fn may_hide_its_saving(self) -> bool {
        matches!(self, Self::LegacyStream | Self::ManagedFaults)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Key {
    pub cause: Cause,
    pub site: u64,
}

/// How far a process has come with its work.
#[derive(Clone, Copy, Debug, Default)]
pub struct Progress {
    /// Of kernels and graphs.
    pub launches: f64,
    /// Of those, copies and fills.
    pub submissions: f64,
    /// How often it has freed the GPU's memory.
    pub frees: f64,
}

/// The end of a few launches in a row, which their site may have made only once.
#[derive(Clone, Copy, Debug, Default)]
pub struct Burst {
    pub end: f64,
    /// The process's launches until then.
    pub launches: f64,
}

#[derive(Clone, Debug, Default)]
pub struct Loss {
    pub calls: u64,
    pub seconds: f64,
    /// The part of `seconds` in which the GPU was doing real work.
    pub waited: f64,
    pub saving: f64,
    pub bytes: u64,
    pub faults: u64,
    /// When its first call began, and its last ended.
    pub first: f64,
    pub last: f64,
    /// How often a call was seen to do again what an earlier one did.
    pub repeats: u64,
    /// The sum of the process's progress at each call.
    pub progress: Progress,
    /// The process's progress at its first call, and at its last.
    pub at_first: Progress,
    pub at_last: Progress,
    pub burst: Option<Burst>,
    pub spread: Spread,
    /// The site that releases what this one acquires.
    pub released_at: Option<u64>,
    /// A kernel that it launches.
    pub kernel: Option<usize>,
    addresses: Vec<u64>,
}

/// A saving of the host's time, which shortens the run only if the GPU was idle.
#[derive(Clone, Copy)]
pub struct Claim {
    pub key: Key,
    pub saving: f64,
    /// A stream that the call itself has left a little work in.
    pub own_stream: Option<u64>,
}

#[derive(Default)]
pub struct Ledger {
    pub entries: HashMap<Key, Loss>,
    pub progress: Progress,
    /// When the last submission ended, or the wait for it.
    pub end_of_work: f64,
    pub threads: Threads,
    /// Calls at sites for which there was no room.
    pub ignored: u64,
    pending: Vec<Claim>,
    overflow: Loss,
}

impl Ledger {
    pub fn entry(&mut self, key: Key) -> &mut Loss {
        if self.entries.len() >= MOST_ENTRIES && !self.entries.contains_key(&key) {
            self.ignored += 1;
            self.overflow = Loss::default();
            return &mut self.overflow;
        }
        self.entries.entry(key).or_default()
    }

    /// Counts a call, and its time.
    pub fn count(&mut self, key: Key, call: &Call) -> &mut Loss {
        let (progress, overlap) = (self.progress, self.threads.overlap(key.cause, call));
        let loss = self.entry(key);
        if loss.calls == 0 {
            (loss.first, loss.at_first) = (call.start, progress);
        }
        loss.spread.add(call, overlap);
        loss.calls += 1;
        (loss.last, loss.at_last) = (call.end, progress);
        loss.seconds += call.seconds();
        loss.bytes = loss.bytes.saturating_add(call.bytes);
        loss.progress.launches += progress.launches;
        loss.progress.submissions += progress.submissions;
        loss
    }

    /// Holds a saving back until the next sight of the GPU.
    pub fn claim(&mut self, claim: Claim) {
        if self.pending.len() >= MOST_PENDING {
            self.settle(0.0, 0);
        }
        self.pending.push(claim);
    }

    /// Grants the claims, unless `stream` had enough work to hide them. `backlog` is how much.
    pub fn settle(&mut self, backlog: f64, stream: u64) {
        /// The last piece of a pageable upload may take this long, on a slow link.
        const OWN_TAIL: f64 = 500e-6;
        while let Some(claim) = self.pending.pop() {
            let was_hidden = match claim.own_stream {
                None => backlog > ROUND_TRIP,
                Some(own) => backlog > OWN_TAIL && stream != own,
            };
            if !was_hidden {
                self.entry(claim.key).saving += claim.saving;
            }
        }
    }
}

impl Loss {
    /// A loop comes back to its buffers. Loading a model's weights never does.
    pub fn visit(&mut self, address: u64) {
        if self.addresses.contains(&address) {
            self.repeats += 1;
        } else if self.addresses.len() < ADDRESSES {
            self.addresses.push(address);
        }
    }

    pub fn absorb(&mut self, other: &Self) {
        self.first = if self.calls == 0 { other.first } else { self.first.min(other.first) };
        self.last = self.last.max(other.last);
        self.calls += other.calls;
        self.seconds += other.seconds;
        self.waited += other.waited;
        self.saving += other.saving;
        self.bytes = self.bytes.saturating_add(other.bytes);
        self.faults += other.faults;
        self.spread.absorb(&other.spread);
        self.released_at = self.released_at.or(other.released_at);
        self.kernel = self.kernel.or(other.kernel);
    }
}
