//! What a program can tell a Copier.

use crate::driver::{Error, Result};
use doorbell_host::units::{self, MIB};

const LEAST_PINNED: usize = MIB;

/// Limits for a [`Copier`](super::Copier).
#[derive(Clone, Debug)]
#[must_use]
pub struct CopierOptions {
    pub(super) pinned_bytes: usize,
    pub(super) threads: Option<usize>,
    pub(super) register_in_place: Option<bool>,
    pub(super) direct_reads: bool,
}

impl Default for CopierOptions {
    fn default() -> Self {
        Self { pinned_bytes: 128 * MIB, threads: None, register_in_place: None, direct_reads: true }
    }
}

impl CopierOptions {
    /// The most memory to pin for staging: 128 MiB by default, and at least 1 MiB. Half is pinned at
    /// the start, and the rest with the first ticket, or when two transfers first overlap.
    pub fn pinned_bytes(self, pinned_bytes: usize) -> Self {
        Self { pinned_bytes, ..self }
    }

    /// How many threads copy, the caller's included, however busy the machine is. By default it is
    /// as many as the CPU quota and the GPU's NUMA node allow, up to 16, and a short transfer takes
    /// only the cores that are free.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads: Some(threads), ..self }
    }

    /// Whether a large upload with few cores may register its source, a part at a time.
    ///
    /// Unregistering waits for every running kernel. So it is done only while the GPU is idle, and
    /// by default only in a process with no other thread that could launch one. Pass `true` if
    /// your other threads leave CUDA alone during an upload, and `false` to forbid it.
    pub fn register_in_place(self, allowed: bool) -> Self {
        Self { register_in_place: Some(allowed), ..self }
    }

    /// Whether a large file that is not in the page cache is read past it, as it is by default.
    /// Pass `false` if the file will soon be loaded again, and should be cached by then.
    pub fn direct_reads(self, direct_reads: bool) -> Self {
        Self { direct_reads, ..self }
    }

    pub(super) fn check(&self) -> Result<()> {
        if self.pinned_bytes < LEAST_PINNED
            || self.threads.is_some_and(|threads| !(1..=256).contains(&threads))
        {
            let least = units::bytes(LEAST_PINNED as u64);
            return Err(Error::Invalid(format!(
                "Copier needs at least {least} of pinned memory, and 1 to 256 threads"
            )));
        }
        Ok(())
    }
}
