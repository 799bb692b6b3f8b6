//! Decides which copies are staged, and keeps them in step with their streams.
//!
//! We stage only once the stream is idle, and never wait for that ourselves. On a busy stream the
//! driver gets the front of the copy, and waits for the stream if it would have for the whole. So no
//! wait is added, and the source is read when the driver would have read it.

use super::block::Block;
use super::checks::{self, require};
use super::faults::Faults;
use super::gpu::Gpu;
use super::request::Request;
use super::rings::State;
use super::staging::Route;
use super::undisturbed::undisturbed;
use super::{rings, settings, tally, verify, workers};
use crate::driver::{Driver, SUCCESS};
use crate::engine::{Direction, Pages};
use crate::hooks::Invocation;
use crate::protocol::event::memory::{DEVICE, MANAGED, PAGEABLE, PINNED};
use crate::protocol::functions::Symbol;
use crate::protocol::help::{Help, Reason};
use crate::protocol::role::CopyShape;
use crate::{capture, sys};

/// The driver waits for the stream before any download or synchronous upload of this size.
const FRONT: usize = 64 << 10;
/// An asynchronous upload waits only once it has filled the driver's own two buffers.
const DRIVERS_BUFFERS: usize = 2 << 20;
/// In nanoseconds: how long an idle stream takes to pass an event, and one that has the front to finish.
const IDLE: u64 = 40_000;
const AFTER_THE_FRONT: u64 = 1_000_000;
/// From this size, one thread with huge pages downloads faster than the driver.
const SMALLEST_ALONE: usize = 32 << 20;
/// The DMA of narrower rows is what limits their copy.
const NARROWEST_ROW: usize = 512;
/// Likewise, where each row needs a system call to tell that it will not fault.
const NARROWEST_CHECKED_ROW: usize = 64 << 10;

#[inline(always)]
pub fn is_large(invocation: &Invocation) -> bool {
    let settings = settings::get();
    let is_large = |bytes| bytes as usize >= settings.threshold.max(1);
    settings.copies && invocation.copied_bytes().is_some_and(is_large)
}

pub fn perform(invocation: &Invocation) -> u32 {
    let Some(transfer) = invocation.transfer() else { return invocation.forward() };
    let bytes = transfer.bytes as usize;
    let outcome = match (transfer.from.memory, transfer.to.memory) {
        (PAGEABLE, DEVICE) => take_over(invocation, Direction::Up, bytes),
        (DEVICE, PAGEABLE) => take_over(invocation, Direction::Down, bytes),
        (PINNED, DEVICE) | (DEVICE, PINNED) => Err(Reason::Pinned),
        (MANAGED, _) | (_, MANAGED) => Err(Reason::Managed),
        _ => return invocation.forward(),
    };
    outcome.unwrap_or_else(|reason| {
        tally::passed(reason, bytes);
        invocation.forward()
    })
}

/// The call's result, or why the driver is to make the whole of it.
fn take_over(invocation: &Invocation, direction: Direction, bytes: usize) -> Result<u32, Reason> {
    let request = Request::new(invocation, direction)?;
    require(!capture::is_under_way(), Reason::Capture)?;
    let gpu = Gpu::current(Driver::of(invocation))?;
    checks::stream(gpu, request.stream)?;
    sys::keeping_errno(|| request.blocks().try_for_each(|block| checks::block(gpu, &block?)))?;
    let block = request.blocks().next().ok_or(Reason::BadArguments)??;
    let settings = settings::get();
    let is_checked = block.skips_pages() && Faults::now().are_handled();
    let narrowest = if is_checked { NARROWEST_CHECKED_ROW } else { NARROWEST_ROW };
    let pays = bytes / request.count().max(1) >= settings.threshold
        && (block.width >= narrowest || request.shape != CopyShape::Rectangle);
    require(pays || settings.insists(), Reason::Shape)?;

    let route = Route { gpu, stream: request.stream, direction };
    match attempt(&request, route, request.blocks(), bytes, IDLE) {
        // A batch need not wait for its stream at all.
        Err(Reason::BusyStream) if request.shape != CopyShape::Batch => {}
        outcome => return outcome.map(|()| SUCCESS),
    }
    let may_return_early = request.is_async && direction == Direction::Up;
    let front = FRONT + if may_return_early { DRIVERS_BUFFERS } else { 0 };
    let (front, rest) = block.split(front).ok_or(Reason::BusyStream)?;
    let result = request.forward_part(&front);
    if result != SUCCESS {
        return Ok(result);
    }
    let outcome = attempt(&request, route, [Ok(rest)].into_iter(), rest.bytes(), AFTER_THE_FRONT);
    Ok(outcome.map(|()| SUCCESS).unwrap_or_else(|reason| {
        tally::passed(reason, bytes);
        request.forward_part(&rest)
    }))
}

/// Stages the blocks, if the stream is idle within `patience`.
fn attempt(
    request: &Request<'_>,
    route: Route,
    mut blocks: impl Iterator<Item = Result<Block, Reason>>,
    bytes: usize,
    patience: u64,
) -> Result<(), Reason> {
    let (gpu, settings, began) = (route.gpu, settings::get(), sys::now());
    let stage_all = || {
        let workers = workers::started(gpu.device);
        let is_crowded = settings.threads < 2 || workers.is_some_and(|it| it.are_no_help(bytes));
        let may_be_fresh = route.direction == Direction::Down && bytes >= SMALLEST_ALONE;
        require(!is_crowded || may_be_fresh || settings.insists(), Reason::NoFreeCore)?;
        let mut slot = rings::take(gpu, bytes)?;
        let ring = slot.ring().as_mut().ok_or(Reason::Failed)?;
        let helpers = workers::start(gpu).ok_or(Reason::NoFreeCore)?.for_transfer(bytes);
        require(route.drains(ring, patience).ok_or(Reason::Failed)?, Reason::BusyStream)?;
        if request.shape == CopyShape::Batch {
            require(request.forward_first_bytes() == SUCCESS, Reason::BadArguments)?;
        }
        blocks.try_for_each(|block| {
            let (block, pages) = block.map(|block| (block, route.prepare(&block)))?;
            // The driver has one thread too, which only huge pages beat.
            let pays = helpers.count() > 0 || pages != Pages::Ordinary || settings.insists();
            require(pays, Reason::NoFreeCore)?;
            require(ring.state == State::Idle, Reason::BusyStream)?;
            route.stage(ring, &block, pages, helpers).ok_or(Reason::Failed)?;
            let is_right = !settings.verify || verify::block(route, &block).is_some();
            require(is_right, Reason::Failed)
        })
    };
    let outcome = undisturbed(|| capture::unless_any(|| with_relaxed_capture(gpu, stage_all)));
    outcome.unwrap_or(Err(Reason::Capture))?;
    let help = if route.direction == Direction::Up { Help::Upload } else { Help::Download };
    tally::taken(help, bytes, began);
    Ok(())
}

/// A capture waits only so long for us before it begins, and our queries must not then spoil it.
fn with_relaxed_capture<T>(gpu: Gpu, work: impl FnOnce() -> T) -> T {
    const RELAXED: u32 = 2;
    let mut mode = RELAXED;
    let mut exchange = || {
        let arguments = [&raw mut mode as _, 0, 0, 0];
        // SAFETY: it swaps the thread's mode with this one.
        unsafe { gpu.driver.must(Symbol::cuThreadExchangeStreamCaptureMode, arguments) }
    };
    let is_relaxed = exchange();
    let result = work();
    is_relaxed.and_then(|()| exchange());
    result
}
