//! Memory of another API or device, which arrives as a file descriptor.

use std::os::fd::{AsFd, AsRawFd, IntoRawFd, OwnedFd};

use super::DeviceBuffer;
use crate::driver::call::release;
use crate::driver::{Code, Error, Gpu, Handle, Result, Version};
use crate::sys;

/// What a descriptor refers to: see [`Gpu::import_external`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ExternalKind {
    /// Memory that Vulkan or [`PhysicalMemory::export`](super::PhysicalMemory::export) has exported.
    Opaque,
    /// Vulkan's memory that is dedicated to one image or buffer.
    OpaqueDedicated,
    /// A dma-buf, as V4L2 and DRM export them. NVIDIA supports it on Jetsons from Thor on.
    DmaBuf,
}

struct Import {
    gpu: Gpu,
    raw: Handle<sys::CUextMemory_st>,
    /// Zero until it is mapped.
    address: sys::CUdeviceptr,
    /// A dma-buf's. The driver takes only an opaque descriptor over.
    _descriptor: Option<OwnedFd>,
}

impl Gpu {
    /// `cuImportExternalMemory`: the `size` bytes behind a descriptor, as device memory, with no
    /// copy. The descriptor stays yours, and may be closed.
    ///
    /// Nothing orders this GPU's work with the exporter's: wait for one before the other starts.
    #[doc(alias = "cuImportExternalMemory", alias = "cuExternalMemoryGetMappedBuffer")]
    pub fn import_external(
        &self,
        descriptor: impl AsFd,
        kind: ExternalKind,
        size: usize,
    ) -> Result<DeviceBuffer<u8>> {
        const NO_DMA_BUF: Error = Error::NotOnDevice("importing a dma-buf");
        let is_dma_buf = kind == ExternalKind::DmaBuf;
        if is_dma_buf && self.driver().version() < Version::new(13, 0) {
            return Err(NO_DMA_BUF);
        }
        if size == 0 {
            return Err(Error::Invalid("the size of external memory cannot be 0".into()));
        }
        // Whatever can fail short of the driver does so before there is a copy to lose.
        let _current = self.make_current()?;
        self.driver().api().cuImportExternalMemory.get()?;
        let copy =
            descriptor.as_fd().try_clone_to_owned().map_err(Error::io("copy a descriptor"))?;
        let mut what = sys::CUDA_EXTERNAL_MEMORY_HANDLE_DESC::default();
        (what.handle.fd, what.size) = (copy.as_raw_fd(), size as u64);
        (what.type_, what.flags) = match kind {
            ExternalKind::Opaque => (sys::CU_EXTERNAL_MEMORY_HANDLE_TYPE_OPAQUE_FD, 0),
            ExternalKind::OpaqueDedicated => {
                (sys::CU_EXTERNAL_MEMORY_HANDLE_TYPE_OPAQUE_FD, sys::CUDA_EXTERNAL_MEMORY_DEDICATED)
            }
            ExternalKind::DmaBuf => (sys::CU_EXTERNAL_MEMORY_HANDLE_TYPE_DMABUF_FD, 0),
        };
        let explain = |error: Error| match error.code() {
            Some(Code::NOT_SUPPORTED) if is_dma_buf => NO_DMA_BUF,
            _ => error.about(format!("{size} bytes")).advise_unless_sticky(
                "The descriptor must be of that kind, and the size that of its memory.",
            ),
        };
        // The driver closes an opaque descriptor even when it refuses it.
        let kept = if is_dma_buf { Some(copy) } else { (copy.into_raw_fd(), None).1 };
        let mut raw = Handle::null();
        // SAFETY: the descriptor is open, and the pointers are to locals.
        unsafe { call!(self.driver(), cuImportExternalMemory(&mut raw.0, &what)) }
            .map_err(explain)?;
        let mut import = Import { gpu: self.clone(), raw, address: 0, _descriptor: kept };
        let all = sys::CUDA_EXTERNAL_MEMORY_BUFFER_DESC { size: size as u64, ..Default::default() };
        // SAFETY: the import is alive, and the pointers are to locals.
        unsafe {
            call!(self => cuExternalMemoryGetMappedBuffer(&mut import.address, import.raw.0, &all))
        }
        .map_err(explain)?;
        // SAFETY: the driver has mapped that many bytes, and only the import unmaps them.
        Ok(unsafe { DeviceBuffer::with_owner(self, import.address, size, import) })
    }
}

impl Drop for Import {
    fn drop(&mut self) {
        if self.address != 0 {
            // SAFETY: queued work would hold a borrow or a count, so none is left.
            release(|| unsafe { call!(self.gpu => cuMemFree_v2(self.address)) });
        }
        // SAFETY: it is ours, and nothing of it is mapped.
        release(|| unsafe { call!(self.gpu => cuDestroyExternalMemory(self.raw.0)) });
    }
}
