//! Transfers of ordinary memory that return at once, and take their place in the caller's stream.
//!
//! Every DMA is queued before the call returns, each behind a wait for a [`TicketThread`]. A wait
//! depends only on work that was queued before it, so streams that share a channel cannot deadlock.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};

use bytemuck::Pod;

use super::Copier;
use super::copier::once;
use super::engine::Direction;
use super::memory::HostMemory;
use super::rings::TakenRing;
use super::staging_ring::dma;
use super::ticket_thread::{Order, Progress, TicketThread};
use crate::driver::{
    CpuWait, CpuWork, DeviceBuffer, DeviceSlice, Error, Gpu, Handle, Process, Queue, Rejected,
    Result, Stream, Ticket, Until, same_length,
};
use crate::mutex::lock;

/// How many tickets are staged at once. Each has that share of one ring.
const THREADS: usize = 4;
/// How many of them one stream's uploads, or its downloads, may take. With two, the next ticket is
/// being staged while the last one's DMA ends.
const THREADS_PER_STREAM: usize = 2;

/// What a Copier's tickets share.
pub(super) struct Tickets {
    threads: Vec<TicketThread>,
    /// The number of each thread's last run. It is locked for as long as a ticket is being queued.
    numbers: [Mutex<u32>; THREADS],
    schedule: Mutex<Schedule>,
    broken: Arc<AtomicBool>,
    process: Process,
}

#[derive(Default)]
struct Schedule {
    /// Each thread's last ticket, with the thread that has gone longest without one first.
    latest: Vec<Latest>,
    /// The tickets that are out keep the ring, and this is where it starts.
    ring: Option<(Weak<TakenRing>, Handle<u8>)>,
}

struct Latest {
    thread: usize,
    /// Its stream and direction.
    kind: (usize, Direction),
    progress: Weak<Progress>,
}

/// A ticket's hold on its thread and its ring.
struct Staging {
    progress: Arc<Progress>,
    _ring: Arc<TakenRing>,
    tickets: Arc<Tickets>,
}

impl Copier {
    /// Queues an upload of ordinary memory in `stream`, and returns without waiting. It runs after
    /// the work that is in the stream, and later work runs after it.
    ///
    /// The ticket owns `from`, which can be a `Vec`, an `Arc<[T]>`, a mapped file or a type of your
    /// own, and gives it back. Where Copier does not stage, as on an integrated GPU, this is the
    /// driver's own copy and may block.
    ///
    /// ```
    /// # fn main() -> doorbell::Result<()> {
    /// # fake_cuda::stand_in(env!("OUT_DIR"));
    /// # let gpu = doorbell::Gpu::open(0)?;
    /// # let (copier, stream) = (doorbell::Copier::new(&gpu)?, gpu.stream()?);
    /// let on_gpu = gpu.alloc(1 << 20)?;
    /// let up = copier.upload_owned(&stream, vec![0.5f32; 1 << 20], &on_gpu)?;
    /// // A kernel would be launched in `stream` here.
    /// let down = copier.download_owned(&stream, &on_gpu, vec![0.0; 1 << 20])?;
    /// assert_eq!(down.wait()?, up.wait()?);
    /// # Ok(()) }
    /// ```
    pub fn upload_owned<T: Pod, H: AsRef<[T]> + 'static>(
        &self,
        stream: &Stream,
        from: H,
        to: &DeviceBuffer<T>,
    ) -> Result<Ticket<H>, Rejected<H>> {
        self.issue(stream, Direction::Up, from, to, |from| {
            let from = H::as_ref(from);
            same_length::<T>(from.len(), to.len()).map(|_| from.as_ptr().cast_mut().cast())
        })
    }

    /// [`Copier::upload_owned`] the other way. Later work in the stream may overwrite `from`, and
    /// the data is in `to` once the ticket is done.
    pub fn download_owned<T: Pod, H: AsMut<[T]> + 'static>(
        &self,
        stream: &Stream,
        from: &DeviceBuffer<T>,
        to: H,
    ) -> Result<Ticket<H>, Rejected<H>> {
        self.issue(stream, Direction::Down, to, from, |to| {
            let to = to.as_mut();
            same_length::<T>(from.len(), to.len()).map(|_| to.as_mut_ptr().cast())
        })
    }

    /// `find` borrows as many bytes from the owner as `on_gpu` has, mutably for a download.
    fn issue<T: Pod, H: 'static>(
        &self,
        stream: &Stream,
        direction: Direction,
        owner: H,
        on_gpu: &DeviceBuffer<T>,
        find: impl FnOnce(&mut H) -> Result<*mut u8>,
    ) -> Result<Ticket<H>, Rejected<H>> {
        // It is held until the call returns, which after a failure is when the stream has drained.
        let mut number = None;
        stream.issue_with_cpu(owner, on_gpu.as_bytes(), |queue, owner, cpu_work| {
            let (host, gpu) = (find(owner)?, queue.gpu());
            self.check_on_gpu(stream, on_gpu.as_slice())?;
            // SAFETY: the ticket holds a reference to the allocation.
            let on_gpu = unsafe { on_gpu.as_slice().as_bytes().outlive(gpu) }?;
            // SAFETY: `find` has borrowed them, and the ticket keeps their owner still.
            let bytes = unsafe { std::slice::from_raw_parts(host, on_gpu.len()) };
            if bytes.is_empty() || gpu.is_pinned(bytes)? || !self.stages_tickets(gpu) {
                // SAFETY: as above.
                return unsafe { dma(queue, direction, host, on_gpu) };
            }
            let tickets = once(&self.tickets, || Tickets::start(self, gpu))?;
            let progress = Arc::<Progress>::default();
            let (thread, taken, ring) = tickets.schedule(self, queue, direction, &progress)?;
            let number = number.insert(lock(&tickets.numbers[thread]));
            // SAFETY: as above.
            let host = unsafe { HostMemory::one(direction, host, on_gpu.len()) };
            let (plan, runs) = host.plan(self.rings.bytes / THREADS).with_fixed_runs();
            let (before, runs) = (**number, Vec::from_iter(runs));
            **number = before.wrapping_add(runs.len() as u32);
            let order = Order {
                host,
                plan,
                ring: ring.clone(),
                numbers: (before, **number),
                progress: progress.clone(),
            };
            let staging =
                Staging { progress: progress.clone(), _ring: taken, tickets: tickets.clone() };
            *cpu_work = Some(Box::new(staging));
            // The thread starts first, since the driver may block until its queue has room.
            // SAFETY: the ticket now holds the memory and the ring until the order has ended.
            unsafe { tickets.threads[thread].give(order) };
            // SAFETY: these are the runs of the order that the thread has.
            unsafe { tickets.queue_runs(queue, thread, before, (direction, ring, on_gpu), runs) }
                .inspect_err(|_| progress.abandon())
        })
    }

    /// Before CUDA 11.7, a stream cannot wait for a word of memory unless the kernel module allows it.
    fn stages_tickets(&self, gpu: &Gpu) -> bool {
        self.has_link
            && gpu.driver().api().cuStreamWaitValue32_v2.get().is_ok()
            && self.tickets.get().is_none_or(|tickets| !tickets.broken.load(Relaxed))
    }
}

impl Tickets {
    fn start(copier: &Copier, gpu: &Gpu) -> Result<Arc<Self>> {
        let broken = Arc::<AtomicBool>::default();
        let start = |_| TicketThread::start(gpu, copier.workers().clone(), broken.clone());
        let unused = |thread| Latest { thread, kind: (0, Direction::Up), progress: Weak::new() };
        Ok(Arc::new(Self {
            threads: (0..THREADS).map(start).collect::<Result<_>>()?,
            numbers: Default::default(),
            schedule: Mutex::new(Schedule {
                latest: (0..THREADS).map(unused).collect(),
                ring: None,
            }),
            broken,
            process: Process::this(),
        }))
    }

    /// Picks a thread for a ticket, and gives its share of the ring.
    fn schedule(
        &self,
        copier: &Copier,
        queue: Queue<'_>,
        direction: Direction,
        progress: &Arc<Progress>,
    ) -> Result<(usize, Arc<TakenRing>, Handle<u8>)> {
        let mut schedule = lock(&self.schedule);
        let kept =
            schedule.ring.as_ref().and_then(|(ring, start)| Some((ring.upgrade()?, start.0)));
        let (ring, start) = match kept {
            Some(kept) => kept,
            None => {
                let mut taken = copier.rings.take()?;
                let start = taken.ring().as_mut_ptr();
                (Arc::new(taken), start)
            }
        };
        schedule.ring = Some((Arc::downgrade(&ring), Handle(start)));
        let thread = schedule.pick((queue.as_raw().addr(), direction), progress);
        let share = copier.rings.bytes / THREADS;
        Ok((thread, ring, Handle(start.wrapping_add(thread * share))))
    }

    /// # Safety
    /// The thread must have an order with these runs, whose numbers follow `before`.
    unsafe fn queue_runs<'q>(
        &self,
        queue: Queue<'q>,
        thread: usize,
        before: u32,
        (direction, ring, on_gpu): (Direction, Handle<u8>, DeviceSlice<'q, u8>),
        runs: Vec<(std::ops::Range<usize>, usize)>,
    ) -> Result<()> {
        // SAFETY: the ticket holds `self`, and so the counters, until its work has ended.
        let counters = unsafe { &*Arc::as_ptr(&self.threads[thread].counters) };
        for (count, (bytes, offset)) in (1..).zip(runs) {
            let number = before.wrapping_add(count);
            // SAFETY: the thread releases every run on every path, and waits only for earlier ones.
            // It leaves a run's place in the ring alone from then until it is moved.
            unsafe {
                queue.wait_value(&counters.released, Until::AtLeast(number))?;
                dma(queue, direction, ring.0.add(offset), on_gpu.slice(bytes)?)?;
            }
            queue.write_value(&counters.moved, number)?;
        }
        Ok(())
    }
}

impl Schedule {
    /// A ticket that goes behind another stream's waits for that stream too, so that is the last choice.
    fn pick(&mut self, kind: (usize, Direction), progress: &Arc<Progress>) -> usize {
        let is_busy = |latest: &Latest| {
            latest.progress.upgrade().is_some_and(|progress| progress.ended.get().is_none())
        };
        let is_own = |latest: &Latest| latest.kind == kind && is_busy(latest);
        let may_spread =
            self.latest.iter().filter(|latest| is_own(latest)).count() < THREADS_PER_STREAM;
        let idle = self.latest.iter().position(|latest| may_spread && !is_busy(latest));
        let choice = idle.or_else(|| self.latest.iter().position(is_own)).unwrap_or(0);
        let thread = self.latest.remove(choice).thread;
        self.latest.push(Latest { thread, kind, progress: Arc::downgrade(progress) });
        thread
    }
}

impl CpuWork for Staging {
    fn is_done(&self) -> bool {
        self.progress.ended.get().is_some()
    }

    fn wait(&self, gpu: Result<(), &Error>) -> Result<()> {
        self.tickets.process.check()?;
        if gpu.is_err_and(Error::is_sticky) {
            self.leak();
        }
        match self.progress.ended.wait() {
            true => Ok(()),
            false => Err(Error::Invalid(
                "the transfer was given up, because another ticket of this Copier failed".into(),
            )),
        }
    }

    fn waiter(&self) -> CpuWait {
        let progress = self.progress.clone();
        Box::new(move || _ = progress.ended.wait())
    }

    fn leak(&self) {
        self.tickets.broken.store(true, Relaxed);
    }
}
