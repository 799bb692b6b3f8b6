//! Launches that are kept for later, whatever their arguments' types.

use std::ffi::c_void;
use std::{ptr, slice};

use smallvec::SmallVec;

use super::{Graph, Handles, Update};
use crate::driver::{Gpu, Grid, Kernel, KernelArgs, Queue, Result};
use crate::sys;

const WORD: usize = size_of::<u64>();

/// A grid, and a copy of a kernel's arguments. It keeps none of the memory that they name alive.
#[derive(Debug)]
pub(crate) struct SavedLaunch {
    grid: Grid,
    /// Each argument starts a word.
    words: SmallVec<[u64; 8]>,
    sizes: &'static [usize],
}

impl SavedLaunch {
    pub fn new<'q, A: KernelArgs<'q>>(gpu: &Gpu, grid: Grid, args: A) -> Result<Self> {
        let mut words = SmallVec::new();
        args.with_pointers(gpu, |pointers| {
            for (index, &size) in A::SIZES.iter().enumerate() {
                // SAFETY: there is a pointer for each size, to that many bytes of plain data.
                let bytes =
                    unsafe { slice::from_raw_parts(pointers.add(index).read().cast(), size) };
                let start = words.len();
                words.resize(start + size.div_ceil(WORD), 0);
                bytemuck::cast_slice_mut::<u64, u8>(&mut words[start..])[..size]
                    .copy_from_slice(bytes);
            }
            Ok(())
        })?;
        Ok(Self { grid, words, sizes: A::SIZES })
    }

    /// The list that the driver takes. It only reads through them.
    fn pointers(&self) -> SmallVec<[*mut c_void; 8]> {
        let starts = self.sizes.iter().scan(0, |next, size| {
            let start = *next;
            *next += size.div_ceil(WORD);
            Some(self.words[start..].as_ptr().cast_mut().cast())
        });
        starts.chain([ptr::null_mut()]).collect()
    }

    /// Launches it by itself.
    ///
    /// # Safety
    /// As for [`Queue::launch`]. The kernel must be of the queue's GPU, and it and the arguments'
    /// memory must outlive the work.
    pub unsafe fn launch(&self, kernel: &Kernel, queue: Queue<'_>) -> Result<()> {
        // SAFETY: passed on to the caller.
        unsafe { queue.launch_raw(kernel, self.grid, self.pointers().as_mut_ptr()) }
    }

    /// Has `node` make this launch.
    ///
    /// # Safety
    /// As for [`SavedLaunch::launch`].
    pub unsafe fn set(&self, kernel: &Kernel, update: Update<'_, '_>, node: usize) -> Result<()> {
        // SAFETY: passed on to the caller.
        unsafe { update.launch_raw(node, kernel, self.grid, self.pointers().as_mut_ptr()) }
    }
}

impl Graph<'static> {
    /// A graph that makes `launches` one after another. It is built node by node, since a wait for
    /// the whole context, on any thread, would spoil a capture and fail itself.
    ///
    /// # Safety
    /// Their arguments must match the kernel's parameters, and their grids be plain. The kernel
    /// must outlive the graph, and each replay must set every node.
    pub(crate) unsafe fn chain(kernel: &Kernel, launches: &[SavedLaunch]) -> Result<Self> {
        let gpu = kernel.gpu();
        let (mut handles, mut last) = (Handles::empty(gpu), ptr::null_mut::<sys::CUgraphNode_st>());
        // SAFETY: the pointer is to a local.
        unsafe { call!(gpu => cuGraphCreate(&mut handles.graph.0, 0)) }?;
        for launch in launches {
            let (before, mut pointers) = (last, launch.pointers());
            let parameters = launch.grid.as_node(kernel, pointers.as_mut_ptr());
            let count = usize::from(!before.is_null());
            let follows = if count == 0 { ptr::null() } else { &raw const before };
            // SAFETY: the graph is ours, `follows` holds `count` of its nodes, and the driver
            // copies the arguments, for which the caller vouches.
            unsafe {
                call!(gpu => cuGraphAddKernelNode(&mut last, handles.graph.0, follows, count, &parameters))
            }?;
        }
        Ok(Self::new(handles.instantiate()?, ()))
    }
}
