//! Events: fences in a stream, which the CPU or another stream can wait for.

use std::time::Duration;

use super::call::release;
use super::error::is_done;
use super::{Error, Gpu, Handle, Result};
use crate::sys;

bitflags::bitflags! {
    /// What an event records, and how it is waited for.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct EventFlags: u32 {
        /// [`Event::wait`] sleeps until an interrupt, where it would spin.
        #[doc(alias = "CU_EVENT_BLOCKING_SYNC")]
        const SLEEP = sys::CU_EVENT_BLOCKING_SYNC;
        /// It takes no timestamp, which makes it cheaper.
        #[doc(alias = "CU_EVENT_DISABLE_TIMING")]
        const NO_TIMING = sys::CU_EVENT_DISABLE_TIMING;
    }
}

/// An event. [`Queue::record`](super::Queue::record) puts it in a stream.
#[derive(Debug)]
#[doc(alias = "CUevent")]
pub struct Event {
    gpu: Gpu,
    raw: Handle<sys::CUevent_st>,
}

impl Gpu {
    /// `cuEventCreate`: an event. Until it is recorded it counts as done.
    #[doc(alias = "cuEventCreate")]
    pub fn event(&self, flags: EventFlags) -> Result<Event> {
        let mut raw = Handle::null();
        // SAFETY: the pointer is to a local.
        unsafe { call!(self => cuEventCreate(&mut raw.0, flags.bits())) }?;
        Ok(Event { gpu: self.clone(), raw })
    }
}

impl Event {
    /// `cuEventSynchronize`: waits for the work that came before it.
    #[doc(alias = "cuEventSynchronize")]
    #[inline]
    pub fn wait(&self) -> Result<()> {
        // SAFETY: the event lives as long as `self`.
        unsafe { call!(self.gpu => cuEventSynchronize(self.raw.0)) }
    }

    /// `cuEventQuery`: whether that work has finished.
    #[doc(alias = "cuEventQuery")]
    #[inline]
    pub fn is_done(&self) -> Result<bool> {
        // SAFETY: the event lives as long as `self`.
        is_done(unsafe { call!(self.gpu => cuEventQuery(self.raw.0)) })
    }

    /// `cuEventElapsedTime`: the GPU's time from `start` to this event. Both must be done, and
    /// `start` must not be the later one.
    #[doc(alias = "cuEventElapsedTime")]
    pub fn since(&self, start: &Event) -> Result<Duration> {
        self.gpu.check_owns(&start.gpu, "event")?;
        let mut ms = 0.0;
        // SAFETY: both events are alive, and the pointer is to a local.
        unsafe { call!(self.gpu => cuEventElapsedTime(&mut ms, start.raw.0, self.raw.0)) }?;
        Duration::try_from_secs_f64(f64::from(ms) / 1e3)
            .map_err(|_| Error::Invalid(format!("the start event came {} ms after the end", -ms)))
    }

    /// The GPU that it belongs to.
    pub fn gpu(&self) -> &Gpu {
        &self.gpu
    }

    /// The raw handle.
    #[inline]
    pub fn as_raw(&self) -> sys::CUevent {
        self.raw.0
    }

    /// Takes a raw event over, and destroys it when dropped.
    ///
    /// # Safety
    /// `raw` must be an event of `gpu`'s context that nothing else destroys or records in a capture.
    pub unsafe fn from_raw(gpu: &Gpu, raw: sys::CUevent) -> Self {
        Self { gpu: gpu.clone(), raw: Handle(raw) }
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: the event is ours. The driver keeps what pending work still needs of it.
        release(|| unsafe { call!(self.gpu => cuEventDestroy_v2(self.raw.0)) });
    }
}
