//! Records a program's driver calls and system calls for `doorbell trace`.

pub mod describe;
mod getters;
mod inside;
pub mod kernels;
mod memory;
mod probe;
pub mod sent;
pub mod session;
pub mod thread;
pub mod writer;

use crate::hooks::Invocation;
use crate::protocol::event::{self, Call, Plain};
use crate::protocol::functions::Function;
use crate::protocol::rings::phase;
use crate::protocol::role::{Resource, Role};
use crate::record::{DOORBELL_PAGE, Record};
use crate::{caller, driver, explain, sys};
use thread::Thread;

/// Runs `perform`, and records it if a trace is under way.
#[inline(always)]
pub fn driver_call(invocation: &Invocation, perform: impl FnOnce() -> u32) -> u32 {
    let role = invocation.function.role;
    let is_wanted = match session::phase() {
        phase::RECORDING => true,
        phase::WAITING => explains_later_calls(role),
        phase::EXPLAINING => return explain::driver_call(invocation, perform),
        _ => {
            explain::end_for_good();
            false
        }
    };
    // A call inside another is the same call, on its way through another preloaded library.
    let thread = is_wanted.then(Thread::current).flatten();
    match thread.filter(|thread| !thread.inside.encloses(invocation, &thread.writer)) {
        Some(thread) if role == Role::Getter => getters::count(thread, invocation, perform),
        Some(thread) => record(thread, invocation, perform),
        None => perform(),
    }
}

#[inline(always)]
fn record(thread: &Thread, invocation: &Invocation, perform: impl FnOnce() -> u32) -> u32 {
    thread.inside.enter(invocation);
    thread.writer.prefetch();
    let mut call = Call { function: invocation.function.symbol as u32, ..Call::default() };
    let errno = sys::Errno::of_this_thread();
    errno.keep(|| {
        describe::before(invocation, &mut call);
        call.start = thread.writer.begin_call(invocation.function);
        thread.probe.before(invocation, &mut call);
    });
    call.result = perform();
    call.end = sys::now();
    errno.keep(|| {
        thread.probe.after(invocation, &mut call);
        if call.result == driver::SUCCESS {
            describe::after(invocation, &mut call);
            kernels::name(thread, invocation);
        }
        call.site = thread.sites.find(&thread.writer, invocation, &call);
        thread.writer.end_call();
        thread.writer.send(event::CALL, [call.bytes()]);
    });
    thread.inside.leave();
    call.result
}

fn explains_later_calls(role: Role) -> bool {
    matches!(
        role,
        Role::FindKernel
            | Role::Acquire(Resource::Stream | Resource::ManagedMemory, _)
            | Role::Release(Resource::Stream | Resource::Module)
    )
}

// SAFETY: it is `repr(C)`, and its integers leave no padding.
unsafe impl Plain for Record {}

/// Records an ioctl or an mmap, under the driver call that made it.
pub fn system_call(record: &mut Record) {
    // The ioctls of start-up tell the driver's version, so they are sent before recording begins.
    let Some(thread) = session::is_wanted().then(Thread::current).flatten() else { return };
    let inside = thread.inside.function();
    // A doorbell is reported from a signal handler, whose stack may be too small to unwind on.
    if record.kind != DOORBELL_PAGE {
        let name = |it: &Function| sys::padded(it.name().as_bytes());
        record.call = inside.map_or_else(caller::driver_call, name);
    }
    record.in_hook = inside.is_some().into();
    if session::is_explaining() {
        explain::system_call(thread, record);
    } else {
        thread.writer.send(event::SYSTEM_CALL, [record.bytes()]);
    }
}
