//! Reading a DLPack capsule. The layouts are those of dlpack.h.
//!
//! The capsule is never marked as used, so it goes on owning the tensor, and frees it when Python
//! drops it.

use std::ffi::c_void;
use std::slice;

use pyo3::exceptions::PyBufferError;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

const READ_ONLY: u64 = 1 << 0;
const IS_COPIED: u64 = 1 << 1;

/// `DLTensor`, which is also how the older `DLManagedTensor` begins.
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
    /// Writing to a copy would be lost, so one is not writable either.
    writable: bool,
}

#[pyfunction]
pub fn read_dlpack(capsule: &Bound<'_, PyCapsule>) -> PyResult<Exported> {
    let (tensor, flags) = if let Ok(pointer) = capsule.pointer_checked(Some(c"dltensor_versioned"))
    {
        // SAFETY: every version begins with its major number.
        let major = unsafe { pointer.cast::<u32>().read() };
        if major != 1 {
            return Err(PyBufferError::new_err(format!("DLPack {major} is not supported")));
        }
        // SAFETY: the name and the version say what it is, and the capsule owns it.
        let versioned = unsafe { pointer.cast::<Versioned>().as_ref() };
        (&versioned.tensor, versioned.flags)
    } else {
        let pointer = capsule
            .pointer_checked(Some(c"dltensor"))
            .map_err(|_| PyBufferError::new_err("__dlpack__ gave no unused DLPack capsule"))?;
        // SAFETY: the name says what it is, and the capsule owns it.
        (unsafe { pointer.cast::<Tensor>().as_ref() }, 0)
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
        writable: flags & (READ_ONLY | IS_COPIED) == 0,
    })
}
