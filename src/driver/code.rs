//! The driver's result codes.

use std::fmt;

use super::{Error, Result};
use crate::sys;

/// A `CUresult`. Newer drivers may return values that have no name here.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[doc(alias = "CUresult")]
#[repr(transparent)]
pub struct Code(sys::CUresult);

#[allow(missing_docs)]
impl Code {
    pub const INVALID_VALUE: Self = Self(sys::CUDA_ERROR_INVALID_VALUE);
    pub const OUT_OF_MEMORY: Self = Self(sys::CUDA_ERROR_OUT_OF_MEMORY);
    pub const STUB_LIBRARY: Self = Self(sys::CUDA_ERROR_STUB_LIBRARY);
    pub const NO_DEVICE: Self = Self(sys::CUDA_ERROR_NO_DEVICE);
    pub const NOT_FOUND: Self = Self(sys::CUDA_ERROR_NOT_FOUND);
    pub const NOT_READY: Self = Self(sys::CUDA_ERROR_NOT_READY);
    pub const ILLEGAL_ADDRESS: Self = Self(sys::CUDA_ERROR_ILLEGAL_ADDRESS);
    pub const NOT_SUPPORTED: Self = Self(sys::CUDA_ERROR_NOT_SUPPORTED);
}

impl Code {
    /// Wraps a raw result.
    pub const fn from_raw(raw: sys::CUresult) -> Self {
        Self(raw)
    }

    /// The raw result.
    pub const fn as_raw(self) -> sys::CUresult {
        self.0
    }

    /// Whether the context has died: it runs nothing any more, and every later call fails alike.
    pub fn is_sticky(self) -> bool {
        matches!(
            self.0,
            sys::CUDA_ERROR_DEINITIALIZED
                | sys::CUDA_ERROR_CONTEXT_IS_DESTROYED
                | sys::CUDA_ERROR_CONTAINED
                | sys::CUDA_ERROR_ILLEGAL_ADDRESS
                | sys::CUDA_ERROR_LAUNCH_TIMEOUT
                | sys::CUDA_ERROR_ASSERT
                | sys::CUDA_ERROR_HARDWARE_STACK_ERROR
                | sys::CUDA_ERROR_ILLEGAL_INSTRUCTION
                | sys::CUDA_ERROR_MISALIGNED_ADDRESS
                | sys::CUDA_ERROR_INVALID_ADDRESS_SPACE
                | sys::CUDA_ERROR_INVALID_PC
                | sys::CUDA_ERROR_LAUNCH_FAILED
                | sys::CUDA_ERROR_TENSOR_MEMORY_LEAK
                | sys::CUDA_ERROR_MPS_CLIENT_TERMINATED
                | sys::CUDA_ERROR_EXTERNAL_DEVICE
        )
    }

    /// `Ok` for success, and otherwise the error of the function named `call`.
    #[inline]
    pub fn check(self, call: &'static str) -> Result<()> {
        match self.0 {
            sys::CUDA_SUCCESS => Ok(()),
            _ => Err(Error::Driver { call, code: self, subject: None, advice: None }),
        }
    }

    /// What the code means for the user, where its name does not say.
    pub(super) fn advice(self) -> Option<&'static str> {
        Some(match self.0 {
            sys::CUDA_ERROR_STUB_LIBRARY => {
                "This libcuda is the CUDA toolkit's stub, which is only for linking. Take its \
                 `stubs` folder out of LD_LIBRARY_PATH, and install the NVIDIA driver."
            }
            sys::CUDA_ERROR_NO_DEVICE
                if std::env::var_os("CUDA_VISIBLE_DEVICES").is_some_and(|list| list.is_empty()) =>
            {
                "The driver sees no GPU, because CUDA_VISIBLE_DEVICES is set and empty. Unset it."
            }
            sys::CUDA_ERROR_NO_DEVICE => {
                "The driver sees no GPU. Check nvidia-smi and CUDA_VISIBLE_DEVICES; a container \
                 needs the GPU passed in."
            }
            sys::CUDA_ERROR_SYSTEM_DRIVER_MISMATCH
            | sys::CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE => {
                "libcuda does not match the kernel driver. After an upgrade, reboot."
            }
            sys::CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED => {
                "Part of this memory is pinned already, and can be copied as it is."
            }
            sys::CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE => {
                "All blocks of a cooperative launch run at once. `Kernel::resident_blocks` says how \
                 many can."
            }
            _ if self.is_sticky() => "The context is dead, for every library in this process.",
            _ => return None,
        })
    }
}

impl fmt::Display for Code {
    // The names are our own table because the toolkit's stub fails cuGetErrorName too.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match sys::RESULT_NAMES.iter().find(|(code, _)| *code == self.0) {
            Some((_, name)) => f.write_str(name),
            None => write!(f, "CUDA error {}", self.0),
        }
    }
}

impl fmt::Debug for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
