//! Copying ordinary memory at close to pinned speed.

use std::fmt;
use std::sync::{Condvar, Mutex, OnceLock, PoisonError};

use bytemuck::Pod;

use super::memcpy;
use super::staging_ring::{StagedPiece, StagingRing};
use super::worker_pool::WorkerPool;
use crate::driver::{
    Attribute, DeviceSlice, Error, Gpu, Handle, Kernel, Result, Stream, same_length,
};
use doorbell_host::units::{self, MIB};
use doorbell_host::{cpus_near, usable_cpus};

/// Two transfers can run at once, such as one in each direction.
const RINGS: usize = 2;
const MOST_THREADS: usize = 16;
/// Below this, the driver is as fast on data that is in the CPU's caches.
const SMALLEST_STAGED: usize = MIB;
const LEAST_PINNED: usize = MIB;

/// Uploads and downloads any `&[T]` at close to the speed of pinned memory.
///
/// The driver stages ordinary memory on one thread. Copier's threads stage it together, through a
/// small pinned ring, while the DMA runs. They sleep when there is nothing to copy. Make one and
/// keep it; threads can share it.
///
/// ```
/// # fn main() -> doorbell::Result<()> {
/// # fake_cuda::stand_in(env!("OUT_DIR"));
/// let gpu = doorbell::Gpu::open(0)?;
/// let (copier, stream) = (doorbell::Copier::new(&gpu)?, gpu.stream()?);
/// let mut weights = vec![0.5f32; 1 << 22];
/// let on_gpu = gpu.alloc(weights.len())?;
/// copier.upload(&stream, &weights, &on_gpu)?;
/// copier.download(&stream, &on_gpu, &mut weights)?;
/// # Ok(()) }
/// ```
pub struct Copier {
    gpu: Gpu,
    /// Whether plain copies are staged. They are not where the driver is as fast.
    stages: bool,
    threads: usize,
    cpus: Option<Vec<usize>>,
    /// Started when it is first needed, as the staging rings are.
    pool: OnceLock<WorkerPool>,
    /// The rings that no transfer is using, by work queue. Each is made when it is first needed.
    idle: Mutex<Vec<(usize, Option<StagingRing>)>>,
    returned: Condvar,
    ring_bytes: usize,
    copy_pieces: OnceLock<Kernel>,
}

/// Limits for a [`Copier`].
#[derive(Clone, Debug)]
#[must_use]
pub struct CopierOptions {
    pinned_bytes: usize,
    threads: Option<usize>,
}

impl Default for CopierOptions {
    fn default() -> Self {
        Self { pinned_bytes: 128 * MIB, threads: None }
    }
}

impl CopierOptions {
    /// The most memory to pin: 128 MiB by default, and at least 1 MiB. Half is pinned at the start,
    /// and the rest when two transfers first overlap.
    pub fn pinned_bytes(self, pinned_bytes: usize) -> Self {
        Self { pinned_bytes, ..self }
    }

    /// How many threads copy, the caller's included. By default it is as many as the CPU quota and
    /// the GPU's NUMA node allow, up to 16.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads: Some(threads), ..self }
    }
}

impl Copier {
    /// A copier with the default limits.
    pub fn new(gpu: &Gpu) -> Result<Self> {
        Self::with_options(gpu, CopierOptions::default())
    }

    /// A copier with these limits.
    pub fn with_options(gpu: &Gpu, options: CopierOptions) -> Result<Self> {
        if options.pinned_bytes < LEAST_PINNED
            || options.threads.is_some_and(|threads| !(1..=256).contains(&threads))
        {
            let least = units::bytes(LEAST_PINNED as u64);
            return Err(Error::Invalid(format!(
                "Copier needs at least {least} of pinned memory, and 1 to 256 threads"
            )));
        }
        let device = gpu.device();
        let cpus = cpus_near(&device.pci_address()?);
        let allowed = usable_cpus().min(cpus.as_ref().map_or(usize::MAX, Vec::len));
        let threads = options.threads.unwrap_or(allowed.min(MOST_THREADS));
        // The driver has one thread too. An integrated GPU has no link to hide, and one that walks
        // the CPU's page tables reads ordinary memory where it is.
        let stages = threads > 1
            && !device.has(Attribute::INTEGRATED)?
            && !device.has(Attribute::PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES)?;
        let copier = Self {
            gpu: gpu.clone(),
            stages,
            threads,
            cpus,
            pool: OnceLock::new(),
            idle: Mutex::new((0..RINGS).map(|work_queue| (work_queue, None)).collect()),
            returned: Condvar::new(),
            ring_bytes: options.pinned_bytes / RINGS,
            copy_pieces: OnceLock::new(),
        };
        if stages {
            copier.with_idle_ring(|_, _| Ok(()))?;
        }
        Ok(copier)
    }

    /// How many threads stage a large copy, or 0 if this machine's copies are left to the driver.
    pub fn threads(&self) -> usize {
        if self.stages { self.threads } else { 0 }
    }

    /// Copies to the GPU, after the work that is in `stream`. It returns when the data has arrived.
    pub fn upload<'a, T: Pod>(
        &self,
        stream: &Stream,
        from: &[T],
        to: impl Into<DeviceSlice<'a, T>>,
    ) -> Result<()> {
        let to = to.into();
        same_length::<T>(from.len(), to.len())?;
        if !self.should_stage(stream, from, to)? {
            return stream.upload_sync(from, to);
        }
        let from: &[u8] = bytemuck::cast_slice(from);
        let fill = |StagedPiece { bytes, ring, ahead }| {
            // Streaming stores are quicker for the CPU, but slow the DMA, which then shares DRAM with
            // them. So once the DMA is what limits the copy, the ring is kept in the cache.
            let copy = if ahead { memcpy::to_shared_cache } else { memcpy::streaming };
            // SAFETY: a piece is a range of the transfer, and as much of the ring.
            unsafe { copy(from.as_ptr().add(bytes.start), ring, bytes.len()) };
            Ok(())
        };
        self.with_ring(stream, |staging, pool| staging.upload(pool, &fill, to.as_bytes()))
    }

    /// Copies from the GPU, after the work that is in `stream`. It returns when the data has arrived.
    pub fn download<'a, T: Pod>(
        &self,
        stream: &Stream,
        from: impl Into<DeviceSlice<'a, T>>,
        to: &mut [T],
    ) -> Result<()> {
        let from = from.into();
        same_length::<T>(from.len(), to.len())?;
        if !self.should_stage(stream, to, from)? {
            return stream.download_sync(from, to);
        }
        let to = &Handle(to.as_mut_ptr().cast::<u8>());
        let drain = |StagedPiece { bytes, ring, .. }| {
            // SAFETY: each range of the transfer goes to one thread, and any bytes are a `T`.
            unsafe { memcpy::streaming(ring, to.0.add(bytes.start), bytes.len()) };
            Ok(())
        };
        self.with_ring(stream, |staging, pool| staging.download(pool, from.as_bytes(), &drain))
    }

    fn should_stage<T: Pod>(
        &self,
        stream: &Stream,
        host: &[T],
        on_gpu: DeviceSlice<'_, T>,
    ) -> Result<bool> {
        self.check_on_gpu(stream, on_gpu)?;
        Ok(self.stages && size_of_val(host) >= SMALLEST_STAGED && !self.gpu.is_pinned(host)?)
    }

    #[inline]
    pub(super) fn check_on_gpu<T: Pod>(
        &self,
        stream: &Stream,
        on_gpu: DeviceSlice<'_, T>,
    ) -> Result<()> {
        self.gpu.check_owns(stream.gpu(), "stream")?;
        self.gpu.check_owns(on_gpu.gpu(), "device memory")
    }

    pub(super) fn copy_pieces_kernel(&self) -> Result<&Kernel> {
        once(&self.copy_pieces, || {
            self.gpu.load_ptx(crate::kernels::TRANSFER)?.kernel("copy_pieces")
        })
    }

    /// Waits for `stream`, and then for an idle staging ring to run `transfer` on.
    pub(super) fn with_ring(
        &self,
        stream: &Stream,
        transfer: impl FnOnce(&mut StagingRing, &WorkerPool) -> Result<()>,
    ) -> Result<()> {
        // Waiting here, and not with a ring in hand, keeps one busy stream from holding up the rest.
        stream.wait()?;
        self.with_idle_ring(transfer)
    }

    fn with_idle_ring(
        &self,
        transfer: impl FnOnce(&mut StagingRing, &WorkerPool) -> Result<()>,
    ) -> Result<()> {
        /// Gives the staging ring back on every way out.
        struct Taken<'a>(&'a Copier, usize, Option<StagingRing>);
        impl Drop for Taken<'_> {
            fn drop(&mut self) {
                self.0
                    .idle
                    .lock()
                    .unwrap_or_else(PoisonError::into_inner)
                    .push((self.1, self.2.take()));
                self.0.returned.notify_one();
            }
        }

        let pool =
            once(&self.pool, || WorkerPool::start(self.threads - 1, RINGS, self.cpus.as_deref()))?;
        let idle = self.idle.lock().unwrap_or_else(PoisonError::into_inner);
        let mut idle = self
            .returned
            .wait_while(idle, |idle| idle.is_empty())
            .unwrap_or_else(PoisonError::into_inner);
        let ready = idle.iter().rposition(|(_, staging)| staging.is_some()).unwrap_or(0);
        let (work_queue, staging) = idle.swap_remove(ready);
        drop(idle);
        let mut taken = Taken(self, work_queue, staging);
        let staging = match &mut taken.2 {
            Some(staging) => staging,
            unmade => unmade.insert(StagingRing::new(&self.gpu, work_queue, self.ring_bytes)?),
        };
        transfer(staging, pool)
    }
}

/// The cell's value, which is made if need be. Of two that threads make at once, one is dropped.
fn once<T>(cell: &OnceLock<T>, make: impl FnOnce() -> Result<T>) -> Result<&T> {
    cell.get().map_or_else(|| make().map(|made| cell.get_or_init(|| made)), Ok)
}

impl fmt::Debug for Copier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Copier").field("threads", &self.threads()).finish_non_exhaustive()
    }
}
