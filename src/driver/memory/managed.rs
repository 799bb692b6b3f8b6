//! Managed memory: one address for both processors, with pages that move to whichever touches them.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::{fmt, slice};

use bytemuck::Pod;

use super::{DeviceBuffer, DeviceSlice, check_aligned, size_of_items};
use crate::driver::stream::{Settled, abort};
use crate::driver::{Attribute, Error, Gpu, Queue, Result, Stream};
use crate::sys::{self, CUdeviceptr};

/// Owned managed memory. It derefs to `[T]`, and
/// [`Scope::managed`](crate::driver::Scope::managed) lends it to the GPU.
pub struct Managed<T> {
    /// Never handed out, except as a slice under a `&mut`.
    buffer: DeviceBuffer<T>,
    attachment: Option<Attachment>,
    items: PhantomData<T>,
}

/// Managed memory that a ticket or a graph owns. It derefs to `[T]`, until [`Queue::managed`] lends
/// it to the GPU.
#[derive(Debug)]
pub struct ManagedMut<'a, T>(pub(in crate::driver) &'a mut Managed<T>);

/// Without concurrent managed access, the CPU faults on managed memory while any kernel runs,
/// unless that memory is attached to the host. So it is attached to the device only for a loan, and
/// to the host again when the scope ends, or else before the CPU next sees it.
#[derive(Debug)]
pub(crate) struct Attachment {
    stream: Stream,
    address: CUdeviceptr,
    is_on_device: AtomicBool,
}

/// One of the two places where managed memory can be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Location {
    /// Host memory.
    Host,
    /// The memory of the GPU that it was allocated for.
    Device,
}

/// A hint on how managed memory will be used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Advice {
    /// Whether a reader gets a copy of a page, where it would take the page away.
    ReadMostly(bool),
    /// Where pages should stay, if anywhere.
    PreferredLocation(Option<Location>),
    /// Whether a processor keeps the pages mapped wherever they are, so that it takes no faults.
    AccessedBy(Location, bool),
}

impl Location {
    pub(crate) fn device(self, gpu: &Gpu) -> sys::CUdevice {
        match self {
            Self::Host => sys::CU_DEVICE_CPU,
            Self::Device => gpu.device().as_raw(),
        }
    }
}

impl Gpu {
    /// `cuMemAllocManaged`: managed memory for `len` items, with unspecified contents.
    #[doc(alias = "cuMemAllocManaged")]
    pub fn managed<T: Pod>(&self, len: usize) -> Result<Managed<T>> {
        self.device().require(Attribute::MANAGED_MEMORY, "managed memory")?;
        let (bytes, mut address) = (size_of_items::<T>(len)?, 0);
        let stream = self.attaching_stream()?.filter(|_| bytes > 0);
        if bytes > 0 {
            let flags =
                if stream.is_some() { sys::CU_MEM_ATTACH_HOST } else { sys::CU_MEM_ATTACH_GLOBAL };
            // SAFETY: the pointer is to a local.
            unsafe { call!(self => cuMemAllocManaged(&mut address, bytes, flags)) }
                .map_err(|error| error.allocating(bytes, || self.free_memory_note()))?;
        }
        // SAFETY: it has just been allocated, and cuMemFree frees managed memory too.
        let managed = unsafe { Managed::new(self, address, len, stream) };
        check_aligned::<T>(address).map(|()| managed)
    }

    fn attaching_stream(&self) -> Result<Option<Stream>> {
        let concurrent = self.device().has(Attribute::CONCURRENT_MANAGED_ACCESS)?;
        (!concurrent).then(|| self.stream()).transpose()
    }
}

impl<T: Pod> Managed<T> {
    unsafe fn new(gpu: &Gpu, address: CUdeviceptr, len: usize, stream: Option<Stream>) -> Self {
        // SAFETY: passed on to the caller.
        let buffer = unsafe { DeviceBuffer::from_raw(gpu, address, len) };
        Self {
            buffer,
            attachment: stream.map(|stream| Attachment {
                stream,
                address,
                is_on_device: false.into(),
            }),
            items: PhantomData,
        }
    }

    /// `cuMemAdvise`: tells the driver how all of it will be used.
    #[doc(alias = "cuMemAdvise")]
    pub fn advise(&self, advice: Advice) -> Result<()> {
        let (slice, gpu) = (self.buffer.as_slice(), self.buffer.gpu());
        gpu.device().require(Attribute::CONCURRENT_MANAGED_ACCESS, "advice on managed memory")?;
        let (advice, location) = match advice {
            Advice::ReadMostly(true) => (sys::CU_MEM_ADVISE_SET_READ_MOSTLY, Location::Device),
            Advice::ReadMostly(false) => (sys::CU_MEM_ADVISE_UNSET_READ_MOSTLY, Location::Device),
            Advice::PreferredLocation(Some(place)) => {
                (sys::CU_MEM_ADVISE_SET_PREFERRED_LOCATION, place)
            }
            Advice::PreferredLocation(None) => {
                (sys::CU_MEM_ADVISE_UNSET_PREFERRED_LOCATION, Location::Device)
            }
            Advice::AccessedBy(user, true) => (sys::CU_MEM_ADVISE_SET_ACCESSED_BY, user),
            Advice::AccessedBy(user, false) => (sys::CU_MEM_ADVISE_UNSET_ACCESSED_BY, user),
        };
        if slice.size() == 0 {
            return Ok(());
        }
        // SAFETY: the range is ours, and advice changes no byte of it.
        unsafe {
            call!(gpu => cuMemAdvise(slice.as_raw(), slice.size(), advice, location.device(gpu)))
        }
    }

    pub(crate) fn for_device(&mut self) -> (DeviceSlice<'_, T>, Option<&Attachment>) {
        (self.buffer.as_slice(), self.attachment.as_ref())
    }

    /// Where the CPU may use the items. The GPU must have finished with them.
    fn start(&self) -> *mut T {
        if let Some(attachment) =
            self.attachment.as_ref().filter(|it| it.is_on_device.load(Acquire))
        {
            // It has come back all the same, or the process has ended.
            let _ = attachment.to_host();
        }
        NonNull::new(self.as_raw() as *mut T).unwrap_or(NonNull::dangling()).as_ptr()
    }

    /// The address, on both processors.
    pub fn as_raw(&self) -> CUdeviceptr {
        self.buffer.as_raw()
    }

    /// Takes an allocation over, and frees it with `cuMemFree`. On an error it is not taken.
    ///
    /// # Safety
    /// `address` must come from `cuMemAllocManaged` in `gpu`'s context, be aligned, hold `len` items,
    /// and be used and freed by nothing else. Without concurrent managed access it must be attached
    /// to the host.
    pub unsafe fn from_raw(gpu: &Gpu, address: CUdeviceptr, len: usize) -> Result<Self> {
        // SAFETY: passed on to the caller.
        Ok(unsafe { Self::new(gpu, address, len, gpu.attaching_stream()?) })
    }
}

impl<'q> Queue<'q> {
    /// Lends managed memory that a ticket or a graph owns to the GPU. The result serves wherever
    /// device memory does. Only a device with concurrent managed access can record it in a graph;
    /// on others, lend it to each replay by [`Queue::replay_with`].
    pub fn managed<T: Pod>(self, memory: ManagedMut<'q, T>) -> Result<DeviceSlice<'q, T>> {
        let (slice, attachment) = memory.0.for_device();
        self.gpu().check_owns(slice.gpu(), "managed memory")?;
        if attachment.is_some() && self.is_capturing() {
            return Err(Error::NotOnDevice("managed memory in a graph's recording"));
        }
        attachment.map_or(Ok(()), Attachment::to_device).map(|()| slice)
    }
}

impl Attachment {
    #[doc(alias = "cuStreamAttachMemAsync")]
    fn attach(&self, flags: u32) -> Result<()> {
        // SAFETY: the allocation is alive, and a length of zero means all of it.
        unsafe {
            call!(self.stream.gpu() => cuStreamAttachMemAsync(self.stream.as_raw(), self.address, 0, flags))
        }?;
        // After a wait that merely failed, the memory could be freed with this still queued.
        match self.stream.settle() {
            Settled::Quiet(result) => result,
            Settled::Unknown(error) => Err(error),
        }
    }

    pub(crate) fn to_device(&self) -> Result<()> {
        self.is_on_device.store(true, Release);
        self.attach(sys::CU_MEM_ATTACH_GLOBAL)
    }

    pub(crate) fn to_host(&self) -> Result<()> {
        let first_try = self.attach(sys::CU_MEM_ATTACH_HOST).inspect_err(|_| {
            match self.attach(sys::CU_MEM_ATTACH_HOST) {
                Err(error) if !error.is_sticky() && !matches!(error, Error::Forked) => {
                    abort("managed memory cannot be given back to the CPU", &error)
                }
                _ => {}
            }
        });
        self.is_on_device.store(false, Release);
        first_try
    }
}

impl<T: Pod> Deref for Managed<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: it owns the items, and the GPU has them only under a `&mut`.
        unsafe { slice::from_raw_parts(self.start(), self.buffer.len()) }
    }
}

impl<T: Pod> DerefMut for Managed<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as for `deref`.
        unsafe { slice::from_raw_parts_mut(self.start(), self.buffer.len()) }
    }
}

impl<T: Pod> Deref for ManagedMut<'_, T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        self.0
    }
}

impl<T: Pod> DerefMut for ManagedMut<'_, T> {
    fn deref_mut(&mut self) -> &mut [T] {
        self.0
    }
}

impl<T> fmt::Debug for Managed<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Managed").field(&self.buffer).finish()
    }
}
