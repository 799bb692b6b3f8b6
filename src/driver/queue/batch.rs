//! Many copies in one call.

use std::marker::PhantomData;

use bytemuck::Pod;

use super::Queue;
use crate::driver::memory::same_length;
use crate::driver::{Attribute, DeviceSlice, Error, PinnedRanges, PinnedSlice, Result};
use crate::sys;

/// A list of copies for one `cuMemcpyBatchAsync`, which needs CUDA 12.8 and refuses the legacy
/// stream. The copies run in no order, so none may read or write the device memory that another
/// writes. That is a race like one between streams, and is not checked.
#[derive(Debug)]
#[must_use = "nothing is copied until `submit`"]
pub struct Batch<'q> {
    queue: Queue<'q>,
    from: Vec<sys::CUdeviceptr>,
    to: Vec<sys::CUdeviceptr>,
    sizes: Vec<usize>,
    /// Whether the device can use any host address as it is. It is asked at the first need.
    takes_host_addresses: Option<bool>,
    pinned: PinnedRanges<'q>,
    borrows: PhantomData<&'q mut ()>,
}

impl<'q> Queue<'q> {
    /// Starts an empty batch.
    pub fn batch(self) -> Batch<'q> {
        Batch {
            queue: self,
            from: Vec::new(),
            to: Vec::new(),
            sizes: Vec::new(),
            takes_host_addresses: None,
            pinned: PinnedRanges::new(self.gpu),
            borrows: PhantomData,
        }
    }
}

impl<'q> Batch<'q> {
    /// Adds a copy from pinned memory.
    pub fn upload<T: Pod>(
        &mut self,
        from: &'q PinnedSlice<T>,
        to: impl Into<DeviceSlice<'q, T>>,
    ) -> Result<()> {
        let to = self.queue.own(to)?;
        let start = self.address_of(from.as_ptr() as u64, size_of_val(from))?;
        self.add::<T>((start, from.len()), (to.as_raw(), to.len()))
    }

    /// Adds a copy to pinned memory.
    pub fn download<T: Pod>(
        &mut self,
        from: impl Into<DeviceSlice<'q, T>>,
        to: &'q mut PinnedSlice<T>,
    ) -> Result<()> {
        let from = self.queue.own(from)?;
        let start = self.address_of(to.as_mut_ptr() as u64, size_of_val(to))?;
        self.add::<T>((from.as_raw(), from.len()), (start, to.len()))
    }

    /// Adds a copy within device memory.
    pub fn copy<T: Pod>(
        &mut self,
        from: impl Into<DeviceSlice<'q, T>>,
        to: impl Into<DeviceSlice<'q, T>>,
    ) -> Result<()> {
        let (from, to) = (self.queue.own(from)?, self.queue.own(to)?);
        from.check_apart(to)?;
        self.add::<T>((from.as_raw(), from.len()), (to.as_raw(), to.len()))
    }

    /// What to give the driver for host memory. The other copies translate the address of
    /// registered memory. A batch does not, and faults where the device has another for it.
    fn address_of(&mut self, start: u64, size: usize) -> Result<u64> {
        let device = self.queue.gpu.device();
        let ask = || device.has(Attribute::CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM);
        let as_it_is = self.takes_host_addresses.map_or_else(ask, Ok)?;
        if *self.takes_host_addresses.insert(as_it_is) || size == 0 {
            return Ok(start);
        }
        match self.pinned.find(start, size)? {
            None => Ok(start),
            Some(found) if found.whole => Ok(found.device_address),
            Some(_) => Err(Error::Invalid(format!(
                "the {size} bytes at {start:#x} are only partly pinned; copy them outside the batch"
            ))),
        }
    }

    fn add<T>(&mut self, (from, from_len): (u64, usize), (to, to_len): (u64, usize)) -> Result<()> {
        if let Some(bytes) = same_length::<T>(from_len, to_len)? {
            self.from.push(from);
            self.to.push(to);
            self.sizes.push(bytes);
        }
        Ok(())
    }

    /// `cuMemcpyBatchAsync`: queues all the copies.
    #[doc(alias = "cuMemcpyBatchAsync")]
    pub fn submit(mut self) -> Result<()> {
        self.queue.refuse_capture("a batch cannot be submitted")?;
        if self.sizes.is_empty() {
            return Ok(());
        }
        let mut attributes = sys::CUmemcpyAttributes {
            srcAccessOrder: sys::CU_MEMCPY_SRC_ACCESS_ORDER_STREAM,
            ..Default::default()
        };
        let (to, from, sizes) =
            (self.to.as_mut_ptr(), self.from.as_mut_ptr(), self.sizes.as_mut_ptr());
        let (count, mut first, mut failed) = (self.sizes.len(), 0, 0);
        // SAFETY: the three lists are `count` long, and what they name is borrowed for `'q`.
        unsafe {
            call!(self.queue.gpu => cuMemcpyBatchAsync(to, from, sizes, count, &mut attributes, &mut first, 1, &mut failed, self.queue.raw))
        }
    }
}
