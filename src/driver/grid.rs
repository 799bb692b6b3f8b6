//! The shape of a launch.

use std::ffi::c_void;
use std::ptr;

use super::{Error, Kernel, Result};
use crate::sys;

/// How many blocks a launch has, how many threads each has, and their dynamic shared memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Grid {
    /// Blocks in x, y and z.
    pub blocks: [u32; 3],
    /// Threads of each block in x, y and z.
    pub threads: [u32; 3],
    /// Dynamic shared memory of each block.
    pub shared_bytes: u32,
    /// Blocks of each cluster in x, y and z: see [`Grid::clusters`].
    pub cluster: Option<[u32; 3]>,
    /// See [`Grid::cooperative`].
    pub cooperative: bool,
}

impl Grid {
    /// A single thread.
    pub const ONE: Self = Self::new(1, 1);

    /// A grid of one dimension.
    pub const fn new(blocks: u32, threads: u32) -> Self {
        Self::new_3d([blocks, 1, 1], [threads, 1, 1])
    }

    /// A grid of up to three.
    pub const fn new_3d(blocks: [u32; 3], threads: [u32; 3]) -> Self {
        Self { blocks, threads, shared_bytes: 0, cluster: None, cooperative: false }
    }

    /// Sets the dynamic shared memory. Past 48 KiB it takes [`Kernel::allow_shared`].
    pub const fn shared(self, shared_bytes: u32) -> Self {
        Self { shared_bytes, ..self }
    }

    /// Has all blocks run at once, so that the kernel may wait for the whole grid, as
    /// `cooperative_groups::this_grid().sync()` does. [`Kernel::resident_blocks`] says how many can.
    #[doc(alias = "cuLaunchCooperativeKernel")]
    pub const fn cooperative(self) -> Self {
        Self { cooperative: true, ..self }
    }

    /// Groups the blocks into clusters of this size, which run together and reach each other's
    /// shared memory. It needs compute capability 9.0, and each size must divide the grid's.
    #[doc(alias = "cuLaunchKernelEx")]
    pub const fn clusters(self, size: [u32; 3]) -> Self {
        Self { cluster: Some(size), ..self }
    }

    /// Drops the blocks that `items` would leave idle, for a kernel that strides over its items.
    pub fn at_most(mut self, items: usize) -> Self {
        self.blocks[0] = self.blocks_for(items).min(self.blocks[0] as usize) as u32;
        self
    }

    /// Sets the blocks in x so that each of `items` has a thread.
    pub fn covering(mut self, items: usize) -> Result<Self> {
        let too_many =
            |_| Error::Invalid(format!("{items} items need more blocks than a grid has"));
        self.blocks[0] = i32::try_from(self.blocks_for(items)).map_err(too_many)? as u32;
        Ok(self)
    }

    fn blocks_for(self, items: usize) -> usize {
        let cluster = self.cluster.map_or(1, |[x, ..]| x.max(1) as usize);
        let blocks = items.div_ceil(self.threads[0].max(1) as usize).max(1);
        blocks.checked_next_multiple_of(cluster).unwrap_or(usize::MAX)
    }

    /// Whether `cuLaunchKernel` can launch it.
    #[inline]
    pub(super) fn is_plain(self) -> bool {
        self.cluster.is_none() && !self.cooperative
    }

    /// A launch as a graph's node takes it.
    #[inline]
    pub(super) fn as_node(
        self,
        kernel: &Kernel,
        pointers: *mut *mut c_void,
    ) -> sys::CUDA_KERNEL_NODE_PARAMS_v1 {
        sys::CUDA_KERNEL_NODE_PARAMS_v1 {
            func: kernel.as_raw(),
            gridDimX: self.blocks[0],
            gridDimY: self.blocks[1],
            gridDimZ: self.blocks[2],
            blockDimX: self.threads[0],
            blockDimY: self.threads[1],
            blockDimZ: self.threads[2],
            sharedMemBytes: self.shared_bytes,
            kernelParams: pointers,
            extra: ptr::null_mut(),
        }
    }
}
