//! How a program talks with `doorbell explain`, which cannot read the driver's mappings from outside.
//!
//! A thread sends one of the events below and pauses. `doorbell` then has it read memory, through the
//! [`Mailbox`] of its ring, and lets it go on. So the shim knows no layout of the driver's.

use core::cell::UnsafeCell;
use core::sync::atomic::{AtomicU8, AtomicU32, AtomicU64};

use super::event::Plain;
use super::functions;

/// The first eight bytes of a pause's event, which say what follows.
pub mod reason {
    /// A `Record`.
    pub const RECORD: u64 = 1;
    /// An [`Opening`](super::Opening).
    pub const OPENING: u64 = 2;
    /// A [`Closing`](super::Closing).
    pub const CLOSING: u64 = 3;
    /// The turn of a call that this thread has stopped waiting for.
    pub const CUT: u64 = 4;
}

/// A picked call is about to be made.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Opening {
    /// Tells it from the process's other picked calls.
    pub turn: u64,
    pub site: u64,
    /// A copy's end in pageable memory, and its length, or zeros.
    pub pageable: [u64; 2],
    /// Its place in the table of functions.
    pub function: u32,
    /// 1 if no other thread is in the driver.
    pub is_alone: u16,
    /// 1 if the thread blocks a signal that single-stepping needs.
    pub blocks_signals: u16,
}

/// It has returned.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Closing {
    pub turn: u64,
    pub start: u64,
    pub end: u64,
    /// 1 if another thread entered the driver meanwhile, which lifts the guards.
    pub was_disturbed: u64,
}

// SAFETY: it is `repr(C)`, and its size, below, leaves no room for padding.
unsafe impl Plain for Opening {}
// SAFETY: likewise.
unsafe impl Plain for Closing {}
const _: () = assert!(size_of::<Opening>() == 4 * 8 + 4 + 2 * 2 && size_of::<Closing>() == 4 * 8);

/// The values of [`Mailbox::state`], which is a futex.
pub mod mail {
    pub const RUNNING: u32 = 0;
    /// The thread waits for a request.
    pub const PAUSED: u32 = 1;
    /// It is to read `count` words at `address`.
    pub const READ: u32 = 2;
    /// It is to guard the doorbell's page at `address`.
    pub const GUARD: u32 = 3;
}

pub const MAILBOX_WORDS: usize = 8 << 10;
/// Each side looks so often before it sleeps, sleeps so many nanoseconds at a time, and takes the
/// other for gone after so many sleeps. Counting them leaves out the time that both were stopped.
pub const SPINS: u32 = 500;
pub const SLEEP: u32 = 10_000_000;
pub const MOST_SLEEPS: u32 = 2000;

#[repr(C)]
pub struct Mailbox {
    pub state: AtomicU32,
    /// 1 if the last request was met.
    pub is_met: AtomicU32,
    pub address: AtomicU64,
    pub count: AtomicU64,
    pub words: UnsafeCell<[u32; MAILBOX_WORDS]>,
}

/// The calls to pause for.
#[repr(C)]
pub struct Picks {
    /// 1 for each function that is wanted, by its place in the table.
    pub functions: [AtomicU8; functions::COUNT],
    /// The NVTX range that a call must be in, padded with zeros. It is empty for none.
    pub range: [AtomicU8; RANGE_BYTES],
    /// How often that range has begun.
    pub ranges_begun: AtomicU64,
    /// How many calls have met all that. Those from `first` to before `end` are picked.
    pub matched: AtomicU64,
    pub first: AtomicU64,
    pub end: AtomicU64,
    /// Grows at each pause. It is a futex, on which `doorbell` sleeps.
    pub pauses: AtomicU32,
}

pub const RANGE_BYTES: usize = 256;
