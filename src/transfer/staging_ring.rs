//! One pinned ring, and the loop that keeps the copy engine and the workers busy on it.
//!
//! A transfer is cut into pieces, which threads copy between the caller's memory and the ring. The
//! DMA moves runs of pieces: long ones where it can, since each costs the link a few microseconds,
//! and short ones at the ends, where one side has to wait for the other. docs/transfer.md says how
//! the sizes were chosen.

use std::collections::VecDeque;
use std::ops::{Range, RangeInclusive};
use std::slice;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use super::pin;
use super::work_queue::Job;
use super::worker_pool::{WINDOW, WorkerPool};
use crate::driver::{
    DeviceBuffer, DeviceSlice, Error, Event, EventFlags, Gpu, Handle, Pinned, PinnedSlice, Queue,
    Result, Stream,
};
use doorbell_host::units::{KIB, MIB};

const SMALLEST_PIECE: usize = 64 * KIB;
const LARGEST_PIECE: usize = 256 * KIB;
/// A download's first and last runs.
const SHORTEST_RUN: usize = 512 * KIB;
const LONGEST_RUN: usize = 8 * MIB;
/// How far the threads must be ahead of the DMA for [`StagedPiece::ahead`].
const LEAD: usize = 2 * MIB;
/// The part of the ring that an upload uses. It should stay in the last-level cache, and its first
/// lap, which finds it cold, should be a small part of the transfer.
const UPLOAD_RING: RangeInclusive<usize> = 16 * MIB..=32 * MIB;
/// The most DMAs in flight.
const FENCES: usize = 8;
/// What must be waiting for one more worker to be worth waking.
const BYTES_PER_WORKER: usize = 256 * KIB;

/// One piece of a transfer, for a thread to copy.
pub(super) struct StagedPiece {
    /// Where it is in the transfer.
    pub(super) bytes: Range<usize>,
    /// Its place in the ring, which the thread has to itself.
    pub(super) ring: *mut u8,
    /// Whether this is an upload whose threads are ahead of its DMA.
    pub(super) ahead: bool,
}

/// Copies a piece to or from the ring. It runs on any thread, and must not panic.
pub(super) type Stage<'a> = dyn Fn(StagedPiece) -> Result<()> + Sync + 'a;

pub(super) struct StagingRing {
    /// Which of the pool's work queues is this ring's.
    work_queue: usize,
    ring: Pinned<u8>,
    stream: Stream,
    fences: Vec<Event>,
    scratch: Option<DeviceBuffer<u8>>,
}

/// How a transfer is cut up. `total` and `window` count pieces.
#[derive(Clone, Copy)]
struct Plan {
    bytes: usize,
    piece: usize,
    total: usize,
    /// How many fit in the ring.
    window: usize,
}

impl Plan {
    fn new(bytes: usize, ring_bytes: usize) -> Self {
        let piece = (bytes / 512)
            .next_power_of_two()
            .clamp(SMALLEST_PIECE, LARGEST_PIECE)
            .min(ring_bytes / 4);
        Self {
            bytes,
            piece,
            total: bytes.div_ceil(piece),
            window: (ring_bytes / piece).min(WINDOW),
        }
    }

    fn bytes(&self, pieces: Range<usize>) -> Range<usize> {
        pieces.start * self.piece..self.bytes.min(pieces.end * self.piece)
    }

    fn ring_offset(&self, piece: usize) -> usize {
        piece % self.window * self.piece
    }

    /// The longest run from `start` that is within `bytes`, the transfer and one lap of the ring.
    fn run(&self, start: usize, bytes: usize) -> usize {
        (bytes / self.piece)
            .clamp(1, self.window.div_ceil(4))
            .min(self.total - start)
            .min(self.window - start % self.window)
    }
}

/// What the caller and the workers tell each other.
#[derive(Default)]
struct Status {
    /// A piece that fails says why here, before it counts as finished.
    failure: OnceLock<Error>,
    ahead: AtomicBool,
}

/// A transfer in progress.
struct Transfer<'q> {
    staging: &'q StagingRing,
    pool: &'q WorkerPool,
    status: &'q Status,
    plan: Plan,
    queue: Queue<'q>,
    on_gpu: DeviceSlice<'q, u8>,
    /// The pieces that have been given to the DMA, and those that it has moved.
    sent: usize,
    moved: usize,
    /// Where each DMA in flight ends, and how many have finished before them.
    in_flight: VecDeque<usize>,
    retired: usize,
    idle_since: Option<Instant>,
}

impl StagingRing {
    pub(super) fn new(gpu: &Gpu, work_queue: usize, bytes: usize) -> Result<Self> {
        let fences =
            (0..FENCES).map(|_| gpu.event(EventFlags::NO_TIMING)).collect::<Result<_>>()?;
        Ok(Self {
            work_queue,
            ring: pin(gpu, bytes)?,
            stream: gpu.stream()?,
            fences,
            scratch: None,
        })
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

    pub(super) fn upload(
        &mut self,
        pool: &WorkerPool,
        fill: &Stage<'_>,
        to: DeviceSlice<'_, u8>,
    ) -> Result<()> {
        let lap = (to.len() / 8).clamp(*UPLOAD_RING.start(), *UPLOAD_RING.end());
        let plan = Plan::new(to.len(), self.ring.len().min(lap));
        self.transfer(pool, fill, to, plan, |transfer, job| transfer.upload(job))
    }

    pub(super) fn download(
        &mut self,
        pool: &WorkerPool,
        from: DeviceSlice<'_, u8>,
        drain: &Stage<'_>,
    ) -> Result<()> {
        self.transfer(pool, drain, from, Plan::new(from.len(), self.ring.len()), |transfer, job| {
            transfer.download(job)
        })
    }

    fn transfer(
        &mut self,
        pool: &WorkerPool,
        stage: &Stage<'_>,
        on_gpu: DeviceSlice<'_, u8>,
        plan: Plan,
        run: impl FnOnce(&mut Transfer<'_>, &mut Job<'_>) -> Result<()>,
    ) -> Result<()> {
        let (staging, status) = (&*self, Status::default());
        let ring = &Handle(staging.ring.as_raw());
        let task = |index| {
            let (bytes, ring) =
                (plan.bytes(index..index + 1), ring.0.wrapping_add(plan.ring_offset(index)));
            let ahead = status.ahead.load(Relaxed);
            if let Err(error) = stage(StagedPiece { bytes, ring, ahead }) {
                let _ = status.failure.set(error);
            }
        };
        // SAFETY: the queue is this ring's, which `&mut self` keeps to one job, and `job` is a local.
        let mut job = unsafe { pool.work_queue(staging.work_queue).post(&task) };
        let result = on_gpu.gpu().scope(|s| {
            let (queue, in_flight) = (s.queue(&staging.stream), VecDeque::with_capacity(FENCES));
            let mut transfer = Transfer {
                staging,
                pool,
                status: &status,
                plan,
                queue,
                on_gpu,
                sent: 0,
                moved: 0,
                in_flight,
                retired: 0,
                idle_since: None,
            };
            run(&mut transfer, &mut job)
        });
        drop(job);
        status.failure.into_inner().map_or(result, Err)
    }
}

impl<'q> Transfer<'q> {
    fn upload(&mut self, job: &mut Job<'_>) -> Result<()> {
        let plan = self.plan;
        // While this thread copies a piece, the engine may run dry. With workers enough it only
        // steers, once the first run is off, and so has the time to wake them all itself.
        let steers = self.pool.workers() >= 8 && plan.bytes >= 32 * MIB;
        let patience = |sent| Duration::from_micros(if steers && sent > 0 { 300 } else { 0 });
        self.open(job, plan.window);
        if steers {
            self.pool.wake_all();
        }
        while self.sent < plan.total {
            if self.retire()? {
                self.open(job, self.moved + plan.window);
            }
            let filled = job.finished();
            // This comes after the count, so that no piece that failed is sent with stale bytes.
            if self.status.failure.get().is_some() {
                break;
            }
            self.status.ahead.store((filled - self.moved) * plan.piece >= LEAD, Relaxed);
            // An engine that is about to run dry gets whatever is ready. Otherwise runs grow.
            let longest = plan.run(self.sent, LONGEST_RUN);
            let ready = (filled - self.sent).min(longest);
            let hungry = self.in_flight.len() < 2;
            if ready > 0 && (hungry || (ready == longest && self.in_flight.len() < FENCES)) {
                // SAFETY: these pieces are filled, and are not opened again until they are retired.
                self.send(ready, |queue, ring, on_gpu| unsafe {
                    queue.upload(
                        PinnedSlice::assume_pinned(slice::from_raw_parts(ring, on_gpu.len())),
                        on_gpu,
                    )
                })?;
            } else {
                self.help(patience(self.sent));
            }
        }
        Ok(())
    }

    fn download(&mut self, job: &mut Job<'_>) -> Result<()> {
        let plan = self.plan;
        while job.finished() < plan.total {
            if self.retire()? {
                self.open(job, self.moved);
            }
            // Runs double from the start, and shrink again towards the end.
            let ramp = self.sent.min((plan.total - self.sent) / 3) * plan.piece;
            let run = plan.run(self.sent, ramp.clamp(SHORTEST_RUN, LONGEST_RUN));
            if run > 0
                && self.sent + run <= job.finished() + plan.window
                && self.in_flight.len() < FENCES
            {
                // SAFETY: these pieces of the ring are drained, and not opened until they are retired.
                self.send(run, |queue, ring, on_gpu| unsafe {
                    queue.download(
                        on_gpu,
                        PinnedSlice::assume_pinned_mut(slice::from_raw_parts_mut(
                            ring,
                            on_gpu.len(),
                        )),
                    )
                })?;
                // The workers wake while the first run is on its way.
                if self.sent == run {
                    self.pool.wake(plan.bytes / BYTES_PER_WORKER);
                }
            } else {
                self.help(Duration::ZERO);
            }
        }
        Ok(())
    }

    /// Opens pieces, and wakes workers for them.
    fn open(&self, job: &mut Job<'_>, count: usize) {
        let waiting = job.open(count.min(self.plan.total));
        if waiting > 0 {
            self.pool.wake(waiting * self.plan.piece / BYTES_PER_WORKER);
        }
    }

    /// Gives the next `count` pieces to the DMA, with a fence behind them.
    fn send(
        &mut self,
        count: usize,
        copy: impl FnOnce(Queue<'q>, *mut u8, DeviceSlice<'q, u8>) -> Result<()>,
    ) -> Result<()> {
        let ring = self.staging.ring.as_raw().wrapping_add(self.plan.ring_offset(self.sent));
        copy(self.queue, ring, self.on_gpu.slice(self.plan.bytes(self.sent..self.sent + count))?)?;
        self.queue.record(&self.staging.fences[(self.retired + self.in_flight.len()) % FENCES])?;
        self.sent += count;
        self.in_flight.push_back(self.sent);
        self.idle_since = None;
        Ok(())
    }

    /// Notes the DMAs that have finished, and returns whether there were any.
    fn retire(&mut self) -> Result<bool> {
        let before = self.retired;
        while let Some(&end) = self.in_flight.front()
            && self.staging.fences[self.retired % FENCES].is_done()?
        {
            self.in_flight.pop_front();
            (self.moved, self.retired, self.idle_since) = (end, self.retired + 1, None);
        }
        Ok(self.retired > before)
    }

    /// Does a piece, if one is open and nothing has happened for `patience`. With nothing to do for
    /// long, as when other work has the copy engine or a worker has lost its CPU, it stops spinning.
    fn help(&mut self, patience: Duration) {
        let idle = self.idle_since.get_or_insert_with(Instant::now).elapsed();
        if idle >= patience && self.pool.work_queue(self.staging.work_queue).work() {
            self.idle_since = None;
        } else if idle > Duration::from_millis(1) {
            std::thread::sleep(Duration::from_micros(50));
        } else {
            std::hint::spin_loop();
        }
    }
}
