//! Pinning memory that exists already, whoever owns it.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::{fmt, ptr, slice};

use bytemuck::Pod;

use super::PinnedSlice;
use super::registration::{Owning, Registration};
use crate::driver::{Gpu, Handle, Rejected, Result};

/// The items of a `Vec`, or of another owner `O`, pinned until this is dropped. It derefs to
/// [`PinnedSlice`].
pub struct Registered<T, O = Vec<T>> {
    /// One owner, which stays put and untouched, so that the items stay borrowed from it even if
    /// they are its own bytes. Moving a `Box` would claim that nothing else points into it.
    owner: Owning<Vec<O>>,
    start: Handle<u8>,
    len: usize,
    items: PhantomData<T>,
}

/// The same, pinned for the GPU to read, and never to write.
#[derive(Debug)]
pub struct RegisteredReadOnly<T, O = Vec<T>>(Registered<T, O>);

impl Gpu {
    /// `cuMemHostRegister`: pins and maps a `Vec` where it is.
    #[doc(alias = "cuMemHostRegister")]
    pub fn register<T: Pod>(&self, items: Vec<T>) -> Result<Registered<T>, Rejected<Vec<T>>> {
        self.register_owner(items)
    }

    /// [`Gpu::register`] for any owner of memory: a mapped file or camera buffer, a boxed slice, or
    /// a type of your own. It is asked for its items once, and not touched again until
    /// [`Registered::unregister`] gives it back.
    ///
    /// ```
    /// # fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # fake_cuda::stand_in(env!("OUT_DIR"));
    /// # let gpu = doorbell::Gpu::open(0)?;
    /// let frame = gpu.register_owner(memmap2::MmapMut::map_anon(1 << 20)?)?;
    /// let ticket = gpu.stream()?.submit(frame, |q, frame| q.fill(frame.mapped_mut(q.gpu())?, 7u8))?;
    /// let mapping: memmap2::MmapMut = ticket.wait()?.unregister()?;
    /// assert_eq!(mapping[..2], [7, 7]);
    /// # Ok(()) }
    /// ```
    pub fn register_owner<T: Pod, O: AsMut<[T]> + 'static>(
        &self,
        owner: O,
    ) -> Result<Registered<T, O>, Rejected<O>> {
        Registered::new(self, owner, false, |owner| ptr::from_mut(owner.as_mut()))
    }

    /// [`Gpu::register`] with `CU_MEMHOSTREGISTER_READ_ONLY`. It fails if its first or last page
    /// also holds memory that is registered for writing, and the other way round.
    pub fn register_read_only<T: Pod>(
        &self,
        items: Vec<T>,
    ) -> Result<RegisteredReadOnly<T>, Rejected<Vec<T>>> {
        self.register_owner_read_only(items)
    }

    /// [`Gpu::register_read_only`] for any owner, such as a read-only mapping or an `Arc<[T]>`.
    ///
    /// A copy from the same memory through another owner becomes DMA while it is pinned. Let it end
    /// before this is dropped, or it may fault the context.
    pub fn register_owner_read_only<T: Pod, O: AsRef<[T]> + 'static>(
        &self,
        owner: O,
    ) -> Result<RegisteredReadOnly<T, O>, Rejected<O>> {
        let find = |owner: &mut O| ptr::from_ref(O::as_ref(owner)).cast_mut();
        Registered::new(self, owner, true, find).map(RegisteredReadOnly)
    }

    /// Pins borrowed memory for as long as `work` runs.
    pub fn with_registered<T: Pod, R>(
        &self,
        items: &mut [T],
        work: impl FnOnce(&mut PinnedSlice<T>) -> Result<R>,
    ) -> Result<R> {
        // SAFETY: the borrow outlasts the registration, which `work` cannot reach to forget.
        let registration = unsafe {
            Registration::new(self, items.as_mut_ptr().cast(), size_of_val(items), false)
        }?;
        registration.end_loan(work(PinnedSlice::assume_pinned_mut(items)))
    }

    /// [`Gpu::with_registered`] for memory that may not be written, such as a mapped file.
    ///
    /// A copy from `items` through another borrow becomes DMA while it is pinned. Let it end before
    /// `work` does, or it may fault the context.
    pub fn with_registered_read_only<T: Pod, R>(
        &self,
        items: &[T],
        work: impl FnOnce(&PinnedSlice<T>) -> Result<R>,
    ) -> Result<R> {
        // SAFETY: the borrow outlasts the registration, which `work` cannot reach to forget.
        let registration =
            unsafe { Registration::new(self, items.as_ptr().cast(), size_of_val(items), true) }?;
        registration.end_loan(work(PinnedSlice::assume_pinned(items)))
    }
}

impl<T, O> Registered<T, O> {
    /// `find` borrows the items from their owner, mutably unless `read_only`.
    fn new(
        gpu: &Gpu,
        owner: O,
        read_only: bool,
        find: impl FnOnce(&mut O) -> *mut [T],
    ) -> Result<Self, Rejected<O>> {
        let mut owner = vec![owner];
        let items = find(&mut owner[0]);
        let (start, len) = (Handle(items.cast::<u8>()), items.len());
        // SAFETY: the owner is kept beside the registration, and not touched.
        match unsafe { Registration::new(gpu, start.0.cast(), len * size_of::<T>(), read_only) } {
            Ok(pinned) => Ok(Self { owner: pinned.owning(owner), start, len, items: PhantomData }),
            Err(error) => Err(Rejected::new(error, owner.pop())),
        }
    }

    /// `cuMemHostUnregister`: unpins the memory and gives its owner back. An error holds it too,
    /// unless the driver keeps it registered, in which case it is leaked.
    #[doc(alias = "cuMemHostUnregister")]
    pub fn unregister(self) -> Result<O, Rejected<O>> {
        self.owner.end(|mut owner| owner.remove(0))
    }
}

impl<T, O> RegisteredReadOnly<T, O> {
    /// `cuMemHostUnregister`: unpins the memory and gives its owner back.
    pub fn unregister(self) -> Result<O, Rejected<O>> {
        self.0.unregister()
    }
}

impl<T, O> Deref for Registered<T, O> {
    type Target = PinnedSlice<T>;

    fn deref(&self) -> &PinnedSlice<T> {
        // SAFETY: they are borrowed from the owner, and the GPU writes them only under a `&mut`.
        PinnedSlice::assume_pinned(unsafe { slice::from_raw_parts(self.start.0.cast(), self.len) })
    }
}

impl<T, O> DerefMut for Registered<T, O> {
    fn deref_mut(&mut self) -> &mut PinnedSlice<T> {
        // SAFETY: the borrow is mutable, since `RegisteredReadOnly` never calls this.
        let items = unsafe { slice::from_raw_parts_mut(self.start.0.cast(), self.len) };
        PinnedSlice::assume_pinned_mut(items)
    }
}

impl<T, O> Deref for RegisteredReadOnly<T, O> {
    type Target = PinnedSlice<T>;

    fn deref(&self) -> &PinnedSlice<T> {
        &self.0
    }
}

impl<T, O> fmt::Debug for Registered<T, O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Registered({} items at {:p})", self.len, self.start.0)
    }
}
