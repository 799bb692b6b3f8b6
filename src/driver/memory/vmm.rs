//! Virtual memory management: addresses and the memory behind them, handled apart.

use std::collections::BTreeMap;
use std::ops::{Range, RangeBounds};
use std::sync::Arc;

use bytemuck::Pod;

use super::{DeviceBuffer, DeviceSlice, Location, within};
use crate::driver::call::release;
use crate::driver::{Attribute, Error, Gpu, Rejected, Result};
use crate::sys::{self, CUdeviceptr};

/// Memory that has no address until an [`AddressRange`] maps it. Each mapping keeps it alive.
#[derive(Clone, Debug)]
#[doc(alias = "CUmemGenericAllocationHandle")]
pub struct PhysicalMemory(Arc<Physical>);

#[derive(Debug)]
struct Physical {
    gpu: Gpu,
    raw: sys::CUmemGenericAllocationHandle,
    size: usize,
}

/// Reserved device addresses, and the mappings in them. Dropping it unmaps, releases and frees in
/// that order, and nothing can change it while a slice of it is borrowed. Offsets are in bytes.
#[derive(Debug)]
pub struct AddressRange {
    gpu: Gpu,
    base: CUdeviceptr,
    size: usize,
    /// By offset.
    mappings: BTreeMap<usize, (PhysicalMemory, Access)>,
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
    /// `cuMemGetAllocationGranularity`: what the sizes and offsets of memory in this location must
    /// be multiples of.
    #[doc(alias = "cuMemGetAllocationGranularity")]
    pub fn granularity(&self, location: Location) -> Result<usize> {
        let (properties, mut granularity) = (self.properties(location)?, 0);
        let option = sys::CU_MEM_ALLOC_GRANULARITY_MINIMUM;
        // SAFETY: the pointers are to locals.
        unsafe {
            call!(self => cuMemGetAllocationGranularity(&mut granularity, &properties, option))
        }?;
        Ok(granularity)
    }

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

    /// `cuMemCreate`: `size` bytes of memory. On the host, which needs CUDA 12.2, it is pinned and
    /// only the GPU gets to map it.
    #[doc(alias = "cuMemCreate")]
    pub fn create_physical(&self, size: usize, location: Location) -> Result<PhysicalMemory> {
        self.check_granular(size, location)?;
        let (properties, mut raw) = (self.properties(location)?, 0);
        // SAFETY: the pointers are to locals.
        unsafe { call!(self => cuMemCreate(&mut raw, size, &properties, 0)) }.map_err(|error| {
            error.allocating(size, || {
                self.free_memory_note().filter(|_| location == Location::Device)
            })
        })?;
        Ok(PhysicalMemory(Arc::new(Physical { gpu: self.clone(), raw, size })))
    }

    fn check_granular(&self, size: usize, location: Location) -> Result<()> {
        let granularity = self.granularity(location)?;
        if size == 0 || size.checked_rem(granularity) != Some(0) {
            return Err(Error::Invalid(format!(
                "{size} bytes is not a positive multiple of the granularity, {granularity}"
            )));
        }
        Ok(())
    }

    fn properties(&self, location: Location) -> Result<sys::CUmemAllocationProp> {
        self.device()
            .require(Attribute::VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, "virtual memory management")?;
        let location = match location {
            Location::Device => self.place(),
            Location::Host if self.driver().version() < crate::driver::Version::new(12, 2) => {
                return Err(Error::NotOnDevice("host memory from cuMemCreate before CUDA 12.2"));
            }
            // The node is -1 on a machine without NUMA, where the driver wants 0.
            Location::Host => sys::CUmemLocation {
                type_: sys::CU_MEM_LOCATION_TYPE_HOST_NUMA,
                id: self.device().attribute(Attribute::HOST_NUMA_ID)?.max(0),
            },
        };
        Ok(sys::CUmemAllocationProp {
            type_: sys::CU_MEM_ALLOCATION_TYPE_PINNED,
            location,
            ..Default::default()
        })
    }

    fn place(&self) -> sys::CUmemLocation {
        sys::CUmemLocation { type_: sys::CU_MEM_LOCATION_TYPE_DEVICE, id: self.device().as_raw() }
    }
}

impl PhysicalMemory {
    /// Its size in bytes.
    pub fn size(&self) -> usize {
        self.0.size
    }

    /// The raw handle.
    pub fn as_raw(&self) -> sys::CUmemGenericAllocationHandle {
        self.0.raw
    }

    /// Takes a raw handle over, and releases it when dropped.
    ///
    /// # Safety
    /// `raw` must be a handle to `size` bytes that nothing else releases, and that no Rust
    /// reference points into.
    pub unsafe fn from_raw(gpu: &Gpu, raw: sys::CUmemGenericAllocationHandle, size: usize) -> Self {
        Self(Arc::new(Physical { gpu: gpu.clone(), raw, size }))
    }
}

impl Drop for Physical {
    fn drop(&mut self) {
        // SAFETY: each mapping holds a count, so none is left.
        release(|| unsafe { call!(self.gpu => cuMemRelease(self.raw)) });
    }
}

impl AddressRange {
    /// `cuMemMap`: puts all of `memory` at `offset`. The same memory may be mapped many times.
    #[doc(alias = "cuMemMap")]
    pub fn map(&mut self, offset: usize, memory: &PhysicalMemory) -> Result<()> {
        self.gpu.check_owns(&memory.0.gpu, "physical memory")?;
        let range = within(offset..offset.saturating_add(memory.size()), self.size)?;
        if let Some((at, (other, _))) = self.mappings.range(..range.end).next_back()
            && at + other.size() > offset
        {
            return Err(Error::Invalid(format!("{range:?} overlaps the mapping at offset {at}")));
        }
        // SAFETY: the addresses are ours and unused.
        unsafe { call!(self.gpu => cuMemMap(self.base + offset as u64, memory.size(), 0, memory.as_raw(), 0)) }
            .map_err(|error| error.about(format!("offset {offset}")))?;
        self.mappings.insert(offset, (memory.clone(), Access::None));
        Ok(())
    }

    /// `cuMemSetAccess`: writes the page tables for a range of whole mappings.
    #[doc(alias = "cuMemSetAccess")]
    pub fn set_access(&mut self, range: impl RangeBounds<usize>, access: Access) -> Result<()> {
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
        let descriptor = sys::CUmemAccessDesc { location: self.gpu.place(), flags };
        // SAFETY: the range is mapped, and `&mut self` shows that no work is using it.
        let result = unsafe {
            call!(self.gpu => cuMemSetAccess(self.base + range.start as u64, range.len(), &descriptor, 1))
        };
        // A failure may have changed some of the pages.
        let now = if result.is_ok() { access } else { Access::None };
        self.mappings.range_mut(range).for_each(|(_, mapping)| mapping.1 = now);
        result
    }

    /// `cuMemUnmap`: removes the mapping that starts at `offset`, and gives its memory back.
    #[doc(alias = "cuMemUnmap")]
    pub fn unmap(&mut self, offset: usize) -> Result<PhysicalMemory> {
        let mapping = self.mappings.get(&offset).map(|(memory, _)| memory.clone());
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
        let range = within(range, self.size)?;
        self.covered(&range, |access| access == Access::ReadWrite)?;
        // SAFETY: it is mapped for reading and writing, and stays so while `self` is borrowed.
        unsafe {
            DeviceSlice::<u8>::borrow_raw(&self.gpu, self.base + range.start as u64, range.len())
        }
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
    fn covered(&self, range: &Range<usize>, fits: impl Fn(Access) -> bool) -> Result<Range<usize>> {
        let mut extent = range.start..range.start;
        while extent.end < range.end {
            match self.mappings.range(..=extent.end).next_back() {
                Some((&at, (memory, access)))
                    if at + memory.size() > extent.end && fits(*access) =>
                {
                    extent = extent.start.min(at)..at + memory.size();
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
        for (offset, (memory, _)) in std::mem::take(&mut self.mappings) {
            release(|| self.unmap_raw(offset, memory.size()));
        }
        // SAFETY: the reservation is ours, and nothing is mapped in it.
        release(|| unsafe { call!(self.gpu => cuMemAddressFree(self.base, self.size)) });
    }
}
