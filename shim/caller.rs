//! Finds the driver function that this thread is in, where no hook has seen it enter: one of
//! NVML's, or one that is not in the table.

use core::ops::ControlFlow::{Break, Continue};

use crate::elf::Library;
use crate::{sys, unwind};

/// Frames between the shim and the driver: the shim's own, and other preloaded libraries'.
const FRAMES_BEFORE_DRIVER: u32 = 12;
const MOST_FRAMES: u32 = 128;

/// The outermost exported function of libcuda or NVML on the stack, or zeros.
pub fn driver_call() -> [u8; 64] {
    let (mut frames, mut driver, mut name) = (0, None, [0; 64]);
    unwind::walk(|frame| {
        let address = frame.resume.wrapping_sub(1);
        frames += 1;
        driver = driver.or_else(|| Library::at(address).filter(is_driver));
        match &driver {
            None if frames < FRAMES_BEFORE_DRIVER => Continue(()),
            Some(driver) if driver.holds(address) && frames < MOST_FRAMES => {
                name = driver.function_at(address).map_or(name, sys::padded);
                Continue(())
            }
            _ => Break(()),
        }
    });
    name
}

fn is_driver(library: &Library) -> bool {
    let file = library.file_name();
    file.starts_with(b"libcuda.so") || file.starts_with(b"libnvidia-ml.so")
}
