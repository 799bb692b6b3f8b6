//! Makes sure that a copy is a valid one between pageable memory and the current GPU's own.

use core::ops::Range;

use super::block::Block;
use super::gpu::Gpu;
use super::{faults, pinned_ranges};
use crate::driver::pointer::*;
use crate::protocol::event::memory;
use crate::protocol::functions::Symbol;
use crate::protocol::help::Reason;

pub fn require(condition: bool, otherwise: Reason) -> Result<(), Reason> {
    if condition { Ok(()) } else { Err(otherwise) }
}

pub fn stream(gpu: Gpu, stream: u64) -> Result<(), Reason> {
    let context = gpu.driver.context_of(stream).ok_or(Reason::BadArguments)?;
    require(context == gpu.context, Reason::Peer)?;
    require(!gpu.driver.is_capturing(stream).ok_or(Reason::BadArguments)?, Reason::Capture)
}

pub fn block(gpu: Gpu, block: &Block) -> Result<(), Reason> {
    on_device(gpu, block.span(block.device))?;
    let host = block.span(block.host);
    require(gpu.driver.memory_at(host.start as u64) == memory::PAGEABLE, Reason::PartlyPinned)?;
    require(pinned_ranges::overlapping(host.clone()).next().is_none(), Reason::PartlyPinned)?;
    // A device address that has been freed, or was never mapped, looks pageable too.
    require(faults::has_readable_ends(host), Reason::BadArguments)
}

/// It must lie in one allocation, or in one reservation that is mapped all the way.
fn on_device(gpu: Gpu, Range { mut start, end }: Range<usize>) -> Result<(), Reason> {
    const ON_A_DEVICE: u64 = 2;
    while start < end {
        let names = [MEMORY_TYPE, IS_MANAGED, DEVICE, CONTEXT, RANGE_START, RANGE_SIZE];
        let [kind, is_managed, device, context, first, size] =
            gpu.driver.attributes(start as u64, names).ok_or(Reason::BadArguments)?;
        require(is_managed == 0, Reason::Managed)?;
        require(kind == ON_A_DEVICE && end as u64 <= first + size, Reason::BadArguments)?;
        // Memory from a pool or a mapping belongs to no context.
        require(device == gpu.device as u64 && [0, gpu.context].contains(&context), Reason::Peer)?;

        let (mut base, mut mapped) = (0usize, 0usize);
        let arguments = [&raw mut base as _, &raw mut mapped as _, start, 0];
        // SAFETY: there is room for both answers, and any address may be asked about.
        unsafe { gpu.driver.call(Symbol::cuMemGetAddressRange_v2, arguments) };
        require(base + mapped > start, Reason::BadArguments)?;
        start = base + mapped;
    }
    Ok(())
}
