//! Copies the start of an ioctl's argument, which need not be a valid pointer, or one at all.

use core::ffi::c_long;

use crate::record::Record;
use crate::sys::{self, SMALLEST_PAGE, number};

/// Fills `record.data`, and returns how much of it.
pub fn copy(record: &mut Record) -> usize {
    let [_, magic, ..] = record.request.to_le_bytes();
    let declared = (record.request >> 16 & 0x3fff) as usize;
    // nvidia-uvm's requests are plain numbers, and declare no size.
    let wanted = if magic == 0 { record.data.len() } else { declared.min(record.data.len()) };
    let from = record.address as usize;
    let near = wanted.min(SMALLEST_PAGE - from % SMALLEST_PAGE);

    // nvidia.ko copies in the declared size of every request. nvidia-uvm.ko copies in a struct for
    // each small number, which shows that the rest of its first page can be read too.
    let node = |name: &[u8]| record.node.starts_with(name);
    let kernel_read_it = node(b"/dev/nvidia") && magic == b'F'
        || node(b"/dev/nvidia-uvm\0") && record.request < 0x100 && near == wanted;
    if kernel_read_it && record.errno == 0 && from != 0 {
        // SAFETY: the call succeeded, so by the above these bytes can be read.
        unsafe { record.data.as_mut_ptr().copy_from_nonoverlapping(from as *const u8, wanted) };
        return wanted;
    }

    // A read may fail a whole piece at a time, so what lies on the next page is a piece of its own.
    let local = [record.data.as_mut_ptr() as usize, wanted];
    let remote = [from, near, from.wrapping_add(near), wanted - near];
    let this = c_long::from(sys::getpid());
    // SAFETY: these are one and two iovecs, the local one lies within `data`, and the kernel checks
    // the others.
    let copied = unsafe {
        sys::syscall(number::PROCESS_VM_READV, this, &local, 1usize, &remote, 2usize, 0usize)
    };
    copied.max(0) as usize
}
