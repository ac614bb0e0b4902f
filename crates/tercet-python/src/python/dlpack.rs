//! Arrays on a GPU, from DLPack's capsules.

use std::slice;

use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyTuple};
use tercet::ElementType;
use tercet::cuda::DeviceView;

/// The start of a `DLManagedTensor`.
#[repr(C)]
struct Tensor {
    data: u64,
    device_type: i32,
    device_id: i32,
    ndim: i32,
    code: u8,
    bits: u8,
    lanes: u16,
    shape: *const i64,
    /// In elements. Null stands for C order.
    strides: *const i64,
    byte_offset: u64,
}

const CUDA: i32 = 2;
const CUDA_MANAGED: i32 = 13;

impl Tensor {
    fn element(&self) -> Option<ElementType> {
        Some(match (self.code, self.bits, self.lanes) {
            (0, 8, 1) => ElementType::I8,
            (0, 16, 1) => ElementType::I16,
            (0, 32, 1) => ElementType::I32,
            (0, 64, 1) => ElementType::I64,
            (1, 8, 1) => ElementType::U8,
            (1, 16, 1) => ElementType::U16,
            (1, 32, 1) => ElementType::U32,
            (1, 64, 1) => ElementType::U64,
            (2, 16, 1) => ElementType::F16,
            (2, 32, 1) => ElementType::F32,
            (2, 64, 1) => ElementType::F64,
            (4, 16, 1) => ElementType::BF16,
            (5, 64, 1) => ElementType::ComplexF32,
            (5, 128, 1) => ElementType::ComplexF64,
            (6, 8, 1) => ElementType::Bool,
            _ => return None,
        })
    }
}

#[pyclass(frozen)]
pub struct DeviceArray {
    /// It isn't consumed, so it keeps the array alive and releases it itself.
    _capsule: Py<PyCapsule>,
    device: usize,
    #[pyo3(get)]
    pub address: u64,
    pub element: ElementType,
    #[pyo3(get)]
    itemsize: usize,
    pub lengths: Vec<usize>,
    /// In bytes.
    #[pyo3(get)]
    strides: Vec<isize>,
}

#[pymethods]
impl DeviceArray {
    #[new]
    pub fn new(capsule: Bound<'_, PyCapsule>, argument: &str) -> PyResult<Self> {
        // SAFETY: a capsule of this name holds a tensor, which lives as long as it does.
        let tensor = unsafe { capsule.pointer_checked(Some(c"dltensor"))?.cast::<Tensor>().as_ref() };
        if !matches!(tensor.device_type, CUDA | CUDA_MANAGED) {
            return Err(PyValueError::new_err(format!(
                "{argument} is not on an NVIDIA GPU; move the data to the CPU"
            )));
        }
        let element = tensor.element().ok_or_else(|| {
            PyTypeError::new_err(format!(
                "{argument} must hold plain numbers, not DLPack's type {}",
                tensor.code
            ))
        })?;
        let (address, itemsize) = (tensor.data + tensor.byte_offset, usize::from(tensor.bits / 8));
        let each = |values: *const i64| {
            // SAFETY: DLPack gives a value for each dimension.
            (tensor.ndim > 0 && !values.is_null())
                .then(|| unsafe { slice::from_raw_parts(values, tensor.ndim as usize) })
        };
        let lengths: Vec<_> =
            each(tensor.shape).unwrap_or_default().iter().map(|&len| len as usize).collect();
        let stride = |axis: usize| match each(tensor.strides) {
            Some(strides) => strides[axis] as isize,
            None => lengths[axis + 1..].iter().product::<usize>() as isize,
        };
        // CuPy divides a negative stride as if it were unsigned, which the wrapping product undoes.
        let strides = (0..lengths.len()).map(|axis| stride(axis).wrapping_mul(itemsize as isize)).collect();
        let alignment = if tensor.code == 5 { itemsize / 2 } else { itemsize };
        if !address.is_multiple_of(alignment as u64) && !lengths.contains(&0) {
            return Err(PyValueError::new_err(format!(
                "{argument} must be aligned to its elements on a GPU; copy it"
            )));
        }
        Ok(Self {
            _capsule: capsule.unbind(),
            device: tensor.device_id as usize,
            address,
            element,
            itemsize,
            lengths,
            strides,
        })
    }

    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, &self.lengths)
    }
}

impl DeviceArray {
    pub fn view(&self) -> DeviceView<'_> {
        // SAFETY: the library vouches for the layout, and frees its arrays in the order of the stream that the
        // work is queued on.
        unsafe {
            DeviceView::from_raw_parts(self.device, self.address, self.element, &self.lengths, &self.strides)
        }
    }
}
