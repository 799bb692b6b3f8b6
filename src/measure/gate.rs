//! Holding a stream until everything is queued, so that the GPU never waits for the CPU.

use std::cell::Cell;
use std::time::Duration;

use crate::driver::{Gpu, Grid, Kernel, Queue, Result, Signal};

/// A kernel that spins until the CPU writes the number of its turn, or until a deadline.
#[derive(Debug)]
pub(super) struct Gate {
    kernel: Kernel,
    opened: Signal,
    expired: Signal,
    turn: Cell<u32>,
}

/// Opens the gate when it is dropped, which a panic does too.
pub(super) struct Closed<'a>(&'a Gate);

impl Gate {
    pub fn new(gpu: &Gpu) -> Result<Self> {
        Ok(Self {
            kernel: gpu.load_ptx(crate::kernels::MEASURE)?.kernel("gate")?,
            opened: gpu.signal()?,
            expired: gpu.signal()?,
            turn: Cell::new(0),
        })
    }

    pub fn close<'q>(&'q self, queue: Queue<'q>, deadline: Duration) -> Result<Closed<'q>> {
        self.turn.set(self.turn.get().wrapping_add(1));
        let args = (&self.opened, &self.expired, self.turn.get(), deadline.as_nanos() as u64);
        // SAFETY: these are the kernel's parameters, and it ends at the deadline.
        unsafe { queue.launch(&self.kernel, Grid::ONE, args) }.map(|()| Closed(self))
    }

    /// Whether the latest turn, which must have ended, ran into its deadline.
    pub fn has_expired(&self) -> bool {
        self.expired.load() == self.turn.get()
    }
}

impl Drop for Closed<'_> {
    fn drop(&mut self) {
        self.0.opened.store(self.0.turn.get());
    }
}
