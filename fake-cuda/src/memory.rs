//! The fake's address space. Device memory is host memory that only the fake touches.

use std::collections::BTreeMap;
use std::fs::File;

use doorbell_sys::*;

use crate::profile::DEVICE_MEMORY;
use crate::state::{Outcome, State, require, valid};

/// Set in the device's address of memory that it does not see at the host's.
const ALIAS: u64 = 1 << 54;

/// A range's first byte, and the ids of the regions that it lies in.
pub type Reached = (u64, Vec<usize>);

#[derive(Default)]
pub struct Memory {
    pub regions: BTreeMap<u64, Region>,
    /// Address to size and device.
    pub reservations: BTreeMap<u64, (usize, usize)>,
    /// By handle.
    pub physical: BTreeMap<u64, Physical>,
}

pub struct Physical {
    pub file: File,
    pub size: usize,
    pub device: usize,
    pub is_shareable: bool,
}

#[derive(Clone, Debug)]
pub struct Region {
    pub id: usize,
    pub device: usize,
    pub size: usize,
    pub kind: Kind,
    pub readable: bool,
    pub writable: bool,
    /// Whether the other device may read and write a mapping.
    pub for_other: (bool, bool),
    /// The device sees it at another address than the host does.
    aliased: bool,
}

impl Region {
    /// Where the device sees one of its bytes.
    pub fn device_address(&self, address: u64) -> u64 {
        if self.aliased { address | ALIAS } else { address }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Device,
    Pooled,
    Managed { with_host: bool },
    Pinned,
    Registered,
    Mapping,
    Imported,
}

impl Kind {
    pub fn is_host(self) -> bool {
        matches!(self, Self::Pinned | Self::Registered)
    }
}

pub fn map_anonymous(size: usize, protection: i32, sharing: i32) -> Outcome<u64> {
    let flags = sharing | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
    let start = unsafe { libc::mmap(std::ptr::null_mut(), size, protection, flags, -1, 0) };
    require(start != libc::MAP_FAILED, CUDA_ERROR_OUT_OF_MEMORY).map(|()| start as u64)
}

impl Memory {
    pub fn find(&self, address: u64) -> Option<(u64, &Region)> {
        let (&start, region) = self.regions.range(..=address).next_back()?;
        (address < start + region.size as u64).then_some((start, region))
    }

    /// The byte that the device reaches at `address`, if it reaches one.
    pub fn behind(&self, address: u64) -> Option<u64> {
        let byte = address & !ALIAS;
        (self.find(byte)?.1.device_address(byte) == address).then_some(byte)
    }

    pub fn overlaps(&self, address: u64, size: usize) -> bool {
        let last = self.regions.range(..address + size as u64).next_back();
        last.is_some_and(|(start, region)| start + region.size as u64 > address)
    }

    /// The regions that a range lies in, if the GPU may use all of it. Only VMM mappings adjoin.
    pub fn span(&self, mut address: u64, size: usize, write: bool) -> Option<Vec<&Region>> {
        let (end, mut found) = (address.checked_add(size as u64)?, Vec::<&Region>::new());
        while address < end {
            let (start, region) = self.find(address)?;
            let adjoins = found
                .last()
                .is_none_or(|last| last.kind == Kind::Mapping && region.kind == Kind::Mapping);
            if !adjoins || !region.readable || (write && !region.writable) {
                return None;
            }
            found.push(region);
            address = start + region.size as u64;
        }
        Some(found)
    }

    fn reach(&self, start: u64, size: usize, write: bool) -> Option<Reached> {
        let regions = self.span(start, size, write)?;
        Some((start, regions.iter().map(|region| region.id).collect()))
    }

    pub fn pinned_bytes(&self) -> usize {
        self.regions.values().filter(|region| region.kind.is_host()).map(|region| region.size).sum()
    }

    pub fn free_bytes(&self, device: usize) -> usize {
        let regions = self
            .regions
            .values()
            .filter(|r| r.device == device && !r.kind.is_host() && r.kind != Kind::Mapping);
        let physical = self.physical.values().filter(|it| it.device == device).map(|it| it.size);
        DEVICE_MEMORY - regions.map(|region| region.size).chain(physical).sum::<usize>()
    }

    pub fn live(&self) -> impl Iterator<Item = (usize, String)> {
        (self.regions.values().map(|region| {
            (region.device, format!("{:?} memory of {} bytes", region.kind, region.size))
        }))
        .chain(self.reservations.values().map(|entry| (entry.1, "reservation".into())))
        .chain(self.physical.values().map(|entry| (entry.device, "physical memory".into())))
    }
}

impl State {
    pub fn add_region(
        &mut self,
        address: u64,
        size: usize,
        kind: Kind,
        (readable, writable): (bool, bool),
    ) -> Outcome {
        let region = Region {
            id: self.new_handle(),
            device: self.device()?,
            size,
            kind,
            readable,
            writable,
            for_other: (false, false),
            aliased: kind == Kind::Registered && !self.profile.registered_at_host_address,
        };
        self.memory.regions.insert(address, region);
        Ok(())
    }

    pub fn check_room(&mut self, size: usize, on_host: bool) -> Outcome {
        let device = self.device()?;
        valid(size > 0)?;
        let room = if on_host {
            self.profile.pin_limit - self.memory.pinned_bytes()
        } else {
            self.memory.free_bytes(device)
        };
        require(size <= room, CUDA_ERROR_OUT_OF_MEMORY)
    }

    pub fn allocate(&mut self, size: usize, kind: Kind) -> Outcome<u64> {
        self.check_room(size, kind.is_host())?;
        let is_shared = self.is_lenient && kind == Kind::Pinned;
        let sharing = if is_shared { libc::MAP_SHARED } else { libc::MAP_PRIVATE };
        let address = map_anonymous(size, libc::PROT_READ | libc::PROT_WRITE, sharing)?;
        // Nothing promises zeros.
        unsafe { std::ptr::write_bytes(address as *mut u8, 0xa5, size.min(64 << 10)) };
        self.add_region(address, size, kind, (true, true)).map(|()| address)
    }

    /// Takes a region out without waiting. The result says whether its pages may go too.
    pub fn remove_region(
        &mut self,
        address: u64,
        fits: impl Fn(&Region) -> bool,
    ) -> Outcome<Option<usize>> {
        let Some(region) = self.memory.regions.get(&address).filter(|region| fits(region)).cloned()
        else {
            return self
                .bad_address(format!("{address:#x} is freed twice, or by the wrong function"));
        };
        self.check_current(region.device)?;
        self.memory.regions.remove(&address);
        Ok(self.check_unused(region.id).then_some(region.size))
    }

    pub fn free(&mut self, address: u64, fits: impl Fn(&Region) -> bool) -> Outcome {
        if let Some(size) = self.remove_region(address, fits)? {
            unsafe { libc::munmap(address as *mut _, size) };
        }
        Ok(())
    }

    /// Where a range that queued work will use as device memory is, and the ids of its regions.
    pub fn device_range(&mut self, address: u64, size: usize, write: bool) -> Outcome<Reached> {
        let device = self.current()?;
        self.range_on(device, address, size, write)
    }

    /// The same as one device sees it.
    pub fn range_on(
        &mut self,
        device: usize,
        address: u64,
        size: usize,
        write: bool,
    ) -> Outcome<Reached> {
        let seen = (self.contexts.len() > 1 && !self.is_lenient).then(|| self.seen_by(device));
        let memory = seen.as_ref().unwrap_or(&self.memory);
        let reached = memory.behind(address).and_then(|start| memory.reach(start, size, write));
        reached.map_or_else(|| self.out_of_bounds(address, size), Ok)
    }

    /// Whether `device` may read and write a region. Peer access leaves pools and mappings out.
    pub fn access(&self, device: usize, region: &Region) -> (bool, bool) {
        let has_peer = self.contexts[device].has_peer;
        match region.kind {
            _ if region.device == device => (region.readable, region.writable),
            Kind::Device => (has_peer, has_peer),
            Kind::Pooled | Kind::Mapping | Kind::Imported => region.for_other,
            _ => (region.readable, region.writable),
        }
    }

    /// The regions, with the access that `device` has to each.
    pub fn seen_by(&self, device: usize) -> Memory {
        let mut regions = self.memory.regions.clone();
        for region in regions.values_mut() {
            (region.readable, region.writable) = self.access(device, region);
        }
        Memory { regions, ..Memory::default() }
    }

    /// The same for host memory, which may also be pageable.
    pub fn host_range(&mut self, address: u64, size: usize, write: bool) -> Outcome<Reached> {
        if self.memory.find(address).is_none() {
            return valid(address != 0).map(|()| (address, Vec::new()));
        }
        // The real driver also refuses a range that starts pinned and runs on past the end.
        valid(self.memory.span(address, size, false).is_some())?;
        self.memory
            .reach(address, size, write)
            .map_or_else(|| self.out_of_bounds(address, size), Ok)
    }

    fn out_of_bounds<T>(&mut self, address: u64, size: usize) -> Outcome<T> {
        self.bad_address(format!(
            "{size} bytes at {address:#x} are out of bounds, freed or not accessible"
        ))
    }
}
