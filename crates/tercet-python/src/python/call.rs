//! One call from Python.

use std::cell::OnceCell;

use num_complex::Complex64;
use numpy::{PyArray1, PyArrayDescr, PyArrayDescrMethods, PyArrayMethods, PyUntypedArray};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyNone, PyString, PyTuple};
use smallvec::SmallVec;
use tercet::{ElementType, Metric, PerRow, View, ViewMut};

use super::array::{Input, Object, Precision, output_to_numpy, writable};
use super::dlpack::DeviceArray;
use super::scalar;
use super::watch::released;
use crate::call::{Call, Name, Outputs};
use crate::errors::{Result, axis_error, refusal, wrong_type, wrong_value};

struct Argument<'a, 'py> {
    name: &'a str,
    value: Borrowed<'a, 'py, PyAny>,
    /// Once it has been read as an array.
    input: OnceCell<Input<'py>>,
}

pub struct PyCall<'a, 'py> {
    /// Those that aren't `None`.
    arguments: SmallVec<[Argument<'a, 'py>; 16]>,
    /// For each [`bucket`], one more than the place of the last argument in it, or zero.
    places: [u8; 64],
    none: Argument<'a, 'py>,
    convert: &'a Object<'py>,
    gives_one: bool,
    pub is_on_gpu: bool,
}

/// Tells where the search for a name starts. Names that share a bucket only take longer to find.
#[inline(always)]
fn bucket(name: &str) -> usize {
    let letter = |letter: Option<u8>| usize::from(letter.unwrap_or(0));
    (letter(name.bytes().next()) + 7 * letter(name.bytes().next_back()) + 13 * name.len()) % 64
}

impl<'a, 'py> PyCall<'a, 'py> {
    #[inline]
    pub fn new(convert: &'a Object<'py>, gives_one: bool) -> Self {
        let none = Argument {
            name: "",
            value: PyNone::get(convert.py()).cast().expect("anything is an object"),
            input: OnceCell::new(),
        };
        Self { arguments: SmallVec::new(), places: [0; 64], none, convert, gives_one, is_on_gpu: false }
    }

    #[inline]
    pub fn push(&mut self, name: &'a str, value: Borrowed<'a, 'py, PyAny>) {
        if !value.is(self.none.value) {
            self.arguments.push(Argument { name, value, input: OnceCell::new() });
            self.places[bucket(name)] = self.arguments.len().min(u8::MAX.into()) as u8;
        }
    }

    pub fn py(&self) -> Python<'py> {
        self.convert.py()
    }

    #[inline(always)]
    fn find(&self, name: Name) -> Option<&Argument<'a, 'py>> {
        let candidates = self.arguments.get(..usize::from(self.places[bucket(name)]))?;
        candidates.iter().rfind(|argument| argument.name == name)
    }

    #[inline(always)]
    fn argument(&self, name: Name) -> &Argument<'a, 'py> {
        self.find(name).unwrap_or(&self.none)
    }

    #[inline(always)]
    pub fn value(&self, name: Name) -> &Object<'py> {
        &self.argument(name).value
    }

    #[inline(always)]
    pub fn on_gpu(&self, name: Name) -> Option<&DeviceArray> {
        if self.is_on_gpu { self.value(name).cast::<DeviceArray>().ok().map(Bound::get) } else { None }
    }

    /// An array in the host's memory.
    #[inline(always)]
    pub fn input(&self, name: Name) -> Result<&Input<'py>> {
        let argument = self.argument(name);
        let input = Input::new(name, &argument.value, self.convert)?;
        Ok(argument.input.get_or_init(|| input))
    }

    /// Of an array that has been read.
    #[inline(always)]
    fn shape(&self, name: Name) -> &[usize] {
        let on_host = || self.argument(name).input.get().map_or(&[][..], Input::shape);
        self.on_gpu(name).map_or_else(on_host, |array| &array.lengths)
    }

    /// The Python package has checked it: a number, or a flat array with one for each row.
    #[inline(always)]
    fn per_row<'s, T>(&'s self, name: Name) -> Result<PerRow<'s, T>>
    where
        T: numpy::Element + FromPyObjectOwned<'py> + Default,
        PerRow<'s, T>: From<T>,
    {
        let value = self.value(name);
        if self.on_gpu(name).is_some() {
            return Ok(T::default().into());
        } else if !value.is_instance_of::<PyUntypedArray>() {
            return Ok(value.extract::<T>().map_err(Into::<PyErr>::into)?.into());
        }
        let array = value.cast::<PyArray1<T>>().map_err(PyErr::from)?;
        // SAFETY: as with any input, the caller must not write to it meanwhile.
        Ok(<PerRow<T> as From<&[T]>>::from(unsafe { array.as_slice() }.map_err(PyErr::from)?))
    }
}

// Inlined, a lookup compares with a name that is known at compile time.
impl<'py> Call for PyCall<'_, 'py> {
    type Results = Object<'py>;

    #[inline(always)]
    fn has(&self, name: Name) -> bool {
        self.find(name).is_some()
    }

    #[inline(always)]
    fn array(&self, name: Name) -> Result<View<'_>> {
        if self.is_on_gpu {
            return Err(refusal(name, "has no GPU kernel; move the data to the CPU"));
        }
        Ok(self.input(name)?.view())
    }

    #[inline(always)]
    fn flag(&self, name: Name) -> Result<bool> {
        Ok(scalar::flag(name, self.value(name))?)
    }

    #[inline(always)]
    fn count(&self, name: Name) -> Result<usize> {
        Ok(scalar::whole(name, self.value(name))?)
    }

    #[inline(always)]
    fn real(&self, name: Name) -> Result<f64> {
        Ok(scalar::real(name, self.value(name), self.convert)?)
    }

    #[inline(always)]
    fn choice<T: Copy>(&self, name: Name, choices: &[(&str, T)]) -> Result<T> {
        Ok(scalar::choice(name, self.value(name), choices)?)
    }

    fn metric(&self) -> Result<Metric> {
        let (p, metric) = (self.value("p"), self.value("metric"));
        if p.is_instance_of::<PyString>() {
            let message = format!("p must be a number, not {p:?}; a name goes in metric=");
            return Err(PyTypeError::new_err(message).into());
        } else if metric.is_none() {
            return Ok(Metric::Minkowski);
        }
        Ok(metric
            .cast::<PyString>()
            .map_err(|_| wrong_type("metric", "a name", metric))?
            .to_str()?
            .parse()?)
    }

    #[inline(always)]
    fn axis(&self, name: Name, of: Name) -> Result<isize> {
        let axis = self.value(name);
        Ok(scalar::integer(name, axis)?.ok_or_else(|| axis_error(self.py(), axis, self.shape(of).len()))?)
    }

    #[inline(always)]
    fn number(&self, name: Name) -> Result<(Complex64, bool)> {
        if self.on_gpu(name).is_some() {
            return Ok((Complex64::ZERO, self.is_complex(name)));
        }
        Ok(scalar::number(name, self.value(name), self.convert)?)
    }

    #[inline(always)]
    fn counter(&self, name: Name) -> Result<u64> {
        Ok(if self.on_gpu(name).is_some() { 0 } else { scalar::whole(name, self.value(name))? })
    }

    #[inline(always)]
    fn reals(&self, name: Name) -> Result<PerRow<'_, f64>> {
        self.per_row(name)
    }

    #[inline(always)]
    fn counts(&self, name: Name) -> Result<PerRow<'_, usize>> {
        self.per_row(name)
    }

    #[inline(always)]
    fn counters(&self, name: Name) -> Result<PerRow<'_, u64>> {
        self.per_row(name)
    }

    #[inline(always)]
    fn is_complex(&self, name: Name) -> bool {
        let on_host = || self.argument(name).input.get().map(|input| input.element);
        let element = self.on_gpu(name).map(|array| array.element).or_else(on_host);
        matches!(element, Some(ElementType::ComplexF32 | ElementType::ComplexF64))
    }

    /// Without the option `single`, the arrays decide.
    #[inline]
    fn is_single(&self) -> bool {
        if self.has("single") {
            return self.value("single").is_truthy().unwrap_or_default();
        }
        let precision = |argument: &Argument| argument.input.get().map(|input| input.precision);
        let of_both = precision(self.argument("x")).max(precision(self.argument("y")));
        of_both.or_else(|| precision(self.argument("logits"))) == Some(Precision::Single)
    }

    #[inline(always)]
    fn is_wide(&self, of: Name) -> Result<bool> {
        const EXPECTED: &str = "int32 or int64";
        let dtype = self.value("dtype");
        if dtype.is_none() {
            return Ok(self.shape(of).last().is_some_and(|&categories| categories as u64 > 1 << 31));
        }
        let dtype = PyArrayDescr::new(dtype.py(), dtype).map_err(|_| wrong_type("dtype", EXPECTED, dtype))?;
        match (dtype.kind(), dtype.itemsize(), dtype.is_native_byteorder()) {
            (b'i', size @ (4 | 8), Some(true)) => Ok(size == 8),
            _ => Err(wrong_value("dtype", EXPECTED, dtype).into()),
        }
    }

    fn has_out(&self) -> bool {
        self.has("out")
    }

    fn fill(&self, body: impl FnOnce(ViewMut) -> tercet::Result<()> + Send) -> Result<Self::Results> {
        let inputs = self.arguments.iter().filter_map(|argument| argument.input.get());
        let view = writable(self.value("out"), self.is_single(), inputs, self.convert)?;
        released(self.py(), || body(view))?;
        Ok(PyTuple::new(self.py(), [self.value("out")])?.into_any())
    }

    #[inline]
    fn compute<R: Outputs>(&self, body: impl FnOnce() -> tercet::Result<R> + Send) -> Result<Self::Results> {
        let mut outputs =
            released(self.py(), body)?.into_iter().map(|output| output_to_numpy(self.py(), output));
        if self.gives_one {
            return Ok(outputs.next().expect("an operator has a result")?);
        }
        Ok(PyTuple::new(self.py(), outputs.collect::<PyResult<SmallVec<[_; 4]>>>()?)?.into_any())
    }
}
