//! An array's type, shape and strides, apart from where it lies.

use std::fmt;
use std::ops::{Deref, DerefMut};

use ndarray::{ArrayRef, Dimension, IxDyn, ShapeBuilder};
use smallvec::SmallVec;

use crate::{Element, ElementType, Error, Result};

/// One value for each dimension. Unlike a bare `SmallVec`, it is cloned by copying, which tiny calls notice.
#[derive(PartialEq, Eq)]
pub struct Dims<T>(SmallVec<[T; 4]>);

impl<T: Copy> Dims<T> {
    #[inline]
    pub fn from_slice(values: &[T]) -> Self {
        match *values {
            [] => Self(SmallVec::new()),
            [a] => Self(SmallVec::from_buf_and_len([a; 4], 1)),
            [a, b] => Self(SmallVec::from_buf_and_len([a, b, b, b], 2)),
            _ => Self(SmallVec::from_slice(values)),
        }
    }

    #[inline(always)]
    pub fn without(&self, axis: usize) -> Self {
        match self[..] {
            [_] => Self::from_slice(&[]),
            [a, b] => Self::from_slice(&[if axis == 0 { b } else { a }]),
            _ => self[..axis].iter().chain(&self[axis + 1..]).copied().collect(),
        }
    }
}

impl<T: Copy> Clone for Dims<T> {
    #[inline]
    fn clone(&self) -> Self {
        Self::from_slice(self)
    }
}

impl<T> Deref for Dims<T> {
    type Target = SmallVec<[T; 4]>;

    #[inline]
    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<T> DerefMut for Dims<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

impl<T> FromIterator<T> for Dims<T> {
    #[inline]
    fn from_iter<I: IntoIterator<Item = T>>(values: I) -> Self {
        Self(values.into_iter().collect())
    }
}

impl<T: fmt::Debug> fmt::Debug for Dims<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

/// All that argument checks need, so that inputs, outputs and a GPU's arrays share them but no pointer.
#[derive(Debug, Clone)]
pub struct Layout {
    pub(crate) element: ElementType,
    pub(crate) shape: Dims<usize>,
    /// In bytes.
    pub(crate) strides: Dims<isize>,
}

impl Layout {
    #[inline]
    pub(crate) fn new(element: ElementType, shape: &[usize], strides: &[isize]) -> Self {
        Self { element, shape: Dims::from_slice(shape), strides: Dims::from_slice(strides) }
    }

    pub(crate) fn of<T: Element, D: Dimension>(array: &ArrayRef<T, D>) -> Self {
        // An axis of one element may have any stride, however large.
        let strides = array.strides().iter().map(|stride| stride.wrapping_mul(size_of::<T>() as isize));
        Self { element: T::TYPE, shape: Dims::from_slice(array.shape()), strides: strides.collect() }
    }

    pub(crate) fn ndim(&self) -> usize {
        self.shape.len()
    }

    pub(crate) fn require_real(&self, argument: &'static str) -> Result<()> {
        match self.element.part() {
            None => Ok(()),
            Some(_) => Err(Error::wrong_type(argument, format!("must be real, not {}", self.element))),
        }
    }

    /// The same elements, repeated to fill `shape`.
    #[cfg(feature = "cuda")]
    pub(crate) fn broadcast_to(&self, argument: &'static str, shape: &[usize]) -> Result<Self> {
        let misfit =
            || Error::value(argument, format!("must broadcast to {shape:?}, but has {:?}", self.shape));
        let added = shape.len().checked_sub(self.ndim()).ok_or_else(misfit)?;
        let stride = |axis: usize| match axis.checked_sub(added) {
            Some(own) if self.shape[own] == shape[axis] => Ok(self.strides[own]),
            Some(own) if self.shape[own] != 1 => Err(misfit()),
            _ => Ok(0),
        };
        let strides = (0..shape.len()).map(stride).collect::<Result<_>>()?;
        Ok(Self { element: self.element, shape: Dims::from_slice(shape), strides })
    }

    pub(crate) fn require_shape(&self, argument: &'static str, shape: &[usize]) -> Result<()> {
        let problem = || format!("must have shape {shape:?}, not {:?}", self.shape);
        if self.shape[..] == *shape { Ok(()) } else { Err(Error::value(argument, problem())) }
    }
}

pub fn stride_shape(shape: &[usize], strides: &[isize]) -> Result<ndarray::StrideShape<IxDyn>> {
    if shape.len() != strides.len() {
        return Err(misfit(shape, strides, "differ in length"));
    }
    // ndarray reads a stride's bits as signed.
    let strides: Dims<usize> = strides.iter().map(|stride| stride.cast_unsigned()).collect();
    Ok(IxDyn(shape).strides(IxDyn(&strides)))
}

pub fn misfit(shape: &[usize], strides: &[isize], problem: &str) -> Error {
    Error::value("shape", format!("{shape:?} and strides {strides:?} {problem}"))
}

pub fn wrong_len(argument: &'static str, shape: &[usize], len: usize) -> Error {
    Error::value(argument, format!("must have a value for each place of shape {shape:?}, not {len}"))
}
