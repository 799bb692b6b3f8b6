//! Keeps faults on the program's memory off the workers, where its handler would not expect them.

use core::ffi::c_int;
use core::ops::Range;

use crate::engine::MADV_POPULATE_WRITE;
use crate::sys::{self, SIGSEGV};

const MADV_POPULATE_READ: c_int = 22;
const SIGBUS: c_int = 7;

#[derive(Clone, Copy)]
pub struct Faults {
    are_handled: bool,
}

impl Faults {
    /// With no handler, a fault ends the process alike on any thread. Before Linux 5.14 there is no
    /// asking whether one would come.
    pub fn now() -> Self {
        let has_handler = |signal| {
            // It is a `struct sigaction`, which starts with the handler.
            let mut action = [0usize; 19];
            // SAFETY: this only reads the action, for which there is room.
            unsafe { sys::sigaction(signal, core::ptr::null(), action.as_mut_ptr().cast()) };
            // 0 is the default, and 1 ignores it.
            action[0] > 1
        };
        // SAFETY: no page is named.
        let can_ask = || unsafe { sys::advise(0, 0, MADV_POPULATE_READ) };
        Self { are_handled: (has_handler(SIGSEGV) || has_handler(SIGBUS)) && can_ask() }
    }

    pub fn are_handled(self) -> bool {
        self.are_handled
    }

    /// Whether any thread may touch this memory. If not, the program's own must.
    pub fn allow(self, Range { start, end }: Range<usize>, writes: bool) -> bool {
        let advice = if writes { MADV_POPULATE_WRITE } else { MADV_POPULATE_READ };
        let first = start & !(sys::page_size() - 1);
        // SAFETY: this takes the faults that touching would, and changes no byte.
        !self.are_handled || unsafe { sys::advise(first, end - first, advice) }
    }
}

pub fn has_readable_ends(range: Range<usize>) -> bool {
    [range.start, range.end - 1].into_iter().all(sys::is_readable)
}
