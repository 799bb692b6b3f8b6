//! A GPU before it has a context: its name and attributes.

use std::ffi::CStr;

use super::{Driver, Error, Result};
use crate::sys;

/// A GPU that the driver sees. [`Device::open`] makes it usable.
#[derive(Clone, Debug)]
#[doc(alias = "CUdevice")]
pub struct Device {
    driver: Driver,
    raw: sys::CUdevice,
}

/// A `CUdevice_attribute`. [`Attribute::from_raw`] reaches those that have no name here.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct Attribute(sys::CUdevice_attribute);

#[allow(missing_docs)]
impl Attribute {
    pub const MULTIPROCESSOR_COUNT: Self = Self(sys::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
    pub const COMPUTE_CAPABILITY_MAJOR: Self =
        Self(sys::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
    pub const COMPUTE_CAPABILITY_MINOR: Self =
        Self(sys::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
    pub const L2_CACHE_SIZE: Self = Self(sys::CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE);
    pub const ASYNC_ENGINE_COUNT: Self = Self(sys::CU_DEVICE_ATTRIBUTE_ASYNC_ENGINE_COUNT);
    pub const INTEGRATED: Self = Self(sys::CU_DEVICE_ATTRIBUTE_INTEGRATED);
    pub const CAN_MAP_HOST_MEMORY: Self = Self(sys::CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY);
    pub const HOST_REGISTER_SUPPORTED: Self =
        Self(sys::CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED);
    pub const READ_ONLY_HOST_REGISTER_SUPPORTED: Self =
        Self(sys::CU_DEVICE_ATTRIBUTE_READ_ONLY_HOST_REGISTER_SUPPORTED);
    pub const CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM: Self =
        Self(sys::CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM);
    pub const HOST_NATIVE_ATOMIC_SUPPORTED: Self =
        Self(sys::CU_DEVICE_ATTRIBUTE_HOST_NATIVE_ATOMIC_SUPPORTED);
    pub const MANAGED_MEMORY: Self = Self(sys::CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY);
    pub const CONCURRENT_MANAGED_ACCESS: Self =
        Self(sys::CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS);
    pub const PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES: Self =
        Self(sys::CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES);
    pub const VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED: Self =
        Self(sys::CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED);
    pub const MEMORY_POOLS_SUPPORTED: Self = Self(sys::CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED);
    pub const HOST_NUMA_ID: Self = Self(sys::CU_DEVICE_ATTRIBUTE_HOST_NUMA_ID);
    pub const MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: Self =
        Self(sys::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
    pub const COOPERATIVE_LAUNCH: Self = Self(sys::CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH);
    pub const CLUSTER_LAUNCH: Self = Self(sys::CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH);
    pub const HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED: Self =
        Self(sys::CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED);

    /// Any of the `CU_DEVICE_ATTRIBUTE_` constants.
    pub const fn from_raw(raw: sys::CUdevice_attribute) -> Self {
        Self(raw)
    }
}

impl Device {
    /// `cuDeviceGetName`: the marketing name.
    #[doc(alias = "cuDeviceGetName")]
    pub fn name(&self) -> Result<String> {
        // SAFETY: the driver writes at most `len` bytes.
        self.text(|text, len| unsafe { call!(self.driver, cuDeviceGetName(text, len, self.raw)) })
    }

    /// `cuDeviceGetPCIBusId`: the address as sysfs spells it, such as `0000:01:00.0`. Jetsons
    /// before Thor are not PCI devices, and give all zeros.
    #[doc(alias = "cuDeviceGetPCIBusId")]
    pub fn pci_address(&self) -> Result<String> {
        // SAFETY: the driver writes at most `len` bytes.
        let id = self.text(|text, len| unsafe {
            call!(self.driver, cuDeviceGetPCIBusId(text, len, self.raw))
        })?;
        Ok(id.to_lowercase())
    }

    fn text(&self, fill: impl FnOnce(*mut std::ffi::c_char, i32) -> Result<()>) -> Result<String> {
        self.driver.process.check()?;
        let mut text = [0u8; 256];
        fill(text.as_mut_ptr().cast(), text.len() as i32 - 1)?;
        Ok(CStr::from_bytes_until_nul(&text).unwrap_or_default().to_string_lossy().into_owned())
    }

    /// `cuDeviceTotalMem`: the size of device memory in bytes.
    #[doc(alias = "cuDeviceTotalMem")]
    pub fn total_memory(&self) -> Result<usize> {
        self.driver.process.check()?;
        let mut bytes = 0;
        // SAFETY: the pointer is to a local.
        unsafe { call!(self.driver, cuDeviceTotalMem_v2(&mut bytes, self.raw)) }?;
        Ok(bytes)
    }

    /// `cuDeviceGetAttribute`: one attribute's value.
    #[doc(alias = "cuDeviceGetAttribute")]
    pub fn attribute(&self, attribute: Attribute) -> Result<i32> {
        self.driver.process.check()?;
        let mut value = 0;
        // SAFETY: the pointer is to a local.
        unsafe { call!(self.driver, cuDeviceGetAttribute(&mut value, attribute.0, self.raw)) }?;
        Ok(value)
    }

    /// Whether a yes-or-no attribute is set. One that the driver is too old to know is not.
    pub fn has(&self, attribute: Attribute) -> Result<bool> {
        match self.attribute(attribute) {
            Err(error) if error.code() == Some(super::Code::INVALID_VALUE) => Ok(false),
            other => other.map(|value| value != 0),
        }
    }

    /// Whether registered memory can stand in for `cuMemHostAlloc`'s. Other libraries give the GPU
    /// the host's address of any pinned memory, which faults where registered memory has another.
    pub(crate) fn registers_like_it_allocates(&self) -> Result<bool> {
        Ok(self.has(Attribute::HOST_REGISTER_SUPPORTED)?
            && self.has(Attribute::CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM)?)
    }

    pub(super) fn require(&self, attribute: Attribute, feature: &'static str) -> Result<()> {
        if self.has(attribute)? { Ok(()) } else { Err(Error::NotOnDevice(feature)) }
    }

    /// The compute capability, as major and minor.
    pub fn compute_capability(&self) -> Result<(u32, u32)> {
        let major = self.attribute(Attribute::COMPUTE_CAPABILITY_MAJOR)?;
        Ok((major as u32, self.attribute(Attribute::COMPUTE_CAPABILITY_MINOR)? as u32))
    }

    /// The driver that sees this device.
    #[inline]
    pub fn driver(&self) -> &Driver {
        &self.driver
    }

    /// The raw handle.
    pub fn as_raw(&self) -> sys::CUdevice {
        self.raw
    }

    /// Adopts a raw handle. A wrong one makes every call an error.
    pub fn from_raw(driver: &Driver, raw: sys::CUdevice) -> Self {
        Self { driver: driver.clone(), raw }
    }
}
