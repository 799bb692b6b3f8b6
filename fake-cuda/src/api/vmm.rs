//! Virtual memory management, on memfds.

use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

use doorbell_sys::*;

use crate::memory::{Kind, map_anonymous};
use crate::state::{Outcome, State, require, valid};

const GRANULARITY: usize = 2 << 20;

impl State {
    fn check_vmm(&mut self, size: usize) -> Outcome<usize> {
        require(self.profile.vmm, CUDA_ERROR_NOT_SUPPORTED)?;
        valid(size > 0 && size.is_multiple_of(GRANULARITY)).and(self.device())
    }
}

exports! {
    fn cuMemGetAllocationGranularity(state, granularity: *mut usize, properties: *const CUmemAllocationProp, option: u32) {
        *granularity = state.check_vmm(GRANULARITY).map(|_| GRANULARITY)?;
    }

    fn cuMemAddressReserve(state, base: *mut CUdeviceptr, size: usize, alignment: usize, wanted: CUdeviceptr, flags: u64) {
        let device = state.check_vmm(size)?;
        *base = map_anonymous(size, libc::PROT_NONE, libc::MAP_PRIVATE)?;
        state.memory.reservations.insert(*base, (size, device));
    }

    fn cuMemAddressFree(state, base: CUdeviceptr, size: usize) {
        if state.memory.overlaps(base, size) || state.memory.reservations.remove(&base).is_none_or(|found| found.0 != size) {
            return state.violation("addresses are freed twice, or while they are mapped");
        }
        libc::munmap(base as *mut _, size);
    }

    fn cuMemCreate(state, handle: *mut u64, size: usize, properties: *const CUmemAllocationProp, flags: u64) {
        let device = state.check_vmm(size)?;
        state.check_room(size, false)?;
        let place = (*properties).location;
        valid(match place.type_ {
            CU_MEM_LOCATION_TYPE_DEVICE => place.id == device as i32,
            CU_MEM_LOCATION_TYPE_HOST_NUMA => place.id == 0 && state.profile.version >= 12020,
            _ => false,
        })?;
        let file = libc::memfd_create(c"fake device memory".as_ptr(), libc::MFD_CLOEXEC);
        require(file >= 0 && libc::ftruncate(file, size as i64) == 0, CUDA_ERROR_OUT_OF_MEMORY)?;
        *handle = state.new_handle() as u64;
        state.memory.physical.insert(*handle, (OwnedFd::from_raw_fd(file), size, device));
    }

    fn cuMemRelease(state, handle: u64) {
        if state.memory.physical.remove(&handle).is_none() {
            return state.violation("physical memory is released twice");
        }
    }

    fn cuMemMap(state, address: CUdeviceptr, size: usize, offset: usize, handle: u64, flags: u64) {
        state.check_vmm(size)?;
        let (base, reserved) = state.memory.reservations.range(..=address).next_back().ok_or(CUDA_ERROR_INVALID_VALUE)?;
        let (file, whole, _) = state.memory.physical.get(&handle).ok_or(CUDA_ERROR_INVALID_VALUE)?;
        let start = (address - base) as usize;
        valid(start.is_multiple_of(GRANULARITY) && start + size <= reserved.0 && offset == 0 && size == *whole)?;
        valid(!state.memory.overlaps(address, size))?;
        let (protection, flags) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_SHARED | libc::MAP_FIXED);
        require(libc::mmap(address as *mut _, size, protection, flags, file.as_raw_fd(), 0) != libc::MAP_FAILED, CUDA_ERROR_OUT_OF_MEMORY)?;
        state.add_region(address, size, Kind::Mapping, (false, false))?;
    }

    fn cuMemUnmap(state, address: CUdeviceptr, size: usize) {
        if state.remove_region(address, |region| region.kind == Kind::Mapping && region.size == size)?.is_some() {
            libc::mmap(address as *mut _, size, libc::PROT_NONE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED, -1, 0);
        }
    }

    fn cuMemSetAccess(state, address: CUdeviceptr, size: usize, access: *const CUmemAccessDesc, count: usize) {
        state.check_vmm(size)?;
        let (mut at, flags) = (address, (*access).flags);
        while at < address + size as u64 {
            let region = state.memory.regions.get_mut(&at).filter(|region| region.kind == Kind::Mapping);
            let region = region.ok_or(CUDA_ERROR_INVALID_VALUE)?;
            (region.readable, region.writable) = (flags != 0, flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
            at += region.size as u64;
        }
        valid(at == address + size as u64)?;
    }
}
