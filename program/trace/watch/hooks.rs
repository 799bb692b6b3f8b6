//! The functions that the preloaded shim exports to this process.

use std::ffi::{CStr, c_void};
use std::mem::transmute;

use crate::trace::shim::record::Sink;

fn find(name: &CStr) -> *mut c_void {
    // SAFETY: the name is a C string.
    unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) }
}

/// Has the shim send its events to `sink`. False if it is not loaded.
pub fn watch(sink: Sink) -> bool {
    // SAFETY: this is its signature in shim/report.rs.
    let function: Option<extern "C" fn(Sink)> = unsafe { transmute(find(c"doorbell_shim_watch")) };
    function.map(|watch| watch(sink)).is_some()
}

/// Reports accesses to doorbell pages by single-stepping them.
#[derive(Clone, Copy)]
pub struct Stepper {
    pub guard: unsafe extern "C" fn(page: usize) -> bool,
    pub unguard_all: extern "C" fn(),
}

impl Stepper {
    /// `None` on a CPU where the shim cannot single-step.
    pub fn find() -> Option<Self> {
        // SAFETY: this is its signature in shim/doorbell/mod.rs.
        let guard: Option<unsafe extern "C" fn(usize) -> bool> =
            unsafe { transmute(find(c"doorbell_shim_guard")) };
        // SAFETY: likewise.
        let unguard_all: Option<extern "C" fn()> =
            unsafe { transmute(find(c"doorbell_shim_unguard")) };
        Some(Self { guard: guard?, unguard_all: unguard_all? })
    }
}
