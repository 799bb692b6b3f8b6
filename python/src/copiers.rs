//! Each GPU's Copier, and the limits that it is made with.

use std::collections::BTreeMap;
use std::mem;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use doorbell::Copier;
use doorbell::transfer::CopierOptions;
use pyo3::prelude::*;

use crate::process::{gpu, is_used, lock, without_gil};

static COPIERS: Mutex<BTreeMap<usize, Arc<Copier>>> = Mutex::new(BTreeMap::new());
/// Zero is the library's default. They need no lock, so setting them is not a use of the GPU.
static THREADS: AtomicUsize = AtomicUsize::new(0);
static PINNED_BYTES: AtomicUsize = AtomicUsize::new(0);

pub fn copier(device: usize) -> doorbell::Result<Arc<Copier>> {
    let mut made = lock(&COPIERS);
    if let Some(found) = made.get(&device) {
        return Ok(found.clone());
    }
    let mut options = CopierOptions::default();
    if let threads @ 1.. = THREADS.load(SeqCst) {
        options = options.threads(threads);
    }
    if let bytes @ 1.. = PINNED_BYTES.load(SeqCst) {
        options = options.pinned_bytes(bytes);
    }
    let new = Arc::new(Copier::with_options(gpu(device)?, options)?);
    Ok(made.entry(device).or_insert(new).clone())
}

/// Copies that are under way keep their Copier, and the last of them frees it.
#[pyfunction]
pub fn set_limits(py: Python<'_>, threads: usize, pinned_bytes: usize) -> PyResult<()> {
    THREADS.store(threads, SeqCst);
    PINNED_BYTES.store(pinned_bytes, SeqCst);
    if !is_used() {
        return Ok(());
    }
    without_gil(py, || {
        // Freeing waits for the GPU, so it comes after the lock has gone.
        let old = mem::take(&mut *lock(&COPIERS));
        drop(old);
        Ok(())
    })
}
