//! Sleeping until a ticket's fence is passed.
//!
//! Only an event that was made for it can be waited for asleep, and a ticket's fence is the kind that
//! spins. So a side stream waits for the fence, and records a sleeping event. For a future, a thread
//! sleeps on that event until the driver's interrupt, and then wakes the task.
//!
//! A host function would need no thread, but it holds up its stream, is never called once the context
//! has died, and may not call CUDA, as an executor's `wake` can by dropping a task.

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex, mpsc};
use std::task::{Poll, Waker};
use std::{mem, thread};

use crate::driver::{Error, Event, EventFlags, Queue, Result, Stream};
use crate::mutex::lock;

/// The sides that a stream keeps while they are idle.
const KEPT_SIDES: usize = 4;

/// An event behind a ticket's work.
pub(super) struct Fence {
    pub event: Event,
    /// Its stream's clock before and after the record. Two that overlap are in no known order.
    recorded: Range<u64>,
}

/// What a stream keeps for its tickets.
#[derive(Debug, Default)]
pub(in crate::driver) struct Fences {
    clock: AtomicU64,
    /// The events of finished tickets, for the next ones to use.
    spare: Mutex<Vec<Event>>,
    spare_sleeping: Mutex<Vec<Event>>,
    /// One is enough, unless a later ticket is waited for before an earlier one.
    sides: Mutex<Vec<Side>>,
}

#[derive(Debug)]
struct Side {
    stream: Stream,
    /// When the last fence that it waits for had been recorded.
    last: u64,
    /// Started for its first future. It ends when this is dropped, and is not joined: it may be in
    /// a `wake` that waits for the very thread that drops this.
    thread: Option<mpsc::Sender<(Arc<Alarm>, Option<CpuWait>)>>,
}

/// Returns once the threads that take part in a ticket's work have done their part.
pub(crate) type CpuWait = Box<dyn FnOnce() + Send>;

/// What a ticket and the thread that sleeps for it share.
pub(super) struct Alarm {
    /// Locked while the thread sleeps. The ticket takes it back, so that the thread outlasts
    /// nothing of the GPU's.
    event: Mutex<Option<Event>>,
    state: Mutex<State>,
}

enum State {
    Set(Waker),
    Rung(Result<()>),
    Off,
}

impl Stream {
    pub(super) fn record_fence(&self) -> Result<Fence> {
        let event = self.take_event(&self.fences().spare, EventFlags::NO_TIMING)?;
        let before = self.fences().clock.fetch_add(1, SeqCst);
        // SAFETY: a record names no memory.
        unsafe { Queue::new(self) }.record(&event)?;
        Ok(Fence { event, recorded: before..self.fences().clock.fetch_add(1, SeqCst) })
    }

    pub(super) fn keep_fence(&self, fence: Fence) {
        lock(&self.fences().spare).push(fence.event);
    }

    fn take_event(&self, spare: &Mutex<Vec<Event>>, flags: EventFlags) -> Result<Event> {
        // Checked before the lock, which a forked child may have inherited locked.
        self.gpu().driver().process.check()?;
        let spare = lock(spare).pop();
        spare.map_or_else(|| self.gpu().event(flags), Ok)
    }

    /// Puts a sleeping event behind `fence` in a side stream, and gives both to `then`.
    fn follow<T>(
        &self,
        fence: &Fence,
        then: impl FnOnce(&mut Side, Event) -> Result<T>,
    ) -> Result<T> {
        let flags = EventFlags::NO_TIMING | EventFlags::SLEEP;
        let event = self.take_event(&self.fences().spare_sleeping, flags)?;
        let mut sides = lock(&self.fences().sides);
        // A side that waits for later work would wake this ticket late.
        let mut place = 0;
        while let Some(side) = sides.get(place)
            && side.last > fence.recorded.start
            && !side.stream.is_done()?
        {
            place += 1;
        }
        if place == sides.len() {
            sides.push(Side { stream: self.gpu().stream()?, last: 0, thread: None });
        }
        while sides.len() > KEPT_SIDES.max(place + 1) && sides[sides.len() - 1].stream.is_done()? {
            sides.pop();
        }
        let side = &mut sides[place];
        side.last = fence.recorded.end;
        // SAFETY: neither call names memory.
        let queue = unsafe { Queue::new(&side.stream) };
        queue.wait_for(&fence.event)?;
        queue.record(&event)?;
        then(side, event)
    }

    pub(super) fn sleep_until(&self, fence: &Fence) -> Result<()> {
        let event = self.follow(fence, |_, event| Ok(event))?;
        event.wait().map(|()| lock(&self.fences().spare_sleeping).push(event))
    }

    /// Has `waker` woken after `fence`, and then `cpu`.
    pub(super) fn set_alarm(
        &self,
        fence: &Fence,
        cpu: Option<CpuWait>,
        waker: Waker,
    ) -> Result<Arc<Alarm>> {
        self.follow(fence, |side, event| {
            let thread = match &mut side.thread {
                Some(thread) => thread,
                none => none.insert(start_thread()?),
            };
            let (event, state) = (Mutex::new(Some(event)), Mutex::new(State::Set(waker)));
            let alarm = Arc::new(Alarm { event, state });
            thread.send((alarm.clone(), cpu)).expect("the thread ends only after its sender");
            Ok(alarm)
        })
    }

    /// Its fence must have been passed, or the context have died, so that this does not wait long.
    pub(super) fn clear_alarm(&self, alarm: Arc<Alarm>) {
        if self.gpu().driver().process.check().is_ok() {
            let (event, _state) = (lock(&alarm.event).take(), alarm.replace(State::Off));
            lock(&self.fences().spare_sleeping).extend(event);
        }
    }
}

fn start_thread() -> Result<mpsc::Sender<(Arc<Alarm>, Option<CpuWait>)>> {
    let (sender, alarms) = mpsc::channel::<(Arc<Alarm>, _)>();
    thread::Builder::new()
        .name("doorbell-alarm".into())
        .spawn(move || alarms.into_iter().for_each(|(alarm, cpu)| alarm.ring_after(cpu)))
        .map_err(Error::io("start a thread to wake a ticket's task"))?;
    Ok(sender)
}

impl Drop for Side {
    fn drop(&mut self) {
        // A forked child does not have the thread, which may have held the channel's lock.
        if self.stream.gpu().driver().process.check().is_err() {
            mem::forget(self.thread.take());
        }
    }
}

impl Alarm {
    fn ring_after(&self, cpu: Option<CpuWait>) {
        let Some(slept) = lock(&self.event).as_ref().map(Event::wait) else { return };
        if let Some(wait) = cpu.filter(|_| slept.is_ok()) {
            wait();
        }
        if let State::Set(waker) = self.replace(State::Rung(slept)) {
            // Other tickets' alarms are behind this one.
            let _ = catch_unwind(AssertUnwindSafe(|| waker.wake()));
        }
    }

    /// A waker is the executor's code, so it is never used or dropped under the lock.
    fn replace(&self, state: State) -> State {
        mem::replace(&mut lock(&self.state), state)
    }

    pub(super) fn poll(&self, waker: &Waker) -> Poll<Result<()>> {
        match self.replace(State::Set(waker.clone())) {
            State::Rung(slept) => Poll::Ready(slept),
            _ => Poll::Pending,
        }
    }
}
