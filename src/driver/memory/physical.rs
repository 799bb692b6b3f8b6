//! The memory behind reserved addresses, which processes can share.

use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};
use std::ptr;
use std::sync::Arc;

use nix::fcntl::{FcntlArg, FdFlag, fcntl};

use super::Location;
use crate::driver::call::release;
use crate::driver::{Attribute, Code, Error, Gpu, Result};
use crate::sys;

const DESCRIPTOR: sys::CUmemAllocationHandleType = sys::CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;

/// Memory that has no address until an [`AddressRange`](super::AddressRange) maps it. Each mapping keeps it alive.
#[derive(Clone, Debug)]
#[doc(alias = "CUmemGenericAllocationHandle")]
pub struct PhysicalMemory(Arc<Physical>);

#[derive(Debug)]
struct Physical {
    gpu: Gpu,
    raw: sys::CUmemGenericAllocationHandle,
    size: usize,
}

impl Gpu {
    /// `cuMemGetAllocationGranularity`: what the sizes and offsets of memory in this location must
    /// be multiples of.
    #[doc(alias = "cuMemGetAllocationGranularity")]
    pub fn granularity(&self, location: Location) -> Result<usize> {
        let (properties, mut granularity) = (self.properties(location)?, 0);
        let option = sys::CU_MEM_ALLOC_GRANULARITY_MINIMUM;
        // SAFETY: the pointers are to locals.
        unsafe {
            call!(self => cuMemGetAllocationGranularity(&mut granularity, &properties, option))
        }?;
        Ok(granularity)
    }

    /// `cuMemCreate`: `size` bytes of memory. On the host, which needs CUDA 12.2, it is pinned and
    /// only the GPU gets to map it.
    #[doc(alias = "cuMemCreate")]
    pub fn create_physical(&self, size: usize, location: Location) -> Result<PhysicalMemory> {
        self.create(size, location, sys::CU_MEM_HANDLE_TYPE_NONE)
    }

    /// [`Gpu::create_physical`] for memory that [`PhysicalMemory::export`] can give to another
    /// process. This is how to share on a Jetson before Thor, which has no `cuIpcGetMemHandle`.
    pub fn create_shareable(&self, size: usize, location: Location) -> Result<PhysicalMemory> {
        self.require_descriptors()?;
        self.create(size, location, DESCRIPTOR)
    }

    /// `cuMemImportFromShareableHandle`: memory that this or another process has exported. It stays
    /// when that process ends, and when the descriptor is closed. The descriptor does not tell its
    /// size, so send that with it: mapping it with another is an error.
    #[doc(alias = "cuMemImportFromShareableHandle")]
    pub fn import_physical(&self, descriptor: impl AsFd, size: usize) -> Result<PhysicalMemory> {
        self.require_descriptors()?;
        self.check_granular(size, Location::Device)?;
        let number = ptr::without_provenance_mut(descriptor.as_fd().as_raw_fd() as usize);
        let mut raw = 0;
        // SAFETY: the descriptor is open, and the pointer is to a local.
        unsafe { call!(self => cuMemImportFromShareableHandle(&mut raw, number, DESCRIPTOR)) }
            .map_err(|error| {
                error.advise_unless_sticky(
                    "The descriptor must come from `PhysicalMemory::export`, on a GPU that this \
                     process sees.",
                )
            })?;
        Ok(PhysicalMemory(Arc::new(Physical { gpu: self.clone(), raw, size })))
    }

    fn require_descriptors(&self) -> Result<()> {
        let attribute = Attribute::HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED;
        self.device().require(attribute, "sharing memory by a file descriptor")
    }

    fn create(
        &self,
        size: usize,
        location: Location,
        handles: sys::CUmemAllocationHandleType,
    ) -> Result<PhysicalMemory> {
        self.check_granular(size, location)?;
        let (mut properties, mut raw) = (self.properties(location)?, 0);
        properties.requestedHandleTypes = handles;
        // SAFETY: the pointers are to locals.
        unsafe { call!(self => cuMemCreate(&mut raw, size, &properties, 0)) }.map_err(|error| {
            error.allocating(size, || {
                self.free_memory_note().filter(|_| location == Location::Device)
            })
        })?;
        Ok(PhysicalMemory(Arc::new(Physical { gpu: self.clone(), raw, size })))
    }

    pub(super) fn check_granular(&self, size: usize, location: Location) -> Result<()> {
        let granularity = self.granularity(location)?;
        if size == 0 || size.checked_rem(granularity) != Some(0) {
            return Err(Error::Invalid(format!(
                "{size} bytes is not a positive multiple of the granularity, {granularity}"
            )));
        }
        Ok(())
    }

    fn properties(&self, location: Location) -> Result<sys::CUmemAllocationProp> {
        self.device()
            .require(Attribute::VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, "virtual memory management")?;
        let location = match location {
            Location::Device => self.place(),
            Location::Host if self.driver().version() < crate::driver::Version::new(12, 2) => {
                return Err(Error::NotOnDevice("host memory from cuMemCreate before CUDA 12.2"));
            }
            // The node is -1 on a machine without NUMA, where the driver wants 0.
            Location::Host => sys::CUmemLocation {
                type_: sys::CU_MEM_LOCATION_TYPE_HOST_NUMA,
                id: self.device().attribute(Attribute::HOST_NUMA_ID)?.max(0),
            },
        };
        Ok(sys::CUmemAllocationProp {
            type_: sys::CU_MEM_ALLOCATION_TYPE_PINNED,
            location,
            ..Default::default()
        })
    }

    pub(super) fn place(&self) -> sys::CUmemLocation {
        sys::CUmemLocation { type_: sys::CU_MEM_LOCATION_TYPE_DEVICE, id: self.device().as_raw() }
    }
}

impl PhysicalMemory {
    /// Its size in bytes.
    pub fn size(&self) -> usize {
        self.0.size
    }

    /// `cuMemExportToShareableHandle`: a descriptor for [`Gpu::import_physical`], to send over a
    /// Unix socket. It keeps the memory alive, and is closed by `exec`.
    ///
    /// Nothing orders one process's work with another's: wait for yours before you tell them.
    #[doc(alias = "cuMemExportToShareableHandle")]
    pub fn export(&self) -> Result<OwnedFd> {
        let mut number = -1;
        // SAFETY: the memory is alive, and the driver writes one `int`.
        unsafe {
            call!(self.0.gpu => cuMemExportToShareableHandle((&raw mut number).cast(), self.0.raw, DESCRIPTOR, 0))
        }
        .map_err(|error| match error.code() {
            Some(Code::INVALID_VALUE) => error.advise("Make it with `Gpu::create_shareable`."),
            _ => error,
        })?;
        // SAFETY: the driver has opened it for us.
        let descriptor = unsafe { OwnedFd::from_raw_fd(number) };
        let marked = fcntl(&descriptor, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC)).map_err(Into::into);
        marked.map(|_| descriptor).map_err(Error::io("keep a descriptor from other programs"))
    }

    pub(super) fn gpu(&self) -> &Gpu {
        &self.0.gpu
    }

    /// The raw handle.
    pub fn as_raw(&self) -> sys::CUmemGenericAllocationHandle {
        self.0.raw
    }

    /// Takes a raw handle over, and releases it when dropped.
    ///
    /// # Safety
    /// `raw` must be a handle to `size` bytes that nothing else releases, and that no Rust
    /// reference points into.
    pub unsafe fn from_raw(gpu: &Gpu, raw: sys::CUmemGenericAllocationHandle, size: usize) -> Self {
        Self(Arc::new(Physical { gpu: gpu.clone(), raw, size }))
    }
}

impl Drop for Physical {
    fn drop(&mut self) {
        // SAFETY: each mapping holds a count, so none is left.
        release(|| unsafe { call!(self.gpu => cuMemRelease(self.raw)) });
    }
}
