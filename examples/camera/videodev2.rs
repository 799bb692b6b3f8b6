//! The little of <linux/videodev2.h> that single-plane capture needs, for 64-bit Linux.

use std::fs::File;
use std::marker::PhantomData;
use std::os::fd::AsRawFd;

use nix::errno::Errno;

pub const CAP_VIDEO_CAPTURE: u32 = 1;
pub const CAP_STREAMING: u32 = 0x0400_0000;
pub const CAP_DEVICE_CAPS: u32 = 0x8000_0000;
pub const BUF_TYPE_VIDEO_CAPTURE: u32 = 1;
pub const BUF_FLAG_ERROR: u32 = 0x40;
pub const MEMORY_MMAP: u32 = 1;
pub const FIELD_NONE: u32 = 1;

#[derive(Default)]
#[repr(C)]
pub struct Capability {
    pub names_and_version: [u32; 21],
    pub capabilities: u32,
    pub device_caps: u32,
    pub reserved: [u32; 3],
}

/// `v4l2_format`, with its union as a `v4l2_pix_format`.
#[derive(Default)]
#[repr(C)]
pub struct Format {
    pub kind: u32,
    pub padding: u32,
    pub width: u32,
    pub height: u32,
    pub pixelformat: [u8; 4],
    pub field: u32,
    pub bytesperline: u32,
    pub sizeimage: u32,
    pub rest: [u64; 22],
}

#[derive(Default)]
#[repr(C)]
pub struct RequestBuffers {
    pub count: u32,
    pub kind: u32,
    pub memory: u32,
    pub rest: [u32; 2],
}

#[derive(Default)]
#[repr(C)]
pub struct Buffer {
    pub index: u32,
    pub kind: u32,
    pub bytesused: u32,
    pub flags: u32,
    pub field: u32,
    pub timestamp: [i64; 2],
    pub timecode: [u32; 4],
    pub sequence: u32,
    pub memory: u32,
    pub offset: u32,
    pub rest_of_union: u32,
    pub length: u32,
    pub rest: [u32; 2],
}

impl Buffer {
    pub fn mapped(index: u32) -> Self {
        Self { index, kind: BUF_TYPE_VIDEO_CAPTURE, memory: MEMORY_MMAP, ..Self::default() }
    }
}

/// An ioctl that takes a `T`.
pub struct Request<T>(pub &'static str, u32, PhantomData<T>);

const WRITE: u32 = 1;
const READ: u32 = 2;

pub const QUERYCAP: Request<Capability> = Request::new("VIDIOC_QUERYCAP", READ, 0);
pub const S_FMT: Request<Format> = Request::new("VIDIOC_S_FMT", READ | WRITE, 5);
pub const REQBUFS: Request<RequestBuffers> = Request::new("VIDIOC_REQBUFS", READ | WRITE, 8);
pub const QUERYBUF: Request<Buffer> = Request::new("VIDIOC_QUERYBUF", READ | WRITE, 9);
pub const QBUF: Request<Buffer> = Request::new("VIDIOC_QBUF", READ | WRITE, 15);
pub const DQBUF: Request<Buffer> = Request::new("VIDIOC_DQBUF", READ | WRITE, 17);
pub const STREAMON: Request<u32> = Request::new("VIDIOC_STREAMON", WRITE, 18);
pub const STREAMOFF: Request<u32> = Request::new("VIDIOC_STREAMOFF", WRITE, 19);

impl<T> Request<T> {
    const fn new(name: &'static str, direction: u32, number: u32) -> Self {
        let code = direction << 30 | (size_of::<T>() as u32) << 16 | (b'V' as u32) << 8 | number;
        Self(name, code, PhantomData)
    }

    /// Gives the argument back as the driver left it.
    pub fn send(&self, device: &File, mut argument: T) -> nix::Result<T> {
        // SAFETY: the code holds the size of `T`, which is all integers. With these types of buffer
        // and memory, the kernel takes none of them for a pointer.
        let result = unsafe { libc::ioctl(device.as_raw_fd(), self.1 as _, &raw mut argument) };
        Errno::result(result).map(|_| argument)
    }
}
