//! Lending memory to the GPU for a scope, as `std::thread::scope` lends it to threads.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::ptr;

use bytemuck::Pod;
use smallvec::SmallVec;

use super::memory::Attachment;
use super::{DeviceSlice, Error, Gpu, Managed, Queue, Result, Stream};

/// Hands out queues whose work may borrow anything that outlives the scope: see [`Gpu::scope`].
#[derive(Debug)]
pub struct Scope<'scope, 'env: 'scope> {
    loans: Loans,
    // Invariant, so that neither lifetime can be shortened to let a shorter borrow in.
    scope: PhantomData<&'scope mut &'scope ()>,
    env: PhantomData<&'env mut &'env ()>,
}

/// What must be waited for and taken back. These are `&'scope` references, kept as pointers
/// because a value with a destructor cannot hold references as long as its own borrow.
#[derive(Debug, Default)]
struct Loans {
    streams: RefCell<SmallVec<[*const Stream; 16]>>,
    managed: RefCell<SmallVec<[*const Attachment; 4]>>,
}

impl Gpu {
    /// Runs `work`, then waits for every stream that it used, however it ends.
    ///
    /// If a wait fails and there is no proof that the work has finished or the context has died,
    /// the process aborts: returning would hand back memory that DMA may still reach.
    ///
    /// ```
    /// # fn main() -> doorbell::Result<()> {
    /// # fake_cuda::stand_in(env!("OUT_DIR"));
    /// let gpu = doorbell::Gpu::open(0)?;
    /// let (stream, on_gpu) = (gpu.stream()?, gpu.alloc::<f32>(3)?);
    /// let (input, mut output) = (gpu.pinned_from(&[1.0, 2.0, 3.0])?, gpu.pinned(3)?);
    /// gpu.scope(|s| {
    ///     let q = s.queue(&stream);
    ///     q.upload(&input, &on_gpu)?;
    ///     q.download(&on_gpu, &mut output)
    /// })?;
    /// assert_eq!(output[..], input[..]);
    /// # Ok(()) }
    /// ```
    pub fn scope<'env, T>(
        &self,
        work: impl for<'scope> FnOnce(&'scope Scope<'scope, 'env>) -> Result<T>,
    ) -> Result<T> {
        self.try_scope(work)
    }

    /// [`Gpu::scope`] for work that fails with an error type of your own.
    pub fn try_scope<'env, T, E: From<Error>>(
        &self,
        work: impl for<'scope> FnOnce(&'scope Scope<'scope, 'env>) -> Result<T, E>,
    ) -> Result<T, E> {
        // On a thread with no context, set ours once and spare each call from doing it.
        let _current = self.current()?.is_null().then(|| self.make_current()).transpose()?;
        let scope = Scope { loans: Loans::default(), scope: PhantomData, env: PhantomData };
        let result = work(&scope);
        let ended = scope.loans.end();
        result.and_then(|value| Ok(ended.map(|()| value)?))
    }
}

impl<'scope> Scope<'scope, '_> {
    /// A queue into `stream`, which the scope will wait for. The stream may be of any GPU.
    #[inline]
    pub fn queue(&'scope self, stream: &'scope Stream) -> Queue<'scope> {
        let mut streams = self.loans.streams.borrow_mut();
        if !streams.contains(&ptr::from_ref(stream)) {
            streams.push(stream);
        }
        // SAFETY: the scope waits for this stream before `'scope` ends.
        unsafe { Queue::new(stream) }
    }

    /// Lends managed memory to the GPU until the scope ends. The result serves wherever device
    /// memory does.
    pub fn managed<T: Pod>(
        &'scope self,
        memory: &'scope mut Managed<T>,
    ) -> Result<DeviceSlice<'scope, T>> {
        let (slice, attachment) = memory.for_device();
        if let Some(attachment) = attachment {
            self.loans.managed.borrow_mut().push(attachment);
            attachment.to_device()?;
        }
        Ok(slice)
    }
}

impl Loans {
    /// Waits for all the streams, even after one has failed, and reports the first failure.
    fn end(&self) -> Result<()> {
        let mut result = Ok(());
        for stream in self.streams.borrow_mut().drain(..) {
            // SAFETY: it is borrowed for `'scope`, which lasts until `Gpu::scope` returns.
            result = result.and(unsafe { &*stream }.settle_or_abort());
        }
        for attachment in self.managed.borrow_mut().drain(..) {
            // SAFETY: as above.
            result = result.and(unsafe { &*attachment }.to_host());
        }
        result
    }
}

/// Finds something left to do only when the closure has panicked.
impl Drop for Loans {
    fn drop(&mut self) {
        let _ = self.end();
    }
}
