//! Runs the engine in the program's own stream. Times are in nanoseconds.

use core::ops::Range;

use super::block::{Block, Patch, Side};
use super::faults::Faults;
use super::gpu::Gpu;
use super::huge_advice;
use super::request::Rectangle;
use super::rings::{OWN_FENCE, Ring, State};
use crate::engine::{Direction, Helpers, Link, Pages, Pause, Plan, StagedPiece, Transfer};
use crate::protocol::functions::Symbol;
use crate::sys;

/// With no fence passed for this long, the copy is left to the driver.
const STALLED: u64 = 2_000_000_000;
/// How long to wait for an upload's last DMA. The driver's own is over some microseconds after its
/// call returns, and programs come to rely on that.
const LAST_DMA: u64 = 50_000_000;

/// Where a block goes, and by which stream.
#[derive(Clone, Copy)]
pub struct Route {
    pub gpu: Gpu,
    pub stream: u64,
    pub direction: Direction,
}

struct StreamLink<'a> {
    route: Route,
    ring: &'a Ring,
    block: &'a Block,
    last_progress: u64,
}

impl Route {
    /// Whether all that is now ahead in the stream finishes within `patience`. An event also waits for
    /// what the legacy stream's rules put ahead of it, as a copy would.
    pub fn drains(self, ring: &Ring, patience: u64) -> Option<bool> {
        ring.record(self.gpu, OWN_FENCE, self.stream)?;
        let (deadline, mut pause) = (sys::now() + patience, Pause::default());
        loop {
            let is_late = sys::now() > deadline;
            let has_passed = ring.has_passed(self.gpu, OWN_FENCE)?;
            if has_passed || is_late {
                return Some(has_passed);
            }
            pause.wait();
        }
    }

    /// Queues the copy of some of a block's bytes, between the device and a buffer that has no gaps.
    ///
    /// # Safety
    /// The buffer must be left alone until that has run.
    pub unsafe fn copy(self, block: &Block, bytes: Range<usize>, buffer: usize) -> Option<()> {
        let (driver, stream) = (self.gpu.driver, self.stream as usize);
        block.patches(block.device, bytes).try_for_each(|Patch { at, address, width, rows }| {
            let (host, device) = (buffer + at, address);
            // SAFETY: the patch is of the block, which has been checked, and of the buffer.
            unsafe {
                match (rows, self.direction) {
                    (1, Direction::Up) => {
                        driver.must(Symbol::cuMemcpyHtoDAsync_v2, [device, host, width, stream])
                    }
                    (1, Direction::Down) => {
                        driver.must(Symbol::cuMemcpyDtoHAsync_v2, [host, device, width, stream])
                    }
                    _ => {
                        let host = Side { address: host, pitch: width };
                        let device = Side { address, ..block.device };
                        let patch = Block { host, device, width, height: rows };
                        let described = &Rectangle::of(&patch, self.direction);
                        let arguments = [core::ptr::from_ref(described) as _, stream, 0, 0];
                        driver.must(Symbol::cuMemcpy2DAsync_v2, arguments)
                    }
                }
            }
        })
    }

    /// What is known of the block's pages on the host, which are got ready.
    pub fn prepare(self, block: &Block) -> Pages {
        match self.direction == Direction::Down && !block.has_gaps(block.host) {
            true => huge_advice::prepare(block.host.address, block.bytes()),
            false => Pages::Ordinary,
        }
    }

    /// Copies a block through an idle ring. After a failure, any part of it may have been copied.
    pub fn stage(
        self,
        ring: &mut Ring,
        block: &Block,
        pages: Pages,
        helpers: Helpers<'_>,
    ) -> Option<()> {
        let (faults, is_upload) = (Faults::now(), self.direction == Direction::Up);
        let stage = &|piece: &StagedPiece| {
            let is_allowed = block.host_pages(piece.bytes.clone()).all(|span| {
                pages.populate(span.start as _, span.len());
                faults.allow(span, !is_upload)
            });
            for (at, host, len) in block.on_host(piece.bytes.clone()).filter(|_| is_allowed) {
                // SAFETY: the program gave these bytes to the call, and they are of this piece alone.
                unsafe {
                    if is_upload { piece.fill(at, host, len) } else { piece.drain(at, host, len) }
                }
            }
            is_allowed
        };
        let plan = Plan::new(self.direction, block.bytes(), ring.bytes).for_pages(pages);
        let transfer = Transfer { plan, ring: ring.start as _, helpers, stage };
        let mut link = StreamLink { route: self, ring, block, last_progress: sys::now() };
        // SAFETY: the ring's state keeps everything off it until the stream has drained.
        let is_done = unsafe { transfer.run(&mut link) }.is_ok();
        if is_upload || !is_done {
            ring.state = match self.drains(ring, LAST_DMA) {
                Some(true) => State::Idle,
                Some(false) => State::Draining,
                None => State::Lost,
            };
        }
        (is_done && ring.state != State::Lost).then_some(())
    }
}

impl Link for StreamLink<'_> {
    type Error = ();

    unsafe fn copy(&mut self, bytes: Range<usize>, pinned: *mut u8) -> Result<(), ()> {
        self.last_progress = sys::now();
        // SAFETY: passed on to the caller.
        unsafe { self.route.copy(self.block, bytes, pinned as usize) }.ok_or(())
    }

    fn record(&mut self, fence: usize) -> Result<(), ()> {
        self.ring.record(self.route.gpu, fence, self.route.stream).ok_or(())
    }

    fn query(&mut self, fence: usize) -> Result<bool, ()> {
        let now = sys::now();
        let has_passed = self.ring.has_passed(self.route.gpu, fence).ok_or(())?;
        if has_passed {
            self.last_progress = now;
        }
        if now - self.last_progress < STALLED { Ok(has_passed) } else { Err(()) }
    }
}
