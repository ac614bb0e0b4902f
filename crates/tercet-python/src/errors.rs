//! The library's errors as Python's.

use pyo3::exceptions::{PyMemoryError, PyOSError, PyRuntimeError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use tercet::Error;

const MEMORY_ADVICE: &str = "Dask arrays are worked through in chunks. For distances, out= takes a memory map, \
                             and nearest needs no matrix";

/// Why a call failed. In a box, it keeps the results of reading an argument small.
pub type Result<T> = std::result::Result<T, Box<Failure>>;

pub enum Failure {
    Library(Error),
    Python(PyErr),
}

impl From<Error> for Box<Failure> {
    fn from(error: Error) -> Self {
        Self::new(Failure::Library(error))
    }
}

impl From<PyErr> for Box<Failure> {
    fn from(error: PyErr) -> Self {
        Self::new(Failure::Python(error))
    }
}

impl Failure {
    pub fn into_python(self, py: Python<'_>) -> PyErr {
        match self {
            Self::Library(error) => raised(py, error),
            Self::Python(error) => error,
        }
    }
}

pub fn refusal(argument: &'static str, problem: impl Into<String>) -> Box<Failure> {
    Error::Value { argument, problem: problem.into() }.into()
}

pub trait OrRaise<T> {
    fn or_raise(self, py: Python<'_>) -> PyResult<T>;
}

impl<T> OrRaise<T> for tercet::Result<T> {
    fn or_raise(self, py: Python<'_>) -> PyResult<T> {
        self.map_err(|error| raised(py, error))
    }
}

fn raised(py: Python<'_>, error: Error) -> PyErr {
    match error {
        Error::Type { .. } => PyTypeError::new_err(error.to_string()),
        Error::Memory { .. } => PyMemoryError::new_err(format!("{error}. {MEMORY_ADVICE}")),
        Error::GpuMemory { .. } => PyMemoryError::new_err(error.to_string()),
        Error::Gpu(_) => PyRuntimeError::new_err(error.to_string()),
        Error::Entropy(_) => PyOSError::new_err(error.to_string()),
        Error::Axis { axis, ndim } => axis_error(py, axis, ndim),
        _ => PyValueError::new_err(error.to_string()),
    }
}

pub fn axis_error<'py>(py: Python<'py>, axis: impl IntoPyObject<'py>, ndim: usize) -> PyErr {
    let error = py
        .import("numpy.exceptions")
        .and_then(|module| module.call_method1("AxisError", (axis, ndim, "dim")));
    error.map_or_else(|failure| failure, PyErr::from_value)
}

/// "`argument` must be `expected`, not ...", naming the value's type.
pub fn wrong_type(argument: &str, expected: &str, value: &Bound<'_, PyAny>) -> PyErr {
    let kind = value.get_type().name().map_or_else(|_| "that".into(), |name| name.to_string());
    PyTypeError::new_err(format!("{argument} must be {expected}, not {kind}"))
}

/// "`argument` must be `expected`, not ...", showing the value.
pub fn wrong_value(argument: &str, expected: &str, value: impl std::fmt::Debug) -> PyErr {
    PyValueError::new_err(format!("{argument} must be {expected}, not {value:?}"))
}
