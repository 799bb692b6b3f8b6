//! Reusing pinned memory, for programs that pin in a loop.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, Weak};

use bytemuck::Pod;

use super::pin;
use crate::driver::{Error, Gpu, Pinned, Process, Result, size_of_items};
use crate::mutex::lock;

/// Keeps pinned memory that is dropped, up to a limit, and hands it out again with no driver call.
/// Clones are the same pool.
///
/// ```
/// # fn main() -> doorbell::Result<()> {
/// # fake_cuda::stand_in(env!("OUT_DIR"));
/// # let gpu = doorbell::Gpu::open(0)?;
/// let pool = doorbell::transfer::PinnedPool::new(&gpu, 256 << 20);
/// for _ in 0..10 {
///     let mut batch = pool.get::<f32>(1 << 20)?;
///     batch.fill(0.0);
/// }
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct PinnedPool(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    gpu: Gpu,
    limit: usize,
    process: Process,
    idle: Mutex<Idle>,
}

#[derive(Debug, Default)]
struct Idle {
    /// The one that has been idle longest comes first.
    blocks: VecDeque<Pinned<u8>>,
    bytes: usize,
}

/// Owns a block while it is out.
struct Loan {
    block: Option<Pinned<u8>>,
    pool: Weak<Shared>,
}

/// Rounds up by at most an eighth, so that sizes which vary a little share their blocks.
fn block_size(bytes: usize) -> usize {
    bytes.next_multiple_of((bytes.next_power_of_two() / 16).max(4096))
}

impl PinnedPool {
    /// An empty pool that keeps at most `limit` bytes while they are not in use.
    pub fn new(gpu: &Gpu, limit: usize) -> Self {
        Self(Arc::new(Shared {
            gpu: gpu.clone(),
            limit,
            process: Process::this(),
            idle: Mutex::default(),
        }))
    }

    /// Memory for `len` items, with unspecified contents. Dropping it gives it back.
    pub fn get<T: Pod>(&self, len: usize) -> Result<Pinned<T>> {
        let (Shared { gpu, limit, process, .. }, bytes) = (&*self.0, size_of_items::<T>(len)?);
        process.check()?;
        let size = block_size(bytes);
        if bytes == 0 || size > *limit {
            return pin(gpu, len);
        }
        let kept = self.0.idle().take(size);
        let block = match kept.map_or_else(|| pin(gpu, size), Ok) {
            // What the pool keeps may be what is in the way.
            Err(_) if self.idle_bytes() > 0 => {
                self.clear();
                pin(gpu, size)?
            }
            block => block?,
        };
        let start = block.as_raw().cast::<T>();
        if !start.is_aligned() {
            return Err(Error::Invalid(format!(
                "pooled memory lacks an alignment of {} bytes",
                align_of::<T>()
            )));
        }
        // SAFETY: the loan holds the block, which is large enough, aligned, and no longer in the pool.
        Ok(unsafe {
            Pinned::with_owner(
                start,
                len,
                Loan { block: Some(block), pool: Arc::downgrade(&self.0) },
            )
        })
    }

    /// The bytes that it is keeping now.
    pub fn idle_bytes(&self) -> usize {
        self.0.process.check().map_or(0, |()| self.0.idle().bytes)
    }

    /// Unpins and frees what it is keeping.
    pub fn clear(&self) {
        drop(self.0.process.check().map(|()| std::mem::take(&mut *self.0.idle())));
    }
}

impl Shared {
    /// Not to be called in a forked child, which may have inherited the lock locked.
    fn idle(&self) -> MutexGuard<'_, Idle> {
        lock(&self.idle)
    }
}

impl Idle {
    fn take(&mut self, size: usize) -> Option<Pinned<u8>> {
        self.remove(self.blocks.iter().rposition(|block| block.len() == size)?)
    }

    fn remove(&mut self, index: usize) -> Option<Pinned<u8>> {
        self.blocks.remove(index).inspect(|block| self.bytes -= block.len())
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        let pool = self.pool.upgrade().filter(|pool| pool.process.check().is_ok());
        let Some((pool, block)) = pool.zip(self.block.take()) else { return };
        let (mut idle, mut evicted) = (pool.idle(), Vec::new());
        idle.bytes += block.len();
        idle.blocks.push_back(block);
        while idle.bytes > pool.limit {
            evicted.extend(idle.remove(0));
        }
        // Freeing can wait for the GPU, so it happens after the lock has gone.
        drop(idle);
    }
}
