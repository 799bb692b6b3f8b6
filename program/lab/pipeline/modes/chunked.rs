//! Up, kernel and down, chunk by chunk. `sync`, `pinned`, `pageable`, `streams`, `default-stream`
//! and `graph` all make these same calls, and differ in the memory, the streams or the chunks.

use std::ops::Range;

use crate::lab::pipeline::recorder::Track;
use crate::lab::pipeline::variant::{Variant, Way};
use crate::lab::pipeline::workload::Workload;
use doorbell::driver::{Capture, Queue, Result, Scope, Stream};
use doorbell_run::pipeline::kind;

/// The streams of a batch. The first uploads, the last downloads, and those between take turns at
/// the kernel. So an operation never waits for its engine unseen, and its timestamps are true.
pub struct BatchStreams<'q, 'env> {
    workload: &'q Workload,
    queues: Vec<Queue<'q>>,
    capture: Option<&'q Capture<'q, 'env>>,
    /// Where a stray call goes after each chunk.
    stray: Option<Queue<'q>>,
}

impl<'q, 'env> BatchStreams<'q, 'env> {
    pub fn of_streams(
        workload: &'q Workload,
        scope: &'q Scope<'q, '_>,
        streams: &'q [Stream],
    ) -> Self {
        let queues = streams.iter().map(|stream| scope.queue(stream)).collect();
        Self { workload, queues, capture: None, stray: None }
    }

    pub fn of_capture(workload: &'q Workload, capture: &'q Capture<'q, 'env>) -> Result<Self> {
        let queues = workload.streams.iter().map(|_| capture.queue()).collect::<Result<_>>()?;
        Ok(Self { workload, queues, capture: Some(capture), stray: None })
    }

    /// Makes one stream's later work wait for another's work so far.
    fn order(&self, first: usize, then: usize) -> Result<()> {
        let (earlier, later) = (self.queues[first], self.queues[then]);
        match self.capture {
            _ if first == then => Ok(()),
            Some(capture) => capture.order(earlier, later),
            None => earlier
                .record(&self.workload.edge)
                .and_then(|()| later.wait_for(&self.workload.edge)),
        }
    }

    /// Queues one operation in one stream.
    pub fn put<T>(
        &self,
        stream: usize,
        (kind, chunk): (&'static str, usize),
        enqueue: impl FnOnce(Queue<'q>) -> Result<T>,
    ) -> Result<T> {
        let queue = self.queues[stream];
        self.workload
            .recorder
            .gpu(queue, Track::Stream(stream).label(kind, chunk), || enqueue(queue))
    }

    /// Queues the kernel and the download of a chunk whose upload is in the first stream.
    pub fn finish_chunk(
        &self,
        (chunk, range): (usize, Range<usize>),
        passes: usize,
        output: &'q mut [u8],
    ) -> Result<()> {
        let to = self.workload.device_output.slice(range.clone())?;
        let last = self.process_chunk((chunk, range), passes)?;
        self.put(last, (kind::DOWNLOAD, chunk), |queue| queue.download_pageable(to, output))
    }

    /// Queues only the kernel, and gives the stream that is ready for the download.
    pub fn process_chunk(
        &self,
        (chunk, range): (usize, Range<usize>),
        passes: usize,
    ) -> Result<usize> {
        let (workload, last) = (self.workload, self.queues.len() - 1);
        let middle = if last < 2 { last } else { 1 + chunk % (last - 1) };
        let (from, to) =
            (workload.device_input.slice(range.clone())?, workload.device_output.slice(range)?);
        self.order(0, middle)?;
        for _ in 0..passes {
            // SAFETY: both slices have this length.
            self.put(middle, (kind::KERNEL, chunk), |queue| unsafe {
                workload.job.launch(queue, from, to, to.len())
            })?;
        }
        self.order(middle, last).map(|()| last)
    }

    /// Queues a whole batch. The copy calls are the same whether or not the memory is pinned.
    pub fn enqueue(
        &self,
        variant: Variant,
        input: &'q [u8],
        mut output: &'q mut [u8],
    ) -> Result<()> {
        let workload = self.workload;
        for (chunk, range) in variant.ranges().enumerate() {
            let (from, to) = (&input[range.clone()], workload.device_input.slice(range.clone())?);
            self.put(0, (kind::UPLOAD, chunk), |queue| queue.upload_pageable(from, to))?;
            let part;
            (part, output) = output.split_at_mut(range.len());
            self.finish_chunk((chunk, range), variant.passes, part)?;
            if let Some(legacy) = self.stray {
                let label = Track::Legacy.label(kind::LEGACY, chunk);
                workload.recorder.gpu(legacy, label, || legacy.fill(&workload.scratch, 0))?;
            }
        }
        Ok(())
    }
}

pub fn on_streams(
    workload: &Workload,
    variant: Variant,
    input: &[u8],
    output: &mut [u8],
) -> Result<()> {
    workload.batch(|s| {
        let streams = match variant.way {
            Way::Sync | Way::Pinned => {
                BatchStreams::of_streams(workload, s, &workload.streams[..1])
            }
            Way::DefaultStream => BatchStreams {
                stray: Some(s.queue(&workload.legacy_stream)),
                ..BatchStreams::of_streams(workload, s, &workload.blocking_streams)
            },
            _ => BatchStreams::of_streams(workload, s, &workload.streams),
        };
        streams.enqueue(variant, input, output)
    })
}
