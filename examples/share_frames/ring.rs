//! Frames in device memory that two processes map, and the GPU's work on them.

use std::os::fd::OwnedFd;

use doorbell::driver::{
    Access, AddressRange, DeviceBuffer, DeviceSlice, Grid, Kernel, Location, PhysicalMemory,
    Signal, Stream,
};
use doorbell::{Gpu, Result};

pub const SLOTS: u64 = 4;
const FRAME_BYTES: usize = 640 * 480 * 4;

pub struct Ring {
    stream: Stream,
    memory: PhysicalMemory,
    addresses: AddressRange,
}

impl Ring {
    pub fn create(gpu: &Gpu) -> Result<Self> {
        let granularity = gpu.granularity(Location::Device)?;
        let size = (SLOTS as usize * FRAME_BYTES).next_multiple_of(granularity);
        Self::map(gpu, gpu.create_shareable(size, Location::Device)?)
    }

    /// A descriptor and a size, for [`Ring::import`] in another process.
    pub fn export(&self) -> Result<(OwnedFd, usize)> {
        Ok((self.memory.export()?, self.memory.size()))
    }

    /// The memory stays for as long as any process has it.
    pub fn import(gpu: &Gpu, descriptor: OwnedFd, size: usize) -> Result<Self> {
        Self::map(gpu, gpu.import_physical(descriptor, size)?)
    }

    fn map(gpu: &Gpu, memory: PhysicalMemory) -> Result<Self> {
        let mut addresses = gpu.reserve(memory.size())?;
        addresses.map(0, &memory)?;
        addresses.set_access(.., Access::ReadWrite)?;
        Ok(Self { stream: gpu.stream()?, memory, addresses })
    }

    fn frame(&self, number: u64) -> Result<DeviceSlice<'_, u32>> {
        let start = (number % SLOTS) as usize * FRAME_BYTES;
        self.addresses.slice(start..start + FRAME_BYTES)
    }

    /// It waits for the GPU, since nothing else orders one process's work with the other's.
    pub fn draw(&self, number: u64) -> Result<()> {
        let frame = self.frame(number)?;
        self.stream.gpu().scope(|s| s.queue(&self.stream).fill(frame, colour(number)))
    }
}

/// Opaque RGBA, which differs from frame to frame.
fn colour(number: u64) -> u32 {
    0xff00_0000 | number as u32
}

/// Looks at every pixel of a frame where it lies, with a kernel.
pub struct Checker {
    compare: Kernel,
    expected: DeviceBuffer<u32>,
    differs: Signal,
}

impl Checker {
    pub fn new(gpu: &Gpu) -> Result<Self> {
        let compare = gpu.load_ptx(include_str!("../../kernels/basic.ptx"))?.kernel("compare")?;
        Ok(Self { compare, expected: gpu.alloc(FRAME_BYTES / 4)?, differs: gpu.signal()? })
    }

    /// It waits for the GPU too, so the slot can then be given back.
    pub fn is_right(&self, ring: &Ring, number: u64) -> Result<bool> {
        let arguments = (ring.frame(number)?, &self.expected, FRAME_BYTES, &self.differs);
        self.differs.store(0);
        ring.stream.gpu().scope(|s| {
            let q = s.queue(&ring.stream);
            q.fill(&self.expected, colour(number))?;
            // SAFETY: it reads that many bytes of two buffers which have them, and sets one word.
            unsafe { q.launch(&self.compare, Grid::new(64, 256), arguments) }
        })?;
        Ok(self.differs.load() == 0)
    }
}
