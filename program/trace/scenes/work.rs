//! Scenes that copy and wait: what goes to the GPU with no help from the kernel?

use super::{SIZE, YOUR_BUFFER, YOUR_DEVICE_BUFFER, sized};
use crate::trace::watch::Watcher;
use doorbell::driver::{DeviceBuffer, EventFlags, Gpu, Result};
use doorbell_host::units::KIB;

/// Names `source`, and makes a device buffer for it to go to.
fn destination(w: &mut Watcher, gpu: &Gpu, source: &[u8]) -> Result<DeviceBuffer<u8>> {
    let buffer = gpu.alloc(source.len())?;
    gpu.wait()?;
    w.name(YOUR_BUFFER, source.as_ptr() as u64, source.len());
    w.name(YOUR_DEVICE_BUFFER, buffer.as_raw(), source.len());
    Ok(buffer)
}

fn upload_call(size: usize) -> String {
    sized("cuMemcpyHtoDAsync", size) + ", then cuStreamSynchronize"
}

pub fn copy_pinned(w: &mut Watcher, gpu: &Gpu) -> Result<()> {
    let (stream, source) = (gpu.stream()?, gpu.pinned::<u8>(SIZE)?);
    let on_gpu = destination(w, gpu, &source)?;
    let upload = || gpu.scope(|s| s.queue(&stream).upload(&source, &on_gpu));
    w.repeat(|w| w.call(&upload_call(SIZE), upload))
}

pub fn copy_pageable(w: &mut Watcher, gpu: &Gpu) -> Result<()> {
    copy_ordinary_memory(w, gpu, SIZE)
}

pub fn copy_small(w: &mut Watcher, gpu: &Gpu) -> Result<()> {
    copy_ordinary_memory(w, gpu, KIB)
}

fn copy_ordinary_memory(w: &mut Watcher, gpu: &Gpu, size: usize) -> Result<()> {
    // A reader can spot these bytes among the command words.
    let (stream, source) = (gpu.stream()?, vec![0xab; size]);
    let on_gpu = destination(w, gpu, &source)?;
    let upload = || gpu.scope(|s| s.queue(&stream).upload_pageable(&source, &on_gpu));
    w.repeat(|w| w.call(&upload_call(size), upload))
}

/// The first stream's copy is still running when the second is told to wait for it.
pub fn event(w: &mut Watcher, gpu: &Gpu) -> Result<()> {
    let (up, down, event) = (gpu.stream()?, gpu.stream()?, gpu.event(EventFlags::NO_TIMING)?);
    let (source, mut result) = (gpu.pinned::<u8>(SIZE)?, gpu.pinned::<u8>(SIZE)?);
    let on_gpu = destination(w, gpu, &source)?;
    w.name("your second buffer", result.as_raw() as u64, SIZE);
    let call =
        "an upload and cuEventRecord, then cuStreamWaitEvent and a download in another stream";
    w.repeat(|w| {
        gpu.scope(|s| {
            let (up, down) = (s.queue(&up), s.queue(&down));
            w.call(call, || {
                up.upload(&source, &on_gpu)?;
                up.record(&event)?;
                down.wait_for(&event)?;
                down.download(&on_gpu, &mut result)
            })
        })
    })
}

pub fn wait_spin(w: &mut Watcher, gpu: &Gpu) -> Result<()> {
    wait(w, gpu, EventFlags::empty())
}

pub fn wait_sleep(w: &mut Watcher, gpu: &Gpu) -> Result<()> {
    wait(w, gpu, EventFlags::SLEEP)
}

/// The event's flag is all that differs between the two waits.
fn wait(w: &mut Watcher, gpu: &Gpu, flags: EventFlags) -> Result<()> {
    let (stream, event, source) = (gpu.stream()?, gpu.event(flags)?, gpu.pinned::<u8>(SIZE)?);
    let on_gpu = destination(w, gpu, &source)?;
    let call = sized("cuMemcpyHtoDAsync", SIZE) + ", cuEventRecord, then cuEventSynchronize";
    w.repeat(|w| {
        gpu.scope(|s| {
            let queue = s.queue(&stream);
            w.call(&call, || {
                queue.upload(&source, &on_gpu)?;
                queue.record(&event)?;
                event.wait()
            })
        })
    })
}
