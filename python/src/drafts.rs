//! The files of one checkpoint, which get their names only when all of them are written.

use std::io;
use std::mem;
use std::os::fd::{AsRawFd, RawFd};
use std::path::PathBuf;

use doorbell_output::{Draft, Kind, Output};
use pyo3::prelude::*;

use crate::error::from_io;

/// One that is cut short or damaged may be replaced too, so this looks only at how it starts.
const TENSORS: Kind = Kind {
    name: "a safetensors file",
    matches: |head| matches!(head, [_, _, _, _, 0, 0, 0, 0, json @ ..] if json.trim_ascii_start().starts_with(b"{")),
};
const INDEX: Kind = Kind {
    name: "an index of shards",
    matches: |head| String::from_utf8_lossy(head).contains("\"weight_map\""),
};

#[pyclass(module = "doorbell._native")]
pub struct Drafts(Vec<(Output, Draft)>);

fn failed(output: &Output) -> impl Fn(io::Error) -> PyErr {
    |cause| from_io(&cause, format!("cannot write {}: {cause}", output.name()))
}

#[pymethods]
impl Drafts {
    #[new]
    fn new() -> Self {
        Self(Vec::new())
    }

    /// Starts a file, and gives its descriptor.
    fn add(&mut self, path: PathBuf, is_index: bool) -> PyResult<RawFd> {
        let output = Output::new(path, if is_index { INDEX } else { TENSORS });
        // In a Hugging Face cache, and in a copy of one, each name is a link to a shared original.
        let draft = output.draft_over_link().map_err(failed(&output))?;
        let descriptor = draft.file().as_raw_fd();
        self.0.push((output, draft));
        Ok(descriptor)
    }

    /// It waits for the disk only where a power cut could otherwise cost an earlier checkpoint.
    fn finish(&mut self, py: Python<'_>) -> PyResult<()> {
        let all = mem::take(&mut self.0);
        py.detach(|| {
            if all.iter().any(|(output, _)| output.would_replace()) {
                all.iter().try_for_each(|(output, draft)| draft.sync().map_err(failed(output)))?;
            }
            all.into_iter().try_for_each(|(output, draft)| draft.rename().map_err(failed(&output)))
        })
    }

    /// Removes what has not been finished.
    fn discard(&mut self) {
        self.0.clear();
    }
}
