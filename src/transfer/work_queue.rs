//! Sharing the numbered pieces of one job among threads, without a lock between pieces.
//!
//! Piece numbers count up for the life of the queue and are never reused, so a thread that was
//! descheduled in one job cannot claim a piece of the next by mistake.

use std::marker::PhantomData;
use std::sync::PoisonError;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::sync::{AtomicU64, RwLock, yield_now};

/// Does one piece of a job, given its index. It must not panic.
pub(super) type Task<'a> = dyn Fn(usize) + Sync + 'a;

/// Keeps a counter off its neighbours' cache lines.
#[repr(align(128))]
struct Counter(AtomicU64);

pub(super) struct WorkQueue {
    /// The first piece that nobody has claimed.
    next: Counter,
    /// The first piece that may not be claimed yet.
    limit: Counter,
    /// Slot `n % window` holds `n + 1` once piece `n` is finished.
    finished: Box<[AtomicU64]>,
    /// The number of the job's first piece, and its task, whose true lifetime is the [`Job`]'s.
    task: RwLock<Option<(u64, &'static Task<'static>)>>,
}

/// The owner's handle on the job in progress. Dropping it waits for the pieces that are claimed.
pub(super) struct Job<'a> {
    work_queue: &'a WorkQueue,
    first: u64,
    /// How many pieces from the start are known to be finished.
    finished: usize,
    task: PhantomData<&'a Task<'a>>,
}

impl WorkQueue {
    /// A work queue on which `window` pieces may be open and unfinished at once.
    pub(super) fn new(window: usize) -> Self {
        Self {
            next: Counter(AtomicU64::new(0)),
            limit: Counter(AtomicU64::new(0)),
            finished: (0..window).map(|_| AtomicU64::new(0)).collect(),
            task: RwLock::new(None),
        }
    }

    /// Posts a job with no piece open yet.
    ///
    /// # Safety
    /// The work queue must have no other job, and the result must be dropped, not forgotten.
    pub(super) unsafe fn post<'a>(&'a self, task: &'a Task<'a>) -> Job<'a> {
        let first = self.limit.0.load(Relaxed);
        // SAFETY: the task is called only for a claimed piece, and `Job::drop` waits for those.
        let task = unsafe { std::mem::transmute::<&Task<'a>, &'static Task<'static>>(task) };
        *self.task.write().unwrap_or_else(PoisonError::into_inner) = Some((first, task));
        Job { work_queue: self, first, finished: 0, task: PhantomData }
    }

    /// Claims one open piece and does it. Returns whether there was one.
    pub(super) fn work(&self) -> bool {
        // Acquiring `limit` makes visible what the owner did before it opened the piece.
        let claim = |next| (next < self.limit.0.load(Acquire)).then_some(next + 1);
        let Ok(piece) = self.next.0.fetch_update(Relaxed, Relaxed, claim) else { return false };
        if let Some((first, task)) = *self.task.read().unwrap_or_else(PoisonError::into_inner) {
            task((piece - first) as usize);
        }
        self.slot(piece).store(piece + 1, Release);
        true
    }

    fn slot(&self, piece: u64) -> &AtomicU64 {
        &self.finished[(piece % self.finished.len() as u64) as usize]
    }
}

impl Job<'_> {
    /// Lets the first `count` pieces be claimed, and returns how many are waiting for a thread.
    pub(super) fn open(&mut self, count: usize) -> usize {
        debug_assert!(count <= self.finished + self.work_queue.finished.len());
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
}

impl Drop for Job<'_> {
    fn drop(&mut self) {
        // Take every piece that is still open, so that nobody starts one.
        let claimed = self.work_queue.next.0.swap(self.work_queue.limit.0.load(Relaxed), Relaxed);
        while self.first + (self.finished() as u64) < claimed {
            yield_now();
        }
        *self.work_queue.task.write().unwrap_or_else(PoisonError::into_inner) = None;
    }
}
