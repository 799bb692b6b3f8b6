//! Copier's tickets, on addresses.

use std::sync::{Arc, Mutex};

use doorbell::Copier;
use doorbell::driver::{self, DeviceBuffer};
use pyo3::prelude::*;

use crate::copy::{After, Piece, on_host};
use crate::process::{DroppedWithoutGil, lock, without_gil};

/// An array that the Python half keeps alive, and tells its user to leave alone, until the wait.
struct HostArray {
    address: usize,
    size: usize,
    _copier: Arc<Copier>,
}

impl AsRef<[u8]> for HostArray {
    fn as_ref(&self) -> &[u8] {
        // SAFETY: see the type.
        unsafe { &*on_host(self.address, self.size) }
    }
}

impl AsMut<[u8]> for HostArray {
    fn as_mut(&mut self) -> &mut [u8] {
        // SAFETY: see the type. Only a download calls this, and its target is writable.
        unsafe { &mut *on_host(self.address, self.size) }
    }
}

/// A copy that is queued. Both arrays must outlive it, and dropping it waits.
#[pyclass(frozen, module = "doorbell._native")]
pub struct Ticket(DroppedWithoutGil<Mutex<Option<driver::Ticket<HostArray>>>>);

#[pymethods]
impl Ticket {
    #[new]
    fn new(py: Python<'_>, after: After, piece: Piece, is_upload: bool) -> PyResult<Self> {
        let (address, on_gpu, size) = piece;
        after.run(py, |copier, stream| {
            let host = HostArray { address, size, _copier: copier.clone() };
            // SAFETY: the caller holds an array of that size there until the ticket has been waited for.
            let on_gpu = unsafe { DeviceBuffer::<u8>::borrow_raw(stream.gpu(), on_gpu, size) };
            let ticket = match is_upload {
                true => copier.upload_owned(stream, host, &on_gpu),
                false => copier.download_owned(stream, &on_gpu, host),
            }?;
            Ok(Self(DroppedWithoutGil::new(Mutex::new(Some(ticket)))))
        })
    }

    /// While another thread waits for it, it is not done.
    fn is_done(&self, py: Python<'_>) -> PyResult<bool> {
        without_gil(py, || match self.0.get().try_lock() {
            Ok(ticket) => ticket.as_ref().map_or(Ok(true), driver::Ticket::is_done),
            Err(_) => Ok(false),
        })
    }

    /// Only the first wait reports a failure.
    fn wait(&self, py: Python<'_>) -> PyResult<()> {
        without_gil(py, || {
            let mut held = lock(self.0.get());
            Ok(held.take().map_or(Ok(()), |ticket| ticket.wait().map(drop))?)
        })
    }
}
