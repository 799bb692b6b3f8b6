//! What can be chosen about the workload.

use std::path::PathBuf;
use std::time::Duration;

use super::job::WORD;
use super::room::check_memory;
use crate::lab::failure::Outcome;
use doorbell::driver::{Gpu, Kernel};
use doorbell_host::units::{self, MIB};
use doorbell_run::pipeline::MOST_CHUNK_COUNTS;

const MOST_CHUNKS: usize = 4096;

pub(super) const DEFAULT_SIZE: usize = 128 * MIB;

/// How many buffers of a batch's size are on the host: the input, the expected and the ordinary
/// output, two pinned ones, the ring and the managed one. And how many are on the device.
pub(super) const BUFFERS: (usize, usize) = (7, 4);

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Mode {
    /// Ordinary memory in one piece: the baseline
    Sync,
    /// Pinned memory in one piece
    Pinned,
    /// Async calls on ordinary memory: the trap
    Pageable,
    /// Pinned memory in chunks on several streams
    Streams,
    /// The same, serialised by a stray call on the legacy stream
    DefaultStream,
    /// Managed memory, by faults and by prefetch
    Managed,
    /// The kernel reads and writes host memory
    Zerocopy,
    /// The chunks as one graph
    Graph,
    /// A CPU thread feeds a ring of pinned buffers
    Producer,
    /// Ordinary memory through Copier
    Copier,
}

pub struct Options {
    /// None means all.
    pub modes: Vec<Mode>,
    /// Bytes each way. `None` fits the default to the machine.
    pub size: Option<usize>,
    /// `streams` runs with each of these, and the other chunked modes with the largest.
    pub chunks: Vec<usize>,
    pub streams: usize,
    /// `None` makes the built-in kernel take as long as a copy.
    pub work: Option<u32>,
    /// The user's kernel, and the name of its file.
    pub kernel: Option<(Kernel, String)>,
    /// How long each mode is held for the power sensor. Zero leaves that out.
    pub hold: Duration,
    /// The folder whose `sys/` has a Jetson's sensors, if not this machine's.
    pub sensors: Option<PathBuf>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            modes: Vec::new(),
            size: None,
            chunks: vec![2, 4, 8, 16],
            streams: 3,
            work: None,
            kernel: None,
            hold: Duration::from_millis(1500),
            sensors: None,
        }
    }
}

impl Options {
    pub(super) fn includes(&self, mode: Mode) -> bool {
        self.modes.is_empty() || self.modes.contains(&mode)
    }

    pub(super) fn most_chunks(&self) -> usize {
        self.chunks.iter().copied().max().unwrap_or(1)
    }

    /// Checks what needs no GPU.
    pub fn check(&self) -> Result<(), String> {
        let size = self.size.unwrap_or(DEFAULT_SIZE);
        let (elements, chunks) = (size / WORD, self.most_chunks());
        if size == 0 || !size.is_multiple_of(WORD) {
            Err(format!("--size must be one or more whole {WORD}-byte elements, and {size} is not"))
        } else if self.chunks.contains(&0) {
            Err("--chunks must be at least 1".into())
        } else if chunks > elements {
            Err(format!(
                "{chunks} chunks are more than the {elements} elements in {}; lower --chunks or \
                 raise --size",
                units::bytes(size as u64)
            ))
        } else if chunks > MOST_CHUNKS {
            Err(format!("--chunks can be {MOST_CHUNKS} at most"))
        } else if self.chunks.len() > MOST_CHUNK_COUNTS {
            Err(format!("--chunks takes {MOST_CHUNK_COUNTS} numbers at most"))
        } else {
            Ok(())
        }
    }

    /// Checks that a size that was asked for fits. The default is fitted when it is allocated.
    pub fn check_room(&self, gpu: &Gpu) -> Outcome {
        self.size.map_or(Ok(()), |size| check_memory(gpu, size, BUFFERS))
    }
}
