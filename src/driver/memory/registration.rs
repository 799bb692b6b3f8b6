//! Keeping a range of ordinary memory pinned.

use std::ffi::c_void;
use std::mem;

use super::pinned::pinning_advice;
use crate::driver::call::release;
use crate::driver::{Attribute, Code, Error, Gpu, Handle, Rejected, Result};
use crate::sys;

/// Keeps a range pinned, without owning it.
#[derive(Debug)]
pub(crate) struct Registration {
    gpu: Gpu,
    /// Null if the range is empty or has been released.
    start: Handle<c_void>,
}

/// Memory and its registration. Memory that stays registered is leaked, because the driver would
/// take whatever came to its addresses next for the old pages. That covers a forked child too,
/// which may have mapped something else there.
pub(crate) struct Owning<M> {
    registration: Registration,
    /// `None` once it is given back.
    memory: Option<M>,
}

/// A failure to unregister, and whether a later try succeeded.
struct Refusal {
    error: Error,
    released: bool,
}

impl Registration {
    /// # Safety
    /// The range must stay mapped, and be writable unless `read_only`, until the result is dropped.
    pub(crate) unsafe fn new(
        gpu: &Gpu,
        start: *const c_void,
        bytes: usize,
        read_only: bool,
    ) -> Result<Self> {
        let mut flags = sys::CU_MEMHOSTREGISTER_PORTABLE | sys::CU_MEMHOSTREGISTER_DEVICEMAP;
        gpu.device().require(Attribute::HOST_REGISTER_SUPPORTED, "registering host memory")?;
        if read_only {
            gpu.device().require(
                Attribute::READ_ONLY_HOST_REGISTER_SUPPORTED,
                "registering read-only memory",
            )?;
            flags |= sys::CU_MEMHOSTREGISTER_READ_ONLY;
        }
        if bytes == 0 {
            return Ok(Self { gpu: gpu.clone(), start: Handle::null() });
        }
        // SAFETY: passed on to the caller.
        unsafe { call!(gpu => cuMemHostRegister_v2(start.cast_mut(), bytes, flags)) }
            .map_err(|error| match error.allocating(bytes, pinning_advice) {
                error if error.code() == Some(Code::INVALID_VALUE) => error.advise(
                    "Read-only and writable registrations cannot share a page, as neighbours on the heap may, \
                     and memory that the CPU may not write must be registered read-only.",
                ),
                error => error,
            })?;
        Ok(Self { gpu: gpu.clone(), start: Handle(start.cast_mut()) })
    }

    fn unregister(&self) -> Result<()> {
        if self.start.0.is_null() {
            return Ok(());
        }
        // SAFETY: queued work would borrow or own the memory, so none is left.
        unsafe { call!(self.gpu => cuMemHostUnregister(self.start.0)) }
    }

    /// Ends it for good, and gives whether the driver has let go of the range.
    fn release(&mut self) -> bool {
        let released = release(|| self.unregister());
        self.start = Handle::null();
        released
    }

    /// [`Registration::release`], with the first try's failure too.
    fn end(&mut self) -> Result<(), Refusal> {
        match self.unregister() {
            Ok(()) => {
                self.start = Handle::null();
                Ok(())
            }
            Err(error) => Err(Refusal { released: self.release(), error }),
        }
    }

    /// Ends a loan of memory, which cannot be leaked. That it stays registered matters more to the
    /// caller than how the work ended.
    pub(crate) fn end_loan<R>(mut self, outcome: Result<R>) -> Result<R> {
        match self.end() {
            Ok(()) => outcome,
            Err(Refusal { released: true, error }) => outcome.and(Err(error)),
            Err(Refusal { released: false, error }) => Err(error.advise(
                "The memory is still registered, so do not free it: a copy from whatever came to \
                 its addresses next would read the old pages.",
            )),
        }
    }

    /// Takes over what keeps the range mapped.
    pub(crate) fn owning<M>(self, memory: M) -> Owning<M> {
        Owning { registration: self, memory: Some(memory) }
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        self.release();
    }
}

impl<M> Owning<M> {
    /// Unregisters, and gives the memory back as `unwrap` makes it, unless it stays registered.
    pub(super) fn end<O>(mut self, unwrap: impl FnOnce(M) -> O) -> Result<O, Rejected<O>> {
        let memory = self.memory.take().expect("only `end` and `drop` take the memory");
        match self.registration.end() {
            Ok(()) => Ok(unwrap(memory)),
            Err(Refusal { error, released: true }) => {
                Err(Rejected::new(error, Some(unwrap(memory))))
            }
            Err(Refusal { error, released: false }) => {
                mem::forget(memory);
                Err(Rejected::new(error, None))
            }
        }
    }
}

impl<M> Drop for Owning<M> {
    fn drop(&mut self) {
        if !self.registration.release() {
            mem::forget(self.memory.take());
        }
    }
}
