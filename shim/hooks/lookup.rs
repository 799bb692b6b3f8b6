//! Hands out hooks to a program that looks driver functions up.

use core::ffi::{CStr, c_char, c_void};

use super::{Invocation, hook_for, is_wanted};
use crate::elf::Library;
use crate::protocol::functions::Function;
use crate::sys::{RTLD_DEFAULT, RTLD_NEXT};
use crate::{driver, loader};

/// Chooses the function that answers a call of `dlsym`.
pub extern "C" fn route(handle: *mut c_void, name: *const c_char) -> usize {
    // RTLD_NEXT is how another interposer goes on, with a call that we have already seen.
    if handle == RTLD_NEXT || function_named(name).is_none() {
        return loader::next_dlsym();
    }
    find_driver_function as extern "C" fn(_, _, _) -> _ as usize
}

fn function_named(name: *const c_char) -> Option<&'static Function> {
    // SAFETY: the program passed it as a C string.
    let name = unsafe { CStr::from_ptr(name.as_ref()?) }.to_bytes();
    name.starts_with(b"cu").then(|| Function::named(name))?
}

extern "C" fn find_driver_function(
    handle: *mut c_void,
    name: *const c_char,
    caller: usize,
) -> usize {
    let mut found = loader::ask_next(handle, name);
    if loader::is_own(found) {
        // What the shim exports must not make it seem that there is a driver.
        let hidden = (handle == RTLD_DEFAULT).then(|| loader::hidden_definition(name, caller));
        found = hidden.flatten().unwrap_or_else(|| loader::find(RTLD_NEXT, name));
    }
    match function_named(name) {
        Some(function) if found != 0 => hook_for(function, found),
        _ => found,
    }
}

/// `cuGetProcAddress`. Which version of a function it gives depends on the driver as well as on
/// what was asked for, so the function is known by its address.
#[cold]
#[inline(never)]
pub fn resolve(invocation: &Invocation) -> u32 {
    let result = invocation.forward();
    let (name, place) = (invocation.argument(0), invocation.argument(1) as *mut usize);
    if result != driver::SUCCESS || name == 0 || place.is_null() || !is_wanted(invocation.function)
    {
        return result;
    }
    // SAFETY: the driver has just read this C string, and written this pointer.
    let (asked, found) = unsafe { (CStr::from_ptr(name as _).to_bytes(), place.read()) };
    let Some(library) = Library::at(found).filter(|_| !loader::is_own(found)) else {
        return result;
    };
    // A linker may give two functions with the same code one address.
    let mut names = library.names_of(found).filter(|name| name.starts_with(asked));
    if let Some(function) = names.find_map(Function::named) {
        // SAFETY: as above.
        unsafe { place.write(hook_for(function, found)) };
    }
    result
}
