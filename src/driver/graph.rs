//! Graphs: work recorded once, and submitted as a whole with one doorbell.

use std::cell::{Cell, RefCell};
use std::ffi::CString;
use std::fs::File;
use std::io::Read;
use std::marker::PhantomData;
use std::os::fd::AsRawFd;
use std::{fmt, ptr};

use nix::sys::memfd::{MFdFlags, memfd_create};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::call::release;
use super::{Error, Event, EventFlags, Gpu, Handle, Lend, Queue, Rejected, Result, Stream};
use crate::sys;

/// Recorded work, ready to replay. It borrows for `'env` what the work borrowed, and owns an `H`.
///
/// [`Queue::replay`] runs it in a scope. A `Graph<'static, H>` can also move into
/// [`Stream::submit`].
#[doc(alias = "CUgraph", alias = "CUgraphExec")]
pub struct Graph<'env, H = ()> {
    handles: Handles,
    held: H,
    /// The `Cell` keeps it from being `Sync`: the driver does not lock its graph objects.
    env: PhantomData<(&'env (), Cell<()>)>,
}

pub(super) struct Handles {
    pub gpu: Gpu,
    pub graph: Handle<sys::CUgraph_st>,
    pub exec: Handle<sys::CUgraphExec_st>,
}

/// A capture in progress: see [`Gpu::capture`].
pub struct Capture<'capture, 'env: 'capture> {
    recording: Recording,
    capture: PhantomData<&'capture mut &'capture ()>,
    env: PhantomData<&'env mut &'env ()>,
}

/// A capture uses streams and an event of its own, so that nothing else can take recorded work for
/// finished work, or be drawn into the capture.
struct Recording {
    /// Holds no work: the branches fork from it and join it again.
    origin: Stream,
    branches: RefCell<Vec<Stream>>,
    edge: Event,
    ended: Cell<bool>,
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
        let record = || {
            let capture = Capture {
                recording: Recording::begin(self)?,
                capture: PhantomData,
                env: PhantomData,
            };
            work(&capture, held.view())?;
            capture.recording.end()?.instantiate()
        };
        match record() {
            Ok(handles) => Ok(Graph { handles, held, env: PhantomData }),
            Err(error) => Err(Rejected::new(error, Some(held))),
        }
    }
}

impl Handles {
    pub fn empty(gpu: &Gpu) -> Self {
        Self { gpu: gpu.clone(), graph: Handle::null(), exec: Handle::null() }
    }

    pub fn instantiate(mut self) -> Result<Self> {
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
}

impl<'capture> Capture<'capture, '_> {
    /// A new branch of the graph, which runs alongside the others.
    pub fn queue(&'capture self) -> Result<Queue<'capture>> {
        let Recording { origin, branches, .. } = &self.recording;
        let branch = origin.gpu().stream()?;
        let raw = branch.as_raw();
        self.recording.link(origin.as_raw(), raw)?;
        branches.borrow_mut().push(branch);
        // SAFETY: the branch has joined the capture, which outlasts the borrow of `self`.
        Ok(unsafe { Queue::capturing(origin.gpu(), raw) })
    }

    /// Makes what `then` records from now on wait for what `first` has recorded so far.
    pub fn order(&self, first: Queue<'capture>, then: Queue<'capture>) -> Result<()> {
        self.recording.link(first.as_raw(), then.as_raw())
    }
}

/// How many recordings there are, on all threads.
static CAPTURES: AtomicUsize = AtomicUsize::new(0);

pub(super) fn is_capturing() -> bool {
    CAPTURES.load(Relaxed) > 0
}

impl Recording {
    fn begin(gpu: &Gpu) -> Result<Self> {
        let (origin, edge) = (gpu.stream()?, gpu.event(EventFlags::NO_TIMING)?);
        let mode = sys::CU_STREAM_CAPTURE_MODE_RELAXED;
        // SAFETY: nothing else has this stream.
        unsafe { call!(gpu => cuStreamBeginCapture_v2(origin.as_raw(), mode)) }?;
        CAPTURES.fetch_add(1, Relaxed);
        Ok(Self { origin, branches: RefCell::default(), edge, ended: Cell::new(false) })
    }

    fn link(&self, first: sys::CUstream, then: sys::CUstream) -> Result<()> {
        let (gpu, edge) = (self.origin.gpu(), self.edge.as_raw());
        // SAFETY: both streams and the event belong to this capture. `Queue`'s lifetime is
        // invariant, so `Capture::order` cannot be given any other's.
        unsafe {
            call!(gpu => cuEventRecord(edge, first))?;
            call!(gpu => cuStreamWaitEvent(then, edge, 0))
        }
    }

    fn end(&self) -> Result<Handles> {
        let origin = self.origin.as_raw();
        self.branches.borrow().iter().try_for_each(|branch| self.link(branch.as_raw(), origin))?;
        self.stop()
    }

    /// With branches that are not joined this fails, and ends the capture all the same.
    fn stop(&self) -> Result<Handles> {
        let gpu = self.origin.gpu();
        let mut handles = Handles::empty(gpu);
        // SAFETY: the stream is alive, and the pointer is to a local.
        unsafe { call!(gpu => cuStreamEndCapture(self.origin.as_raw(), &mut handles.graph.0)) }?;
        self.ended.set(true);
        Ok(handles)
    }
}

/// Ends a capture that failed or panicked, and throws its graph away.
impl Drop for Recording {
    fn drop(&mut self) {
        CAPTURES.fetch_sub(1, Relaxed);
        if !self.ended.get() {
            release(|| self.stop().map(drop));
        }
    }
}

impl<H: Lend> Graph<'_, H> {
    /// Views of what the graph owns, to fill and read between replays.
    pub fn buffers(&mut self) -> H::View<'_> {
        self.held.view()
    }
}

impl<H> Graph<'_, H> {
    /// Destroys the graph and gives back what it owns.
    pub fn into_inner(self) -> H {
        self.held
    }

    /// `cuGraphGetNodes`: how many nodes it has.
    #[doc(alias = "cuGraphGetNodes")]
    pub fn node_count(&self) -> Result<usize> {
        let mut count = 0;
        // SAFETY: with no array the driver only writes the count.
        unsafe {
            call!(self.gpu() => cuGraphGetNodes(self.handles.graph.0, ptr::null_mut(), &mut count))
        }?;
        Ok(count)
    }

    /// `cuGraphDebugDotPrint`: the graph in Graphviz's DOT language.
    #[doc(alias = "cuGraphDebugDotPrint")]
    pub fn to_dot(&self) -> Result<String> {
        // The driver writes only to a path, so give it one that leads to memory.
        let memory = memfd_create(c"graph.dot", MFdFlags::MFD_CLOEXEC).map_err(Into::into);
        let mut file = File::from(memory.map_err(Error::io("create a file in memory"))?);
        let path = CString::new(format!("/proc/self/fd/{}", file.as_raw_fd())).unwrap_or_default();
        // SAFETY: the graph is alive, and the path ends in a NUL.
        unsafe {
            call!(self.gpu() => cuGraphDebugDotPrint(self.handles.graph.0, path.as_ptr(), 0))
        }?;
        let mut dot = String::new();
        file.read_to_string(&mut dot).map_err(Error::io("read the DOT text"))?;
        Ok(dot)
    }

    /// The GPU that it belongs to.
    #[inline]
    pub fn gpu(&self) -> &Gpu {
        &self.handles.gpu
    }

    /// The raw graph and its instance.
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
        Self { handles, held: (), env: PhantomData }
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

impl fmt::Debug for Capture<'_, '_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Capture").finish_non_exhaustive()
    }
}
