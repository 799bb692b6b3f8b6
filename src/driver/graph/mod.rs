//! Graphs: work recorded once, and submitted as a whole with one doorbell.

mod capture;
mod saved_launch;
mod update;

use std::cell::Cell;
use std::ffi::CString;
use std::fs::File;
use std::io::Read;
use std::marker::PhantomData;
use std::os::fd::AsRawFd;
use std::{fmt, ptr};

use nix::sys::memfd::{MFdFlags, memfd_create};

pub use capture::Capture;
pub(super) use capture::is_capturing;
pub(crate) use saved_launch::SavedLaunch;
use update::Nodes;
pub use update::Update;

use super::call::release;
use super::{Code, Error, Gpu, Handle, Lend, Queue, Rejected, Result};
use crate::sys;

/// Recorded work, ready to replay. It borrows for `'env` what the work borrowed, and owns an `H`.
///
/// [`Queue::replay`] runs it in a scope. A `Graph<'static, H>` can also move into
/// [`Stream::submit`](super::Stream::submit). [`Graph::update`], [`Queue::replay_with`] and
/// [`Graph::recapture`] change it.
#[doc(alias = "CUgraph", alias = "CUgraphExec")]
pub struct Graph<'env, H = ()> {
    handles: Handles,
    /// A later recording that the instance was updated from. Nodes are still named by the first.
    latest: Option<Handles>,
    nodes: Nodes,
    /// Whether the instance does what the last recording says, which setting a node ends.
    runs_as_recorded: Cell<bool>,
    held: H,
    /// The `Cell` keeps it from being `Sync`: the driver does not lock its graph objects.
    env: PhantomData<(&'env (), Cell<()>)>,
}

struct Handles {
    gpu: Gpu,
    graph: Handle<sys::CUgraph_st>,
    exec: Handle<sys::CUgraphExec_st>,
}

impl Gpu {
    /// `cuStreamBeginCapture`: records `work` and instantiates it. The graph borrows the memory
    /// that it names for as long as it lives.
    #[doc(alias = "cuStreamBeginCapture", alias = "cuGraphInstantiate")]
    pub fn capture<'env>(
        &self,
        work: impl for<'capture> FnOnce(&'capture Capture<'capture, 'env>) -> Result<()>,
    ) -> Result<Graph<'env>> {
        Ok(self.capture_with((), |capture, ()| work(capture))?)
    }

    /// [`Gpu::capture`] with buffers that the graph takes over, and lends back between replays
    /// through [`Graph::buffers`]. If it fails, no work has run, and the error gives them back.
    ///
    /// ```
    /// # fn main() -> doorbell::Result<()> {
    /// # fake_cuda::stand_in(env!("OUT_DIR"));
    /// # let gpu = doorbell::Gpu::open(0)?;
    /// let (stream, on_gpu) = (gpu.stream()?, gpu.alloc::<u32>(4)?);
    /// let mut graph = gpu.capture_with((gpu.pinned(4)?, gpu.pinned(4)?), |c, (input, output)| {
    ///     let q = c.queue()?;
    ///     q.upload(input, &on_gpu)?;
    ///     q.download(&on_gpu, output)
    /// })?;
    /// for frame in 0..100 {
    ///     graph.buffers().0.fill(frame);
    ///     gpu.scope(|s| s.queue(&stream).replay(&graph))?;
    ///     assert_eq!(graph.buffers().1[..], [frame; 4]);
    /// }
    /// # Ok(()) }
    /// ```
    pub fn capture_with<'env, H: Lend>(
        &self,
        mut held: H,
        work: impl for<'capture> FnOnce(
            &'capture Capture<'capture, 'env>,
            H::View<'capture>,
        ) -> Result<()>,
    ) -> Result<Graph<'env, H>, Rejected<H>> {
        match capture::record(self, &mut held, work).and_then(Handles::instantiate) {
            Ok(handles) => Ok(Graph::new(handles, held)),
            Err(error) => Err(Rejected::new(error, Some(held))),
        }
    }
}

impl Handles {
    fn empty(gpu: &Gpu) -> Self {
        Self { gpu: gpu.clone(), graph: Handle::null(), exec: Handle::null() }
    }

    fn node_count(&self) -> Result<usize> {
        let mut count = 0;
        // SAFETY: with no array the driver only writes the count.
        unsafe { call!(self.gpu => cuGraphGetNodes(self.graph.0, ptr::null_mut(), &mut count)) }?;
        Ok(count)
    }

    fn instantiate(mut self) -> Result<Self> {
        let (gpu, exec, graph) = (&self.gpu, &mut self.exec.0, self.graph.0);
        // SAFETY: the graph is ours, and the node and log that would report an error are optional.
        unsafe {
            match gpu.driver().api().cuGraphInstantiateWithFlags.get() {
                Ok(_) => call!(gpu => cuGraphInstantiateWithFlags(exec, graph, 0)),
                Err(_) => {
                    call!(gpu => cuGraphInstantiate(exec, graph, ptr::null_mut(), ptr::null_mut(), 0))
                }
            }
        }?;
        Ok(self)
    }

    /// Has the instance do what `recording` says, and gives whether it could.
    fn update_from(&self, recording: &Handles) -> Result<bool> {
        let (mut node, mut why) = (ptr::null_mut(), 0);
        // SAFETY: both are ours, and the pointers are to locals.
        let updated = unsafe {
            call!(self.gpu => cuGraphExecUpdate(self.exec.0, recording.graph.0, &mut node, &mut why))
        };
        let refused = Code::from_raw(sys::CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE);
        match updated {
            Err(error) if error.is_unsupported() || error.code() == Some(refused) => Ok(false),
            other => other.map(|()| true),
        }
    }
}

impl<'env, H: Lend> Graph<'env, H> {
    /// Views of what the graph owns, to fill and read between replays.
    pub fn buffers(&mut self) -> H::View<'_> {
        self.held.view()
    }

    /// `cuGraphExecUpdate`: records `work` in place of what the graph did. With the same nodes in
    /// the same order the instance is kept, which is quicker, and otherwise a new one is made. It
    /// gives whether it was kept. If `work` fails, the graph stays as it was.
    #[doc(alias = "cuGraphExecUpdate")]
    pub fn recapture(
        &mut self,
        work: impl for<'capture> FnOnce(
            &'capture Capture<'capture, 'env>,
            H::View<'capture>,
        ) -> Result<()>,
    ) -> Result<bool> {
        let recording = capture::record(&self.handles.gpu, &mut self.held, work)?;
        let is_kept = self.handles.update_from(&recording)?;
        if is_kept {
            self.latest = Some(recording);
        } else {
            (self.handles, self.latest) = (recording.instantiate()?, None);
        }
        self.nodes = Nodes::default();
        self.runs_as_recorded.set(true);
        Ok(is_kept)
    }
}

impl<'q> Queue<'q> {
    /// `cuGraphLaunch`: runs a graph. During a capture, from CUDA 11.3, it becomes one node of the
    /// new graph: a child.
    #[doc(alias = "cuGraphLaunch", alias = "cuGraphAddChildGraphNode")]
    #[inline]
    pub fn replay<H>(self, graph: &'q Graph<'_, H>) -> Result<()> {
        self.gpu().check_owns(graph.gpu(), "graph")?;
        if self.is_capturing() {
            return graph.embed(self);
        }
        graph.launch(self, None)
    }
}

impl<H> Graph<'_, H> {
    fn new(handles: Handles, held: H) -> Self {
        let (nodes, runs_as_recorded) = (Nodes::default(), Cell::new(true));
        Self { handles, latest: None, nodes, runs_as_recorded, held, env: PhantomData }
    }

    fn recorded(&self) -> sys::CUgraph {
        self.latest.as_ref().unwrap_or(&self.handles).graph.0
    }

    /// `loan` is the one that this replay has set nodes under, if any.
    #[inline]
    fn launch<'q>(&'q self, queue: Queue<'q>, loan: Option<u64>) -> Result<()> {
        self.nodes.check_lent_only(loan)?;
        // SAFETY: the graph is borrowed for `'q`, and with it all that it names, except what has
        // been lent to this very replay for `'q`.
        unsafe { call!(self.gpu() => cuGraphLaunch(self.handles.exec.0, queue.as_raw())) }
    }

    /// Destroys the graph and gives back what it owns.
    pub fn into_inner(self) -> H {
        self.held
    }

    /// `cuGraphGetNodes`: how many nodes it has.
    #[doc(alias = "cuGraphGetNodes")]
    pub fn node_count(&self) -> Result<usize> {
        self.handles.node_count()
    }

    /// `cuGraphDebugDotPrint`: the graph as it was last recorded, in Graphviz's DOT language.
    #[doc(alias = "cuGraphDebugDotPrint")]
    pub fn to_dot(&self) -> Result<String> {
        // The driver writes only to a path, so give it one that leads to memory.
        let memory = memfd_create(c"graph.dot", MFdFlags::MFD_CLOEXEC).map_err(Into::into);
        let mut file = File::from(memory.map_err(Error::io("create a file in memory"))?);
        let path = CString::new(format!("/proc/self/fd/{}", file.as_raw_fd())).unwrap_or_default();
        // SAFETY: the graph is alive, and the path ends in a NUL.
        unsafe { call!(self.gpu() => cuGraphDebugDotPrint(self.recorded(), path.as_ptr(), 0)) }?;
        let mut dot = String::new();
        file.read_to_string(&mut dot).map_err(Error::io("read the DOT text"))?;
        Ok(dot)
    }

    /// The GPU that it belongs to.
    #[inline]
    pub fn gpu(&self) -> &Gpu {
        &self.handles.gpu
    }

    /// The raw instance, and before it the graph that it was made from.
    #[inline]
    pub fn as_raw(&self) -> (sys::CUgraph, sys::CUgraphExec) {
        (self.handles.graph.0, self.handles.exec.0)
    }
}

impl Graph<'_> {
    /// Takes a raw graph and its instance over, and destroys them when dropped.
    ///
    /// # Safety
    /// They must be of `gpu`'s context, and nothing else may use or destroy them. Replaying must be
    /// sound whenever the result is alive, as for [`Queue::launch`].
    pub unsafe fn from_raw(gpu: &Gpu, graph: sys::CUgraph, exec: sys::CUgraphExec) -> Self {
        let handles = Handles { gpu: gpu.clone(), graph: Handle(graph), exec: Handle(exec) };
        Self { runs_as_recorded: Cell::new(false), ..Self::new(handles, ()) }
    }
}

impl Drop for Handles {
    fn drop(&mut self) {
        if !self.exec.0.is_null() {
            // SAFETY: it is ours, and no scope or ticket has it any more.
            release(|| unsafe { call!(self.gpu => cuGraphExecDestroy(self.exec.0)) });
        }
        if !self.graph.0.is_null() {
            // SAFETY: it is ours.
            release(|| unsafe { call!(self.gpu => cuGraphDestroy(self.graph.0)) });
        }
    }
}

impl<H> fmt::Debug for Graph<'_, H> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Graph").field(&self.handles.exec.0).finish()
    }
}
