//! Two-dimensional copies.

use bytemuck::Pod;

use super::Queue;
use crate::driver::{DeviceSlice, Error, PinnedSlice, Result};
use crate::sys;

/// The shape of a 2-D copy, in items. It starts at the first item of each side, so slice a side to
/// start elsewhere.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rect {
    width: usize,
    height: usize,
    from_pitch: usize,
    to_pitch: usize,
}

impl Rect {
    /// `height` rows of `width` items, packed on both sides.
    pub const fn new(width: usize, height: usize) -> Self {
        Self { width, height, from_pitch: width, to_pitch: width }
    }

    /// Sets how far apart the source's rows start.
    pub const fn source_pitch(self, pitch: usize) -> Self {
        Self { from_pitch: pitch, ..self }
    }

    /// Sets how far apart the destination's rows start.
    pub const fn destination_pitch(self, pitch: usize) -> Self {
        Self { to_pitch: pitch, ..self }
    }

    /// The descriptor without its addresses, or `None` if there is nothing to copy.
    fn describe<T>(self, from_len: usize, to_len: usize) -> Result<Option<sys::CUDA_MEMCPY2D>> {
        if self.width == 0 || self.height == 0 || size_of::<T>() == 0 {
            return Ok(None);
        }
        let pitch_in_bytes = |pitch: usize, len: usize| {
            if pitch < self.width {
                return Err(Error::Invalid(format!(
                    "a pitch of {pitch} is less than the width, {}",
                    self.width
                )));
            }
            let end = pitch.saturating_mul(self.height - 1).saturating_add(self.width);
            if end > len {
                return Err(Error::OutOfRange { start: 0, end, len });
            }
            // With one row the pitch means nothing, and may be too large to multiply.
            Ok(pitch.min(end) * size_of::<T>())
        };
        Ok(Some(sys::CUDA_MEMCPY2D {
            srcPitch: pitch_in_bytes(self.from_pitch, from_len)?,
            dstPitch: pitch_in_bytes(self.to_pitch, to_len)?,
            WidthInBytes: self.width * size_of::<T>(),
            Height: self.height,
            srcMemoryType: sys::CU_MEMORYTYPE_DEVICE,
            dstMemoryType: sys::CU_MEMORYTYPE_DEVICE,
            ..Default::default()
        }))
    }
}

impl<'q> Queue<'q> {
    /// `cuMemcpy2DAsync`: copies rows from pinned memory.
    #[doc(alias = "cuMemcpy2DAsync")]
    pub fn upload_2d<T: Pod>(
        self,
        from: &'q PinnedSlice<T>,
        to: impl Into<DeviceSlice<'q, T>>,
        rect: Rect,
    ) -> Result<()> {
        let to = self.own(to)?;
        let Some(mut copy) = rect.describe::<T>(from.len(), to.len())? else { return Ok(()) };
        (copy.srcMemoryType, copy.srcHost) = (sys::CU_MEMORYTYPE_HOST, from.as_ptr().cast());
        copy.dstDevice = to.as_raw();
        // SAFETY: every row is within its side, and both are borrowed for `'q`.
        unsafe { call!(self.gpu => cuMemcpy2DAsync_v2(&copy, self.raw)) }
    }

    /// `cuMemcpy2DAsync`: copies rows to pinned memory.
    pub fn download_2d<T: Pod>(
        self,
        from: impl Into<DeviceSlice<'q, T>>,
        to: &'q mut PinnedSlice<T>,
        rect: Rect,
    ) -> Result<()> {
        let from = self.own(from)?;
        let Some(mut copy) = rect.describe::<T>(from.len(), to.len())? else { return Ok(()) };
        copy.srcDevice = from.as_raw();
        (copy.dstMemoryType, copy.dstHost) = (sys::CU_MEMORYTYPE_HOST, to.as_mut_ptr().cast());
        // SAFETY: every row is within its side, and both are borrowed for `'q`.
        unsafe { call!(self.gpu => cuMemcpy2DAsync_v2(&copy, self.raw)) }
    }

    /// `cuMemcpy2DAsync`: copies rows between two slices of device memory that do not overlap.
    pub fn copy_2d<T: Pod>(
        self,
        from: impl Into<DeviceSlice<'q, T>>,
        to: impl Into<DeviceSlice<'q, T>>,
        rect: Rect,
    ) -> Result<()> {
        let (from, to) = (self.own(from)?, self.own(to)?);
        let Some(mut copy) = rect.describe::<T>(from.len(), to.len())? else { return Ok(()) };
        from.check_apart(to)?;
        (copy.srcDevice, copy.dstDevice) = (from.as_raw(), to.as_raw());
        // SAFETY: every row is within its side, and both are borrowed for `'q`.
        unsafe { call!(self.gpu => cuMemcpy2DAsync_v2(&copy, self.raw)) }
    }
}
