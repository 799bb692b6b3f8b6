//! Work on host memory alone, shared with the workers. It takes no lock and makes no thread.

use core::ops::Range;

use super::steering::{Pause, STALL};
use super::work_queue::Task;
use super::worker_pool::{Helpers, WINDOW};

impl Helpers<'_> {
    /// Runs `work` on each piece of `bytes`. A piece is `least_piece` or a multiple of that, and
    /// `blocks` says whether it may wait for a lock. False, with nothing done, if the pool is full.
    pub fn spread(
        self,
        bytes: usize,
        least_piece: usize,
        blocks: bool,
        work: &(dyn Fn(Range<usize>) + Sync),
    ) -> bool {
        let least_piece = least_piece.max(1);
        let piece = (bytes.div_ceil(least_piece).div_ceil(WINDOW) * least_piece).max(1);
        // Another job's owner is a thread of the program's, which a signal may stop.
        let Some(hired) = self.hire(true) else { return false };
        let task: Task<'_> = &|index| work(index * piece..bytes.min((index + 1) * piece));
        // SAFETY: the queue is this call's alone, and the job is a local.
        let mut job = unsafe { hired.work_queue().post(&task) };
        let count = bytes.div_ceil(piece);
        job.open(count);
        hired.wake(bytes);
        while job.work() {}
        let mut pause = Pause::default();
        while job.finished() < count {
            if !blocks && pause.elapsed() > STALL {
                hired.rescue();
            }
            pause.wait();
        }
        true
    }
}
