//! Host memory that the driver allocates and pins.

use std::any::Any;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::ptr::{self, NonNull};
use std::{fmt, slice};

use bytemuck::Pod;

use super::{PinnedSlice, check_aligned, size_of_items};
use crate::driver::call::release;
use crate::driver::{Gpu, Handle, Result};
use crate::sys;
use doorbell_host::available_memory;
use doorbell_host::units;

bitflags::bitflags! {
    /// The flags of `cuMemHostAlloc`. With unified addressing, which every 64-bit Linux has, the
    /// first two always apply.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct HostFlags: u32 {
        /// Every context sees it as pinned.
        const PORTABLE = sys::CU_MEMHOSTALLOC_PORTABLE;
        /// Kernels can reach it: see [`PinnedSlice::mapped`].
        const MAPPED = sys::CU_MEMHOSTALLOC_DEVICEMAP;
        /// It bypasses the CPU's caches, so the CPU may read it very slowly.
        const WRITE_COMBINED = sys::CU_MEMHOSTALLOC_WRITECOMBINED;
    }
}

/// Owned pinned memory. It derefs to [`PinnedSlice`], and through that to `[T]`.
pub struct Pinned<T> {
    start: Handle<T>,
    len: usize,
    _owner: Box<dyn Any + Send + Sync>,
    items: PhantomData<T>,
}

struct HostAllocation {
    gpu: Gpu,
    start: Handle<std::ffi::c_void>,
}

impl Gpu {
    /// `cuMemHostAlloc`: pinned, mapped memory for `len` items, with unspecified contents.
    #[doc(alias = "cuMemHostAlloc", alias = "cuMemAllocHost")]
    pub fn pinned<T: Pod>(&self, len: usize) -> Result<Pinned<T>> {
        self.pinned_with(len, HostFlags::PORTABLE | HostFlags::MAPPED)
    }

    /// [`Gpu::pinned`], holding a copy of `items`.
    pub fn pinned_from<T: Pod>(&self, items: &[T]) -> Result<Pinned<T>> {
        let mut pinned = self.pinned(items.len())?;
        pinned.copy_from_slice(items);
        Ok(pinned)
    }

    /// `cuMemHostAlloc` with a choice of flags.
    pub fn pinned_with<T: Pod>(&self, len: usize, flags: HostFlags) -> Result<Pinned<T>> {
        let bytes = size_of_items::<T>(len)?;
        if bytes == 0 {
            // SAFETY: a slice of no bytes needs only an aligned pointer.
            return Ok(unsafe { Pinned::with_owner(NonNull::dangling().as_ptr(), len, ()) });
        }
        let mut start = ptr::null_mut();
        // SAFETY: the pointer is to a local.
        unsafe { call!(self => cuMemHostAlloc(&mut start, bytes, flags.bits())) }
            .map_err(|error| error.allocating(bytes, pinning_advice))?;
        // SAFETY: it has just been allocated, and is dropped unread if it is not aligned.
        let pinned = unsafe { Pinned::from_raw(self, start.cast(), len) };
        check_aligned::<T>(start as u64).map(|()| pinned)
    }
}

pub(super) fn pinning_advice() -> Option<String> {
    let available = units::bytes(available_memory()?);
    Some(format!(
        "Pinned pages cannot be swapped, and {available} is available. Pin less, or copy with Copier."
    ))
}

impl Drop for HostAllocation {
    fn drop(&mut self) {
        // SAFETY: queued work would borrow or own the memory, so none is left.
        release(|| unsafe { call!(self.gpu => cuMemFreeHost(self.start.0)) });
    }
}

impl<T: Pod> Pinned<T> {
    /// Takes an allocation over, and frees it with `cuMemFreeHost`.
    ///
    /// # Safety
    /// `start` must come from `cuMemHostAlloc` in `gpu`'s context, be aligned, hold `len` items, and
    /// be used and freed by nothing else.
    pub unsafe fn from_raw(gpu: &Gpu, start: *mut T, len: usize) -> Self {
        // SAFETY: passed on to the caller.
        unsafe {
            Self::with_owner(
                start,
                len,
                HostAllocation { gpu: gpu.clone(), start: Handle(start.cast()) },
            )
        }
    }

    /// # Safety
    /// `owner` must keep `len` aligned items alive at `start`, for the result alone to use.
    pub(crate) unsafe fn with_owner(
        start: *mut T,
        len: usize,
        owner: impl Any + Send + Sync,
    ) -> Self {
        Self { start: Handle(start), len, _owner: Box::new(owner), items: PhantomData }
    }
}

impl<T> Pinned<T> {
    /// The host address, without borrowing the memory.
    pub fn as_raw(&self) -> *mut T {
        self.start.0
    }
}

impl<T> Deref for Pinned<T> {
    type Target = PinnedSlice<T>;

    #[inline]
    fn deref(&self) -> &PinnedSlice<T> {
        // SAFETY: it owns `len` items, and the GPU writes them only under a `&mut`.
        PinnedSlice::assume_pinned(unsafe { slice::from_raw_parts(self.start.0, self.len) })
    }
}

impl<T> DerefMut for Pinned<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut PinnedSlice<T> {
        // SAFETY: it owns `len` items, and the GPU uses them only under a borrow.
        PinnedSlice::assume_pinned_mut(unsafe { slice::from_raw_parts_mut(self.start.0, self.len) })
    }
}

impl<T> fmt::Debug for Pinned<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Pinned({} items at {:p})", self.len, self.start.0)
    }
}
