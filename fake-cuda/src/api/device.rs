//! Devices and contexts.

use std::cell::RefCell;
use std::ffi::{c_char, c_int};

use doorbell_sys::*;

use crate::memory::Kind;
use crate::profile::{DEVICE_MEMORY, MULTIPROCESSORS, Profile};
use crate::state::{CONTEXT_HANDLES, CURRENT, Outcome, State, require, valid};

thread_local! {
    /// What was current before each context that this thread has created.
    static SUSPENDED: RefCell<Vec<Option<usize>>> = const { RefCell::new(Vec::new()) };
}

impl State {
    fn index(&self, device: CUdevice) -> Outcome<usize> {
        require((device as usize) < self.contexts.len(), CUDA_ERROR_INVALID_DEVICE)
            .map(|()| device as usize)
    }

    pub fn device_of(&self, context: CUcontext) -> Outcome<usize> {
        let mut live =
            (0..self.contexts.len()).filter(|&device| self.contexts[device].retained > 0);
        live.find(|&device| handle(device) == context).ok_or(CUDA_ERROR_INVALID_CONTEXT)
    }
}

pub fn handle(device: usize) -> CUcontext {
    std::ptr::from_ref(&CONTEXT_HANDLES[device]).cast_mut().cast()
}

pub unsafe fn write_text(text: &str, to: *mut c_char, room: usize) {
    let len = text.len().min(room - 1);
    unsafe {
        to.copy_from(text.as_ptr().cast(), len);
        to.add(len).write(0);
    }
}

fn attribute(profile: &Profile, attribute: CUdevice_attribute) -> Outcome<i32> {
    let since = |version, value| valid(profile.version >= version).map(|()| value);
    Ok(match attribute {
        CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT => MULTIPROCESSORS as i32,
        CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH => profile.cooperates().into(),
        CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH => since(11080, profile.has_clusters().into())?,
        CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN => profile.most_shared(),
        CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE => 1 << 20,
        CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR => profile.capability.0,
        CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR => profile.capability.1,
        CU_DEVICE_ATTRIBUTE_ASYNC_ENGINE_COUNT => profile.copy_engines,
        CU_DEVICE_ATTRIBUTE_INTEGRATED => profile.integrated.into(),
        CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY
        | CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY
        | CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING => 1,
        CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED => profile.register.into(),
        CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM => {
            (profile.register && profile.registered_at_host_address).into()
        }
        CU_DEVICE_ATTRIBUTE_HOST_NATIVE_ATOMIC_SUPPORTED => profile.host_atomics.into(),
        CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS => profile.concurrent_managed.into(),
        CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS
        | CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES => {
            profile.host_page_tables.into()
        }
        CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED
        | CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED => profile.vmm.into(),
        CU_DEVICE_ATTRIBUTE_READ_ONLY_HOST_REGISTER_SUPPORTED => {
            since(11010, (!profile.integrated).into())?
        }
        CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED => since(11020, 1)?,
        CU_DEVICE_ATTRIBUTE_HOST_NUMA_ID => since(12020, -1)?,
        1..CU_DEVICE_ATTRIBUTE_MAX => 0,
        _ => return Err(CUDA_ERROR_INVALID_VALUE),
    })
}

unbound_exports! {
    fn cuCtxGetDevice(state, device: *mut CUdevice) {
        *device = state.current()? as CUdevice;
    }

    fn cuDevicePrimaryCtxReset_v2(state, device: CUdevice) {
        let device = state.index(device)?;
        state.kill(device, CUDA_ERROR_CONTEXT_IS_DESTROYED);
        state.contexts[device].dead = None;
        state.streams.retain(|&key, stream| stream.device != device || key == device);
        state.objects.retain(|_, object| object.0 != device);
        state.memory.regions.retain(|&start, region| {
            let ends = region.device == device && !matches!(region.kind, Kind::Mapping | Kind::Pooled);
            if ends && region.kind != Kind::Registered {
                libc::munmap(start as _, region.size);
            }
            !ends
        });
    }
}

exports! {
    fn cuInit(state, flags: u32) {
        valid(flags == 0)?;
        require(state.profile.devices > 0, CUDA_ERROR_NO_DEVICE)?;
        state.initialised = true;
    }

    fn cuDriverGetVersion(state, version: *mut c_int) {
        *version = state.profile.version as c_int;
    }

    fn cuDeviceGetCount(state, count: *mut c_int) {
        *count = state.profile.devices as c_int;
    }

    fn cuDeviceGet(state, device: *mut CUdevice, ordinal: c_int) {
        *device = state.index(ordinal)? as CUdevice;
    }

    fn cuDeviceGetName(state, name: *mut c_char, room: c_int, device: CUdevice) {
        state.index(device)?;
        write_text(&format!("fake {} GPU", state.profile.name), name, room as usize);
    }

    fn cuDeviceGetPCIBusId(state, id: *mut c_char, room: c_int, device: CUdevice) {
        let on_pci = !state.profile.integrated || state.profile.host_page_tables;
        let bus = if on_pci { 0xfa + state.index(device)? } else { 0 };
        write_text(&format!("0000:{bus:02X}:00.0"), id, room as usize);
    }

    fn cuDeviceTotalMem_v2(state, bytes: *mut usize, device: CUdevice) {
        *bytes = state.index(device).map(|_| DEVICE_MEMORY)?;
    }

    fn cuDeviceGetAttribute(state, value: *mut c_int, which: CUdevice_attribute, device: CUdevice) {
        *value = state.index(device).and(attribute(&state.profile, which))?;
    }

    fn cuDevicePrimaryCtxRetain(state, context: *mut CUcontext, device: CUdevice) {
        let device = state.index(device)?;
        state.contexts[device].retained += 1;
        *context = handle(device);
    }

    fn cuDevicePrimaryCtxGetState(state, device: CUdevice, flags: *mut u32, active: *mut c_int) {
        let device = state.index(device)?;
        (*flags, *active) = (0, (state.contexts[device].retained > 0).into());
    }

    fn cuDevicePrimaryCtxRelease(state, device: CUdevice) {
        let device = state.index(device)?;
        if state.contexts[device].retained == 0 {
            return state.violation("a context is released twice");
        }
        state.contexts[device].retained -= 1;
        if state.contexts[device].retained == 0 {
            state.contexts[device].dead = None;
            state.contexts.iter_mut().for_each(|context| context.has_peer = false);
            let leaks = state.live(Some(device));
            if !leaks.is_empty() {
                return state.violation(format!("a context ends with leaks: {}", leaks.join(", ")));
            }
        }
    }

    // Nothing can be done in such a context but to end it.
    fn cuCtxCreate_v2(state, context: *mut CUcontext, flags: u32, device: CUdevice) {
        state.index(device).and(valid(flags == 0))?;
        SUSPENDED.with_borrow_mut(|stack| stack.push(CURRENT.take()));
        *context = std::ptr::dangling_mut();
    }

    fn cuCtxDestroy_v2(state, context: CUcontext) {
        require(context == std::ptr::dangling_mut(), CUDA_ERROR_INVALID_CONTEXT)?;
        CURRENT.set(SUSPENDED.with_borrow_mut(Vec::pop).ok_or(CUDA_ERROR_INVALID_CONTEXT)?);
    }

    fn cuCtxGetCurrent(state, context: *mut CUcontext) {
        *context = CURRENT.get().map_or(std::ptr::null_mut(), handle);
    }

    fn cuCtxSetCurrent(state, context: CUcontext) {
        let device = (0..state.contexts.len()).find(|&device| handle(device) == context);
        require(device.is_some() || context.is_null(), CUDA_ERROR_INVALID_CONTEXT)?;
        CURRENT.set(device);
    }

    fn cuDeviceCanAccessPeer(state, can: *mut c_int, device: CUdevice, other: CUdevice) {
        *can = (state.index(device)? != state.index(other)?).into();
    }

    fn cuCtxEnablePeerAccess(state, other: CUcontext, flags: u32) {
        let device = valid(flags == 0).and(state.device())?;
        require(state.device_of(other)? != device, CUDA_ERROR_INVALID_CONTEXT)?;
        require(!std::mem::replace(&mut state.contexts[device].has_peer, true), CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED)?;
    }

    fn cuCtxSynchronize(state) {
        let marks = state.context_marks()?;
        state.wait(&marks)?;
    }

    fn cuCtxGetStreamPriorityRange(state, least: *mut c_int, greatest: *mut c_int) {
        (*least, *greatest) = state.device().map(|_| (0, -5))?;
    }
}
