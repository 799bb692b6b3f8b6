//! Maps the memory that is shared with the tracer: its first page at the start, and a ring when a
//! thread first takes it. So `mlockall` and `ulimit -v` meet only what is in use.

use core::ffi::{CStr, c_long};
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU8, AtomicU64, AtomicUsize};

use crate::protocol::rings::{RING_SPAN, RINGS, Ring, Shared, ring_offset, rings_within};
use crate::shared_file::{self, SIZE, Status};
use crate::sys::{self, number};

/// The file's path as a C string, or empty if that is too long.
static PATH: [AtomicU8; 512] = [const { AtomicU8::new(0) }; 512];
static DEVICE_AND_INODE: [AtomicU64; 2] = [const { AtomicU64::new(0) }; 2];
static RING_COUNT: AtomicUsize = AtomicUsize::new(0);
/// Where each ring is mapped, or 0. None is ever unmapped.
static MAPPED: [AtomicUsize; RINGS] = [const { AtomicUsize::new(0) }; RINGS];

/// The address of the [`Shared`].
pub fn map_shared(path: &CStr) -> Option<usize> {
    if path.count_bytes() < PATH.len() {
        PATH.iter().zip(path.to_bytes()).for_each(|(slot, &byte)| slot.store(byte, Relaxed));
    }
    // Once its tracer is killed, the path may come to lead to some other file.
    shared_file::map(path.as_ptr().cast(), 0, size_of::<Shared>(), |status| {
        let count = rings_within(status[SIZE]);
        RING_COUNT.store(count, Relaxed);
        DEVICE_AND_INODE.iter().zip(status).for_each(|(slot, &word)| slot.store(word, Relaxed));
        count > 0 && status[SIZE] == ring_offset(count) as u64
    })
}

pub fn ring_count() -> usize {
    RING_COUNT.load(Relaxed)
}

/// A ring that this thread has claimed.
pub fn ring(shared: &'static Shared, index: usize) -> Option<&'static Ring> {
    if MAPPED[index].load(Relaxed) == 0 {
        let is_same = |status: &Status| {
            DEVICE_AND_INODE.iter().zip(status).all(|(a, &b)| a.load(Relaxed) == b)
        };
        let offset = ring_offset(index);
        let address = shared_file::map(PATH.as_ptr().cast(), offset, RING_SPAN, is_same);
        MAPPED[index].store(address.or_else(|| map_beyond(shared, offset))?, Relaxed);
    }
    // SAFETY: a ring is mapped there for good, and any bytes are valid for it.
    unsafe { (MAPPED[index].load(Relaxed) as *const Ring).as_ref() }
}

/// Maps a ring with no descriptor, for a program that has given up its rights or has none left.
fn map_beyond(shared: &'static Shared, offset: usize) -> Option<usize> {
    const MAY_MOVE: c_long = 1;
    // SAFETY: with an old size of 0, mremap makes a second mapping of the file and leaves the first.
    // Only the front of the second is unmapped.
    unsafe {
        let start = sys::syscall(number::MREMAP, shared, 0usize, offset + RING_SPAN, MAY_MOVE);
        if start == -1 {
            return None;
        }
        sys::unmap(start as usize, offset);
        Some(start as usize + offset)
    }
}
