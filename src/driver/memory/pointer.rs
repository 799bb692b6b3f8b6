//! Asking the driver what is at an address.

use std::ops::Range;

use crate::driver::{Gpu, Result};
use crate::sys::{self, CUdeviceptr};

/// What the driver knows of an address: see [`Gpu::pointer_attributes`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PointerAttributes {
    /// Whether it is pinned host memory, and not device or managed memory.
    pub pinned: bool,
    /// The ordinal of the device that it was allocated or registered with.
    pub device: Option<usize>,
    /// Where this GPU's kernels see it, if they do.
    pub device_address: Option<CUdeviceptr>,
    /// The allocation, registration or reservation that it is in.
    pub range: Range<u64>,
}

impl Gpu {
    /// `cuPointerGetAttributes`: what is at a host or device address, whichever library made it.
    /// `None` for ordinary memory, and for any other address that the driver does not know.
    #[doc(alias = "cuPointerGetAttributes")]
    pub fn pointer_attributes(&self, address: u64) -> Result<Option<PointerAttributes>> {
        let (mut kind, mut ordinal, mut mapped, mut start, mut size) =
            (0u32, -1i32, 0u64, 0u64, 0usize);
        let pairs = [
            (sys::CU_POINTER_ATTRIBUTE_MEMORY_TYPE, (&raw mut kind).cast()),
            (sys::CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, (&raw mut ordinal).cast()),
            (sys::CU_POINTER_ATTRIBUTE_DEVICE_POINTER, (&raw mut mapped).cast()),
            (sys::CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, (&raw mut start).cast()),
            (sys::CU_POINTER_ATTRIBUTE_RANGE_SIZE, (&raw mut size).cast()),
        ];
        let (mut asked, mut answers) = (pairs.map(|pair| pair.0), pairs.map(|pair| pair.1));
        // SAFETY: each answer has its attribute's type. An unknown address is no error.
        unsafe {
            call!(self => cuPointerGetAttributes(pairs.len() as u32, asked.as_mut_ptr(), answers.as_mut_ptr(), address))
        }?;
        // Where the two processors' addresses differ, the range may be given in either's.
        let mut offsets = [address, mapped].into_iter().map(|inside| inside.wrapping_sub(start));
        let range = offsets
            .find(|&offset| offset < size as u64)
            .map_or(address..address, |offset| address - offset..address - offset + size as u64);
        Ok((kind != 0).then(|| PointerAttributes {
            pinned: kind == sys::CU_MEMORYTYPE_HOST,
            device: ordinal.try_into().ok(),
            device_address: Some(mapped).filter(|&mapped| mapped != 0),
            range,
        }))
    }

    /// Memory of a reserved range or a pool has none.
    pub(in crate::driver) fn has_context(&self, address: u64) -> Result<bool> {
        let mut context: sys::CUcontext = std::ptr::null_mut();
        let (mut asked, mut answer) =
            (sys::CU_POINTER_ATTRIBUTE_CONTEXT, (&raw mut context).cast());
        // SAFETY: the answer has its attribute's type.
        unsafe { call!(self => cuPointerGetAttributes(1, &mut asked, &mut answer, address)) }?;
        Ok(!context.is_null())
    }

    /// Whether all of `items` lies in one pinned allocation or registration, made by any library.
    pub fn is_pinned<T>(&self, items: &[T]) -> Result<bool> {
        let (start, size) = (items.as_ptr() as u64, size_of_val(items));
        Ok(size > 0 && PinnedRanges::new(self).find(start, size)?.is_some_and(|found| found.whole))
    }
}

/// Finds where the GPU sees pieces of pinned memory. They are usually in few allocations, so the
/// driver is asked only when one is outside the last.
#[derive(Debug)]
pub(crate) struct PinnedRanges<'a> {
    gpu: &'a Gpu,
    last: Range<u64>,
    /// What takes a host address in `last` to the device's.
    to_device: u64,
}

/// A piece of host memory whose first byte is pinned.
pub(crate) struct PinnedPiece {
    pub device_address: CUdeviceptr,
    /// Whether its last byte is in the same allocation or registration.
    pub whole: bool,
}

impl<'a> PinnedRanges<'a> {
    pub fn new(gpu: &'a Gpu) -> Self {
        Self { gpu, last: 0..0, to_device: 0 }
    }

    pub fn find(&mut self, start: u64, size: usize) -> Result<Option<PinnedPiece>> {
        if !self.last.contains(&start) {
            let Some(PointerAttributes {
                pinned: true, device_address: Some(mapped), range, ..
            }) = self.gpu.pointer_attributes(start)?
            else {
                return Ok(None);
            };
            (self.last, self.to_device) = (range, mapped.wrapping_sub(start));
        }
        let whole = start + size as u64 <= self.last.end;
        Ok(Some(PinnedPiece { device_address: start.wrapping_add(self.to_device), whole }))
    }
}
