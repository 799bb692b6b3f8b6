//! How a transfer is cut up.
//!
//! Threads copy pieces. The DMA moves runs of pieces: long ones where it can, since each costs the
//! link a few microseconds, and short ones at the ends, where one side has to wait for the other.
//! docs/transfer.md says how the sizes were chosen.

use core::ops::Range;

use super::pages::{HUGE_PAGE, Pages};
use super::worker_pool::{Helpers, WINDOW};
use super::{KIB, MIB};

const LARGEST_PIECE: usize = 256 * KIB;
/// A download's first and last runs.
const SHORTEST_RUN: usize = 512 * KIB;
const LONGEST_RUN: usize = 8 * MIB;
/// The least and the most of the ring that an upload uses. It should stay in the last-level cache,
/// and its first lap, which finds it cold, should be a small part of the transfer.
const UPLOAD_LAP: (usize, usize) = (8 * MIB, 32 * MIB);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Up,
    Down,
}

#[derive(Clone, Copy)]
pub struct Plan {
    direction: Direction,
    pub(super) bytes: usize,
    /// The size of a piece is two to this power.
    shift: u32,
    ring_bytes: usize,
    /// How much of the ring it goes round.
    lap: usize,
    /// Whether every run is the longest, whatever the timing.
    pub(super) fixed_runs: bool,
    /// Whether a piece may wait for a disk or a lock.
    pub(super) blocks: bool,
}

impl Plan {
    /// For a ring of at least 64 KiB.
    pub fn new(direction: Direction, bytes: usize, ring_bytes: usize) -> Self {
        let (lap, piece) = match direction {
            Direction::Up => (
                ring_bytes.min((bytes / 8).clamp(UPLOAD_LAP.0, UPLOAD_LAP.1)),
                (bytes / 2048).max(32 * KIB),
            ),
            Direction::Down => (ring_bytes, (bytes / 512).max(64 * KIB)),
        };
        Self { direction, bytes, shift: 0, ring_bytes, lap, fixed_runs: false, blocks: false }
            .with_pieces(piece.min(LARGEST_PIECE))
    }

    /// With pieces that suit a download's destination.
    pub fn for_pages(self, pages: Pages) -> Self {
        match pages {
            Pages::FreshHuge => self.with_blocking_pieces(HUGE_PAGE),
            Pages::Ordinary => self,
        }
    }

    /// With pieces that are large and slow, of which the whole ring is needed to keep every thread busy.
    pub fn with_blocking_pieces(self, piece: usize) -> Self {
        Self { lap: self.ring_bytes, blocks: true, ..self }.with_pieces(piece)
    }

    /// With the part of the ring that suits these threads.
    pub(super) fn for_helpers(self, helpers: Helpers<'_>) -> Self {
        let lap = match (self.direction, helpers.count()) {
            _ if self.fixed_runs || self.blocks => return self,
            // The more there is to go on with, the less it matters when a thread is kept waiting.
            _ if helpers.compete => self.ring_bytes,
            // A few threads fall behind the DMA, and what it has written should still be cached.
            (Direction::Down, count @ ..4) => self.lap.min((count + 1) * 2 * MIB),
            _ => return self,
        };
        // The window is so many pieces, which must be large enough to fill the lap.
        Self { lap, ..self }.with_pieces(self.piece().max(lap / WINDOW))
    }

    fn with_pieces(self, piece: usize) -> Self {
        Self { shift: piece.min(self.lap / 4).checked_ilog2().unwrap_or(0), ..self }
    }

    /// With runs that are known beforehand, and the bytes and the place in the ring of each.
    pub fn with_fixed_runs(self) -> (Self, impl Iterator<Item = (Range<usize>, usize)>) {
        let (plan, mut start) = (Self { fixed_runs: true, lap: self.ring_bytes, ..self }, 0);
        let runs = core::iter::from_fn(move || {
            let run = start..start + plan.longest_run(start);
            start = run.end;
            (!run.is_empty()).then(|| (plan.bytes_of(run.clone()), plan.ring_offset(run.start)))
        });
        (plan, runs)
    }

    pub fn direction(&self) -> Direction {
        self.direction
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn ring_bytes(&self) -> usize {
        self.ring_bytes
    }

    pub(super) fn piece(&self) -> usize {
        1 << self.shift
    }

    /// How many whole pieces make up `bytes`.
    pub(super) fn pieces_in(&self, bytes: usize) -> usize {
        bytes >> self.shift
    }

    pub(super) fn total(&self) -> usize {
        self.pieces_in(self.bytes + self.piece() - 1)
    }

    /// How many pieces fit in the ring.
    pub(super) fn window(&self) -> usize {
        self.pieces_in(self.lap).clamp(1, WINDOW)
    }

    pub(super) fn bytes_of(&self, pieces: Range<usize>) -> Range<usize> {
        pieces.start << self.shift..self.bytes.min(pieces.end << self.shift)
    }

    pub(super) fn ring_offset(&self, piece: usize) -> usize {
        (piece % self.window()) << self.shift
    }

    pub(super) fn longest_run(&self, start: usize) -> usize {
        // Runs that cannot grow must be short enough for the first not to keep the link waiting.
        let fixed = (self.bytes / 4).clamp(2 * SHORTEST_RUN, LONGEST_RUN);
        self.run(start, if self.fixed_runs { fixed } else { LONGEST_RUN })
    }

    /// A download's runs double from the start, and shrink again towards the end.
    pub(super) fn download_run(&self, start: usize) -> usize {
        let ramp = start.min((self.total() - start) / 3) << self.shift;
        match self.fixed_runs {
            true => self.longest_run(start),
            false => self.run(start, ramp.clamp(SHORTEST_RUN, LONGEST_RUN)),
        }
    }

    /// The longest run from `start` that is within `bytes`, the transfer and one lap of the ring.
    fn run(&self, start: usize, bytes: usize) -> usize {
        (self.pieces_in(bytes).max(1))
            .min(self.window().div_ceil(4))
            .min(self.total() - start)
            .min(self.window() - start % self.window())
    }
}
