//! How a channel reaches a process on a Jetson before Thor, where the kernel driver is nvgpu.
//!
//! The process allocates the ring, USERD and the pushbuffers itself, as dma-bufs, and hands nvgpu
//! their descriptors. Layouts: include/uapi/linux/nvgpu.h and nvgpu-as.h in OE4T/linux-nvgpu. The
//! fields that are read lie alike in r32.7.6, 35.6.0 and r36.4.2.

use super::ioctl::Ioctl;
use super::{u32_at, u64_at};

/// NVGPU_CHANNEL_SETUP_BIND_FLAGS_USERMODE_SUPPORT.
const USERMODE: u32 = 1 << 3;

/// A place in a dma-buf, which is known by the process's descriptor for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct InBuffer {
    pub descriptor: u32,
    pub offset: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Request {
    /// The channel will be filled by the process, and not by ioctl.
    Bind {
        slots: u32,
        token: u32,
        ring: InBuffer,
        userd: InBuffer,
    },
    /// The channel gets an engine of this class.
    Engine(u32),
    /// The GPU is to see a buffer at `address`. A `length` of 0 is all of it.
    Map {
        address: u64,
        length: u64,
        from: InBuffer,
    },
    Unmap {
        address: u64,
    },
}

impl Request {
    /// `argument` is as the kernel left it.
    pub fn decode(ioctl: &Ioctl, argument: &[u8]) -> Option<Self> {
        let (word, wide) = (|at| u32_at(argument, at), |at| u64_at(argument, at));
        let buffer = |descriptor, offset| {
            Some(InBuffer { descriptor: word(descriptor)?, offset: wide(offset)? })
        };
        Some(match ioctl.request.name? {
            "NVGPU_IOCTL_CHANNEL_SETUP_BIND" if word(8)? & USERMODE != 0 => Self::Bind {
                slots: word(0)?,
                token: word(20)?,
                ring: buffer(16, 32)?,
                userd: buffer(12, 24)?,
            },
            "NVGPU_IOCTL_CHANNEL_ALLOC_OBJ_CTX" => Self::Engine(word(0)?),
            "NVGPU_AS_IOCTL_MAP_BUFFER_EX" => {
                Self::Map { address: wide(32)?, length: wide(24)?, from: buffer(8, 16)? }
            }
            "NVGPU_AS_IOCTL_UNMAP_BUFFER" => Self::Unmap { address: wide(0)? },
            _ => return None,
        })
    }
}

/// The classes of the channel, the compute engine and the copy engine of the GPU that has `engine`.
/// nvgpu's requests name only one. They are from its hal_gv11b_litter.c and hal_ga10b_litter.c, for
/// the two GPUs on which a process can fill a ring.
pub fn classes_beside(engine: u32) -> Option<[u32; 3]> {
    const XAVIER: [u32; 3] = [0xc36f, 0xc3c0, 0xc3b5];
    const ORIN: [u32; 3] = [0xc76f, 0xc7c0, 0xc7b5];
    [XAVIER, ORIN].into_iter().find(|classes| classes.contains(&engine))
}
