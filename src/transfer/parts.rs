//! Laying a list of ranges end to end, as the one stream of bytes that the engine moves.

use std::ops::Range;

/// A DMA is quickest between addresses that are aligned alike, to this.
const DMA_ALIGNMENT: usize = 256;

/// Ranges in the order of the stream, with gaps that nothing reads or writes. `P` says where each is.
pub(super) struct Parts<P>(Vec<(Range<usize>, P)>);

/// What a part and a stretch of the stream have in common.
pub(super) struct Overlap<'a, P> {
    pub place: &'a P,
    /// Where it starts in the part, and in the stretch.
    pub in_part: usize,
    pub in_stretch: usize,
    pub len: usize,
}

impl<P> Parts<P> {
    pub(super) fn new() -> Self {
        Self(Vec::new())
    }

    pub(super) fn one(place: P, size: usize) -> Self {
        Self(vec![(0..size, place)])
    }

    /// Adds a part, which may not start before the last one ends.
    pub(super) fn put(&mut self, start: usize, place: P, size: usize) {
        debug_assert!(start >= self.len());
        self.0.push((start..start + size, place));
    }

    /// Where the next part should start if a DMA of its own is to move it to or from `device`.
    pub(super) fn next_start(&self, device: u64) -> usize {
        self.len() + (device as usize).wrapping_sub(self.len()) % DMA_ALIGNMENT
    }

    /// The length of the stream.
    pub(super) fn len(&self) -> usize {
        self.0.last().map_or(0, |(range, _)| range.end)
    }

    pub(super) fn within(&self, stretch: Range<usize>) -> impl Iterator<Item = Overlap<'_, P>> {
        let Range { start, end } = stretch;
        let first = self.0.partition_point(|(range, _)| range.end <= start);
        self.0[first..].iter().take_while(move |(range, _)| range.start < end).map(
            move |(range, place)| {
                let from = range.start.max(start);
                let len = range.end.min(end) - from;
                Overlap { place, in_part: from - range.start, in_stretch: from - start, len }
            },
        )
    }
}
