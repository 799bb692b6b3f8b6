//! Copier, on addresses.

use std::ptr;
use std::sync::Arc;

use doorbell::driver::{self, DeviceSlice};
use doorbell::{Copier, Result};
use pyo3::prelude::*;

use crate::copiers::copier;
use crate::error::Error;
use crate::process::{DroppedWithoutGil, gpu, without_gil};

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

/// A device, and the stream that a copy must follow.
#[derive(Clone, Copy, FromPyObject)]
pub struct After(pub usize, pub usize);

/// An address on the host, one on the GPU, and a size.
pub type Piece = (usize, u64, usize);

impl After {
    pub fn run<T: Send>(
        self,
        py: Python<'_>,
        copy: impl FnOnce(&Arc<Copier>, &driver::Stream) -> Result<T> + Send,
    ) -> PyResult<T> {
        let Self(device, stream) = self;
        let done = without_gil(py, || {
            let raw = ptr::without_provenance_mut(stream);
            // SAFETY: the array or the framework that names this stream keeps it during the copy.
            let stream = unsafe { driver::Stream::borrow_raw(gpu(device)?, raw) };
            if stream.is_capturing()? {
                return Ok(None);
            }
            // This fails if another stream's capture forbids waits, before there is a copy to wait for.
            stream.is_done()?;
            copy(&copier(device)?, &stream).map(Some)
        })?;
        done.ok_or_else(|| {
            Error::new_err(
                "this copy cannot be part of a CUDA graph (CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED); \
                 make it before the capture",
            )
        })
    }
}

pub fn on_host(address: usize, size: usize) -> *mut [u8] {
    // A slice may not start at null, which is where an empty array may be.
    ptr::slice_from_raw_parts_mut(ptr::with_exposed_provenance_mut(address.max(1)), size)
}

/// Uploads the pieces as one stream.
#[pyfunction]
pub fn upload(py: Python<'_>, after: After, pieces: Vec<Piece>) -> PyResult<()> {
    after.run(py, |copier, stream| {
        // SAFETY: the caller holds arrays of that size at both addresses.
        let ends = |&(host, device, size): &Piece| unsafe {
            (&*on_host(host, size), DeviceSlice::borrow_raw(stream.gpu(), device, size))
        };
        match pieces.as_slice() {
            [one] => copier.upload(stream, ends(one).0, ends(one).1),
            many => copier.gather(stream, many.iter().map(ends)),
        }
    })
}

/// Downloads the pieces as one stream.
#[pyfunction]
pub fn download(py: Python<'_>, after: After, pieces: Vec<Piece>) -> PyResult<()> {
    after.run(py, |copier, stream| {
        // SAFETY: the caller holds arrays of that size at both addresses, the host's writable and apart.
        let ends = |&(host, device, size): &Piece| unsafe {
            (DeviceSlice::borrow_raw(stream.gpu(), device, size), &mut *on_host(host, size))
        };
        match pieces.as_slice() {
            [one] => {
                let (from, to) = ends(one);
                copier.download(stream, from, to)
            }
            many => copier.scatter(stream, many.iter().map(ends)),
        }
    })
}

/// The device that an address is on, if the driver knows it. `asking` lends its context.
#[pyfunction]
pub fn device_of(py: Python<'_>, address: u64, asking: usize) -> PyResult<Option<usize>> {
    without_gil(py, || Ok(gpu(asking)?.pointer_attributes(address)?.and_then(|found| found.device)))
}
