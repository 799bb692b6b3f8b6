//! What every exported function does first: log the call, and fail it if a test has asked for that.

use doorbell_sys::*;

use crate::state::{Locked, Outcome, lock};

/// Exports driver functions, and has the compiler hold each against the real signature.
macro_rules! exports {
    ($(fn $name:ident($state:ident $(, $arg:ident: $type:ty)*) $body:block)*) => {$(
        const _: fn(&Api) = |api| _ = api.$name.get().unwrap_or($name);
        unbound_exports! { fn $name($state $(, $arg: $type)*) $body }
    )*};
}

/// Exports those that `doorbell-sys` does not bind.
macro_rules! unbound_exports {
    ($(fn $name:ident($state:ident $(, $arg:ident: $type:ty)*) $body:block)*) => {$(
        #[unsafe(no_mangle)]
        #[allow(unused_unsafe, unused_variables)]
        pub unsafe extern "C" fn $name($($arg: $type),*) -> CUresult {
            crate::entry::enter(stringify!($name), |$state| unsafe {
                $body;
                Ok(())
            })
        }
    )*};
}

pub fn enter(name: &'static str, body: impl FnOnce(&mut Locked) -> Outcome) -> CUresult {
    let mut state = lock();
    if state.profile.name == "stub" {
        return CUDA_ERROR_STUB_LIBRARY;
    }
    if let Some(code) = state.control.on_call(name) {
        if code == CUDA_ERROR_ILLEGAL_ADDRESS {
            (0..state.contexts.len()).for_each(|device| state.kill(device, code));
        } else {
            return code;
        }
    }
    if !state.initialised && !matches!(name, "cuInit" | "cuDriverGetVersion") {
        return CUDA_ERROR_NOT_INITIALIZED;
    }
    body(&mut state).err().unwrap_or(CUDA_SUCCESS)
}
