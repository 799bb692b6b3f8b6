//! Pinned memory that is quick to get.
//!
//! cuMemHostAlloc has one thread zero and pin every 4 KiB page. Here several threads fault in huge
//! pages, and the driver then pins 512 times fewer.

use std::thread;

use bytemuck::Pod;

use crate::driver::{Error, Gpu, Pinned, Registration, Result, size_of_items};
use doorbell_host::units::{self, MIB};
use doorbell_host::{
    anonymous_pages, available_memory, cpus_near, keep_thread_on, page_size, usable_cpus,
};

/// Below this, the driver's own pool of small pinned blocks is quicker.
const SMALLEST: usize = 2 * MIB;
/// What one thread must have to touch, to be worth starting.
const PER_THREAD: usize = 8 * MIB;
const MOST_THREADS: usize = 16;

/// Pinned, mapped memory for `len` items, with unspecified contents: what [`Gpu::pinned`] gives, and
/// several times sooner. It is on the GPU's NUMA node.
///
/// Without huge pages it uses ordinary ones, and it is [`Gpu::pinned`] where memory cannot be
/// registered, or would then have another address on the device, as on WSL2.
pub fn pin<T: Pod>(gpu: &Gpu, len: usize) -> Result<Pinned<T>> {
    let bytes = size_of_items::<T>(len)?;
    if bytes < SMALLEST
        || align_of::<T>() > page_size()
        || !gpu.device().registers_like_it_allocates()?
    {
        return gpu.pinned(len);
    }
    // Touching more than there is would not fail: the kernel would kill some process for it.
    if let Some(available) = available_memory().filter(|&available| available < bytes as u64) {
        let [wanted, available] = [bytes as u64, available].map(units::bytes);
        return Err(Error::io(format!("pin {wanted}, with {available} available"))(
            std::io::ErrorKind::OutOfMemory.into(),
        ));
    }
    let mut pages = anonymous_pages(bytes, true).map_err(Error::io("map memory to pin"))?;
    touch(&mut pages, cpus_near(&gpu.device().pci_address()?).as_deref());
    let start = pages.as_mut_ptr();
    // SAFETY: the registration takes the pages over.
    match unsafe { Registration::new(gpu, start.cast(), bytes, false) } {
        Ok(registration) => {
            // SAFETY: the owner holds the pages, which are aligned, and nothing else refers to them.
            Ok(unsafe { Pinned::with_owner(start.cast(), len, registration.owning(pages)) })
        }
        Err(error) if error.is_unsupported() => {
            drop(pages);
            gpu.pinned(len)
        }
        Err(error) => Err(error),
    }
}

/// Faults pages in. They land on the node of the thread that does it, so those run on `cpus`.
fn touch(pages: &mut [u8], cpus: Option<&[usize]>) {
    let threads = usable_cpus().min(cpus.map_or(MOST_THREADS, <[_]>::len)).min(MOST_THREADS);
    let (share, page) = (pages.len().div_ceil(threads).next_multiple_of(PER_THREAD), page_size());
    thread::scope(|scope| {
        for part in pages.chunks_mut(share) {
            // Without this thread, registering faults the part in, only more slowly.
            let _ = thread::Builder::new().spawn_scoped(scope, move || {
                let _ = cpus.map(keep_thread_on);
                // SAFETY: a reference is valid to write.
                part.iter_mut()
                    .step_by(page)
                    .for_each(|byte| unsafe { std::ptr::write_volatile(byte, 0) });
            });
        }
    });
}
