//! The staging engine as a preloaded library would have it: no crate, no heap, and the caller's own
//! context and stream. If any path in it could panic, this would not link.
#![no_std]

#[allow(dead_code, unused_imports, reason = "the library uses the rest")]
#[path = "../../../src/transfer/engine/mod.rs"]
mod engine;
mod request;

use core::ops::Range;

use engine::{CpuSet, Direction, FENCES, Link, Pages, Plan, StagedPiece, Transfer, Workers};
use request::Request;

const _: () = assert!(FENCES == request::FENCES);

#[link(name = "c")]
#[link(name = "pthread")]
unsafe extern "C" {
    safe fn the_engine_can_panic() -> !;
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    the_engine_can_panic()
}

fn check(code: u32) -> Result<(), u32> {
    if code == 0 { Ok(()) } else { Err(code) }
}

impl Link for &Request {
    type Error = u32;

    unsafe fn copy(&mut self, bytes: Range<usize>, pinned: *mut u8) -> Result<(), u32> {
        let (device, pinned) = (self.device + bytes.start as u64, pinned as u64);
        let (to, from) = if self.is_upload { (device, pinned) } else { (pinned, device) };
        check(unsafe { (self.copy)(to, from, bytes.len(), self.stream) })
    }

    fn record(&mut self, fence: usize) -> Result<(), u32> {
        check(unsafe { (self.record)(self.fences[fence % FENCES], self.stream) })
    }

    fn query(&mut self, fence: usize) -> Result<bool, u32> {
        const NOT_READY: u32 = 600;
        match unsafe { (self.query)(self.fences[fence % FENCES]) } {
            NOT_READY => Ok(false),
            code => check(code).map(|()| true),
        }
    }
}

/// # Safety
/// The request must name what it says, and the ring be left alone until the stream has drained.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn transfer(mut request: &Request) -> bool {
    let Request { ring, bytes, is_upload, .. } = *request;
    let (host, direction) =
        (request.host as usize, if is_upload { Direction::Up } else { Direction::Down });
    let pages =
        if is_upload { Pages::Ordinary } else { Pages::prepare(request.host, bytes, bytes) };
    let stage = &|piece: &StagedPiece| {
        let (host, len) = ((host + piece.bytes.start) as *mut u8, piece.bytes.len());
        pages.populate(host, len);
        unsafe { if is_upload { piece.fill(0, host, len) } else { piece.drain(0, host, len) } };
        true
    };
    let plan = Plan::new(direction, bytes, request.ring_bytes).for_pages(pages);
    let plan = if request.has_fixed_runs { plan.with_fixed_runs().0 } else { plan };
    let workers = Workers::claim(2, CpuSet::allowed());
    let transfer = Transfer { plan, ring, helpers: workers.for_transfer(bytes), stage };
    unsafe { transfer.run(&mut request) }.is_ok()
}
