//! Reading a DLPack capsule. The layouts are those of dlpack.h.
//!
//! The capsule is never marked as used, so it goes on owning the tensor, and frees it when Python
//! drops it.

use std::ffi::{CStr, OsStr, OsString, c_void};
use std::os::unix::ffi::OsStrExt;
use std::{ptr, slice};

use pyo3::exceptions::PyBufferError;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

const READ_ONLY: u64 = 1 << 0;
const IS_COPIED: u64 = 1 << 1;

/// `DLTensor`.
#[repr(C)]
struct Tensor {
    data: *mut c_void,
    device_type: i32,
    device_id: i32,
    ndim: i32,
    type_code: u8,
    bits: u8,
    lanes: u16,
    shape: *const i64,
    strides: *const i64,
    byte_offset: u64,
}

/// `DLManagedTensor`, the older form, which cannot say that it is read-only.
#[repr(C)]
struct Unversioned {
    tensor: Tensor,
    manager: *mut c_void,
    deleter: *mut c_void,
}

/// `DLManagedTensorVersioned`. Another major version may share only the fields before `flags`.
#[repr(C)]
struct Versioned {
    major: u32,
    minor: u32,
    manager: *mut c_void,
    deleter: *mut c_void,
    flags: u64,
    tensor: Tensor,
}

/// What a capsule says. Strides are in items, and none means C order.
#[pyclass(frozen, get_all, module = "doorbell._native")]
pub struct Exported {
    address: u64,
    type_code: u8,
    bits: u8,
    lanes: u16,
    shape: Vec<i64>,
    strides: Option<Vec<i64>>,
    /// Writing to a copy would be lost, so one is not writable either. `None` if it does not say.
    writable: Option<bool>,
    /// The function that frees a capsule which does not say, and so tells who made it.
    deleter: Option<usize>,
}

/// The shared library that holds a function.
#[pyfunction]
pub fn library_of(function: usize) -> Option<OsString> {
    // SAFETY: `dladdr` only looks the address up. Its answer is null or a C string of the loader's.
    unsafe {
        let mut found: libc::Dl_info = std::mem::zeroed();
        (libc::dladdr(ptr::without_provenance(function), &mut found) != 0
            && !found.dli_fname.is_null())
        .then(|| OsStr::from_bytes(CStr::from_ptr(found.dli_fname).to_bytes()).to_owned())
    }
}

#[pyfunction]
pub fn read_dlpack(capsule: &Bound<'_, PyCapsule>) -> PyResult<Exported> {
    let (tensor, writable, deleter) =
        if let Ok(pointer) = capsule.pointer_checked(Some(c"dltensor_versioned")) {
            // SAFETY: every version begins with its major number.
            let major = unsafe { pointer.cast::<u32>().read() };
            if major != 1 {
                return Err(PyBufferError::new_err(format!("DLPack {major} is not supported")));
            }
            // SAFETY: the name and the version say what it is, and the capsule owns it.
            let versioned = unsafe { pointer.cast::<Versioned>().as_ref() };
            (&versioned.tensor, Some(versioned.flags & (READ_ONLY | IS_COPIED) == 0), None)
        } else {
            let pointer = capsule
                .pointer_checked(Some(c"dltensor"))
                .map_err(|_| PyBufferError::new_err("__dlpack__ gave no unused DLPack capsule"))?;
            // SAFETY: the name says what it is, and the capsule owns it.
            let unversioned = unsafe { pointer.cast::<Unversioned>().as_ref() };
            (&unversioned.tensor, None, Some(unversioned.deleter.addr()))
        };
    let ndim = usize::try_from(tensor.ndim)?;
    let list = |start: *const i64| {
        // SAFETY: the shape and the strides are null, or have `ndim` numbers.
        (!start.is_null()).then(|| unsafe { slice::from_raw_parts(start, ndim) }.to_vec())
    };
    Ok(Exported {
        address: (tensor.data as u64).wrapping_add(tensor.byte_offset),
        type_code: tensor.type_code,
        bits: tensor.bits,
        lanes: tensor.lanes,
        shape: list(tensor.shape).unwrap_or_default(),
        strides: list(tensor.strides),
        writable,
        deleter,
    })
}
