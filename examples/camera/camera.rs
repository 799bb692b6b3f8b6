//! Frames from a V4L2 device, in its driver's own buffers.

use std::fs::File;
use std::os::fd::AsFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::{Duration, Instant};

use doorbell::Gpu;
use memmap2::MmapOptions;
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, poll};

use super::image::{Format, Layout};
use super::source::{Buffer, Memory, RING_BUFFERS, Source};
use super::videodev2::{self as v4l2, BUF_TYPE_VIDEO_CAPTURE as CAPTURE};
use super::{Error, Result};

const PATIENCE: Duration = Duration::from_secs(5);

/// Closing the device stops it, once the ring is unmapped.
pub struct Camera {
    ring: Vec<Buffer>,
    device: File,
    layout: Layout,
}

impl Camera {
    /// The driver picks the nearest size that it has.
    pub fn open(gpu: &Gpu, path: &Path, format: Format, width: u32, height: u32) -> Result<Self> {
        let name = path.display();
        let device =
            File::options().read(true).write(true).custom_flags(libc::O_NONBLOCK).open(path);
        let device = device.map_err(|error| {
            format!("cannot open {name}: {error}. Check the path, and join the group `video`.")
        })?;
        check_captures(&device)?;
        let layout = set_format(&device, format, width, height)?;

        let (count, memory) = (RING_BUFFERS, v4l2::MEMORY_MMAP);
        let wanted = v4l2::RequestBuffers { count, kind: CAPTURE, memory, ..Default::default() };
        let count = ask(&device, v4l2::REQBUFS, wanted)?.count;
        if count < 2 {
            return Err(format!("{name} has room for {count} frames. Ask for smaller ones.").into());
        }
        let mut ring = Vec::new();
        for index in 0..count {
            let about = ask(&device, v4l2::QUERYBUF, v4l2::Buffer::mapped(index))?;
            if (about.length as usize) < layout.bytes() {
                return Err(format!("{name}'s buffers are too small for its own frames.").into());
            }
            let mut options = MmapOptions::new();
            // SAFETY: the driver writes a buffer only while it is queued. It is then in `ring`,
            // where nothing looks at its bytes.
            let mapping =
                unsafe { options.offset(about.offset.into()).len(layout.bytes()).map_mut(&device) }
                    .map_err(|error| format!("cannot map buffer {index} of {name}: {error}"))?;
            ring.push(Buffer { index, memory: Memory::new(gpu, mapping)? });
        }
        Ok(Self { ring, device, layout })
    }

    fn queue(&self, index: u32) -> Result<()> {
        ask(&self.device, v4l2::QBUF, v4l2::Buffer::mapped(index)).map(drop)
    }
}

impl Source for Camera {
    fn layout(&self) -> Layout {
        self.layout
    }

    fn ring(&self) -> &[Buffer] {
        &self.ring
    }

    fn restart(&mut self) -> Result<()> {
        ask(&self.device, v4l2::STREAMOFF, CAPTURE)?;
        self.ring.iter().try_for_each(|buffer| self.queue(buffer.index))?;
        ask(&self.device, v4l2::STREAMON, CAPTURE).map(drop)
    }

    fn take(&mut self) -> Result<Buffer> {
        let start = Instant::now();
        while start.elapsed() < PATIENCE {
            match v4l2::DQBUF.send(&self.device, v4l2::Buffer::mapped(0)) {
                Ok(got) if is_damaged(&got, self.layout) => self.queue(got.index)?,
                Ok(got) => {
                    let place = self.ring.iter().position(|buffer| buffer.index == got.index);
                    let place = place.ok_or("the camera filled a buffer that was not queued")?;
                    return Ok(self.ring.remove(place));
                }
                Err(Errno::EAGAIN) => {
                    poll(&mut [PollFd::new(self.device.as_fd(), PollFlags::POLLIN)], 100u8)?;
                }
                Err(errno) => return Err(explain(v4l2::DQBUF.0, errno)),
            }
        }
        Err(format!("no whole frame came in {PATIENCE:?}. Check the camera's cable.").into())
    }

    fn give_back(&mut self, buffer: Buffer) -> Result<()> {
        self.queue(buffer.index).map(|()| self.ring.push(buffer))
    }

    fn reread(&self, _: usize) -> Result<Option<Vec<u8>>> {
        Ok(None)
    }
}

fn is_damaged(buffer: &v4l2::Buffer, layout: Layout) -> bool {
    buffer.flags & v4l2::BUF_FLAG_ERROR != 0 || (buffer.bytesused as usize) < layout.bytes()
}

fn check_captures(device: &File) -> Result<()> {
    let about = ask(device, v4l2::QUERYCAP, Default::default())?;
    let is_per_node = about.capabilities & v4l2::CAP_DEVICE_CAPS != 0;
    let has = if is_per_node { about.device_caps } else { about.capabilities };
    if has & v4l2::CAP_VIDEO_CAPTURE == 0 || has & v4l2::CAP_STREAMING == 0 {
        return Err("the device does not stream single-plane video. A camera often has several \
                    nodes: see `v4l2-ctl --list-devices`."
            .into());
    }
    Ok(())
}

fn set_format(device: &File, format: Format, width: u32, height: u32) -> Result<Layout> {
    let pixelformat = match format {
        Format::Grey => *b"GREY",
        Format::Yuyv => *b"YUYV",
    };
    let (kind, field) = (CAPTURE, v4l2::FIELD_NONE);
    let wanted = v4l2::Format { kind, width, height, pixelformat, field, ..Default::default() };
    let got = ask(device, v4l2::S_FMT, wanted)?;
    if got.pixelformat != pixelformat {
        let (offered, wanted) = (got.pixelformat.escape_ascii(), pixelformat.escape_ascii());
        return Err(format!(
            "the camera offers {offered} and not {wanted}. Try another --format: see \
             `v4l2-ctl --list-formats-ext`."
        )
        .into());
    }
    Layout::new(format, got.width, got.height, got.bytesperline)
}

fn ask<T>(device: &File, request: v4l2::Request<T>, argument: T) -> Result<T> {
    request.send(device, argument).map_err(|errno| explain(request.0, errno))
}

fn explain(request: &str, errno: Errno) -> Error {
    let advice = match errno {
        Errno::ENOTTY => "It is no V4L2 camera. Name one such as /dev/video0, or use --file.",
        Errno::EBUSY => "Another program is using the camera. Stop that first.",
        Errno::ENODEV => "The camera has gone. Plug it in again.",
        _ => "`dmesg` may say why.",
    };
    format!("{request} failed: {errno}. {advice}").into()
}
