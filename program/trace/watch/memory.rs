//! Reads this process's memory at addresses that came from the driver, without ever faulting.

use std::fs;
use std::io::{self, PipeReader, PipeWriter, Read};
use std::os::fd::AsRawFd;

use crate::trace::scene_log::Region;
use doorbell_decode::ring::is_doorbell_page;

/// The smallest page of any machine.
const PAGE: u64 = 4096;

/// Has the kernel try an address first: writing it to a pipe fails where a load would crash.
/// (process_vm_readv will not do, since it refuses mappings of a device.)
pub struct Reader {
    from_pipe: PipeReader,
    to_pipe: PipeWriter,
}

impl Reader {
    pub fn new() -> io::Result<Self> {
        io::pipe().map(|(from_pipe, to_pipe)| Self { from_pipe, to_pipe })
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

    /// `count` values from `address`, each by one aligned load, as a device's memory needs.
    pub fn read<T: bytemuck::Pod>(&self, address: u64, count: usize) -> Option<Vec<T>> {
        let start = address as *const T;
        let readable =
            start.is_aligned() && self.is_readable(address, count.checked_mul(size_of::<T>())?);
        // SAFETY: the kernel has just read each of these pages, and any bits are a valid `T`.
        readable.then(|| (0..count).map(|i| unsafe { start.add(i).read_volatile() }).collect())
    }

    /// [`read`](Self::read) of 32-bit words, as bytes.
    pub fn bytes(&self, address: u64, length: usize) -> Option<Vec<u8>> {
        Some(bytemuck::cast_slice(&self.read::<u32>(address, length.div_ceil(4))?).to_vec())
    }
}

/// This process's shared mappings of files in /dev, which is how the driver maps all its memory.
pub fn device_mappings() -> Vec<Region> {
    mappings(|permissions| permissions.ends_with('s'))
}

/// The mappings of the registers that hold the doorbell.
pub fn doorbell_pages() -> Vec<Region> {
    let mut pages = mappings(|permissions| permissions == "-w-s");
    pages.retain(|page| is_doorbell_page(&page.name, libc::PROT_WRITE as u32, page.length));
    pages
}

fn mappings(wanted: fn(&str) -> bool) -> Vec<Region> {
    let mapping = |line: &str| {
        let mut fields = line.split_whitespace();
        let (start, end) = fields.next()?.split_once('-')?;
        let [start, end] = [start, end].map(|address| u64::from_str_radix(address, 16).ok());
        fields.next().filter(|permissions| wanted(permissions))?;
        let name = line[line.rfind("/dev/")?..].trim_end_matches(" (deleted)").to_owned();
        Some(Region { name, start: start?, length: end?.checked_sub(start?)? })
    };
    let maps = fs::read("/proc/self/maps").unwrap_or_default();
    String::from_utf8_lossy(&maps).lines().filter_map(mapping).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_that_would_fault_reads_as_nothing() {
        let reader = Reader::new().unwrap();
        let words = [1u32, 2, 3];
        assert_eq!(reader.read::<u32>(words.as_ptr() as u64, 3), Some(words.to_vec()));
        assert_eq!(reader.read::<u32>(words.as_ptr() as u64 + 1, 1), None);
        for address in [0, 4096, u64::MAX - 3] {
            assert_eq!(reader.read::<u32>(address, 1), None);
        }

        let page = doorbell_host::page_size();
        let map = memmap2::MmapMut::map_anon(2 * page).unwrap();
        let second = map[page..].as_ptr();
        // SAFETY: the page is ours, and no reference to it is used afterwards.
        assert_eq!(unsafe { libc::mprotect(second as *mut _, page, libc::PROT_NONE) }, 0);
        assert_eq!(reader.read::<u32>(second as u64 - 4, 1), Some(vec![0]));
        assert_eq!(reader.read::<u32>(second as u64 - 4, 2), None);
    }
}
