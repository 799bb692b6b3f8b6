//! Takes calls over from the driver, for `doorbell run`. docs/run.md says what is promised.
//!
//! Whatever is not sure to be the same goes to the driver, with a [`Reason`] that is counted. So does
//! a call that we began and could not finish, which is how every error is the driver's own.
//!
//! [`Reason`]: crate::protocol::help::Reason

mod block;
mod checks;
mod copies;
mod faults;
mod gpu;
#[cfg(memcpy)]
mod host_copies;
mod huge_advice;
#[cfg(memcpy)]
mod libc_hooks;
mod pages;
mod pinned_ranges;
mod pinning;
mod quota;
mod request;
mod rings;
mod settings;
mod staging;
mod tally;
mod undisturbed;
mod verify;
mod workers;

use crate::driver::{self, Driver};
use crate::hooks::Invocation;
use crate::protocol::functions::{Function, Symbol};
use crate::protocol::role::{Resource, Role};
use crate::{capture, sys};
pub use huge_advice::rejoin;
pub use settings::is_on;

pub fn start() {
    settings::read();
    #[cfg(memcpy)]
    libc_hooks::find_next_definitions();
}

/// Whether calls of this function must go through [`perform`].
#[inline(always)]
pub fn wants(function: &Function) -> bool {
    let is_of_interest = matches!(
        function.role,
        Role::Copy(..)
            | Role::Acquire(Resource::PinnedMemory | Resource::ManagedMemory, _)
            | Role::Release(Resource::PinnedMemory | Resource::Context)
    );
    (is_of_interest || matches!(function.symbol, Symbol::cuInit | Symbol::cuMemHostGetFlags))
        && is_on()
}

#[inline(never)]
pub fn perform(invocation: &Invocation) -> u32 {
    #[cfg(memcpy)]
    host_copies::start_workers_if_missed(invocation);
    match invocation.function.role {
        Role::Release(Resource::Context) => end_context(invocation),
        // CUDA does not work in the child of a process that has used it, and our threads are gone.
        Role::Copy(..) if copies::is_large(invocation) && !workers::are_inherited() => {
            copies::perform(invocation)
        }
        Role::Acquire(Resource::PinnedMemory, _) | Role::Release(Resource::PinnedMemory)
            if !workers::are_inherited() =>
        {
            pinning::perform(invocation)
        }
        Role::Acquire(Resource::ManagedMemory, _) => {
            driver::note_managed_memory();
            invocation.forward()
        }
        _ if invocation.function.symbol == Symbol::cuInit => {
            tally::count_process();
            invocation.forward()
        }
        _ if invocation.function.symbol == Symbol::cuMemHostGetFlags => pinning::flags(invocation),
        _ => invocation.forward(),
    }
}

/// A context that ends takes its events and registrations with it, and leaves us the pages.
fn end_context(invocation: &Invocation) -> u32 {
    let result = capture::forward(invocation);
    if !workers::are_inherited() {
        sys::keeping_errno(|| {
            rings::sweep(Driver::of(invocation));
            pinning::sweep(Driver::of(invocation));
        });
    }
    result
}
