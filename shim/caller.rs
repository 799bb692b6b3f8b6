//! Finds the driver API call that this thread is in, by walking its stack.
//!
//! The CUDA runtime reaches the driver through `cuGetProcAddress`, so wrapping symbols would miss
//! it. Walking the stack also costs nothing for the calls that never enter the kernel.

use core::ffi::{c_int, c_void};

use crate::elf::Library;
use crate::sys;

/// Frames between the shim and the driver: the shim's own, and other preloaded libraries'.
const FRAMES_BEFORE_DRIVER: u32 = 10;
const MOST_FRAMES: u32 = 128;
const GO_ON: c_int = 0;
const STOP: c_int = 5;

// Linked statically: loading the system's libgcc_s could displace a newer one that the program has.
#[link(name = "gcc_eh", kind = "static", modifiers = "-bundle")]
unsafe extern "C" {
    fn _Unwind_Backtrace(
        visit: extern "C" fn(*mut c_void, &mut Walk) -> c_int,
        walk: *mut c_void,
    ) -> c_int;
    fn _Unwind_GetIP(frame: *mut c_void) -> usize;
}

struct Walk {
    frames: u32,
    driver: Option<Library>,
    name: [u8; 64],
}

/// The outermost exported function of libcuda or NVML on the stack, or zeros.
pub fn driver_call() -> [u8; 64] {
    let mut walk = Walk { frames: 0, driver: None, name: [0; 64] };
    // SAFETY: `visit` gets the pointer back, and nothing else uses `walk` meanwhile.
    unsafe { _Unwind_Backtrace(visit, (&raw mut walk).cast()) };
    walk.name
}

extern "C" fn visit(frame: *mut c_void, walk: &mut Walk) -> c_int {
    // SAFETY: the unwinder passed this frame. A return address lies just after its call.
    let address = unsafe { _Unwind_GetIP(frame) }.wrapping_sub(1);
    walk.frames += 1;
    if walk.driver.is_none() {
        walk.driver = Library::at(address).filter(is_driver);
    }
    match &walk.driver {
        None if walk.frames < FRAMES_BEFORE_DRIVER => GO_ON,
        Some(driver) if driver.holds(address) && walk.frames < MOST_FRAMES => {
            if let Some(name) = driver.function_at(address) {
                walk.name = sys::padded(name);
            }
            GO_ON
        }
        _ => STOP,
    }
}

fn is_driver(library: &Library) -> bool {
    let file = library.path().rsplit(|&byte| byte == b'/').next().unwrap_or_default();
    file.starts_with(b"libcuda.so") || file.starts_with(b"libnvidia-ml.so")
}
