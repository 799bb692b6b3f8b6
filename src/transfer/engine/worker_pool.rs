//! The process's worker threads: how they find pieces, share busy cores, sleep and are woken.
//!
//! There is one pool, however many GPUs there are. A job's owner does pieces too, so a wake-up that
//! is lost, or a worker that never gets a core, costs time and nothing else.

use core::ffi::{CStr, c_void};
use core::ptr;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicI32, AtomicU64, AtomicUsize};

use super::cores::{self, CpuSet};
use super::os::{self, MICROSECOND, Semaphore};
use super::slots::{SLOTS, Slots};
use super::work_queue::WorkQueue;
use super::{KIB, MIB};

pub const WORKER_NAME: &CStr = c"doorbell-copy";
/// The most pieces of one job that may be open and unfinished at once.
pub(super) const WINDOW: usize = 1024;
const MOST_WORKERS: usize = 255;
/// What must be waiting for one more worker to be worth waking.
const BYTES_PER_WORKER: usize = 256 * KIB;
/// How many workers one thread wakes.
const FAN_OUT: usize = 3;
/// How long a worker looks for its next piece before it sleeps: about one long DMA.
const PATIENCE: u64 = 150 * MICROSECOND;
/// From this size a transfer lasts for time slices, so a share of a busy core helps it.
const LONG_TRANSFER: usize = 32 * MIB;

/// With fewer free cores than this, such a transfer takes that share.
const FEW_FREE: usize = 4;
/// For how long a machine with no free core is not asked again. Asking would cost a short copy that
/// is left to the driver some percent.
const CROWDED_FOR: u64 = 10_000 * MICROSECOND;

/// All zeros is a pool with no thread.
struct Pool {
    /// Guards `users`, `process` and changes to `started`.
    locked: AtomicBool,
    users: AtomicUsize,
    process: AtomicI32,
    started: AtomicUsize,
    stop: AtomicBool,
    taken: Slots,
    /// How many jobs' owners are on a core.
    steering: AtomicUsize,
    /// How many more workers should be woken, and for which slot.
    wanted: AtomicUsize,
    wanted_by: AtomicUsize,
    crowded_until: AtomicU64,
    workers: [Worker; MOST_WORKERS],
    slots: [Slot; SLOTS],
}

struct Slot {
    work_queue: WorkQueue<WINDOW>,
    /// Its job is served by this many of the first workers.
    helpers: AtomicUsize,
    cpus: [AtomicU64; 16],
    /// Whether the owners of other jobs must leave its pieces alone.
    is_private: AtomicBool,
}

#[repr(align(128))]
struct Worker {
    thread: AtomicUsize,
    bell: Semaphore,
    asleep: AtomicBool,
    /// One more than the slot whose piece it may be holding, or zero.
    serving: AtomicUsize,
    /// Whether it has been moved to another thread's core.
    moved: AtomicBool,
}

// SAFETY: it is made of atomics and of semaphores, which are set up before they are used.
static POOL: Pool = unsafe { core::mem::zeroed() };

/// A claim on the pool. The pool has as many threads as the largest claim asked for, until the last
/// one is dropped.
pub struct Workers {
    count: usize,
    cpus: CpuSet,
    /// Whether every transfer gets them all, however busy the machine is.
    insists: bool,
    process: i32,
}

/// The workers that one transfer may use.
#[derive(Clone, Copy)]
pub struct Helpers<'a> {
    workers: &'a Workers,
    count: usize,
    /// Whether they take their share of cores that are busy.
    pub(super) compete: bool,
}

impl Workers {
    /// Sees to it that there are `count` workers, or as many as can be started. They run on `cpus`
    /// when they are woken for this claim.
    pub fn claim(count: usize, cpus: CpuSet) -> Self {
        let process = os::getpid();
        let started = POOL.locked(|| {
            // A forked child has none of its parent's threads.
            if POOL.process.swap(process, Relaxed) != process {
                for count in [&POOL.users, &POOL.started, &POOL.steering] {
                    count.store(0, Relaxed);
                }
            }
            POOL.users.fetch_add(1, Relaxed);
            let more = POOL.workers.iter().enumerate().take(count).skip(POOL.started.load(Relaxed));
            for (index, worker) in more {
                // SAFETY: the worker is not yet counted, so no thread uses its bell.
                unsafe { worker.bell.reset() };
                worker.asleep.store(true, Relaxed);
                let Some(thread) = os::spawn(WORKER_NAME, serve, index) else { break };
                worker.thread.store(thread, Relaxed);
                POOL.started.store(index + 1, Release);
            }
            POOL.started.load(Relaxed)
        });
        Self { count: count.min(started), cpus, insists: false, process }
    }

    /// The same claim, for someone who has chosen the number and wants no fewer.
    pub fn insisting(mut self) -> Self {
        self.insists = true;
        self
    }

    /// Whether it is known, with no system call, that a transfer of `bytes` would get no worker.
    pub fn are_no_help(&self, bytes: usize) -> bool {
        let is_crowded = || !self.insists && os::now() < POOL.crowded_until.load(Relaxed);
        self.count == 0 || bytes < BYTES_PER_WORKER || (bytes < LONG_TRANSFER && is_crowded())
    }

    /// Those that are worth having for a transfer of `bytes` that starts now.
    pub fn for_transfer(&self, bytes: usize) -> Helpers<'_> {
        let all = Helpers { workers: self, count: self.count, compete: false };
        if self.are_no_help(bytes) {
            return all.at_most(0);
        }
        let free = cores::free(POOL.awake() + POOL.steering.load(Relaxed)).unwrap_or(usize::MAX);
        if free == 0 {
            POOL.crowded_until.store(os::now() + CROWDED_FOR, Relaxed);
        }
        match bytes {
            LONG_TRANSFER.. => Helpers { compete: free < self.count.min(FEW_FREE), ..all },
            _ if self.insists => all,
            _ => all.at_most(free),
        }
    }
}

impl Drop for Workers {
    fn drop(&mut self) {
        if os::getpid() != self.process {
            return;
        }
        POOL.locked(|| {
            if POOL.users.fetch_sub(1, Relaxed) > 1 {
                return;
            }
            POOL.stop.store(true, Relaxed);
            POOL.started().for_each(|worker| worker.bell.post());
            for worker in POOL.started() {
                // SAFETY: the thread was started, and is joined only here.
                unsafe { os::pthread_join(worker.thread.load(Relaxed), ptr::null_mut()) };
            }
            POOL.started.store(0, Relaxed);
            POOL.stop.store(false, Relaxed);
        });
    }
}

impl<'a> Helpers<'a> {
    pub fn count(self) -> usize {
        self.count
    }

    pub fn at_most(self, count: usize) -> Self {
        Self { count: self.count.min(count), ..self }
    }

    /// Lets those that compete take a core as soon as they are woken, or makes them wait for one again.
    fn set_preempts(self, preempts: bool) {
        for worker in POOL.started().take(if self.compete { self.count } else { 0 }) {
            // SAFETY: workers are joined only when no claim is left, and `self` borrows one.
            unsafe { os::set_preempts(worker.thread.load(Relaxed), preempts) };
        }
    }

    /// A work queue that they serve, as do the owners of other jobs unless it is private. `None` if
    /// every one is taken.
    pub(super) fn hire(self, is_private: bool) -> Option<Hired<'a>> {
        let index = POOL.taken.take()?;
        let slot = POOL.slots.get(index)?;
        slot.helpers.store(self.count, Relaxed);
        slot.cpus
            .iter()
            .zip(self.workers.cpus.0)
            .for_each(|(word, cpus)| word.store(cpus, Relaxed));
        POOL.steering.fetch_add(1, Relaxed);
        slot.is_private.store(is_private, Relaxed);
        self.set_preempts(true);
        Some(Hired { helpers: self, index, slot })
    }
}

/// One job's slot in the pool.
pub(super) struct Hired<'a> {
    helpers: Helpers<'a>,
    index: usize,
    slot: &'static Slot,
}

impl Hired<'_> {
    pub(super) fn work_queue(&self) -> &WorkQueue<WINDOW> {
        &self.slot.work_queue
    }

    /// Sees to it that enough helpers are awake for the `bytes` that are waiting.
    pub(super) fn wake(&self, bytes: usize) {
        let count = (bytes / BYTES_PER_WORKER).min(self.slot.places());
        let asleep = POOL.started().take(count).filter(|worker| worker.asleep.load(Relaxed));
        POOL.wanted_by.store(self.index, Relaxed);
        POOL.wanted.store(asleep.count(), Relaxed);
        POOL.wake(FAN_OUT);
    }

    /// Wakes at once, from this thread, those that [`Hired::wake`] left for others to wake.
    pub(super) fn wake_all(&self) {
        POOL.wake(usize::MAX);
    }

    /// Has the owner do a piece of another job, if one has a piece that is soon done.
    pub(super) fn help_others(&self) -> bool {
        POOL.jobs_after(self.index)
            .any(|(_, slot)| !slot.is_private.load(Relaxed) && slot.work_queue.work())
    }

    /// Leaves the owner's share of the budget to a worker for as long as `rest` takes.
    pub(super) fn resting(&self, rest: impl FnOnce()) {
        POOL.steering.fetch_sub(1, Relaxed);
        rest();
        POOL.steering.fetch_add(1, Relaxed);
    }

    /// Moves any helper that has lost its core with a piece in hand to the owner's, and gives way.
    pub(super) fn rescue(&self) {
        let holders = (POOL.started().take(self.helpers.count))
            .filter(|worker| worker.serving.load(Relaxed) == self.index + 1);
        let mut rescued = false;
        for worker in holders {
            let thread = worker.thread.load(Relaxed);
            // SAFETY: workers are joined only when no claim is left, and `self` borrows one.
            unsafe {
                // The clock of a thread that is on a core never reads the same twice.
                if os::cpu_time(thread) == os::cpu_time(thread) {
                    CpuSet::of(usize::try_from(os::sched_getcpu()).ok()).confine(thread);
                    worker.moved.store(true, Relaxed);
                    rescued = true;
                }
            }
        }
        if rescued {
            os::yield_now();
        }
    }
}

impl Drop for Hired<'_> {
    fn drop(&mut self) {
        self.helpers.set_preempts(false);
        POOL.steering.fetch_sub(1, Relaxed);
        POOL.taken.give_back(self.index);
    }
}

impl Slot {
    /// How many workers may serve it now. Each other job's owner counts against its budget.
    fn places(&self) -> usize {
        let other_owners = POOL.steering.load(Relaxed).saturating_sub(1);
        self.helpers.load(Relaxed).saturating_sub(other_owners)
    }
}

impl Pool {
    fn locked<T>(&self, work: impl FnOnce() -> T) -> T {
        while self.locked.swap(true, Acquire) {
            os::sleep(50 * MICROSECOND);
        }
        let value = work();
        self.locked.store(false, Release);
        value
    }

    fn started(&self) -> impl Iterator<Item = &Worker> {
        self.workers.iter().take(self.started.load(Acquire))
    }

    fn awake(&self) -> usize {
        self.started().filter(|worker| !worker.asleep.load(Relaxed)).count()
    }

    /// Each wake-up costs the waker a system call, so it wakes a few, and they wake the rest. One
    /// that finds no free core wakes nobody.
    fn wake(&self, most: usize) {
        for worker in self.started().filter(|worker| worker.asleep.load(Relaxed)).take(most) {
            if self.wanted.fetch_update(Relaxed, Relaxed, |wanted| wanted.checked_sub(1)).is_err() {
                return;
            }
            if worker.asleep.swap(false, Relaxed) {
                worker.bell.post();
            } else {
                self.wanted.fetch_add(1, Relaxed);
            }
        }
    }

    /// The slots that have a job, once round from the one after `last`.
    fn jobs_after(&self, last: usize) -> impl Iterator<Item = (usize, &Slot)> {
        self.taken.taken_after(last).filter_map(|at| Some((at, self.slots.get(at)?)))
    }

    /// Has a worker do a piece of the first job after `last` that has one, so that jobs take turns.
    fn work(&self, (index, me): (usize, &Worker), last: &mut usize) -> bool {
        let served = self.jobs_after(*last).find(|&(at, slot)| {
            me.serving.store(at + 1, Relaxed);
            index < slot.places() && slot.work_queue.work()
        });
        me.serving.store(0, Relaxed);
        served.map(|(at, _)| *last = at).is_some()
    }
}

extern "C" fn serve(index: *mut c_void) -> *mut c_void {
    let (index, mut cpus, mut last_slot) = (index.addr(), CpuSet::allowed(), 0);
    let Some(me) = POOL.workers.get(index) else { return ptr::null_mut() };
    loop {
        me.bell.wait();
        if POOL.stop.load(Relaxed) {
            return ptr::null_mut();
        }
        POOL.wake(FAN_OUT);
        let slot = &POOL.slots[POOL.wanted_by.load(Relaxed) % SLOTS];
        let wanted = CpuSet(slot.cpus.each_ref().map(|word| word.load(Relaxed)));
        if core::mem::replace(&mut cpus, wanted) != wanted {
            me.moved.store(true, Relaxed);
        }
        let mut last_piece = os::now();
        loop {
            if me.moved.load(Relaxed) && me.moved.swap(false, Relaxed) {
                // SAFETY: the thread is this one.
                unsafe { cpus.confine(os::pthread_self()) };
            }
            let (worked, now) = (POOL.work((index, me), &mut last_slot), os::now());
            if worked {
                last_piece = now;
            } else if now - last_piece < PATIENCE {
                core::hint::spin_loop();
            } else {
                break;
            }
        }
        me.asleep.store(true, Relaxed);
    }
}
