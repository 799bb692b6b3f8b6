//! Virtual memory management, on memfds.

use std::ffi::{c_int, c_void};
use std::fs::File;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd};

use doorbell_sys::*;

use crate::memory::{Kind, Physical, map_anonymous};
use crate::state::{Outcome, State, require, valid};

const GRANULARITY: usize = 2 << 20;

/// Another descriptor of the memory that a fake has exported as `number`.
pub fn exported(number: c_int) -> Outcome<File> {
    let name = std::fs::read_link(format!("/proc/self/fd/{number}")).unwrap_or_default();
    require(name.to_string_lossy().starts_with("/memfd:fake device memory"), CUDA_ERROR_UNKNOWN)?;
    let copy = unsafe { BorrowedFd::borrow_raw(number) }.try_clone_to_owned();
    copy.map(File::from).or(Err(CUDA_ERROR_OPERATING_SYSTEM))
}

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
        let is_shareable = (*properties).requestedHandleTypes == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
        state.memory.physical.insert(*handle, Physical { file: File::from_raw_fd(file), size, device, is_shareable });
    }

    fn cuMemExportToShareableHandle(state, number: *mut c_void, handle: u64, kind: CUmemAllocationHandleType, flags: u64) {
        state.device().and(valid(kind == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR && flags == 0))?;
        let memory = state.memory.physical.get(&handle).filter(|memory| memory.is_shareable).ok_or(CUDA_ERROR_INVALID_VALUE)?;
        *number.cast() = libc::dup(memory.file.as_raw_fd());
        require(*number.cast::<c_int>() >= 0, CUDA_ERROR_OPERATING_SYSTEM)?;
    }

    fn cuMemImportFromShareableHandle(state, handle: *mut u64, number: *mut c_void, kind: CUmemAllocationHandleType) {
        let device = valid(kind == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR).and(state.check_vmm(GRANULARITY))?;
        let file = exported(number.addr() as c_int)?;
        let size = file.metadata().or(Err(CUDA_ERROR_OPERATING_SYSTEM))?.len() as usize;
        *handle = state.new_handle() as u64;
        state.memory.physical.insert(*handle, Physical { file, size, device, is_shareable: true });
    }

    fn cuMemRelease(state, handle: u64) {
        if state.memory.physical.remove(&handle).is_none() {
            return state.violation("physical memory is released twice");
        }
    }

    fn cuMemMap(state, address: CUdeviceptr, size: usize, offset: usize, handle: u64, flags: u64) {
        state.check_vmm(size)?;
        let (base, reserved) = state.memory.reservations.range(..=address).next_back().ok_or(CUDA_ERROR_INVALID_VALUE)?;
        let Physical { file, size: whole, .. } = state.memory.physical.get(&handle).ok_or(CUDA_ERROR_INVALID_VALUE)?;
        let start = (address - base) as usize;
        valid(start.is_multiple_of(GRANULARITY) && start + size <= reserved.0)?;
        require(offset == 0 && size == *whole, CUDA_ERROR_NOT_SUPPORTED)?;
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
        let (mut at, CUmemAccessDesc { location, flags }) = (address, *access);
        require((location.id as usize) < state.contexts.len(), CUDA_ERROR_INVALID_DEVICE)?;
        let access = (flags != 0, flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
        while at < address + size as u64 {
            let region = state.memory.regions.get_mut(&at).filter(|region| region.kind == Kind::Mapping);
            let region = region.ok_or(CUDA_ERROR_INVALID_VALUE)?;
            if location.id as usize == region.device {
                (region.readable, region.writable) = access;
            } else {
                region.for_other = access;
            }
            at += region.size as u64;
        }
        valid(at == address + size as u64)?;
    }
}
