//! Maps a file that is shared with `doorbell`, and keeps no descriptor.

use core::ffi::{c_int, c_long};

use crate::sys::{self, number};

/// The start of `struct stat`, whose device, inode and size lie alike on both architectures.
pub type Status = [u64; 18];

/// The index of the size in a [`Status`].
pub const SIZE: usize = 6;

/// `path` is a C string.
pub fn map(
    path: *const u8,
    offset: usize,
    length: usize,
    is_right: impl FnOnce(&Status) -> bool,
) -> Option<usize> {
    const RDWR_AND_CLOEXEC: c_long = 0o2 | 0o2000000;
    const MADV_DONTDUMP: c_int = 16;
    let mut status: Status = [0; 18];
    // SAFETY: the kernel only reads the path, `struct stat` is no larger than `status`, and the
    // descriptor and the mapping are those made here.
    unsafe {
        let file = sys::syscall(number::OPENAT, sys::AT_FDCWD, path, RDWR_AND_CLOEXEC);
        if file < 0 {
            return None;
        }
        sys::syscall(number::FSTAT, file, &mut status);
        let address = is_right(&status).then(|| sys::map(length, file, offset)).flatten();
        sys::syscall(number::CLOSE, file);
        sys::advise(address?, length, MADV_DONTDUMP);
        address
    }
}
