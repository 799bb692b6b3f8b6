//! Zero-copy: host memory that kernels reach across the link.

use std::sync::atomic::{AtomicU32, Ordering};

use bytemuck::Pod;

use super::{DeviceSlice, Pinned, PinnedSlice};
use crate::driver::{Gpu, Result};
use crate::sys::CUdeviceptr;

/// Host memory for a kernel to read. It is a [`KernelArg`](crate::driver::KernelArg).
#[derive(Clone, Copy, Debug)]
pub struct Mapped<'a, T>(pub(crate) DeviceSlice<'a, T>);

/// Host memory for kernels to read and write, which also serves wherever a [`DeviceSlice`] does.
/// The CPU cannot touch it while any copy of this lives.
#[derive(Clone, Copy, Debug)]
pub struct MappedMut<'a, T>(pub(crate) DeviceSlice<'a, T>);

impl<T: Pod> PinnedSlice<T> {
    /// `cuMemHostGetDevicePointer`: this memory as `gpu`'s kernels see it.
    #[doc(alias = "cuMemHostGetDevicePointer")]
    pub fn mapped<'a>(&'a self, gpu: &'a Gpu) -> Result<Mapped<'a, T>> {
        let mut address = 0;
        if size_of_val(self) > 0 {
            // SAFETY: the pointer is to a local, and the driver refuses memory that is not mapped.
            unsafe {
                call!(gpu => cuMemHostGetDevicePointer_v2(&mut address, self.as_ptr().cast_mut().cast(), 0))
            }?;
        }
        // SAFETY: it is borrowed for `'a`, and `Mapped` lets only a kernel at it, to read.
        Ok(Mapped(unsafe { DeviceSlice::borrow_raw(gpu, address, self.len()) }))
    }

    /// [`PinnedSlice::mapped`] for writing.
    pub fn mapped_mut<'a>(&'a mut self, gpu: &'a Gpu) -> Result<MappedMut<'a, T>> {
        Ok(MappedMut(self.mapped(gpu)?.0))
    }
}

impl<T: Pod> Mapped<'_, T> {
    /// The device address.
    pub fn as_raw(self) -> CUdeviceptr {
        self.0.as_raw()
    }
}

impl<T: Pod> MappedMut<'_, T> {
    /// The device address.
    pub fn as_raw(self) -> CUdeviceptr {
        self.0.as_raw()
    }
}

impl<'a, 'b: 'a, T> From<MappedMut<'b, T>> for DeviceSlice<'a, T> {
    #[inline]
    fn from(mapped: MappedMut<'b, T>) -> Self {
        mapped.0
    }
}

/// One word of mapped memory that the CPU and the GPU may use at the same time, for
/// [`Queue::write_value`](crate::driver::Queue::write_value),
/// [`Queue::wait_value`](crate::driver::Queue::wait_value) or a kernel's `volatile unsigned *`.
///
/// It has only loads and stores, because older Jetsons have no atomic updates on pinned memory.
#[derive(Debug)]
pub struct Signal {
    gpu: Gpu,
    word: Pinned<u32>,
    address: CUdeviceptr,
}

impl Gpu {
    /// A signal that starts at zero.
    pub fn signal(&self) -> Result<Signal> {
        let word = self.pinned_from(&[0])?;
        Ok(Signal { gpu: self.clone(), address: word.mapped(self)?.as_raw(), word })
    }
}

impl Signal {
    /// Reads the word, with acquire ordering.
    #[inline]
    pub fn load(&self) -> u32 {
        self.atomic().load(Ordering::Acquire)
    }

    /// Writes the word, with release ordering.
    #[inline]
    pub fn store(&self, value: u32) {
        self.atomic().store(value, Ordering::Release);
    }

    #[inline]
    fn atomic(&self) -> &AtomicU32 {
        // SAFETY: the word is ours and aligned, and the CPU reaches it in no other way.
        unsafe { AtomicU32::from_ptr(self.word.as_raw()) }
    }

    #[inline]
    pub(crate) fn address_on(&self, gpu: &Gpu) -> Result<CUdeviceptr> {
        gpu.check_owns(&self.gpu, "signal").map(|()| self.address)
    }

    /// The device address.
    pub fn as_raw(&self) -> CUdeviceptr {
        self.address
    }
}
