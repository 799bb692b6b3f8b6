//! Starting a flow, and waiting for it.

use std::sync::{PoisonError, RwLock};
use std::time::Duration;

use doorbell::flow::{self, Flow};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::Block;
use super::callback::Raised;
use crate::error::{Error, exception, from_io};
use crate::process::{DroppedWithoutGil, gpu, without_gil};

/// A block's index, and one of its ports.
type End = (usize, usize);
/// A block's name, items, bytes, calls, busy seconds and unread items.
type Row = (String, u64, u64, u64, f64, u64);

#[pyclass(frozen, module = "doorbell._native")]
pub struct Running(DroppedWithoutGil<RwLock<Option<flow::Running>>>);

#[pymethods]
impl Running {
    /// Each block comes with its name, unless it keeps its own, and its limit in steps.
    #[new]
    fn new(
        py: Python<'_>,
        device: usize,
        blocks: Vec<(Bound<'_, Block>, Option<String>, u64)>,
        connections: Vec<(End, End)>,
        piece_size: Option<usize>,
        ring_size: Option<usize>,
    ) -> PyResult<Self> {
        let (mut flow, mut ids) = (Flow::new(), Vec::new());
        for (block, name, limit) in blocks {
            let block = block.get().take()?.take(limit);
            ids.push(flow.add(name.into_iter().fold(block, flow::Block::named)));
        }
        for ((from, output), (to, input)) in connections {
            flow.connect(ids[from].output(output), ids[to].input(input));
        }
        if let Some(bytes) = piece_size {
            flow.piece_size(bytes);
        }
        if let Some(bytes) = ring_size {
            flow.ring_size(bytes);
        }
        flow.check().map_err(|error| failure(py, error))?;
        let started = without_gil(py, || Ok(flow.start(gpu(device)?)))?;
        let running = started.map_err(|error| failure(py, error))?;
        Ok(Self(DroppedWithoutGil::new(RwLock::new(Some(running)))))
    }

    fn stop(&self, py: Python<'_>) -> PyResult<()> {
        self.with(py, flow::Running::stop).map(drop)
    }

    fn cancel(&self, py: Python<'_>) -> PyResult<()> {
        self.with(py, flow::Running::cancel).map(drop)
    }

    fn ends_within(&self, py: Python<'_>, milliseconds: u64) -> PyResult<bool> {
        let timeout = Duration::from_millis(milliseconds);
        Ok(self.with(py, |running| running.wait_timeout(timeout))?.unwrap_or(true))
    }

    /// The seconds that it took and each block's figures. It can be called once.
    fn finish(&self, py: Python<'_>) -> PyResult<(f64, Vec<Row>)> {
        let outcome = without_gil(py, || {
            let running = self.0.get().write().unwrap_or_else(PoisonError::into_inner).take();
            Ok(running.map(flow::Running::wait))
        })?;
        let outcome = outcome.ok_or_else(|| Error::new_err("the flow has been waited for"))?;
        let report = outcome.map_err(|error| failure(py, error))?;
        let rows = report.blocks.into_iter().map(|block| {
            (
                block.name,
                block.items,
                block.bytes,
                block.calls,
                block.busy.as_secs_f64(),
                block.unread,
            )
        });
        Ok((report.elapsed.as_secs_f64(), rows.collect()))
    }
}

impl Running {
    fn with<T: Send>(
        &self,
        py: Python<'_>,
        action: impl FnOnce(&flow::Running) -> T + Send,
    ) -> PyResult<Option<T>> {
        without_gil(py, || {
            Ok(self.0.get().read().unwrap_or_else(PoisonError::into_inner).as_ref().map(action))
        })
    }
}

/// A block's own exception comes back as it was raised, with its traceback.
fn failure(py: Python<'_>, error: flow::Error) -> PyErr {
    let text = error.to_string();
    match error {
        flow::Error::Refused { .. } => PyValueError::new_err(text),
        flow::Error::Gpu(error) => exception(error),
        flow::Error::Failed { block, mut cause, .. } => {
            if let Some(raised) = cause.downcast_mut::<Raised>().and_then(Raised::take) {
                // Python has notes from 3.11 on.
                let note = format!("in the flow's block {block:?}");
                let _ = raised.value(py).call_method1("add_note", (note,));
                return raised;
            }
            match cause.downcast_ref() {
                Some(cause) => from_io(cause, text),
                None => Error::new_err(text),
            }
        }
        _ => Error::new_err(text),
    }
}
