//! This thread takes frames from the source and submits them. An async task awaits each, reads its
//! results, and sends its buffer back.

use std::sync::mpsc;
use std::time::{Duration, Instant};

use doorbell::Gpu;
use doorbell::driver::{Stream, Ticket, Value};
use tokio::runtime::Runtime;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::Result;
use super::equaliser::{Equaliser, Mode};
use super::image::{Histogram, Layout};
use super::source::{Buffer, Source};

doorbell::lend! {
    /// All that one frame's work uses. Its ticket owns it until the GPU has finished.
    struct Job => JobView {
        buffer: Buffer,
        equaliser: Equaliser,
        arrived: Value<Instant>,
    }
}

/// A ticket, and its frame as it arrived if the pixels are to be checked.
type Submitted = (Ticket<Job>, Option<Vec<u8>>);

/// What the task learnt of one frame.
pub struct Reading {
    pub histogram: Histogram,
    pub arrived: Instant,
    pub read: Instant,
}

pub struct Pipeline<'a> {
    source: &'a mut dyn Source,
    /// One stream and one equaliser for each frame in flight.
    streams: Vec<Stream>,
    idle: Vec<Equaliser>,
    /// How long the last run waited for the source's frames.
    pub in_source: Duration,
}

impl<'a> Pipeline<'a> {
    pub fn new(gpu: &Gpu, source: &'a mut dyn Source, mode: Mode) -> Result<Self> {
        let (mut streams, mut idle) = (Vec::new(), Vec::new());
        // The other half of the ring stays with the source, so that a camera never runs out.
        for _ in 0..source.ring().len() / 2 {
            streams.push(gpu.stream()?);
            idle.push(Equaliser::new(gpu, source.layout(), mode)?);
        }
        Ok(Self { source, streams, idle, in_source: Duration::ZERO })
    }

    /// Checking compares every byte with the CPU's, and is too slow to be timed.
    pub fn run(&mut self, runtime: &Runtime, frames: usize, check: bool) -> Result<Vec<Reading>> {
        let ((to_task, tickets), (to_source, finished)) = (unbounded_channel(), mpsc::channel());
        let task = runtime.spawn(read_results(tickets, to_source, self.source.layout()));
        let submitted = self.submit(frames, check, to_task, &finished);
        // If the task has failed, its error is the cause of any other.
        let readings = runtime.block_on(task)??;
        submitted?;
        finished.try_iter().try_for_each(|job| self.recycle(job))?;
        Ok(readings)
    }

    fn submit(
        &mut self,
        frames: usize,
        check: bool,
        to_task: UnboundedSender<Submitted>,
        finished: &mpsc::Receiver<Job>,
    ) -> Result<()> {
        self.source.restart()?;
        self.in_source = Duration::ZERO;
        for number in 0..frames {
            if self.idle.is_empty() {
                self.recycle(finished.recv()?)?;
            }
            let asked = Instant::now();
            let mut buffer = self.source.take()?;
            let arrived = Instant::now();
            if number > 0 {
                self.in_source += arrived - asked;
            }
            let original = check.then(|| buffer.memory.mapping().to_vec());
            buffer.memory.stage();

            let job = Job { buffer, equaliser: self.idle.remove(0), arrived: Value(arrived) };
            let stream = &self.streams[number % self.streams.len()];
            let ticket =
                stream.submit(job, |q, job| job.equaliser.process(q, job.buffer.memory))?;
            to_task.send((ticket, original)).or(Err("the task has ended"))?;
        }
        Ok(())
    }

    fn recycle(&mut self, job: Job) -> Result<()> {
        self.idle.push(job.equaliser);
        self.source.give_back(job.buffer)
    }
}

async fn read_results(
    mut tickets: UnboundedReceiver<Submitted>,
    to_source: mpsc::Sender<Job>,
    layout: Layout,
) -> Result<Vec<Reading>> {
    let mut readings = Vec::new();
    while let Some((ticket, original)) = tickets.recv().await {
        let mut job = ticket.await?;
        let histogram = job.equaliser.histogram();
        let read = Instant::now();
        if let Some(original) = original {
            let output = job.equaliser.output(job.buffer.memory.mapping());
            if histogram != layout.histogram(&original) || output != layout.equalised(&original) {
                return Err(super::wrong_frame(readings.len()));
            }
        }
        readings.push(Reading { histogram, arrived: job.arrived.0, read });
        to_source.send(job).or(Err("the source has gone"))?;
    }
    Ok(readings)
}
