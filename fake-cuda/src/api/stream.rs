//! Streams and events.

use std::ffi::c_int;
use std::sync::{Arc, OnceLock};

use doorbell_sys::*;

use super::device::handle;
use crate::state::{Event, Object, Outcome, State, require};
use crate::work::{Action, Mark, Stream, Work};

impl State {
    fn event(&mut self, handle: CUevent) -> Outcome<&mut Event> {
        self.device()?;
        match self.object(handle)? {
            Object::Event(event) => Ok(event),
            _ => Err(CUDA_ERROR_INVALID_HANDLE),
        }
    }

    pub fn record(&mut self, event: CUevent, key: usize) -> Outcome {
        let captured = self.at(key).capture.clone();
        let recorded = captured.is_none().then(|| {
            let time = Arc::new(OnceLock::new());
            self.push(key, Work { action: Action::Stamp(time.clone()), uses: Vec::new() }, &[]);
            (vec![self.tail(key)], time)
        });
        let event = self.event(event)?;
        (event.recorded, event.captured) = (recorded, captured);
        Ok(())
    }

    fn event_marks(&mut self, handle: CUevent) -> Outcome<Vec<Mark>> {
        let event = self.event(handle)?;
        require(event.captured.is_none(), CUDA_ERROR_CAPTURED_EVENT)?;
        Ok(event.recorded.iter().flat_map(|(marks, _)| marks.clone()).collect())
    }

    /// The end of every stream of the context. Asking fails during a capture, and spoils it.
    pub fn context_marks(&mut self) -> Outcome<Vec<Mark>> {
        let device = self.device()?;
        let streams = self.streams.iter().filter(|(_, stream)| stream.device == device);
        let keys = Vec::from_iter(streams.map(|(&key, _)| key));
        keys.iter().map(|&key| self.not_capturing(key)).fold(Ok(()), Result::and)?;
        Ok(keys.into_iter().map(|key| self.tail(key)).collect())
    }

    pub fn stream_marks(&mut self, handle: CUstream) -> Outcome<Vec<Mark>> {
        let key = self.stream(handle)?;
        self.not_capturing(key).map(|()| self.tails(key))
    }

    fn write_value(&mut self, stream: CUstream, address: u64, value: u32) -> Outcome {
        let (address, uses) = self.device_range(address, 4, true)?;
        self.enqueue(
            stream,
            Action::Fill { address, pattern: value.to_ne_bytes().into(), count: 1 },
            uses,
        )
    }

    fn wait_value(&mut self, stream: CUstream, address: u64, value: u32, flags: u32) -> Outcome {
        let (address, uses) = self.device_range(address, 4, false)?;
        self.enqueue(stream, Action::WaitValue { address, value, flags }, uses)
    }
}

unbound_exports! {
    fn cuStreamGetCtx(state, stream: CUstream, context: *mut CUcontext) {
        let device = state.streams.get(&stream.addr()).filter(|_| stream.addr() > 2).map(|it| it.device);
        *context = handle(device.map_or_else(|| state.current(), Ok)?);
    }
}

exports! {
    fn cuStreamCreateWithPriority(state, stream: *mut CUstream, flags: u32, priority: c_int) {
        let (device, key) = (state.device()?, state.new_handle());
        state.streams.insert(key, Stream::new(device, flags & CU_STREAM_NON_BLOCKING == 0, priority.clamp(-5, 0)));
        *stream = key as CUstream;
    }

    fn cuStreamIsCapturing(state, stream: CUstream, status: *mut u32) {
        *status = state.stream(stream).map(|key| state.at(key).capture.is_some())?.into();
    }

    fn cuStreamGetPriority(state, stream: CUstream, priority: *mut c_int) {
        *priority = state.stream(stream).map(|key| state.at(key).priority)?;
    }

    fn cuStreamDestroy_v2(state, stream: CUstream) {
        let Some(found) = state.streams.get(&stream.addr()).filter(|found| !found.destroyed && stream.addr() > 1) else {
            return state.violation("a stream is destroyed twice");
        };
        let (device, capturing) = (found.device, found.capture.is_some());
        state.check_current(device)?;
        if capturing {
            return state.violation("a stream is destroyed during a capture");
        }
        state.at(stream.addr()).destroyed = true;
    }

    fn cuStreamQuery(state, stream: CUstream) {
        let marks = state.stream_marks(stream)?;
        state.query(&marks)?;
    }

    fn cuStreamSynchronize(state, stream: CUstream) {
        let marks = state.stream_marks(stream)?;
        state.wait(&marks)?;
    }

    fn cuStreamWaitEvent(state, stream: CUstream, event: CUevent, flags: u32) {
        let key = state.stream(stream)?;
        let Some((_, Object::Event(event))) = state.objects.get(&event.addr()) else {
            return state.violation("a stream waits for an event that is not live");
        };
        let marks = event.recorded.as_ref().map_or(Vec::new(), |(marks, _)| marks.clone());
        if let Some((origin, nodes)) = event.captured.clone() {
            let capture = state.at(key).capture.get_or_insert((origin, Vec::new()));
            require(capture.0 == origin, CUDA_ERROR_STREAM_CAPTURE_MERGE)?;
            capture.1.extend(nodes);
        } else {
            state.not_capturing(key).map_err(|_| CUDA_ERROR_STREAM_CAPTURE_ISOLATION)?;
            state.push(key, Work { action: Action::Nothing, uses: Vec::new() }, &marks);
        }
    }

    fn cuStreamWriteValue32(state, stream: CUstream, address: CUdeviceptr, value: u32, flags: u32) {
        state.write_value(stream, address, value)?;
    }

    fn cuStreamWriteValue32_v2(state, stream: CUstream, address: CUdeviceptr, value: u32, flags: u32) {
        state.write_value(stream, address, value)?;
    }

    fn cuStreamWaitValue32(state, stream: CUstream, address: CUdeviceptr, value: u32, flags: u32) {
        state.wait_value(stream, address, value, flags)?;
    }

    fn cuStreamWaitValue32_v2(state, stream: CUstream, address: CUdeviceptr, value: u32, flags: u32) {
        state.wait_value(stream, address, value, flags)?;
    }

    fn cuEventCreate(state, event: *mut CUevent, flags: u32) {
        *event = state.add(Object::Event(Event { timing: flags & CU_EVENT_DISABLE_TIMING == 0, ..Event::default() }))?;
    }

    fn cuEventDestroy_v2(state, event: CUevent) {
        state.destroy(event)?;
    }

    fn cuEventRecord(state, event: CUevent, stream: CUstream) {
        let key = state.stream(stream)?;
        state.record(event, key)?;
    }

    fn cuEventRecordWithFlags(state, event: CUevent, stream: CUstream, flags: u32) {
        let key = state.stream(stream)?;
        if flags == CU_EVENT_RECORD_DEFAULT {
            return state.record(event, key);
        }
        require(state.at(key).capture.is_some(), CUDA_ERROR_ILLEGAL_STATE).and(state.event(event))?;
        state.enqueue(stream, Action::Record(event.addr()), vec![event.addr()])?;
    }

    fn cuCtxRecordEvent(state, context: CUcontext, event: CUevent) {
        let marks = state.context_marks()?;
        let event = state.event(event)?;
        (event.recorded, event.captured) = (Some((marks, Arc::default())), None);
    }

    fn cuEventQuery(state, event: CUevent) {
        let marks = state.event_marks(event)?;
        state.query(&marks)?;
    }

    fn cuEventSynchronize(state, event: CUevent) {
        let marks = state.event_marks(event)?;
        state.wait(&marks)?;
    }

    fn cuEventElapsedTime(state, ms: *mut f32, start: CUevent, end: CUevent) {
        let mut time = |event| {
            let event = state.event(event)?;
            let (_, time) = event.recorded.as_ref().filter(|_| event.timing).ok_or(CUDA_ERROR_INVALID_HANDLE)?;
            time.get().copied().ok_or(CUDA_ERROR_NOT_READY)
        };
        let (start, end) = (time(start)?, time(end)?);
        *ms = ((end - start).as_secs_f32() - (start - end).as_secs_f32()) * 1e3;
    }
}
