//! The part of XLA's C interface for foreign functions that a handler needs, as of version 0.1. Its structures
//! only grow at their ends, so each is declared up to the last field used.

use std::ffi::{c_char, c_int, c_void};

/// JAX before 0.9.1 refuses a handler of any later version, and later JAX still takes this one.
pub const VERSION: [c_int; 2] = [0, 1];
pub const METADATA_EXTENSION: c_int = 1;
pub const SCALAR_ATTRIBUTE: c_int = 3;
pub const STRING_ATTRIBUTE: c_int = 4;
pub const INVALID_ARGUMENT: c_int = 3;
pub const RESOURCE_EXHAUSTED: c_int = 8;

/// How most structures start.
#[repr(C)]
pub struct Header {
    pub size: usize,
    pub extension: *mut Extension,
}

impl Header {
    pub fn of<T>() -> Self {
        Self { size: size_of::<T>(), extension: std::ptr::null_mut() }
    }
}

#[repr(C)]
pub struct Extension {
    size: usize,
    pub kind: c_int,
    next: *mut Extension,
    /// Only in an extension of that kind.
    pub metadata: *mut Metadata,
}

#[repr(C)]
pub struct Metadata {
    size: usize,
    pub version: Version,
    pub traits: u32,
}

#[repr(C)]
pub struct Version {
    pub header: Header,
    pub numbers: [c_int; 2],
}

#[repr(C)]
pub struct Api {
    header: Header,
    version: Version,
    internal: *const c_void,
    pub create_error: unsafe extern "C" fn(*mut NewError) -> *mut c_void,
}

#[repr(C)]
pub struct NewError {
    pub header: Header,
    pub message: *const c_char,
    pub code: c_int,
}

#[repr(C)]
pub struct CallFrame {
    pub header: Header,
    pub api: *const Api,
    context: *mut c_void,
    stage: c_int,
    pub arguments: Buffers,
    pub results: Buffers,
    pub attributes: Attributes,
}

#[repr(C)]
pub struct Buffers {
    header: Header,
    pub len: i64,
    kinds: *const c_int,
    pub buffers: *const *const Buffer,
}

/// An array in C order.
#[repr(C)]
pub struct Buffer {
    header: Header,
    pub element: c_int,
    pub data: *mut u8,
    pub ndim: i64,
    pub shape: *const i64,
}

#[repr(C)]
pub struct Attributes {
    header: Header,
    pub len: i64,
    pub kinds: *const c_int,
    pub names: *const *const Text,
    pub values: *const *const c_void,
}

#[repr(C)]
pub struct Text {
    pub bytes: *const u8,
    pub len: usize,
}

#[repr(C)]
pub struct Scalar {
    pub element: c_int,
    pub value: *const c_void,
}

/// An element type and its size, from XLA's number for it.
pub fn element(code: c_int) -> Option<(tercet::ElementType, usize)> {
    use tercet::ElementType::*;
    Some(match code {
        1 => (Bool, 1),
        2 => (I8, 1),
        3 => (I16, 2),
        4 => (I32, 4),
        5 => (I64, 8),
        6 => (U8, 1),
        7 => (U16, 2),
        8 => (U32, 4),
        9 => (U64, 8),
        10 => (F16, 2),
        11 => (F32, 4),
        12 => (F64, 8),
        15 => (ComplexF32, 8),
        16 => (BF16, 2),
        18 => (ComplexF64, 16),
        _ => return None,
    })
}
