//! The engine's link to DMAs that are in a stream already, through two words of pinned memory.
//!
//! Each run waits in the stream until `released` has counted up to its number, and afterwards the
//! GPU stores that number in `moved`. The numbers wrap.

use std::ops::Range;

use super::Signal;
use super::engine::{FENCES, Link};

pub(super) struct CounterLink<'a> {
    released: &'a Signal,
    moved: &'a Signal,
    /// Whether the GPU may never get to a run.
    is_over: &'a dyn Fn() -> bool,
    /// The number of the last run that was released, and of the one before each fence.
    last: u32,
    fences: [u32; FENCES],
}

pub(super) struct GivenUp;

impl<'a> CounterLink<'a> {
    /// For the runs that follow number `last`.
    pub(super) fn new(
        released: &'a Signal,
        moved: &'a Signal,
        last: u32,
        is_over: &'a dyn Fn() -> bool,
    ) -> Self {
        Self { released, moved, is_over, last, fences: [0; FENCES] }
    }

    pub(super) fn has_moved(&self, run: u32) -> Result<bool, GivenUp> {
        match self.moved.load().wrapping_sub(run) as i32 {
            0.. => Ok(true),
            _ if (self.is_over)() => Err(GivenUp),
            _ => Ok(false),
        }
    }
}

impl Link for CounterLink<'_> {
    type Error = GivenUp;

    unsafe fn copy(&mut self, _: Range<usize>, _: *mut u8) -> Result<(), GivenUp> {
        self.last = self.last.wrapping_add(1);
        self.released.store(self.last);
        Ok(())
    }

    fn record(&mut self, fence: usize) -> Result<(), GivenUp> {
        self.fences[fence] = self.last;
        Ok(())
    }

    fn query(&mut self, fence: usize) -> Result<bool, GivenUp> {
        self.has_moved(self.fences[fence])
    }
}
