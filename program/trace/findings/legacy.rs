//! Work on the legacy stream, which keeps the work of other streams from overlapping.
//!
//! It waits for every stream that was not made non-blocking, and they wait for it. Between two
//! waits of the host, uploads, kernels and downloads then run one after another. The copies' times
//! follow from their bytes, the kernels have the rest, and all three could take as long as the longest.

use std::collections::HashSet;

use super::ledger::{Cause, Key, Ledger};
use super::rates::Rates;
use crate::trace::calls::event::{Call, Memory};
use crate::trace::shim::protocol::event::{LEGACY_STREAM, PER_THREAD_STREAM};
use crate::trace::shim::protocol::role::{Resource, Role};

const MOST_STREAMS: usize = 1 << 14;

#[derive(Default)]
pub struct Streams {
    blocking: HashSet<u64>,
    round: Option<Round>,
}

/// The work since the host last waited.
#[derive(Default)]
struct Round {
    start: f64,
    uploads: f64,
    downloads: f64,
    /// The last blocking stream that was used, and whether there was another.
    last_stream: Option<u64>,
    has_several_streams: bool,
    follows_blocking_stream: bool,
    /// The calls on the legacy stream that came straight after one on a blocking stream.
    barriers: u64,
    barrier: Option<Call>,
}

impl Streams {
    pub fn learn(&mut self, call: &Call) {
        match call.function.role {
            Role::Acquire(Resource::Stream, _)
                if !call.makes_non_blocking_stream && self.blocking.len() < MOST_STREAMS =>
            {
                self.blocking.insert(call.object);
            }
            Role::Release(Resource::Stream) => _ = self.blocking.remove(&call.object),
            _ => {}
        }
    }

    /// Whether it and the legacy stream wait for each other.
    pub fn blocks(&self, stream: u64) -> bool {
        stream == PER_THREAD_STREAM || self.blocking.contains(&stream)
    }

    pub fn submitted(&mut self, call: &Call, rates: &Rates) {
        let blocks = call.stream != LEGACY_STREAM && self.blocks(call.stream);
        let round =
            self.round.get_or_insert_with(|| Round { start: call.start, ..Round::default() });
        match (call.from, call.to) {
            (Memory::Pinned, Memory::Device) => round.uploads += rates.upload(call.bytes),
            (Memory::Device, Memory::Pinned) => round.downloads += rates.download(call.bytes),
            _ => {}
        }
        if blocks {
            round.has_several_streams |= round.last_stream.is_some_and(|last| last != call.stream);
            (round.last_stream, round.follows_blocking_stream) = (Some(call.stream), true);
        } else if call.stream == LEGACY_STREAM && std::mem::take(&mut round.follows_blocking_stream)
        {
            round.barriers += 1;
            round.barrier = Some(*call);
        }
    }

    pub fn waited(&mut self, wait: &Call, ledger: &mut Ledger, rates: &Rates) {
        let Some(round) = self.round.take() else { return };
        let Some(barrier) = round.barrier else { return };
        let time = wait.end - round.start;
        // Where the host hardly had to wait, it was the slower of the two.
        if !round.has_several_streams || round.barriers < 2 || wait.seconds() < time / 5.0 {
            return;
        }
        let loss = ledger.count(Key { cause: Cause::LegacyStream, site: barrier.site }, &barrier);
        loss.calls += round.barriers - 1;
        loss.last = wait.end;
        loss.seconds += time;

        let (uploads, downloads) = (round.uploads, round.downloads);
        // How well the two directions overlap depends on the host. Unless it is known, they do not.
        let stretch =
            rates.duplex_gbs.map_or(2.0, |each| (rates.upload_gbs / each).clamp(1.0, 2.0));
        let copies = uploads.max(downloads) + (stretch - 1.0) * uploads.min(downloads);
        let longest = copies.max(time - uploads - downloads);
        // The first piece and the last overlap with nothing.
        loss.saving += (time - longest).max(0.0) * (1.0 - 1.0 / round.barriers as f64);
    }
}
