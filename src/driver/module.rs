//! Modules of GPU code, and the kernels and variables in them.

use std::ffi::{CStr, CString, c_void};
use std::ptr;
use std::sync::Arc;

use bytemuck::Pod;

use super::call::release;
use super::{DeviceBuffer, Error, Gpu, Handle, Kernel, Result};
use crate::sys;

/// Loaded GPU code. It is unloaded when it and all its kernels are gone.
#[derive(Clone, Debug)]
#[doc(alias = "CUmodule")]
pub struct Module(Arc<Loaded>);

#[derive(Debug)]
struct Loaded {
    gpu: Gpu,
    raw: Handle<sys::CUmod_st>,
}

pub(super) fn c_string(text: &str, what: &str) -> Result<CString> {
    CString::new(text)
        .map_err(|nul| Error::Invalid(format!("{what} has a NUL at byte {}", nul.nul_position())))
}

impl Gpu {
    /// `cuModuleLoadDataEx`: has the driver compile PTX. An error carries the compiler's log.
    #[doc(alias = "cuModuleLoadData", alias = "cuModuleLoadDataEx")]
    pub fn load_ptx(&self, ptx: &str) -> Result<Module> {
        // The driver guesses the format from the first bytes, and must not take text for a cubin.
        let ptx = c_string(ptx.trim_end_matches('\0'), "the PTX")?;
        if ptx
            .as_bytes()
            .first()
            .is_some_and(|first| !first.is_ascii_graphic() && !first.is_ascii_whitespace())
        {
            return Err(Error::Invalid("this is not PTX text".into()));
        }
        // SAFETY: it is text that ends in a NUL.
        unsafe { self.load_image(ptx.as_ptr().cast()) }
    }

    /// `cuModuleLoadDataEx`: loads machine code, as `nvcc -cubin` writes it. A file that is cut
    /// short, or has an offset, a length or an index that leads outside it, is refused.
    pub fn load_cubin(&self, cubin: &[u8]) -> Result<Module> {
        self.load_checked(cubin, "cubin (a 64-bit ELF file)", super::cubin::check)
    }

    /// `cuModuleLoadDataEx`: loads a fatbin, as `nvcc -fatbin` writes it. It holds cubins and PTX
    /// for several GPUs, of which the driver picks one. Each must lie within the file, and a cubin
    /// is checked as by [`Gpu::load_cubin`], unless it is compressed: only the driver unpacks those.
    #[doc(alias = "cuModuleLoadFatBinary")]
    pub fn load_fatbin(&self, fatbin: &[u8]) -> Result<Module> {
        self.load_checked(fatbin, "fatbin", super::fatbin::check)
    }

    fn load_checked(
        &self,
        file: &[u8],
        kind: &str,
        check: fn(&[u8]) -> Result<(), String>,
    ) -> Result<Module> {
        // The driver reads the headers in place, so they must be aligned. Zeros follow, to end text.
        let mut words = vec![0u64; file.len() / 8 + 1];
        let aligned = &mut bytemuck::cast_slice_mut(&mut words)[..file.len()];
        aligned.copy_from_slice(file);
        check(aligned)
            .map_err(|fault| Error::Invalid(format!("this is not a whole {kind}: {fault}")))?;
        // SAFETY: everything that it points to is within it.
        unsafe { self.load_image(words.as_ptr().cast()) }
    }

    /// # Safety
    /// The driver is given no length, so the image must say truly where it ends.
    unsafe fn load_image(&self, image: *const c_void) -> Result<Module> {
        let mut log = vec![0u8; 16 << 10];
        let mut options = [sys::CU_JIT_ERROR_LOG_BUFFER, sys::CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES];
        let mut values = [log.as_mut_ptr().cast(), ptr::without_provenance_mut(log.len() - 1)];
        let mut raw = Handle::null();
        // SAFETY: there are two options, and the log is longer than the size given for it.
        unsafe { call!(self => cuModuleLoadDataEx(&mut raw.0, image, 2, options.as_mut_ptr(), values.as_mut_ptr())) }
            .map_err(|error| match CStr::from_bytes_until_nul(&log).unwrap_or_default() {
                log if log.is_empty() => error,
                log => error.advise(log.to_string_lossy().trim_end()),
            })?;
        Ok(Module(Arc::new(Loaded { gpu: self.clone(), raw })))
    }
}

impl Module {
    /// `cuModuleGetFunction`: a kernel by its symbol, which is its name if it is `extern "C"`.
    #[doc(alias = "cuModuleGetFunction")]
    pub fn kernel(&self, name: &str) -> Result<Kernel> {
        let (gpu, symbol) = (&self.0.gpu, c_string(name, "the kernel's name")?);
        let mut raw = Handle::null();
        // SAFETY: the module is alive, and the name ends in a NUL.
        unsafe { call!(gpu => cuModuleGetFunction(&mut raw.0, self.as_raw(), symbol.as_ptr())) }
            .map_err(|error| error.about(format!("{name:?}")))?;
        Ok(Kernel::new(gpu, raw.0, Some(self.clone())))
    }

    /// `cuModuleGetGlobal`: a `__device__` or `__constant__` variable by its symbol, as device
    /// memory that keeps the module loaded.
    #[doc(alias = "cuModuleGetGlobal")]
    pub fn global<T: Pod>(&self, name: &str) -> Result<DeviceBuffer<T>> {
        let (gpu, symbol) = (&self.0.gpu, c_string(name, "the variable's name")?);
        let (mut address, mut bytes) = (0, 0);
        // SAFETY: the module is alive, the name ends in a NUL, and the pointers are to locals.
        unsafe {
            call!(gpu => cuModuleGetGlobal_v2(&mut address, &mut bytes, self.as_raw(), symbol.as_ptr()))
        }
        .map_err(|error| error.about(format!("{name:?}")))?;
        // SAFETY: those bytes last as long as the module.
        unsafe { DeviceBuffer::<u8>::with_owner(gpu, address, bytes, self.clone()) }.cast()
    }

    /// The raw handle.
    pub fn as_raw(&self) -> sys::CUmodule {
        self.0.raw.0
    }

    /// Takes a raw module over, and unloads it when dropped.
    ///
    /// # Safety
    /// `raw` must be a module of `gpu`'s context that nothing else unloads.
    pub unsafe fn from_raw(gpu: &Gpu, raw: sys::CUmodule) -> Self {
        Self(Arc::new(Loaded { gpu: gpu.clone(), raw: Handle(raw) }))
    }
}

impl Drop for Loaded {
    fn drop(&mut self) {
        // SAFETY: none of its kernels is left, and queued work would have borrowed one.
        release(|| unsafe { call!(self.gpu => cuModuleUnload(self.raw.0)) });
    }
}
