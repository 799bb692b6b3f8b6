//! A ring of mapped buffers, and what fills them.

use doorbell::Gpu;
use doorbell::driver::{Lend, Pinned, PinnedSlice, Registered};
use memmap2::MmapMut;

use super::Result;
use super::image::Layout;

pub const RING_BUFFERS: u32 = 6;

/// Owns the buffers that wait to be filled, so nothing else can touch one meanwhile.
pub trait Source {
    fn layout(&self) -> Layout;

    /// The buffers that have not been taken.
    fn ring(&self) -> &[Buffer];

    /// Goes back to a file's first frame, or throws a camera's old frames away.
    fn restart(&mut self) -> Result<()>;

    /// Waits for the next frame.
    fn take(&mut self) -> Result<Buffer>;

    fn give_back(&mut self, buffer: Buffer) -> Result<()>;

    /// The frame of this number since the restart, if it can be had again.
    fn reread(&self, number: usize) -> Result<Option<Vec<u8>>>;
}

doorbell::lend! {
    pub struct Buffer => BufferView {
        /// Its place in the ring.
        pub index: u32,
        pub memory: Memory,
    }
}

pub enum Memory {
    /// The GPU reaches the mapping itself.
    Registered(Registered<u8, MmapMut>),
    /// The driver refused that, so the CPU copies each frame to pinned memory.
    Staged { mapping: MmapMut, pinned: Pinned<u8>, refusal: String },
}

impl Memory {
    /// Registering is slow, so it is done once for each buffer and not for each frame.
    pub fn new(gpu: &Gpu, mapping: MmapMut) -> Result<Self> {
        match gpu.register_owner(mapping).map_err(|rejected| rejected.into_parts()) {
            Ok(registered) => Ok(Self::Registered(registered)),
            Err((error, Some(mapping))) => {
                let pinned = gpu.pinned(mapping.len())?;
                Ok(Self::Staged { mapping, pinned, refusal: error.to_string() })
            }
            Err((error, None)) => Err(error.into()),
        }
    }

    pub fn mapping(&mut self) -> &mut [u8] {
        match self {
            Self::Registered(registered) => registered,
            Self::Staged { mapping, .. } => mapping,
        }
    }

    /// Puts a new frame where the GPU can reach it.
    pub fn stage(&mut self) {
        if let Self::Staged { mapping, pinned, .. } = self {
            pinned.copy_from_slice(mapping);
        }
    }

    pub fn refusal(&self) -> Option<&str> {
        match self {
            Self::Registered(_) => None,
            Self::Staged { refusal, .. } => Some(refusal),
        }
    }
}

// SAFETY: it hands out the view of one of its fields, and nothing else.
unsafe impl Lend for Memory {
    type View<'a> = &'a mut PinnedSlice<u8>;

    fn view(&mut self) -> Self::View<'_> {
        match self {
            Self::Registered(registered) => registered.view(),
            Self::Staged { pinned, .. } => pinned.view(),
        }
    }
}
