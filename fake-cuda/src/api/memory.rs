//! Allocating, pinning and freeing.

use std::ffi::c_void;

use doorbell_sys::*;

use super::device::handle;
use crate::memory::{Kind, Region};
use crate::profile::DEVICE_MEMORY;
use crate::state::{CURRENT, Outcome, State, require, valid};
use crate::work::Action;

impl State {
    fn managed_range(&mut self, address: u64, size: usize) -> Outcome<Vec<usize>> {
        self.device()?;
        require(self.profile.concurrent_managed, CUDA_ERROR_INVALID_DEVICE)?;
        valid(
            self.memory
                .find(address)
                .is_some_and(|(_, region)| matches!(region.kind, Kind::Managed { .. })),
        )?;
        self.device_range(address, size, false).map(|(_, uses)| uses)
    }
}

unbound_exports! {
    fn cuMemAllocHost_v2(state, start: *mut *mut c_void, size: usize) {
        *start = state.allocate(size, Kind::Pinned)? as *mut c_void;
    }

    fn cuMemGetAddressRange_v2(state, start: *mut CUdeviceptr, size: *mut usize, address: CUdeviceptr) {
        let found = state.memory.find(address).ok_or(CUDA_ERROR_NOT_FOUND)?;
        (*start, *size) = (found.0, found.1.size);
    }
}

exports! {
    fn cuMemGetInfo_v2(state, free: *mut usize, total: *mut usize) {
        (*free, *total) = state.device().map(|device| (state.memory.free_bytes(device), DEVICE_MEMORY))?;
    }

    fn cuMemAlloc_v2(state, address: *mut CUdeviceptr, size: usize) {
        *address = state.allocate(size, Kind::Device)?;
    }

    fn cuMemFree_v2(state, address: CUdeviceptr) {
        state.free(address, |region| matches!(region.kind, Kind::Device | Kind::Managed { .. } | Kind::Imported))?;
    }

    fn cuMemAllocAsync(state, address: *mut CUdeviceptr, size: usize, stream: CUstream) {
        *address = state.stream(stream).and_then(|_| state.allocate(size, Kind::Pooled))?;
    }

    fn cuMemFreeAsync(state, address: CUdeviceptr, stream: CUstream) {
        let live = state.streams.get(&stream.addr()).is_some_and(|stream| !stream.destroyed);
        if !live && stream.addr() > 1 {
            return state.violation("memory is freed on a stream that is not live");
        }
        state.free(address, |region| region.kind == Kind::Pooled)?;
    }

    fn cuMemHostAlloc(state, start: *mut *mut c_void, size: usize, flags: u32) {
        valid(flags < 8)?;
        *start = state.allocate(size, Kind::Pinned)? as *mut c_void;
    }

    fn cuMemFreeHost(state, start: *mut c_void) {
        state.free(start as u64, |region| region.kind == Kind::Pinned)?;
    }

    fn cuMemHostRegister_v2(state, start: *mut c_void, size: usize, flags: u32) {
        require(state.profile.register, CUDA_ERROR_NOT_SUPPORTED)?;
        state.check_room(size, true)?;
        valid(state.memory.find(start as u64).is_none_or(|(_, region)| region.kind != Kind::Pinned))?;
        require(!state.memory.overlaps(start as u64, size), CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED)?;
        let (writable, pages) = (flags & CU_MEMHOSTREGISTER_READ_ONLY == 0, |start: u64, size: usize| (start / 4096, (start + size as u64 - 1) / 4096));
        let (first, last) = pages(start as u64, size);
        let mut other_kind = state.memory.regions.iter().filter(|(_, region)| region.kind == Kind::Registered && region.writable != writable);
        valid(!other_kind.any(|(&start, region)| pages(start, region.size).0 <= last && first <= pages(start, region.size).1))?;
        state.add_region(start as u64, size, Kind::Registered, (true, writable))?;
    }

    fn cuMemHostUnregister(state, start: *mut c_void) {
        state.remove_region(start as u64, |region| region.kind == Kind::Registered)?;
    }

    fn cuMemHostGetDevicePointer_v2(state, address: *mut CUdeviceptr, start: *mut c_void, flags: u32) {
        state.device()?;
        let region = state.memory.find(start as u64).map(|(_, region)| region).filter(|region| region.kind.is_host());
        *address = region.ok_or(CUDA_ERROR_INVALID_VALUE)?.device_address(start as u64);
    }

    fn cuPointerGetAttributes(state, count: u32, asked: *mut CUpointer_attribute, answers: *mut *mut c_void, address: CUdeviceptr) {
        if !state.is_lenient {
            state.device()?;
        }
        let address = state.memory.behind(address).unwrap_or(address);
        let (start, region) = state.memory.find(address).unzip();
        let is_reached = |region: &&Region| CURRENT.get().is_none_or(|device| device == region.device || state.access(device, region).0);
        for index in 0..count as usize {
            let answer = *answers.add(index);
            match *asked.add(index) {
                CU_POINTER_ATTRIBUTE_MEMORY_TYPE => {
                    *answer.cast() = region.map_or(0, |r| if r.kind.is_host() { CU_MEMORYTYPE_HOST } else { CU_MEMORYTYPE_DEVICE })
                }
                CU_POINTER_ATTRIBUTE_CONTEXT => *answer.cast() = region.filter(|it| !matches!(it.kind, Kind::Pooled | Kind::Mapping)).map_or(std::ptr::null_mut(), |region| handle(region.device)),
                CU_POINTER_ATTRIBUTE_IS_MANAGED => *answer.cast() = u32::from(region.is_some_and(|it| matches!(it.kind, Kind::Managed { .. }))),
                CU_POINTER_ATTRIBUTE_DEVICE_POINTER => *answer.cast() = region.filter(is_reached).map_or(0, |region| region.device_address(address)),
                CU_POINTER_ATTRIBUTE_RANGE_START_ADDR => *answer.cast() = start.zip(region).map_or(0, |(start, region)| region.device_address(start)),
                CU_POINTER_ATTRIBUTE_RANGE_SIZE => *answer.cast() = region.map_or(0, |region| region.size),
                CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL => *answer.cast() = region.map_or(-2, |region| region.device as i32),
                _ => return Err(CUDA_ERROR_INVALID_VALUE),
            }
        }
    }

    fn cuMemAllocManaged(state, address: *mut CUdeviceptr, size: usize, flags: u32) {
        *address = state.allocate(size, Kind::Managed { with_host: flags == CU_MEM_ATTACH_HOST })?;
    }

    fn cuStreamAttachMemAsync(state, stream: CUstream, address: CUdeviceptr, size: usize, flags: u32) {
        valid(state.memory.regions.get(&address).is_some_and(|region| matches!(region.kind, Kind::Managed { .. })))?;
        state.enqueue(stream, Action::Attach { address, with_host: flags == CU_MEM_ATTACH_HOST }, Vec::new())?;
    }

    fn cuMemPrefetchAsync(state, address: CUdeviceptr, size: usize, to: CUdevice, stream: CUstream) {
        let uses = state.managed_range(address, size)?;
        state.enqueue(stream, Action::Nothing, uses)?;
    }

    fn cuMemAdvise(state, address: CUdeviceptr, size: usize, advice: CUmem_advise, device: CUdevice) {
        valid((CU_MEM_ADVISE_SET_READ_MOSTLY..=CU_MEM_ADVISE_UNSET_ACCESSED_BY).contains(&advice))?;
        state.managed_range(address, size)?;
    }
}
