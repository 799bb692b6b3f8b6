//! One GPU's buffers and copies.

use crate::lab::check::{Checker, randomise};
use crate::lab::failure::Outcome;
use crate::lab::harness::timed;
use doorbell::driver::{DeviceBuffer, Gpu, Pinned, Result, Stream};
use doorbell_host::{allowed_cpus, cpus_near, keep_thread_on, memory_node};
use doorbell_run::figures::devices::Direction;

/// How many buffers of the size one GPU needs, on the host and on the device, rounded up.
pub const BUFFERS: (usize, usize) = (3, 3);
/// An untimed copy is this many times smaller than a timed one.
const UNTIMED_SHARE: usize = 4;

/// Where copies go.
struct Targets {
    on_host: Pinned<u8>,
    on_device: DeviceBuffer<u8>,
}

pub struct Copies {
    pub ordinal: usize,
    /// The CPUs of the GPU's NUMA node.
    near: Option<Vec<usize>>,
    up: Stream,
    down: Stream,
    checker: Option<Checker>,
    /// The same random bytes on both sides.
    input: Pinned<u8>,
    reference: DeviceBuffer<u8>,
    timed: Targets,
    /// They are apart, so that an untimed copy cannot make a timed one pass its check.
    untimed: Targets,
}

impl Copies {
    /// Pinned memory lands on the node of the thread that asks, so this one moves next to the GPU
    /// meanwhile.
    pub fn allocate(ordinal: usize, gpu: &Gpu, size: usize) -> Result<Self> {
        let near = cpus_near(&gpu.device().pci_address()?);
        let _moved = near.as_deref().and_then(Moved::to);
        let targets = |size| -> Result<_> {
            Ok(Targets { on_host: gpu.pinned(size)?, on_device: gpu.alloc(size)? })
        };
        Ok(Self {
            ordinal,
            near,
            up: gpu.stream()?,
            down: gpu.stream()?,
            checker: None,
            input: gpu.pinned(size)?,
            reference: gpu.alloc(size)?,
            timed: targets(size)?,
            untimed: targets(size / UNTIMED_SHARE)?,
        })
    }

    /// Makes the data, which must come before any copy.
    pub fn fill(&mut self) -> Outcome {
        randomise(&mut self.input);
        self.checker.insert(Checker::on(self.up.gpu())?).reference(&self.input, &self.reference)
    }

    pub fn gpu(&self) -> &Gpu {
        self.up.gpu()
    }

    pub fn memory_node(&self) -> Option<u32> {
        memory_node(&self.input[0])
    }

    /// Keeps the calling thread on the GPU's node, if it may run there.
    pub fn move_thread_near(&self) {
        _ = self.near.as_deref().map(keep_thread_on);
    }

    /// A copy that only keeps the link busy.
    pub fn untimed(&mut self, way: &Direction) -> Result<()> {
        self.copy(way, false)
    }

    /// The seconds of one copy and its wait.
    pub fn timed(&mut self, way: &Direction) -> Result<f64> {
        timed(|| self.copy(way, true))
    }

    fn copy(&mut self, way: &Direction, is_timed: bool) -> Result<()> {
        let Targets { on_host, on_device } =
            if is_timed { &mut self.timed } else { &mut self.untimed };
        let size = on_host.len();
        self.up.gpu().scope(|s| {
            if way.uploads {
                s.queue(&self.up).upload(self.input.slice(..size)?, &*on_device)?;
            }
            if way.downloads {
                s.queue(&self.down).download(self.reference.slice(..size)?, on_host)?;
            }
            Ok(())
        })
    }

    /// Checks what the timed copy brought, and wipes it.
    pub fn check(&mut self, way: &Direction) -> Outcome {
        let checker = self.checker.as_ref().expect("`fill` comes first");
        let (Targets { on_host, on_device }, expected) =
            (&mut self.timed, self.reference.as_slice());
        if way.uploads {
            checker.device(on_device.as_slice(), expected)?;
        }
        if way.downloads {
            checker.pinned(on_host, expected)?;
            // The device's target holds no data between samples, so this wipes the host's.
            self.down.download_sync(&*on_device, on_host)?;
        }
        Ok(())
    }
}

/// The CPUs that this thread goes back to when it is dropped.
struct Moved(Vec<usize>);

impl Moved {
    fn to(cpus: &[usize]) -> Option<Self> {
        let before = allowed_cpus().ok()?;
        keep_thread_on(cpus).ok().map(|()| Self(before))
    }
}

impl Drop for Moved {
    fn drop(&mut self) {
        _ = keep_thread_on(&self.0);
    }
}
