//! The usual copy, with no Python in its way.
//!
//! Exporting two arrays through DLPack takes several times as long as a small copy. So this reads
//! the attributes of plain, C-contiguous arrays of NumPy, PyTorch and CuPy, and copies in the
//! framework's own stream. It declines all else, mistakes included, which the general path explains.

use std::ffi::{c_char, c_int, c_void};

use pyo3::exceptions::PyException;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyCapsule, PyDict, PyType};

use crate::copy::{After, Piece, download, upload};
use crate::process::check_process;

/// A longer copy gains nothing here, and would hold up the work that other threads queue in the stream.
const LONGEST: usize = 4 << 20;
const C_CONTIGUOUS: c_int = 0x1;
const WRITEABLE: c_int = 0x400;

/// NumPy's `PyArrayInterface`, as far as it is read.
#[repr(C)]
struct ArrayStruct {
    two: c_int,
    ndim: c_int,
    type_kind: c_char,
    item_size: c_int,
    flags: c_int,
    shape: *const isize,
    strides: *const isize,
    data: *mut c_void,
}

struct Plain<'py> {
    address: u64,
    /// NumPy's, where it has the type.
    dtype: Bound<'py, PyAny>,
    writable: bool,
    /// `None` on the host.
    after: Option<After>,
    is_tensor: bool,
}

/// What the Python half knows of a framework: `doorbell._torch` or `doorbell._cupy`.
struct Framework {
    name: &'static str,
    module: PyOnceLock<Py<PyModule>>,
}

static TORCH: Framework = Framework { name: "torch", module: PyOnceLock::new() };
static CUPY: Framework = Framework { name: "cupy", module: PyOnceLock::new() };

impl Framework {
    /// The module, if the array is of the framework's own class and not of a subclass.
    fn of<'py>(&self, array: &Bound<'py, PyAny>) -> PyResult<Option<&Bound<'py, PyModule>>> {
        let (py, class) = (array.py(), array.get_type());
        if self.module.get(py).is_none() && class.module()? != self.name {
            return Ok(None);
        }
        let import = || py.import(format!("doorbell._{}", self.name)).map(Bound::unbind);
        let module = self.module.get_or_try_init(py, import)?.bind(py);
        Ok(class.is(module.getattr(intern!(py, "ARRAY"))?).then_some(module))
    }
}

fn plain<'py>(array: &Bound<'py, PyAny>) -> PyResult<Option<Plain<'py>>> {
    static NDARRAY: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    if array.get_type().is(NDARRAY.import(array.py(), "numpy", "ndarray")?) {
        from_numpy(array)
    } else if let Some(torch) = TORCH.of(array)? {
        from_torch(array, torch)
    } else {
        CUPY.of(array)?.map_or(Ok(None), |cupy| from_cupy(array, cupy))
    }
}

fn from_numpy<'py>(array: &Bound<'py, PyAny>) -> PyResult<Option<Plain<'py>>> {
    let py = array.py();
    let capsule = array.getattr(intern!(py, "__array_struct__"))?.cast_into::<PyCapsule>()?;
    // SAFETY: this is what NumPy's capsule holds, and it lives as long as the capsule.
    let found = unsafe { capsule.pointer_checked(None)?.cast::<ArrayStruct>().as_ref() };
    let dtype = array.getattr(intern!(py, "dtype"))?;
    Ok((found.flags & C_CONTIGUOUS != 0).then(|| Plain {
        address: found.data.expose_provenance() as u64,
        dtype,
        writable: found.flags & WRITEABLE != 0,
        after: None,
        is_tensor: false,
    }))
}

fn from_torch<'py>(
    tensor: &Bound<'py, PyAny>,
    torch: &Bound<'py, PyModule>,
) -> PyResult<Option<Plain<'py>>> {
    let py = tensor.py();
    let (has, is) =
        (|name| tensor.getattr(name)?.is_truthy(), |name| tensor.call_method0(name)?.is_truthy());
    let types = torch.getattr(intern!(py, "COMPARED_AS"))?.cast_into::<PyDict>()?;
    let Some(dtype) = types.get_item(tensor.getattr(intern!(py, "dtype"))?)? else {
        return Ok(None);
    };
    if has(intern!(py, "requires_grad"))?
        || !is(intern!(py, "is_contiguous"))?
        || is(intern!(py, "is_conj"))?
        || is(intern!(py, "is_neg"))?
    {
        return Ok(None);
    }
    let after = if has(intern!(py, "is_cuda"))? {
        Some(current_stream(torch, tensor.call_method0(intern!(py, "get_device"))?)?)
    } else if has(intern!(py, "is_cpu"))? {
        None
    } else {
        return Ok(None);
    };
    let address = tensor.call_method0(intern!(py, "data_ptr"))?.extract()?;
    Ok(Some(Plain { address, dtype, writable: true, after, is_tensor: true }))
}

fn from_cupy<'py>(
    array: &Bound<'py, PyAny>,
    cupy: &Bound<'py, PyModule>,
) -> PyResult<Option<Plain<'py>>> {
    let py = array.py();
    if !array.getattr(intern!(py, "flags"))?.getattr(intern!(py, "c_contiguous"))?.is_truthy()? {
        return Ok(None);
    }
    let data = array.getattr(intern!(py, "data"))?;
    Ok(Some(Plain {
        address: data.getattr(intern!(py, "ptr"))?.extract()?,
        dtype: array.getattr(intern!(py, "dtype"))?,
        writable: true,
        after: Some(current_stream(cupy, data.getattr(intern!(py, "device_id"))?)?),
        is_tensor: false,
    }))
}

fn current_stream(framework: &Bound<'_, PyModule>, device: Bound<'_, PyAny>) -> PyResult<After> {
    let stream = framework.call_method1(intern!(device.py(), "current_stream"), (&device,))?;
    Ok(After(device.extract()?, stream.extract()?))
}

/// The copy, if it is a usual one, and whether its target is a tensor.
fn plan(
    source: &Bound<'_, PyAny>,
    target: &Bound<'_, PyAny>,
    is_upload: bool,
) -> PyResult<Option<(After, Piece, bool)>> {
    let py = source.py();
    let Some((from, to)) = plain(source)?.zip(plain(target)?) else { return Ok(None) };
    let (host, device) = if is_upload { (&from, &to) } else { (&to, &from) };
    let (None, Some(after)) = (host.after, device.after) else { return Ok(None) };
    let shape = intern!(py, "shape");
    // An array with no memory of its own, such as an empty one, may be at null.
    let is_usual = to.writable
        && from.dtype.is(&to.dtype)
        && (from.address != 0 && to.address != 0)
        && source.getattr(shape)?.eq(target.getattr(shape)?)?;
    let size = source.getattr(intern!(py, "nbytes"))?.extract()?;
    Ok((is_usual && size <= LONGEST).then_some((
        after,
        (host.address as usize, device.address, size),
        to.is_tensor,
    )))
}

fn try_copy(
    source: &Bound<'_, PyAny>,
    target: &Bound<'_, PyAny>,
    is_upload: bool,
) -> PyResult<bool> {
    static ANNOUNCE_WRITE: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let py = source.py();
    check_process()?;
    let (after, piece, into_tensor) = match plan(source, target, is_upload) {
        Ok(Some(planned)) => planned,
        // Such as KeyboardInterrupt.
        Err(error) if !error.is_instance_of::<PyException>(py) => {
            return Err(error);
        }
        Ok(None) | Err(_) => return Ok(false),
    };
    if into_tensor {
        ANNOUNCE_WRITE.import(py, "doorbell._writing", "announce_write")?.call1((target,))?;
    }
    let copy = if is_upload { upload } else { download };
    copy(py, after, vec![piece]).map(|()| true)
}

/// Says whether it has made the copy.
#[pyfunction]
pub fn try_upload(source: &Bound<'_, PyAny>, target: &Bound<'_, PyAny>) -> PyResult<bool> {
    try_copy(source, target, true)
}

/// Says whether it has made the copy.
#[pyfunction]
pub fn try_download(source: &Bound<'_, PyAny>, target: &Bound<'_, PyAny>) -> PyResult<bool> {
    try_copy(source, target, false)
}
