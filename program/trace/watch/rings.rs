//! Finds what was added to a channel's ring, by comparing it with our copy.

use super::memory::Reader;
use crate::trace::scene_log::Channel;
use doorbell_decode::ring::Entry;

/// A larger count is taken for a misread parameter.
const MOST_SLOTS: u32 = 1 << 20;

pub struct Ring {
    address: u64,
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

impl Ring {
    /// The ring of a channel that has just been allocated.
    pub fn new(channel: &Channel, reader: &Reader) -> Self {
        let slots = if channel.slots <= MOST_SLOTS { channel.slots as usize } else { 0 };
        let seen = reader.read(channel.ring, slots).unwrap_or_else(|| vec![0; slots]);
        Self { address: channel.ring, seen, next: 0, base: 0 }
    }

    /// The entries that follow the last one seen. It is quick, since it stops at the first old slot.
    pub fn advance(&mut self, reader: &Reader) -> Vec<NewEntry> {
        let mut added = Vec::new();
        while added.len() < self.seen.len() {
            let address = self.address.wrapping_add(8 * self.next as u64);
            match reader.read(address, 1).as_deref() {
                Some(&[entry]) if entry != self.seen[self.next] => {
                    added.push(self.accept(self.next, entry));
                }
                _ => break,
            }
        }
        added
    }

    /// Every entry that has changed, oldest first. `None` if the ring cannot be read.
    pub fn sweep(&mut self, reader: &Reader) -> Option<Vec<NewEntry>> {
        let (slots, first) = (self.seen.len(), self.next);
        let now: Vec<u64> = reader.read(self.address, slots).filter(|_| slots > 0)?;
        let in_order = (first..slots).chain(0..first);
        let changed: Vec<_> = in_order.filter(|&slot| now[slot] != self.seen[slot]).collect();
        Some(changed.into_iter().map(|slot| self.accept(slot, now[slot])).collect())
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

    use super::*;

    fn slots(entries: Vec<NewEntry>) -> Vec<u32> {
        entries.iter().map(|entry| entry.slot).collect()
    }

    #[test]
    fn entries_come_in_order_across_the_wrap() {
        let (reader, memory) = (Reader::new().unwrap(), [const { Cell::new(7u64) }; 4]);
        let channel = Channel { ring: memory.as_ptr() as u64, slots: 4, ..Channel::default() };
        let mut ring = Ring::new(&channel, &reader);
        assert_eq!(slots(ring.advance(&reader)), [0; 0]);
        memory[..3].iter().for_each(|slot| slot.set(1));
        assert_eq!(slots(ring.advance(&reader)), [0, 1, 2]);
        [3, 0].into_iter().for_each(|slot| memory[slot].set(2));
        assert_eq!(slots(ring.sweep(&reader).unwrap()), [3, 0]);
        memory[2].set(3);
        assert_eq!(slots(ring.advance(&reader)), [0; 0]);
        assert_eq!(slots(ring.sweep(&reader).unwrap()), [2]);
    }

    #[test]
    fn a_ring_that_cannot_be_read_is_not_an_empty_one() {
        let reader = Reader::new().unwrap();
        for (ring, slots) in [(4096, 1024), (u64::MAX - 7, 2), (4096, 0), (4096, u32::MAX)] {
            let mut ring = Ring::new(&Channel { ring, slots, ..Channel::default() }, &reader);
            assert!(ring.advance(&reader).is_empty());
            assert!(ring.sweep(&reader).is_none());
        }
    }
}
