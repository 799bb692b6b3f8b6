//! Launches of one kernel that go to the GPU as one graph, with new arguments each time.
//!
//! Changing a node's arguments only writes to the driver's memory, so it costs the CPU a small part
//! of what a launch does, and the whole graph rings one doorbell.

use std::ffi::c_void;
use std::{ptr, slice};

use smallvec::SmallVec;

use super::graph::Handles;
use super::{Gpu, Grid, Handle, Kernel, KernelArgs, Queue, Result};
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

    fn as_node(
        &self,
        kernel: &Kernel,
        call: impl FnOnce(&sys::CUDA_KERNEL_NODE_PARAMS_v1) -> Result<()>,
    ) -> Result<()> {
        let (Grid { blocks, threads, shared_bytes }, mut pointers) = (self.grid, self.pointers());
        call(&sys::CUDA_KERNEL_NODE_PARAMS_v1 {
            func: kernel.as_raw(),
            gridDimX: blocks[0],
            gridDimY: blocks[1],
            gridDimZ: blocks[2],
            blockDimX: threads[0],
            blockDimY: threads[1],
            blockDimZ: threads[2],
            sharedMemBytes: shared_bytes,
            kernelParams: pointers.as_mut_ptr(),
            extra: ptr::null_mut(),
        })
    }
}

/// A graph that runs a kernel a fixed number of times, one after another.
pub(crate) struct LaunchGraph {
    handles: Handles,
    nodes: Vec<Handle<sys::CUgraphNode_st>>,
    /// Always the same, since older drivers cannot change a node's kernel.
    kernel: Kernel,
}

impl LaunchGraph {
    /// Whether the driver can change a node's arguments.
    pub fn is_supported(gpu: &Gpu) -> bool {
        gpu.driver().api().cuGraphExecKernelNodeSetParams.get().is_ok()
    }

    /// A graph as long as `launches`. Nothing runs.
    ///
    /// # Safety
    /// Their arguments must match the kernel's parameters.
    pub unsafe fn new(kernel: &Kernel, launches: &[SavedLaunch]) -> Result<Self> {
        let gpu = kernel.gpu();
        let (mut handles, mut nodes) = (Handles::empty(gpu), Vec::<Handle<_>>::new());
        // SAFETY: the pointer is to a local.
        unsafe { call!(gpu => cuGraphCreate(&mut handles.graph.0, 0)) }?;
        for launch in launches {
            let (mut node, before) = (ptr::null_mut(), nodes.last().map(|node| &node.0));
            let (count, before) = before.map_or((0, ptr::null()), |node| (1, ptr::from_ref(node)));
            // SAFETY: the graph is ours, `before` holds `count` of its nodes, and the driver copies
            // the arguments, for which the caller vouches.
            launch.as_node(kernel, |parameters| unsafe {
                call!(gpu => cuGraphAddKernelNode(&mut node, handles.graph.0, before, count, parameters))
            })?;
            nodes.push(Handle(node));
        }
        Ok(Self { handles: handles.instantiate()?, nodes, kernel: kernel.clone() })
    }

    /// Queues `launches`, which must be as many as it was made with. Those that it has queued
    /// before keep their arguments.
    ///
    /// # Safety
    /// As for [`SavedLaunch::launch`], and the graph must outlive the work too.
    pub unsafe fn launch(&mut self, launches: &[SavedLaunch], queue: Queue<'_>) -> Result<()> {
        assert_eq!(launches.len(), self.nodes.len(), "a node left out would run again");
        let (gpu, exec) = (&self.handles.gpu, self.handles.exec.0);
        for (node, launch) in self.nodes.iter().zip(launches) {
            // SAFETY: the node is of this instance's graph, and the driver copies the arguments.
            launch.as_node(&self.kernel, |parameters| unsafe {
                call!(gpu => cuGraphExecKernelNodeSetParams(exec, node.0, parameters))
            })?;
        }
        // SAFETY: passed on to the caller.
        unsafe { call!(gpu => cuGraphLaunch(exec, queue.as_raw())) }
    }
}

impl std::fmt::Debug for LaunchGraph {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "LaunchGraph({} launches)", self.nodes.len())
    }
}
