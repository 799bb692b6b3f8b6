//! Whether this machine has room for a workload.

use crate::lab::failure::{Failure, Outcome};
use doorbell::driver::{Attribute, Gpu};
use doorbell_host::available_memory;
use doorbell_run::{MemoryKind, Reason};

/// Fails unless so many buffers of `size` bytes fit in the host's and the device's free memory.
pub fn check_memory(gpu: &Gpu, size: usize, (on_host, on_device): (usize, usize)) -> Outcome {
    let fits = |buffers: usize, free: u64, memory| {
        let (buffers, size) = (buffers as u64, size as u64);
        match size <= free / buffers {
            true => Ok(()),
            false => Err(Failure::Skipped(Reason::NoRoom { buffers, size, free, memory })),
        }
    };
    let host = available_memory().unwrap_or(u64::MAX);
    if gpu.device().has(Attribute::INTEGRATED)? {
        return fits(on_host + on_device, host, MemoryKind::Shared);
    }
    fits(on_device, gpu.free_memory()? as u64, MemoryKind::Device)?;
    fits(on_host, host, MemoryKind::Host)
}
