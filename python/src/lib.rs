//! `doorbell._native`, the private half of the Python module.
//!
//! It takes addresses on trust. The Python half gets them from arrays, checks them, and keeps the
//! arrays alive for the call.

mod copy;
mod dlpack;
mod error;
mod flow;
mod pinned;
mod process;

#[pyo3::pymodule]
mod _native {
    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::{
        copy::{Stream, device_of, download, load, upload},
        dlpack::{Exported, library_of, read_dlpack},
        error::Error,
        flow::{Block, Running},
        pinned::Pinned,
        process::check_process,
    };

    #[pymodule_init]
    fn init(module: &Bound<'_, PyModule>) -> PyResult<()> {
        crate::process::watch_for_forks()?;
        module.add("__version__", env!("CARGO_PKG_VERSION"))
    }
}
