//! Tells a GPU's descriptors from all others.
//!
//! The kernel is asked each time which file a descriptor is open on. Remembering that would mean
//! following close, dup and the descriptors that other ioctls return.

use core::ffi::{c_int, c_long};
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU8, AtomicU64, AtomicUsize};

use crate::sys;

const NODES: [&[u8]; 6] = [b"nvidia", b"nvgpu", b"nvhost", b"nvmap", b"host1x", b"dxg"];

/// A device node whose name has been looked up, which is slow. Each is written once, with no lock,
/// so that neither a fork nor a signal can find one held.
struct Known {
    is_ready: AtomicBool,
    /// Its filesystem and inode.
    file: [AtomicU64; 2],
    name: [AtomicU8; 64],
}

static KNOWN: [Known; 32] = [const {
    Known {
        is_ready: AtomicBool::new(false),
        file: [const { AtomicU64::new(0) }; 2],
        name: [const { AtomicU8::new(0) }; 64],
    }
}; 32];
static NEXT_FREE: AtomicUsize = AtomicUsize::new(0);

/// [`of`], skipping the terminal, file and socket requests that programs make in their hot loops.
pub fn of_ioctl(fd: c_int, request: u32) -> Option<[u8; 64]> {
    // nvgpu shares 0x5402 to 0x5410 with terminals.
    let everyday = matches!(request, 0x5401 | 0x5411..=0x54ff | 0x8900..=0x89ff);
    if everyday { None } else { of(fd) }
}

/// The name of the GPU device node that `fd` is open on, if it is one.
pub fn of(fd: c_int) -> Option<[u8; 64]> {
    let errno = sys::errno();
    let name = file_of(fd)
        .and_then(|file| recall(file).or_else(|| look_up(fd).inspect(|name| remember(file, name))));
    sys::set_errno(errno);
    name
}

fn file_of(fd: c_int) -> Option<[u64; 2]> {
    let mut stat = [0u64; 18];
    // SAFETY: `struct stat` is no larger, and starts with these two fields, on both architectures.
    let result = unsafe { sys::syscall(sys::number::FSTAT, c_long::from(fd), &mut stat) };
    (result == 0).then_some([stat[0], stat[1]])
}

fn recall(file: [u64; 2]) -> Option<[u8; 64]> {
    let mut ready = KNOWN.iter().filter(|known| known.is_ready.load(Acquire));
    let known = ready.find(|known| known.file.each_ref().map(|id| id.load(Relaxed)) == file)?;
    Some(known.name.each_ref().map(|byte| byte.load(Relaxed)))
}

fn remember(file: [u64; 2], name: &[u8; 64]) {
    // Anonymous files all share one inode.
    if !name.starts_with(b"/dev/") {
        return;
    }
    if let Some(known) = KNOWN.get(NEXT_FREE.fetch_add(1, Relaxed)) {
        known.file.iter().zip(file).for_each(|(slot, id)| slot.store(id, Relaxed));
        known.name.iter().zip(name).for_each(|(slot, &byte)| slot.store(byte, Relaxed));
        known.is_ready.store(true, Release);
    }
}

fn look_up(fd: c_int) -> Option<[u8; 64]> {
    let (mut link, mut target) = ([0; 32], [0; 256]);
    // SAFETY: each call is given its buffer's size, and the format takes one int.
    let length = unsafe {
        sys::snprintf(link.as_mut_ptr(), link.len(), c"/proc/self/fd/%d".as_ptr(), fd);
        sys::readlink(link.as_ptr(), target.as_mut_ptr(), target.len())
    };
    let target = target.get(..usize::try_from(length).ok()?)?;

    // Jetson's channels and address spaces are anonymous files. A container's nodes may lie under
    // another root.
    let (path, name) = match target.strip_prefix(b"anon_inode:") {
        Some(name) => (target, name),
        None => {
            let path = &target[target.windows(5).rposition(|part| part == b"/dev/")?..];
            (path, &path[5..])
        }
    };
    let is_node = !name.contains(&b'/') || name.starts_with(b"nvgpu/");
    (is_node && NODES.iter().any(|node| name.starts_with(node))).then(|| sys::padded(path))
}
