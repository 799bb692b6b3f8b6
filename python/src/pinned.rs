//! The memory behind `pinned_empty`.

use pyo3::prelude::*;

use crate::process::{DroppedWithoutGil, Shown, gpu, without_gil};

/// Pinned bytes, which are freed with this object.
#[pyclass(frozen, module = "doorbell._native")]
pub struct Pinned {
    #[pyo3(get)]
    address: usize,
    _memory: DroppedWithoutGil<Shown<doorbell::driver::Pinned<u8>>>,
}

#[pymethods]
impl Pinned {
    #[new]
    fn new(py: Python<'_>, device: usize, size: usize) -> PyResult<Self> {
        without_gil(py, || {
            let gpu = gpu(device)?;
            let memory = doorbell::transfer::pin::<u8>(gpu, size)?;
            let address = memory.as_raw().expose_provenance();
            Ok(Self { address, _memory: DroppedWithoutGil::new(Shown::new(memory)) })
        })
    }
}
