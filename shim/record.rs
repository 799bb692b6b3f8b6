//! What the shim tells the program. Both compile this file.

use core::ffi::CStr;

/// The environment variable that names the pipe to `doorbell trace`.
pub const PIPE_VARIABLE: &CStr = c"DOORBELL_TRACE_PIPE";

pub const IOCTL: u32 = 1;
pub const MMAP: u32 = 2;
/// An access to a guarded doorbell page.
#[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
pub const DOORBELL_PAGE: u32 = 3;

/// One event. It has no padding, and is far below PIPE_BUF, so a pipe carries it whole.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Record {
    pub kind: u32,
    pub process: u32,
    pub thread: u32,
    /// How many events this process failed to send since its last one.
    pub lost: u32,
    /// Nanoseconds of CLOCK_MONOTONIC.
    pub start: u64,
    pub duration: u64,
    /// An ioctl's request, or a mapping's protection.
    pub request: u32,
    /// 0 for success.
    pub errno: i32,
    /// An ioctl's argument, a mapping's start, or an offset in the doorbell page.
    pub address: u64,
    /// A mapping's length; otherwise how much of `data` is filled.
    pub length: u64,
    /// The device node, padded with zeros.
    pub node: [u8; 64],
    /// The driver API function that was running, padded with zeros.
    pub call: [u8; 64],
    /// The start of an ioctl's argument as the kernel left it, or the value stored to a doorbell.
    pub data: [u8; 128],
}

impl Record {
    pub const fn new(kind: u32) -> Self {
        Self {
            kind,
            process: 0,
            thread: 0,
            lost: 0,
            start: 0,
            duration: 0,
            request: 0,
            errno: 0,
            address: 0,
            length: 0,
            node: [0; 64],
            call: [0; 64],
            data: [0; 128],
        }
    }
}

/// Receives events inside the watched process, on the thread that caused them.
pub type Sink = extern "C" fn(&Record);
