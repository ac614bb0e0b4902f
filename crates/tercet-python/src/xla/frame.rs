//! One call's operands, options and results.

use std::any::Any;
use std::cell::OnceCell;
use std::ffi::{c_int, c_void};

use ndarray::ArrayD;
use num_complex::{Complex32, Complex64};
use tercet::{Element, ElementType, Error, Metric, PerRow, View, ViewMut};

use super::abi::{self, CallFrame};
use crate::call::{Call, Name, Output, Outputs};
use crate::errors::{Result, refusal};

/// A buffer, valid for the call.
struct Array {
    data: *mut u8,
    element: ElementType,
    shape: Vec<usize>,
    strides: Vec<isize>,
    /// An option's values for each row, in the type that the library reads.
    widened: OnceCell<Box<dyn Any>>,
}

pub struct Frame<'a> {
    operands: Vec<(&'a str, Array)>,
    results: Vec<Array>,
    options: Vec<(&'a [u8], c_int, *const c_void)>,
}

/// # Safety
/// There are `len` values.
unsafe fn slice<'a, T>(values: *const T, len: i64) -> &'a [T] {
    // SAFETY: passed on. An empty list may be null.
    if len == 0 { &[] } else { unsafe { std::slice::from_raw_parts(values, len as usize) } }
}

impl<'a> Frame<'a> {
    /// The option `operands` names those that are given, and `layout` has a letter for each: `.` if it comes as
    /// it is, and NumPy's kind if it comes with a last axis of 32-bit words, since JAX would narrow it.
    ///
    /// # Safety
    /// `frame` is XLA's, in a call to execute.
    pub unsafe fn new(frame: &'a CallFrame) -> Result<Self> {
        let abi::Attributes { len, kinds, names, values, .. } = frame.attributes;
        // SAFETY: XLA's lists have these lengths, and point to what their types say.
        unsafe {
            let names = slice(names, len).iter().map(|&name| slice((*name).bytes, (*name).len as i64));
            let options = names
                .zip(slice(kinds, len))
                .zip(slice(values, len))
                .map(|((name, &kind), &value)| (name, kind, value));
            let [arguments, results] =
                [&frame.arguments, &frame.results].map(|list| slice(list.buffers, list.len).iter());
            let results = results.map(|&buffer| Array::new(&*buffer, '.')).collect::<Result<_>>()?;
            let mut frame = Self { operands: Vec::new(), results, options: options.collect() };
            let described = frame.text("operands")?.split(' ').zip(frame.text("layout")?.chars());
            for ((name, kind), &buffer) in described.zip(arguments) {
                frame.operands.push((name, Array::new(&*buffer, kind)?));
            }
            if frame.results.is_empty() {
                return Err(refusal("result", "is missing"));
            }
            Ok(frame)
        }
    }

    fn operand(&self, name: Name) -> Result<&Array> {
        let found = self.operands.iter().find(|operand| operand.0 == name);
        found.map(|operand| &operand.1).ok_or_else(|| refusal(name, "is missing"))
    }

    fn option(&self, name: Name, kind: c_int) -> Result<*const c_void> {
        let found = self.options.iter().find(|option| (option.0, option.1) == (name.as_bytes(), kind));
        found.map(|option| option.2).ok_or_else(|| refusal(name, "is missing"))
    }

    pub fn text(&self, name: Name) -> Result<&'a str> {
        let text = self.option(name, abi::STRING_ATTRIBUTE)?.cast::<abi::Text>();
        // SAFETY: an attribute of this kind is such a span.
        str::from_utf8(unsafe { slice((*text).bytes, (*text).len as i64) })
            .map_err(|_| refusal(name, "must be UTF-8"))
    }

    /// An operand's `values`, broadcast to the rows of the first operand.
    fn per_row<'s, T: Copy + 'static>(&'s self, name: Name, values: Vec<T>) -> Result<PerRow<'s, T>>
    where
        PerRow<'s, T>: From<T>,
    {
        let (array, first) = (self.operand(name)?, &self.operands[0].1.shape);
        if array.shape.is_empty() {
            return Ok(values[0].into());
        }
        let values = ArrayD::from_shape_vec(&array.shape[..], values).expect("the operand's own values");
        let each = values.broadcast(&first[..first.len().saturating_sub(1)]);
        let each: Vec<T> =
            each.ok_or_else(|| refusal(name, "must broadcast to the rows"))?.iter().copied().collect();
        let kept =
            array.widened.get_or_init(|| Box::new(each)).downcast_ref().expect("an option has one type");
        Ok(<PerRow<T> as From<&Vec<T>>>::from(kept))
    }

    fn scalar<T: Element>(&self, name: Name) -> Result<T> {
        // SAFETY: an attribute of this kind is such a scalar.
        let scalar = unsafe { &*self.option(name, abi::SCALAR_ATTRIBUTE)?.cast::<abi::Scalar>() };
        if abi::element(scalar.element).is_none_or(|(element, _)| element != T::TYPE) {
            return Err(refusal(name, format!("must be {}", T::TYPE)));
        }
        // SAFETY: it holds a `T`.
        Ok(unsafe { scalar.value.cast::<T>().read_unaligned() })
    }
}

impl Call for Frame<'_> {
    type Results = ();

    fn has(&self, name: Name) -> bool {
        self.operands.iter().any(|operand| operand.0 == name)
            || self.options.iter().any(|option| option.0 == name.as_bytes())
    }

    fn array(&self, name: Name) -> Result<View<'_>> {
        self.operand(name).map(Array::view)
    }

    fn flag(&self, name: Name) -> Result<bool> {
        self.scalar(name)
    }

    fn count(&self, name: Name) -> Result<usize> {
        self.scalar::<i64>(name)?.try_into().map_err(|_| refusal(name, "must not be negative"))
    }

    fn real(&self, name: Name) -> Result<f64> {
        self.scalar(name)
    }

    fn choice<T: Copy>(&self, name: &'static str, choices: &[(&str, T)]) -> Result<T> {
        let text = self.text(name)?;
        let chosen = choices.iter().find(|(known, _)| *known == text);
        chosen.map(|&(_, chosen)| chosen).ok_or_else(|| refusal(name, format!("can't be {text:?}")))
    }

    fn metric(&self) -> Result<Metric> {
        Ok(self.text("metric")?.parse()?)
    }

    fn axis(&self, name: Name, _: Name) -> Result<isize> {
        Ok(self.scalar::<i64>(name)? as isize)
    }

    fn number(&self, name: Name) -> Result<(Complex64, bool)> {
        Ok((self.operand(name)?.numbers(name)?[0], self.is_complex(name)))
    }

    fn counter(&self, name: Name) -> Result<u64> {
        Ok(self.operand(name)?.counters(name)?[0])
    }

    fn reals(&self, name: Name) -> Result<PerRow<'_, f64>> {
        self.per_row(name, self.operand(name)?.numbers(name)?.iter().map(|value| value.re).collect())
    }

    fn counts(&self, name: Name) -> Result<PerRow<'_, usize>> {
        let counts = self.operand(name)?.integers(name)?;
        self.per_row(name, counts.into_iter().map(|count| count.try_into().unwrap_or(0)).collect())
    }

    fn counters(&self, name: Name) -> Result<PerRow<'_, u64>> {
        self.per_row(name, self.operand(name)?.counters(name)?)
    }

    fn is_complex(&self, name: Name) -> bool {
        self.operand(name)
            .is_ok_and(|array| matches!(array.element, ElementType::ComplexF32 | ElementType::ComplexF64))
    }

    fn is_single(&self) -> bool {
        matches!(self.results[0].element, ElementType::F32 | ElementType::ComplexF32)
    }

    fn is_wide(&self, _: Name) -> Result<bool> {
        Ok(self.results[0].element == ElementType::I64)
    }

    fn has_out(&self) -> bool {
        true
    }

    fn fill(&self, body: impl FnOnce(ViewMut) -> tercet::Result<()>) -> Result<()> {
        Ok(body(self.results[0].view_mut()?)?)
    }

    fn compute<R: Outputs>(&self, body: impl FnOnce() -> tercet::Result<R>) -> Result<()> {
        self.results.iter().zip(body()?).try_for_each(|(result, output)| match output {
            Output::F32(values) => result.fill(&values),
            Output::F64(values) => result.fill(&values),
            Output::C32(values) => result.fill(&values),
            Output::C64(values) => result.fill(&values),
            Output::I32(values) => result.fill(&values),
            Output::I64(values) => result.fill(&values),
            Output::Indices(indices) => result.fill_integers("indices", &indices.mapv(|index| index as i64)),
            Output::Counts(counts) => result.fill_integers("counts", &counts.mapv(u64::cast_signed)),
        })
    }
}

impl Array {
    /// # Safety
    /// `buffer` is XLA's.
    unsafe fn new(buffer: &abi::Buffer, kind: char) -> Result<Self> {
        // SAFETY: the buffer has that many dimensions.
        let mut shape: Vec<_> =
            unsafe { slice(buffer.shape, buffer.ndim) }.iter().map(|&len| len as usize).collect();
        let stored = abi::element(buffer.element).ok_or_else(|| refusal("operand", "has an unknown type"))?;
        let (element, size) =
            match (kind, if kind == '.' { None } else { shape.pop().map(|words| words * stored.1) }) {
                ('.', _) => stored,
                ('i', Some(8)) => (ElementType::I64, 8),
                ('u', Some(8)) => (ElementType::U64, 8),
                ('f', Some(8)) => (ElementType::F64, 8),
                ('c', Some(16)) => (ElementType::ComplexF64, 16),
                _ => return Err(refusal("layout", "doesn't fit the operands")),
            };
        if !shape.contains(&0) && !buffer.data.addr().is_multiple_of(size.min(8)) {
            return Err(refusal("operand", "must be aligned"));
        }
        let strides = (0..shape.len())
            .map(|axis| (shape[axis + 1..].iter().product::<usize>() * size) as isize)
            .collect();
        Ok(Self { data: buffer.data, element, shape, strides, widened: OnceCell::new() })
    }

    fn view(&self) -> View<'_> {
        // SAFETY: XLA's buffer has this layout, and nothing writes to an operand.
        unsafe { View::from_raw_parts(self.data, self.element, &self.shape, &self.strides) }
    }

    /// For a result.
    fn view_mut(&self) -> Result<ViewMut<'_>> {
        let (shape, strides) = (&self.shape, &self.strides);
        // SAFETY: XLA's buffer has this layout, and a result is this call's alone.
        unsafe {
            match self.element {
                ElementType::F32 => Ok(ViewMut::from_raw_parts(self.data.cast::<f32>(), shape, strides)),
                ElementType::F64 => Ok(ViewMut::from_raw_parts(self.data.cast::<f64>(), shape, strides)),
                element => Err(refusal("result", format!("can't be {element}"))),
            }
        }
    }

    /// For a result. `values` are in C order.
    fn fill<T: Element>(&self, values: &ArrayD<T>) -> Result<()> {
        let flat = values.as_slice().filter(|_| T::TYPE == self.element && values.shape() == self.shape);
        let flat = flat
            .ok_or_else(|| refusal("result", format!("must be {} of shape {:?}", T::TYPE, values.shape())))?;
        // SAFETY: the buffer has this type and size, and is this call's alone.
        unsafe { self.data.copy_from_nonoverlapping(flat.as_ptr().cast(), size_of_val(flat)) };
        Ok(())
    }

    fn fill_integers(&self, name: Name, values: &ArrayD<i64>) -> Result<()> {
        if self.element == ElementType::I64 {
            return self.fill(values);
        } else if values.iter().any(|&value| i32::try_from(value).is_err()) {
            return Err(refusal(name, "past 2**31 need jax_enable_x64"));
        }
        self.fill(&values.mapv(|value| value as i32))
    }

    fn values<T: Element>(&self) -> Option<impl Iterator<Item = T>> {
        // SAFETY: the buffer has this type and size.
        let values = || unsafe { slice(self.data.cast::<T>(), self.shape.iter().product::<usize>() as i64) };
        (self.element == T::TYPE).then(|| values().iter().copied())
    }

    /// The values of an option, which come as 32 or 64 bits.
    fn integers(&self, argument: Name) -> Result<Vec<i128>> {
        fn widened<T: Element + Into<i128>>(array: &Array) -> Option<Vec<i128>> {
            Some(array.values::<T>()?.map(Into::into).collect())
        }
        let readers = [widened::<i32>, widened::<u32>, widened::<i64>, widened::<u64>];
        let problem = || format!("must be an integer, not {}", self.element);
        readers
            .iter()
            .find_map(|read| read(self))
            .ok_or_else(|| Error::Type { argument, problem: problem() }.into())
    }

    fn counters(&self, argument: Name) -> Result<Vec<u64>> {
        let counter = |value: i128| {
            value
                .try_into()
                .map_err(|_| refusal(argument, format!("must be from 0 to 2**64 - 1, not {value}")))
        };
        self.integers(argument)?.into_iter().map(counter).collect()
    }

    /// Like [`Self::integers`].
    fn numbers(&self, argument: Name) -> Result<Vec<Complex64>> {
        let wide = |value: Complex32| Complex64::new(value.re.into(), value.im.into());
        let floats = (self.values::<f64>().map(|values| values.map(Complex64::from).collect()))
            .or_else(|| Some(self.values::<f32>()?.map(|value| wide(value.into())).collect()))
            .or_else(|| Some(self.values()?.map(wide).collect()))
            .or_else(|| Some(self.values()?.collect()));
        floats.map_or_else(
            || Ok(self.integers(argument)?.into_iter().map(|value| (value as f64).into()).collect()),
            Ok,
        )
    }
}
