//! Copier's work queue, whose atomics guard plain memory, under every reordering and
//! every interleaving with up to two preemptions.
#![allow(clippy::undocumented_unsafe_blocks)]

#[path = "../src/transfer/work_queue.rs"]
mod work_queue;

mod sync {
    pub use loom::sync::{RwLock, atomic::AtomicU64};
    pub use loom::thread::yield_now;
}

use loom::cell::UnsafeCell;
use loom::sync::Arc;
use work_queue::WorkQueue;

/// Plain memory, on which loom reports any access that is not ordered with the others.
struct Slot(UnsafeCell<usize>);
unsafe impl Sync for Slot {}

impl Slot {
    fn add(&self, amount: usize) -> usize {
        self.0.with_mut(|value| unsafe { (*value += amount, *value).1 })
    }
}

fn with_workers(workers: usize, tries: usize, owner: fn(&WorkQueue)) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(2);
    model.check(move || {
        let work_queue = Arc::new(WorkQueue::new(2));
        let spawn = |work_queue: Arc<WorkQueue>| {
            loom::thread::spawn(move || (0..tries).for_each(|_| _ = work_queue.work()))
        };
        let threads = Vec::from_iter((0..workers).map(|_| spawn(work_queue.clone())));
        owner(&work_queue);
        threads.into_iter().for_each(|thread| thread.join().unwrap());
    });
}

/// As a ring does, the owner writes a slot before it opens the piece, and reads it afterwards.
fn run_job(work_queue: &WorkQueue, pieces: usize) {
    let ring = [Slot(UnsafeCell::new(0)), Slot(UnsafeCell::new(0))];
    let task = |piece: usize| _ = ring[piece % 2].add(1);
    let mut job = unsafe { work_queue.post(&task) };
    let (mut opened, mut checked) = (0, 0);
    while checked < pieces {
        if opened < pieces.min(checked + 2) {
            ring[opened % 2].add(10);
            opened += 1;
            job.open(opened);
        } else if job.finished() > checked {
            assert_eq!(ring[checked % 2].add(0), 11 * (checked / 2 + 1));
            checked += 1;
        } else if !work_queue.work() {
            loom::thread::yield_now();
        }
    }
}

#[test]
fn each_piece_is_done_once_between_its_opening_and_its_finish() {
    with_workers(1, 3, |work_queue| run_job(work_queue, 3));
    with_workers(2, 1, |work_queue| run_job(work_queue, 1));
}

#[test]
fn a_job_that_is_dropped_early_is_left_alone_and_does_not_leak_into_the_next() {
    with_workers(1, 2, |work_queue| {
        let slot = [Slot(UnsafeCell::new(0)), Slot(UnsafeCell::new(0))];
        let task = |piece: usize| _ = slot[piece].add(1);
        unsafe { work_queue.post(&task) }.open(2);
        assert!(slot[0].add(0) >= slot[1].add(0));
        run_job(work_queue, 1);
    });
}
