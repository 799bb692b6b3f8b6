//! The engine on a link that is plain memory.
#![allow(clippy::undocumented_unsafe_blocks)]

use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering::SeqCst};
use std::time::{Duration, Instant};

use super::*;

/// Copies to or from `device` at once, and notes its runs.
struct Plain {
    direction: Direction,
    device: Vec<u8>,
    runs: Vec<(Range<usize>, usize)>,
}

impl Link for Plain {
    type Error = ();

    unsafe fn copy(&mut self, bytes: Range<usize>, pinned: *mut u8) -> Result<(), ()> {
        let ring = unsafe { std::slice::from_raw_parts_mut(pinned, bytes.len()) };
        match self.direction {
            Direction::Up => self.device[bytes.clone()].copy_from_slice(ring),
            Direction::Down => ring.copy_from_slice(&self.device[bytes.clone()]),
        }
        self.runs.push((bytes, pinned.addr()));
        Ok(())
    }

    fn record(&mut self, _: usize) -> Result<(), ()> {
        Ok(())
    }

    fn query(&mut self, _: usize) -> Result<bool, ()> {
        Ok(fastrand::bool())
    }
}

/// Gives the runs, each with its place in the ring. `before` runs ahead of each piece.
fn transfer(
    plan: Plan,
    helpers: Helpers<'_>,
    before: impl Fn() + Sync,
) -> Vec<(Range<usize>, usize)> {
    let mut block = vec![0; 100_003];
    fastrand::fill(&mut block);
    let mut data = block.repeat(plan.bytes().div_ceil(block.len()));
    data.truncate(plan.bytes());
    let (direction, zeros, mut ring) =
        (plan.direction(), vec![0; data.len()], vec![0; plan.ring_bytes()]);
    let (mut host, device) =
        if direction == Direction::Up { (data.clone(), zeros) } else { (zeros, data.clone()) };
    let start = AtomicPtr::new(host.as_mut_ptr());
    let stage = &|piece: &StagedPiece| {
        before();
        let (host, len) = (start.load(SeqCst).wrapping_add(piece.bytes.start), piece.bytes.len());
        match direction {
            Direction::Up => unsafe { piece.fill(0, host, len) },
            Direction::Down => unsafe { piece.drain(0, host, len) },
        }
        true
    };
    let (mut link, ring) = (Plain { direction, device, runs: Vec::new() }, ring.as_mut_ptr());
    assert!(unsafe { Transfer { plan, ring, helpers, stage }.run(&mut link) }.is_ok());
    assert!(link.device == data && host == data);
    link.runs.into_iter().map(|(bytes, pinned)| (bytes, pinned - ring.addr())).collect()
}

/// The pool is the whole process's.
static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());

fn with_workers(count: usize, test: impl FnOnce(&Workers)) {
    let _turn = ONE_AT_A_TIME.lock();
    test(&Workers::claim(count, CpuSet::allowed()).insisting());
}

#[test]
fn fixed_runs_are_those_that_were_announced() {
    with_workers(9, |workers| {
        for (bytes, ring) in
            [(1, 128 * KIB), (MIB + 1, 200 * KIB), (9 * MIB - 1, 3 * MIB), (40 * MIB, 16 * MIB)]
        {
            let (plan, announced) = Plan::new(Direction::Up, bytes, ring).with_fixed_runs();
            assert_eq!(
                transfer(plan, workers.for_transfer(bytes), || ()),
                Vec::from_iter(announced)
            );
        }
    });
}

#[test]
fn every_byte_arrives_however_the_plan_is_fitted_to_the_helpers() {
    with_workers(9, |workers| {
        for (count, compete) in [(0, false), (2, false), (9, false), (3, true)] {
            let mut helpers = workers.for_transfer(MIB).at_most(count);
            helpers.compete = compete;
            for (bytes, ring) in
                [(MIB + 1, MIB / 2), (3 * MIB - 1, 64 * MIB), (70 * MIB + 5, 64 * MIB)]
            {
                for direction in [Direction::Up, Direction::Down] {
                    transfer(Plan::new(direction, bytes, ring), helpers, || ());
                }
            }
        }
    });
}

#[test]
fn a_transfer_that_finds_every_slot_taken_goes_alone() {
    with_workers(1, |workers| {
        let helpers = workers.for_transfer(MIB);
        let hired = Vec::from_iter(std::iter::from_fn(|| helpers.hire(false)));
        assert_eq!(hired.len(), slots::SLOTS);
        let caller = os::pthread_self();
        transfer(Plan::new(Direction::Up, MIB, MIB / 4), helpers, || {
            assert_eq!(os::pthread_self(), caller)
        });
    });
}

#[test]
fn a_worker_that_is_off_its_core_with_a_piece_is_lent_the_callers_until_the_next() {
    let (all, caller) = (CpuSet::allowed(), os::pthread_self());
    if all.0.iter().map(|word| word.count_ones()).sum::<u32>() < 2 {
        return eprintln!("this needs two CPUs");
    }
    let (has_come, was_moved, is_back) = [false; 3].map(AtomicBool::new).into();
    let sleep_until = |done: &dyn Fn() -> bool| {
        let start = Instant::now();
        while !done() && start.elapsed() < Duration::from_secs(20) {
            std::thread::sleep(Duration::from_millis(1));
        }
        done()
    };
    with_workers(1, |workers| {
        // The caller leaves pieces for the worker, which sleeps as if it had been preempted.
        transfer(Plan::new(Direction::Up, 4 * MIB, MIB), workers.for_transfer(MIB), || {
            if os::pthread_self() == caller {
                sleep_until(&|| {
                    has_come.load(SeqCst) && was_moved.load(SeqCst) == is_back.load(SeqCst)
                });
            } else if !has_come.swap(true, SeqCst) {
                was_moved.store(sleep_until(&|| CpuSet::allowed() != all), SeqCst);
            } else if CpuSet::allowed() == all {
                is_back.store(true, SeqCst);
            }
        });
    });
    assert!(was_moved.load(SeqCst) && is_back.load(SeqCst));
}
