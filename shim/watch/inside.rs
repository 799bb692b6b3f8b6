//! Knows which hooked call a thread is in, even if `longjmp` or an exception takes it out of one.

use core::cell::Cell;

use super::writer::Writer;
use crate::hooks::Invocation;
use crate::protocol::functions::Function;

/// A call that lies further than this below another is on another stack.
const DEEPEST: usize = 1 << 20;

pub struct Inside {
    function: Cell<Option<&'static Function>>,
    /// The call's return address, and where on the stack that lies.
    resume: Cell<usize>,
    place: Cell<usize>,
}

impl Inside {
    pub fn function(&self) -> Option<&'static Function> {
        self.function.get()
    }

    #[inline(always)]
    pub fn enter(&self, invocation: &Invocation) {
        self.resume.set(invocation.caller.resume());
        self.place.set(invocation.caller.resume_place());
        self.function.set(Some(invocation.function));
    }

    #[inline(always)]
    pub fn leave(&self) {
        self.function.set(None);
    }

    /// Whether `invocation` is made from within another call. If that has been left, it is reported.
    #[inline(always)]
    pub fn encloses(&self, invocation: &Invocation, writer: &Writer) -> bool {
        self.function.get().is_some_and(|outer| self.is_still_in(outer, invocation, writer))
    }

    #[cold]
    fn is_still_in(&self, outer: &Function, invocation: &Invocation, writer: &Writer) -> bool {
        let place = self.place.get();
        let is_deeper =
            (1..DEEPEST).contains(&place.wrapping_sub(invocation.caller.resume_place()));
        // SAFETY: this thread's stack reached there, and its pointer is now a little below.
        if is_deeper && unsafe { (place as *const usize).read_volatile() } == self.resume.get() {
            return true;
        }
        self.leave();
        crate::sys::keeping_errno(|| writer.abandon(outer));
        false
    }
}
