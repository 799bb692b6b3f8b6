//! Copying ordinary memory at close to pinned speed, and choosing when not to.

use std::fmt;
use std::sync::{Arc, OnceLock};

use bytemuck::Pod;

use super::CopierOptions;
use super::engine::{CpuSet, Direction, Helpers, Workers};
use super::in_place::InPlace;
use super::memory::HostMemory;
use super::parts::Parts;
use super::rings::{Rings, TakenRing};
use super::staging_ring::{DeviceParts, Staged, StagingRing};
use super::tickets::Tickets;
use crate::driver::{Attribute, DeviceSlice, Gpu, Kernel, Result, Stream, same_length};
use doorbell_host::units::MIB;
use doorbell_host::{cpus_near, usable_cpus};

const MOST_THREADS: usize = 16;
/// Below this, the driver is as fast on data that is in the CPU's caches.
const SMALLEST_STAGED: usize = MIB;
/// From this size, even one thread can be faster than the driver.
const SMALLEST_ALONE: usize = 32 * MIB;
/// With more workers than this, the caller's time is better spent steering them than registering.
const MOST_WORKERS_IN_PLACE: usize = 5;

/// Uploads and downloads any `&[T]` at close to the speed of pinned memory.
///
/// The driver stages ordinary memory on one thread. Copier's threads stage it together, through a
/// small pinned ring, while the DMA runs. They sleep when there is nothing to copy, and all the
/// copiers of a process share them. Make one and keep it; threads can share it.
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
    pub(super) options: CopierOptions,
    /// Whether the GPU reaches the host's memory through a link, which staging can keep busy.
    pub(super) has_link: bool,
    threads: usize,
    cpus: CpuSet,
    /// Each of these is made when it is first needed.
    workers: OnceLock<Arc<Workers>>,
    pub(super) rings: Arc<Rings>,
    pub(super) tickets: OnceLock<Arc<Tickets>>,
    copy_pieces: OnceLock<Kernel>,
}

impl Copier {
    /// A copier with the default limits.
    pub fn new(gpu: &Gpu) -> Result<Self> {
        Self::with_options(gpu, CopierOptions::default())
    }

    /// A copier with these limits.
    pub fn with_options(gpu: &Gpu, options: CopierOptions) -> Result<Self> {
        options.check()?;
        let device = gpu.device();
        let near = cpus_near(&device.pci_address()?);
        let allowed = usable_cpus().min(near.as_ref().map_or(usize::MAX, Vec::len));
        // An integrated GPU has no link to hide, and one that walks the CPU's page tables reads
        // ordinary memory where it is.
        let has_link = !device.has(Attribute::INTEGRATED)?
            && !device.has(Attribute::PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES)?;
        let copier = Self {
            gpu: gpu.clone(),
            has_link,
            threads: options.threads.unwrap_or(allowed.min(MOST_THREADS)),
            cpus: near.map_or_else(CpuSet::allowed, CpuSet::of),
            workers: OnceLock::new(),
            rings: Rings::new(gpu, options.pinned_bytes),
            tickets: OnceLock::new(),
            copy_pieces: OnceLock::new(),
            options,
        };
        if copier.threads() > 0 {
            copier.rings.take()?;
            copier.workers();
        }
        Ok(copier)
    }

    /// How many threads stage a large copy, or 0 where that gains nothing on the driver's own: with
    /// one CPU, or with a GPU that needs no staging.
    pub fn threads(&self) -> usize {
        if self.has_link && self.threads > 1 { self.threads } else { 0 }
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
        let (from, to): (&[u8], _) = (bytemuck::cast_slice(from), to.as_bytes());
        stream.wait()?;
        let helpers = self.helpers(from.len());
        let in_place = self.in_place(from, helpers);
        // The driver has one thread too.
        if helpers.count() == 0 && in_place.is_none() {
            return stream.upload_sync(from, to);
        }
        // SAFETY: an upload only reads it, and is over when this returns.
        let host = unsafe { HostMemory::one(Direction::Up, from.as_ptr().cast_mut(), from.len()) };
        self.stage(&mut *self.rings.take()?, &host, &Parts::one(to, to.len()), helpers, in_place)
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
        let (from, to): (_, &mut [u8]) = (from.as_bytes(), bytemuck::cast_slice_mut(to));
        // SAFETY: it is borrowed mutably until the download is over, and any bytes are a `T`.
        let host = unsafe { HostMemory::one(Direction::Down, to.as_mut_ptr(), to.len()) };
        stream.wait()?;
        let helpers = self.helpers(from.len());
        if helpers.count() == 0 && !host.is_fresh() {
            return stream.download_sync(from, to);
        }
        self.stage(&mut *self.rings.take()?, &host, &Parts::one(from, from.len()), helpers, None)
    }

    fn should_stage<T: Pod>(
        &self,
        stream: &Stream,
        host: &[T],
        on_gpu: DeviceSlice<'_, T>,
    ) -> Result<bool> {
        self.check_on_gpu(stream, on_gpu)?;
        let size = size_of_val(host);
        // One thread beats the driver's only by registering, or by huge pages, which need more.
        let may_pay = || size >= SMALLEST_ALONE || !self.workers().are_no_help(size);
        Ok(self.has_link && size >= SMALLEST_STAGED && may_pay() && !self.gpu.is_pinned(host)?)
    }

    fn in_place<'a>(&'a self, source: &'a [u8], helpers: Helpers<'_>) -> Option<InPlace<'a>> {
        let pays = source.len() >= SMALLEST_ALONE && helpers.count() <= MOST_WORKERS_IN_PLACE;
        match self.options.register_in_place {
            choice @ (None | Some(true)) if pays => {
                InPlace::new(&self.gpu, source, choice.is_some())
            }
            _ => None,
        }
    }

    pub(super) fn stage(
        &self,
        staging: &mut StagingRing,
        host: &HostMemory,
        on_gpu: &DeviceParts<'_>,
        helpers: Helpers<'_>,
        in_place: Option<InPlace<'_>>,
    ) -> Result<()> {
        let plan = host.plan(self.rings.bytes);
        let stage = &|piece: &_| host.stage(piece);
        staging.transfer(Staged { plan, helpers, stage, on_gpu, in_place })
    }

    pub(super) fn workers(&self) -> &Arc<Workers> {
        self.workers.get_or_init(|| {
            let (count, cpus) = (self.threads - 1, self.cpus);
            let workers = Workers::claim(count, cpus);
            Arc::new(if self.options.threads.is_some() { workers.insisting() } else { workers })
        })
    }

    pub(super) fn helpers(&self, bytes: usize) -> Helpers<'_> {
        self.workers().for_transfer(bytes)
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

    /// Waits for `stream`, and then for an idle staging ring.
    pub(super) fn ring_after(&self, stream: &Stream) -> Result<TakenRing> {
        // Waiting here, and not with a ring in hand, keeps one busy stream from holding up the rest.
        stream.wait()?;
        self.rings.take()
    }
}

/// The cell's value, which is made if need be. Of two that threads make at once, one is dropped.
pub(super) fn once<T>(cell: &OnceLock<T>, make: impl FnOnce() -> Result<T>) -> Result<&T> {
    cell.get().map_or_else(|| make().map(|made| cell.get_or_init(|| made)), Ok)
}

impl fmt::Debug for Copier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Copier").field("threads", &self.threads()).finish_non_exhaustive()
    }
}
