//! What `doorbell run` tells the shim in the environment, and what the shim counts for it.

use core::ffi::CStr;
use core::sync::atomic::AtomicU64;

/// The words of [`switch`] that are on, with commas between. Unless it is set, nothing is helped.
pub const SWITCHES_VARIABLE: &CStr = c"DOORBELL_RUN";
pub const THREADS_VARIABLE: &CStr = c"DOORBELL_RUN_THREADS";
/// These two are in bytes.
pub const PINNED_VARIABLE: &CStr = c"DOORBELL_RUN_PINNED";
pub const THRESHOLD_VARIABLE: &CStr = c"DOORBELL_RUN_THRESHOLD";
/// Names a file that holds one [`Tally`].
pub const TALLY_VARIABLE: &CStr = c"DOORBELL_RUN_TALLY";

pub const DEFAULT_THREADS: usize = 16;
pub const DEFAULT_PINNED: usize = 256 << 20;
pub const DEFAULT_THRESHOLD: usize = 1 << 20;
pub const LEAST_PINNED: usize = 1 << 20;
/// Making a ring takes about as long as the driver needs for this much, so it gets that first.
pub const BEFORE_A_RING: usize = 16 << 20;

pub mod switch {
    pub const COPIES: &str = "copies";
    pub const PINNING: &str = "pinning";
    pub const MEMCPY: &str = "memcpy";
    pub const VERIFY: &str = "verify";

    /// Whether a list with commas between its words has this one.
    pub fn is_among(words: &str, name: &str) -> bool {
        words.split(',').any(|word| word.trim() == name)
    }
}

pub struct Settings {
    pub copies: bool,
    pub pinning: bool,
    pub memcpy: bool,
    pub verify: bool,
    /// The most that work on one copy, with the program's own.
    pub threads: usize,
    /// The most that the rings may take together.
    pub pinned: usize,
    pub threshold: usize,
}

impl Settings {
    /// Whether everything that can be taken over is, whether or not it pays.
    pub fn insists(&self) -> bool {
        self.threshold == 0
    }
}

/// What is taken over.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Help {
    Upload,
    Download,
    Pin,
    Memcpy,
    Memset,
}

/// Why a large call was left as it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    Pinned,
    PartlyPinned,
    Managed,
    Peer,
    Capture,
    BusyStream,
    BadArguments,
    Shape,
    WriteCombined,
    NoLink,
    TooFewYet,
    NoFreeCore,
    NoFreeRing,
    Failed,
}

impl Help {
    pub const ALL: [Self; 5] =
        [Self::Upload, Self::Download, Self::Pin, Self::Memcpy, Self::Memset];
}

impl Reason {
    pub const ALL: [Self; 14] = [
        Self::Pinned,
        Self::PartlyPinned,
        Self::Managed,
        Self::Peer,
        Self::Capture,
        Self::BusyStream,
        Self::BadArguments,
        Self::Shape,
        Self::WriteCombined,
        Self::NoLink,
        Self::TooFewYet,
        Self::NoFreeCore,
        Self::NoFreeRing,
        Self::Failed,
    ];
}

/// All the program's processes add to one. It starts as zeros.
#[repr(C)]
pub struct Tally {
    /// How many called `cuInit`.
    pub processes: AtomicU64,
    pub taken: [Count; Help::ALL.len()],
    pub passed: [Count; Reason::ALL.len()],
    pub verified: Count,
    /// Those of `verified` whose bytes were wrong.
    pub wrong: AtomicU64,
}

#[repr(C)]
pub struct Count {
    pub calls: AtomicU64,
    pub bytes: AtomicU64,
    pub nanoseconds: AtomicU64,
}
