//! The worker threads: how they find pieces, go to sleep and are woken.
//!
//! A job's owner does pieces too, so a wake-up that is lost costs time and nothing else.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, OnceLock};
use std::thread::{self, JoinHandle, Thread};
use std::time::{Duration, Instant};

use super::work_queue::WorkQueue;
use crate::driver::{Error, Process, Result};
use doorbell_host::keep_thread_on;

/// The most pieces of one job that may be open and unfinished at once.
pub(super) const WINDOW: usize = 1024;
/// How many workers one thread wakes.
const FAN_OUT: usize = 3;
/// How long a worker looks for its next piece before it sleeps: about one long DMA.
const PATIENCE: Duration = Duration::from_micros(150);

pub(super) struct WorkerPool {
    shared: Arc<Shared>,
    threads: Vec<JoinHandle<()>>,
    process: Process,
}

struct Shared {
    work_queues: Vec<WorkQueue>,
    workers: Vec<Worker>,
    /// How many more workers should be woken.
    wanted: AtomicUsize,
    stop: AtomicBool,
}

#[derive(Default)]
struct Worker {
    thread: OnceLock<Thread>,
    asleep: AtomicBool,
}

impl WorkerPool {
    /// Starts `workers` threads that serve that many work queues, on `cpus` if those are given.
    pub(super) fn start(
        workers: usize,
        work_queues: usize,
        cpus: Option<&[usize]>,
    ) -> Result<Self> {
        let shared = Arc::new(Shared {
            work_queues: (0..work_queues).map(|_| WorkQueue::new(WINDOW)).collect(),
            workers: (0..workers).map(|_| Worker::default()).collect(),
            wanted: AtomicUsize::new(0),
            stop: AtomicBool::new(false),
        });
        let mut pool = Self { shared, threads: Vec::new(), process: Process::this() };
        for index in 0..workers {
            let (shared, cpus) = (pool.shared.clone(), cpus.map(Vec::from));
            let spawned = thread::Builder::new().name("doorbell-copy".into()).spawn(move || {
                // Failing this costs only speed.
                let _ = cpus.as_deref().map(keep_thread_on);
                shared.serve(index);
            });
            pool.threads.push(spawned.map_err(Error::io("start a thread for Copier"))?);
        }
        Ok(pool)
    }

    pub(super) fn work_queue(&self, index: usize) -> &WorkQueue {
        &self.shared.work_queues[index]
    }

    pub(super) fn workers(&self) -> usize {
        self.threads.len()
    }

    /// Sees to it that `count` workers are awake, or all if there are fewer.
    pub(super) fn wake(&self, count: usize) {
        let awake =
            self.shared.workers.iter().filter(|worker| !worker.asleep.load(Relaxed)).count();
        self.shared.wanted.store(count.min(self.threads.len()).saturating_sub(awake), Relaxed);
        self.shared.wake(FAN_OUT);
    }

    /// Wakes at once, from this thread, those that [`WorkerPool::wake`] left for others to wake.
    pub(super) fn wake_all(&self) {
        self.shared.wake(usize::MAX);
    }
}

impl Shared {
    /// Each wake-up costs the waker a system call, so it wakes a few, and they wake the rest.
    fn wake(&self, most: usize) {
        let sleepers = self.workers.iter().filter(|worker| worker.asleep.load(Relaxed));
        for worker in sleepers.take(most) {
            if self.wanted.fetch_update(Relaxed, Relaxed, |wanted| wanted.checked_sub(1)).is_err() {
                return;
            }
            if worker.asleep.swap(false, Relaxed) {
                worker.thread.get().map(Thread::unpark);
            } else {
                self.wanted.fetch_add(1, Relaxed);
            }
        }
    }

    fn serve(&self, index: usize) {
        let me = &self.workers[index];
        me.thread.get_or_init(thread::current);
        // Workers start at different work queues, so that two jobs get a share each.
        let work_queues = || {
            self.work_queues
                .iter()
                .cycle()
                .skip(index % self.work_queues.len())
                .take(self.work_queues.len())
        };
        while !self.stop.load(Relaxed) {
            me.asleep.store(true, Relaxed);
            thread::park();
            me.asleep.store(false, Relaxed);
            self.wake(FAN_OUT);
            let mut last_piece = Instant::now();
            loop {
                if work_queues().any(WorkQueue::work) {
                    last_piece = Instant::now();
                } else if last_piece.elapsed() < PATIENCE {
                    std::hint::spin_loop();
                } else {
                    break;
                }
            }
        }
    }
}

impl Drop for WorkerPool {
    fn drop(&mut self) {
        let threads = std::mem::take(&mut self.threads);
        if self.process.check().is_err() {
            // A forked child does not have these threads.
            return std::mem::forget(threads);
        }
        self.shared.stop.store(true, Relaxed);
        for thread in threads {
            thread.thread().unpark();
            let _ = thread.join();
        }
    }
}
