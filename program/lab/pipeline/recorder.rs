//! Recording one batch: the GPU's timestamps around each operation, and the CPU's around each call.
//!
//! A timestamp goes into the operation's own stream, after whatever that waits for, and nothing
//! waits for the timestamp. So recording adds no dependency between streams.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::time::Instant;

use super::nvtx;
use doorbell::driver::{
    DeviceBuffer, Event, EventFlags, Grid, Kernel, Module, Queue, Result, Stream,
};
use doorbell_run::pipeline::{Row, Span, kind, rounded};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Off,
    Events,
    /// A capture takes an event for an edge, so in a graph one thread reads the GPU's clock.
    Kernels,
}

/// A row of the timeline.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Track {
    Producer,
    Host,
    Stream(usize),
    Legacy,
}

#[derive(Clone, Copy, Debug)]
pub struct SpanLabel {
    pub track: Track,
    pub kind: &'static str,
    pub chunk: usize,
}

impl Track {
    pub fn label(self, kind: &'static str, chunk: usize) -> SpanLabel {
        SpanLabel { track: self, kind, chunk }
    }
}

pub struct Recorder {
    source: Cell<Source>,
    stream: Stream,
    /// Point 0 is the origin, and operation n lies between points 2n + 1 and 2n + 2.
    events: Vec<Event>,
    stamps: DeviceBuffer<u64>,
    stamp: Kernel,
    origin: Cell<Instant>,
    queued: Cell<Instant>,
    operations: RefCell<Vec<SpanLabel>>,
    calls: RefCell<Vec<(SpanLabel, Instant, Instant)>>,
}

impl Recorder {
    /// A recorder with room for so many operations, so that recording creates nothing.
    pub fn new(stream: &Stream, module: &Module, operations: usize) -> Result<Self> {
        let (gpu, points) = (stream.gpu(), 2 * operations + 1);
        Ok(Self {
            source: Cell::new(Source::Off),
            stream: stream.clone(),
            events: (0..points).map(|_| gpu.event(EventFlags::empty())).collect::<Result<_>>()?,
            stamps: gpu.alloc(points)?,
            stamp: module.kernel("stamp")?,
            origin: Cell::new(Instant::now()),
            queued: Cell::new(Instant::now()),
            operations: RefCell::new(Vec::with_capacity(operations)),
            calls: RefCell::new(Vec::with_capacity(2 * operations)),
        })
    }

    pub fn reset(&self, source: Source) {
        self.source.set(source);
        self.operations.borrow_mut().clear();
    }

    /// Ties the GPU's clock to the CPU's, to within the latency of one wait, and gives that moment.
    pub fn start(&self) -> Result<Instant> {
        self.calls.borrow_mut().clear();
        if self.source.get() != Source::Off {
            self.stream.gpu().scope(|s| self.mark(s.queue(&self.stream), 0))?;
        }
        self.origin.set(Instant::now());
        Ok(self.origin.get())
    }

    fn mark<'q>(&'q self, queue: Queue<'q>, point: usize) -> Result<()> {
        if self.source.get() == Source::Events {
            return queue.record(&self.events[point]);
        }
        // SAFETY: the kernel writes the one word that it is given.
        unsafe { queue.launch(&self.stamp, Grid::ONE, (self.stamps.slice(point..=point)?,)) }
    }

    /// Records an operation that `enqueue` puts into `queue`, and the call itself.
    pub fn gpu<'q, T>(
        &'q self,
        queue: Queue<'q>,
        label: SpanLabel,
        enqueue: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        if self.source.get() == Source::Off {
            return self.host(label.kind, label.chunk, enqueue);
        }
        let before = 2 * self.operations.borrow().len() + 1;
        self.operations.borrow_mut().push(label);
        self.mark(queue, before)?;
        let value = self.host(label.kind, label.chunk, enqueue)?;
        self.mark(queue, before + 1).map(|()| value)
    }

    /// Records something that the host thread does.
    pub fn host<T>(&self, kind: &'static str, chunk: usize, work: impl FnOnce() -> T) -> T {
        let _range = nvtx::range(kind);
        if self.source.get() == Source::Off {
            return work();
        }
        let start = Instant::now();
        let value = work();
        self.note(Track::Host.label(kind, chunk), start, Instant::now());
        value
    }

    /// Records something that a thread has timed for itself.
    pub fn note(&self, label: SpanLabel, start: Instant, end: Instant) {
        if self.source.get() != Source::Off {
            self.calls.borrow_mut().push((label, start, end));
        }
    }

    /// Records the wait from `queued`, when the batch's last call returned, until now.
    pub fn waited_since(&self, queued: Instant) {
        self.queued.set(queued);
        self.note(Track::Host.label(kind::WAIT, 0), queued, Instant::now());
    }

    /// The seconds from the start until everything was queued.
    pub fn submit_seconds(&self) -> f64 {
        (self.queued.get() - self.origin.get()).as_secs_f64()
    }

    /// Each point's microseconds from the origin.
    fn points(&self, count: usize) -> Result<Vec<f64>> {
        if self.source.get() == Source::Events {
            let since = |event: &Event| Ok(event.since(&self.events[0])?.as_secs_f64() * 1e6);
            return self.events[..count].iter().map(since).collect();
        }
        let mut stamps = vec![0; count];
        self.stream.download_sync(self.stamps.slice(..count)?, &mut stamps)?;
        Ok(stamps.iter().map(|ns| ns.saturating_sub(stamps[0]) as f64 / 1e3).collect())
    }

    /// The rows of the batch, which must have ended.
    pub fn rows(&self) -> Result<Vec<Row>> {
        let (operations, calls) = (self.operations.borrow(), self.calls.borrow());
        let points = self.points(2 * operations.len() + 1)?;
        let on_gpu = operations.iter().zip(points[1..].chunks(2));
        let us = |time: Instant| (time - self.origin.get()).as_secs_f64() * 1e6;
        let on_cpu = calls.iter().map(|(label, start, end)| (label, us(*start), us(*end)));
        let mut tracks = BTreeMap::<_, Vec<_>>::new();
        for (label, start, end) in on_gpu.map(|(label, at)| (label, at[0], at[1])).chain(on_cpu) {
            tracks.entry(label.track).or_default().push(Span {
                kind: label.kind.into(),
                chunk: label.chunk as u64,
                start_us: rounded(start),
                end_us: rounded(end),
            });
        }
        let row = |(track, spans)| {
            let (name, host) = match track {
                Track::Producer => ("producer".into(), true),
                Track::Host => ("host".into(), true),
                Track::Stream(index) => (format!("stream {}", index + 1), false),
                Track::Legacy => ("legacy".into(), false),
            };
            Row { name, host, spans }
        };
        Ok(tracks.into_iter().map(row).collect())
    }
}
