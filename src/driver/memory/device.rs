//! Device memory. It holds only plain data and never turns into a Rust reference, so it is shared
//! by `&`: a race on it gives unspecified bytes, and nothing worse.

use std::any::Any;
use std::fmt;
use std::marker::PhantomData;
use std::ops::RangeBounds;
use std::sync::Arc;

use bytemuck::Pod;

use super::{check_aligned, size_of_items, within};
use crate::driver::call::release;
use crate::driver::{Attribute, Error, Gpu, Result, Stream};
use crate::sys::CUdeviceptr;
use doorbell_host::units;

/// A counted reference to device memory. Clones and [`parts`](DeviceBuffer::part) share the
/// allocation, which is freed with the last of them.
#[derive(Clone)]
pub struct DeviceBuffer<T> {
    gpu: Gpu,
    address: CUdeviceptr,
    len: usize,
    owner: Arc<dyn Any + Send + Sync>,
    items: PhantomData<fn() -> T>,
}

/// A borrowed range of device memory.
#[derive(Clone, Copy)]
#[doc(alias = "CUdeviceptr")]
pub struct DeviceSlice<'a, T> {
    gpu: &'a Gpu,
    address: CUdeviceptr,
    len: usize,
    items: PhantomData<fn() -> T>,
}

struct Allocation {
    gpu: Gpu,
    address: CUdeviceptr,
    /// The stream that a stream-ordered allocation is freed on.
    stream: Option<Stream>,
}

impl Gpu {
    /// `cuMemAlloc`: device memory for `len` items, with unspecified contents.
    #[doc(alias = "cuMemAlloc")]
    pub fn alloc<T: Pod>(&self, len: usize) -> Result<DeviceBuffer<T>> {
        // SAFETY: the pointer is to a local.
        self.allocate(len, None, |address, bytes| unsafe {
            call!(self => cuMemAlloc_v2(address, bytes))
        })
    }

    fn allocate<T: Pod>(
        &self,
        len: usize,
        stream: Option<&Stream>,
        allocate: impl FnOnce(&mut CUdeviceptr, usize) -> Result<()>,
    ) -> Result<DeviceBuffer<T>> {
        let (bytes, mut address) = (size_of_items::<T>(len)?, 0);
        if bytes > 0 {
            allocate(&mut address, bytes)
                .map_err(|error| error.allocating(bytes, || self.free_memory_note()))?;
        }
        let owner = Allocation { gpu: self.clone(), address, stream: stream.cloned() };
        // SAFETY: `len` items have just been allocated there, and only the owner frees them.
        Ok(unsafe { DeviceBuffer::with_owner(self, address, len, owner) })
    }

    pub(super) fn free_memory_note(&self) -> Option<String> {
        Some(format!("{} of device memory is free.", units::bytes(self.free_memory().ok()? as u64)))
    }
}

impl Stream {
    /// `cuMemAllocAsync`: device memory from the device's pool, which exists from this point in the
    /// stream on. Order any other stream after this one before it uses the memory. It goes back to
    /// the pool through this stream, so neither end waits for the GPU.
    #[doc(alias = "cuMemAllocAsync", alias = "cuMemFreeAsync")]
    pub fn alloc<T: Pod>(&self, len: usize) -> Result<DeviceBuffer<T>> {
        let gpu = self.gpu();
        gpu.driver().api().cuMemAllocAsync.get()?;
        gpu.device().require(Attribute::MEMORY_POOLS_SUPPORTED, "stream-ordered allocation")?;
        // SAFETY: the stream is alive, and the pointer is to a local.
        gpu.allocate(len, Some(self), |address, bytes| unsafe {
            call!(gpu => cuMemAllocAsync(address, bytes, self.as_raw()))
        })
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        if self.address != 0 {
            // SAFETY: queued work would hold a borrow or a count, so none is left.
            release(|| unsafe {
                match &self.stream {
                    Some(stream) => {
                        call!(self.gpu => cuMemFreeAsync(self.address, stream.as_raw()))
                    }
                    None => call!(self.gpu => cuMemFree_v2(self.address)),
                }
            });
        }
    }
}

impl<T: Pod> DeviceBuffer<T> {
    /// # Safety
    /// `owner` must keep `len` items at `address` readable and writable by `gpu`.
    pub(in crate::driver) unsafe fn with_owner(
        gpu: &Gpu,
        address: CUdeviceptr,
        len: usize,
        owner: impl Any + Send + Sync,
    ) -> Self {
        Self { gpu: gpu.clone(), address, len, owner: Arc::new(owner), items: PhantomData }
    }

    /// All of it, borrowed.
    #[inline]
    pub fn as_slice(&self) -> DeviceSlice<'_, T> {
        DeviceSlice { gpu: &self.gpu, address: self.address, len: self.len, items: PhantomData }
    }

    /// Some of it, borrowed.
    #[inline]
    pub fn slice(&self, range: impl RangeBounds<usize>) -> Result<DeviceSlice<'_, T>> {
        self.as_slice().slice(range)
    }

    /// Some of it, as a counted reference of its own, for tickets and graphs.
    pub fn part(&self, range: impl RangeBounds<usize>) -> Result<Self> {
        Ok(self.share(self.slice(range)?))
    }

    /// The same memory as items of another type, if its size and alignment fit them.
    pub fn cast<U: Pod>(&self) -> Result<DeviceBuffer<U>> {
        Ok(self.share(self.as_slice().cast()?))
    }

    pub(crate) fn as_bytes(&self) -> DeviceBuffer<u8> {
        self.share(self.as_slice().as_bytes())
    }

    fn share<U>(
        &self,
        DeviceSlice { address, len, items, .. }: DeviceSlice<'_, U>,
    ) -> DeviceBuffer<U> {
        DeviceBuffer { gpu: self.gpu.clone(), address, len, owner: self.owner.clone(), items }
    }

    /// The number of items.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether it has no items.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The GPU that it is on.
    pub fn gpu(&self) -> &Gpu {
        &self.gpu
    }

    /// The device address.
    pub fn as_raw(&self) -> CUdeviceptr {
        self.address
    }

    /// Takes an allocation over, and frees it with `cuMemFree`.
    ///
    /// # Safety
    /// `address` must come from `cuMemAlloc` in `gpu`'s context, hold `len` items, and be freed by
    /// nothing else.
    pub unsafe fn from_raw(gpu: &Gpu, address: CUdeviceptr, len: usize) -> Self {
        let owner = Allocation { gpu: gpu.clone(), address, stream: None };
        // SAFETY: passed on to the caller.
        unsafe { Self::with_owner(gpu, address, len, owner) }
    }

    /// Uses another library's memory where a buffer is needed, as by a ticket. It frees nothing.
    ///
    /// # Safety
    /// `address` must hold `len` items in `gpu`'s context, and outlive the result, its clones, its
    /// parts, and all work that they are given to.
    pub unsafe fn borrow_raw(gpu: &Gpu, address: CUdeviceptr, len: usize) -> Self {
        // SAFETY: passed on to the caller.
        unsafe { Self::with_owner(gpu, address, len, ()) }
    }
}

impl<'a, T: Pod> DeviceSlice<'a, T> {
    /// Some of it.
    #[inline]
    pub fn slice(self, range: impl RangeBounds<usize>) -> Result<Self> {
        let range = within(range, self.len)?;
        Ok(Self {
            address: self.address + (range.start * size_of::<T>()) as u64,
            len: range.len(),
            ..self
        })
    }

    /// The same memory as items of another type, if its size and alignment fit them.
    pub fn cast<U: Pod>(self) -> Result<DeviceSlice<'a, U>> {
        check_aligned::<U>(self.address)?;
        let (size, item) = (self.size(), size_of::<U>());
        if size.checked_rem(item) != Some(0) {
            return Err(Error::Invalid(format!(
                "{size} bytes are no whole number of {item}-byte items"
            )));
        }
        Ok(DeviceSlice {
            gpu: self.gpu,
            address: self.address,
            len: size / item,
            items: PhantomData,
        })
    }

    pub(crate) fn as_bytes(self) -> DeviceSlice<'a, u8> {
        DeviceSlice { gpu: self.gpu, address: self.address, len: self.size(), items: PhantomData }
    }

    /// Itself, if it is on `gpu`.
    #[inline]
    pub(in crate::driver) fn on(self, gpu: &Gpu) -> Result<Self> {
        gpu.check_owns(self.gpu, "device memory").map(|()| self)
    }

    /// The same memory for as long as `gpu` is borrowed, if it is on that GPU.
    ///
    /// # Safety
    /// Something else must keep it allocated for that long.
    pub(crate) unsafe fn outlive(self, gpu: &Gpu) -> Result<DeviceSlice<'_, T>> {
        gpu.check_owns(self.gpu, "device memory")?;
        Ok(DeviceSlice { gpu, address: self.address, len: self.len, items: PhantomData })
    }

    pub(crate) fn check_apart(self, other: DeviceSlice<'_, T>) -> Result<()> {
        let end = |slice: DeviceSlice<'_, T>| slice.address + slice.size() as u64;
        if self.address.max(other.address) < end(self).min(end(other)) {
            return Err(Error::Invalid("the source and the destination overlap".into()));
        }
        Ok(())
    }

    /// The number of items.
    #[inline]
    pub fn len(self) -> usize {
        self.len
    }

    /// Whether it has no items.
    pub fn is_empty(self) -> bool {
        self.len == 0
    }

    #[inline]
    pub(crate) fn size(self) -> usize {
        self.len * size_of::<T>()
    }

    /// The GPU that it is on.
    #[inline]
    pub fn gpu(self) -> &'a Gpu {
        self.gpu
    }

    /// The device address.
    #[inline]
    pub fn as_raw(self) -> CUdeviceptr {
        self.address
    }

    /// Uses another library's memory.
    ///
    /// # Safety
    /// `gpu` must be able to read and write `len` items at `address` for all of `'a`, and no Rust
    /// reference may point into them meanwhile.
    #[inline]
    pub unsafe fn borrow_raw(gpu: &'a Gpu, address: CUdeviceptr, len: usize) -> Self {
        Self { gpu, address, len, items: PhantomData }
    }
}

impl<'a, 'b: 'a, T: Pod> From<&'b DeviceBuffer<T>> for DeviceSlice<'a, T> {
    #[inline]
    fn from(buffer: &'b DeviceBuffer<T>) -> Self {
        buffer.as_slice()
    }
}

impl<T> fmt::Debug for DeviceSlice<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "DeviceSlice({} items at {:#x})", self.len, self.address)
    }
}

impl<T> fmt::Debug for DeviceBuffer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "DeviceBuffer({} items at {:#x})", self.len, self.address)
    }
}
