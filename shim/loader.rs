//! Asks the dynamic loader for symbols, past the shim's own `dlsym` and its own driver functions.

use core::ffi::{CStr, c_char, c_int, c_void};
use core::mem::transmute;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use crate::elf::Library;
use crate::sys::{self, RTLD_NEXT};

type Dlsym = unsafe extern "C" fn(*mut c_void, *const c_char) -> usize;

/// The version that glibc's `dlsym` has had from the start.
const OLDEST: &CStr = if cfg!(target_arch = "x86_64") { c"GLIBC_2.2.5" } else { c"GLIBC_2.17" };

#[link(name = "dl")]
unsafe extern "C" {
    fn dlvsym(handle: *mut c_void, name: *const c_char, version: *const c_char) -> Option<Dlsym>;
    fn dlopen(path: *const c_char, flags: c_int) -> *mut c_void;
    safe fn dlerror() -> *const c_char;
}

/// The `dlsym` that the program would call but for the shim: glibc's, or another preloaded one.
pub fn next_dlsym() -> usize {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    if NEXT.load(Relaxed) == 0 {
        NEXT.store(find(RTLD_NEXT, c"dlsym".as_ptr()), Relaxed);
    }
    NEXT.load(Relaxed)
}

/// Calls [`next_dlsym`]. To it, the shim is the caller.
pub fn ask_next(handle: *mut c_void, name: *const c_char) -> usize {
    // SAFETY: the address is that of a `dlsym`, and the arguments are those of a call of one.
    unsafe { transmute::<usize, Dlsym>(next_dlsym())(handle, name) }
}

/// glibc's own `dlsym`, or 0 with `dlerror` set.
#[inline(never)]
pub fn find(handle: *mut c_void, name: *const c_char) -> usize {
    // SAFETY: the names are C strings, and the handle is a special one or came from `dlopen`.
    let found = unsafe {
        let dlsym = dlvsym(RTLD_NEXT, c"dlsym".as_ptr(), OLDEST.as_ptr());
        dlsym.unwrap_or_else(|| sys::abort())(handle, name)
    };
    // A tail call would make RTLD_NEXT start from our caller, which need not be in the shim.
    core::hint::black_box(found)
}

/// [`find`], for a symbol that the program never asked for, and must see no error about.
pub fn find_quietly(handle: *mut c_void, name: *const c_char) -> Option<usize> {
    let found = find(handle, name);
    dlerror();
    (found != 0).then_some(found)
}

/// The definition of `name` that the code at `caller` would be bound to but for the shim.
pub fn hidden_definition(name: *const c_char, caller: usize) -> Option<usize> {
    // A library that was opened with RTLD_LOCAL has a driver that RTLD_NEXT does not reach.
    find_quietly(RTLD_NEXT, name).or_else(|| find_in(Library::at(caller)?.path(), name))
}

/// `name` in a library that is loaded, or in one that it needs. The library then stays loaded.
pub fn find_in(path: &CStr, name: *const c_char) -> Option<usize> {
    const LAZY_AND_NOLOAD: c_int = 1 | 4;
    // SAFETY: the path is a C string, and nothing is loaded, so no initialiser runs.
    let handle = unsafe { dlopen(path.as_ptr(), LAZY_AND_NOLOAD) };
    dlerror();
    let found = if handle.is_null() { None } else { find_quietly(handle, name) };
    found.filter(|&address| !is_own(address))
}

pub fn is_own(address: usize) -> bool {
    Library::own().is_some_and(|shim| shim.holds(address))
}
