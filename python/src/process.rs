//! What the whole process shares, and keeping a forked child away from it.
//!
//! A child inherits every lock as it was, without the thread that would release it. So locks are
//! taken, and the driver is called, only inside [`without_gil`], which a child cannot enter.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use doorbell::Gpu;
use doorbell::driver::{Code, Driver};
use pyo3::prelude::*;

use crate::error::exception;

static USED: AtomicBool = AtomicBool::new(false);
static FORKED_AFTER_USE: AtomicBool = AtomicBool::new(false);

pub fn watch_for_forks() -> std::io::Result<()> {
    extern "C" fn in_child() {
        FORKED_AFTER_USE.store(USED.load(SeqCst), SeqCst);
    }
    // SAFETY: the handler only touches atomics, which is allowed after a fork.
    match unsafe { libc::pthread_atfork(None, None, Some(in_child)) } {
        0 => Ok(()),
        errno => Err(std::io::Error::from_raw_os_error(errno)),
    }
}

pub fn is_used() -> bool {
    USED.load(SeqCst)
}

pub fn is_forked() -> bool {
    FORKED_AFTER_USE.load(SeqCst)
}

/// Raises in the child of a process that had used the GPU.
#[pyfunction]
pub fn check_process() -> PyResult<()> {
    match is_forked() {
        true => Err(crate::error::Error::new_err(
            "CUDA cannot be used in a forked child. Use multiprocessing's 'spawn' or 'forkserver' \
             method, or fork before the first use of the GPU.",
        )),
        false => Ok(()),
    }
}

pub fn without_gil<T: Send>(
    py: Python<'_>,
    work: impl FnOnce() -> doorbell::Result<T> + Send,
) -> PyResult<T> {
    check_process()?;
    USED.store(true, SeqCst);
    py.detach(work).map_err(exception)
}

/// Owns something whose `Drop` may wait for the GPU, or for a thread that needs the GIL.
pub struct DroppedWithoutGil<T: Send>(Option<T>);

impl<T: Send> DroppedWithoutGil<T> {
    pub fn new(value: T) -> Self {
        Self(Some(value))
    }

    pub fn get(&self) -> &T {
        self.0.as_ref().expect("only `drop` takes it")
    }
}

impl<T: Send> Drop for DroppedWithoutGil<T> {
    fn drop(&mut self) {
        let value = self.0.take();
        if is_forked() {
            // The child never had these mappings, and may have put others at their addresses.
            std::mem::forget(value);
        } else {
            Python::try_attach(|py| py.detach(|| drop(value)));
        }
    }
}

/// Memory that Python has been shown, which a framework's queued work on any GPU may still use
/// after the last array over it has gone. Dropping it waits for them all, and leaks it if that
/// proves nothing.
pub struct Shown<T>(Option<T>);

impl<T> Shown<T> {
    pub fn new(memory: T) -> Self {
        Self(Some(memory))
    }

    /// A device that no library has opened has no work, and is left closed.
    fn wait_for_every_gpu() -> doorbell::Result<()> {
        let Some(driver) = DRIVER.get() else { return Ok(()) };
        (0..driver.device_count()?).try_for_each(|ordinal| {
            let device = driver.device(ordinal)?;
            match device.is_open()?.then(|| device.open()?.wait()) {
                Some(Err(error)) if !error.code().is_some_and(Code::is_sticky) => Err(error),
                _ => Ok(()),
            }
        })
    }
}

impl<T> Drop for Shown<T> {
    fn drop(&mut self) {
        if Self::wait_for_every_gpu().is_err() {
            std::mem::forget(self.0.take());
        }
    }
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

static DRIVER: OnceLock<Driver> = OnceLock::new();

/// Opened at its first use, and kept until the process ends.
pub fn gpu(device: usize) -> doorbell::Result<&'static Gpu> {
    static GPUS: Mutex<BTreeMap<usize, &'static Gpu>> = Mutex::new(BTreeMap::new());
    let mut open = lock(&GPUS);
    if let Some(&found) = open.get(&device) {
        return Ok(found);
    }
    let gpu = Gpu::open(device)?;
    let _ = DRIVER.set(gpu.driver().clone());
    Ok(*open.entry(device).or_insert(Box::leak(Box::new(gpu))))
}

/// Lets this thread allocate and wait while another captures a graph, which would else be spoilt.
#[pyfunction]
pub fn ignore_other_captures(py: Python<'_>, device: usize) -> PyResult<()> {
    without_gil(py, || {
        let mut mode = doorbell::sys::CU_STREAM_CAPTURE_MODE_RELAXED;
        let exchange = gpu(device)?.driver().api().cuThreadExchangeStreamCaptureMode.get()?;
        // SAFETY: the pointer is to a local.
        Code::from_raw(unsafe { exchange(&mut mode) }).check("cuThreadExchangeStreamCaptureMode")
    })
}
