//! Downloading into memory that has never been touched, where page faults take most of the time.

use core::ffi::c_int;
use core::ptr;

use super::{MIB, os};

pub const MADV_HUGEPAGE: c_int = 14;
pub const MADV_POPULATE_WRITE: c_int = 23;
/// Where ordinary pages are larger, faults are few and huge pages are vast.
const PAGE: usize = 4096;
pub const HUGE_PAGE: usize = 2 * MIB;
/// A transfer needs enough huge pages for each thread to take its own.
pub const LEAST_HUGE_TRANSFER: usize = 16 * MIB;

/// What is known of a download's destination.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Pages {
    /// They are there, or are few enough for the threads to fault them in as they copy.
    Ordinary,
    /// They are untouched, and the kernel has been asked to make them huge.
    FreshHuge,
}

impl Pages {
    /// Judges `len` bytes of a transfer of `whole` by their middle page. If they are fresh and many,
    /// it asks for huge pages. That changes no byte, and all of them are about to be written.
    pub fn prepare(start: *mut u8, len: usize, whole: usize) -> Self {
        if whole < LEAST_HUGE_TRANSFER || len < 2 * HUGE_PAGE || os::page_size() != PAGE {
            return Self::Ordinary;
        }
        let (middle, mut resident) = ((start.addr() + len / 2) / PAGE * PAGE, 1);
        // SAFETY: it writes one byte for the one page.
        unsafe { os::mincore(ptr::without_provenance_mut(middle), 1, &mut resident) };
        // The ends are included, so that an allocation which is a mapping of its own stays one.
        match resident & 1 == 0
            && advise(start.addr() / PAGE * PAGE, start.addr() + len, MADV_HUGEPAGE)
        {
            true => Self::FreshHuge,
            false => Self::Ordinary,
        }
    }

    /// Faults in the huge pages that start in one piece, which is `len` bytes at `start`. Two threads
    /// that faulted on the same one would each clear one. Before Linux 5.14 the copy takes the faults.
    pub fn populate(self, start: *mut u8, len: usize) {
        if self == Self::FreshHuge {
            let first = start.addr().div_ceil(HUGE_PAGE) * HUGE_PAGE;
            advise(first, start.addr() + len, MADV_POPULATE_WRITE);
        }
    }
}

fn advise(start: usize, end: usize, advice: c_int) -> bool {
    // SAFETY: neither piece of advice that is given here changes a byte.
    start < end
        && unsafe { os::madvise(ptr::without_provenance_mut(start), end - start, advice) } == 0
}
