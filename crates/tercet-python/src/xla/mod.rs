//! The one handler that compiled JAX programs call. It needs no GIL.

mod abi;
mod frame;

use std::ffi::{CString, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::{NonNull, null_mut};

use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use self::abi::{CallFrame, Header, NewError, Version};
use self::frame::Frame;
use crate::errors::Failure;
use crate::operators;

#[pyfunction]
pub fn xla_handler(py: Python<'_>) -> PyResult<Bound<'_, PyCapsule>> {
    let function = NonNull::new(handler as *mut c_void).expect("a function's address");
    // SAFETY: the function lives as long as the process, and XLA calls it with this signature.
    unsafe { PyCapsule::new_with_pointer(py, function, c"tercet.xla_handler") }
}

/// # Safety
/// `frame` is XLA's.
unsafe extern "C" fn handler(frame: *mut CallFrame) -> *mut c_void {
    // SAFETY: XLA first calls a handler with only this extension filled in, to ask for its version.
    unsafe {
        let extension = (*frame).header.extension;
        if !extension.is_null() && (*extension).kind == abi::METADATA_EXTENSION {
            let metadata = &mut *(*extension).metadata;
            (metadata.version, metadata.traits) =
                (Version { header: Header::of::<Version>(), numbers: abi::VERSION }, 0);
            return null_mut();
        }
    }
    // SAFETY: any other call has a whole frame, which outlives it.
    let run =
        || unsafe { Frame::new(&*frame) }.and_then(|call| operators::run(call.text("operator")?, &call));
    let (code, message) = match catch_unwind(AssertUnwindSafe(run)) {
        Ok(Ok(())) => return null_mut(),
        Ok(Err(failure)) => match *failure {
            Failure::Library(error @ tercet::Error::Memory { .. }) => {
                (abi::RESOURCE_EXHAUSTED, error.to_string())
            }
            Failure::Library(error) => (abi::INVALID_ARGUMENT, error.to_string()),
            Failure::Python(_) => (abi::INVALID_ARGUMENT, "tercet called Python".into()),
        },
        Err(_) => (abi::INVALID_ARGUMENT, "tercet panicked".into()),
    };
    let message = CString::new(message).unwrap_or_default();
    // SAFETY: XLA copies the message.
    unsafe {
        ((*(*frame).api).create_error)(&mut NewError {
            header: Header::of::<NewError>(),
            message: message.as_ptr(),
            code,
        })
    }
}
