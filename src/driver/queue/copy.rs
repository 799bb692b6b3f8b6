//! Plain copies, fills and prefetches.

use bytemuck::Pod;

use super::Queue;
use crate::driver::memory::same_length;
use crate::driver::{Attribute, Code, DeviceSlice, Error, Location, PinnedSlice, Result};

impl<'q> Queue<'q> {
    /// `cuMemcpyHtoDAsync`: copies from pinned memory by DMA.
    #[doc(alias = "cuMemcpyHtoDAsync")]
    #[inline]
    pub fn upload<T: Pod>(
        self,
        from: &'q PinnedSlice<T>,
        to: impl Into<DeviceSlice<'q, T>>,
    ) -> Result<()> {
        self.upload_pageable(from, to)
    }

    /// `cuMemcpyDtoHAsync`: copies to pinned memory by DMA.
    #[doc(alias = "cuMemcpyDtoHAsync")]
    #[inline]
    pub fn download<T: Pod>(
        self,
        from: impl Into<DeviceSlice<'q, T>>,
        to: &'q mut PinnedSlice<T>,
    ) -> Result<()> {
        self.download_pageable(from, to)
    }

    /// `cuMemcpyHtoDAsync`: copies from ordinary memory. The driver stages it on the calling
    /// thread, so this is slow and may block; see [`Copier`](crate::transfer::Copier). Any
    /// part of it may be pinned.
    #[inline]
    pub fn upload_pageable<T: Pod>(
        self,
        from: &'q [T],
        to: impl Into<DeviceSlice<'q, T>>,
    ) -> Result<()> {
        let to = self.own(to)?;
        let Some(bytes) = same_length::<T>(from.len(), to.len())? else { return Ok(()) };
        let (from, to) = (from.as_ptr(), to.as_raw());
        // SAFETY: the part is within both, which have `bytes` bytes and are borrowed for `'q`.
        self.whole_or_in_parts(from.addr(), bytes, |at, size| unsafe {
            call!(self.gpu => cuMemcpyHtoDAsync_v2(to + at as u64, from.byte_add(at).cast(), size, self.raw))
        })
    }

    /// `cuMemcpyDtoHAsync`: copies to ordinary memory, as slowly, and may block.
    #[inline]
    pub fn download_pageable<T: Pod>(
        self,
        from: impl Into<DeviceSlice<'q, T>>,
        to: &'q mut [T],
    ) -> Result<()> {
        let from = self.own(from)?;
        let Some(bytes) = same_length::<T>(from.len(), to.len())? else { return Ok(()) };
        let (from, to) = (from.as_raw(), to.as_mut_ptr());
        // SAFETY: as for an upload, and any bytes are a valid `T`.
        self.whole_or_in_parts(to.addr(), bytes, |at, size| unsafe {
            call!(self.gpu => cuMemcpyDtoHAsync_v2(to.byte_add(at).cast(), from + at as u64, size, self.raw))
        })
    }

    /// Calls `copy` with the offset and size of all the `bytes` at `host`. The driver refuses a
    /// range that starts pinned and runs on past that allocation, so such a one goes in parts.
    #[inline]
    fn whole_or_in_parts(
        self,
        host: usize,
        bytes: usize,
        copy: impl Fn(usize, usize) -> Result<()>,
    ) -> Result<()> {
        match copy(0, bytes) {
            Err(error) if error.code() == Some(Code::INVALID_VALUE) => {
                self.in_parts(host, bytes, &copy, error)
            }
            done => done,
        }
    }

    #[cold]
    fn in_parts(
        self,
        host: usize,
        bytes: usize,
        copy: &dyn Fn(usize, usize) -> Result<()>,
        refusal: Error,
    ) -> Result<()> {
        let part_at = |at: usize| -> Result<usize> {
            let start = (host + at) as u64;
            let found = self.gpu.pointer_attributes(start)?.filter(|found| found.pinned);
            let pinned = found.map(|found| (found.range.end - start) as usize);
            Ok(pinned.filter(|size| (1..bytes - at).contains(size)).unwrap_or(bytes - at))
        };
        let mut at = 0;
        while at < bytes {
            let size = part_at(at)?;
            if size == bytes {
                return Err(refusal);
            }
            copy(at, size)?;
            at += size;
        }
        Ok(())
    }

    /// `cuMemcpyDtoDAsync`: copies between two ranges of device memory that do not overlap.
    #[doc(alias = "cuMemcpyDtoDAsync")]
    #[inline]
    pub fn copy<T: Pod>(
        self,
        from: impl Into<DeviceSlice<'q, T>>,
        to: impl Into<DeviceSlice<'q, T>>,
    ) -> Result<()> {
        let (from, to) = (self.own(from)?, self.own(to)?);
        let Some(bytes) = same_length::<T>(from.len(), to.len())? else { return Ok(()) };
        from.check_apart(to)?;
        // SAFETY: both have `bytes` bytes, and are borrowed for `'q`.
        unsafe {
            call!(self.gpu => cuMemcpyDtoDAsync_v2(to.as_raw(), from.as_raw(), bytes, self.raw))
        }
    }

    /// `cuMemcpyPeerAsync`: copies between the memory of any two GPUs, from a stream of any. It goes
    /// through host memory unless they are [peers](crate::Gpu::peer). A graph cannot hold it.
    #[doc(alias = "cuMemcpyPeerAsync")]
    pub fn copy_peer<T: Pod>(
        self,
        from: impl Into<DeviceSlice<'q, T>>,
        to: impl Into<DeviceSlice<'q, T>>,
    ) -> Result<()> {
        self.refuse_capture("use `copy` with `Peer::slice`: a peer copy cannot be made")?;
        let (from, to) = (from.into(), to.into());
        let Some(bytes) = same_length::<T>(from.len(), to.len())? else { return Ok(()) };
        from.check_apart(to)?;
        let (source, destination) = (from.gpu().as_raw(), to.gpu().as_raw());
        // SAFETY: both have `bytes` bytes, and are borrowed for `'q` with their contexts.
        unsafe {
            call!(self.gpu => cuMemcpyPeerAsync(to.as_raw(), destination, from.as_raw(), source, bytes, self.raw))
        }
    }

    /// `cuMemsetD8Async`, `D16` or `D32`: sets every item to `value`, whose bytes must repeat every
    /// 1, 2 or 4. That holds for any type of those sizes, and for zero of any type. The memory must be
    /// aligned to that width, which only an array of smaller items can fail to be.
    #[doc(alias = "cuMemsetD8Async", alias = "cuMemsetD16Async", alias = "cuMemsetD32Async")]
    pub fn fill<T: Pod>(self, to: impl Into<DeviceSlice<'q, T>>, value: T) -> Result<()> {
        let to = self.own(to)?;
        let (address, bytes) = (to.as_raw(), to.size());
        if bytes == 0 {
            return Ok(());
        }
        let value = bytemuck::bytes_of(&value);
        let repeats = |unit: &&[u8]| value.chunks(unit.len()).all(|part| part == *unit);
        let unit = [1, 2, 4].into_iter().filter_map(|width| value.get(..width)).find(repeats);
        if let Some(width) = unit.map(<[u8]>::len).filter(|&width| address % width as u64 != 0) {
            return Err(Error::Invalid(format!(
                "memset repeats {width} bytes only from a multiple of {width}, which {address:#x} is not"
            )));
        }
        // SAFETY: each call sets the slice's `bytes` bytes, which are aligned and borrowed for `'q`.
        unsafe {
            match unit {
                Some(&[a]) => call!(self.gpu => cuMemsetD8Async(address, a, bytes, self.raw)),
                Some(&[a, b]) => {
                    call!(self.gpu => cuMemsetD16Async(address, u16::from_ne_bytes([a, b]), bytes / 2, self.raw))
                }
                Some(&[a, b, c, d]) => {
                    call!(self.gpu => cuMemsetD32Async(address, u32::from_ne_bytes([a, b, c, d]), bytes / 4, self.raw))
                }
                _ => Err(Error::Invalid(format!(
                    "memset repeats 1, 2 or 4 bytes, and this value of {} bytes is no such pattern",
                    value.len()
                ))),
            }
        }
    }

    /// `cuMemPrefetchAsync`: moves managed memory, lent by
    /// [`Scope::managed`](crate::driver::Scope::managed) or [`Queue::managed`], before it is touched.
    #[doc(alias = "cuMemPrefetchAsync")]
    pub fn prefetch<T: Pod>(self, managed: DeviceSlice<'q, T>, to: Location) -> Result<()> {
        let managed = self.own(managed)?;
        self.gpu
            .device()
            .require(Attribute::CONCURRENT_MANAGED_ACCESS, "prefetching managed memory")?;
        if managed.size() == 0 {
            return Ok(());
        }
        // SAFETY: the range is borrowed for `'q`, and the driver refuses one that is not managed.
        unsafe {
            call!(self.gpu => cuMemPrefetchAsync(managed.as_raw(), managed.size(), to.device(self.gpu), self.raw))
        }
    }

    /// The slice, if it is on this queue's GPU.
    #[inline]
    pub(super) fn own<T: Pod>(
        self,
        slice: impl Into<DeviceSlice<'q, T>>,
    ) -> Result<DeviceSlice<'q, T>> {
        slice.into().on(self.gpu)
    }
}
