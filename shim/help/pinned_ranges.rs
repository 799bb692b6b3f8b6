//! The program's pinned memory: all that it has registered, and its large allocations.
//!
//! The table has no lock, so a signal handler may read it.

use core::ops::Range;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

const FREE: usize = 0;
const HELD: usize = 1;

struct Slot {
    /// An address, [`FREE`] or [`HELD`].
    start: AtomicUsize,
    bytes: AtomicUsize,
    /// The device, and below it two bits for the rest.
    origin: AtomicUsize,
}

static SLOTS: [Slot; 8192] = [const {
    Slot { start: AtomicUsize::new(FREE), bytes: AtomicUsize::new(0), origin: AtomicUsize::new(0) }
}; 8192];
/// No slot from here on has ever been used.
static USED: AtomicUsize = AtomicUsize::new(0);

#[derive(Clone, Copy)]
pub struct PinnedRange {
    pub start: usize,
    pub bytes: usize,
    pub device: usize,
    /// Whether we allocated it in the driver's place.
    pub is_ours: bool,
    /// Whether it is portable only because we made it so.
    pub hides_portable: bool,
}

/// A slot that one thread has to itself. Dropping it leaves the slot free.
pub struct Held(&'static Slot);

impl Slot {
    fn read(&self, start: usize) -> PinnedRange {
        let (bytes, origin) = (self.bytes.load(Relaxed), self.origin.load(Relaxed));
        let (is_ours, hides_portable) = (origin & 1 != 0, origin & 2 != 0);
        PinnedRange { start, bytes, device: origin >> 2, is_ours, hides_portable }
    }

    fn hold(&'static self, start: usize) -> Option<Held> {
        let is_held = self.start.load(Relaxed) == start
            && self.start.compare_exchange(start, HELD, Acquire, Relaxed).is_ok();
        is_held.then(|| Held(self))
    }
}

impl Held {
    pub fn put(self, range: PinnedRange) {
        self.0.bytes.store(range.bytes, Relaxed);
        let bits = usize::from(range.is_ours) | usize::from(range.hides_portable) << 1;
        self.0.origin.store(range.device << 2 | bits, Relaxed);
        self.0.start.store(range.start, Release);
        core::mem::forget(self);
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.0.start.store(FREE, Release);
    }
}

fn used() -> impl Iterator<Item = &'static Slot> {
    SLOTS.iter().take(USED.load(Relaxed))
}

pub fn hold_free() -> Option<Held> {
    let (index, held) = SLOTS.iter().enumerate().find_map(|(at, it)| Some((at, it.hold(FREE)?)))?;
    USED.fetch_max(index + 1, Relaxed);
    Some(held)
}

/// Takes out the one that starts there.
pub fn take(start: usize) -> Option<(Held, PinnedRange)> {
    let held = used().filter(|_| start > HELD).find_map(|slot| slot.hold(start))?;
    let range = held.0.read(start);
    Some((held, range))
}

pub fn at(address: usize) -> Option<PinnedRange> {
    overlapping(address..address.wrapping_add(1)).next()
}

pub fn overlapping(range: Range<usize>) -> impl Iterator<Item = PinnedRange> {
    let all = used().map(|slot| slot.read(slot.start.load(Acquire))).filter(|it| it.start > HELD);
    all.filter(move |it| it.start < range.end && range.start < it.start.saturating_add(it.bytes))
}
