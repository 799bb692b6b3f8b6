//! What a GPU block sees when it starts, and in one call.

use std::collections::HashMap;
use std::sync::Arc;

use smallvec::SmallVec;

use super::cpu_work::no_port;
use super::launcher::Launcher;
use super::ring::Ring;
use super::{BlockResult, Item, RingHandle};
use crate::driver::{Gpu, Grid, Kernel, KernelArgs, Module, Queue, Result, SavedLaunch, Stream};
use crate::sys::CUdeviceptr;

/// What a [`GpuBlock`](super::GpuBlock) starts with.
#[derive(Debug)]
pub struct Setup<'a> {
    pub(super) gpu: &'a Gpu,
    pub(super) modules: HashMap<String, Module>,
}

impl<'a> Setup<'a> {
    /// The GPU that the flow runs on.
    pub fn gpu(&self) -> &'a Gpu {
        self.gpu
    }

    /// A kernel of `ptx`, which is loaded once however many of the flow's blocks ask for it.
    pub fn kernel(&mut self, ptx: &str, name: &str) -> Result<Kernel> {
        if !self.modules.contains_key(ptx) {
            self.modules.insert(ptx.into(), self.gpu.load_ptx(ptx)?);
        }
        self.modules[ptx].kernel(name)
    }
}

/// A run of items in a ring, contiguous wherever the ring wraps. It is the block's only for the
/// work that this call queues on [`GpuWork::stream`], and cannot be kept:
///
/// ```compile_fail,E0521
/// # use doorbell::flow::{Block, GpuWork, Item, Shape, Window};
/// let mut kept: Vec<Window> = Vec::new();
/// let keep = move |work: &mut GpuWork| Ok(kept.push(work.input(0)?));
/// let block = Block::gpu("keep", Shape::new().input(Item::U8, 1), keep);
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Window<'w> {
    pub(super) ring: &'w Arc<Ring>,
    /// In bytes, from the start of the ring.
    pub(super) offset: usize,
    pub(super) len: usize,
}

#[allow(clippy::len_without_is_empty, reason = "a window is never empty")]
impl<'w> Window<'w> {
    /// The device address of its first item, to pass to a kernel. It is aligned to the largest
    /// power of two, up to 256, that divides the item's size.
    pub fn address(self) -> CUdeviceptr {
        self.ring.device_address(self.offset)
    }

    /// The number of items, an input's history included.
    pub fn len(self) -> usize {
        self.len
    }

    /// The items' type.
    pub fn item(self) -> &'w Item {
        &self.ring.item
    }

    /// Whether it is host memory, which kernels reach through a mapping.
    pub fn on_host(self) -> bool {
        self.ring.on_host()
    }

    /// A counted handle that keeps the address valid, even after the flow has ended.
    pub fn ring(self) -> RingHandle {
        RingHandle(self.ring.clone())
    }

    pub(super) fn bytes(self) -> usize {
        self.len * self.item().size()
    }
}

/// A GPU block's windows and its stream. The stream already waits for the inputs to be ready and
/// for the outputs' old items to be read, and the runtime records both afterwards.
#[derive(Debug)]
pub struct GpuWork<'w> {
    pub(super) steps: usize,
    pub(super) position: u64,
    pub(super) inputs: SmallVec<[Window<'w>; 2]>,
    pub(super) outputs: SmallVec<[Window<'w>; 2]>,
    pub(super) stream: &'w Stream,
    pub(super) launcher: &'w mut Launcher,
}

impl<'w> GpuWork<'w> {
    /// How many steps to do. It is at least 1.
    pub fn steps(&self) -> usize {
        self.steps
    }

    /// How many steps came before these.
    pub fn position(&self) -> u64 {
        self.position
    }

    /// An input's history and then its new items, to be read only.
    pub fn input(&self, port: usize) -> BlockResult<Window<'w>> {
        self.inputs.get(port).copied().ok_or_else(|| no_port("input", port))
    }

    /// Room for an output's items.
    pub fn output(&self, port: usize) -> BlockResult<Window<'w>> {
        self.outputs.get(port).copied().ok_or_else(|| no_port("output", port))
    }

    /// The non-blocking stream to queue on, for another library's kernels. It is the same in every
    /// call unless the block is [pointwise](super::Shape::pointwise).
    pub fn stream(&self) -> &'w Stream {
        self.stream
    }

    /// Launches a kernel that strides over `items`, on a grid chosen by its occupancy.
    ///
    /// # Safety
    /// As for [`GpuWork::launch_on`].
    pub unsafe fn launch<'a>(
        &'a mut self,
        kernel: &'a Kernel,
        items: usize,
        args: impl KernelArgs<'a>,
    ) -> BlockResult {
        let place = self.launcher.keep(kernel, self.stream)?;
        // SAFETY: passed on to the caller.
        unsafe { self.launch_on(kernel, self.launcher.grid(place, items), args) }
    }

    /// [`GpuWork::launch`] at a small part of its cost, where pieces are small. The launch may be
    /// held back after this call, to go in one graph with those of the next calls. It keeps its
    /// order with the block's other launches, and an error means that this one alone was dropped.
    ///
    /// # Safety
    /// As for [`GpuWork::launch_on`]. Whatever the block itself queues on [`GpuWork::stream`] may
    /// overtake this launch, so it must not use what the launch writes, nor change what it reads.
    /// A wait inside the block does not wait for it.
    pub unsafe fn launch_batched<'a>(
        &'a mut self,
        kernel: &'a Kernel,
        items: usize,
        args: impl KernelArgs<'a>,
    ) -> BlockResult {
        let place = self.launcher.keep(kernel, self.stream)?;
        let launch = SavedLaunch::new(self.stream.gpu(), self.launcher.grid(place, items), args)?;
        // SAFETY: passed on to the caller. A launcher has one stream.
        Ok(unsafe { self.launcher.hold(place, launch, self.stream) }?)
    }

    /// Launches a kernel on a grid of the caller's choice.
    ///
    /// # Safety
    /// `args` must match the kernel's parameters, and the kernel must end. It may read this call's
    /// windows and write those of the outputs. Any other memory that it uses must stay allocated,
    /// and untouched by the CPU, until the block is dropped.
    pub unsafe fn launch_on<'a>(
        &'a mut self,
        kernel: &'a Kernel,
        grid: Grid,
        args: impl KernelArgs<'a>,
    ) -> BlockResult {
        self.launcher.keep(kernel, self.stream)?;
        self.launcher.flush(self.stream)?;
        // SAFETY: passed on to the caller.
        Ok(unsafe { Queue::new(self.stream).launch(kernel, grid, args) }?)
    }
}
