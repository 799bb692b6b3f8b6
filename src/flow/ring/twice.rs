//! One piece of memory mapped twice, back to back, on the device or on the host.

use std::ffi::c_void;
use std::fs::File;
use std::io;
use std::num::NonZeroUsize;
use std::ptr::NonNull;

use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::mman::{MapFlags, MmapAdvise, ProtFlags, madvise, mmap, mmap_anonymous, munmap};
use nix::sys::resource::{Resource, getrlimit};
use nix::unistd::{SysconfVar, sysconf};

use crate::driver::{Access, DeviceBuffer, Error, Gpu, Handle, Location, Process, Result};
use doorbell_host::available_memory;
use doorbell_host::units;

/// At least `size` bytes of device memory, and then the same again.
pub fn on_device(gpu: &Gpu, size: usize) -> Result<DeviceBuffer<u8>> {
    let size = size.next_multiple_of(gpu.granularity(Location::Device)?);
    let memory = gpu.create_physical(size, Location::Device)?;
    let mut range = gpu.reserve(2 * size)?;
    range.map(0, &memory)?;
    range.map(size, &memory)?;
    range.set_access(.., Access::ReadWrite)?;
    Ok(range.into_buffer()?)
}

/// A memfd of zeros, and then the same again.
#[derive(Debug)]
pub struct OnHost {
    start: Handle<c_void>,
    /// Of one half.
    pub size: usize,
    process: Process,
}

impl OnHost {
    pub fn new(size: usize) -> Result<Self> {
        let action = format!("map a ring of {}", units::bytes(size as u64));
        Self::map(size).map_err(Error::io(action))
    }

    fn map(size: usize) -> io::Result<Self> {
        let page = sysconf(SysconfVar::PAGE_SIZE)?.unwrap_or(64 << 10) as usize;
        let size = size.next_multiple_of(page);
        // A memfd of any size can be made. It is touching the pages that would get us killed.
        if available_memory().is_some_and(|available| size as u64 > available) {
            return Err(io::ErrorKind::OutOfMemory.into());
        }
        // A memfd counts as a file, and growing one past this limit ends the process by SIGXFSZ.
        if size as u64 > getrlimit(Resource::RLIMIT_FSIZE)?.0 {
            let advice =
                "it is over the limit on a file's size. Raise `ulimit -f`, or use smaller rings.";
            return Err(io::Error::new(io::ErrorKind::FileTooLarge, advice));
        }
        let file = File::from(memfd_create(c"doorbell ring", MFdFlags::MFD_CLOEXEC)?);
        file.set_len(size as u64)?;
        let half = NonZeroUsize::new(size).ok_or(io::ErrorKind::InvalidInput)?;
        let both = half.saturating_add(size);
        // SAFETY: the kernel chooses the addresses.
        let start =
            unsafe { mmap_anonymous(None, both, ProtFlags::PROT_NONE, MapFlags::MAP_PRIVATE) }?;
        let ring = Self { start: Handle(start.as_ptr()), size, process: Process::this() };
        let access = ProtFlags::PROT_READ | ProtFlags::PROT_WRITE;
        let flags = MapFlags::MAP_SHARED | MapFlags::MAP_FIXED | MapFlags::MAP_POPULATE;
        for address in [start.addr(), start.addr().saturating_add(size)] {
            // SAFETY: it replaces half of the reservation that was just made.
            unsafe { mmap(Some(address), half, access, flags, &file, 0) }?;
        }
        // SAFETY: the range is ours, and a forked child never touches it.
        unsafe { madvise(start, both.get(), MmapAdvise::MADV_DONTFORK) }?;
        Ok(ring)
    }

    pub fn start(&self) -> *mut u8 {
        self.start.0.cast()
    }
}

impl Drop for OnHost {
    fn drop(&mut self) {
        // In a forked child the addresses are free, and may have been given to something else.
        if let (Ok(()), Some(start)) = (self.process.check(), NonNull::new(self.start.0)) {
            // SAFETY: the range is ours, and the ring that lent it out is gone.
            let _ = unsafe { munmap(start, 2 * self.size) };
        }
    }
}
