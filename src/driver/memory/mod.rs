//! The kinds of memory that a GPU can reach.

mod device;
mod egl;
mod external;
mod managed;
mod mapped;
mod physical;
mod pinned;
mod pinned_slice;
mod pointer;
mod registered;
mod registration;
mod vmm;

use std::ops::{Bound, Range, RangeBounds};

pub use device::{DeviceBuffer, DeviceSlice};
pub use egl::EglImage;
pub use external::ExternalKind;
pub use managed::{Advice, Location, Managed, ManagedMut};
pub use mapped::{Mapped, MappedMut, Signal};
pub use physical::PhysicalMemory;
pub use pinned::{HostFlags, Pinned};
pub use pinned_slice::PinnedSlice;
pub use pointer::PointerAttributes;
pub use registered::{Registered, RegisteredReadOnly};
pub use vmm::{Access, AddressRange};

pub(super) use managed::Attachment;
pub(crate) use pointer::PinnedRanges;
pub(crate) use registration::Registration;

use super::{Error, Result};

/// The size of `len` items, if a slice can be that large.
pub(crate) fn size_of_items<T>(len: usize) -> Result<usize> {
    let size = len.checked_mul(size_of::<T>()).filter(|&size| size <= isize::MAX as usize);
    size.ok_or(Error::SizeOverflow { len, item_size: size_of::<T>() })
}

/// The size of a copy between two existing slices, or `None` if there is nothing to copy.
#[inline]
pub(crate) fn same_length<T>(from: usize, to: usize) -> Result<Option<usize>> {
    if from != to {
        return Err(Error::LengthMismatch { from, to });
    }
    Ok(Some(from * size_of::<T>()).filter(|&bytes| bytes > 0))
}

/// `range` as plain bounds, if it is within `len`.
#[inline]
pub(crate) fn within(range: impl RangeBounds<usize>, len: usize) -> Result<Range<usize>> {
    let start = match range.start_bound() {
        Bound::Included(&start) => Some(start),
        Bound::Excluded(&start) => start.checked_add(1),
        Bound::Unbounded => Some(0),
    };
    let end = match range.end_bound() {
        Bound::Included(&end) => end.checked_add(1),
        Bound::Excluded(&end) => Some(end),
        Bound::Unbounded => Some(len),
    };
    match (start, end) {
        (Some(start), Some(end)) if start <= end && end <= len => Ok(start..end),
        _ => Err(Error::OutOfRange {
            start: start.unwrap_or(usize::MAX),
            end: end.unwrap_or(usize::MAX),
            len,
        }),
    }
}

/// Fails unless a `T` may stand at `address`.
fn check_aligned<T>(address: u64) -> Result<()> {
    let align = align_of::<T>();
    match address % align as u64 {
        0 => Ok(()),
        _ => {
            Err(Error::Invalid(format!("{address:#x} lacks the items' alignment of {align} bytes")))
        }
    }
}
