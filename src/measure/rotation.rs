//! Giving each sample memory that no cache holds.

use std::fs;
use std::ops::Range;

use crate::driver::{Attribute, Gpu, Result};
use doorbell_host::units::{KIB, MIB};

/// Pieces start at a multiple of this many items, so that no two share a cache line.
const ALIGNMENT: usize = 128;

/// Hands out one piece after another of a large buffer. A bench that reuses one small buffer
/// measures the CPU's last-level cache or the GPU's L2.
///
/// ```
/// # use doorbell::measure::{Clock, Rotation, Timer};
/// # fn main() -> doorbell::Result<()> {
/// # fake_cuda::stand_in(env!("OUT_DIR"));
/// # let gpu = doorbell::Gpu::open(0)?;
/// # let timer = Timer::new(&gpu.stream()?);
/// let mut cold = Rotation::past_caches::<f32>(&gpu, 4096)?;
/// let buffer = gpu.alloc::<f32>(cold.buffer_len())?;
/// let piece = buffer.slice(cold.next_piece(4096))?;
/// timer.time(Clock::Gpu, |q| q.fill(piece, 1.0))?;
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct Rotation {
    buffer_len: usize,
    next: usize,
}

impl Rotation {
    /// One over a buffer of this many items.
    pub fn new(buffer_len: usize) -> Self {
        Self { buffer_len, next: 0 }
    }

    /// One so long that a piece of `piece_len` items comes round again only after twice as many
    /// bytes as the largest cache of this CPU or GPU holds.
    pub fn past_caches<T>(gpu: &Gpu, piece_len: usize) -> Result<Self> {
        let on_gpu = gpu.device().attribute(Attribute::L2_CACHE_SIZE)? as usize;
        let between = 2 * on_gpu.max(largest_cpu_cache().unwrap_or(64 * MIB));
        let stride = piece_len.max(1).checked_next_multiple_of(ALIGNMENT).unwrap_or(usize::MAX);
        let pieces = 1 + between.div_ceil(stride.saturating_mul(size_of::<T>().max(1)));
        Ok(Self::new(stride.saturating_mul(pieces)))
    }

    /// How many items the buffer must have.
    pub fn buffer_len(&self) -> usize {
        self.buffer_len
    }

    /// The next `len` items, from the start again if they do not fit. A piece that is longer than
    /// the buffer is out of its range, and slicing says so.
    pub fn next_piece(&mut self, len: usize) -> Range<usize> {
        let start = if self.next.saturating_add(len) > self.buffer_len { 0 } else { self.next };
        self.next = (start + len).checked_next_multiple_of(ALIGNMENT).unwrap_or(0);
        start..start + len
    }
}

/// sysfs gives each as a number of KiB, such as `32768K`.
fn largest_cpu_cache() -> Option<usize> {
    let caches = fs::read_dir("/sys/devices/system/cpu/cpu0/cache").ok()?.flatten();
    let sizes = caches.flat_map(|cache| fs::read_to_string(cache.path().join("size")));
    sizes
        .filter_map(|size| size.trim().strip_suffix('K')?.parse().ok())
        .max()
        .map(|kib: usize| kib * KIB)
}
