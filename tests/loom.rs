//! The parts of Copier whose atomics guard plain memory, under every reordering and
//! every interleaving with up to two preemptions.
#![allow(clippy::undocumented_unsafe_blocks)]

#[path = "../src/transfer/counter_link.rs"]
mod counter_link;
#[allow(dead_code, reason = "only the engine sends in place")]
#[path = "../src/transfer/engine/link.rs"]
mod engine;
#[path = "../src/transfer/engine/slots.rs"]
mod slots;
#[path = "../src/transfer/engine/work_queue.rs"]
mod work_queue;

mod sync {
    pub use loom::sync::atomic::{AtomicPtr, AtomicU32, AtomicU64};
    pub use loom::thread::yield_now;
}

use std::sync::atomic::Ordering::{Acquire, Release};

use engine::Link;
use loom::cell::UnsafeCell;
use loom::sync::Arc;
use work_queue::Task;

type WorkQueue = work_queue::WorkQueue<2>;

/// Plain memory, on which loom reports any access that is not ordered with the others.
struct Slot(UnsafeCell<usize>);
unsafe impl Sync for Slot {}

impl Slot {
    fn add(&self, amount: usize) -> usize {
        self.0.with_mut(|value| unsafe { (*value += amount, *value).1 })
    }
}

/// With the orderings of `doorbell::driver::Signal`.
struct Signal(sync::AtomicU32);

impl Signal {
    fn load(&self) -> u32 {
        self.0.load(Acquire)
    }

    fn store(&self, value: u32) {
        self.0.store(value, Release);
    }
}

fn check(test: impl Fn() + Send + Sync + 'static) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(2);
    model.check(test);
}

fn with_workers(workers: usize, tries: usize, owner: fn(&WorkQueue)) {
    check(move || {
        let work_queue = Arc::new(WorkQueue::new());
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
    let task: Task<'_> = &|piece| _ = ring[piece % 2].add(1);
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
        } else if !job.work() {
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
        let task: Task<'_> = &|piece| _ = slot[piece].add(1);
        unsafe { work_queue.post(&task) }.open(2);
        assert!(slot[0].add(0) >= slot[1].add(0));
        run_job(work_queue, 1);
    });
}

#[test]
fn owners_take_turns_at_a_work_queue_and_help_each_other() {
    check(|| {
        let pool = Arc::new((slots::Slots::default(), [WorkQueue::new(), WorkQueue::new()]));
        let owner = |(slots, work_queues): &(slots::Slots, [WorkQueue; 2])| {
            let own = slots.take().unwrap();
            slots.taken_after(own).for_each(|other| _ = work_queues[other].work());
            run_job(&work_queues[own], 1);
            slots.give_back(own);
        };
        let shared = pool.clone();
        let other = loom::thread::spawn(move || owner(&shared));
        owner(&pool);
        other.join().unwrap();
    });
}

/// A thread plays the stream, in which `queued` of the three runs of an upload have been put.
fn ticket(queued: u32) {
    const BEFORE: u32 = u32::MAX - 1;
    check(move || {
        let signal = || Signal(sync::AtomicU32::new(BEFORE));
        let shared = Arc::new((signal(), signal(), [(); 2].map(|()| Slot(UnsafeCell::new(0)))));
        let gpu = shared.clone();
        let stream = loom::thread::spawn(move || {
            let (released, moved, ring) = &*gpu;
            for run in 0..queued {
                let number = BEFORE.wrapping_add(run + 1);
                while (released.load().wrapping_sub(number) as i32) < 0 {
                    loom::thread::yield_now();
                }
                assert_eq!(ring[run as usize % 2].add(0), 1 + run as usize / 2);
                moved.store(number);
            }
        });
        let ((released, moved, ring), is_over) = (&*shared, || queued < 3);
        let mut link = counter_link::CounterLink::new(released, moved, BEFORE, &is_over);
        let sent = (0..3).try_for_each(|run| {
            while run >= 2 && !link.query(run % 2)? {
                loom::thread::yield_now();
            }
            ring[run % 2].add(1);
            unsafe { link.copy(0..0, std::ptr::null_mut()) }.and_then(|()| link.record(run % 2))
        });
        stream.join().unwrap();
        assert!(sent.is_ok() || queued < 3);
        assert_eq!(link.has_moved(BEFORE.wrapping_add(3)).ok(), (queued == 3).then_some(true));
    });
}

#[test]
fn a_tickets_ring_is_refilled_only_after_the_gpu_has_read_it() {
    ticket(3);
}

#[test]
fn a_ticket_whose_runs_were_not_all_queued_does_not_wait_for_them() {
    (0..3).for_each(ticket);
}
