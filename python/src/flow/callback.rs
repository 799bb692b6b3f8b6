//! Calling Python from a flow's threads.

use std::fmt;
use std::thread::{self, ThreadId};

use doorbell::flow::{BlockResult, CpuBlock, CpuWork, GpuBlock, GpuWork, RingHandle, Window};
use pyo3::ffi;
use pyo3::prelude::*;

use crate::copy::Stream;
use crate::process::{DroppedWithoutGil, Shown};

/// Keeps a ring's memory alive for the views that refer to this object.
#[pyclass(frozen, module = "doorbell._native")]
struct Ring {
    _held: DroppedWithoutGil<Shown<RingHandle>>,
}

/// Owns Python objects on a thread that does not hold the GIL. Dropped there, they would go to
/// pyo3's queue, whose lock a forked child could inherit locked.
pub struct DroppedWithGil<T>(Option<T>);

impl<T> Drop for DroppedWithGil<T> {
    fn drop(&mut self) {
        if self.0.is_some() {
            Python::try_attach(|_| self.0 = None);
        }
    }
}

/// A block's exception, on its way to the caller.
pub struct Raised(DroppedWithGil<PyErr>);

impl Raised {
    pub fn take(&mut self) -> Option<PyErr> {
        self.0.0.take()
    }
}

impl fmt::Debug for Raised {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl fmt::Display for Raised {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("it raised an exception")
    }
}

impl std::error::Error for Raised {}

/// Keeps this thread's Python state between calls. Python would otherwise make one for each call,
/// and with it CuPy's FFT plans and library handles, which it keeps for each thread.
struct ThreadState {
    thread: ThreadId,
    hold: ffi::PyGILState_STATE,
}

impl ThreadState {
    fn keep(_: Python<'_>) -> Self {
        // SAFETY: the thread has the GIL, so this only adds to its state's count of users.
        Self { thread: thread::current().id(), hold: unsafe { ffi::PyGILState_Ensure() } }
    }
}

impl Drop for ThreadState {
    fn drop(&mut self) {
        if self.thread == thread::current().id() {
            // SAFETY: this is the same thread, with the GIL again, taking back what `keep` added.
            Python::try_attach(|_| unsafe { ffi::PyGILState_Release(self.hold) });
        }
    }
}

/// An adapter from doorbell/flow/_views.py, which makes arrays of windows and calls the user's code.
pub struct Callback {
    adapter: DroppedWithGil<Py<PyAny>>,
    inputs: usize,
    outputs: usize,
    /// Whether the adapter has been given the rings, and which streams.
    has_rings: bool,
    streams: Vec<usize>,
    state: Option<ThreadState>,
}

impl Callback {
    pub fn new(adapter: Py<PyAny>, inputs: usize, outputs: usize) -> Self {
        let adapter = DroppedWithGil(Some(adapter));
        Self { adapter, inputs, outputs, has_rings: false, streams: Vec::new(), state: None }
    }

    fn call<T>(
        &mut self,
        rings: impl Iterator<Item = RingHandle>,
        call: impl FnOnce(&Bound<'_, PyAny>) -> PyResult<T>,
    ) -> BlockResult<T> {
        let result = Python::try_attach(|py| {
            self.state.get_or_insert_with(|| ThreadState::keep(py));
            let adapter = self.adapter.0.as_ref().expect("only `drop` takes it").bind(py);
            if !std::mem::replace(&mut self.has_rings, true) {
                let rings =
                    rings.map(|ring| Ring { _held: DroppedWithoutGil::new(Shown::new(ring)) });
                adapter.setattr("rings", Vec::from_iter(rings))?;
            }
            call(adapter)
        });
        let result = result.ok_or("Python is shutting down")?;
        Ok(result.map_err(|error| Raised(DroppedWithGil(Some(error))))?)
    }
}

impl GpuBlock for Callback {
    fn work(&mut self, work: &mut GpuWork<'_>) -> BlockResult {
        let inputs = (0..self.inputs).map(|port| work.input(port));
        let outputs = (0..self.outputs).map(|port| work.output(port));
        let windows: Vec<Window<'_>> = inputs.chain(outputs).collect::<BlockResult<_>>()?;
        let places = Vec::from_iter(windows.iter().map(|window| (window.address(), window.len())));
        let stream = work.stream().as_raw().addr();
        let is_new = !self.streams.contains(&stream);
        self.streams.extend(is_new.then_some(stream));
        self.call(windows.iter().map(|window| window.ring()), |adapter| {
            if is_new {
                let new = Stream(DroppedWithoutGil::new(work.stream().clone()));
                adapter.call_method1("add_stream", (new,))?;
            }
            adapter.call_method1("work", (places, stream)).map(drop)
        })
    }
}

impl CpuBlock for Callback {
    fn work(&mut self, work: &mut CpuWork<'_>) -> BlockResult {
        let mut places = Vec::with_capacity(self.inputs + self.outputs);
        for port in 0..self.inputs {
            let window = work.input::<u8>(port)?;
            places.push((window.as_ptr().expose_provenance(), window.len()));
        }
        for port in 0..self.outputs {
            let window = work.output::<u8>(port)?;
            places.push((window.as_mut_ptr().expose_provenance(), window.len()));
        }
        let given: Option<usize> =
            self.call(work.rings(), |adapter| adapter.call_method1("work", (places,))?.extract())?;
        if given == Some(0) && self.inputs == 0 {
            work.end();
        }
        given.map_or(Ok(()), |items| work.truncate(0, items))
    }
}
