//! Timing one run of a closure.

use std::cell::OnceCell;
use std::ops::Deref;
use std::time::{Duration, Instant};

use nix::sys::resource::{UsageWho, getrusage};

use super::TimeSample;
use super::gate::Gate;
use crate::driver::{Event, EventFlags, Gpu, Queue, Result, Scope, Stream};

const DEADLINE: Duration = Duration::from_millis(500);
/// Under the watchdogs that reset a GPU which drives a display.
const LONGEST_DEADLINE: Duration = Duration::from_millis(1500);

/// What a [`Timer`] times.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Clock {
    /// The CPU's time in the closure. The wait comes after it.
    Submit,
    /// The GPU's time, between two events in the timer's stream. A gate holds the stream until the
    /// closure has returned, so the GPU never waits for the CPU.
    ///
    /// The closure must not wait for the GPU meanwhile. Freeing, loading a module, a kernel's first
    /// launch, a pageable copy and a thousand or so launches all do. The gate then opens at its
    /// deadline, and the sample is void.
    Gpu,
    /// The CPU's time from the start of the closure until all its work has ended.
    RoundTrip,
}

/// Times work in one stream.
#[derive(Debug)]
pub struct Timer {
    stream: Stream,
    deadline: Duration,
    /// Made at the first use of [`Clock::Gpu`], since it loads a kernel.
    gpu_clock: OnceCell<GpuClock>,
}

#[derive(Debug)]
struct GpuClock {
    gate: Gate,
    start: Event,
    end: Event,
}

/// What a timed closure queues its work in. It derefs to the [`Queue`] of the timer's stream.
#[derive(Clone, Copy, Debug)]
pub struct TimedQueue<'scope, 'env: 'scope> {
    queue: Queue<'scope>,
    scope: &'scope Scope<'scope, 'env>,
}

impl<'scope, 'env> TimedQueue<'scope, 'env> {
    /// The scope, for managed memory and other streams. [`Clock::Gpu`] sees another stream's work
    /// only if events order it after, and then before, the timer's stream.
    pub fn scope(self) -> &'scope Scope<'scope, 'env> {
        self.scope
    }
}

impl<'scope> Deref for TimedQueue<'scope, '_> {
    type Target = Queue<'scope>;

    #[inline]
    fn deref(&self) -> &Queue<'scope> {
        &self.queue
    }
}

impl Timer {
    /// A timer of work in `stream`. To time another library's work, borrow its stream with
    /// [`Stream::borrow_raw`], and call it in the closure.
    pub fn new(stream: &Stream) -> Self {
        Self { stream: stream.clone(), deadline: DEADLINE, gpu_clock: OnceCell::new() }
    }

    /// Sets how long the gate of [`Clock::Gpu`] may hold the stream: 0.5 s by default, and never
    /// more than 1.5 s.
    #[must_use]
    pub fn deadline(self, deadline: Duration) -> Self {
        Self { deadline: deadline.min(LONGEST_DEADLINE), ..self }
    }

    /// Runs `work` once on an idle stream, in a [scope](Gpu::scope) of its own, and waits for it.
    ///
    /// A sample by the CPU's clock is disturbed if the kernel took the CPU from this thread.
    pub fn time<'env>(
        &'env self,
        clock: Clock,
        work: impl for<'scope> FnOnce(TimedQueue<'scope, 'env>) -> Result<()>,
    ) -> Result<TimeSample> {
        let gpu = self.stream.gpu();
        let _current = gpu.make_current()?;
        self.stream.wait()?;
        match clock {
            Clock::Submit => gpu.scope(|scope| {
                let (queue, watch) = (self.queue(scope), CpuClock::start());
                work(queue).map(|()| watch.read())
            }),
            Clock::RoundTrip => {
                let watch = gpu.scope(|scope| {
                    let (queue, watch) = (self.queue(scope), CpuClock::start());
                    work(queue).map(|()| watch)
                })?;
                Ok(watch.read())
            }
            Clock::Gpu => self.time_gpu(work),
        }
    }

    fn queue<'scope, 'env>(
        &'env self,
        scope: &'scope Scope<'scope, 'env>,
    ) -> TimedQueue<'scope, 'env> {
        TimedQueue { queue: scope.queue(&self.stream), scope }
    }

    fn time_gpu<'env>(
        &'env self,
        work: impl for<'scope> FnOnce(TimedQueue<'scope, 'env>) -> Result<()>,
    ) -> Result<TimeSample> {
        let gpu = self.stream.gpu();
        let GpuClock { gate, start, end } = match self.gpu_clock.get() {
            Some(made) => made,
            None => GpuClock::new(gpu).map(|made| self.gpu_clock.get_or_init(|| made))?,
        };
        gpu.scope(|scope| {
            let queue = self.queue(scope);
            let _closed = gate.close(*queue, self.deadline)?;
            queue.record(start)?;
            work(queue)?;
            queue.record(end)
        })?;
        if gate.has_expired() {
            Ok(TimeSample::VOID)
        } else {
            end.since(start).map(TimeSample::from)
        }
    }
}

impl GpuClock {
    fn new(gpu: &Gpu) -> Result<Self> {
        let event = || gpu.event(EventFlags::empty());
        Ok(Self { gate: Gate::new(gpu)?, start: event()?, end: event()? })
    }
}

/// The wall clock, and the count of times that this thread has been made to give up its CPU.
struct CpuClock {
    preemptions: Option<libc::c_long>,
    start: Instant,
}

impl CpuClock {
    fn preemptions() -> Option<libc::c_long> {
        getrusage(UsageWho::RUSAGE_THREAD).ok().map(|usage| usage.involuntary_context_switches())
    }

    #[inline]
    fn start() -> Self {
        Self { preemptions: Self::preemptions(), start: Instant::now() }
    }

    #[inline]
    fn read(&self) -> TimeSample {
        TimeSample::from(self.start.elapsed()).disturbed_if(Self::preemptions() != self.preemptions)
    }
}
