//! Each operator as a Python function: operands by position, then options by name.
//!
//! PyO3 hands open-ended keywords over in a new dictionary, which would add a tenth to a tiny call. So this
//! takes them as the interpreter has them.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::null_mut;

use pyo3::exceptions::PyTypeError;
use pyo3::ffi::{self, PyObject};
use pyo3::panic::PanicException;
use pyo3::prelude::*;
use pyo3::types::{PyString, PyTuple};

use crate::call::Call;
use crate::cuda::queue::Queue;
use crate::errors::Result;
use crate::python::array::Object;
use crate::python::call::PyCall;
use crate::{cuda, operators};

#[pyclass(frozen)]
struct Signature {
    operator: String,
    operands: Vec<String>,
    convert: Py<PyAny>,
    gives_one: bool,
}

/// The function returns a tuple of results, and with a `queue=` runs on that GPU. One that `gives_one` is for
/// plain calls on the CPU, and spares them the tuple.
///
/// `convert` deals with all that isn't a plain array or number, through its `as_array`, `as_number`,
/// `require_writable` and `overlap`.
#[pyfunction]
pub fn function<'py>(
    operator: String,
    operands: Vec<String>,
    convert: Object<'py>,
    gives_one: bool,
) -> PyResult<Object<'py>> {
    static mut DEFINITION: ffi::PyMethodDef = ffi::PyMethodDef {
        ml_name: c"operator".as_ptr(),
        ml_meth: ffi::PyMethodDefPointer { PyCFunctionFastWithKeywords: enter },
        ml_flags: ffi::METH_FASTCALL | ffi::METH_KEYWORDS,
        ml_doc: std::ptr::null(),
    };
    let py = convert.py();
    let signature = Bound::new(py, Signature { operator, operands, convert: convert.unbind(), gives_one })?;
    // SAFETY: the definition is static, nothing writes to it, and its flags fit `enter`.
    unsafe {
        Bound::from_owned_ptr_or_err(
            py,
            ffi::PyCFunction_NewEx(&raw mut DEFINITION, signature.as_ptr(), null_mut()),
        )
    }
}

/// # Safety
/// The interpreter calls it, on behalf of a function that [`function`] made.
unsafe extern "C" fn enter(
    signature: *mut PyObject,
    values: *const *mut PyObject,
    positional: ffi::Py_ssize_t,
    keywords: *mut PyObject,
) -> *mut PyObject {
    let run = |py: Python<'_>| -> Result<_> {
        // SAFETY: `function` bound a signature. The keywords are null or a tuple, which outlives the call.
        let (signature, keywords) = unsafe {
            let keywords =
                Borrowed::from_ptr_or_opt(py, keywords).map(|names| names.cast_unchecked::<PyTuple>());
            (Borrowed::from_ptr(py, signature).cast_unchecked::<Signature>(), keywords)
        };
        let (Signature { operator, operands, convert, gives_one }, positional) =
            (signature.get(), positional as usize);
        if positional > operands.len() {
            return Err(
                PyTypeError::new_err(format!("{operator} has only {} operands", operands.len())).into()
            );
        }
        // SAFETY: a value comes for each position and then for each keyword, and outlives the call.
        let value = |index| unsafe { Borrowed::from_ptr(py, *values.add(index)) };
        let mut call = PyCall::new(convert.bind(py), *gives_one);
        for (index, name) in operands[..positional].iter().enumerate() {
            call.push(name, value(index));
        }
        if let Some(keywords) = &keywords {
            for (index, name) in keywords.iter_borrowed().enumerate() {
                // SAFETY: keywords are strings.
                call.push(unsafe { name.cast_unchecked::<PyString>() }.extract()?, value(positional + index));
            }
        }
        call.is_on_gpu = call.has("queue");
        let results = if call.is_on_gpu {
            let queue = call.value("queue").cast::<Queue>().map_err(PyErr::from)?;
            cuda::operators::run(operator, &call, queue.get())
        } else {
            operators::run(operator, &call)
        };
        Ok(results?.into_ptr())
    };
    let guarded = |py: Python<'_>| {
        match catch_unwind(AssertUnwindSafe(|| run(py))) {
            Ok(Ok(results)) => return results,
            Ok(Err(error)) => error.into_python(py).restore(py),
            Err(_) => PanicException::new_err("tercet panicked").restore(py),
        }
        null_mut()
    };
    // SAFETY: the interpreter is running, since it called.
    unsafe { Python::attach_unchecked(guarded) }
}
