//! What a Python `Index` keeps. The package deals with other libraries' arrays, and with shapes of row numbers.

use std::path::PathBuf;

use half::{bf16, f16};
use ndarray::{Array1, ArrayD, Dimension};
use numpy::PyReadonlyArray1;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict};
use tercet::{Distances, Element, ElementType, Float, IndexSearch, View};

use crate::call::{Call, Output, With};
use crate::errors::Result;
use crate::python::array::{Input, Object, Precision, output_to_numpy, to_numpy};
use crate::python::call::PyCall;
use crate::python::scalar::{flag, real, whole};
use crate::python::watch::released;

#[pyclass(frozen)]
pub struct Index {
    index: tercet::Index,
    convert: Py<PyAny>,
}

#[pymethods]
impl Index {
    /// `arguments` has `y`, the metric and its parameters.
    #[new]
    fn new(arguments: &Bound<'_, PyDict>, convert: &Object) -> PyResult<Self> {
        let named = arguments.iter().map(|(name, value)| Ok((name.extract::<String>()?, value)));
        let (named, mut call) = (named.collect::<PyResult<Vec<_>>>()?, PyCall::new(convert, false));
        named.iter().for_each(|(name, value)| call.push(name, value.as_borrowed()));
        let (options, y) = read(&call).map_err(|error| error.into_python(call.py()))?;
        Self::made_by(convert, || options.index(y))
    }

    #[staticmethod]
    fn load(path: PathBuf, mmap: &Object, convert: &Object) -> PyResult<Self> {
        if flag("mmap", mmap)? {
            // SAFETY: as with `numpy.memmap`, the caller has been told to leave the file alone.
            return Self::made_by(convert, || unsafe { tercet::Index::load_mapped(path) });
        }
        Self::made_by(convert, || tercet::Index::load(path))
    }

    #[staticmethod]
    fn from_bytes(bytes: &[u8], convert: &Object) -> PyResult<Self> {
        Self::made_by(convert, || tercet::Index::from_bytes(bytes))
    }

    fn save(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        released(py, || self.index.save(path))
    }

    fn to_bytes<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyBytes>> {
        let bytes = released(py, || self.index.to_bytes())?;
        // Unlike `new`, this reports a lack of memory.
        PyBytes::new_with(py, bytes.len(), |room| {
            room.copy_from_slice(&bytes);
            Ok(())
        })
    }

    fn copy(&self, py: Python<'_>) -> Self {
        Self { index: self.index.clone(), convert: self.convert.clone_ref(py) }
    }

    /// Without `single`, the arrays decide whether distances are 32-bit floats.
    fn nearest<'py>(
        &self,
        x: &Object<'py>,
        y_mask: Option<&Object<'py>>,
        single: Option<bool>,
        radius: Option<&Object<'py>>,
        k: &Object<'py>,
        largest: Option<&Object<'py>>,
    ) -> PyResult<(Object<'py>, Object<'py>)> {
        let (py, (x, mask)) = (x.py(), self.inputs(x, y_mask)?);
        let radius = radius.map(|radius| real("radius", radius, self.convert.bind(py))).transpose()?;
        let search = (self.search(&mask).with(radius, IndexSearch::radius))
            .with(largest.map(|largest| flag("largest", largest)).transpose()?, IndexSearch::largest);
        let run = if self.is_single(&x, single) { nearest::<f32> } else { nearest::<f64> };
        let (x, k) = (x.view(), whole("k", k)?);
        let [distances, indices] = released(py, || run(&search, x, k))?;
        Ok((output_to_numpy(py, distances)?, output_to_numpy(py, indices)?))
    }

    fn within<'py>(
        &self,
        x: &Object<'py>,
        y_mask: Option<&Object<'py>>,
        single: Option<bool>,
        radius: &Object<'py>,
    ) -> PyResult<(Object<'py>, Object<'py>, Object<'py>)> {
        let (py, (x, mask)) = (x.py(), self.inputs(x, y_mask)?);
        let run = if self.is_single(&x, single) { within::<f32> } else { within::<f64> };
        let (search, x, radius) =
            (self.search(&mask), x.view(), real("radius", radius, self.convert.bind(py))?);
        let [distances, indices, indptr] = released(py, || run(&search, x, radius))?;
        Ok((output_to_numpy(py, distances)?, output_to_numpy(py, indices)?, output_to_numpy(py, indptr)?))
    }

    /// Gives the first of the rows' numbers.
    fn add(&self, rows: &Object) -> PyResult<usize> {
        let input = Input::new("rows", rows, self.convert.bind(rows.py()))?;
        let view = input.view();
        Ok(released(rows.py(), || self.index.add(view))?.start)
    }

    fn remove(&self, py: Python<'_>, numbers: PyReadonlyArray1<usize>) -> PyResult<()> {
        let numbers = numbers.as_slice()?;
        released(py, || self.index.remove(numbers))
    }

    fn numbers<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        output_to_numpy(py, released(py, || self.index.numbers().map(flat))?)
    }

    /// Floats of 16 bits come as their bits.
    fn rows<'py>(&self, py: Python<'py>, numbers: PyReadonlyArray1<usize>) -> PyResult<Object<'py>> {
        let numbers = numbers.as_slice()?;
        macro_rules! by_type {
            ($($variant:ident $element:ty),*) => {
                match self.index.element_type() {
                    $(ElementType::$variant => self.rows_as(py, numbers, |value: $element| value),)*
                    ElementType::F16 => self.rows_as(py, numbers, f16::to_bits),
                    ElementType::BF16 => self.rows_as(py, numbers, bf16::to_bits),
                    _ => self.rows_as(py, numbers, |value: f64| value),
                }
            };
        }
        by_type!(Bool bool, U8 u8, U16 u16, U32 u32, U64 u64, I8 i8, I16 i16, I32 i32, I64 i64, F32 f32)
    }

    fn __len__(&self) -> usize {
        self.index.len()
    }

    #[getter]
    fn shape(&self) -> (usize, usize) {
        (self.index.next_number(), self.index.width())
    }

    #[getter]
    fn dtype(&self) -> String {
        self.index.element_type().to_string()
    }

    #[getter]
    fn metric(&self) -> String {
        self.index.metric().to_string()
    }

    #[getter]
    fn p(&self) -> f64 {
        self.index.p()
    }
}

impl Index {
    fn made_by(
        convert: &Object,
        make: impl FnOnce() -> tercet::Result<tercet::Index> + Send,
    ) -> PyResult<Self> {
        Ok(Self { index: released(convert.py(), make)?, convert: convert.clone().unbind() })
    }

    fn inputs<'py>(
        &self,
        x: &Object<'py>,
        y_mask: Option<&Object<'py>>,
    ) -> PyResult<(Input<'py>, Option<Input<'py>>)> {
        let convert = self.convert.bind(x.py());
        Ok((
            Input::new("x", x, convert)?,
            y_mask.map(|mask| Input::new("y_mask", mask, convert)).transpose()?,
        ))
    }

    fn search<'a>(&'a self, mask: &'a Option<Input>) -> IndexSearch<'a> {
        self.index.search().with(mask.as_ref().map(Input::view), IndexSearch::y_mask)
    }

    fn is_single(&self, x: &Input, single: Option<bool>) -> bool {
        single.unwrap_or(x.precision.max(Precision::of(self.index.element_type(), true)) == Precision::Single)
    }

    fn rows_as<'py, T: Element, Stored: numpy::Element + Copy>(
        &self,
        py: Python<'py>,
        numbers: &[usize],
        stored: impl Fn(T) -> Stored,
    ) -> PyResult<Object<'py>> {
        let rows = released(py, || self.index.rows::<T>(numbers))?;
        let shape = rows.raw_dim().into_dyn();
        // Collecting reuses the memory.
        let values = rows.into_raw_vec_and_offset().0.into_iter().map(stored).collect();
        to_numpy(py, ArrayD::from_shape_vec(shape, values).expect("the same shape"))
    }
}

fn read<'a>(call: &'a PyCall) -> Result<(Distances<'a>, View<'a>)> {
    Ok((
        Distances::new()
            .metric(call.metric()?)
            .p(call.real("p")?)
            .with(call.optional("w", Call::array)?, Distances::weights)
            .with(call.optional("V", Call::array)?, Distances::variances)
            .with(call.optional("VI", Call::array)?, Distances::inverse_covariance)
            .with(call.optional("boxsize", Call::array)?, Distances::boxsize),
        call.array("y")?,
    ))
}

fn nearest<T: Float>(search: &IndexSearch, x: View, k: usize) -> tercet::Result<[Output; 2]>
where
    Output: From<ArrayD<T>>,
{
    search.nearest::<T>(x, k).map(|found| [found.distances.into(), Output::Indices(found.indices)])
}

fn within<T: Float>(search: &IndexSearch, x: View, radius: f64) -> tercet::Result<[Output; 3]>
where
    Output: From<ArrayD<T>>,
{
    let found = search.within::<T>(x, radius)?;
    Ok([Array1::from(found.distances).into_dyn().into(), flat(found.indices), flat(found.indptr)])
}

fn flat(indices: Vec<usize>) -> Output {
    Output::Indices(Array1::from(indices).into_dyn())
}
