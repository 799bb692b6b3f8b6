//! The shim's own questions to the driver. They pass no hook, and change nothing.

use core::ffi::{CStr, c_char};
use core::mem::transmute;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};

use crate::elf::Library;
use crate::hooks::Invocation;
use crate::protocol::event::memory;
use crate::protocol::functions::{self, Symbol};
use crate::{loader, sys};

pub const SUCCESS: u32 = 0;
pub const NOT_FOUND: u32 = 500;
const NOT_READY: u32 = 600;

/// Each function's address: 0 until it is looked for, and `MISSING` if the driver has none.
static ADDRESSES: [AtomicUsize; functions::COUNT] =
    [const { AtomicUsize::new(0) }; functions::COUNT];
const MISSING: usize = 1;

static CAPTURES: AtomicU32 = AtomicU32::new(0);
static QUERIES: AtomicU32 = AtomicU32::new(0);
static HAS_MANAGED_MEMORY: AtomicBool = AtomicBool::new(false);

/// The driver that a hooked call is on its way to.
#[derive(Clone, Copy)]
pub struct Driver {
    /// An address in its library.
    near: usize,
}

impl Driver {
    pub fn of(invocation: &Invocation) -> Self {
        Self { near: invocation.target }
    }

    /// Calls a function that takes up to four integers or pointers. `None` if there is none.
    ///
    /// # Safety
    /// The arguments must be right for it.
    pub unsafe fn call(self, symbol: Symbol, [a, b, c, d]: [usize; 4]) -> Option<u32> {
        type Function = unsafe extern "C" fn(usize, usize, usize, usize) -> u32;
        // SAFETY: arguments that it does not take lie unread in registers.
        Some(unsafe { transmute::<usize, Function>(self.address(symbol)?)(a, b, c, d) })
    }

    fn address(self, symbol: Symbol) -> Option<usize> {
        let (slot, function) = (&ADDRESSES[symbol as usize], symbol.function());
        if slot.load(Relaxed) == 0 {
            let library = Library::at(self.near);
            let found = library.and_then(|it| it.function_named(function.name().as_bytes()));
            // The call may be going to another preloaded library, which has only some functions.
            let found = found.or_else(|| loader::find_in(library?.path(), function.c_name()));
            let found = found.or_else(|| loader::find_in(c"libcuda.so.1", function.c_name()));
            slot.store(found.unwrap_or(MISSING), Relaxed);
        }
        Some(slot.load(Relaxed)).filter(|&address| address != MISSING)
    }

    /// One of the kinds in [`memory`].
    pub fn memory_at(self, address: u64) -> u8 {
        const MEMORY_TYPE: u32 = 2;
        const IS_MANAGED: u32 = 8;
        let attribute = |name: u32| {
            let mut value = 0u64;
            let answers = [&raw mut value];
            let arguments = [1, &raw const name as _, answers.as_ptr() as _, address as _];
            // SAFETY: there is one name and one place for its value. Any address may be asked about.
            let result = unsafe { self.call(Symbol::cuPointerGetAttributes, arguments) };
            (result == Some(SUCCESS)).then_some(value)
        };
        match attribute(MEMORY_TYPE) {
            None => memory::UNKNOWN,
            Some(0) => memory::PAGEABLE,
            _ if has_managed_memory() && attribute(IS_MANAGED) == Some(1) => memory::MANAGED,
            Some(1) => memory::PINNED,
            Some(_) => memory::DEVICE,
        }
    }

    /// Whether a stream has finished its work. `None` if that cannot be asked, or not safely.
    pub fn is_idle(self, stream: u64) -> Option<bool> {
        self.address(Symbol::cuStreamQuery)?;
        // A query would spoil a capture, even one on another thread.
        QUERIES.fetch_add(1, SeqCst);
        let result = (CAPTURES.load(SeqCst) == 0).then(|| {
            // SAFETY: the program is about to use this stream, or has just done so.
            unsafe { self.call(Symbol::cuStreamQuery, [stream as usize, 0, 0, 0]) }
        });
        QUERIES.fetch_sub(1, SeqCst);
        match result?? {
            SUCCESS => Some(true),
            NOT_READY => Some(false),
            _ => None,
        }
    }

    /// The name of a kernel that has just been launched. Drivers before CUDA 12.3 do not tell.
    pub fn kernel_name<'a>(self, kernel: u64) -> Option<&'a CStr> {
        // A launch takes either kind of handle.
        [Symbol::cuFuncGetName, Symbol::cuKernelGetName].into_iter().find_map(|symbol| {
            let mut name: *const c_char = core::ptr::null();
            // SAFETY: the handle is live, and the name lasts as long as it does.
            unsafe {
                let result = self.call(symbol, [&raw mut name as _, kernel as _, 0, 0]);
                (result == Some(SUCCESS) && !name.is_null()).then(|| CStr::from_ptr(name))
            }
        })
    }
}

/// Stops all queries of streams, and waits for those that are under way.
pub fn note_capture_begins() {
    CAPTURES.fetch_add(1, SeqCst);
    while QUERIES.load(SeqCst) != 0 {
        sys::sched_yield();
    }
}

pub fn note_capture_ended() {
    let _ = CAPTURES.fetch_update(SeqCst, SeqCst, |captures| captures.checked_sub(1));
}

pub fn is_capturing() -> bool {
    CAPTURES.load(Relaxed) != 0
}

pub fn note_managed_memory() {
    HAS_MANAGED_MEMORY.store(true, Relaxed);
}

pub fn has_managed_memory() -> bool {
    HAS_MANAGED_MEMORY.load(Relaxed)
}

/// The threads that were making queries are not in a forked child.
pub fn forget_other_threads() {
    QUERIES.store(0, SeqCst);
}
