//! Reads from a call's arguments what it does.

use super::Invocation;
use crate::driver::Driver;
use crate::protocol::event::{LEGACY_STREAM, PER_THREAD_STREAM, memory};
use crate::protocol::role::{Awaited, CopyShape, End, Handle, Role};

/// One end of a copy.
#[derive(Clone, Copy)]
pub struct Place {
    pub address: u64,
    /// One of the kinds in [`memory`].
    pub memory: u8,
}

/// A copy. A batch has its first item's ends, and all its items' bytes.
#[derive(Clone, Copy)]
pub struct Transfer {
    pub to: Place,
    pub from: Place,
    pub bytes: u64,
}

impl Invocation<'_> {
    /// The stream that it works on. Stream 0 is given as the stream that it stands for.
    pub fn stream(&self) -> Option<u64> {
        let handle = match self.function.role {
            Role::Copy(_, stream) | Role::Enqueue(stream) => {
                stream.map_or(0, |position| self.argument(position))
            }
            Role::Launch(position) => self.argument(position),
            // `CUlaunchConfig::hStream`.
            Role::LaunchWithConfig => self.word_behind(0, 4)?,
            Role::RecordEvent => self.argument(1),
            Role::Wait(Awaited::Stream) => self.argument(0),
            _ => return None,
        };
        Some(self.stream_named(handle))
    }

    /// The stream that a handle means to this function.
    pub fn stream_named(&self, handle: u64) -> u64 {
        match handle {
            0 if self.function.per_thread => PER_THREAD_STREAM,
            0 => LEGACY_STREAM,
            handle => handle,
        }
    }

    pub fn kernel(&self) -> Option<u64> {
        match self.function.role {
            Role::Launch(_) => Some(self.argument(0)),
            Role::LaunchWithConfig => Some(self.argument(1)),
            _ => None,
        }
    }

    pub fn transfer(&self) -> Option<Transfer> {
        let Role::Copy(shape, _) = self.function.role else { return None };
        let bytes = self.copied_bytes()?;
        let (to, from) = match shape {
            CopyShape::Linear { to, from, .. } => (self.end(to), self.end(from)),
            CopyShape::Rectangle => (self.described_end(9)?, self.described_end(2)?),
            CopyShape::Volume => (self.described_end(15)?, self.described_end(4)?),
            CopyShape::Batch => {
                (self.any(self.word_behind(0, 0)?), self.any(self.word_behind(1, 0)?))
            }
        };
        Some(Transfer { to, from, bytes })
    }

    /// A copy's size, for which the driver need not be asked.
    pub fn copied_bytes(&self) -> Option<u64> {
        let Role::Copy(shape, _) = self.function.role else { return None };
        let field = |index| self.word_behind(0, index);
        Some(match shape {
            CopyShape::Linear { bytes, .. } => self.argument(bytes),
            CopyShape::Rectangle => field(14)?.wrapping_mul(field(15)?),
            CopyShape::Volume => field(22)?.wrapping_mul(field(23)?).wrapping_mul(field(24)?),
            CopyShape::Batch => (0..self.argument(3) as usize)
                .map_while(|index| self.word_behind(2, index))
                .reduce(u64::wrapping_add)?,
        })
    }

    /// The handle and the size of what a call that has succeeded acquired.
    pub fn acquired(&self, handle: Handle) -> Option<(u64, u64)> {
        Some(match handle {
            Handle::Written => (self.word_behind(0, 0)?, 0),
            Handle::WrittenWithSize => (self.word_behind(0, 0)?, self.argument(1)),
            Handle::WrittenWithArea => {
                (self.word_behind(0, 0)?, self.argument(2).wrapping_mul(self.argument(3)))
            }
            Handle::Given => (self.argument(0), self.argument(1)),
            Handle::OfDevice => (self.argument(1) & u64::from(u32::MAX), 0),
        })
    }

    /// The handle of what it releases, as [`Self::acquired`] gave it.
    pub fn released(&self) -> u64 {
        let is_device = self.function.name().starts_with("cuDevice");
        self.argument(0) & if is_device { u32::MAX.into() } else { u64::MAX }
    }

    /// Word `index` of what an argument points to. `None` if that is null.
    pub fn word_behind(&self, position: usize, index: usize) -> Option<u64> {
        let words = self.argument(position) as *const u64;
        // SAFETY: the table says that the driver takes this argument as a pointer to so many words.
        (!words.is_null()).then(|| unsafe { words.add(index).read_unaligned() })
    }

    fn end(&self, end: End) -> Place {
        match end {
            End::Device(at) => Place { address: self.argument(at), memory: memory::DEVICE },
            End::Any(at) => self.any(self.argument(at)),
        }
    }

    /// An end in a 2-D or 3-D copy's description: a type, and then an address for each type.
    fn described_end(&self, index: usize) -> Option<Place> {
        let field = |offset| self.word_behind(0, index + offset);
        Some(match field(0)? as u32 {
            1 => self.any(field(1)?),
            2 => Place { address: field(2)?, memory: memory::DEVICE },
            3 => Place { address: field(3)?, memory: memory::DEVICE },
            _ => self.any(field(2)?),
        })
    }

    fn any(&self, address: u64) -> Place {
        Place { address, memory: Driver::of(self).memory_at(address) }
    }
}
