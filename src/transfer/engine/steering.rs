//! The loop on the caller's thread that keeps the copy engine and the workers busy on one ring.

use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use super::os::{self, MICROSECOND};
use super::plan::{Direction, Plan};
use super::work_queue::{Job, Task, WorkQueue};
use super::worker_pool::{Helpers, Hired, WINDOW};
use super::{FENCES, Link, MIB, Stage, StagedPiece, Stop};

/// How far the threads must be ahead of the DMA for [`StagedPiece::cached`].
const LEAD: usize = 2 * MIB;
/// Many threads need no lead in an upload below this size, where gaining one takes too much of it.
const SHORT_UPLOAD: usize = 128 * MIB;
/// How much of an upload is offered to [`Link::send_in_place`] at a time.
const IN_PLACE_RUN: usize = 16 * MIB;
/// How long nothing must have moved before a worker is suspected of having lost its core.
pub(super) const STALL: u64 = 200 * MICROSECOND;

/// One transfer, ready to run.
pub struct Transfer<'a> {
    pub plan: Plan,
    /// Pinned memory of the size that the plan was made for.
    pub ring: *mut u8,
    pub helpers: Helpers<'a>,
    pub stage: &'a Stage<'a>,
}

/// What the caller and the workers share.
struct Shared<'a> {
    transfer: &'a Transfer<'a>,
    /// A piece that fails sets this before it counts as finished.
    failed: AtomicBool,
    cached: AtomicBool,
}

// SAFETY: each place in the ring is one thread's at a time.
unsafe impl Sync for Shared<'_> {}

/// Waiting for something that gives no signal.
#[derive(Default)]
pub struct Pause {
    since: Option<u64>,
}

/// A transfer in progress. It counts in pieces.
struct Steering<'a, L> {
    shared: &'a Shared<'a>,
    link: &'a mut L,
    hired: Option<&'a Hired<'a>>,
    job: Job<'a, WINDOW>,
    /// Where the pieces that go through the ring end. Those after it were sent in place.
    end: usize,
    /// The pieces that have been given to the DMA, and those that it has moved.
    sent: usize,
    moved: usize,
    /// Where the run before each fence ends, and how many runs have been sent and have finished.
    run_ends: [usize; FENCES],
    runs: usize,
    retired: usize,
    pause: Pause,
}

impl Transfer<'_> {
    /// Returns once the caller's memory has been read, or written. No worker is then left in it.
    ///
    /// # Safety
    /// Nothing else may use the ring until all that `link` was given has finished. The last runs of
    /// an upload, and of any transfer that fails, are still on their way when this returns.
    pub unsafe fn run<L: Link>(&self, link: &mut L) -> Result<(), Stop<L::Error>> {
        // SAFETY: passed on to the caller.
        unsafe { Self { plan: self.plan.for_helpers(self.helpers), ..*self }.steer(link) }
    }

    /// [`Transfer::run`], by a plan that suits the helpers.
    unsafe fn steer<L: Link>(&self, link: &mut L) -> Result<(), Stop<L::Error>> {
        let (plan, failed, cached) = (self.plan, AtomicBool::new(false), AtomicBool::new(false));
        let shared = &Shared { transfer: self, failed, cached };
        let task: Task<'_> = &|index| shared.stage(index);
        let (hired, own_queue);
        hired = self.helpers.hire(plan.blocks);
        let work_queue = match &hired {
            Some(hired) => hired.work_queue(),
            None => {
                own_queue = WorkQueue::new();
                &own_queue
            }
        };
        let mut steering = Steering {
            shared,
            link,
            hired: hired.as_ref(),
            // SAFETY: the queue is this call's alone, and the job is a local.
            job: unsafe { work_queue.post(&task) },
            end: plan.total(),
            sent: 0,
            moved: 0,
            run_ends: [0; FENCES],
            runs: 0,
            retired: 0,
            pause: Pause::default(),
        };
        match plan.direction() {
            Direction::Up => steering.upload(),
            Direction::Down => steering.download(),
        }
    }
}

impl Shared<'_> {
    fn stage(&self, index: usize) {
        let Transfer { plan, ring, stage, .. } = self.transfer;
        let piece = StagedPiece {
            bytes: plan.bytes_of(index..index + 1),
            ring: ring.wrapping_add(plan.ring_offset(index)),
            cached: self.cached.load(Relaxed),
        };
        if !stage(&piece) {
            self.failed.store(true, Relaxed);
        }
    }
}

impl<L: Link> Steering<'_, L> {
    fn plan(&self) -> Plan {
        self.shared.transfer.plan
    }

    fn upload(&mut self) -> Result<(), Stop<L::Error>> {
        let (plan, helpers) = (self.plan(), self.shared.transfer.helpers);
        // While this thread copies a piece, the engine may run dry. With workers enough it only
        // steers, once the first run is off, and so has the time to wake them all itself.
        let steers = helpers.count() >= 8 && plan.bytes >= 8 * MIB && !plan.fixed_runs;
        let lead = if steers && plan.bytes < SHORT_UPLOAD { 0 } else { LEAD };
        let mut in_place = true;
        self.open(plan.window());
        if let Some(hired) = self.hired.filter(|_| steers) {
            hired.wake_all();
        }
        while self.sent < self.end {
            if self.retire()? {
                self.open(self.moved + plan.window());
            }
            let filled = self.finished()?;
            // A ring that is filled long before it is sent will have left the cache.
            let is_soon_sent = !helpers.compete && (!plan.fixed_runs || filled > plan.window());
            let cached = is_soon_sent && (filled - self.moved) * plan.piece() >= lead;
            if self.shared.cached.load(Relaxed) != cached {
                self.shared.cached.store(cached, Relaxed);
            }
            // An engine that is about to run dry gets whatever is ready. Otherwise runs grow.
            let longest = plan.longest_run(self.sent).min(self.end - self.sent);
            let ready = (filled - self.sent).min(longest);
            let hungry = !plan.fixed_runs && self.in_flight() < 2;
            if ready > 0 && (hungry || (ready == longest && self.in_flight() < FENCES)) {
                self.send(ready)?;
            } else if in_place {
                in_place = self.send_end_in_place()?;
            } else {
                self.help(if steers && self.sent > 0 { 300 * MICROSECOND } else { 0 });
            }
        }
        Ok(())
    }

    fn download(&mut self) -> Result<(), Stop<L::Error>> {
        let plan = self.plan();
        loop {
            let drained = self.finished()?;
            if drained == self.end {
                return Ok(());
            }
            if self.retire()? {
                self.open(self.moved);
            }
            let run = plan.download_run(self.sent);
            if run > 0 && self.sent + run <= drained + plan.window() && self.in_flight() < FENCES {
                self.send(run)?;
                // The workers wake while the first run is on its way.
                if self.runs == 1 {
                    self.wake(plan.bytes);
                }
            } else {
                self.help(0);
            }
        }
    }

    /// How many pieces are staged. A failure is looked for after the count, so that no piece that
    /// failed is sent with stale bytes.
    fn finished(&mut self) -> Result<usize, Stop<L::Error>> {
        let finished = self.job.finished();
        if self.shared.failed.load(Relaxed) { Err(Stop::Stage) } else { Ok(finished) }
    }

    fn in_flight(&self) -> usize {
        self.runs - self.retired
    }

    /// Opens pieces, and wakes workers for them.
    fn open(&mut self, count: usize) {
        let waiting = self.job.open(count.min(self.end));
        if waiting > 0 {
            self.wake(waiting * self.plan().piece());
        }
    }

    fn wake(&self, bytes: usize) {
        if let Some(hired) = self.hired {
            hired.wake(bytes);
        }
    }

    /// Gives the next `count` pieces to the DMA, with a fence behind them.
    fn send(&mut self, count: usize) -> Result<(), Stop<L::Error>> {
        let (run, fence) = (self.sent..self.sent + count, self.runs % FENCES);
        let ring = self.shared.transfer.ring.wrapping_add(self.plan().ring_offset(run.start));
        // SAFETY: no thread has these pieces, and they are not opened until they are retired.
        unsafe { self.link.copy(self.plan().bytes_of(run.clone()), ring) }.map_err(Stop::Link)?;
        self.link.record(fence).map_err(Stop::Link)?;
        (self.sent, self.run_ends[fence]) = (run.end, run.end);
        (self.runs, self.pause) = (self.runs + 1, Pause::default());
        Ok(())
    }

    /// Offers the link the last pieces, which no thread can have. The workers go on from the front.
    fn send_end_in_place(&mut self) -> Result<bool, Stop<L::Error>> {
        let opened = self.moved + self.plan().window();
        let start = self.end.saturating_sub(self.plan().pieces_in(IN_PLACE_RUN)).max(opened);
        let bytes = self.plan().bytes_of(start..self.end);
        let is_sent = start < self.end && self.link.send_in_place(bytes).map_err(Stop::Link)?;
        if is_sent {
            self.end = start;
        }
        Ok(is_sent)
    }

    /// Notes the DMAs that have finished, and returns whether there were any.
    fn retire(&mut self) -> Result<bool, Stop<L::Error>> {
        let before = self.retired;
        while self.in_flight() > 0 && self.link.query(self.retired % FENCES).map_err(Stop::Link)? {
            self.moved = self.run_ends[self.retired % FENCES];
            (self.retired, self.pause) = (self.retired + 1, Pause::default());
        }
        Ok(self.retired > before)
    }

    /// Does a piece, if one is open and nothing has happened for `patience`. Otherwise it waits a
    /// little, for the copy engine or for a worker.
    fn help(&mut self, patience: u64) {
        let idle = self.pause.elapsed();
        if idle >= patience && self.job.work() {
            self.pause = Pause::default();
            return;
        }
        let Some(hired) = self.hired else { return self.pause.wait() };
        if idle >= patience && hired.help_others() {
            return;
        }
        if idle > STALL && idle >= patience && self.in_flight() == 0 && !self.plan().blocks {
            hired.rescue();
        }
        if idle > Pause::SPIN { hired.resting(|| self.pause.wait()) } else { self.pause.wait() }
    }
}

impl Pause {
    const SPIN: u64 = 1000 * MICROSECOND;

    pub(super) fn elapsed(&mut self) -> u64 {
        let now = os::now();
        now - *self.since.get_or_insert(now)
    }

    /// Spins at first. Later it sleeps, for a small part of the time that it has waited already.
    pub fn wait(&mut self) {
        match self.elapsed() {
            ..=Self::SPIN => core::hint::spin_loop(),
            elapsed => os::sleep((elapsed / 32).min(1000 * MICROSECOND)),
        }
    }
}
