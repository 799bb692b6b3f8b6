//! Random data, and checking that it arrived.

use std::thread;

use super::failure::{Failure, Outcome};
use super::harness::Lab;
use doorbell::driver::{
    DeviceBuffer, DeviceSlice, Gpu, Grid, Kernel, KernelArg, PinnedSlice, Signal, Stream,
};
use doorbell_host::units::MIB;
use doorbell_host::usable_cpus;

/// How much of a large buffer each thread takes.
fn share(len: usize) -> usize {
    len.div_ceil(usable_cpus().min(8)).max(16 * MIB)
}

/// Fills `bytes` with random data, on several threads if it is large.
pub fn randomise(bytes: &mut [u8]) {
    let share = share(bytes.len());
    thread::scope(|threads| {
        for part in bytes.chunks_mut(share) {
            threads.spawn(|| fastrand::Rng::new().fill(part));
        }
    });
}

/// `len` random bytes in ordinary memory.
pub fn random_bytes(len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    randomise(&mut bytes);
    bytes
}

/// Compares on the CPU.
pub fn same_bytes(found: &[u8], expected: &[u8]) -> Outcome {
    verdict(if found.len() <= 16 * MIB || found.len() != expected.len() {
        found == expected
    } else {
        let share = share(found.len());
        thread::scope(|threads| {
            let parts: Vec<_> = found
                .chunks(share)
                .zip(expected.chunks(share))
                .map(|(a, b)| threads.spawn(move || a == b))
                .collect();
            parts.into_iter().all(|part| part.join().unwrap_or(false))
        })
    })
}

fn verdict(same: bool) -> Outcome {
    if same {
        Ok(())
    } else {
        Err(Failure::Check("the bytes that arrived are not those that were sent".into()))
    }
}

/// Compares on the GPU, which is faster, leaves the CPU's caches alone, and can read
/// write-combined memory at full speed.
pub struct Checker {
    stream: Stream,
    kernel: Kernel,
    grid: Grid,
    differs: Signal,
}

impl Checker {
    pub fn new(lab: &mut Lab<'_>) -> Outcome<Self> {
        Self::with_kernel(lab.gpu, lab.kernel("compare")?)
    }

    /// For a process that has no lab.
    pub fn on(gpu: &Gpu) -> Outcome<Self> {
        Self::with_kernel(gpu, gpu.load_ptx(super::kernels::BASIC)?.kernel("compare")?)
    }

    fn with_kernel(gpu: &Gpu, kernel: Kernel) -> Outcome<Self> {
        Ok(Self {
            stream: gpu.stream()?,
            grid: kernel.occupancy(0)?,
            kernel,
            differs: gpu.signal()?,
        })
    }

    /// Uploads what later results are held against, and reads it back to be sure of it.
    pub fn reference(&self, data: &[u8], on_gpu: &DeviceBuffer<u8>) -> Outcome {
        let mut back = self.stream.gpu().pinned(data.len().min(16 * MIB))?;
        self.stream.upload_sync(data, on_gpu)?;
        for (index, part) in data.chunks(16 * MIB).enumerate() {
            let back = &mut back[..part.len()];
            self.stream
                .download_sync(on_gpu.slice(index * 16 * MIB..)?.slice(..part.len())?, back)?;
            same_bytes(back, part)?;
        }
        Ok(())
    }

    /// Compares device memory, then wipes it, so that the next copy cannot pass by doing nothing.
    pub fn device(&self, found: DeviceSlice<'_, u8>, expected: DeviceSlice<'_, u8>) -> Outcome {
        self.compare(found.as_raw(), found.len(), expected)?;
        Ok(self.stream.gpu().scope(|s| s.queue(&self.stream).fill(found, 0))?)
    }

    /// Compares pinned memory.
    pub fn pinned(&self, found: &PinnedSlice<u8>, expected: DeviceSlice<'_, u8>) -> Outcome {
        self.compare(found.mapped(self.stream.gpu())?.as_raw(), found.len(), expected)
    }

    fn compare(
        &self,
        found: impl for<'q> KernelArg<'q>,
        len: usize,
        expected: DeviceSlice<'_, u8>,
    ) -> Outcome {
        verdict(len == expected.len())?;
        self.differs.store(0);
        let args = (found, expected, len, &self.differs);
        // SAFETY: these are the kernel's parameters, and it only reads `len` bytes of each side,
        // which the caller has borrowed.
        self.stream.gpu().scope(|s| unsafe {
            s.queue(&self.stream).launch(&self.kernel, self.grid.at_most(len / 16), args)
        })?;
        verdict(self.differs.load() == 0)
    }
}
