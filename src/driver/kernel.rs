//! Kernels, their attributes, and how many of their blocks fit a GPU.

use super::{Attribute, Code, Error, Gpu, Grid, Handle, Module, Result};
use crate::sys;

/// The shared memory that a block may have without asking.
const DEFAULT_SHARED_BYTES: u32 = 48 << 10;

/// A `__global__` function. [`Queue::launch`](super::Queue::launch) runs it.
#[derive(Clone, Debug)]
#[doc(alias = "CUfunction")]
pub struct Kernel {
    gpu: Gpu,
    raw: Handle<sys::CUfunc_st>,
    _module: Option<Module>,
}

/// A `CUfunction_attribute`. [`KernelAttribute::from_raw`] reaches those that have no name here.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct KernelAttribute(sys::CUfunction_attribute);

#[allow(missing_docs)]
impl KernelAttribute {
    pub const MAX_THREADS_PER_BLOCK: Self = Self(sys::CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
    pub const SHARED_SIZE_BYTES: Self = Self(sys::CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES);
    pub const LOCAL_SIZE_BYTES: Self = Self(sys::CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES);
    pub const NUM_REGS: Self = Self(sys::CU_FUNC_ATTRIBUTE_NUM_REGS);
    pub const MAX_DYNAMIC_SHARED_SIZE_BYTES: Self =
        Self(sys::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
    pub const PREFERRED_SHARED_MEMORY_CARVEOUT: Self =
        Self(sys::CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT);

    /// Any of the `CU_FUNC_ATTRIBUTE_` constants.
    pub const fn from_raw(raw: sys::CUfunction_attribute) -> Self {
        Self(raw)
    }
}

impl Kernel {
    pub(super) fn new(gpu: &Gpu, raw: sys::CUfunction, module: Option<Module>) -> Self {
        Self { gpu: gpu.clone(), raw: Handle(raw), _module: module }
    }

    /// `cuFuncGetAttribute`: one attribute's value.
    #[doc(alias = "cuFuncGetAttribute")]
    pub fn attribute(&self, attribute: KernelAttribute) -> Result<i32> {
        let mut value = 0;
        // SAFETY: the kernel is alive, and the pointer is to a local.
        unsafe { call!(self.gpu => cuFuncGetAttribute(&mut value, attribute.0, self.as_raw())) }?;
        Ok(value)
    }

    /// `cuFuncSetAttribute`: sets one, for this kernel's clones too.
    #[doc(alias = "cuFuncSetAttribute")]
    pub fn set_attribute(&self, attribute: KernelAttribute, value: i32) -> Result<()> {
        // SAFETY: the kernel is alive.
        unsafe { call!(self.gpu => cuFuncSetAttribute(self.as_raw(), attribute.0, value)) }
    }

    /// Lets its launches have this much dynamic shared memory, which they must ask for past 48 KiB.
    pub fn allow_shared(&self, bytes: u32) -> Result<()> {
        let attribute = KernelAttribute::MAX_DYNAMIC_SHARED_SIZE_BYTES;
        match self.set_attribute(attribute, bytes.try_into().unwrap_or(i32::MAX)) {
            Err(error) if error.code() == Some(Code::INVALID_VALUE) => {
                let most =
                    self.gpu.device().attribute(Attribute::MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?;
                let own = self.attribute(KernelAttribute::SHARED_SIZE_BYTES)?;
                Err(error.about(format!("{bytes} bytes of shared memory")).advise(format!(
                    "A block of this device can have {most}, and the kernel declares {own} itself."
                )))
            }
            other => other,
        }
    }

    /// `cuOccupancyMaxActiveBlocksPerMultiprocessor`: how many blocks like `grid`'s the whole GPU
    /// runs at once, which is the most that a cooperative launch can have.
    #[doc(alias = "cuOccupancyMaxActiveBlocksPerMultiprocessor")]
    pub fn resident_blocks(&self, grid: Grid) -> Result<u32> {
        let threads = grid.threads.into_iter().fold(1, u32::saturating_mul);
        let (threads, mut each) = (threads.try_into().unwrap_or(i32::MAX), 0);
        // SAFETY: the kernel is alive, and the pointer is to a local.
        unsafe {
            call!(self.gpu => cuOccupancyMaxActiveBlocksPerMultiprocessor(&mut each, self.as_raw(), threads, grid.shared_bytes as usize))
        }?;
        Ok((each * self.gpu.device().attribute(Attribute::MULTIPROCESSOR_COUNT)?) as u32)
    }

    /// Adds to a failed launch's error what the driver's code does not say.
    #[cold]
    pub(super) fn explain_refusal(&self, grid: Grid, error: Error) -> Error {
        let lacks = |attribute| matches!(self.gpu.device().has(attribute), Ok(false));
        let is_too_much = || {
            let allowed = self.attribute(KernelAttribute::MAX_DYNAMIC_SHARED_SIZE_BYTES);
            allowed.is_ok_and(|allowed| i64::from(grid.shared_bytes) > allowed.into())
        };
        if grid.cluster.is_some() && lacks(Attribute::CLUSTER_LAUNCH) {
            Error::NotOnDevice("clusters of blocks")
        } else if grid.cooperative && lacks(Attribute::COOPERATIVE_LAUNCH) {
            Error::NotOnDevice("cooperative launches")
        } else if error.code() == Some(Code::INVALID_VALUE) && is_too_much() {
            error.advise(format!(
                "A block has {DEFAULT_SHARED_BYTES} bytes of shared memory in all, unless it is \
                 allowed more. Call `kernel.allow_shared({})` first.",
                grid.shared_bytes
            ))
        } else {
            error
        }
    }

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
        Self::new(gpu, raw, None)
    }
}
