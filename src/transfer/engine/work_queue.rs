//! Sharing the numbered pieces of one job among threads, without a lock.
//!
//! Piece numbers count up for the life of the queue and are never reused, so a thread that was
//! descheduled in one job cannot claim a piece of the next by mistake.

use core::marker::PhantomData;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::sync::{AtomicPtr, AtomicU64, yield_now};

/// Does one piece of a job, given its index. It must not panic.
pub(super) type Task<'a> = &'a (dyn Fn(usize) + Sync);

/// Keeps a counter off its neighbours' cache lines.
#[repr(align(128))]
struct Counter(AtomicU64);

/// A queue on which `WINDOW` pieces may be open and unfinished at once. All zeros is an empty one.
pub(super) struct WorkQueue<const WINDOW: usize> {
    /// The first piece that nobody has claimed.
    next: Counter,
    /// The first piece that may not be claimed yet.
    limit: Counter,
    /// Slot `n % WINDOW` holds `n + 1` once piece `n` is finished.
    finished: [AtomicU64; WINDOW],
    /// The number of the job's first piece.
    first: AtomicU64,
    /// Its true lifetime is the [`Job`]'s.
    task: AtomicPtr<Task<'static>>,
}

/// The owner's handle on the job in progress. Dropping it waits for the pieces that are claimed.
pub(super) struct Job<'a, const WINDOW: usize> {
    work_queue: &'a WorkQueue<WINDOW>,
    first: u64,
    /// How many pieces from the start are known to be finished.
    finished: usize,
    task: PhantomData<&'a Task<'a>>,
}

impl<const WINDOW: usize> WorkQueue<WINDOW> {
    pub(super) fn new() -> Self {
        Self {
            next: Counter(AtomicU64::new(0)),
            limit: Counter(AtomicU64::new(0)),
            finished: core::array::from_fn(|_| AtomicU64::new(0)),
            first: AtomicU64::new(0),
            task: AtomicPtr::new(core::ptr::null_mut()),
        }
    }

    /// Posts a job with no piece open yet.
    ///
    /// # Safety
    /// The work queue must have no other job, and the result must be dropped, not forgotten.
    pub(super) unsafe fn post<'a>(&'a self, task: &'a Task<'a>) -> Job<'a, WINDOW> {
        let first = self.limit.0.load(Relaxed);
        self.first.store(first, Relaxed);
        self.task.store(core::ptr::from_ref(task).cast_mut().cast(), Relaxed);
        Job { work_queue: self, first, finished: 0, task: PhantomData }
    }

    /// Claims one open piece and does it. Returns whether there was one.
    pub(super) fn work(&self) -> bool {
        // Acquiring `limit` makes visible what the owner did before it opened the piece.
        let claim = |next| (next < self.limit.0.load(Acquire)).then_some(next + 1);
        let Ok(piece) = self.next.0.fetch_update(Relaxed, Relaxed, claim) else { return false };
        // SAFETY: the piece is this thread's, and the job is not dropped until it is finished.
        let task = unsafe { *self.task.load(Relaxed) };
        task((piece - self.first.load(Relaxed)) as usize);
        self.slot(piece).store(piece + 1, Release);
        true
    }

    fn slot(&self, piece: u64) -> &AtomicU64 {
        &self.finished[(piece % WINDOW as u64) as usize]
    }
}

impl<const WINDOW: usize> Job<'_, WINDOW> {
    /// Lets the first `count` pieces be claimed, and returns how many are waiting for a thread.
    /// No more than `WINDOW` may be beyond those that are known to be finished.
    pub(super) fn open(&mut self, count: usize) -> usize {
        debug_assert!(count <= self.finished + WINDOW);
        let limit = self.first + count as u64;
        self.work_queue.limit.0.fetch_max(limit, Release);
        limit.saturating_sub(self.work_queue.next.0.load(Relaxed)) as usize
    }

    /// How many pieces from the start are finished, with no gap.
    pub(super) fn finished(&mut self) -> usize {
        let mut piece = self.first + self.finished as u64;
        while self.work_queue.slot(piece).load(Acquire) == piece + 1 {
            piece += 1;
        }
        self.finished = (piece - self.first) as usize;
        self.finished
    }

    /// Has the owner do a piece: see [`WorkQueue::work`].
    pub(super) fn work(&self) -> bool {
        self.work_queue.work()
    }
}

impl<const WINDOW: usize> Drop for Job<'_, WINDOW> {
    fn drop(&mut self) {
        // Take every piece that is still open, so that nobody starts one.
        let claimed = self.work_queue.next.0.swap(self.work_queue.limit.0.load(Relaxed), Relaxed);
        while self.first + (self.finished() as u64) < claimed {
            yield_now();
        }
    }
}
