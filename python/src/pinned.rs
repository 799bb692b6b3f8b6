//! The memory behind `pinned_empty`.

use pyo3::prelude::*;

use crate::process::{DroppedWithoutGil, WaitOnDrop, gpu, without_gil};

/// Pinned bytes, which are freed with this object.
#[pyclass(frozen, module = "doorbell._native")]
pub struct Pinned(DroppedWithoutGil<(WaitOnDrop, doorbell::driver::Pinned<u8>)>);

#[pymethods]
impl Pinned {
    #[new]
    fn new(py: Python<'_>, device: usize, size: usize) -> PyResult<Self> {
        let memory = without_gil(py, || {
            let gpu = gpu(device)?;
            doorbell::transfer::pin(gpu, size).map(|memory| (WaitOnDrop(gpu.clone()), memory))
        })?;
        Ok(Self(DroppedWithoutGil::new(memory)))
    }

    #[getter]
    fn address(&self) -> usize {
        self.0.get().1.as_raw().expose_provenance()
    }
}
