//! Fills in what a call works on.

use crate::driver::{self, Driver};
use crate::hooks::Invocation;
use crate::protocol::event::{Call, flag, memory};
use crate::protocol::role::{Awaited, Resource, Role};
use crate::{capture, help};

/// What its arguments say.
#[inline(always)]
pub fn before(invocation: &Invocation, call: &mut Call) {
    call.stream = invocation.stream().unwrap_or(0);
    call.object = match invocation.function.role {
        Role::RecordEvent | Role::Wait(Awaited::Event) => invocation.argument(0),
        Role::Release(_) => invocation.released(),
        _ => invocation.kernel().unwrap_or(0),
    };
    if let Some(copy) = invocation.transfer() {
        (call.from, call.to, call.bytes) = (copy.from.memory, copy.to.memory, copy.bytes);
        let is_download = matches!(copy.to.memory, memory::PAGEABLE | memory::PINNED);
        call.object = if is_download { copy.from.address } else { copy.to.address };
    }
    if help::wants(invocation.function) {
        call.flags |= flag::HELPED;
    }
    if capture::holds(Driver::of(invocation), call.stream) {
        call.flags |= flag::CAPTURING;
    }
}

/// What it gave back, once it has succeeded.
#[inline(always)]
pub fn after(invocation: &Invocation, call: &mut Call) {
    const CU_STREAM_NON_BLOCKING: u64 = 1;
    let Role::Acquire(resource, handle) = invocation.function.role else { return };
    (call.object, call.bytes) = invocation.acquired(handle).unwrap_or_default();
    match resource {
        Resource::ManagedMemory => driver::note_managed_memory(),
        Resource::Stream if invocation.argument(1) & CU_STREAM_NON_BLOCKING != 0 => {
            call.flags |= flag::NON_BLOCKING;
        }
        _ => {}
    }
}
