//! Virtual memory management: addresses, and which memory is mapped at them for which GPU.

use std::collections::BTreeMap;
use std::ops::{Range, RangeBounds};

use bytemuck::Pod;

use super::{DeviceBuffer, DeviceSlice, Location, PhysicalMemory, within};
use crate::driver::call::release;
use crate::driver::{Code, Error, Gpu, Rejected, Result};
use crate::sys::{self, CUdeviceptr};

/// Reserved device addresses, and the mappings in them. Dropping it unmaps, releases and frees in
/// that order, and nothing can change it while a slice of it is borrowed. Offsets are in bytes.
#[derive(Debug)]
pub struct AddressRange {
    gpu: Gpu,
    base: CUdeviceptr,
    size: usize,
    /// By offset.
    mappings: BTreeMap<usize, Mapping>,
}

#[derive(Debug)]
struct Mapping {
    memory: PhysicalMemory,
    /// The devices that may read and write it.
    writers: Vec<sys::CUdevice>,
}

/// What the GPU may do with a mapping.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Access {
    /// Nothing, as after [`AddressRange::map`].
    None,
    /// Read it. Only a kernel can, through [`AddressRange::as_raw`].
    Read,
    /// Read and write it.
    ReadWrite,
}

impl Gpu {
    /// `cuMemAddressReserve`: `size` bytes of addresses with nothing behind them.
    #[doc(alias = "cuMemAddressReserve")]
    pub fn reserve(&self, size: usize) -> Result<AddressRange> {
        self.check_granular(size, Location::Device)?;
        let mut base = 0;
        // SAFETY: the pointer is to a local.
        unsafe { call!(self => cuMemAddressReserve(&mut base, size, 0, 0, 0)) }
            .map_err(|error| error.allocating(size, || Some("Reserve fewer addresses.".into())))?;
        Ok(AddressRange { gpu: self.clone(), base, size, mappings: BTreeMap::new() })
    }
}

impl AddressRange {
    /// `cuMemMap`: puts all of `memory` at `offset`. The same memory may be mapped many times.
    #[doc(alias = "cuMemMap")]
    pub fn map(&mut self, offset: usize, memory: &PhysicalMemory) -> Result<()> {
        self.gpu.check_owns(memory.gpu(), "physical memory")?;
        let range = within(offset..offset.saturating_add(memory.size()), self.size)?;
        if let Some((at, other)) = self.mappings.range(..range.end).next_back()
            && at + other.memory.size() > offset
        {
            return Err(Error::Invalid(format!("{range:?} overlaps the mapping at offset {at}")));
        }
        // SAFETY: the addresses are ours and unused.
        unsafe { call!(self.gpu => cuMemMap(self.base + offset as u64, memory.size(), 0, memory.as_raw(), 0)) }
            .map_err(|error| match error.code() {
                // That is its word for another size than the memory's, and calls for no fallback.
                Some(Code::NOT_SUPPORTED) => Error::Invalid(format!(
                    "cuMemMap refused {} bytes. Imported memory must be given its exporter's size.",
                    memory.size()
                )),
                _ => error.about(format!("offset {offset}")),
            })?;
        self.mappings.insert(offset, Mapping { memory: memory.clone(), writers: Vec::new() });
        Ok(())
    }

    /// `cuMemSetAccess`: writes the page tables for a range of whole mappings.
    #[doc(alias = "cuMemSetAccess")]
    pub fn set_access(&mut self, range: impl RangeBounds<usize>, access: Access) -> Result<()> {
        self.set_access_for(&self.gpu.clone(), range, access)
    }

    /// [`AddressRange::set_access`] for any GPU that [can reach](crate::driver::Device::can_access)
    /// this one. Each has an access of its own, and [`Gpu::peer`] gives none.
    pub fn set_access_for(
        &mut self,
        gpu: &Gpu,
        range: impl RangeBounds<usize>,
        access: Access,
    ) -> Result<()> {
        let range = within(range, self.size)?;
        if self.covered(&range, |_| true)? != range {
            return Err(Error::Invalid(format!("{range:?} holds part of a mapping")));
        }
        if range.is_empty() {
            return Ok(());
        }
        let flags = match access {
            Access::None => sys::CU_MEM_ACCESS_FLAGS_PROT_NONE,
            Access::Read => sys::CU_MEM_ACCESS_FLAGS_PROT_READ,
            Access::ReadWrite => sys::CU_MEM_ACCESS_FLAGS_PROT_READWRITE,
        };
        let descriptor = sys::CUmemAccessDesc { location: gpu.place(), flags };
        // SAFETY: the range is mapped, and `&mut self` shows that no work is using it.
        let result = unsafe {
            call!(self.gpu => cuMemSetAccess(self.base + range.start as u64, range.len(), &descriptor, 1))
        };
        // A failure may have changed some of the pages.
        let (device, may_write) =
            (gpu.device().as_raw(), result.is_ok() && access == Access::ReadWrite);
        for (_, Mapping { writers, .. }) in self.mappings.range_mut(range) {
            writers.retain(|&writer| writer != device);
            writers.extend(may_write.then_some(device));
        }
        result
    }

    /// `cuMemUnmap`: removes the mapping that starts at `offset`, and gives its memory back.
    #[doc(alias = "cuMemUnmap")]
    pub fn unmap(&mut self, offset: usize) -> Result<PhysicalMemory> {
        let mapping = self.mappings.get(&offset).map(|mapping| mapping.memory.clone());
        let memory = mapping
            .ok_or_else(|| Error::Invalid(format!("no mapping starts at offset {offset}")))?;
        self.unmap_raw(offset, memory.size())?;
        self.mappings.remove(&offset);
        Ok(memory)
    }

    fn unmap_raw(&self, offset: usize, size: usize) -> Result<()> {
        // SAFETY: it is one whole mapping, and both callers have `&mut self`, so no work uses it.
        unsafe { call!(self.gpu => cuMemUnmap(self.base + offset as u64, size)) }
    }

    /// Borrows bytes that are mapped with [`Access::ReadWrite`], across any number of mappings.
    pub fn slice<T: Pod>(&self, range: impl RangeBounds<usize>) -> Result<DeviceSlice<'_, T>> {
        self.slice_for(&self.gpu, range)
    }

    /// [`AddressRange::slice`] as memory of `gpu`, which [`AddressRange::set_access_for`] has let in.
    pub fn slice_for<'a, T: Pod>(
        &'a self,
        gpu: &'a Gpu,
        range: impl RangeBounds<usize>,
    ) -> Result<DeviceSlice<'a, T>> {
        let range = within(range, self.size)?;
        self.covered(&range, |mapping| mapping.writers.contains(&gpu.device().as_raw()))?;
        // SAFETY: it is mapped for reading and writing, and stays so while `self` is borrowed.
        unsafe { DeviceSlice::<u8>::borrow_raw(gpu, self.base + range.start as u64, range.len()) }
            .cast()
    }

    /// Freezes the mappings into a buffer, which tickets and graphs can own. All of the range must
    /// be mapped with [`Access::ReadWrite`].
    pub fn into_buffer<T: Pod>(self) -> Result<DeviceBuffer<T>, Rejected<Self>> {
        match self.slice::<T>(..).map(DeviceSlice::len) {
            Ok(len) => {
                // SAFETY: `slice` has found it all mapped and writable, and nothing can unmap it now.
                Ok(unsafe { DeviceBuffer::with_owner(&self.gpu.clone(), self.base, len, self) })
            }
            Err(error) => Err(Rejected::new(error, Some(self))),
        }
    }

    /// The extent of the mappings that cover `range` with no gap and with a fitting access.
    fn covered(
        &self,
        range: &Range<usize>,
        fits: impl Fn(&Mapping) -> bool,
    ) -> Result<Range<usize>> {
        let mut extent = range.start..range.start;
        while extent.end < range.end {
            match self.mappings.range(..=extent.end).next_back() {
                Some((&at, mapping))
                    if at + mapping.memory.size() > extent.end && fits(mapping) =>
                {
                    extent = extent.start.min(at)..at + mapping.memory.size();
                }
                _ => {
                    return Err(Error::Invalid(format!(
                        "offset {} is not mapped, or lacks access",
                        extent.end
                    )));
                }
            }
        }
        Ok(extent)
    }

    /// Its size in bytes.
    pub fn size(&self) -> usize {
        self.size
    }

    /// The first address.
    pub fn as_raw(&self) -> CUdeviceptr {
        self.base
    }

    /// Takes a reservation over, and frees it when dropped.
    ///
    /// # Safety
    /// `base` and `size` must be a reservation with no mappings that nothing else uses or frees.
    pub unsafe fn from_raw(gpu: &Gpu, base: CUdeviceptr, size: usize) -> Self {
        Self { gpu: gpu.clone(), base, size, mappings: BTreeMap::new() }
    }
}

impl Drop for AddressRange {
    fn drop(&mut self) {
        for (offset, Mapping { memory, .. }) in std::mem::take(&mut self.mappings) {
            release(|| self.unmap_raw(offset, memory.size()));
        }
        // SAFETY: the reservation is ours, and nothing is mapped in it.
        release(|| unsafe { call!(self.gpu => cuMemAddressFree(self.base, self.size)) });
    }
}
