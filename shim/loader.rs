//! Asks the dynamic loader for symbols, past the shim's own `dlsym` and its own driver functions.
//!
//! The loader's functions clear `dlerror`, and take a lock that it holds while initialisers run. So
//! they are only for start-up, and for when the program is calling one itself. A driver call uses
//! [`next_definition`] and [`in_driver`], which call none.

use core::ffi::{CStr, c_char, c_int, c_void};
use core::mem::transmute;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use crate::elf::Library;
use crate::sys::{self, RTLD_NEXT};

type Dlsym = unsafe extern "C" fn(*mut c_void, *const c_char) -> usize;

/// The version that glibc's `dlsym` has had from the start.
const OLDEST: &CStr = if cfg!(target_arch = "x86_64") { c"GLIBC_2.2.5" } else { c"GLIBC_2.17" };

/// How many libraries the program started with. Until that is known, all count as such.
static AT_START: AtomicUsize = AtomicUsize::new(usize::MAX);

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
fn find_quietly(handle: *mut c_void, name: *const c_char) -> Option<usize> {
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
fn find_in(path: &CStr, name: *const c_char) -> Option<usize> {
    const LAZY_AND_NOLOAD: c_int = 1 | 4;
    // SAFETY: the path is a C string, and nothing is loaded, so no initialiser runs.
    let handle = unsafe { dlopen(path.as_ptr(), LAZY_AND_NOLOAD) };
    dlerror();
    let found = if handle.is_null() { None } else { find_quietly(handle, name) };
    found.filter(|&address| !is_own(address))
}

pub fn note_start() {
    let mut count = 0;
    Library::find(|_| {
        count += 1;
        None::<()>
    });
    AT_START.store(count, Relaxed);
}

/// [`hidden_definition`], by the libraries' own tables. Those that the program started with are
/// listed in the order of `RTLD_NEXT`. Of a later one, nothing tells who can see it.
pub fn next_definition(name: &[u8], caller: usize) -> Option<usize> {
    let among_first = |count: usize| {
        let (mut seen, mut is_past_shim) = (0, false);
        Library::find(|library| {
            seen += 1;
            let found = (is_past_shim && seen <= count).then(|| library.export(name)).flatten();
            is_past_shim |= library.holds(&raw const AT_START as usize);
            found
        })
    };
    among_first(AT_START.load(Relaxed))
        .or_else(|| Library::at(caller).filter(|it| !it.path().is_empty())?.export(name))
        .filter(|&address| !is_own(address))
        .or_else(|| in_driver(name))
        .or_else(|| among_first(usize::MAX))
}

/// `name` in libcuda, if that is loaded.
pub fn in_driver(name: &[u8]) -> Option<usize> {
    Library::find(|it| it.file_name().starts_with(b"libcuda.so").then(|| it.export(name))?)
}

pub fn is_own(address: usize) -> bool {
    Library::own().is_some_and(|shim| shim.holds(address))
}
