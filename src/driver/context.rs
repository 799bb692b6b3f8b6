//! The primary context, and which context is current on a thread.

use std::marker::PhantomData;
use std::ptr;
use std::sync::Arc;

use super::call::release;
use super::graph::is_capturing;
use super::{Code, Device, Driver, Error, Event, Handle, Result};
use crate::sys;

/// A GPU's primary context: the one that PyTorch, CuPy and cudarc use too, so that they all share
/// memory and streams. Clones refer to the same context, and everything made from it keeps it alive.
#[derive(Clone, Debug)]
#[doc(alias = "CUcontext")]
pub struct Gpu(Arc<Context>);

#[derive(Debug)]
struct Context {
    device: Device,
    raw: Handle<sys::CUctx_st>,
    retained: bool,
}

impl Device {
    /// `cuDevicePrimaryCtxRetain`: opens the primary context, leaving its flags as they are.
    #[doc(alias = "cuDevicePrimaryCtxRetain")]
    pub fn open(&self) -> Result<Gpu> {
        self.driver().process.check()?;
        let mut raw = Handle::null();
        // SAFETY: the pointer is to a local.
        unsafe { call!(self.driver(), cuDevicePrimaryCtxRetain(&mut raw.0, self.as_raw())) }?;
        Ok(Gpu(Arc::new(Context { device: self.clone(), raw, retained: true })))
    }

    /// `cuDevicePrimaryCtxGetState`: whether any library in this process has the primary context
    /// open. If none has, [`Device::open`] would make it, which takes time and device memory.
    #[doc(alias = "cuDevicePrimaryCtxGetState")]
    pub fn is_open(&self) -> Result<bool> {
        self.driver().process.check()?;
        let (mut flags, mut active) = (0, 0);
        // SAFETY: the pointers are to locals.
        unsafe {
            call!(self.driver(), cuDevicePrimaryCtxGetState(self.as_raw(), &mut flags, &mut active))
        }?;
        Ok(active != 0)
    }
}

impl Gpu {
    /// Loads the driver and opens the GPU with this ordinal.
    pub fn open(ordinal: usize) -> Result<Self> {
        Driver::load()?.device(ordinal)?.open()
    }

    /// The device, for its name and attributes.
    pub fn device(&self) -> &Device {
        &self.0.device
    }

    /// The driver.
    #[inline]
    pub fn driver(&self) -> &Driver {
        self.0.device.driver()
    }

    /// `cuCtxSetCurrent`: makes this context current until the guard is dropped, which puts the
    /// previous one back. Every method does this for itself; raw calls need it.
    #[doc(alias = "cuCtxSetCurrent")]
    #[inline]
    pub fn make_current(&self) -> Result<Current<'_>> {
        let previous = self.current()?;
        if previous == self.as_raw() {
            return Ok(Current { restore: None, thread: PhantomData });
        }
        // SAFETY: the context lives as long as `self`.
        unsafe { call!(self.driver(), cuCtxSetCurrent(self.as_raw())) }?;
        Ok(Current { restore: Some((self, previous)), thread: PhantomData })
    }

    /// Makes a raw call with this context current, and turns its result into the error of `name`.
    ///
    /// ```
    /// # fn main() -> doorbell::Result<()> {
    /// # fake_cuda::stand_in(env!("OUT_DIR"));
    /// # use doorbell::{driver::Version, sys};
    /// # let gpu = doorbell::Gpu::open(0)?;
    /// type GetDevice = unsafe extern "C" fn(*mut sys::CUdevice) -> sys::CUresult;
    /// let get: GetDevice = unsafe { gpu.driver().function("cuCtxGetDevice", Version::new(11, 3)) }?;
    /// let mut device = -1;
    /// gpu.call("cuCtxGetDevice", || unsafe { get(&mut device) })?;
    /// assert_eq!(device, gpu.device().as_raw());
    /// # Ok(()) }
    /// ```
    pub fn call(&self, name: &'static str, call: impl FnOnce() -> sys::CUresult) -> Result<()> {
        let _current = self.make_current()?;
        Code::from_raw(call()).check(name)
    }

    /// The calling thread's context, whichever it is.
    #[inline]
    pub(super) fn current(&self) -> Result<sys::CUcontext> {
        self.driver().process.check()?;
        let mut current = ptr::null_mut();
        // SAFETY: the pointer is to a local.
        unsafe { call!(self.driver(), cuCtxGetCurrent(&mut current)) }?;
        Ok(current)
    }

    /// `cuCtxSynchronize`: waits for all work in the context, other libraries' too. While any
    /// thread is capturing a graph, it fails and spoils that capture.
    #[doc(alias = "cuCtxSynchronize")]
    pub fn wait(&self) -> Result<()> {
        // SAFETY: it takes no argument.
        unsafe { call!(self => cuCtxSynchronize()) }
    }

    /// Whether no stream of the context has work, other libraries' included. It asks through
    /// `event`, which would spoil a capture, so during one of ours the answer is no.
    pub(crate) fn is_idle(&self, event: &Event) -> Result<bool> {
        if is_capturing(self)? {
            return Ok(false);
        }
        // SAFETY: the context and the event are alive.
        unsafe { call!(self => cuCtxRecordEvent(self.as_raw(), event.as_raw())) }?;
        event.is_done()
    }

    /// `cuMemGetInfo`: the bytes of device memory that are free.
    #[doc(alias = "cuMemGetInfo")]
    pub fn free_memory(&self) -> Result<usize> {
        let (mut free, mut total) = (0, 0);
        // SAFETY: the pointers are to locals.
        unsafe { call!(self => cuMemGetInfo_v2(&mut free, &mut total)) }?;
        Ok(free)
    }

    /// Fails unless the `thing` of `owner` may be used on this GPU.
    #[inline]
    pub(crate) fn check_owns(&self, owner: &Gpu, thing: &'static str) -> Result<()> {
        if self == owner { Ok(()) } else { Err(Error::WrongDevice(thing)) }
    }

    /// The raw handle.
    #[inline]
    pub fn as_raw(&self) -> sys::CUcontext {
        self.0.raw.0
    }

    /// Uses a context that something else owns.
    ///
    /// # Safety
    /// `raw` must be a context on `device` that outlives the result and all that is made from it.
    pub unsafe fn borrow_raw(device: &Device, raw: sys::CUcontext) -> Self {
        Self(Arc::new(Context { device: device.clone(), raw: Handle(raw), retained: false }))
    }
}

/// Two are equal if they are the same context.
impl PartialEq for Gpu {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.as_raw() == other.as_raw()
    }
}

impl Eq for Gpu {}

impl Drop for Context {
    fn drop(&mut self) {
        let driver = self.device.driver();
        if self.retained && driver.process.check().is_ok() {
            // SAFETY: this gives up the reference that `open` took, and nothing of ours is left.
            release(|| unsafe { call!(driver, cuDevicePrimaryCtxRelease(self.device.as_raw())) });
        }
    }
}

/// Keeps a context current on this thread: see [`Gpu::make_current`].
#[derive(Debug)]
#[must_use = "the previous context comes back when this is dropped"]
pub struct Current<'a> {
    restore: Option<(&'a Gpu, sys::CUcontext)>,
    thread: PhantomData<*const ()>,
}

impl Drop for Current<'_> {
    #[inline]
    fn drop(&mut self) {
        if let Some((gpu, previous)) = self.restore {
            release(|| {
                gpu.driver().process.check()?;
                // SAFETY: `previous` was current on this thread, so it is a context or null.
                unsafe { call!(gpu.driver(), cuCtxSetCurrent(previous)) }
            });
        }
    }
}
