//! What the shim tells of a system call or a doorbell. Both compile this file.

pub const IOCTL: u32 = 1;
pub const MMAP: u32 = 2;
/// An access to a guarded doorbell page.
pub const DOORBELL_PAGE: u32 = 3;

/// One event. It has no padding.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Record {
    pub kind: u32,
    pub process: u32,
    pub thread: u32,
    /// 1 if it was made inside a driver call that has a hook.
    pub in_hook: u32,
    /// The descriptor of an ioctl.
    pub descriptor: i64,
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
            in_hook: 0,
            descriptor: 0,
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
