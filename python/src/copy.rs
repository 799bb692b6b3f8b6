//! Copier, on addresses.

use std::fs::File;
use std::mem::ManuallyDrop;
use std::os::fd::{FromRawFd, RawFd};
use std::{ptr, slice};

use doorbell::driver::{self, DeviceSlice};
use doorbell::{Copier, Result};
use pyo3::prelude::*;

use crate::process::{DroppedWithoutGil, copier, gpu, without_gil};

/// A non-blocking stream.
#[pyclass(frozen, module = "doorbell._native")]
pub struct Stream(pub DroppedWithoutGil<driver::Stream>);

#[pymethods]
impl Stream {
    #[new]
    fn new(py: Python<'_>, device: usize) -> PyResult<Self> {
        without_gil(py, || gpu(device)?.stream()).map(DroppedWithoutGil::new).map(Self)
    }

    #[getter]
    fn handle(&self) -> usize {
        self.0.get().as_raw().addr()
    }

    fn __cuda_stream__(&self) -> (u32, usize) {
        (0, self.handle())
    }
}

/// Device memory, and the stream that a copy must follow.
#[derive(FromPyObject)]
pub struct OnGpu {
    device: usize,
    address: u64,
    size: usize,
    stream: usize,
}

impl OnGpu {
    fn copy(
        &self,
        py: Python<'_>,
        copy: impl FnOnce(&Copier, &driver::Stream, DeviceSlice<'_, u8>) -> Result<()> + Send,
    ) -> PyResult<()> {
        without_gil(py, || {
            let gpu = gpu(self.device)?;
            // SAFETY: the array that names this memory and this stream outlives the call.
            let (stream, memory) = unsafe {
                (
                    driver::Stream::borrow_raw(gpu, ptr::without_provenance_mut(self.stream)),
                    DeviceSlice::borrow_raw(gpu, self.address, self.size),
                )
            };
            // This fails on a stream that is being captured, before a copy has to be waited for.
            stream.is_done()?;
            copy(copier(self.device)?, &stream, memory)
        })
    }
}

/// A slice may not start at null, which is where an empty array may be.
fn host_pointer(address: usize) -> *mut u8 {
    ptr::with_exposed_provenance_mut(address.max(1))
}

#[pyfunction]
pub fn upload(py: Python<'_>, source: usize, target: OnGpu) -> PyResult<()> {
    target.copy(py, |copier, stream, to| {
        // SAFETY: the caller holds an array of that size there.
        copier.upload(stream, unsafe { slice::from_raw_parts(host_pointer(source), to.len()) }, to)
    })
}

#[pyfunction]
pub fn download(py: Python<'_>, source: OnGpu, target: usize) -> PyResult<()> {
    source.copy(py, |copier, stream, from| {
        // SAFETY: the caller holds a writable array of that size there.
        let to = unsafe { slice::from_raw_parts_mut(host_pointer(target), from.len()) };
        copier.download(stream, from, to)
    })
}

#[pyfunction]
pub fn load(py: Python<'_>, descriptor: RawFd, offset: u64, target: OnGpu) -> PyResult<()> {
    // SAFETY: the caller has opened it and closes it afterwards, and this never does.
    let file = ManuallyDrop::new(unsafe { File::from_raw_fd(descriptor) });
    target.copy(py, |copier, stream, to| copier.load(stream, &file, offset, to))
}

/// The device that an address is on, if the driver knows it. `asking` lends its context.
#[pyfunction]
pub fn device_of(py: Python<'_>, address: u64, asking: usize) -> PyResult<Option<usize>> {
    without_gil(py, || Ok(gpu(asking)?.pointer_attributes(address)?.and_then(|found| found.device)))
}
