//! What every mode works with, and the steps around a batch: wipe, time, check.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::job::{Job, random_elements};
use super::options::{BUFFERS, DEFAULT_SIZE, Options};
use super::recorder::Recorder;
use crate::lab::check::Checker;
use crate::lab::failure::Outcome;
use crate::lab::harness::{Lab, timed};
use doorbell::driver::{
    DeviceBuffer, Event, EventFlags, Gpu, Managed, Pinned, PinnedSlice, Result, Scope, Stream,
    StreamFlags,
};
use doorbell::transfer::Copier;
use doorbell_run::figures::pipeline::SIZE;

/// What the modes only read, or write in device memory.
pub struct Workload {
    pub gpu: Gpu,
    pub job: Job,
    pub recorder: Recorder,
    pub streams: Vec<Stream>,
    /// As many again, which take turns with the legacy stream.
    pub blocking_streams: Vec<Stream>,
    pub legacy_stream: Stream,
    /// A wait names an event's latest record, so one event serves every dependency.
    pub edge: Event,
    pub input: Arc<Vec<u8>>,
    pub expected: Vec<u8>,
    pub pinned_input: Pinned<u8>,
    pub device_input: DeviceBuffer<u8>,
    pub device_output: DeviceBuffer<u8>,
    /// A word for the stray call to write.
    pub scratch: DeviceBuffer<u32>,
    device_expected: DeviceBuffer<u8>,
    checker: Checker,
}

/// What the modes write on the host. All but the first are made when a mode first needs them.
pub struct Outputs {
    pub pinned: Pinned<u8>,
    pub ordinary: Vec<u8>,
    /// Ordinary memory again, as one allocation for each chunk.
    pub chunks: Vec<Vec<u8>>,
    pub ring: Vec<Pinned<u8>>,
    pub managed: Option<Managed<u8>>,
    pub copier: Option<Copier>,
}

/// For how long batches are repeated, and what to ask between them.
#[derive(Clone, Copy)]
pub struct Pace<'a> {
    pub hold: Duration,
    pub go_on: &'a dyn Fn() -> Outcome,
}

impl Pace<'_> {
    pub const ONCE: Pace<'static> = Pace { hold: Duration::ZERO, go_on: &|| Ok(()) };
}

/// The time of one batch, or of as many as filled a hold.
#[derive(Clone, Copy, Debug)]
pub struct Timing {
    pub start: Instant,
    pub seconds: f64,
    pub batches: u64,
    pub touches: Option<Touches>,
}

/// The seconds that the CPU took to touch managed memory, before and after a batch.
#[derive(Clone, Copy, Debug)]
pub struct Touches {
    pub before: f64,
    pub after: f64,
}

impl Workload {
    pub fn new(lab: &mut Lab<'_>, options: &Options) -> Outcome<(Self, Outputs)> {
        let gpu = lab.gpu;
        let allocate = |size| {
            let device = [gpu.alloc(size)?, gpu.alloc(size)?, gpu.alloc(size)?];
            Ok((device, gpu.pinned(size)?, gpu.pinned(size)?))
        };
        let (size, buffers) = match options.size {
            Some(size) => (size, allocate(size)?),
            None => lab.fit(SIZE, DEFAULT_SIZE, BUFFERS, allocate)?,
        };
        let ([device_input, device_output, device_expected], mut pinned_input, pinned) = buffers;
        let streams_with = |flags| {
            (0..options.streams.max(1))
                .map(|_| gpu.stream_with(flags, 0))
                .collect::<Result<Vec<_>>>()
        };
        let streams = streams_with(StreamFlags::NON_BLOCKING)?;
        let module = gpu.load_ptx(crate::lab::kernels::PIPELINE)?;
        let input = Arc::new(random_elements(size));
        pinned_input.copy_from_slice(&input);
        let mut workload = Self {
            gpu: gpu.clone(),
            job: Job::new(gpu, &module, options.kernel.as_ref().map(|(kernel, _)| kernel))?,
            recorder: Recorder::new(&streams[0], &module, 4 * options.most_chunks())?,
            streams,
            blocking_streams: streams_with(StreamFlags::empty())?,
            legacy_stream: gpu.legacy_stream(),
            edge: gpu.event(EventFlags::NO_TIMING)?,
            expected: vec![0; size],
            input,
            pinned_input,
            device_input,
            device_output,
            scratch: gpu.alloc(1)?,
            device_expected,
            checker: Checker::new(lab)?,
        };
        let work = match options.work {
            Some(work) => work,
            None if workload.job.is_built_in() => workload.match_work_to_a_copy()?,
            None => 1,
        };
        workload.set_work(work)?;
        let outputs = Outputs {
            pinned,
            ordinary: Vec::new(),
            chunks: Vec::new(),
            ring: Vec::new(),
            managed: None,
            copier: None,
        };
        Ok((workload, outputs))
    }

    pub fn size(&self) -> usize {
        self.input.len()
    }

    /// The Copier in `kept`, which is made if need be.
    pub fn copier<'a>(&self, kept: &'a mut Option<Copier>) -> Result<&'a Copier> {
        let copier = kept.take().map_or_else(|| Copier::new(&self.gpu), Ok)?;
        Ok(kept.insert(copier))
    }

    fn kernel_on_everything(&self) -> Result<()> {
        let (from, to) = (&self.device_input, &self.device_output);
        // SAFETY: both buffers have this size.
        self.gpu
            .scope(|s| unsafe { self.job.launch(s.queue(&self.streams[0]), from, to, self.size()) })
    }

    /// The work at which the kernel takes as long as an upload. Its time is not quite in
    /// proportion to the work, so this closes in over a few steps.
    fn match_work_to_a_copy(&mut self) -> Result<u32> {
        const MOST: f64 = 20_000.0;
        fn best_of_three(work: impl Fn() -> Result<()>) -> Result<f64> {
            (0..3).try_fold(f64::MAX, |best, _| Ok(best.min(timed(&work)?)))
        }
        let copy =
            best_of_three(|| self.streams[0].upload_sync(&self.pinned_input, &self.device_input))?;
        for _ in 0..6 {
            let ratio = copy / best_of_three(|| self.kernel_on_everything())?;
            let work = (f64::from(self.job.work) * ratio.min(16.0)).round().clamp(1.0, MOST) as u32;
            if std::mem::replace(&mut self.job.work, work) == work {
                break;
            }
        }
        Ok(self.job.work)
    }

    /// Sets the kernel's work, and with it the expected result: the CPU's for the built-in kernel,
    /// and what `sync` gives for a user's.
    pub fn set_work(&mut self, work: u32) -> Outcome {
        self.job.work = work;
        if self.job.is_built_in() {
            self.job.on_cpu(&self.input, &mut self.expected);
        } else {
            self.wipe_device(self.size())?;
            self.streams[0].upload_sync(&self.input, &self.device_input)?;
            self.kernel_on_everything()?;
            self.streams[0].download_sync(&self.device_output, &mut self.expected)?;
        }
        self.checker.reference(&self.expected, &self.device_expected)
    }

    /// Clears the last batch's data, so that a mode cannot pass by leaving out a step.
    pub fn wipe_device(&self, size: usize) -> Result<()> {
        self.gpu.scope(|s| {
            let queue = s.queue(&self.streams[0]);
            queue.fill(self.device_input.slice(..size)?, 0)?;
            queue.fill(self.device_output.slice(..size)?, 0)
        })
    }

    /// [`Workload::wipe_device`], and a pinned output too. DMA leaves none of it in the CPU's caches.
    pub fn wipe(&self, output: &mut PinnedSlice<u8>) -> Result<()> {
        self.wipe_device(output.len())?;
        self.streams[0].download_sync(self.device_output.slice(..output.len())?, output)
    }

    pub fn check(&self, output: &PinnedSlice<u8>) -> Outcome {
        self.checker.pinned(output, self.device_expected.slice(..output.len())?)
    }

    /// Queues one batch, and waits for it.
    pub fn batch<'env>(
        &self,
        enqueue: impl for<'s> FnOnce(&'s Scope<'s, 'env>) -> Result<()>,
    ) -> Result<()> {
        let queued = self.gpu.scope(|s| enqueue(s).map(|()| Instant::now()))?;
        self.recorder.waited_since(queued);
        Ok(())
    }

    /// Times one batch, or as many as fill the hold.
    pub fn time(&self, pace: Pace<'_>, mut batch: impl FnMut() -> Result<()>) -> Outcome<Timing> {
        let (start, mut batches) = (self.recorder.start()?, 0);
        loop {
            batch()?;
            batches += 1;
            let elapsed = start.elapsed();
            if elapsed >= pace.hold {
                return Ok(Timing {
                    start,
                    seconds: elapsed.as_secs_f64(),
                    batches,
                    touches: None,
                });
            }
            (pace.go_on)()?;
        }
    }
}
