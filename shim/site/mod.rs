//! Finds where in the program a driver call comes from.
//!
//! A site is described once, and after that known by an id, which is a hash of its description. So
//! the same line has the same id in every process. Native addresses get their names in the tracer.

mod description;
pub mod interpreter;
mod memo;
mod native;
mod python;

use core::cell::Cell;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use crate::hooks::Invocation;
use crate::protocol::event::Call;
use crate::protocol::role::Role;
use crate::sys;
use crate::watch::writer::Writer;
use description::Scratch;

/// The site of the last launch that Python made.
static LAST_PYTHON_LAUNCH: AtomicU64 = AtomicU64::new(0);

/// What one thread remembers of its sites. It starts as zeros.
pub struct Sites {
    is_autograd: Cell<bool>,
    knows_its_name: Cell<bool>,
    python: python::Cache,
    native: native::Cache,
    scratch: Scratch,
}

impl Sites {
    /// The id of the site of a call that has just returned, or 0.
    #[inline(always)]
    pub fn find(&self, writer: &Writer, invocation: &Invocation, call: &Call) -> u64 {
        let role = invocation.function.role;
        // No finding is about these, and a runtime makes hundreds of them as it starts.
        if matches!(role, Role::Resolve | Role::FindKernel | Role::RecordEvent | Role::Other) {
            return 0;
        }
        self.find_within(writer, invocation, Some(call))
    }

    /// The id of any call's site, however long it takes to find.
    pub fn find_at_any_cost(&self, writer: &Writer, invocation: &Invocation) -> u64 {
        self.find_within(writer, invocation, None)
    }

    /// With a `call`, a native stack is unwound only if there is time for that.
    #[inline(always)]
    fn find_within(&self, writer: &Writer, invocation: &Invocation, call: Option<&Call>) -> u64 {
        let role = invocation.function.role;
        if let Some(site) = self.python.find(writer, &self.scratch, invocation) {
            if role.launches() && LAST_PYTHON_LAUNCH.load(Relaxed) != site {
                LAST_PYTHON_LAUNCH.store(site, Relaxed);
            }
            return site;
        }
        // PyTorch runs a backward pass on a thread of its own, with no Python. The line that asked
        // for it has just launched the kernel that fills in the first gradient.
        match LAST_PYTHON_LAUNCH.load(Relaxed) {
            site @ 1.. if self.is_autograd() => site,
            _ => self.native.find(writer, &self.scratch, invocation, call),
        }
    }

    fn is_autograd(&self) -> bool {
        if !self.knows_its_name.replace(true) {
            self.is_autograd.set(sys::thread_name().starts_with(b"pt_autograd"));
        }
        self.is_autograd.get()
    }
}
