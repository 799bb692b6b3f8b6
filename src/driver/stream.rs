//! Streams: queues of work that run in order.

use std::ops::RangeInclusive;
use std::sync::Arc;

use bytemuck::Pod;

use super::call::release;
use super::error::is_done;
use super::ticket::Fences;
use super::{DeviceSlice, Error, Gpu, Handle, Result};
use crate::sys;

bitflags::bitflags! {
    /// How a stream relates to the legacy stream. With no flag it is a blocking stream: it waits
    /// for the legacy stream, and the legacy stream waits for it.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct StreamFlags: u32 {
        /// It runs alongside the legacy stream.
        const NON_BLOCKING = sys::CU_STREAM_NON_BLOCKING;
    }
}

/// A stream. Work enters it through [`Gpu::scope`] or [`Stream::submit`]. Clones are the same
/// stream.
#[derive(Clone, Debug)]
#[doc(alias = "CUstream")]
pub struct Stream(Arc<Inner>);

#[derive(Debug)]
struct Inner {
    gpu: Gpu,
    raw: Handle<sys::CUstream_st>,
    owned: bool,
    fences: Fences,
}

impl Gpu {
    /// `cuStreamCreate`: a non-blocking stream of the default priority.
    #[doc(alias = "cuStreamCreate")]
    pub fn stream(&self) -> Result<Stream> {
        self.stream_with(StreamFlags::NON_BLOCKING, 0)
    }

    /// `cuStreamCreateWithPriority`: a stream. A lower number is more urgent, and one outside
    /// [`Gpu::stream_priorities`] is clamped.
    #[doc(alias = "cuStreamCreateWithPriority")]
    pub fn stream_with(&self, flags: StreamFlags, priority: i32) -> Result<Stream> {
        let mut raw = std::ptr::null_mut();
        // SAFETY: the pointer is to a local.
        unsafe { call!(self => cuStreamCreateWithPriority(&mut raw, flags.bits(), priority)) }?;
        Ok(Stream::new(self, raw, true))
    }

    /// The legacy default stream, which takes turns with every blocking stream.
    #[doc(alias = "CU_STREAM_LEGACY")]
    pub fn legacy_stream(&self) -> Stream {
        Stream::new(self, sys::CU_STREAM_LEGACY, false)
    }

    /// `cuCtxGetStreamPriorityRange`: the priorities, from the most urgent to the least.
    #[doc(alias = "cuCtxGetStreamPriorityRange")]
    pub fn stream_priorities(&self) -> Result<RangeInclusive<i32>> {
        let (mut least, mut greatest) = (0, 0);
        // SAFETY: the pointers are to locals.
        unsafe { call!(self => cuCtxGetStreamPriorityRange(&mut least, &mut greatest)) }?;
        Ok(greatest..=least)
    }
}

/// How a wait that must not end early ended.
pub(crate) enum Settled {
    /// Nothing is in flight: the work finished, or the context died.
    Quiet(Result<()>),
    /// The work may still be running.
    Unknown(Error),
}

impl Stream {
    fn new(gpu: &Gpu, raw: sys::CUstream, owned: bool) -> Self {
        Self(Arc::new(Inner {
            gpu: gpu.clone(),
            raw: Handle(raw),
            owned,
            fences: Fences::default(),
        }))
    }

    /// `cuStreamSynchronize`: waits for all its work. The driver spins by default; to sleep, wait
    /// on an event made with [`EventFlags::SLEEP`](super::EventFlags::SLEEP).
    #[doc(alias = "cuStreamSynchronize")]
    #[inline]
    pub fn wait(&self) -> Result<()> {
        // SAFETY: the stream lives as long as `self`.
        unsafe { call!(self.gpu() => cuStreamSynchronize(self.as_raw())) }
    }

    /// `cuStreamQuery`: whether all its work has finished.
    #[doc(alias = "cuStreamQuery")]
    pub fn is_done(&self) -> Result<bool> {
        // SAFETY: the stream lives as long as `self`.
        is_done(unsafe { call!(self.gpu() => cuStreamQuery(self.as_raw())) })
    }

    /// `cuStreamIsCapturing`: whether work that is queued in it would go into a graph. Unlike
    /// [`Stream::is_done`], asking does not spoil the capture.
    #[doc(alias = "cuStreamIsCapturing")]
    pub fn is_capturing(&self) -> Result<bool> {
        let mut status = sys::CU_STREAM_CAPTURE_STATUS_NONE;
        // SAFETY: the stream lives as long as `self`, and the pointer is to a local.
        unsafe { call!(self.gpu() => cuStreamIsCapturing(self.as_raw(), &mut status)) }?;
        Ok(status != sys::CU_STREAM_CAPTURE_STATUS_NONE)
    }

    /// `cuStreamGetPriority`: its priority.
    #[doc(alias = "cuStreamGetPriority")]
    pub fn priority(&self) -> Result<i32> {
        let mut priority = 0;
        // SAFETY: the stream lives as long as `self`, and the pointer is to a local.
        unsafe { call!(self.gpu() => cuStreamGetPriority(self.as_raw(), &mut priority)) }?;
        Ok(priority)
    }

    /// Copies from any host memory by the driver's own path, and waits.
    #[doc(alias = "cuMemcpyHtoD")]
    pub fn upload_sync<'a, T: Pod>(
        &self,
        from: &[T],
        to: impl Into<DeviceSlice<'a, T>>,
    ) -> Result<()> {
        let to = to.into();
        self.gpu().scope(|s| s.queue(self).upload_pageable(from, to))
    }

    /// Copies to any host memory by the driver's own path, and waits.
    #[doc(alias = "cuMemcpyDtoH")]
    pub fn download_sync<'a, T: Pod>(
        &self,
        from: impl Into<DeviceSlice<'a, T>>,
        to: &mut [T],
    ) -> Result<()> {
        let from = from.into();
        self.gpu().scope(|s| s.queue(self).download_pageable(from, to))
    }

    /// Waits, and if that fails, looks for other proof that nothing is in flight.
    #[inline]
    pub(crate) fn settle(&self) -> Settled {
        match self.wait() {
            Ok(()) => Settled::Quiet(Ok(())),
            Err(error) => self.settle_after(error),
        }
    }

    #[cold]
    pub(crate) fn settle_after(&self, error: Error) -> Settled {
        // A forked child has copies of the pages, which no DMA reaches.
        if error.is_sticky() || matches!(error, Error::Forked) {
            return Settled::Quiet(Err(error));
        }
        // Another library's capture can forbid waits, except on a thread in relaxed mode.
        let mut mode = sys::CU_STREAM_CAPTURE_MODE_RELAXED;
        // SAFETY: the pointer is to a local.
        let mut swap_mode =
            || unsafe { call!(self.gpu().driver(), cuThreadExchangeStreamCaptureMode(&mut mode)) };
        let swapped = swap_mode().is_ok();
        let proves = |wait: Result<()>| wait.err().is_none_or(|error| error.is_sticky());
        let quiet = proves(self.wait()) || proves(self.gpu().wait());
        if swapped {
            let _ = swap_mode();
        }
        if quiet { Settled::Quiet(Err(error)) } else { Settled::Unknown(error) }
    }

    /// [`Stream::settle`] for borrowed memory, which cannot be leaked: with no proof, it aborts.
    #[inline]
    pub(crate) fn settle_or_abort(&self) -> Result<()> {
        match self.settle() {
            Settled::Quiet(result) => result,
            Settled::Unknown(error) => abort("the GPU may still be using borrowed memory", &error),
        }
    }

    pub(super) fn fences(&self) -> &Fences {
        &self.0.fences
    }

    /// The GPU that it belongs to.
    #[inline]
    pub fn gpu(&self) -> &Gpu {
        &self.0.gpu
    }

    /// The raw handle.
    #[inline]
    pub fn as_raw(&self) -> sys::CUstream {
        self.0.raw.0
    }

    /// Takes a raw stream over, and destroys it when dropped.
    ///
    /// # Safety
    /// As for [`Stream::borrow_raw`], and nothing else may destroy it.
    pub unsafe fn from_raw(gpu: &Gpu, raw: sys::CUstream) -> Self {
        Self::new(gpu, raw, true)
    }

    /// Uses another library's stream.
    ///
    /// # Safety
    /// `raw` must be a stream of `gpu`'s context that outlives the result, its clones and its
    /// tickets, and is not capturing while they are used, except by [`Stream::is_capturing`]. The
    /// per-thread default stream must be used on one thread only.
    pub unsafe fn borrow_raw(gpu: &Gpu, raw: sys::CUstream) -> Self {
        Self::new(gpu, raw, false)
    }
}

impl Drop for Inner {
    fn drop(&mut self) {
        if self.owned {
            // SAFETY: this is the last reference to the stream.
            release(|| unsafe { call!(self.gpu => cuStreamDestroy_v2(self.raw.0)) });
        }
    }
}

/// Ends the process where going on would let safe code touch memory that is not its to touch.
#[cold]
pub(super) fn abort(danger: &str, error: &Error) -> ! {
    use std::io::Write;
    let _ = writeln!(std::io::stderr(), "doorbell: aborting, because {danger}: {error}");
    std::process::abort()
}
