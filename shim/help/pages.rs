//! Pinned memory that is quick to get: the workers fault in huge pages, and the driver registers them.
//!
//! The driver's own pinned memory is a shared mapping, which a forked child reads and writes with its
//! parent. So is this. A private one would be copied whole at each fork.

use core::ffi::{c_int, c_long};
use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicUsize};

use super::gpu::Gpu;
use super::pinned_ranges;
use crate::driver::Driver;
use crate::engine::Helpers;
use crate::engine::{HUGE_PAGE, MADV_POPULATE_WRITE};
use crate::protocol::event::memory;
use crate::protocol::functions::Symbol;
use crate::sys::{self, number};

/// Each part is a mapping of its own, since threads that fill one mapping queue for its lock.
const MOST_PARTS: usize = 32;
/// A process may have only 65,530 mappings, so beyond this many pins each is one part.
const MOST_PINS_IN_PARTS: usize = 256;
/// A failure wastes the time of filling, so after this many in a row we stop trying.
const MOST_FAILURES: usize = 3;
static FAILURES: AtomicUsize = AtomicUsize::new(0);
/// It makes huge pages of shared memory, which is set to have none by default. It needs Linux 6.1.
const MADV_COLLAPSE: c_int = 25;

/// The address of `bytes` of zeros, registered with these flags.
pub fn pin(gpu: Gpu, helpers: Helpers<'_>, bytes: usize, flags: u32) -> Option<usize> {
    let length = bytes.checked_next_multiple_of(sys::page_size())?;
    if FAILURES.load(Relaxed) >= MOST_FAILURES {
        return None;
    }
    let start = reserve(length)?;
    let failed = AtomicBool::new(false);
    let fill = |part: Range<usize>| {
        // SAFETY: the part is of the reservation, and this thread's alone.
        failed.fetch_or(!unsafe { fill(start + part.start, part.len()) }, Relaxed);
    };
    let has_few = pinned_ranges::overlapping(0..usize::MAX).nth(MOST_PINS_IN_PARTS).is_none();
    let part = length.div_ceil(if has_few { MOST_PARTS } else { 1 }).next_multiple_of(HUGE_PAGE);
    if !helpers.spread(length, part, true, &fill) {
        fill(0..length);
    }
    let arguments = [start, bytes, flags as usize, 0];
    // SAFETY: the memory is ours, and is unmapped only if the driver has not taken it.
    unsafe {
        if !failed.load(Relaxed)
            && gpu.driver.must(Symbol::cuMemHostRegister_v2, arguments).is_some()
        {
            FAILURES.store(0, Relaxed);
            return Some(start);
        }
        sys::unmap(start, length);
    }
    FAILURES.fetch_add(1, Relaxed);
    None
}

/// Whether the driver has let go of the pinned memory at `start`, as it does when its context ends.
pub fn is_unpinned(driver: Driver, start: usize) -> bool {
    driver.memory_at(start as u64) == memory::PAGEABLE
}

/// Address space that starts on a huge page.
fn reserve(length: usize) -> Option<usize> {
    let wide = sys::map(length.checked_add(HUGE_PAGE)?, -1, 0)?;
    let start = wide.next_multiple_of(HUGE_PAGE);
    // SAFETY: both are ends of the mapping that was just made.
    unsafe {
        sys::unmap(wide, start - wide);
        sys::unmap(start + length, wide + HUGE_PAGE - start);
    }
    Some(start)
}

/// Puts shared pages there. Any that cannot be faulted in here are left to the driver.
///
/// # Safety
/// Nothing may use what is there now.
unsafe fn fill(start: usize, length: usize) -> bool {
    let flags = c_long::from(sys::MAP_SHARED | sys::MAP_ANONYMOUS | sys::MAP_FIXED);
    let no_file: c_long = -1;
    // SAFETY: passed on to the caller. Only the new mapping is written.
    unsafe {
        let protection = sys::READ_AND_WRITE;
        if sys::syscall(number::MMAP, start, length, protection, flags, no_file, 0usize) == -1 {
            return false;
        }
        let touch = |address: usize| (address as *mut u8).write_volatile(0);
        // A huge page is made only where one of its ordinary pages is there.
        let mut huge_pages = (0..length / HUGE_PAGE).map(|index| start + index * HUGE_PAGE);
        huge_pages.all(|page| (touch(page), sys::advise(page, HUGE_PAGE, MADV_COLLAPSE)).1);
        if !sys::advise(start, length, MADV_POPULATE_WRITE) {
            (start..start + length).step_by(sys::page_size()).for_each(touch);
        }
    }
    true
}
