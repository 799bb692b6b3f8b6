//! Finds what was added to a channel's ring: by GP_PUT in its USERD, as the GPU does, or else by
//! comparing the ring with our copy.

use std::ops::Range;

use super::mappings;
use super::target::Target;
use crate::trace::scene_log::{Channel, Region};
use doorbell_decode::ring::{Entry, PUT};

/// A larger count is taken for a misread parameter.
const MOST_SLOTS: u32 = 1 << 20;

pub struct Ring {
    address: u64,
    userd: Option<u64>,
    /// The entries as we last saw them.
    seen: Vec<u64>,
    /// The slot that the driver should fill next.
    next: usize,
    base: u64,
}

pub struct NewEntry {
    pub slot: u32,
    pub entry: u64,
    pub base: u64,
}

pub struct Sweep {
    /// Oldest first.
    pub added: Vec<NewEntry>,
    /// Whether the driver has gone all the way round, so that some are lost.
    pub has_lapped: bool,
}

impl Ring {
    /// The ring of a channel that has just been allocated.
    pub fn new(channel: &Channel, target: &impl Target) -> Self {
        let slots = if channel.slots <= MOST_SLOTS { channel.slots as usize } else { 0 };
        let (address, userd) = (channel.ring, channel.userd);
        let mut ring = Self { address, userd, seen: vec![0; slots], next: 0, base: 0 };
        if userd.is_none() {
            ring.seen = ring.read(target, 0..slots).unwrap_or(ring.seen);
        }
        ring
    }

    /// The entries that follow the last one seen. It is quick, since it reads no old slot but one.
    pub fn advance(&mut self, target: &impl Target) -> Vec<NewEntry> {
        if let Some(put) = self.put(target) {
            let count = (put + self.seen.len() - self.next) % self.seen.len();
            return self.take(target, count).unwrap_or_default();
        }
        let mut added = Vec::new();
        while added.len() < self.seen.len() {
            match self.read(target, self.next..self.next + 1).as_deref() {
                Some(&[entry]) if entry != self.seen[self.next] => {
                    added.push(self.accept(self.next, entry));
                }
                _ => break,
            }
        }
        added
    }

    /// Every entry that is new. `None` if the ring cannot be read.
    pub fn sweep(&mut self, target: &impl Target) -> Option<Sweep> {
        let (slots, first) = (self.seen.len(), self.next);
        if let Some(put) = self.put(target) {
            let last = (first + slots - 1) % slots;
            let has_lapped = self.read(target, last..last + 1)? != [self.seen[last]];
            self.next = if has_lapped { put } else { first };
            let count = if has_lapped { slots } else { (put + slots - first) % slots };
            let added = self.take(target, count)?;
            if has_lapped {
                self.recover_base(target, self.seen[(put + slots - 1) % slots]);
            }
            return Some(Sweep { added, has_lapped });
        }
        let now = self.read(target, 0..slots).filter(|_| slots > 0)?;
        let in_order = (first..slots).chain(0..first);
        let changed: Vec<_> = in_order.filter(|&slot| now[slot] != self.seen[slot]).collect();
        let added: Vec<_> = changed.into_iter().map(|slot| self.accept(slot, now[slot])).collect();
        Some(Sweep { has_lapped: added.len() == slots, added })
    }

    /// The entry that set the base may have been among those that were lost. If the `last` leads
    /// nowhere, the base is that of the driver's mapping which has the rest of its address.
    fn recover_base(&mut self, target: &impl Target, last: u64) {
        const BASE_BITS: u64 = !0 << 40;
        let Entry::Commands { address, .. } = Entry::decode(last, 0) else { return };
        if target.word(self.base | address).is_none() {
            let mappings = mappings::of_devices(&mappings::shared(&target.folder()));
            let holds = |it: &&Region| it.offset_of(it.start & BASE_BITS | address).is_some();
            self.base = mappings.iter().find(holds).map_or(self.base, |it| it.start & BASE_BITS);
        }
    }

    fn put(&self, target: &impl Target) -> Option<usize> {
        let put = target.word(self.userd?.wrapping_add(PUT))? as usize;
        Some(put).filter(|&put| put < self.seen.len())
    }

    /// The next `count` entries.
    fn take(&mut self, target: &impl Target, count: usize) -> Option<Vec<NewEntry>> {
        let (first, slots) = (self.next, self.seen.len());
        let mut entries = self.read(target, first..slots.min(first + count))?;
        entries.extend(self.read(target, 0..count - entries.len())?);
        Some(entries.into_iter().map(|entry| self.accept(self.next, entry)).collect())
    }

    fn read(&self, target: &impl Target, slots: Range<usize>) -> Option<Vec<u64>> {
        if slots.is_empty() {
            return Some(Vec::new());
        }
        let start = self.address.checked_add(8 * slots.start as u64)?;
        let words = target.words(start, 2 * slots.len())?;
        Some(words.chunks(2).map(|pair| u64::from(pair[1]) << 32 | u64::from(pair[0])).collect())
    }

    fn accept(&mut self, slot: usize, entry: u64) -> NewEntry {
        self.seen[slot] = entry;
        self.next = (slot + 1) % self.seen.len();
        if let Entry::SetBase(base) = Entry::decode(entry, self.base) {
            self.base = base;
        }
        NewEntry { slot: slot as u32, entry, base: self.base }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::super::memory::ThisProcess;
    use super::*;

    fn slots(entries: Vec<NewEntry>) -> Vec<u32> {
        entries.iter().map(|entry| entry.slot).collect()
    }

    #[test]
    fn entries_come_in_order_across_the_wrap() {
        let (this, memory) = (ThisProcess::new(None).unwrap(), [const { Cell::new(7u64) }; 4]);
        let channel = Channel { ring: memory.as_ptr() as u64, slots: 4, ..Channel::default() };
        let mut ring = Ring::new(&channel, &this);
        assert_eq!(slots(ring.advance(&this)), [0; 0]);
        memory[..3].iter().for_each(|slot| slot.set(1));
        assert_eq!(slots(ring.advance(&this)), [0, 1, 2]);
        [3, 0].into_iter().for_each(|slot| memory[slot].set(2));
        assert_eq!(slots(ring.sweep(&this).unwrap().added), [3, 0]);
        memory[2].set(3);
        assert_eq!(slots(ring.advance(&this)), [0; 0]);
        assert_eq!(slots(ring.sweep(&this).unwrap().added), [2]);
    }

    #[test]
    fn userd_shows_an_entry_that_equals_the_one_before_it_and_a_lap_is_noticed() {
        let (this, memory) = (ThisProcess::new(None).unwrap(), [const { Cell::new(0u64) }; 4]);
        let put = Cell::new(0u32);
        let userd = Some(put.as_ptr() as u64 - PUT);
        let channel =
            Channel { ring: memory.as_ptr() as u64, slots: 4, userd, ..Channel::default() };
        let mut ring = Ring::new(&channel, &this);
        let mut submit = |entries: &[u64]| {
            entries
                .iter()
                .for_each(|&it| memory[put.replace((put.get() + 1) % 4) as usize].set(it));
            let sweep = ring.sweep(&this).unwrap();
            (slots(sweep.added), sweep.has_lapped)
        };
        assert_eq!(submit(&[9, 9, 9]), (vec![0, 1, 2], false));
        assert_eq!(submit(&[9, 9, 9]), (vec![3, 0, 1], false));
        assert_eq!(submit(&[1, 2, 3, 5, 6]), (vec![3, 0, 1, 2], true));
        assert_eq!(submit(&[7]), (vec![3], false));
    }

    #[test]
    fn a_ring_that_cannot_be_read_is_not_an_empty_one() {
        let this = ThisProcess::new(None).unwrap();
        for (ring, slots) in [(4096, 1024), (u64::MAX - 7, 2), (4096, 0), (4096, u32::MAX)] {
            for userd in [None, Some(8192)] {
                let channel = Channel { ring, slots, userd, ..Channel::default() };
                let mut ring = Ring::new(&channel, &this);
                assert!(ring.advance(&this).is_empty());
                assert!(ring.sweep(&this).is_none());
            }
        }
    }
}
