//! The memory that a traced program shares with `doorbell trace`: a ring for each of its threads.
//!
//! It starts as zeros, and takes up only the pages that are touched. What a thread has written is
//! there for the reader even if the program then crashes.

use core::cell::UnsafeCell;
use core::ffi::CStr;
use core::sync::atomic::{AtomicU8, AtomicU32, AtomicU64};

use super::functions;
use super::pause::{Mailbox, Picks};

/// The environment variable that names the file.
pub const PATH_VARIABLE: &CStr = c"DOORBELL_TRACE_RINGS";
/// Where launchers put a process's rank. torchrun may run under the others, so it comes first.
pub const RANK_VARIABLES: [&CStr; 5] =
    [c"RANK", c"OMPI_COMM_WORLD_RANK", c"PMIX_RANK", c"PMI_RANK", c"SLURM_PROCID"];

pub const RINGS: usize = 512;
pub const RING_BYTES: usize = 1 << 20;
/// The file holds a [`Shared`] and then up to [`RINGS`] rings, each in whole pages of any size, so
/// that a process can map only those that it uses.
pub const SHARED_SPAN: usize = size_of::<Shared>().next_multiple_of(64 << 10);
pub const RING_SPAN: usize = size_of::<Ring>().next_multiple_of(64 << 10);

/// Where a ring starts, which is also the size of a file of so many.
pub const fn ring_offset(index: usize) -> usize {
    SHARED_SPAN + index * RING_SPAN
}

/// How many rings fit in a file of this size.
pub fn rings_within(bytes: u64) -> usize {
    ((bytes as usize).saturating_sub(SHARED_SPAN) / RING_SPAN).min(RINGS)
}

/// The values of [`Shared::phase`].
pub mod phase {
    /// Only what a later call will need explaining by is sent.
    pub const WAITING: u32 = 0;
    pub const RECORDING: u32 = 1;
    pub const OVER: u32 = 2;
    /// The reader is `doorbell explain`.
    pub const EXPLAINING: u32 = 3;
}

/// The values of [`Shared::states`]. A writer takes a ring from `FREE` on to `CLOSED`, and the
/// reader takes it back.
pub mod state {
    pub const FREE: u32 = 0;
    pub const CLAIMED: u32 = 1;
    pub const OPEN: u32 = 2;
    pub const CLOSED: u32 = 3;
}

#[repr(C)]
pub struct Shared {
    pub phase: AtomicU32,
    /// Events that found no room.
    pub lost: CacheLine<AtomicU64>,
    pub states: [AtomicU32; RINGS],
    pub picks: Picks,
}

#[repr(C)]
pub struct Ring {
    pub process: AtomicU32,
    pub thread: AtomicU32,
    /// The rank plus one, or 0.
    pub rank: AtomicU32,
    /// The program's name, padded with zeros.
    pub program: [AtomicU8; 32],
    /// How many bytes have ever been written, and read.
    pub written: CacheLine<AtomicU64>,
    pub read: CacheLine<AtomicU64>,
    pub current: CacheLine<CurrentCall>,
    /// The functions that send no event, by their place in the table.
    pub getters: [GetterTally; functions::COUNT],
    pub passes: Passes,
    bytes: UnsafeCell<[u8; RING_BYTES]>,
    pub mailbox: Mailbox,
}

/// The call that a thread is in. Its event is only sent once it has returned.
#[repr(C)]
pub struct CurrentCall {
    /// Its place in the table plus one, or 0.
    pub function: AtomicU32,
    pub start: AtomicU64,
}

/// For each hook, how many calls are in its tally that have yet to be made.
pub type Passes = [AtomicU8; functions::HOOKS];

#[repr(C)]
pub struct GetterTally {
    pub calls: AtomicU64,
    /// Estimated from the calls that were timed.
    pub nanoseconds: AtomicU64,
}

#[repr(C, align(128))]
pub struct CacheLine<T>(pub T);

// SAFETY: `written` and `read` give each of the bytes to one side at a time, and its state does
// that for the mailbox.
unsafe impl Sync for Ring {}

impl Ring {
    /// The two stretches, as a start and a length, that hold `length` bytes from `position` on.
    pub fn stretches(&self, position: u64, length: usize) -> [(*mut u8, usize); 2] {
        let (bytes, at) = (self.bytes.get().cast::<u8>(), position as usize % RING_BYTES);
        let before_end = length.min(RING_BYTES - at);
        [(bytes.wrapping_add(at), before_end), (bytes, (length - before_end).min(at))]
    }
}
