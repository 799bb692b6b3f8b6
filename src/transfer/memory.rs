//! The host's side of a transfer from or to ordinary memory.

use super::engine::{Direction, Pages, Plan, StagedPiece};
use super::parts::{Overlap, Parts};
use crate::driver::Handle;

pub(super) struct HostMemory {
    direction: Direction,
    parts: Parts<(Handle<u8>, Pages)>,
    /// About how long the whole transfer is.
    whole: usize,
    freshest: Pages,
}

impl HostMemory {
    /// For about `whole` bytes, which have yet to be put in it.
    pub(super) fn new(direction: Direction, whole: usize) -> Self {
        Self { direction, parts: Parts::new(), whole, freshest: Pages::Ordinary }
    }

    /// # Safety
    /// As for [`HostMemory::put`].
    pub(super) unsafe fn one(direction: Direction, host: *mut u8, size: usize) -> Self {
        let mut memory = Self::new(direction, size);
        // SAFETY: passed on to the caller.
        unsafe { memory.put(0, host, size) };
        memory
    }

    /// Adds the `size` bytes at `host`, at `start` in the stream.
    ///
    /// # Safety
    /// They must stay borrowed, mutably for a download, until the last piece has been staged.
    pub(super) unsafe fn put(&mut self, start: usize, host: *mut u8, size: usize) {
        let pages = match self.direction {
            Direction::Up => Pages::Ordinary,
            Direction::Down => Pages::prepare(host, size, self.whole),
        };
        self.freshest = self.freshest.max(pages);
        self.parts.put(start, (Handle(host), pages), size);
    }

    pub(super) fn is_fresh(&self) -> bool {
        self.freshest != Pages::Ordinary
    }

    pub(super) fn plan(&self, ring_bytes: usize) -> Plan {
        Plan::new(self.direction, self.parts.len(), ring_bytes).for_pages(self.freshest)
    }

    /// The engine's [`Stage`](super::engine::Stage).
    pub(super) fn stage(&self, piece: &StagedPiece) -> bool {
        for Overlap { place: (host, pages), in_part, in_stretch, len } in
            self.parts.within(piece.bytes.clone())
        {
            let host = host.0.wrapping_add(in_part);
            pages.populate(host, len);
            // SAFETY: the overlap is within the part, which is borrowed, and within this piece alone.
            unsafe {
                match self.direction {
                    Direction::Up => piece.fill(in_stretch, host, len),
                    Direction::Down => piece.drain(in_stretch, host, len),
                }
            }
        }
        true
    }
}
