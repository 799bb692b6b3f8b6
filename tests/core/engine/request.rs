//! What the test asks of the library that it builds. Both compile this file.

use core::ffi::c_void;

pub type Handle = *mut c_void;

/// The engine's own, which is private to the library. preloaded.rs checks that the two agree.
pub const FENCES: usize = 8;

#[repr(C)]
pub struct Request {
    /// `cuMemcpyHtoDAsync` or `cuMemcpyDtoHAsync`, `cuEventRecord` and `cuEventQuery`.
    pub copy: unsafe extern "C" fn(u64, u64, usize, Handle) -> u32,
    pub record: unsafe extern "C" fn(Handle, Handle) -> u32,
    pub query: unsafe extern "C" fn(Handle) -> u32,
    pub stream: Handle,
    pub fences: [Handle; FENCES],
    pub ring: *mut u8,
    pub ring_bytes: usize,
    pub host: *mut u8,
    pub device: u64,
    pub bytes: usize,
    pub is_upload: bool,
    pub has_fixed_runs: bool,
}
