//! Handing memory over to work that outlasts the call, for pipelines that never drain.

use std::mem::{self, ManuallyDrop};

use bytemuck::Pod;

use super::stream::Settled;
use super::{
    DeviceBuffer, Error, Event, EventFlags, Lend, Pinned, Queue, Rejected, Result, Stream,
};

/// Owns what some queued work uses, with an event recorded after that work.
///
/// Dropping it waits. Forgetting it leaks what it owns, and so does a wait that fails with the work
/// possibly still running.
#[must_use = "dropping a ticket waits for its work"]
pub struct Ticket<H> {
    stream: Stream,
    /// `None` until it is recorded, so that a failure before then waits for the whole stream.
    fence: Option<Event>,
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
        let mut ticket = Ticket { stream: self.clone(), fence: None, held: None };
        let held = ticket.held.insert(ManuallyDrop::new(held));
        // SAFETY: the work can name only what the ticket holds, until it has waited.
        let queue = unsafe { Queue::new(self) };
        match work(queue, held).and_then(|()| self.record_fence()) {
            Ok(fence) => {
                ticket.fence = Some(fence);
                Ok(ticket)
            }
            Err(error) => {
                Err(Rejected::new(error, ticket.redeem().unwrap_or_else(Rejected::into_inner)))
            }
        }
    }

    fn record_fence(&self) -> Result<Event> {
        // Checked before the lock, which a forked child may have inherited locked.
        self.gpu().driver().process.check()?;
        let spare = self.spare_fences().pop();
        let fence = spare.map_or_else(|| self.gpu().event(EventFlags::NO_TIMING), Ok)?;
        // SAFETY: a record names no memory.
        unsafe { Queue::new(self) }.record(&fence)?;
        Ok(fence)
    }
}

impl<H> Ticket<H> {
    /// `cuEventSynchronize`: waits for this work alone, and gives back what it owns.
    pub fn wait(mut self) -> Result<H, Rejected<H>> {
        Ok(self.redeem()?.expect("only `wait` and `drop` empty a ticket"))
    }

    /// `cuEventQuery`: whether [`Ticket::wait`] would return at once.
    pub fn is_done(&self) -> Result<bool> {
        let cpu_work = self.held.as_ref().and_then(|held| held.cpu_work.as_ref());
        Ok(self.fence.as_ref().map_or(Ok(true), Event::is_done)?
            && cpu_work.is_none_or(|work| work.is_done()))
    }

    /// Queues a wait for this work in another stream.
    #[doc(alias = "cuStreamWaitEvent")]
    pub fn precede(&self, queue: Queue<'_>) -> Result<()> {
        self.fence.as_ref().map_or(Ok(()), |fence| queue.wait_for(fence))
    }

    fn redeem(&mut self) -> Result<Option<H>, Rejected<H>> {
        let Some(held) = self.held.take() else { return Ok(None) };
        let settled = match self.fence.take() {
            None => self.stream.settle(),
            Some(fence) => match fence.wait() {
                Ok(()) => {
                    self.stream.spare_fences().push(fence);
                    Settled::Quiet(Ok(()))
                }
                Err(error) => self.stream.settle_after(error),
            },
        };
        match settled {
            Settled::Quiet(result) => {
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
