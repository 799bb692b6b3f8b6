//! Putting work into a stream.

mod batch;
mod copy;
mod order;
mod rect;

use std::marker::PhantomData;

pub use batch::Batch;
pub use order::Until;
pub use rect::Rect;

use super::{Error, Gpu, Result, Stream};
use crate::sys;

/// A way into one stream. Each method makes one driver call, unless host memory is pinned only in
/// part, and returns without waiting. Whatever the work uses stays borrowed for `'q`, which
/// outlasts the work.
#[derive(Clone, Copy, Debug)]
pub struct Queue<'q> {
    gpu: &'q Gpu,
    raw: sys::CUstream,
    capturing: bool,
    /// Invariant, so that `'q` cannot be shortened to let a shorter borrow in.
    borrows: PhantomData<&'q mut &'q ()>,
}

impl<'q> Queue<'q> {
    /// # Safety
    /// Whatever work is queued through it must end before the memory, kernels and graphs that it
    /// names are freed or touched. The borrows for `'q` see to that only if it ends within `'q`.
    #[inline]
    pub(crate) unsafe fn new(stream: &'q Stream) -> Self {
        Self { gpu: stream.gpu(), raw: stream.as_raw(), capturing: false, borrows: PhantomData }
    }

    /// # Safety
    /// `raw` must be a stream of `gpu` that is capturing for all of `'q`, into a graph that keeps
    /// what is borrowed for `'q`.
    pub(super) unsafe fn capturing(gpu: &'q Gpu, raw: sys::CUstream) -> Self {
        Self { gpu, raw, capturing: true, borrows: PhantomData }
    }

    #[inline]
    pub(super) fn is_capturing(self) -> bool {
        self.capturing
    }

    #[inline]
    pub(super) fn refuse_capture(self, what: &str) -> Result<()> {
        if self.capturing {
            Err(Error::Invalid(format!("{what} during a capture")))
        } else {
            Ok(())
        }
    }

    /// The stream's GPU.
    #[inline]
    pub fn gpu(self) -> &'q Gpu {
        self.gpu
    }

    /// The stream's raw handle.
    #[inline]
    pub fn as_raw(self) -> sys::CUstream {
        self.raw
    }
}
