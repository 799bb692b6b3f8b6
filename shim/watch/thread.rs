//! What the shim keeps for each thread that uses the GPU.

use core::ffi::{c_int, c_uint, c_void};
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;

use super::inside::Inside;
use super::probe::Probe;
use super::writer::Writer;
use crate::explain::{self, Explained};
use crate::site::Sites;
use crate::sys;

static KEY: AtomicU32 = AtomicU32::new(0);

/// It has a mapping of its own, and every field starts as zeros.
pub struct Thread {
    pub inside: Inside,
    pub writer: Writer,
    pub probe: Probe,
    pub sites: Sites,
    pub explained: Explained,
}

type Hook = Option<extern "C" fn()>;

#[link(name = "pthread")]
unsafe extern "C" {
    safe fn pthread_key_create(key: &mut c_uint, end: extern "C" fn(*mut c_void)) -> c_int;
    safe fn pthread_getspecific(key: c_uint) -> *const c_void;
    safe fn pthread_setspecific(key: c_uint, value: *const c_void) -> c_int;
    safe fn pthread_atfork(before: Hook, in_parent: Hook, in_child: Hook) -> c_int;
}

/// Must succeed before [`Thread::current`] is called.
pub fn prepare() -> bool {
    let mut key = 0;
    let is_made = pthread_key_create(&mut key, end) == 0;
    KEY.store(key, Relaxed);
    is_made && pthread_atfork(None, None, Some(after_fork)) == 0
}

impl Thread {
    /// `None` if there is no memory for it. The caller must not keep it past its own return.
    #[inline(always)]
    pub fn current<'a>() -> Option<&'a Self> {
        Self::existing().or_else(Self::start)
    }

    #[inline(always)]
    fn existing<'a>() -> Option<&'a Self> {
        // SAFETY: the pointer is null, or this thread's mapping, which lasts until the thread ends.
        unsafe { pthread_getspecific(KEY.load(Relaxed)).cast::<Self>().as_ref() }
    }

    #[cold]
    fn start<'a>() -> Option<&'a Self> {
        let thread = sys::keeping_errno(|| sys::map(size_of::<Self>(), -1, 0))? as *const Self;
        pthread_setspecific(KEY.load(Relaxed), thread.cast());
        // SAFETY: the mapping is large enough, and zeros are a valid `Thread`.
        unsafe { thread.as_ref() }
    }
}

extern "C" fn end(thread: *mut c_void) {
    // SAFETY: this is the thread's mapping, and its key no longer leads there.
    unsafe {
        explain::abandon_call(&*thread.cast::<Thread>());
        (*thread.cast::<Thread>()).writer.close();
        sys::unmap(thread as usize, size_of::<Thread>());
    }
}

extern "C" fn after_fork() {
    crate::capture::forget_other_threads();
    crate::doorbell::after_fork();
    explain::forget_other_threads(Thread::existing().map(|thread| &thread.explained));
    if let Some(thread) = Thread::existing() {
        thread.writer.leave_to_parent();
    }
}
