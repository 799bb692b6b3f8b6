//! The library's errors as Python's exceptions.

use std::io::ErrorKind;

use pyo3::exceptions::{
    PyEOFError, PyFileExistsError, PyFileNotFoundError, PyMemoryError, PyOSError,
    PyPermissionError, PyRuntimeError, PyValueError,
};
use pyo3::prelude::*;

pyo3::create_exception!(
    doorbell,
    Error,
    PyRuntimeError,
    "The driver is missing or has failed, or this process is a forked child."
);

pub fn exception(error: doorbell::Error) -> PyErr {
    use doorbell::Error::{Invalid, Io, NoSuchDevice, SizeOverflow};
    let text = error.to_string();
    match &error {
        Io { cause, .. } => from_io(cause, text),
        Invalid(_) | NoSuchDevice { .. } | SizeOverflow { .. } => PyValueError::new_err(text),
        _ if error.code() == Some(doorbell::driver::Code::OUT_OF_MEMORY) => {
            PyMemoryError::new_err(text)
        }
        _ => Error::new_err(text),
    }
}

pub fn from_io(cause: &std::io::Error, text: String) -> PyErr {
    match (cause.kind(), cause.raw_os_error()) {
        (ErrorKind::OutOfMemory, _) => PyMemoryError::new_err(text),
        (ErrorKind::UnexpectedEof, _) => PyEOFError::new_err(text),
        // Given a number, Python picks the subclass, such as FileNotFoundError.
        (_, Some(errno)) => PyOSError::new_err((errno, text)),
        (ErrorKind::AlreadyExists, None) => PyFileExistsError::new_err(text),
        (ErrorKind::NotFound, None) => PyFileNotFoundError::new_err(text),
        (ErrorKind::PermissionDenied, None) => PyPermissionError::new_err(text),
        (_, None) => PyOSError::new_err(text),
    }
}
