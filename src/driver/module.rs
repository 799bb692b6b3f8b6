//! Modules of GPU code, and the kernels in them.

use std::ffi::{CStr, CString, c_void};
use std::ptr;
use std::sync::Arc;

use super::call::release;
use super::{Error, Gpu, Grid, Handle, Result};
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

/// A `__global__` function. [`Queue::launch`](super::Queue::launch) runs it.
#[derive(Clone, Debug)]
#[doc(alias = "CUfunction")]
pub struct Kernel {
    gpu: Gpu,
    raw: Handle<sys::CUfunc_st>,
    _module: Option<Module>,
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
        // The driver reads the headers in place, so they must be aligned.
        let mut words = vec![0u64; cubin.len().div_ceil(8)];
        let aligned = &mut bytemuck::cast_slice_mut(&mut words)[..cubin.len()];
        aligned.copy_from_slice(cubin);
        super::cubin::check(aligned).map_err(|fault| {
            Error::Invalid(format!("this is not a whole cubin (a 64-bit ELF file): {fault}"))
        })?;
        // SAFETY: everything that it points to is within it.
        unsafe { self.load_image(aligned.as_ptr().cast()) }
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
        Ok(Kernel { gpu: gpu.clone(), raw, _module: Some(self.clone()) })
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

impl Kernel {
    /// `cuOccupancyMaxPotentialBlockSize`: the smallest grid that fills the GPU, given the dynamic
    /// shared memory of each block. Fit it to the work with [`Grid::at_most`] or [`Grid::covering`].
    #[doc(alias = "cuOccupancyMaxPotentialBlockSize")]
    pub fn occupancy(&self, shared_bytes: u32) -> Result<Grid> {
        let (mut blocks, mut threads) = (0, 0);
        // SAFETY: the kernel is alive, and the pointers are to locals.
        unsafe {
            call!(self.gpu => cuOccupancyMaxPotentialBlockSize(&mut blocks, &mut threads, self.as_raw(), None, shared_bytes as usize, 0))
        }?;
        if threads == 0 {
            return Err(Error::Invalid(format!(
                "no block has room for {shared_bytes} bytes of shared memory"
            )));
        }
        Ok(Grid::new(blocks as u32, threads as u32).shared(shared_bytes))
    }

    /// The GPU that it is loaded on.
    #[inline]
    pub fn gpu(&self) -> &Gpu {
        &self.gpu
    }

    /// The raw handle.
    #[inline]
    pub fn as_raw(&self) -> sys::CUfunction {
        self.raw.0
    }

    /// Uses a kernel that another library has loaded.
    ///
    /// # Safety
    /// `raw` must be a function of `gpu`'s context whose module outlives the result and its clones.
    pub unsafe fn borrow_raw(gpu: &Gpu, raw: sys::CUfunction) -> Self {
        Self { gpu: gpu.clone(), raw: Handle(raw), _module: None }
    }
}
