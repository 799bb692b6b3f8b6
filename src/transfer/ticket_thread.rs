//! The CPU's half of a transfer whose DMAs are already in the caller's stream.
//!
//! The thread makes no driver call. One could block on a lock that the driver holds while it waits
//! for that very stream, as it may in a free or a kernel's first launch.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, OnceLock, mpsc};
use std::thread::{self, JoinHandle};

use super::counter_link::CounterLink;
use super::engine::{Pause, Plan, Transfer, Workers};
use super::memory::HostMemory;
use crate::driver::{Error, Gpu, Handle, Process, Result, Signal};

pub(super) const THREAD_NAME: &str = "doorbell-ticket";

pub(super) struct TicketThread {
    pub counters: Arc<Counters>,
    /// `None` only while it is dropped.
    running: Option<(mpsc::Sender<Order>, JoinHandle<()>)>,
    process: Process,
}

pub(super) struct Counters {
    pub released: Signal,
    pub moved: Signal,
    /// Set for good once the GPU cannot be relied on to finish what it was given.
    pub broken: Arc<AtomicBool>,
}

/// One transfer. A thread does them in the order in which it gets them.
pub(super) struct Order {
    pub host: HostMemory,
    pub plan: Plan,
    /// Its own until the last run has been moved.
    pub ring: Handle<u8>,
    /// The number of the run before its first, and that of its last.
    pub numbers: (u32, u32),
    pub progress: Arc<Progress>,
}

#[derive(Default)]
pub(super) struct Progress {
    /// Set if not all of its runs could be queued.
    abandoned: AtomicBool,
    /// Whether every byte was moved, once the threads have let go.
    pub ended: OnceLock<bool>,
}

impl TicketThread {
    pub(super) fn start(gpu: &Gpu, workers: Arc<Workers>, broken: Arc<AtomicBool>) -> Result<Self> {
        let counters = Arc::new(Counters { released: gpu.signal()?, moved: gpu.signal()?, broken });
        let ((sender, orders), shared) = (mpsc::channel::<Order>(), counters.clone());
        let thread = thread::Builder::new()
            .name(THREAD_NAME.into())
            .spawn(move || orders.into_iter().for_each(|order| order.carry_out(&shared, &workers)))
            .map_err(Error::io("start a thread for Copier's tickets"))?;
        Ok(Self { counters, running: Some((sender, thread)), process: Process::this() })
    }

    /// # Safety
    /// The order's memory and ring must be left alone until its progress says that it has ended.
    pub(super) unsafe fn give(&self, order: Order) {
        // The thread ends only when the sender is dropped.
        let _ = self.running.as_ref().map(|(sender, _)| sender.send(order));
    }
}

impl Drop for TicketThread {
    fn drop(&mut self) {
        match self.running.take() {
            // A forked child does not have the thread.
            running if self.process.check().is_err() => std::mem::forget(running),
            Some((sender, thread)) => _ = (drop(sender), thread.join()),
            None => {}
        }
    }
}

impl Progress {
    pub(super) fn abandon(&self) {
        self.abandoned.store(true, Release);
    }
}

impl Order {
    fn carry_out(self, counters: &Counters, workers: &Workers) {
        let Self { host, plan, ring, numbers: (before, last), progress } = self;
        let is_over = || progress.abandoned.load(Acquire) || counters.broken.load(Relaxed);
        let mut link = CounterLink::new(&counters.released, &counters.moved, before, &is_over);
        let stage = &|piece: &_| host.stage(piece);
        let helpers = workers.for_transfer(plan.bytes());
        let transfer = Transfer { plan, ring: ring.0, helpers, stage };
        // SAFETY: the next order waits for the last run. After a failure to queue one it waits for
        // the stream instead, and once the GPU is broken none is carried out.
        let is_whole =
            !is_over() && unsafe { transfer.run(&mut link) }.is_ok() && has_ended(&link, last);
        // No stream is left waiting.
        counters.released.store(last);
        let _ = progress.ended.set(is_whole);
    }
}

fn has_ended(link: &CounterLink<'_>, run: u32) -> bool {
    let mut pause = Pause::default();
    loop {
        match link.has_moved(run) {
            Ok(false) => pause.wait(),
            ended => return ended.is_ok(),
        }
    }
}
