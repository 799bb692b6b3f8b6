//! Sends each kernel's name, once.

use core::ffi::CStr;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use super::sent::{self, mix};
use super::thread::Thread;
use crate::driver::Driver;
use crate::hooks::Invocation;
use crate::protocol::event;
use crate::protocol::role::{Resource, Role};

const LONGEST_NAME: usize = 4096;

/// Grows whenever a handle may have come to mean another kernel.
static UNLOADS: AtomicU64 = AtomicU64::new(0);

/// Follows a call that has succeeded.
#[inline(always)]
pub fn name(thread: &Thread, invocation: &Invocation) {
    let key = |kernel| mix(mix(UNLOADS.load(Relaxed), thread.writer.process().into()), kernel);
    let send = |kernel: u64, name: &CStr| {
        let name = &name.to_bytes()[..name.count_bytes().min(LONGEST_NAME)];
        thread.writer.send(event::KERNEL, [&kernel.to_ne_bytes(), name])
    };
    match (invocation.function.role, invocation.kernel()) {
        (_, Some(kernel)) => sent::once(key(kernel), || {
            Driver::of(invocation).kernel_name(kernel).is_none_or(|name| send(kernel, name))
        }),
        (Role::FindKernel, _) => {
            let (kernel, name) = (invocation.word_behind(0, 0), invocation.argument(2));
            if let Some(kernel) = kernel.filter(|_| name != 0) {
                // SAFETY: the driver has just read this C string.
                sent::once(key(kernel), || send(kernel, unsafe { CStr::from_ptr(name as _) }));
            }
        }
        (Role::Release(Resource::Module | Resource::Context), _) => {
            UNLOADS.fetch_add(1, Relaxed);
        }
        _ => {}
    }
}
