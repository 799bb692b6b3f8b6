//! Walks this thread's native stack.

use core::ffi::{c_int, c_void};
use core::ops::ControlFlow;

const GO_ON: c_int = 0;
const STOP: c_int = 5;

// Linked statically: loading the system's libgcc_s could displace a newer one that the program has.
#[link(name = "gcc_eh", kind = "static", modifiers = "-bundle")]
unsafe extern "C" {
    fn _Unwind_Backtrace(
        visit: extern "C" fn(*mut c_void, *mut c_void) -> c_int,
        visitor: *mut c_void,
    ) -> c_int;
    fn _Unwind_GetIP(frame: *mut c_void) -> usize;
    fn _Unwind_GetCFA(frame: *mut c_void) -> usize;
}

#[derive(Clone, Copy)]
pub struct Frame {
    /// Where it goes on once its callee returns, which is just after its call.
    pub resume: usize,
    /// Its stack pointer at that call.
    pub stack: usize,
}

/// Shows `visit` each frame, from the innermost outwards.
pub fn walk<F: FnMut(Frame) -> ControlFlow<()>>(mut visit: F) {
    extern "C" fn step<F: FnMut(Frame) -> ControlFlow<()>>(
        frame: *mut c_void,
        visitor: *mut c_void,
    ) -> c_int {
        // SAFETY: the unwinder passed this frame, and the pointer to `visit` that it was given.
        let flow = unsafe {
            let frame = Frame { resume: _Unwind_GetIP(frame), stack: _Unwind_GetCFA(frame) };
            (*visitor.cast::<F>())(frame)
        };
        if flow.is_continue() { GO_ON } else { STOP }
    }
    // SAFETY: `step` gets the pointer back, and nothing else uses `visit` meanwhile.
    unsafe { _Unwind_Backtrace(step::<F>, (&raw mut visit).cast()) };
}
