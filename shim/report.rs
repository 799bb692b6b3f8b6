//! Delivers a [`Record`]: to a function in this process for `explain`, or to a ring for `trace`.

use core::ffi::c_void;
use core::mem::transmute;
use core::ptr::null_mut;
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::{Acquire, Release};

use crate::record::{Record, Sink};

static SINK: AtomicPtr<c_void> = AtomicPtr::new(null_mut());

/// Sends all further records to `sink`.
#[unsafe(no_mangle)]
pub extern "C" fn doorbell_shim_watch(sink: Sink) {
    SINK.store(sink as *mut c_void, Release);
}

/// Whether a record would go anywhere.
pub fn is_wanted() -> bool {
    !SINK.load(Acquire).is_null() || crate::watch::session::is_wanted()
}

pub fn send(record: &mut Record) {
    // SAFETY: the pointer is null or a `Sink`.
    match unsafe { transmute::<*mut c_void, Option<Sink>>(SINK.load(Acquire)) } {
        Some(sink) => sink(record),
        None => crate::watch::system_call(record),
    }
}
