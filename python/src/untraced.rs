//! A function that torch.compile leaves alone.
//!
//! `torch.compiler.disable` does that, but importing the compiler takes seconds, so it is applied
//! only once the program has imported it. A wrapper in Python would itself be compiled, again for
//! each function and each kind of argument.

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDict, PyTuple};

#[pyclass(frozen, dict, weakref, module = "doorbell._native")]
pub struct Untraced {
    function: Py<PyAny>,
    disabled: PyOnceLock<Py<PyAny>>,
}

#[pymethods]
impl Untraced {
    #[new]
    fn new(function: Py<PyAny>) -> Self {
        Self { function, disabled: PyOnceLock::new() }
    }

    #[pyo3(signature = (*arguments, **keywords))]
    fn __call__(
        &self,
        arguments: &Bound<'_, PyTuple>,
        keywords: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<Py<PyAny>> {
        let py = arguments.py();
        if self.disabled.get(py).is_none()
            && let Some(disable) = compilers_disable(py)?
        {
            let _ = self.disabled.set(py, disable.call1((&self.function,))?.unbind());
        }
        self.disabled.get(py).unwrap_or(&self.function).call(py, arguments, keywords)
    }

    /// As a function is, it is pickled by name.
    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        self.function.bind(py).getattr("__qualname__")
    }

    fn __repr__(&self, py: Python<'_>) -> PyResult<String> {
        self.function.bind(py).repr()?.extract()
    }
}

/// `None` until the compiler has been imported.
fn compilers_disable(py: Python<'_>) -> PyResult<Option<Bound<'_, PyAny>>> {
    static MODULES: PyOnceLock<Py<PyDict>> = PyOnceLock::new();
    match MODULES.import(py, "sys", "modules")?.get_item(intern!(py, "torch._dynamo"))? {
        Some(compiler) => compiler.getattr_opt(intern!(py, "disable")),
        None => Ok(None),
    }
}
