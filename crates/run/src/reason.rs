//! Why something was not measured. An experiment gives the facts, and the file holds these words.

use std::fmt;

use doorbell_host::units::bytes;

#[derive(Clone, Debug, PartialEq)]
pub enum Reason {
    /// The driver lacks the function or the memory, in its error's own words.
    Driver(String),
    /// Sizes over this one were left out.
    Capped {
        size: u64,
        by: Limit,
    },
    TooLittleMemory {
        smallest: u64,
    },
    NoRoom {
        buffers: u64,
        size: u64,
        free: u64,
        memory: MemoryKind,
    },
    /// Only this share of a buffer got huge pages.
    FewHugePages {
        share: f64,
    },
    CoarseVmm {
        block: u64,
    },
    NarrowSpan {
        least: u64,
    },
    RegisteringNeverPays,
    NoInterruptCounts,
    NoPowerSensor(String),
    NoSystemAtomics,
    NoHostAtomics,
    NoConcurrentManagedAccess,
    NoTemporaryFile(String),
    FileStaysCached,
    NoDirectReads(String),
    NoChildProcess(String),
    NotOpened(String),
    OneGpu,
}

/// What capped a size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    MaxSize,
    FreeMemory,
    Allocation,
    Time,
    ManagedMemory,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemoryKind {
    Host,
    Device,
    /// An integrated GPU's, which is the host's too.
    Shared,
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Driver(ref error) => f.write_str(&error.replace('\n', " ")),
            Self::Capped { size, by } => {
                let limit = match by {
                    Limit::MaxSize => "--max-size",
                    Limit::FreeMemory => "the memory that is free",
                    Limit::Allocation => "what could be pinned and allocated",
                    Limit::Time => "the time that a sample would take",
                    Limit::ManagedMemory => "the managed memory that a bench may take",
                };
                write!(f, "sizes over {}: limited by {limit}", bytes(size))
            }
            Self::TooLittleMemory { smallest } => {
                write!(f, "too little memory: not even {} could be allocated", bytes(smallest))
            }
            Self::NoRoom { buffers, size, free, memory } => {
                let place = match memory {
                    MemoryKind::Host => "host",
                    MemoryKind::Device => "device",
                    MemoryKind::Shared => "shared",
                };
                let [size, free, most] = [size, free, free / buffers.max(1)].map(bytes);
                write!(
                    f,
                    "this needs {buffers} buffers of {size} in {place} memory, and {free} is \
                     free; each can be {most} at most"
                )
            }
            Self::FewHugePages { share } => write!(
                f,
                "the kernel put only {:.0}% of the buffer in transparent huge pages",
                share * 100.0
            ),
            Self::CoarseVmm { block } => {
                write!(f, "VMM cannot map {} at a time here", bytes(block))
            }
            Self::NarrowSpan { least } => write!(f, "the chase needs a span of {}", bytes(least)),
            Self::RegisteringNeverPays => {
                f.write_str("registering never pays here: a registered copy is no faster")
            }
            Self::NoInterruptCounts => f.write_str("/proc/interrupts does not show the GPU"),
            Self::NoPowerSensor(ref why) => write!(f, "there is no power sensor: {why}"),
            Self::NoSystemAtomics => f.write_str("system-wide atomics need compute capability 6.0"),
            Self::NoHostAtomics => f.write_str(
                "the GPU's atomics on host memory are not atomic to the CPU on this machine",
            ),
            Self::NoConcurrentManagedAccess => f.write_str(
                "the CPU may not touch managed memory while a kernel runs on this machine",
            ),
            Self::NoTemporaryFile(ref error) => write!(f, "cannot write a temporary file: {error}"),
            Self::NoDirectReads(ref error) => {
                write!(f, "the file system has no direct reads: {error}")
            }
            Self::NoChildProcess(ref why) => write!(f, "cannot start another process: {why}"),
            Self::NotOpened(ref error) => {
                write!(f, "this GPU cannot be opened: {}", error.replace('\n', " "))
            }
            Self::OneGpu => f.write_str(
                "copying together: only one GPU can be used, so there is nothing to share",
            ),
            Self::FileStaysCached => f.write_str(
                "the temporary folder's files stay in memory; set TMPDIR to a folder on a disk",
            ),
        }
    }
}
