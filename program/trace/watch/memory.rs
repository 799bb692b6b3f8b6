//! Reads this process's memory at addresses that came from the driver, without ever faulting.

use std::io::{self, PipeReader, PipeWriter, Read};
use std::os::fd::AsRawFd;
use std::path::PathBuf;

use super::hooks::Stepper;
use super::target::Target;

/// The smallest page of any machine.
const PAGE: u64 = 4096;

/// Has the kernel try an address first: writing it to a pipe fails where a load would crash.
/// (process_vm_readv will not do, since it refuses mappings of a device.)
pub struct ThisProcess {
    from_pipe: PipeReader,
    to_pipe: PipeWriter,
    stepper: Option<Stepper>,
}

impl ThisProcess {
    /// With no `stepper`, it guards nothing.
    pub fn new(stepper: Option<Stepper>) -> io::Result<Self> {
        io::pipe().map(|(from_pipe, to_pipe)| Self { from_pipe, to_pipe, stepper })
    }

    pub fn lift_guards(&self) {
        self.stepper.iter().for_each(|stepper| (stepper.unguard_all)());
    }

    pub fn is_readable(&self, address: u64, length: usize) -> bool {
        let Some(end) = address.checked_add(length as u64) else { return false };
        (address / PAGE..end.div_ceil(PAGE)).all(|page| self.probe((page * PAGE).max(address & !3)))
    }

    fn probe(&self, address: u64) -> bool {
        // SAFETY: the kernel checks the address, and only reads from it.
        let written = unsafe { libc::write(self.to_pipe.as_raw_fd(), address as *const _, 4) };
        written > 0 && (&self.from_pipe).read(&mut [0; 4]).is_ok()
    }
}

impl Target for ThisProcess {
    fn folder(&self) -> PathBuf {
        "/proc/self".into()
    }

    fn words(&self, address: u64, count: usize) -> Option<Vec<u32>> {
        let start = address as *const u32;
        let readable = start.is_aligned() && self.is_readable(address, count.checked_mul(4)?);
        // SAFETY: the kernel has just read each of these pages.
        readable.then(|| (0..count).map(|i| unsafe { start.add(i).read_volatile() }).collect())
    }

    unsafe fn guard(&self, page: u64) -> bool {
        // SAFETY: passed on to the caller.
        self.stepper.is_some_and(|stepper| unsafe { (stepper.guard)(page as usize) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_that_would_fault_reads_as_nothing() {
        let reader = ThisProcess::new(None).unwrap();
        let words = [1u32, 2, 3];
        assert_eq!(reader.words(words.as_ptr() as u64, 3), Some(words.to_vec()));
        assert_eq!(reader.words(words.as_ptr() as u64 + 1, 1), None);
        for address in [0, 4096, u64::MAX - 3] {
            assert_eq!(reader.words(address, 1), None);
        }

        let page = doorbell_host::page_size();
        let map = memmap2::MmapMut::map_anon(2 * page).unwrap();
        let second = map[page..].as_ptr();
        // SAFETY: the page is ours, and no reference to it is used afterwards.
        assert_eq!(unsafe { libc::mprotect(second as *mut _, page, libc::PROT_NONE) }, 0);
        assert_eq!(reader.words(second as u64 - 4, 1), Some(vec![0]));
        assert_eq!(reader.words(second as u64 - 4, 2), None);
    }
}
