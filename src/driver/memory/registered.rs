//! Pinning memory that exists already.

use std::ffi::c_void;
use std::ops::{Deref, DerefMut};
use std::{fmt, mem};

use bytemuck::Pod;

use super::PinnedSlice;
use super::pinned::pinning_advice;
use crate::driver::call::release;
use crate::driver::{Attribute, Code, Error, Gpu, Handle, Rejected, Result};
use crate::sys;

/// A `Vec` that is pinned until this is dropped. It derefs to [`PinnedSlice`].
pub struct Registered<T>(Owning<Vec<T>>);

/// A `Vec` that is pinned for the GPU to read, and never to write.
#[derive(Debug)]
pub struct RegisteredReadOnly<T>(Registered<T>);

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

impl<M> Drop for Owning<M> {
    fn drop(&mut self) {
        if !self.registration.release() {
            mem::forget(self.memory.take());
        }
    }
}

impl Gpu {
    /// `cuMemHostRegister`: pins and maps a `Vec` where it is.
    #[doc(alias = "cuMemHostRegister")]
    pub fn register<T: Pod>(&self, items: Vec<T>) -> Result<Registered<T>, Rejected<Vec<T>>> {
        Registered::new(self, items, false)
    }

    /// [`Gpu::register`] with `CU_MEMHOSTREGISTER_READ_ONLY`. It fails if its first or last page
    /// also holds memory that is registered for writing, and the other way round.
    pub fn register_read_only<T: Pod>(
        &self,
        items: Vec<T>,
    ) -> Result<RegisteredReadOnly<T>, Rejected<Vec<T>>> {
        Registered::new(self, items, true).map(RegisteredReadOnly)
    }

    /// Pins borrowed memory for as long as `work` runs.
    pub fn with_registered<T: Pod, R>(
        &self,
        items: &mut [T],
        work: impl FnOnce(&mut PinnedSlice<T>) -> Result<R>,
    ) -> Result<R> {
        // SAFETY: the borrow outlasts the registration, which `work` cannot reach to forget.
        let registration = unsafe {
            Registration::new(self, items.as_mut_ptr().cast(), size_of_val(items), false)
        }?;
        registration.end_loan(work(PinnedSlice::assume_pinned_mut(items)))
    }

    /// [`Gpu::with_registered`] for memory that may not be written, such as a mapped file.
    ///
    /// A copy from `items` through another borrow becomes DMA while it is pinned. Let it end before
    /// `work` does, or it may fault the context.
    pub fn with_registered_read_only<T: Pod, R>(
        &self,
        items: &[T],
        work: impl FnOnce(&PinnedSlice<T>) -> Result<R>,
    ) -> Result<R> {
        // SAFETY: the borrow outlasts the registration, which `work` cannot reach to forget.
        let registration =
            unsafe { Registration::new(self, items.as_ptr().cast(), size_of_val(items), true) }?;
        registration.end_loan(work(PinnedSlice::assume_pinned(items)))
    }
}

impl<T> Registered<T> {
    fn new(gpu: &Gpu, mut items: Vec<T>, read_only: bool) -> Result<Self, Rejected<Vec<T>>> {
        // SAFETY: the `Vec` is kept beside the registration, and never grows or shrinks.
        match unsafe {
            Registration::new(gpu, items.as_mut_ptr().cast(), size_of_val(&items[..]), read_only)
        } {
            Ok(registration) => Ok(Self(registration.owning(items))),
            Err(error) => Err(Rejected::new(error, Some(items))),
        }
    }

    /// `cuMemHostUnregister`: unpins the `Vec` and gives it back. An error holds it too, unless the
    /// driver keeps it registered, in which case it is leaked.
    #[doc(alias = "cuMemHostUnregister")]
    pub fn unregister(mut self) -> Result<Vec<T>, Rejected<Vec<T>>> {
        let items = self.0.memory.take().unwrap_or_default();
        match self.0.registration.end() {
            Ok(()) => Ok(items),
            Err(Refusal { error, released: true }) => Err(Rejected::new(error, Some(items))),
            Err(Refusal { error, released: false }) => {
                mem::forget(items);
                Err(Rejected::new(error, None))
            }
        }
    }
}

impl<T> RegisteredReadOnly<T> {
    /// `cuMemHostUnregister`: unpins the `Vec` and gives it back.
    pub fn unregister(self) -> Result<Vec<T>, Rejected<Vec<T>>> {
        self.0.unregister()
    }
}

impl<T> Deref for Registered<T> {
    type Target = PinnedSlice<T>;

    fn deref(&self) -> &PinnedSlice<T> {
        PinnedSlice::assume_pinned(self.0.memory.as_deref().unwrap_or_default())
    }
}

impl<T> DerefMut for Registered<T> {
    fn deref_mut(&mut self) -> &mut PinnedSlice<T> {
        PinnedSlice::assume_pinned_mut(self.0.memory.as_deref_mut().unwrap_or_default())
    }
}

impl<T> Deref for RegisteredReadOnly<T> {
    type Target = PinnedSlice<T>;

    fn deref(&self) -> &PinnedSlice<T> {
        &self.0
    }
}

impl<T> fmt::Debug for Registered<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Registered({} items at {:p})", self.len(), self.as_ptr())
    }
}
