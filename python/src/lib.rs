//! `doorbell._native`, the private half of the Python module.
//!
//! It takes addresses on trust. The Python half gets them from arrays, checks them, and keeps the
//! arrays alive for the call.

mod copiers;
mod copy;
mod dlpack;
mod drafts;
mod error;
mod files;
mod flow;
mod header;
mod pinned;
mod process;
mod quick;
mod ticket;
mod untraced;

#[pyo3::pymodule]
mod _native {
    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::{
        copiers::set_limits,
        copy::{Stream, device_of, download, upload},
        dlpack::{Exported, library_of, read_dlpack},
        drafts::Drafts,
        error::Error,
        files::{load, read_to_host, save, write_from_host},
        flow::{Block, Running},
        header::{make_header, read_header},
        pinned::Pinned,
        process::{check_process, ignore_other_captures},
        quick::{try_download, try_upload},
        ticket::Ticket,
        untraced::Untraced,
    };

    #[pymodule_init]
    fn init(module: &Bound<'_, PyModule>) -> PyResult<()> {
        crate::process::watch_for_forks()?;
        module.add("__version__", env!("CARGO_PKG_VERSION"))
    }
}
