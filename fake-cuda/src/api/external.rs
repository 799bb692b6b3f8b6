//! Memory from outside: descriptors and EGLImages.
//!
//! An opaque descriptor is one that the fake exported, and is closed even if it is refused. Any file
//! stands for a dma-buf. Too large a size shows only at the mapping.
//!
//! An `EGLImageKHR` points to the `CUeglFrame` that describes it, whose planes are the caller's memory;
//! those after the first have half its rows.

use std::fs::File;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

use doorbell_sys::*;

use super::vmm::exported;
use crate::memory::Kind;
use crate::state::{Object, require, valid};

fn planes(frame: &CUeglFrame) -> impl Iterator<Item = (u64, usize)> {
    let size = (frame.pitch * frame.height) as usize;
    let count = if frame.frameType == CU_EGL_FRAME_TYPE_PITCH { frame.planeCount } else { 0 };
    let starts = unsafe { frame.frame.pPitch }.into_iter().take(count as usize);
    starts.zip([size, size / 2, size / 2]).map(|(start, size)| (start as u64, size))
}

exports! {
    fn cuImportExternalMemory(state, import: *mut CUexternalMemory, what: *const CUDA_EXTERNAL_MEMORY_HANDLE_DESC) {
        let CUDA_EXTERNAL_MEMORY_HANDLE_DESC { type_, handle, size, flags, .. } = *what;
        state.device()?;
        let file = match type_ {
            CU_EXTERNAL_MEMORY_HANDLE_TYPE_OPAQUE_FD => exported(OwnedFd::from_raw_fd(handle.fd).as_raw_fd())?,
            CU_EXTERNAL_MEMORY_HANDLE_TYPE_DMABUF_FD => {
                require(state.profile.integrated && state.profile.host_page_tables, CUDA_ERROR_NOT_SUPPORTED)?;
                valid(flags == 0)?;
                File::from(BorrowedFd::borrow_raw(handle.fd).try_clone_to_owned().or(Err(CUDA_ERROR_OPERATING_SYSTEM))?)
            }
            _ => return Err(CUDA_ERROR_INVALID_VALUE),
        };
        let size = size.min(file.metadata().or(Err(CUDA_ERROR_OPERATING_SYSTEM))?.len());
        *import = state.add(Object::External { file, size, mapped: Vec::new() })?;
    }

    fn cuExternalMemoryGetMappedBuffer(state, address: *mut CUdeviceptr, import: CUexternalMemory, part: *const CUDA_EXTERNAL_MEMORY_BUFFER_DESC) {
        let CUDA_EXTERNAL_MEMORY_BUFFER_DESC { offset, size: wanted, .. } = *part;
        state.device()?;
        let Object::External { file, size, mapped } = state.object(import)? else { return Err(CUDA_ERROR_INVALID_HANDLE) };
        valid(offset + wanted <= *size)?;
        let protection = libc::PROT_READ | libc::PROT_WRITE;
        let start = libc::mmap(std::ptr::null_mut(), wanted as usize, protection, libc::MAP_SHARED, file.as_raw_fd(), offset as i64);
        valid(start != libc::MAP_FAILED)?;
        mapped.push(start as u64);
        state.add_region(start as u64, wanted as usize, Kind::Imported, (true, true))?;
        *address = start as u64;
    }

    fn cuDestroyExternalMemory(state, import: CUexternalMemory) {
        let Object::External { mapped, .. } = state.object(import)? else { return Err(CUDA_ERROR_INVALID_HANDLE) };
        if mapped.clone().iter().any(|start| state.memory.regions.get(start).is_some_and(|region| region.kind == Kind::Imported)) {
            return state.violation("external memory is destroyed while it is mapped");
        }
        state.destroy(import)?;
    }

    fn cuGraphicsEGLRegisterImage(state, resource: *mut CUgraphicsResource, image: EGLImageKHR, flags: u32) {
        require(state.profile.integrated, CUDA_ERROR_NOT_SUPPORTED)?;
        let frame = image.cast::<CUeglFrame>().as_ref().ok_or(CUDA_ERROR_INVALID_VALUE)?;
        require(!planes(frame).any(|(start, size)| state.memory.overlaps(start, size)), CUDA_ERROR_ALREADY_MAPPED)?;
        planes(frame).try_for_each(|(start, size)| state.add_region(start, size, Kind::Imported, (true, true)))?;
        *resource = state.add(Object::Image(image.expose_provenance()))?;
    }

    fn cuGraphicsResourceGetMappedEglFrame(state, frame: *mut CUeglFrame, resource: CUgraphicsResource, index: u32, level: u32) {
        let &mut Object::Image(image) = state.device().and(state.object(resource))? else { return Err(CUDA_ERROR_INVALID_HANDLE) };
        *frame = valid(index == 0 && level == 0).map(|()| *(image as *const CUeglFrame))?;
    }

    fn cuGraphicsUnregisterResource(state, resource: CUgraphicsResource) {
        let &mut Object::Image(image) = state.object(resource)? else { return Err(CUDA_ERROR_INVALID_HANDLE) };
        planes(&*(image as *const CUeglFrame)).try_for_each(|(start, _)| state.remove_region(start, |_| true).map(drop))?;
        state.destroy(resource)?;
    }
}
