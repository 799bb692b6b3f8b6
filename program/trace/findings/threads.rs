//! What threads and processes lose side by side, and what is lost in the background.
//!
//! Threads that take turns, as PyTorch's forward and backward passes do, lose the sum of their times.
//! Those whose calls overlap lose it only once, as processes do.

use std::collections::BTreeMap;

use super::ledger::{Cause, Loss};
use crate::trace::calls::event::{Call, Origin};

const MOST_SPANS: usize = 1024;
const MOST_THREADS_AT_A_SITE: usize = 64;
/// Threads whose calls overlap for less than this share of their time take turns.
const SIDE_BY_SIDE: f64 = 0.05;

/// When each process, or each thread, had its first and last call.
#[derive(Clone, Debug, Default)]
pub struct Spans(BTreeMap<u32, (f64, f64)>);

impl Spans {
    pub fn of(id: u32, loss: &Loss) -> Self {
        Self([(id, (loss.first, loss.last))].into())
    }

    pub fn ids(&self) -> impl Iterator<Item = u32> {
        self.0.keys().copied()
    }

    pub fn absorb(&mut self, other: &Self) {
        other.0.iter().for_each(|(&id, &span)| self.extend(id, span, MOST_SPANS));
    }

    fn extend(&mut self, id: u32, (first, last): (f64, f64), most: usize) {
        if self.0.len() < most || self.0.contains_key(&id) {
            let span = self.0.entry(id).or_insert((first, last));
            *span = (span.0.min(first), span.1.max(last));
        }
    }

    /// How many were at it at once, on average.
    fn abreast(&self, loss: &Loss) -> f64 {
        let sum: f64 = self.0.values().map(|(first, last)| last - first).sum();
        (sum / (loss.last - loss.first)).max(1.0)
    }
}

/// How a loss is spread over threads.
#[derive(Clone, Debug, Default)]
pub struct Spread {
    spans: Spans,
    /// The time in which another thread was already in a call of the same cause.
    overlap: f64,
    calls_on_main: u64,
    /// The calls of threads that the run is not known to wait for.
    calls_in_background: u64,
}

impl Spread {
    pub fn add(&mut self, call: &Call, overlap: f64) {
        self.spans.extend(call.origin.thread, (call.start, call.end), MOST_THREADS_AT_A_SITE);
        self.overlap += overlap;
        self.calls_on_main += u64::from(is_main(call.origin));
    }

    pub fn absorb(&mut self, other: &Self) {
        self.spans.absorb(&other.spans);
        self.overlap += other.overlap;
        self.calls_on_main += other.calls_on_main;
        self.calls_in_background += other.calls_in_background;
    }
}

/// What one process's threads do.
#[derive(Default)]
pub struct Threads {
    /// The thread, start and end of each cause's last call.
    last: BTreeMap<Cause, (u32, f64, f64)>,
    main_launches: bool,
    another_launches: bool,
}

impl Threads {
    pub fn launched(&mut self, call: &Call) {
        self.main_launches |= is_main(call.origin);
        self.another_launches |= !is_main(call.origin);
    }

    /// How long the call ran beside the last of its cause. Calls come in the order of their ends.
    pub fn overlap(&mut self, cause: Cause, call: &Call) -> f64 {
        let last = self.last.insert(cause, (call.origin.thread, call.start, call.end));
        last.filter(|&(thread, ..)| thread != call.origin.thread)
            .map_or(0.0, |(_, start, end)| (end.min(call.end) - start.max(call.start)).max(0.0))
    }

    /// The run is taken to wait for the main thread, unless that leaves all launching to others,
    /// and for a thread that shares the launching with it, as a backward pass does.
    pub fn mark_background(&self, cause: Cause, loss: &mut Loss) {
        let on_main = loss.spread.calls_on_main;
        loss.spread.calls_in_background = match (self.main_launches, self.another_launches) {
            (false, true) => loss.calls,
            (true, _) if cause == Cause::SmallLaunches => 0,
            _ if cause == Cause::LegacyStream && on_main > 0 => 0,
            _ => loss.calls - on_main,
        };
    }
}

/// Whether another thread's own work, which the driver never sees, may hide it.
pub fn may_be_hidden(loss: &Loss) -> bool {
    2 * loss.spread.calls_in_background >= loss.calls
}

/// What the run would save: less than the sum, where it was lost side by side.
pub fn saving(cause: Cause, loss: &Loss, processes: &Spans) -> f64 {
    let overlap = if loss.spread.overlap > 0.0 { loss.spread.overlap / loss.seconds } else { 0.0 };
    let once = loss.saving / processes.abreast(loss);
    let without_overlap = once * (1.0 - overlap).max(0.0);
    match cause {
        // The GPU's idle time is followed for the process as a whole.
        Cause::Wait | Cause::LegacyStream | Cause::ManagedFaults => once,
        // So is the time between calls, which is much of these.
        Cause::SmallLaunches | Cause::SmallCopies => without_overlap,
        _ if overlap < SIDE_BY_SIDE => without_overlap,
        _ => without_overlap.min(loss.saving / loss.spread.spans.abreast(loss)),
    }
}

fn is_main(origin: Origin) -> bool {
    origin.thread == origin.process
}
