//! Up, kernel and down, chunk by chunk. `sync`, `pinned`, `pageable`, `streams`, `default-stream`
//! and `graph` all make these same calls, and differ in the memory, the streams or the chunks.

use std::ops::Range;

use crate::lab::pipeline::kind;
use crate::lab::pipeline::rig::Rig;
use crate::lab::pipeline::tape::Lane;
use crate::lab::pipeline::variant::{Variant, Way};
use doorbell::driver::{Capture, Queue, Result, Scope, Stream};

/// The streams of a batch. The first uploads, the last downloads, and those between take turns at
/// the kernel. So an operation never waits for its engine unseen, and its timestamps are true.
pub struct Lanes<'q, 'env> {
    rig: &'q Rig,
    queues: Vec<Queue<'q>>,
    capture: Option<&'q Capture<'q, 'env>>,
    /// Where a stray call goes after each chunk.
    stray: Option<Queue<'q>>,
}

impl<'q, 'env> Lanes<'q, 'env> {
    pub fn of_streams(rig: &'q Rig, scope: &'q Scope<'q, '_>, streams: &'q [Stream]) -> Self {
        let queues = streams.iter().map(|stream| scope.queue(stream)).collect();
        Self { rig, queues, capture: None, stray: None }
    }

    pub fn of_capture(rig: &'q Rig, capture: &'q Capture<'q, 'env>) -> Result<Self> {
        let queues = rig.streams.iter().map(|_| capture.queue()).collect::<Result<_>>()?;
        Ok(Self { rig, queues, capture: Some(capture), stray: None })
    }

    /// Makes one lane's later work wait for another's work so far.
    fn order(&self, first: usize, then: usize) -> Result<()> {
        let (earlier, later) = (self.queues[first], self.queues[then]);
        match self.capture {
            _ if first == then => Ok(()),
            Some(capture) => capture.order(earlier, later),
            None => earlier.record(&self.rig.edge).and_then(|()| later.wait_for(&self.rig.edge)),
        }
    }

    /// Queues one operation in one lane.
    pub fn put<T>(
        &self,
        lane: usize,
        (kind, chunk): (&'static str, usize),
        enqueue: impl FnOnce(Queue<'q>) -> Result<T>,
    ) -> Result<T> {
        let queue = self.queues[lane];
        self.rig.tape.gpu(queue, Lane::Stream(lane).label(kind, chunk), || enqueue(queue))
    }

    /// Queues the kernel and the download of a chunk whose upload is in the first lane.
    pub fn finish_chunk(
        &self,
        (chunk, range): (usize, Range<usize>),
        passes: usize,
        output: &'q mut [u8],
    ) -> Result<()> {
        let (rig, last) = (self.rig, self.queues.len() - 1);
        let middle = if last < 2 { last } else { 1 + chunk % (last - 1) };
        let (from, to) = (rig.device_input.slice(range.clone())?, rig.device_output.slice(range)?);
        self.order(0, middle)?;
        for _ in 0..passes {
            // SAFETY: both slices have this length.
            self.put(middle, (kind::KERNEL, chunk), |queue| unsafe {
                rig.job.launch(queue, from, to, to.len())
            })?;
        }
        self.order(middle, last)?;
        self.put(last, (kind::DOWNLOAD, chunk), |queue| queue.download_pageable(to, output))
    }

    /// Queues a whole batch. The copy calls are the same whether or not the memory is pinned.
    pub fn enqueue(
        &self,
        variant: Variant,
        input: &'q [u8],
        mut output: &'q mut [u8],
    ) -> Result<()> {
        let rig = self.rig;
        for (chunk, range) in variant.ranges().enumerate() {
            let (from, to) = (&input[range.clone()], rig.device_input.slice(range.clone())?);
            self.put(0, (kind::UPLOAD, chunk), |queue| queue.upload_pageable(from, to))?;
            let part;
            (part, output) = output.split_at_mut(range.len());
            self.finish_chunk((chunk, range), variant.passes, part)?;
            if let Some(legacy) = self.stray {
                let label = Lane::Legacy.label(kind::LEGACY, chunk);
                rig.tape.gpu(legacy, label, || legacy.fill(&rig.scratch, 0))?;
            }
        }
        Ok(())
    }
}

pub fn on_streams(rig: &Rig, variant: Variant, input: &[u8], output: &mut [u8]) -> Result<()> {
    rig.batch(|s| {
        let lanes = match variant.way {
            Way::Sync | Way::Pinned => Lanes::of_streams(rig, s, &rig.streams[..1]),
            Way::DefaultStream => Lanes {
                stray: Some(s.queue(&rig.legacy_stream)),
                ..Lanes::of_streams(rig, s, &rig.blocking_streams)
            },
            _ => Lanes::of_streams(rig, s, &rig.streams),
        };
        lanes.enqueue(variant, input, output)
    })
}
