//! Ordering a stream with other streams and with the CPU.

use super::Queue;
use crate::driver::{Event, Result, Signal};
use crate::sys;

/// What [`Queue::wait_value`] waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Until {
    /// The word has counted up to this value. The comparison allows for wrapping.
    AtLeast(u32),
    /// The word has this value.
    Equal(u32),
    /// The word has any of these bits.
    AnyBits(u32),
}

impl<'q> Queue<'q> {
    /// `cuEventRecord`: marks this point in the stream.
    #[doc(alias = "cuEventRecord")]
    #[inline]
    pub fn record(self, event: &Event) -> Result<()> {
        self.refuse_capture(
            "use `Capture::order`, or `Queue::timestamp`: an event cannot be recorded",
        )?;
        self.gpu.check_owns(event.gpu(), "event")?;
        // SAFETY: both are alive, and the event may be destroyed while it is pending.
        unsafe { call!(self.gpu => cuEventRecord(event.as_raw(), self.raw)) }
    }

    /// [`Queue::record`] that a graph can hold too, from CUDA 11.1. Each replay then records the
    /// event anew, so that [`Event::since`] times a part of the graph.
    #[doc(alias = "cuEventRecordWithFlags")]
    pub fn timestamp(self, event: &'q Event) -> Result<()> {
        if !self.capturing {
            return self.record(event);
        }
        self.gpu.check_owns(event.gpu(), "event")?;
        // SAFETY: the event is borrowed for `'q`. With this flag it does not join the capture.
        unsafe {
            call!(self.gpu => cuEventRecordWithFlags(event.as_raw(), self.raw, sys::CU_EVENT_RECORD_EXTERNAL))
        }
    }

    /// Waits for what has been queued so far.
    pub(crate) fn drain(self) -> Result<()> {
        // SAFETY: the stream outlives the queue.
        unsafe { call!(self.gpu => cuStreamSynchronize(self.raw)) }
    }

    /// `cuStreamWaitEvent`: makes later work wait, on the GPU, for the event's latest record. The
    /// event may be of another GPU.
    #[doc(alias = "cuStreamWaitEvent")]
    #[inline]
    pub fn wait_for(self, event: &Event) -> Result<()> {
        self.refuse_capture("use `Capture::order`: an event cannot be waited for")?;
        // SAFETY: both are alive, and the event may be destroyed while it is pending.
        unsafe { call!(self.gpu => cuStreamWaitEvent(self.raw, event.as_raw(), 0)) }
    }

    /// `cuStreamWriteValue32`: stores to a signal once earlier work has finished.
    #[doc(alias = "cuStreamWriteValue32")]
    #[inline]
    pub fn write_value(self, signal: &'q Signal, value: u32) -> Result<()> {
        let address = signal.address_on(self.gpu)?;
        // SAFETY: the word is borrowed for `'q`, and the CPU reads it only atomically.
        unsafe {
            match self.gpu.driver().api().cuStreamWriteValue32_v2.get() {
                Ok(_) => call!(self.gpu => cuStreamWriteValue32_v2(self.raw, address, value, 0)),
                Err(_) => call!(self.gpu => cuStreamWriteValue32(self.raw, address, value, 0)),
            }
        }
    }

    /// `cuStreamWaitValue32`: holds later work until a signal meets a condition.
    ///
    /// # Safety
    /// The wait has no deadline. The condition must come true on every path, panics included, and
    /// not by work that is queued later: streams can share a hardware channel, so that work may be
    /// stuck behind this wait.
    #[doc(alias = "cuStreamWaitValue32")]
    #[inline]
    pub unsafe fn wait_value(self, signal: &'q Signal, until: Until) -> Result<()> {
        let address = signal.address_on(self.gpu)?;
        let (value, flags) = match until {
            Until::AtLeast(value) => (value, sys::CU_STREAM_WAIT_VALUE_GEQ),
            Until::Equal(value) => (value, sys::CU_STREAM_WAIT_VALUE_EQ),
            Until::AnyBits(value) => (value, sys::CU_STREAM_WAIT_VALUE_AND),
        };
        // SAFETY: the word is borrowed for `'q`.
        unsafe {
            match self.gpu.driver().api().cuStreamWaitValue32_v2.get() {
                Ok(_) => call!(self.gpu => cuStreamWaitValue32_v2(self.raw, address, value, flags)),
                Err(_) => call!(self.gpu => cuStreamWaitValue32(self.raw, address, value, flags)),
            }
        }
    }
}
