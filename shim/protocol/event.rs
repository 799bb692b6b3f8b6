//! The events in a ring. Each is a [`Head`], and then as many bytes as that says.

/// What follows is a `Record`: an ioctl or an mmap.
pub const SYSTEM_CALL: u32 = 1;
/// A [`Call`], sent when it has returned, and so after its system calls.
pub const CALL: u32 = 2;
/// A site's id in eight bytes, and then its frames: each a [`Frame`] and its two texts.
pub const SITE: u32 = 3;
/// A kernel's handle in eight bytes, and then its name.
pub const KERNEL: u32 = 4;
/// A call that the thread jumped out of: its function's place in the table, in eight bytes.
pub const ABANDONED: u32 = 5;
/// The thread waits for `doorbell explain`: see [`pause`](super::pause).
pub const PAUSE: u32 = 6;
/// The parameters of the kernel that the thread has just launched. Each is eight bytes: its offset
/// in the upper half, and its size in the lower.
pub const PARAMETERS: u32 = 7;

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Head {
    pub kind: u32,
    pub length: u32,
}

/// `CU_STREAM_LEGACY` and `CU_STREAM_PER_THREAD`, one of which stands for stream 0.
pub const LEGACY_STREAM: u64 = 1;
pub const PER_THREAD_STREAM: u64 = 2;

/// The kinds of memory at the ends of a copy.
pub mod memory {
    pub const UNKNOWN: u8 = 0;
    pub const PAGEABLE: u8 = 1;
    pub const PINNED: u8 = 2;
    pub const DEVICE: u8 = 3;
    pub const MANAGED: u8 = 4;
}

/// What the shim saw of a stream, just before a call gave it more work.
pub mod backlog {
    pub const UNKNOWN: u8 = 0;
    /// It had nothing to do, or next to nothing.
    pub const NONE: u8 = 1;
    pub const SOME: u8 = 2;
}

/// The bits of [`Call::flags`].
pub mod flag {
    /// Its stream was being captured, so its work was recorded and did not run.
    pub const CAPTURING: u8 = 1;
    /// The backlog is a fair sample: it was looked at by chance, and not for a reason.
    pub const SAMPLED: u8 = 2;
    /// The stream that was created does not wait for the legacy stream.
    pub const NON_BLOCKING: u8 = 4;
    /// The stream had drained by `Call::queued`, so the rest of the call was the copy itself.
    pub const DRAINED: u8 = 8;
    /// It was made under `doorbell run`.
    pub const HELPED: u8 = 16;
    /// `doorbell explain` has picked it.
    pub const PICKED: u8 = 32;
}

/// One call of a driver function. Times are nanoseconds of CLOCK_MONOTONIC. It has no padding.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Call {
    pub start: u64,
    pub end: u64,
    /// 0 if it is not known.
    pub site: u64,
    pub stream: u64,
    /// A kernel, an event, what was acquired or released, or the GPU's end of a copy.
    pub object: u64,
    pub bytes: u64,
    /// How long a pageable copy waited for the work ahead of it.
    pub queued: u32,
    /// How long the shim watched the stream before `start`.
    pub watched_before: u32,
    /// How long after `end` a sampled kernel had finished, or the shim gave up.
    pub watched_after: u32,
    /// The thread's page faults during a pageable copy.
    pub page_faults: u32,
    /// Its major faults since its last wait, in a process that has managed memory.
    pub managed_faults: u32,
    pub result: u32,
    /// Its place in the table of functions.
    pub function: u32,
    pub from: u8,
    pub to: u8,
    pub backlog: u8,
    pub flags: u8,
}

/// The kinds of frame.
pub mod frame {
    /// `number` is an address in the file, just after a call. There is no function's name.
    pub const NATIVE: u32 = 0;
    /// The Python frame that a site is named by. `number` is a line.
    pub const PYTHON: u32 = 1;
    /// A Python frame further in, in an installed package that is no framework.
    pub const PYTHON_VIA: u32 = 2;
    /// The innermost Python frame, which can tell the framework.
    pub const PYTHON_INNERMOST: u32 = 3;
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Frame {
    pub number: u64,
    pub kind: u32,
    pub file_length: u16,
    pub function_length: u16,
}

/// What travels as its own bytes.
///
/// # Safety
/// It must be `repr(C)`, and made of integers with no padding.
pub unsafe trait Plain: Copy {
    fn bytes(&self) -> &[u8] {
        // SAFETY: with no padding, all its bytes are initialised.
        unsafe { core::slice::from_raw_parts((self as *const Self).cast(), size_of::<Self>()) }
    }

    /// Takes one from the front of `bytes`.
    fn take(bytes: &mut &[u8]) -> Option<Self> {
        let own = bytes.split_off(..size_of::<Self>())?;
        // SAFETY: there are enough bytes, and any are valid for integers.
        Some(unsafe { own.as_ptr().cast::<Self>().read_unaligned() })
    }
}

// SAFETY: it is an integer.
unsafe impl Plain for u64 {}
// SAFETY: it is `repr(C)`, and its size, below, leaves no room for padding.
unsafe impl Plain for Head {}
// SAFETY: likewise.
unsafe impl Plain for Call {}
// SAFETY: likewise.
unsafe impl Plain for Frame {}
const _: () = assert!(size_of::<Head>() == 2 * 4 && size_of::<Frame>() == 8 + 4 + 2 * 2);
const _: () = assert!(size_of::<Call>() == 6 * 8 + 7 * 4 + 4);
