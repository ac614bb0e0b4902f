//! Scalar arguments, with errors that name them.

use num_complex::Complex64;
use numpy::PyUntypedArray;
use pyo3::exceptions::{PyOverflowError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyFloat, PyInt, PyString};

use super::array::Object;
use crate::errors::{wrong_type, wrong_value};

/// An integer, or `None` if `T` can't hold it.
#[inline(always)]
pub fn integer<'py, T>(argument: &str, value: &Object<'py>) -> PyResult<Option<T>>
where
    T: for<'a> FromPyObject<'a, 'py, Error = PyErr> + TryFrom<i64>,
{
    // This is Python's quickest way to read one, and makes no exception of a large seed.
    if value.is_exact_instance_of::<PyInt>() {
        let mut overflow = 0;
        // SAFETY: the value is an `int`, for which this can't fail.
        let small = unsafe { pyo3::ffi::PyLong_AsLongLongAndOverflow(value.as_ptr(), &raw mut overflow) };
        if overflow == 0 {
            return Ok(small.try_into().ok());
        }
    }
    other_integer(argument, value)
}

fn other_integer<'py, T>(argument: &str, value: &Object<'py>) -> PyResult<Option<T>>
where
    T: for<'a> FromPyObject<'a, 'py, Error = PyErr>,
{
    // An array of no dimensions passes for an integer, whatever its mask.
    if !value.is_instance_of::<PyInt>()
        && value.is_instance_of::<PyUntypedArray>()
        && value.getattr("mask").and_then(|mask| mask.is_truthy()).unwrap_or(false)
    {
        return Err(PyValueError::new_err(format!("{argument} is masked; it must be an integer")));
    }
    match value.extract() {
        Ok(integer) if !value.is_instance_of::<PyBool>() => Ok(Some(integer)),
        Err(error) if error.is_instance_of::<PyOverflowError>(value.py()) => Ok(None),
        _ => Err(wrong_type(argument, "an integer", value)),
    }
}

#[inline(always)]
pub fn whole<'py, T>(argument: &str, value: &Object<'py>) -> PyResult<T>
where
    T: for<'a> FromPyObject<'a, 'py, Error = PyErr> + TryFrom<i64>,
{
    integer(argument, value)?.ok_or_else(|| wrong_value(argument, "from 0 to 2**64 - 1", value))
}

#[inline]
pub fn flag(argument: &str, value: &Object) -> PyResult<bool> {
    value.extract().map_err(|_| wrong_type(argument, "True or False", value))
}

/// The number, and whether its type is complex.
pub fn number<'py>(
    argument: &str,
    value: &Object<'py>,
    convert: &Object<'py>,
) -> PyResult<(Complex64, bool)> {
    if value.is_instance_of::<PyFloat>() || value.is_instance_of::<PyInt>() {
        let real = value
            .extract::<f64>()
            .map_err(|_| wrong_value(argument, "a number that float64 can hold", value));
        return Ok((real?.into(), false));
    }
    convert.call_method1("as_number", (value, argument))?.extract()
}

pub fn real<'py>(argument: &str, value: &Object<'py>, convert: &Object<'py>) -> PyResult<f64> {
    let (number, is_complex) = number(argument, value, convert)?;
    if is_complex { Err(wrong_type(argument, "a real number", value)) } else { Ok(number.re) }
}

/// The value that goes with one of some names.
pub fn choice<T: Copy>(argument: &str, value: &Object, choices: &[(&str, T)]) -> PyResult<T> {
    let expected = || {
        let names: Vec<_> = choices.iter().map(|(name, _)| format!("'{name}'")).collect();
        format!("one of {}", names.join(", "))
    };
    let name = value.cast::<PyString>().map_err(|_| wrong_type(argument, &expected(), value))?.to_str()?;
    let chosen = choices.iter().find(|(known, _)| *known == name);
    chosen.map(|&(_, chosen)| chosen).ok_or_else(|| wrong_value(argument, &expected(), value))
}
