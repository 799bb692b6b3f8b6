//! `--verify`: holds a staged copy against the driver's own download of the device's side.

use core::slice;

use super::block::Block;
use super::staging::Route;
use super::tally;
use crate::engine::Direction;
use crate::sys;

const SCRATCH: usize = 2 << 20;

/// `None` unless the host and the device now hold the same.
pub fn block(route: Route, block: &Block) -> Option<()> {
    let (route, scratch) =
        (Route { direction: Direction::Down, ..route }, sys::map(SCRATCH, -1, 0)?);
    let is_same = (0..block.bytes()).step_by(SCRATCH).try_fold(true, |is_same, start| {
        let bytes = start..block.bytes().min(start + SCRATCH);
        // SAFETY: a download to pageable memory is over when it returns. Each stretch lies in the
        // scratch memory, and in what the program gave to the call.
        unsafe {
            route.copy(block, bytes.clone(), scratch)?;
            let mut stretches = block.on_host(bytes);
            Some(
                is_same & stretches.all(|(at, host, len)| are_same((scratch + at) as _, host, len)),
            )
        }
    });
    // SAFETY: no download is left that writes to it.
    unsafe { sys::unmap(scratch, SCRATCH) };
    tally::verified(block.bytes(), is_same?).then_some(())
}

/// # Safety
/// Both must be readable for that length.
pub unsafe fn are_same(one: *const u8, other: *const u8, len: usize) -> bool {
    // SAFETY: passed on to the caller.
    unsafe { slice::from_raw_parts(one, len) == slice::from_raw_parts(other, len) }
}
