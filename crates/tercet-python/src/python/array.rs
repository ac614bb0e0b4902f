//! NumPy arrays as the library's views, and its results as NumPy arrays.

use ndarray::ArrayD;
use numpy::{
    IntoPyArray, PyArray1, PyArrayDescrMethods, PyArrayDyn, PyArrayMethods, PyUntypedArray,
    PyUntypedArrayMethods,
};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use tercet::{ElementType, View, ViewMut};

use crate::call::Output;
use crate::errors::{wrong_type, wrong_value};

pub type Object<'py> = Bound<'py, PyAny>;

/// The element type of an array that can be read in place.
fn element_type(array: &Bound<'_, PyUntypedArray>) -> Option<ElementType> {
    let dtype = array.dtype();
    if dtype.is_native_byteorder() == Some(false) || !array.is_aligned() {
        return None;
    }
    Some(match (dtype.kind(), dtype.itemsize()) {
        (b'f', 4) => ElementType::F32,
        (b'f', 8) => ElementType::F64,
        (b'f', 2) => ElementType::F16,
        (b'b', 1) => ElementType::Bool,
        (b'u', 1) => ElementType::U8,
        (b'u', 2) => ElementType::U16,
        (b'u', 4) => ElementType::U32,
        (b'u', 8) => ElementType::U64,
        (b'i', 1) => ElementType::I8,
        (b'i', 2) => ElementType::I16,
        (b'i', 4) => ElementType::I32,
        (b'i', 8) => ElementType::I64,
        (b'c', 8) => ElementType::ComplexF32,
        (b'c', 16) => ElementType::ComplexF64,
        // NumPy has no such type: it is either an extension's, or a record of one field with this name.
        (b'V', 2) if dtype.typeobj().name().is_ok_and(|name| name == "bfloat16") => ElementType::BF16,
        (b'V', 2) if dtype.names().is_some_and(|names| names == ["bfloat16"]) => ElementType::BF16,
        _ => return None,
    })
}

/// The float type that an input asks of the result. The greatest wins.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Precision {
    /// Integers and Python's numbers go along with the other input, and alone give `float64`.
    Any,
    Single,
    Double,
}

impl Precision {
    #[inline]
    pub fn of(element: ElementType, has_own_type: bool) -> Self {
        match element {
            ElementType::F16 | ElementType::BF16 | ElementType::F32 | ElementType::ComplexF32 => Self::Single,
            ElementType::F64 | ElementType::ComplexF64 if has_own_type => Self::Double,
            _ => Self::Any,
        }
    }
}

pub struct Input<'py> {
    array: Bound<'py, PyUntypedArray>,
    pub element: ElementType,
    pub precision: Precision,
}

impl<'py> Input<'py> {
    /// `convert` is asked for all but a plain array.
    pub fn new(argument: &str, value: &Object<'py>, convert: &Object<'py>) -> PyResult<Self> {
        let plain = value.cast_exact::<PyUntypedArray>().ok();
        if let Some(input) = plain.and_then(|array| Self::in_place(array.clone(), true)) {
            return Ok(input);
        }
        let (array, has_own_type) = convert.call_method1("as_array", (value, argument))?.extract()?;
        Self::in_place(array, has_own_type).ok_or_else(|| wrong_type(argument, "an array of numbers", value))
    }

    fn in_place(array: Bound<'py, PyUntypedArray>, has_own_type: bool) -> Option<Self> {
        let element = element_type(&array)?;
        Some(Self { array, element, precision: Precision::of(element, has_own_type) })
    }

    pub fn shape(&self) -> &[usize] {
        self.array.shape()
    }

    pub fn view(&self) -> View<'_> {
        // SAFETY: NumPy vouches for the layout, `element_type` for the type and alignment, and `self` keeps
        // the array alive. As with NumPy's own functions, the caller must not write to it meanwhile.
        unsafe {
            View::from_raw_parts(data(&self.array), self.element, self.array.shape(), self.array.strides())
        }
    }
}

fn data(array: &Bound<'_, PyUntypedArray>) -> *mut u8 {
    // SAFETY: the pointer is that of a live array object.
    unsafe { (*array.as_array_ptr()).fields.data.cast() }
}

/// The caller's `out`, which must have the result's type and be apart from `inputs`.
pub fn writable<'a, 'py: 'a>(
    out: &'a Object<'py>,
    is_single: bool,
    inputs: impl Iterator<Item = &'a Input<'py>>,
    convert: &Object<'py>,
) -> PyResult<ViewMut<'a>> {
    let array = out.cast::<PyUntypedArray>().map_err(|_| wrong_type("out", "a NumPy array", out))?;
    let element = if is_single { ElementType::F32 } else { ElementType::F64 };
    if element_type(array) != Some(element) {
        return Err(wrong_value("out", &format!("aligned {element}, like the result"), array.dtype()));
    }
    convert.call_method1("require_writable", (out, "out"))?;
    for input in inputs {
        if convert.call_method1("overlap", (out, &input.array))?.is_truthy()? {
            return Err(PyValueError::new_err("out must not share memory with an input"));
        }
    }
    let (start, shape, strides) = (data(array), array.shape(), array.strides());
    // SAFETY: just checked: the elements are of this type, writable, distinct, and no input's.
    Ok(unsafe {
        if is_single {
            ViewMut::from_raw_parts(start.cast::<f32>(), shape, strides)
        } else {
            ViewMut::from_raw_parts(start.cast::<f64>(), shape, strides)
        }
    })
}

#[inline]
pub fn output_to_numpy(py: Python<'_>, output: Output) -> PyResult<Object<'_>> {
    match output {
        Output::F32(array) => to_numpy(py, array),
        Output::F64(array) => to_numpy(py, array),
        Output::C32(array) => to_numpy(py, array),
        Output::C64(array) => to_numpy(py, array),
        Output::I32(array) => to_numpy(py, array),
        Output::I64(array) => to_numpy(py, array),
        Output::Indices(indices) => to_numpy(py, signed(indices, |index| index as i64)),
        Output::Counts(counts) => to_numpy(py, signed(counts, u64::cast_signed)),
    }
}

/// `array` is in C order. No dimensions give a scalar.
pub fn to_numpy<T: numpy::Element + Copy>(py: Python<'_>, array: ArrayD<T>) -> PyResult<Object<'_>> {
    // rust-numpy takes 32 dimensions at most, and NumPy 64.
    if array.ndim() <= 32 {
        // To copy a few values costs less than an object that owns them.
        if !(1..=64).contains(&array.len()) || !array.is_standard_layout() {
            return Ok(array.into_pyarray(py).into_any());
        }
        // SAFETY: both arrays have this shape in C order, and the new one is filled before anything reads it.
        let copy = unsafe {
            let copy = PyArrayDyn::<T>::new(py, array.raw_dim(), false);
            copy.data().copy_from_nonoverlapping(array.as_ptr(), array.len());
            copy.into_any()
        };
        return if array.ndim() == 0 { copy.get_item(()) } else { Ok(copy) };
    }
    let shape = array.shape().to_vec();
    PyArray1::from_vec(py, array.into_raw_vec_and_offset().0).call_method1("reshape", (shape,))
}

fn signed<T>(array: ArrayD<T>, cast: impl Fn(T) -> i64) -> ArrayD<i64> {
    let shape = array.raw_dim();
    // Collecting reuses the memory.
    let values = array.into_raw_vec_and_offset().0.into_iter().map(cast).collect();
    ArrayD::from_shape_vec(shape, values).expect("the same shape")
}
