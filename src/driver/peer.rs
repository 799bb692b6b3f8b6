//! One GPU reaching another's memory.

use bytemuck::Pod;

use super::{Code, Device, DeviceBuffer, DeviceSlice, Error, Gpu, Result};
use crate::sys;

/// Proof that one GPU can use another's memory in place: see [`Gpu::peer`].
#[derive(Clone, Debug)]
pub struct Peer {
    gpu: Gpu,
    owner: Gpu,
}

impl Device {
    /// `cuDeviceCanAccessPeer`: whether this device can reach `other`'s memory directly. A device
    /// is not its own peer.
    #[doc(alias = "cuDeviceCanAccessPeer")]
    pub fn can_access(&self, other: &Device) -> Result<bool> {
        self.driver().process.check()?;
        let mut can = 0;
        // SAFETY: the pointer is to a local.
        unsafe {
            call!(self.driver(), cuDeviceCanAccessPeer(&mut can, self.as_raw(), other.as_raw()))
        }?;
        Ok(can != 0)
    }
}

impl Gpu {
    /// `cuCtxEnablePeerAccess`: lets this GPU use `owner`'s memory, and not the other way round.
    /// The access is never taken away, since other libraries in the process may rely on it too.
    #[doc(alias = "cuCtxEnablePeerAccess")]
    pub fn peer(&self, owner: &Gpu) -> Result<Peer> {
        if !self.device().can_access(owner.device())? {
            return Err(Error::NotOnDevice("direct access to that GPU's memory"));
        }
        let already = Code::from_raw(sys::CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED);
        // SAFETY: both contexts are alive.
        match unsafe { call!(self => cuCtxEnablePeerAccess(owner.as_raw(), 0)) } {
            Err(error) if error.code() != Some(already) => Err(error),
            _ => Ok(Peer { gpu: self.clone(), owner: owner.clone() }),
        }
    }
}

impl Peer {
    /// The owner's memory as memory of the other GPU, for its kernels, copies and graphs.
    pub fn slice<'a, T: Pod>(
        &'a self,
        memory: impl Into<DeviceSlice<'a, T>>,
    ) -> Result<DeviceSlice<'a, T>> {
        let memory = memory.into().on(&self.owner)?;
        let address = self.address_of(memory)?;
        // SAFETY: it is borrowed for `'a`, and the driver says that this GPU reaches it.
        Ok(unsafe { DeviceSlice::borrow_raw(&self.gpu, address, memory.len()) })
    }

    /// The same as a counted reference, which tickets and graphs can own.
    pub fn buffer<T: Pod>(&self, memory: &DeviceBuffer<T>) -> Result<DeviceBuffer<T>> {
        let address = self.slice(memory)?.as_raw();
        // SAFETY: the count keeps it allocated.
        Ok(unsafe { DeviceBuffer::with_owner(&self.gpu, address, memory.len(), memory.as_bytes()) })
    }

    fn address_of<T: Pod>(&self, memory: DeviceSlice<'_, T>) -> Result<sys::CUdeviceptr> {
        if memory.size() == 0 {
            return Ok(memory.as_raw());
        }
        // Access to a reserved range goes by mapping, so its first byte says nothing of the rest.
        let is_covered = self.owner.has_context(memory.as_raw())?;
        let found = self.gpu.pointer_attributes(memory.as_raw())?.filter(|_| is_covered);
        found.and_then(|found| found.device_address).ok_or_else(|| {
            Error::Invalid(
                "peer access does not cover this memory. Allocate it with `Gpu::alloc`, or for a \
                 reserved range use `AddressRange::set_access_for` and `slice_for`."
                    .into(),
            )
        })
    }
}
