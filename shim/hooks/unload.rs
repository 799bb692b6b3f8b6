//! Forgets the addresses in a library that the program unloads. It may come back at another place.

use core::ffi::{c_int, c_void};
use core::mem::transmute;
use core::sync::atomic::Ordering::Relaxed;

use super::TARGETS;
use crate::elf::Library;
use crate::site::interpreter;
use crate::{driver, loader, sys};

/// `dlclose`.
///
/// # Safety
/// As for glibc's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlclose(handle: *mut c_void) -> c_int {
    let next = sys::keeping_errno(|| loader::find(sys::RTLD_NEXT, c"dlclose".as_ptr()));
    // SAFETY: the shim links to a library that has `dlclose`, and the handle is the caller's.
    let result =
        unsafe { transmute::<usize, unsafe extern "C" fn(*mut c_void) -> c_int>(next)(handle) };

    let mut last: Option<Library> = None;
    let mut is_gone = |address| {
        last = last.filter(|library| library.holds(address)).or_else(|| Library::at(address));
        last.is_none()
    };
    for slot in TARGETS.iter().chain(driver::addresses()) {
        let address = slot.load(Relaxed);
        if address != 0 && is_gone(address) {
            _ = slot.compare_exchange(address, 0, Relaxed, Relaxed);
        }
    }
    if interpreter::address().is_some_and(is_gone) {
        interpreter::forget();
    }
    result
}
