//! Uploading from ordinary memory where it is, by registering a part at a time.
//!
//! One thread pins pages faster than it copies them. But unregistering waits for every running
//! kernel, so this is for a GPU that is idle and will stay so until the upload ends.

use std::fs;
use std::ops::Range;

use super::engine::WORKER_NAME;
use super::ticket_thread::THREAD_NAME;
use crate::driver::{Attribute, EventFlags, Gpu, Queue, Registration, Result};

pub(super) struct InPlace<'a> {
    gpu: &'a Gpu,
    source: &'a [u8],
    /// The part that is on its way, and after a failure the one that was to follow it.
    registered: Vec<Registration>,
}

impl<'a> InPlace<'a> {
    /// `None` unless it is sure not to stall. `trusts_threads` is the caller's word that no other
    /// thread will launch a kernel.
    pub(super) fn new(gpu: &'a Gpu, source: &'a [u8], trusts_threads: bool) -> Option<Self> {
        let is_safe = (trusts_threads || is_the_only_thread()) && is_idle(gpu).unwrap_or(false);
        is_safe.then(|| Self { gpu, source, registered: Vec::new() })
    }

    /// Registers the next part while `queue` moves the last, and then lets the last go. `None` if
    /// the driver refuses this memory, which can still be staged.
    pub(super) fn register(
        &mut self,
        queue: Queue<'_>,
        bytes: Range<usize>,
    ) -> Result<Option<*const u8>> {
        let part = &self.source[bytes];
        // SAFETY: the source is borrowed for as long as `self`, which holds the registration.
        match unsafe { Registration::new(self.gpu, part.as_ptr().cast(), part.len(), true) } {
            Ok(registration) => self.registered.push(registration),
            Err(error) if error.is_sticky() => return Err(error),
            Err(_) => return Ok(None),
        }
        if self.registered.len() > 1 {
            queue.drain()?;
            self.registered.remove(0).end_loan(Ok(()))?;
        }
        Ok(Some(part.as_ptr()))
    }

    /// Unregisters what is left, once the stream has been waited for.
    pub(super) fn end(self, outcome: Result<()>) -> Result<()> {
        self.registered.into_iter().fold(outcome, |outcome, part| part.end_loan(outcome))
    }
}

fn is_idle(gpu: &Gpu) -> Result<bool> {
    let (device, driver) = (gpu.device(), gpu.driver());
    if !device.registers_like_it_allocates()?
        || !device.has(Attribute::READ_ONLY_HOST_REGISTER_SUPPORTED)?
    {
        return Ok(false);
    }
    // Registered memory is mapped for every open GPU, and their kernels would be waited for too.
    for ordinal in 0..driver.device_count()? {
        let other = driver.device(ordinal)?;
        if other.as_raw() != device.as_raw() && other.is_open()? {
            return Ok(false);
        }
    }
    gpu.is_idle(&gpu.event(EventFlags::NO_TIMING)?)
}

/// Whether the process has no thread but this one, the driver's and Copier's, which launch nothing.
fn is_the_only_thread() -> bool {
    let Ok(tasks) = fs::read_dir("/proc/self/task") else { return false };
    let names = tasks.map(|task| fs::read_to_string(task?.path().join("comm")));
    let mut others =
        names.filter(|name| !name.as_ref().is_ok_and(|name| is_known(name.trim_end())));
    others.next().is_some() && others.next().is_none()
}

fn is_known(thread: &str) -> bool {
    let is_number = |text: &str| text.len() == 11 && text.bytes().all(|c| c.is_ascii_hexdigit());
    ["cuda-EvtHandlr", THREAD_NAME].contains(&thread)
        || thread.as_bytes() == WORKER_NAME.to_bytes()
        || thread.strip_prefix("cuda").is_some_and(is_number)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_program_is_not_taken_for_the_driver_by_its_name() {
        let names = ["cuda-EvtHandlr", "cuda00001400006", "cuda-demo", "cudaface", "python3"];
        assert_eq!(names.map(super::is_known), [true, true, false, false, false]);
    }
}
