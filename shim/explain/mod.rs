//! Pauses a program around the driver calls that `doorbell explain` has picked, and at its ioctls.

mod nvtx;
mod pause;
mod turn;

use core::cell::Cell;
use core::sync::atomic::Ordering::Relaxed;

use crate::driver::{self, Driver};
use crate::hooks::Invocation;
use crate::protocol::event::{self, Call, Plain, flag, memory};
use crate::protocol::functions::{Function, Symbol};
use crate::protocol::pause::{Closing, Opening, reason};
use crate::protocol::role::{CopyShape, Role};
use crate::record::Record;
use crate::watch::thread::Thread;
use crate::watch::{describe, kernels, session};
use crate::{doorbell, sys};
use pause::pause;
pub use turn::{end_for_good, forget_other_threads};

/// The most parameters of a kernel that are asked for.
const MOST_PARAMETERS: usize = 256;

/// What is kept for each thread. It starts as zeros.
pub struct Explained {
    /// Whether it counts as being in the driver.
    has_entered: Cell<bool>,
    /// The turn of its picked call, or 0.
    turn: Cell<u64>,
    ranges: nvtx::Stack,
}

#[cold]
#[inline(never)]
pub fn driver_call(invocation: &Invocation, perform: impl FnOnce() -> u32) -> u32 {
    let thread = Thread::current().filter(|_| invocation.function.role != Role::Resolve);
    let Some(thread) = thread else { return perform() };
    if thread.inside.encloses(invocation, &thread.writer) {
        // This may be a signal handler's call, with the handler's mask.
        if sys::keeping_errno(doorbell::is_blocked) {
            sys::keeping_errno(turn::disturb);
        }
        return perform();
    }
    let mut call = Call { function: invocation.function.symbol as u32, ..Call::default() };
    sys::keeping_errno(|| before(thread, invocation, &mut call));
    call.start = sys::now();
    call.result = perform();
    call.end = sys::now();
    sys::keeping_errno(|| after(thread, invocation, &mut call));
    call.result
}

pub fn system_call(thread: &Thread, record: &Record) {
    pause(thread, reason::RECORD, record.bytes());
}

fn before(thread: &Thread, invocation: &Invocation, call: &mut Call) {
    abandon_call(thread);
    thread.inside.enter(invocation);
    let function = invocation.function;
    let is_picked = is_picked(function);
    if is_picked || is_remembered(function) || function.role.launches() {
        describe::before(invocation, call);
        call.site = thread.sites.find_at_any_cost(&thread.writer, invocation);
    }
    thread.explained.has_entered.set(true);
    if !is_picked {
        if let Some(turn) = turn::enter(function.role != Role::Getter) {
            pause(thread, reason::CUT, turn.bytes());
        }
        return;
    }

    call.flags |= flag::PICKED;
    let pageable = pageable_end(invocation).unwrap_or_default();
    let (turn, is_alone) = turn::take();
    thread.explained.turn.set(turn);
    let opening = Opening {
        turn,
        site: call.site,
        pageable,
        function: call.function,
        is_alone: is_alone.into(),
        blocks_signals: doorbell::is_blocked().into(),
    };
    pause(thread, reason::OPENING, opening.bytes());
}

fn after(thread: &Thread, invocation: &Invocation, call: &mut Call) {
    let (turn, function) = (thread.explained.turn.get(), invocation.function);
    close(thread, call.start, call.end);
    if call.result == driver::SUCCESS {
        describe::after(invocation, call);
        kernels::name(thread, invocation);
        if let Some(kernel) = invocation.kernel().filter(|_| turn != 0) {
            send_parameters(thread, Driver::of(invocation), kernel);
        }
    }
    if matches!(function.symbol, Symbol::cuMemMap | Symbol::cuMemUnmap) {
        (call.object, call.bytes) = (invocation.argument(0), invocation.argument(1));
    }
    if turn != 0 || is_remembered(function) {
        thread.writer.send(event::CALL, [call.bytes()]);
    }
    thread.explained.leave();
    thread.inside.leave();
}

/// Ends a call that the thread has jumped out of, or been cancelled in, if there is one.
pub fn abandon_call(thread: &Thread) {
    close(thread, thread.explained.turn.get(), sys::now());
    thread.explained.leave();
}

/// Ends the watching of this thread's picked call, if it is in one.
fn close(thread: &Thread, start: u64, end: u64) {
    let turn = thread.explained.turn.get();
    if turn != 0 {
        let closing = Closing { turn, start, end, was_disturbed: turn::finish(turn).into() };
        pause(thread, reason::CLOSING, closing.bytes());
    }
}

impl Explained {
    fn leave(&self) {
        if self.has_entered.replace(false) {
            turn::leave(self.turn.replace(0));
        }
    }
}

fn is_picked(function: &Function) -> bool {
    let Some(picks) = session::shared().map(|shared| &shared.picks) else { return false };
    picks.functions[function.symbol as usize].load(Relaxed) != 0
        && nvtx::is_in_range(picks)
        && (picks.first.load(Relaxed)..picks.end.load(Relaxed))
            .contains(&picks.matched.fetch_add(1, Relaxed))
}

/// Whether it changes what a later call's addresses mean.
fn is_remembered(function: &Function) -> bool {
    matches!(function.role, Role::Acquire(..) | Role::Release(_))
        || matches!(function.symbol, Symbol::cuMemMap | Symbol::cuMemUnmap)
        || function.sends_a_graph()
}

fn pageable_end(invocation: &Invocation) -> Option<[u64; 2]> {
    let is_linear = matches!(invocation.function.role, Role::Copy(CopyShape::Linear { .. }, _));
    let copy = invocation.transfer().filter(|_| is_linear)?;
    let end = [copy.from, copy.to].into_iter().find(|end| end.memory == memory::PAGEABLE)?;
    Some([end.address, copy.bytes])
}

/// Drivers before CUDA 12.4 do not tell.
fn send_parameters(thread: &Thread, driver: Driver, kernel: u64) {
    let (mut list, mut count) = ([[0u8; 8]; MOST_PARAMETERS], 0);
    // A launch takes either kind of handle.
    for symbol in [Symbol::cuFuncGetParamInfo, Symbol::cuKernelGetParamInfo] {
        for (index, slot) in list.iter_mut().enumerate() {
            let (mut offset, mut size) = (0u64, 0u64);
            let arguments = [kernel as _, index, &raw mut offset as _, &raw mut size as _];
            // SAFETY: the kernel has just been launched, and there is room for both answers.
            if unsafe { driver.must(symbol, arguments) }.is_none() {
                break;
            }
            (*slot, count) = ((offset << 32 | size).to_ne_bytes(), index + 1);
        }
        if count > 0 {
            break;
        }
    }
    if (1..MOST_PARAMETERS).contains(&count) {
        thread.writer.send(event::PARAMETERS, [list[..count].as_flattened()]);
    }
}
