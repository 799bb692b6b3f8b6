//! Stands in front of every driver function that is in the table, however a program reaches it.
//!
//! One that links to libcuda binds to the [`stubs`] that the shim exports. One that asks `dlsym` or
//! `cuGetProcAddress` is handed a stub by [`lookup`]. All lead to [`dispatch`], which has the call
//! as an [`Invocation`], and [`operation`] reads its arguments.

mod lookup;
pub mod operation;
mod stubs;
mod unload;

use core::mem::transmute;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use crate::protocol::functions::{FUNCTIONS, Function, HOOKS, HOOKS_OF_A_FUNCTION};
use crate::protocol::role::Role;
use crate::{capture, driver, help, loader, watch};
pub use stubs::use_passes;
use stubs::{Caller, WORDS};

/// Where each hook leads, or 0.
static TARGETS: [AtomicUsize; HOOKS] = [const { AtomicUsize::new(0) }; HOOKS];

/// A call on its way to the driver.
pub struct Invocation<'a> {
    pub hook: usize,
    pub function: &'static Function,
    /// The definition that the program meant to call.
    pub target: usize,
    pub caller: &'a Caller,
}

impl Invocation<'_> {
    /// An argument that is a pointer or 64 bits wide. A narrower one has junk in its upper half.
    /// Past the function's last, it is junk or 0.
    #[inline(always)]
    pub fn argument(&self, position: usize) -> u64 {
        self.caller.word(self.function, position) as u64
    }

    /// Makes the call as the program made it.
    #[inline(always)]
    pub fn forward(&self) -> u32 {
        type W = usize;
        type Target = unsafe extern "C" fn(W, W, W, W, W, W, W, W, W, W, W, W, W, W) -> u32;
        let [a, b, c, d, e, f, g, h, i, j, k, l, m, n]: [W; WORDS] =
            core::array::from_fn(|position| self.caller.word(self.function, position));
        // SAFETY: each argument is what the program passed, and a C function ignores those that it
        // does not take.
        unsafe { transmute::<usize, Target>(self.target)(a, b, c, d, e, f, g, h, i, j, k, l, m, n) }
    }

    /// Calls the same function, which must take no more than these arguments.
    ///
    /// # Safety
    /// They must be right for it.
    pub unsafe fn forward_with(&self, [a, b, c, d, e, f, g, h, i]: [u64; 9]) -> u32 {
        type Target = unsafe extern "C" fn(u64, u64, u64, u64, u64, u64, u64, u64, u64) -> u32;
        // SAFETY: passed on to the caller.
        unsafe { transmute::<usize, Target>(self.target)(a, b, c, d, e, f, g, h, i) }
    }

    /// The first arguments, for [`Self::forward_with`].
    pub fn arguments(&self) -> [u64; 9] {
        core::array::from_fn(|position| self.argument(position))
    }

    /// Does what the program asked for. A trace times a call that is taken over as it would the driver.
    #[inline(always)]
    fn perform(&self) -> u32 {
        match self.function.role {
            Role::Resolve => lookup::resolve(self),
            _ if help::wants(self.function) => help::perform(self),
            role if capture::follows(role) => capture::forward(self),
            _ => self.forward(),
        }
    }
}

extern "C" fn dispatch(hook: usize, caller: &Caller) -> u32 {
    let function = &FUNCTIONS[hook / HOOKS_OF_A_FUNCTION];
    let target = match TARGETS[hook].load(Relaxed) {
        0 => bind_export(function, caller),
        target => Some(target),
    };
    let Some(target) = target else { return driver::NOT_FOUND };
    let invocation = Invocation { hook, function, target, caller };
    watch::driver_call(&invocation, || invocation.perform())
}

/// Finds where an exported hook leads, on its first call.
#[cold]
#[inline(never)]
fn bind_export(function: &Function, caller: &Caller) -> Option<usize> {
    let target = loader::next_definition(function.name().as_bytes(), caller.resume())?;
    TARGETS[function.symbol as usize * HOOKS_OF_A_FUNCTION].store(target, Relaxed);
    Some(target)
}

/// Whether anything is to be done in front of this function.
fn is_wanted(function: &Function) -> bool {
    let serves_help = function.role == Role::Resolve || capture::follows(function.role);
    watch::session::is_wanted() || help::wants(function) || serves_help && help::is_on()
}

/// A hook that leads to `target`, or `target` itself if the function needs none or has none left.
fn hook_for(function: &Function, target: usize) -> usize {
    if !is_wanted(function) {
        return target;
    }
    let exported = function.symbol as usize * HOOKS_OF_A_FUNCTION;
    let leads_there = |&hook: &usize| {
        let taken = TARGETS[hook].compare_exchange(0, target, Relaxed, Relaxed);
        taken.is_ok() || taken == Err(target)
    };
    (exported + 1..exported + HOOKS_OF_A_FUNCTION).find(leads_there).map_or(target, stubs::address)
}
