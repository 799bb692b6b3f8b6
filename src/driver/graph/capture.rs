//! Recording queued work into a graph.

use std::cell::{Cell, RefCell};
use std::marker::PhantomData;
use std::sync::Mutex;
use std::{fmt, ptr};

use super::{Graph, Handles};
use crate::driver::call::release;
use crate::driver::{Error, Event, EventFlags, Gpu, Lend, Queue, Result, Stream};
use crate::mutex::lock;
use crate::sys;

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

/// Records `work` into a graph that has no instance yet.
pub(super) fn record<'env, H: Lend>(
    gpu: &Gpu,
    held: &mut H,
    work: impl for<'capture> FnOnce(&'capture Capture<'capture, 'env>, H::View<'capture>) -> Result<()>,
) -> Result<Handles> {
    let capture =
        Capture { recording: Recording::begin(gpu)?, capture: PhantomData, env: PhantomData };
    work(&capture, held.view())?;
    capture.recording.end()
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

/// The context of each recording, on all threads.
static CAPTURES: Mutex<Vec<usize>> = Mutex::new(Vec::new());

pub(in crate::driver) fn is_capturing(gpu: &Gpu) -> Result<bool> {
    // Checked before the lock, which a forked child may have inherited locked.
    gpu.driver().process.check()?;
    Ok(lock(&CAPTURES).contains(&gpu.as_raw().addr()))
}

impl Recording {
    fn begin(gpu: &Gpu) -> Result<Self> {
        let (origin, edge) = (gpu.stream()?, gpu.event(EventFlags::NO_TIMING)?);
        let mode = sys::CU_STREAM_CAPTURE_MODE_RELAXED;
        // SAFETY: nothing else has this stream.
        unsafe { call!(gpu => cuStreamBeginCapture_v2(origin.as_raw(), mode)) }?;
        lock(&CAPTURES).push(gpu.as_raw().addr());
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
        if !self.ended.get() {
            release(|| self.stop().map(drop));
        }
        let gpu = self.origin.gpu();
        if gpu.driver().process.check().is_ok() {
            let mut all = lock(&CAPTURES);
            all.iter().position(|&it| it == gpu.as_raw().addr()).map(|at| all.swap_remove(at));
        }
    }
}

impl<H> Graph<'_, H> {
    /// Adds a copy of this graph to the capture that `queue` is in, as one node.
    pub(super) fn embed(&self, queue: Queue<'_>) -> Result<()> {
        if !self.runs_as_recorded.get() {
            return Err(Error::Invalid(
                "a child graph runs as it was recorded, and this one has been updated or adopted \
                 since. Record it again with `Graph::recapture`."
                    .into(),
            ));
        }
        let (gpu, stream) = (queue.gpu(), queue.as_raw());
        let (mut status, mut id, mut parent, mut node) = (0, 0, ptr::null_mut(), ptr::null_mut());
        let (mut follows, mut count) = (ptr::null(), 0);
        // SAFETY: the pointers are to locals. `follows` is the driver's own list, which lasts until
        // the next call on this stream, and no other thread has the stream.
        unsafe {
            call!(gpu => cuStreamGetCaptureInfo_v2(stream, &mut status, &mut id, &mut parent, &mut follows, &mut count))?;
            if status != sys::CU_STREAM_CAPTURE_STATUS_ACTIVE {
                return Err(Error::Invalid("an earlier error has spoilt this capture".into()));
            }
            call!(gpu => cuGraphAddChildGraphNode(&mut node, parent, follows, count, self.recorded()))?;
            call!(gpu => cuStreamUpdateCaptureDependencies(stream, &mut node, 1, sys::CU_STREAM_SET_CAPTURE_DEPENDENCIES))
        }
    }
}

impl fmt::Debug for Capture<'_, '_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Capture").finish_non_exhaustive()
    }
}
