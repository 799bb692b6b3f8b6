//! One pinned ring, with the stream and the fences that link the engine to the GPU.

use std::ops::Range;

use super::engine::{Direction, FENCES, Helpers, Link, Plan, Stage, Stop, Transfer};
use super::in_place::InPlace;
use super::parts::{Overlap, Parts};
use super::pin;
use crate::driver::{
    DeviceBuffer, DeviceSlice, Error, Event, EventFlags, Gpu, Pinned, Queue, Result, Stream,
};

pub(super) struct StagingRing {
    ring: Pinned<u8>,
    stream: Stream,
    fences: Vec<Event>,
    scratch: Option<DeviceBuffer<u8>>,
}

/// The device's side of a transfer.
pub(super) type DeviceParts<'a> = Parts<DeviceSlice<'a, u8>>;

/// A transfer that is to go through a ring.
pub(super) struct Staged<'a> {
    pub plan: Plan,
    pub helpers: Helpers<'a>,
    pub stage: &'a Stage<'a>,
    pub on_gpu: &'a DeviceParts<'a>,
    /// An upload's source, if parts of it may be registered.
    pub in_place: Option<InPlace<'a>>,
}

struct DriverLink<'q, 'a> {
    queue: Queue<'q>,
    fences: &'q [Event],
    direction: Direction,
    on_gpu: &'q DeviceParts<'q>,
    in_place: Option<&'q mut InPlace<'a>>,
}

impl StagingRing {
    pub(super) fn new(gpu: &Gpu, bytes: usize) -> Result<Self> {
        let fences =
            (0..FENCES).map(|_| gpu.event(EventFlags::NO_TIMING)).collect::<Result<_>>()?;
        Ok(Self { ring: pin(gpu, bytes)?, stream: gpu.stream()?, fences, scratch: None })
    }

    /// The ring, for other uses between transfers.
    pub(super) fn ring(&mut self) -> &mut [u8] {
        &mut self.ring
    }

    /// Device memory of this ring's own, which is allocated when it is first asked for.
    pub(super) fn scratch(&mut self, bytes: usize) -> Result<DeviceBuffer<u8>> {
        let scratch = self.scratch.take().map_or_else(|| self.stream.gpu().alloc(bytes), Ok)?;
        Ok(self.scratch.insert(scratch).clone())
    }

    /// Runs a transfer to its end. If a piece cannot be staged it stops early with no error of its
    /// own, since only the stage knows why.
    pub(super) fn transfer(&mut self, staged: Staged<'_>) -> Result<()> {
        let Staged { plan, helpers, stage, on_gpu, mut in_place } = staged;
        assert!(plan.ring_bytes() <= self.ring.len());
        let transfer = Transfer { plan, ring: self.ring.as_raw(), helpers, stage };
        let result = self.stream.gpu().scope(|s| {
            let mut link = DriverLink {
                queue: s.queue(&self.stream),
                fences: &self.fences,
                direction: plan.direction(),
                on_gpu,
                in_place: in_place.as_mut(),
            };
            // SAFETY: `&mut self` holds the ring until the scope has waited for the stream.
            match unsafe { transfer.run(&mut link) } {
                Err(Stop::Link(error)) => Err(error),
                Ok(()) | Err(Stop::Stage) => Ok(()),
            }
        });
        match in_place {
            Some(in_place) => in_place.end(result),
            None => result,
        }
    }
}

/// Queues the DMA between `on_gpu` and as many bytes at `pinned`.
///
/// # Safety
/// Nothing else may write those bytes, or read them in a download, until it has run.
pub(super) unsafe fn dma<'q>(
    queue: Queue<'q>,
    direction: Direction,
    pinned: *mut u8,
    on_gpu: DeviceSlice<'q, u8>,
) -> Result<()> {
    let host = std::ptr::slice_from_raw_parts_mut(pinned, on_gpu.len());
    // SAFETY: passed on to the caller.
    unsafe {
        match direction {
            Direction::Up => queue.upload_pageable(&*host, on_gpu),
            Direction::Down => queue.download_pageable(on_gpu, &mut *host),
        }
    }
}

impl Link for DriverLink<'_, '_> {
    type Error = Error;

    unsafe fn copy(&mut self, bytes: Range<usize>, pinned: *mut u8) -> Result<()> {
        self.on_gpu.within(bytes).try_for_each(|Overlap { place, in_part, in_stretch, len }| {
            let on_gpu = place.slice(in_part..in_part + len)?;
            // SAFETY: the overlap is within what the caller has set aside.
            unsafe { dma(self.queue, self.direction, pinned.add(in_stretch), on_gpu) }
        })
    }

    fn record(&mut self, fence: usize) -> Result<()> {
        self.queue.record(&self.fences[fence])
    }

    fn query(&mut self, fence: usize) -> Result<bool> {
        self.fences[fence].is_done()
    }

    fn send_in_place(&mut self, bytes: Range<usize>) -> Result<bool> {
        let Some(in_place) = &mut self.in_place else { return Ok(false) };
        let Some(registered) = in_place.register(self.queue, bytes.clone())? else {
            return Ok(false);
        };
        // SAFETY: the source is borrowed for the whole transfer, and an upload only reads it.
        unsafe { self.copy(bytes, registered.cast_mut()) }.map(|()| true)
    }
}
