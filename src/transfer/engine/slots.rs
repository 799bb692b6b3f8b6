//! Which of the pool's work queues have a job. Taking one orders its new owner after its last.

use core::num::NonZeroU32;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::sync::AtomicU32;

pub(super) const SLOTS: usize = u32::BITS as usize;

/// A bit for each slot that is taken.
#[derive(Default)]
pub(super) struct Slots(AtomicU32);

impl Slots {
    /// Takes the first that is free.
    pub(super) fn take(&self) -> Option<usize> {
        let take = |taken: u32| taken.checked_add(1).map(|next| taken | next);
        Some(self.0.fetch_update(Acquire, Relaxed, take).ok()?.trailing_ones() as usize)
    }

    pub(super) fn give_back(&self, slot: usize) {
        self.0.fetch_and(!(1 << slot), Release);
    }

    /// Those that are taken, once round from the one after `last`.
    pub(super) fn taken_after(&self, last: usize) -> impl Iterator<Item = usize> {
        let first = (last + 1) % SLOTS;
        let mut taken = self.0.load(Relaxed).rotate_right(first as u32);
        core::iter::from_fn(move || {
            let slot = (first + NonZeroU32::new(taken)?.trailing_zeros() as usize) % SLOTS;
            taken &= taken - 1;
            Some(slot)
        })
    }
}
