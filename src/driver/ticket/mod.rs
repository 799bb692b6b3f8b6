//! Handing memory over to work that outlasts the call, for pipelines that never drain.

mod alarm;

use std::mem::{self, ManuallyDrop};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use bytemuck::Pod;

pub(crate) use alarm::CpuWait;
pub(super) use alarm::Fences;
use alarm::{Alarm, Fence};

use super::stream::Settled;
use super::{DeviceBuffer, Error, Lend, Pinned, Queue, Rejected, Result, Stream};

/// Owns what some queued work uses, with an event recorded after that work.
///
/// It is a [`Future`] on any executor, which the driver's interrupt wakes. That costs nothing until
/// it is polled.
///
/// Dropping it waits, also when that cancels a task. Forgetting it leaks what it owns, and so does
/// a wait that fails with the work possibly still running.
#[must_use = "dropping a ticket waits for its work"]
pub struct Ticket<H> {
    stream: Stream,
    /// `None` until it is recorded, so that a failure before then waits for the whole stream.
    fence: Option<Fence>,
    /// Set by the first poll that finds it unfinished.
    alarm: Option<Arc<Alarm>>,
    /// `None` once it is given back or leaked.
    held: Option<ManuallyDrop<Held<H>>>,
}

struct Held<H> {
    place: Place<H>,
    _device: Option<DeviceBuffer<u8>>,
    cpu_work: Option<Box<dyn CpuWork>>,
}

enum Place<H> {
    Inline(H),
    /// One item, for a value whose own bytes may be in use, and so must stay put when the ticket
    /// moves. Moving a `Box` would claim that nothing else points into it.
    Heap(Vec<H>),
}

/// The part of a ticket's work that threads do. It is dropped only once the GPU has let go.
pub(crate) trait CpuWork: Send + Sync {
    fn is_done(&self) -> bool;

    /// Returns once no thread will touch what the ticket holds. `gpu` is how the GPU's part ended.
    fn wait(&self, gpu: Result<(), &Error>) -> Result<()>;

    /// [`CpuWork::wait`] for another thread, once the GPU's part has ended well.
    fn waiter(&self) -> CpuWait;

    /// Notes that the GPU's part may never end, or may end at any time.
    fn leak(&self);
}

impl<H> Place<H> {
    fn value(&mut self) -> &mut H {
        match self {
            Place::Inline(value) => value,
            Place::Heap(values) => &mut values[0],
        }
    }

    fn into_value(self) -> H {
        match self {
            Place::Inline(value) => value,
            Place::Heap(mut values) => values.remove(0),
        }
    }
}

impl Stream {
    /// Queues work on things that it takes over, and returns without waiting.
    ///
    /// ```
    /// # fn main() -> doorbell::Result<()> {
    /// # fake_cuda::stand_in(env!("OUT_DIR"));
    /// # let gpu = doorbell::Gpu::open(0)?;
    /// let buffers = (gpu.pinned_from(&[1u8; 64])?, gpu.alloc(64)?, gpu.pinned(64)?);
    /// let ticket = gpu.stream()?.submit(buffers, |q, (input, on_gpu, output)| {
    ///     q.upload(input, on_gpu)?;
    ///     q.download(on_gpu, output)
    /// })?;
    /// let (_, _, output) = ticket.wait()?;
    /// # Ok(()) }
    /// ```
    pub fn submit<H: Lend>(
        &self,
        held: H,
        work: impl for<'q> FnOnce(Queue<'q>, H::View<'q>) -> Result<()>,
    ) -> Result<Ticket<H>, Rejected<H>> {
        self.issue(held, None, work)
    }

    /// `cuMemcpyHtoDAsync`: uploads memory that it takes over.
    pub fn upload_owned<T: Pod>(
        &self,
        from: Pinned<T>,
        to: &DeviceBuffer<T>,
    ) -> Result<Ticket<Pinned<T>>, Rejected<Pinned<T>>> {
        self.issue(from, Some(to.as_bytes()), |q, from| {
            // SAFETY: the ticket holds a reference to the allocation.
            q.upload(from, unsafe { to.as_slice().outlive(q.gpu()) }?)
        })
    }

    /// `cuMemcpyDtoHAsync`: downloads into memory that it takes over.
    pub fn download_owned<T: Pod>(
        &self,
        from: &DeviceBuffer<T>,
        to: Pinned<T>,
    ) -> Result<Ticket<Pinned<T>>, Rejected<Pinned<T>>> {
        self.issue(to, Some(from.as_bytes()), |q, to| {
            // SAFETY: the ticket holds a reference to the allocation.
            q.download(unsafe { from.as_slice().outlive(q.gpu()) }?, to)
        })
    }

    fn issue<H: Lend>(
        &self,
        held: H,
        device: Option<DeviceBuffer<u8>>,
        work: impl for<'q> FnOnce(Queue<'q>, H::View<'q>) -> Result<()>,
    ) -> Result<Ticket<H>, Rejected<H>> {
        let held = Held { place: Place::Inline(held), _device: device, cpu_work: None };
        self.issue_held(held, |queue, held| work(queue, held.place.value().view()))
    }

    /// A ticket for work that threads take part in. `value` stays where `work` finds it, untouched,
    /// until the [`CpuWork`] that `work` leaves behind has been waited for.
    pub(crate) fn issue_with_cpu<H: 'static>(
        &self,
        value: H,
        device: DeviceBuffer<u8>,
        work: impl for<'q> FnOnce(Queue<'q>, &'q mut H, &mut Option<Box<dyn CpuWork>>) -> Result<()>,
    ) -> Result<Ticket<H>, Rejected<H>> {
        let held = Held { place: Place::Heap(vec![value]), _device: Some(device), cpu_work: None };
        self.issue_held(held, |queue, held| work(queue, held.place.value(), &mut held.cpu_work))
    }

    fn issue_held<H>(
        &self,
        held: Held<H>,
        work: impl for<'q> FnOnce(Queue<'q>, &'q mut Held<H>) -> Result<()>,
    ) -> Result<Ticket<H>, Rejected<H>> {
        // The ticket exists before any work does, so that a panic in `work` waits too.
        let mut ticket = Ticket { stream: self.clone(), fence: None, alarm: None, held: None };
        let held = ticket.held.insert(ManuallyDrop::new(held));
        // SAFETY: the work can name only what the ticket holds, until it has waited.
        let queue = unsafe { Queue::new(self) };
        match work(queue, held).and_then(|()| self.record_fence()) {
            Ok(fence) => {
                ticket.fence = Some(fence);
                Ok(ticket)
            }
            Err(error) => Err(ticket.reject(error)),
        }
    }
}

impl<H> Ticket<H> {
    /// `cuEventSynchronize`: waits for this work alone, and gives back what it owns.
    pub fn wait(mut self) -> Result<H, Rejected<H>> {
        self.finish(Ok(()))
    }

    /// [`Ticket::wait`] that sleeps until an interrupt, where that spins. It leaves the core to
    /// others, and returns later: `doorbell bench launch/wait` says by how much.
    pub fn wait_asleep(mut self) -> Result<H, Rejected<H>> {
        let slept = self.is_done().and_then(|is_done| match &self.fence {
            Some(fence) if !is_done => self.stream.sleep_until(fence),
            _ => Ok(()),
        });
        self.finish(slept)
    }

    /// `cuEventQuery`: whether [`Ticket::wait`] would return at once.
    pub fn is_done(&self) -> Result<bool> {
        Ok(self.fence.as_ref().map_or(Ok(true), |fence| fence.event.is_done())?
            && self.cpu_work().is_none_or(|work| work.is_done()))
    }

    /// Queues a wait for this work in another stream.
    #[doc(alias = "cuStreamWaitEvent")]
    pub fn precede(&self, queue: Queue<'_>) -> Result<()> {
        self.fence.as_ref().map_or(Ok(()), |fence| queue.wait_for(&fence.event))
    }

    fn cpu_work(&self) -> Option<&dyn CpuWork> {
        self.held.as_ref()?.cpu_work.as_deref()
    }

    /// Ready once [`Ticket::finish`] has nothing to wait for, or an error leaves no other way.
    fn poll_alarm(&mut self, waker: &Waker) -> Poll<Result<()>> {
        self.stream.gpu().driver().process.check()?;
        match (&self.alarm, &self.fence) {
            (Some(alarm), _) => alarm.poll(waker),
            (None, Some(fence)) if !self.is_done()? => {
                let cpu = self.cpu_work().map(CpuWork::waiter);
                self.alarm = Some(self.stream.set_alarm(fence, cpu, waker.clone())?);
                Poll::Pending
            }
            _ => Poll::Ready(Ok(())),
        }
    }

    fn finish(&mut self, so_far: Result<()>) -> Result<H, Rejected<H>> {
        so_far.map_err(|error| self.reject(error))?;
        Ok(self.redeem()?.expect("a ticket was used after it had given back what it owns"))
    }

    fn reject(&mut self, error: Error) -> Rejected<H> {
        Rejected::new(error, self.redeem().unwrap_or_else(Rejected::into_inner))
    }

    fn redeem(&mut self) -> Result<Option<H>, Rejected<H>> {
        let Some(held) = self.held.take() else { return Ok(None) };
        let settled = match self.fence.take() {
            None => self.stream.settle(),
            Some(fence) => match fence.event.wait() {
                Ok(()) => {
                    self.stream.keep_fence(fence);
                    Settled::Quiet(Ok(()))
                }
                Err(error) => self.stream.settle_after(error),
            },
        };
        match settled {
            Settled::Quiet(result) => {
                self.alarm.take().into_iter().for_each(|alarm| self.stream.clear_alarm(alarm));
                let cpu = held.cpu_work.as_ref().map(|work| work.wait(result.as_ref().copied()));
                let value = Some(ManuallyDrop::into_inner(held).place.into_value());
                match result.and(cpu.unwrap_or(Ok(()))) {
                    Ok(()) => Ok(value),
                    Err(error) => Err(Rejected::new(error, value)),
                }
            }
            Settled::Unknown(error) => {
                held.cpu_work.iter().for_each(|work| work.leak());
                mem::forget(self.stream.clone());
                Err(Rejected::new(error, None))
            }
        }
    }
}

/// What it owns is never pinned.
impl<H> Unpin for Ticket<H> {}

impl<H> Future for Ticket<H> {
    type Output = Result<H, Rejected<H>>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        self.poll_alarm(context.waker()).map(|so_far| self.finish(so_far))
    }
}

impl<H> Drop for Ticket<H> {
    fn drop(&mut self) {
        let _ = self.redeem();
    }
}

impl<H> std::fmt::Debug for Ticket<H> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Ticket").field("stream", &self.stream).finish_non_exhaustive()
    }
}
