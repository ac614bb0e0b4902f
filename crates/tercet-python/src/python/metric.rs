//! The table of metrics, for Python to ask.

use pyo3::prelude::*;
use tercet::{Formula, Parameter};

use crate::errors::OrRaise;

#[pyclass(frozen, get_all)]
pub struct Metric {
    name: String,
    /// The argument that is estimated from the rows if it is missing.
    estimated: Option<&'static str>,
    /// Present if it has a gradient.
    formula: Option<&'static str>,
    /// Of a norm that doesn't take the caller's `p`.
    order: Option<f64>,
    is_greater_nearer: bool,
}

#[pymethods]
impl Metric {
    #[new]
    fn new(py: Python<'_>, name: &str) -> PyResult<Self> {
        let metric = name.parse::<tercet::Metric>().or_raise(py)?;
        let estimated = match metric.properties().parameter {
            Some(Parameter::Variances) => Some("V"),
            Some(Parameter::InverseCovariance) => Some("VI"),
            _ => None,
        };
        let (formula, order) = match metric.properties().formula {
            Some(Formula::Norm(order)) => (Some("norm"), order),
            Some(Formula::Squares) => (Some("squares"), None),
            Some(Formula::Cosine) => (Some("cosine"), None),
            Some(Formula::Correlation) => (Some("correlation"), None),
            Some(Formula::Dot) => (Some("dot"), None),
            _ => (None, None),
        };
        let is_greater_nearer = metric.properties().is_greater_nearer;
        Ok(Self { name: metric.to_string(), estimated, formula, order, is_greater_nearer })
    }
}
