//! Giving a graph's launches and copies new arguments, for good or for one replay.

use std::cell::{Cell, OnceCell, RefCell};
use std::ffi::c_void;
use std::marker::PhantomData;
use std::{fmt, ptr};

use bytemuck::Pod;

use super::{Graph, Handles};
use crate::driver::memory::same_length;
use crate::driver::{
    DeviceSlice, Error, Gpu, Grid, Handle, Kernel, KernelArgs, Lend, PinnedSlice, Queue, Result,
};
use crate::sys;

/// Sets a graph's nodes, and borrows for `'u` what they name: see [`Graph::update`] and
/// [`Queue::replay_with`]. What comes from outside the closure must last for `'env`.
///
/// Nodes are numbered from 0 in the order in which they were recorded. Each launch, copy, fill,
/// timestamp, child graph, `write_value` and `wait_value` is one. An empty copy or fill and
/// [`Capture::order`](super::Capture::order) are none. Replays that are already queued keep their
/// arguments.
#[derive(Clone, Copy)]
pub struct Update<'u, 'env: 'u> {
    handles: &'u Handles,
    nodes: &'u [Node],
    /// The number of the one replay that it is for.
    loan: Option<u64>,
    runs_as_recorded: &'u Cell<bool>,
    /// Invariant, so that neither lifetime can be shortened to let a shorter borrow in.
    borrows: PhantomData<(&'u mut &'u (), &'env mut &'env ())>,
}

/// A graph's nodes, which the driver is asked for at the first update.
#[derive(Default)]
pub(super) struct Nodes {
    list: OnceCell<Vec<Node>>,
    loans: Cell<u64>,
}

struct Node {
    raw: Handle<sys::CUgraphNode_st>,
    kind: sys::CUgraphNodeType,
    /// Set while it names memory that was lent to one replay, and may be gone since.
    loan: Cell<Option<u64>>,
    /// Kept loaded, since the instance points at it even after a loan has ended.
    kernel: RefCell<Option<Kernel>>,
}

/// The loan of a node that the driver failed to set, under which nothing is replayed.
const FAILED: u64 = 0;

impl<'env, H: Lend> Graph<'env, H> {
    /// Sets nodes for every later replay. They may name what the graph owns, or borrow for `'env`.
    /// It needs CUDA 10.1, and 10.2 for copies. After an error, those that were set stay so.
    ///
    /// ```
    /// # fn main() -> doorbell::Result<()> {
    /// # fake_cuda::stand_in(env!("OUT_DIR"));
    /// # let gpu = doorbell::Gpu::open(0)?;
    /// # let (stream, on_gpu) = (gpu.stream()?, gpu.alloc::<u8>(1)?);
    /// let inputs = [gpu.pinned_from(&[1])?, gpu.pinned_from(&[2])?];
    /// let mut graph = gpu.capture_with(inputs, |c, [first, _]| c.queue()?.upload(first, &on_gpu))?;
    /// graph.update(|u, [_, second]| u.upload(0, second, &on_gpu))?;
    /// gpu.scope(|s| s.queue(&stream).replay(&graph))?;
    /// # let mut back = [0];
    /// # stream.download_sync(&on_gpu, &mut back)?;
    /// # assert_eq!(back, [2]);
    /// # Ok(()) }
    /// ```
    pub fn update(
        &mut self,
        work: impl for<'u> FnOnce(Update<'u, 'env>, H::View<'u>) -> Result<()>,
    ) -> Result<()> {
        let update = Update::new(&self.handles, &self.nodes, &self.runs_as_recorded, None)?;
        work(update, self.held.view())
    }
}

impl<'q> Queue<'q> {
    /// Sets nodes for this one replay, and queues it. They may name anything that this queue's work
    /// may, so one graph can serve each frame of a ring in turn, without waiting for the last.
    ///
    /// Such a node must be set again before the graph next runs, or that replay is an error.
    ///
    /// ```
    /// # fn main() -> doorbell::Result<()> {
    /// # fake_cuda::stand_in(env!("OUT_DIR"));
    /// # let gpu = doorbell::Gpu::open(0)?;
    /// # let (stream, on_gpu) = (gpu.stream()?, gpu.alloc::<u8>(1)?);
    /// let blank = gpu.pinned(1)?;
    /// let graph = gpu.capture(|c| c.queue()?.upload(&blank, &on_gpu))?;
    /// for number in 0..3 {
    ///     let frame = gpu.pinned_from(&[number])?;
    ///     gpu.scope(|s| s.queue(&stream).replay_with(&graph, |u| u.upload(0, &frame, &on_gpu)))?;
    /// }
    /// assert!(gpu.scope(|s| s.queue(&stream).replay(&graph)).is_err());
    /// # Ok(()) }
    /// ```
    pub fn replay_with<H>(
        self,
        graph: &'q Graph<'_, H>,
        work: impl FnOnce(Update<'q, 'q>) -> Result<()>,
    ) -> Result<()> {
        self.refuse_capture("a graph cannot be updated")?;
        self.gpu().check_owns(graph.gpu(), "graph")?;
        let loan = graph.nodes.loans.get() + 1;
        graph.nodes.loans.set(loan);
        work(Update::new(&graph.handles, &graph.nodes, &graph.runs_as_recorded, Some(loan))?)?;
        graph.launch(self, Some(loan))
    }
}

impl Nodes {
    fn list(&self, handles: &Handles) -> Result<&[Node]> {
        if let Some(list) = self.list.get() {
            return Ok(list);
        }
        let (gpu, mut count) = (&handles.gpu, handles.node_count()?);
        let mut all = vec![ptr::null_mut(); count];
        if count > 0 {
            // SAFETY: there is room for `count` nodes.
            unsafe {
                call!(gpu => cuGraphGetNodes(handles.graph.0, all.as_mut_ptr(), &mut count))
            }?;
        }
        let describe = |raw| {
            let mut kind = 0;
            // SAFETY: the node lives as long as its graph, and the pointer is to a local.
            unsafe { call!(gpu => cuGraphNodeGetType(raw, &mut kind)) }?;
            Ok(Node { raw: Handle(raw), kind, loan: Cell::new(None), kernel: RefCell::new(None) })
        };
        let list = all.into_iter().map(describe).collect::<Result<_>>()?;
        Ok(self.list.get_or_init(|| list))
    }

    /// Fails if a node names what was lent to another replay than that of `loan`.
    #[inline]
    pub(super) fn check_lent_only(&self, loan: Option<u64>) -> Result<()> {
        let is_stale = |node: &Node| node.loan.get().is_some() && node.loan.get() != loan;
        let list = self.list.get().map_or(&[][..], Vec::as_slice);
        let Some(node) = list.iter().position(is_stale) else { return Ok(()) };
        let cause = match list[node].loan.get() {
            Some(FAILED) => "could not be set",
            _ => "was set for one earlier replay only",
        };
        Err(Error::Invalid(format!(
            "node {node} of the graph {cause}, and what it names may be gone. Set it again."
        )))
    }
}

impl<'u> Update<'u, '_> {
    fn new(
        handles: &'u Handles,
        nodes: &'u Nodes,
        runs_as_recorded: &'u Cell<bool>,
        loan: Option<u64>,
    ) -> Result<Self> {
        let nodes = nodes.list(handles)?;
        Ok(Self { handles, nodes, loan, runs_as_recorded, borrows: PhantomData })
    }

    /// `cuGraphExecKernelNodeSetParams`: has a launch run with this grid and these arguments.
    /// Drivers before CUDA 11.1 refuse another kernel than the recorded one.
    ///
    /// # Safety
    /// As for [`Queue::launch`]. A node stays cooperative, and keeps its clusters, whatever `grid`
    /// leaves out.
    #[doc(alias = "cuGraphExecKernelNodeSetParams")]
    #[inline]
    pub unsafe fn launch(
        self,
        node: usize,
        kernel: &'u Kernel,
        grid: Grid,
        args: impl KernelArgs<'u>,
    ) -> Result<()> {
        self.gpu().check_owns(kernel.gpu(), "kernel")?;
        // SAFETY: its memory is borrowed for `'u`, and the caller vouches for the rest.
        args.with_pointers(self.gpu(), |pointers| unsafe {
            self.launch_raw(node, kernel, grid, pointers)
        })
    }

    /// # Safety
    /// As for [`Update::launch`], with a pointer to each argument. The kernel must be of this GPU.
    #[inline]
    pub(super) unsafe fn launch_raw(
        self,
        number: usize,
        kernel: &Kernel,
        grid: Grid,
        pointers: *mut *mut c_void,
    ) -> Result<()> {
        let node = self.node(number, sys::CU_GRAPH_NODE_TYPE_KERNEL)?;
        if !grid.is_plain() {
            self.check_recorded_like(number, grid)?;
        }
        let (exec, parameters) = (self.handles.exec.0, grid.as_node(kernel, pointers));
        // SAFETY: the node is of this instance's graph, and the driver copies the arguments.
        self.set(node, || unsafe {
            call!(self.gpu() => cuGraphExecKernelNodeSetParams(exec, node.raw.0, &parameters))
        })
        .map_err(|error| kernel.explain_refusal(grid, error.about(format!("node {number}"))))?;
        let mut kept = node.kernel.borrow_mut();
        if kept.as_ref().is_none_or(|kept| kept.as_raw() != kernel.as_raw()) {
            *kept = Some(kernel.clone());
        }
        Ok(())
    }

    /// The driver would keep the node's own attributes, and say nothing.
    #[cold]
    fn check_recorded_like(self, number: usize, grid: Grid) -> Result<()> {
        let attribute = |id| {
            let (node, mut value) = (self.nodes[number].raw.0, Default::default());
            // SAFETY: it is a kernel's node, and the pointer is to a local.
            unsafe { call!(self.gpu() => cuGraphKernelNodeGetAttribute(node, id, &mut value)) }
                .map(|()| value)
        };
        // SAFETY: each field is that of the attribute that was asked for.
        let fits = unsafe {
            let cluster = |value: sys::CUlaunchAttributeValue| {
                Some([value.clusterDim.x, value.clusterDim.y, value.clusterDim.z])
            };
            (!grid.cooperative || attribute(sys::CU_LAUNCH_ATTRIBUTE_COOPERATIVE)?.cooperative != 0)
                && (grid.cluster.is_none()
                    || grid.cluster
                        == cluster(attribute(sys::CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION)?))
        };
        fits.then_some(()).ok_or_else(|| {
            Error::Invalid(format!(
                "node {number} was not recorded as cooperative, or with these clusters, and an \
                 update cannot change that. Use `Graph::recapture`."
            ))
        })
    }

    /// `cuGraphExecMemcpyNodeSetParams`: has an upload copy these. Its length may change, though
    /// not to nothing.
    #[doc(alias = "cuGraphExecMemcpyNodeSetParams")]
    pub fn upload<T: Pod>(
        self,
        node: usize,
        from: &'u PinnedSlice<T>,
        to: impl Into<DeviceSlice<'u, T>>,
    ) -> Result<()> {
        let to = self.own(to)?;
        let mut copy = describe::<T>(from.len(), to.len())?;
        (copy.srcMemoryType, copy.srcHost) = (sys::CU_MEMORYTYPE_HOST, from.as_ptr().cast());
        copy.dstDevice = to.as_raw();
        self.set_copy(node, &copy)
    }

    /// The same for a download.
    pub fn download<T: Pod>(
        self,
        node: usize,
        from: impl Into<DeviceSlice<'u, T>>,
        to: &'u mut PinnedSlice<T>,
    ) -> Result<()> {
        let from = self.own(from)?;
        let mut copy = describe::<T>(from.len(), to.len())?;
        copy.srcDevice = from.as_raw();
        (copy.dstMemoryType, copy.dstHost) = (sys::CU_MEMORYTYPE_HOST, to.as_mut_ptr().cast());
        self.set_copy(node, &copy)
    }

    /// The same for a copy within device memory.
    pub fn copy<T: Pod>(
        self,
        node: usize,
        from: impl Into<DeviceSlice<'u, T>>,
        to: impl Into<DeviceSlice<'u, T>>,
    ) -> Result<()> {
        let (from, to) = (self.own(from)?, self.own(to)?);
        let mut copy = describe::<T>(from.len(), to.len())?;
        from.check_apart(to)?;
        (copy.srcDevice, copy.dstDevice) = (from.as_raw(), to.as_raw());
        self.set_copy(node, &copy)
    }

    fn set_copy(self, number: usize, copy: &sys::CUDA_MEMCPY3D) -> Result<()> {
        let (node, gpu) = (self.node(number, sys::CU_GRAPH_NODE_TYPE_MEMCPY)?, self.gpu());
        // SAFETY: the node is of this instance's graph, and both ends are borrowed for `'u`.
        self.set(node, || unsafe {
            call!(gpu => cuGraphExecMemcpyNodeSetParams(self.handles.exec.0, node.raw.0, copy, gpu.as_raw()))
        })
        .map_err(|error| {
            error.about(format!("node {number}")).advise_unless_sticky(
                "Each end must be the kind of memory that was recorded, and the copy not 2-D. For \
                 another, use `Graph::recapture`.",
            )
        })
    }

    /// After a failure the node may name the old memory or the new.
    #[inline]
    fn set(self, node: &Node, call: impl FnOnce() -> Result<()>) -> Result<()> {
        self.runs_as_recorded.set(false);
        let result = call();
        let are_both_kept = self.loan.is_none() && node.loan.get().is_none();
        node.loan.set(if result.is_ok() || are_both_kept { self.loan } else { Some(FAILED) });
        result
    }

    #[inline]
    fn node(self, number: usize, kind: sys::CUgraphNodeType) -> Result<&'u Node> {
        match self.nodes.get(number) {
            Some(node) if node.kind == kind => Ok(node),
            Some(node) => Err(Error::Invalid(format!(
                "node {number} of the graph is {}, and not {}",
                name_of(node.kind),
                name_of(kind)
            ))),
            None => Err(Error::Invalid(format!(
                "there is no node {number}: the graph has {}, numbered from 0",
                self.nodes.len()
            ))),
        }
    }

    fn own<T: Pod>(self, slice: impl Into<DeviceSlice<'u, T>>) -> Result<DeviceSlice<'u, T>> {
        slice.into().on(self.gpu())
    }

    /// The graph's GPU.
    #[inline]
    pub fn gpu(self) -> &'u Gpu {
        &self.handles.gpu
    }
}

/// A copy of one row, without its addresses.
fn describe<T>(from_len: usize, to_len: usize) -> Result<sys::CUDA_MEMCPY3D> {
    let empty = || Error::Invalid("a graph's copy cannot be made empty".into());
    Ok(sys::CUDA_MEMCPY3D {
        WidthInBytes: same_length::<T>(from_len, to_len)?.ok_or_else(empty)?,
        Height: 1,
        Depth: 1,
        srcMemoryType: sys::CU_MEMORYTYPE_DEVICE,
        dstMemoryType: sys::CU_MEMORYTYPE_DEVICE,
        ..Default::default()
    })
}

fn name_of(kind: sys::CUgraphNodeType) -> &'static str {
    match kind {
        sys::CU_GRAPH_NODE_TYPE_KERNEL => "a launch",
        sys::CU_GRAPH_NODE_TYPE_MEMCPY => "a copy",
        sys::CU_GRAPH_NODE_TYPE_MEMSET => "a fill",
        sys::CU_GRAPH_NODE_TYPE_GRAPH => "a child graph",
        sys::CU_GRAPH_NODE_TYPE_EVENT_RECORD => "a timestamp",
        _ => "of another kind",
    }
}

impl fmt::Debug for Update<'_, '_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Update({} nodes)", self.nodes.len())
    }
}
