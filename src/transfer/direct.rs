//! Reading a file past the page cache, where it is not in it.
//!
//! The disk then writes straight into the pinned ring, and every thread has a request of its own
//! in the disk's queue.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, OpenOptionsExt};

/// What the offset, the length and the address of a direct read are multiples of.
pub(super) const BLOCK: usize = 4096;

/// Whether a byte would have to come from the disk. Where that cannot be told, it is taken as cached.
pub(super) fn is_uncached(file: &File, offset: u64) -> bool {
    let mut byte = 0u8;
    let buffer = libc::iovec { iov_base: (&raw mut byte).cast(), iov_len: 1 };
    // SAFETY: it writes at most that one byte.
    let read =
        unsafe { libc::preadv2(file.as_raw_fd(), &buffer, 1, offset as _, libc::RWF_NOWAIT) };
    read < 0 && nix::errno::Errno::last() == nix::errno::Errno::EAGAIN
}

/// The same file, opened anew so that the caller's descriptor keeps its flags. `None` if its file
/// system has no direct reads.
pub(super) fn reopen(file: &File) -> Option<File> {
    let path = format!("/proc/self/fd/{}", file.as_raw_fd());
    File::options().read(true).custom_flags(libc::O_DIRECT).open(path).ok()
}

/// Reads `len` bytes at `offset` to `to`, by the whole blocks that hold them, and says whether it could.
///
/// # Safety
/// `to` must be as far into a block of memory as `offset` is into one of the file, and the blocks
/// of memory that the range touches must be this thread's to write.
pub(super) unsafe fn read(direct: &File, offset: u64, to: *mut u8, len: usize) -> bool {
    let lead = offset as usize % BLOCK;
    // SAFETY: passed on to the caller.
    let blocks = unsafe {
        std::slice::from_raw_parts_mut(to.sub(lead), (lead + len).next_multiple_of(BLOCK))
    };
    direct.read_at(blocks, offset - lead as u64).is_ok_and(|read| read >= lead + len)
}
