//! Holding a stream until everything is queued, so that the GPU can be timed alone.

use std::cell::Cell;
use std::time::Duration;

use super::{Lab, Outcome};
use crate::driver::{Grid, Kernel, Queue, Result, Signal};

pub struct Gate {
    kernel: Kernel,
    opened: Signal,
    expired: Signal,
    turn: Cell<u32>,
}

impl Gate {
    pub fn new(lab: &mut Lab<'_>) -> Outcome<Self> {
        Ok(Self {
            kernel: lab.kernel("gate")?,
            opened: lab.gpu.signal()?,
            expired: lab.gpu.signal()?,
            turn: Cell::new(0),
        })
    }

    /// Holds the stream while `work` runs, for half a second at most. `None` if that ran out.
    ///
    /// `work` must not free, load or first launch a kernel, copy pageable memory or fill the queue:
    /// each of those waits for the gate.
    pub fn hold<'q, T>(
        &'q self,
        queue: Queue<'q>,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<Option<T>> {
        self.spin(queue, Duration::from_millis(500))?;
        let result = work();
        let held = self.expired.load() != self.turn.get();
        self.opened.store(self.turn.get());
        Ok(Some(result?).filter(|_| held))
    }

    /// Keeps the stream busy for `time`, unless it is opened.
    pub fn spin<'q>(&'q self, queue: Queue<'q>, time: Duration) -> Result<()> {
        self.turn.set(self.turn.get() + 1);
        let args = (&self.opened, &self.expired, self.turn.get(), time.as_nanos() as u64);
        // SAFETY: these are the kernel's parameters, and it ends at the deadline.
        unsafe { queue.launch(&self.kernel, Grid::ONE, args) }
    }

    /// Whether the latest [`Gate::spin`] has run out, which the CPU sees with no driver call.
    pub fn has_expired(&self) -> bool {
        self.expired.load() == self.turn.get()
    }
}
