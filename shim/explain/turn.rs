//! Lets a picked call be alone in the driver, so that all that is submitted meanwhile is its own.
//!
//! Other threads' calls wait for its turn to end. Every wait is bounded, since the picked call may
//! itself be waiting for one of them. Times are in nanoseconds.

use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

use crate::{doorbell, sys};

/// How long a turn holds other threads back.
const LONGEST_TURN: u64 = 200_000_000;
/// How long a picked call waits for the calls that are under way.
const PATIENCE: u64 = 20_000_000;
const PAUSE: u32 = 50_000;

/// When the turn began, which also names it, or 0.
static TURN: AtomicU64 = AtomicU64::new(0);
/// How many threads are in the driver, and how many are held back.
static INSIDE: AtomicU32 = AtomicU32::new(0);
static HELD_BACK: AtomicU32 = AtomicU32::new(0);
static IS_DISTURBED: AtomicBool = AtomicBool::new(false);
/// Set while a call is under way that has been waited for in vain.
static IS_OCCUPIED: AtomicBool = AtomicBool::new(false);

/// Enters the driver for a call that is not picked. If it `may_submit`, it ends a turn that has gone
/// on too long, and gives that.
pub fn enter(may_submit: bool) -> Option<u64> {
    let turn = loop {
        HELD_BACK.fetch_add(1, SeqCst);
        let turn = wait_for_turn();
        HELD_BACK.fetch_sub(1, SeqCst);
        INSIDE.fetch_add(1, SeqCst);
        if TURN.load(SeqCst) == turn {
            break turn;
        }
        INSIDE.fetch_sub(1, SeqCst);
    };
    if turn == 0 {
        return None;
    }
    disturb();
    may_submit.then(|| TURN.compare_exchange(turn, 0, SeqCst, SeqCst).ok())?
}

/// Enters it for a picked call. Gives the turn, and whether no other thread is in the driver.
pub fn take() -> (u64, bool) {
    // Otherwise a thread's picked calls would keep every other thread out for as long as they last.
    wait_until(|| HELD_BACK.load(SeqCst) == 0);
    let turn = loop {
        let last = wait_for_turn();
        let turn = sys::now().max(last + 1);
        if TURN.compare_exchange(last, turn, SeqCst, SeqCst).is_ok() {
            break turn;
        }
    };
    INSIDE.fetch_add(1, SeqCst);
    // The guards of a turn that went on too long are still up.
    doorbell::exclusively(|| {
        doorbell::lift_guards();
        IS_DISTURBED.store(false, SeqCst);
    });
    let is_alone = || INSIDE.load(SeqCst) == 1;
    let is_alone = if IS_OCCUPIED.load(SeqCst) { is_alone() } else { wait_until(is_alone) };
    IS_OCCUPIED.store(!is_alone, SeqCst);
    (turn, is_alone)
}

/// Guards a doorbell's page, if `turn` has the driver to itself.
///
/// # Safety
/// As for [`doorbell::guard`].
pub unsafe fn guard(turn: u64, page: usize) -> bool {
    doorbell::exclusively(|| {
        let is_alone = INSIDE.load(SeqCst) == 1 && !IS_DISTURBED.load(SeqCst);
        // SAFETY: passed on to the caller.
        turn != 0 && TURN.load(SeqCst) == turn && is_alone && unsafe { doorbell::guard(page) }
    })
}

/// Lifts the guards for the rest of the turn.
pub fn disturb() {
    doorbell::exclusively(|| {
        IS_DISTURBED.store(true, SeqCst);
        doorbell::lift_guards();
    });
}

/// Watching may end while a picked call goes on, and other threads' calls then take no turns.
#[inline(always)]
pub fn end_for_good() {
    if TURN.load(SeqCst) != 0 {
        sys::keeping_errno(disturb);
    }
}

/// Lifts the guards of a call that has returned. True if they were lifted before.
pub fn finish(turn: u64) -> bool {
    doorbell::exclusively(|| {
        let is_own = TURN.load(SeqCst) == turn;
        if is_own {
            doorbell::lift_guards();
        }
        !is_own || IS_DISTURBED.load(SeqCst)
    })
}

/// `turn` is 0 for a call that was not picked.
pub fn leave(turn: u64) {
    if turn != 0 {
        finish(turn);
    }
    INSIDE.fetch_sub(1, SeqCst);
    _ = TURN.compare_exchange(turn, 0, SeqCst, SeqCst);
}

/// In a forked child, only the thread that forked is left, and it may be in a call.
pub fn forget_other_threads(this: Option<&super::Explained>) {
    INSIDE.store(this.is_some_and(|it| it.has_entered.get()).into(), SeqCst);
    HELD_BACK.store(0, SeqCst);
    TURN.store(0, SeqCst);
}

/// Gives 0, or a turn that has gone on too long.
fn wait_for_turn() -> u64 {
    loop {
        let turn = TURN.load(SeqCst);
        if turn == 0 || sys::now().saturating_sub(turn) > LONGEST_TURN {
            return turn;
        }
        sys::sleep(PAUSE);
    }
}

fn wait_until(is_done: impl Fn() -> bool) -> bool {
    let deadline = sys::now() + PATIENCE;
    while !is_done() {
        if sys::now() > deadline {
            return false;
        }
        sys::sleep(PAUSE);
    }
    true
}
