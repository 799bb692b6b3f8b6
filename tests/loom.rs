//! Copier's board, whose atomics guard plain memory, under every reordering and
//! every interleaving with up to two preemptions.
#![allow(clippy::undocumented_unsafe_blocks)]

#[path = "../src/transfer/board.rs"]
mod board;

mod sync {
    pub use loom::sync::{RwLock, atomic::AtomicU64};
    pub use loom::thread::yield_now;
}

use board::Board;
use loom::cell::UnsafeCell;
use loom::sync::Arc;

/// Plain memory, on which loom reports any access that is not ordered with the others.
struct Slot(UnsafeCell<usize>);
unsafe impl Sync for Slot {}

impl Slot {
    fn add(&self, amount: usize) -> usize {
        self.0.with_mut(|value| unsafe { (*value += amount, *value).1 })
    }
}

fn with_workers(workers: usize, tries: usize, owner: fn(&Board)) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(2);
    model.check(move || {
        let board = Arc::new(Board::new(2));
        let spawn = |board: Arc<Board>| {
            loom::thread::spawn(move || (0..tries).for_each(|_| _ = board.work()))
        };
        let threads = Vec::from_iter((0..workers).map(|_| spawn(board.clone())));
        owner(&board);
        threads.into_iter().for_each(|thread| thread.join().unwrap());
    });
}

/// As a ring does, the owner writes a slot before it opens the piece, and reads it afterwards.
fn run_job(board: &Board, pieces: usize) {
    let ring = [Slot(UnsafeCell::new(0)), Slot(UnsafeCell::new(0))];
    let task = |piece: usize| _ = ring[piece % 2].add(1);
    let mut job = unsafe { board.post(&task) };
    let (mut opened, mut checked) = (0, 0);
    while checked < pieces {
        if opened < pieces.min(checked + 2) {
            ring[opened % 2].add(10);
            opened += 1;
            job.open(opened);
        } else if job.finished() > checked {
            assert_eq!(ring[checked % 2].add(0), 11 * (checked / 2 + 1));
            checked += 1;
        } else if !board.work() {
            loom::thread::yield_now();
        }
    }
}

#[test]
fn each_piece_is_done_once_between_its_opening_and_its_finish() {
    with_workers(1, 3, |board| run_job(board, 3));
    with_workers(2, 1, |board| run_job(board, 1));
}

#[test]
fn a_job_that_is_dropped_early_is_left_alone_and_does_not_leak_into_the_next() {
    with_workers(1, 2, |board| {
        let slot = [Slot(UnsafeCell::new(0)), Slot(UnsafeCell::new(0))];
        let task = |piece: usize| _ = slot[piece].add(1);
        unsafe { board.post(&task) }.open(2);
        assert!(slot[0].add(0) >= slot[1].add(0));
        run_job(board, 1);
    });
}
