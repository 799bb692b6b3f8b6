//! The driver's own scheme in miniature: a command ring in mapped memory, a doorbell, a fence, and a
//! resident kernel that plays the GPU's front end. A request makes no driver call.
//!
//! The doorbell holds the number of commands submitted, with the latest of them beside it, so a
//! lone command costs one read across the link. The fence holds the number done, with a digest of
//! all of them in order, which stands for the work.
//!
//! A resident kernel stalls every free and module load in the process, so it exits after 10 ms
//! however busy it is, and whoever waits launches it again. The next one starts from the fence, so
//! a command that races an exit runs exactly once.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Duration;

use doorbell::driver::{Grid, Kernel, Queue, Result, Stream};

// In words. Those that the GPU writes are on other cache lines than those that the CPU writes.
const DOORBELL: usize = 0;
const FENCE: usize = 16;
const EXITED: usize = 32;
const RING: usize = 48;
const SLOTS: u32 = 64;
const WORDS: usize = RING + SLOTS as usize;

const PTX: &str = include_str!("../../kernels/transfer.ptx");
const RESIDENCE: Duration = Duration::from_millis(10);

pub struct Mailbox<'q> {
    stream: &'q Stream,
    queue: Queue<'q>,
    kernel: &'q Kernel,
    /// Only loaded and stored, since older Jetsons have no atomic updates on pinned memory.
    words: &'q [AtomicU64; WORDS],
    device_address: u64,
    submitted: u32,
    launches: u64,
}

/// What the fence's digest becomes after one more command.
pub fn digest(before: u32, command: u32) -> u32 {
    before.wrapping_mul(31).wrapping_add(command)
}

/// Lends `work` a mailbox that is served on `stream` by `serve_mailbox`, from kernels/transfer.cu.
pub fn with_mailbox<T>(
    stream: &Stream,
    work: impl FnOnce(&mut Mailbox<'_>) -> Result<T>,
) -> Result<T> {
    let gpu = stream.gpu();
    let (kernel, mut memory) =
        (gpu.load_ptx(PTX)?.kernel("serve_mailbox")?, gpu.pinned_from(&[0u64; WORDS])?);
    let device_address = memory.mapped_mut(gpu)?.as_raw();
    // SAFETY: there are that many aligned words, and nothing else reaches them until `memory` drops.
    let words = unsafe { &*memory.as_raw().cast::<[AtomicU64; WORDS]>() };
    gpu.scope(|s| {
        work(&mut Mailbox {
            stream,
            queue: s.queue(stream),
            kernel: &kernel,
            words,
            device_address,
            submitted: 0,
            launches: 0,
        })
    })
}

impl Mailbox<'_> {
    /// Puts a command in the ring, once there is room, and rings the doorbell.
    #[inline]
    pub fn submit(&mut self, command: u32) -> Result<()> {
        self.wait_until_fewer_than(SLOTS)?;
        self.words[RING + (self.submitted % SLOTS) as usize].store(command.into(), Relaxed);
        self.submitted = self.submitted.wrapping_add(1);
        // Release keeps the slot's store ahead of this one for other CPUs. The GPU is outside their
        // shareability domain on Arm, so it takes a barrier of wider reach.
        #[cfg(target_arch = "aarch64")]
        // SAFETY: a barrier has no other effect.
        unsafe {
            std::arch::asm!("dmb oshst", options(nostack, preserves_flags));
        }
        self.words[DOORBELL].store(u64::from(self.submitted) << 32 | u64::from(command), Release);
        Ok(())
    }

    /// Waits for every command so far, and gives their digest.
    #[inline]
    pub fn wait(&mut self) -> Result<u32> {
        self.wait_until_fewer_than(1)
    }

    /// How often the kernel has been launched.
    pub fn launches(&self) -> u64 {
        self.launches
    }

    #[inline]
    fn wait_until_fewer_than(&mut self, outstanding: u32) -> Result<u32> {
        loop {
            for _ in 0..1 << 16 {
                let fence = self.words[FENCE].load(Acquire);
                if self.submitted.wrapping_sub((fence >> 32) as u32) < outstanding {
                    return Ok(fence as u32);
                }
                if self.words[EXITED].load(Acquire) == self.launches {
                    self.launch()?;
                }
            }
            // A kernel that has died sets no word, and only the driver knows of it.
            self.stream.is_done()?;
        }
    }

    #[cold]
    fn launch(&mut self) -> Result<()> {
        let args = (self.device_address, self.launches + 1, RESIDENCE.as_nanos() as u64);
        // SAFETY: these are the kernel's parameters. It keeps to the mailbox, and ends at its deadline.
        unsafe { self.queue.launch(self.kernel, Grid::ONE, args) }.map(|()| self.launches += 1)
    }
}
