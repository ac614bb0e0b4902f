//! `tercet._native`: arrays and options in, arrays out. The Python package holds the signatures and docs.
//!
//! The [`operators`] are written against a [`call::Call`], which comes from [`python`] or from [`xla`].

mod call;
mod cuda;
mod errors;
mod function;
mod operators;
mod python;
mod xla;

use pyo3::prelude::*;

use self::errors::OrRaise;

#[pyfunction]
fn set_num_threads(n: &Bound<'_, PyAny>) -> PyResult<()> {
    tercet::set_num_threads(python::scalar::whole("n", n)?).or_raise(n.py())
}

#[pyfunction]
fn get_num_threads(py: Python<'_>) -> PyResult<usize> {
    tercet::num_threads().or_raise(py)
}

#[pyfunction]
fn info(py: Python<'_>) -> PyResult<(&'static str, usize)> {
    tercet::info().map(|info| (info.simd, info.threads)).or_raise(py)
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::{
        cuda::queue::{Queue, gpu_name},
        function::function,
        get_num_threads, info,
        python::{dlpack::DeviceArray, metric::Metric, tables::Tables, watch::report_next},
        set_num_threads,
        xla::xla_handler,
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
