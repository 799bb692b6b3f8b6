//! The few parts of glibc and Linux that the shim uses. It is built with no crates.

use core::ffi::{c_char, c_int, c_long, c_void};

pub const RTLD_NEXT: *mut c_void = usize::MAX as *mut c_void;
pub const AT_FDCWD: c_long = -100;
pub const MAP_SHARED: c_int = 1;
pub const MAP_FIXED: c_int = 0x10;
pub const MAP_ANONYMOUS: c_int = 0x20;
pub const MAP_FAILED: usize = usize::MAX;
pub const ENOENT: c_int = 2;
pub const EAGAIN: c_int = 11;
const CLOCK_MONOTONIC: c_int = 1;

/// System call numbers. Raw calls are not cancellation points, and nothing interposes them.
#[cfg(target_arch = "x86_64")]
pub mod number {
    use core::ffi::c_long;
    pub const WRITE: c_long = 1;
    pub const CLOSE: c_long = 3;
    pub const FSTAT: c_long = 5;
    pub const MMAP: c_long = 9;
    pub const MUNMAP: c_long = 11;
    pub const IOCTL: c_long = 16;
    pub const GETTID: c_long = 186;
    pub const OPENAT: c_long = 257;
    pub const PPOLL: c_long = 271;
    pub const PROCESS_VM_READV: c_long = 310;
}

#[cfg(target_arch = "aarch64")]
pub mod number {
    use core::ffi::c_long;
    pub const WRITE: c_long = 64;
    pub const CLOSE: c_long = 57;
    pub const FSTAT: c_long = 80;
    pub const MMAP: c_long = 222;
    pub const MUNMAP: c_long = 215;
    pub const IOCTL: c_long = 29;
    pub const GETTID: c_long = 178;
    pub const OPENAT: c_long = 56;
    pub const PPOLL: c_long = 73;
    pub const PROCESS_VM_READV: c_long = 270;
}

#[link(name = "dl")]
unsafe extern "C" {
    pub fn dlsym(handle: *mut c_void, name: *const c_char) -> *mut c_void;
}

#[link(name = "c")]
unsafe extern "C" {
    pub fn syscall(number: c_long, ...) -> c_long;
    pub fn getenv(name: *const c_char) -> *const c_char;
    pub fn readlink(path: *const c_char, buffer: *mut u8, size: usize) -> isize;
    pub fn snprintf(buffer: *mut c_char, size: usize, format: *const c_char, ...) -> c_int;
    pub safe fn getpid() -> c_int;
    pub safe fn abort() -> !;
    safe fn __errno_location() -> *mut c_int;
    safe fn clock_gettime(clock: c_int, time: &mut [i64; 2]) -> c_int;
}

pub fn errno() -> c_int {
    // SAFETY: glibc gives each thread its own errno.
    unsafe { *__errno_location() }
}

pub fn set_errno(value: c_int) {
    // SAFETY: glibc gives each thread its own errno.
    unsafe { *__errno_location() = value }
}

/// Nanoseconds of CLOCK_MONOTONIC, which all processes share.
pub fn now() -> u64 {
    let mut time = [0; 2];
    clock_gettime(CLOCK_MONOTONIC, &mut time);
    time[0] as u64 * 1_000_000_000 + time[1] as u64
}

/// `text`, cut short or padded with zeros.
pub fn padded<const N: usize>(text: &[u8]) -> [u8; N] {
    core::array::from_fn(|i| text.get(i).copied().unwrap_or(0))
}
