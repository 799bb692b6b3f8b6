//! Raw bindings to the CUDA Driver API and NVRTC, loaded at run time.
//!
//! Each library is a table of [`Function`]s, named by their exact symbols. A function that the
//! library lacks is an error when it is asked for, never a panic or a failure to load.
//!
//! ```no_run
//! // SAFETY: libcuda is sound to load, and cuInit takes no pointer.
//! let result = unsafe {
//!     let cuda = doorbell_sys::Api::open("libcuda.so.1".as_ref())?;
//!     cuda.cuInit.get()?(0)
//! };
//! assert_eq!(result, doorbell_sys::CUDA_SUCCESS);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#[macro_use]
mod table;

pub use cuda::*;
pub use table::{Function, Missing, OpenError};

#[allow(non_camel_case_types, non_snake_case, non_upper_case_globals)]
#[allow(clippy::type_complexity, clippy::undocumented_unsafe_blocks)]
mod cuda {
    include!("generated/cuda.rs");
    include!("generated/result_names.rs");
}

/// The run-time compiler.
#[allow(non_camel_case_types, non_snake_case, clippy::type_complexity)]
pub mod nvrtc {
    include!("generated/nvrtc.rs");
}

/// The legacy default stream. cuda.h defines it with a cast, which bindgen cannot translate.
pub const CU_STREAM_LEGACY: CUstream = std::ptr::without_provenance_mut(1);

/// The CPU, where a function takes a device.
pub const CU_DEVICE_CPU: CUdevice = -1;
