//! Borrowed output arrays, which need not be initialised.

use std::marker::PhantomData;

use ndarray::{ArrayBase, ArrayRef, ArrayViewMut, DataMut, Dimension};

use super::layout::{Layout, misfit, stride_shape, wrong_len};
use crate::{Float, Result};

/// An output array of `f32` or `f64`, with any strides that keep its elements apart.
///
/// ```
/// # use {ndarray::array, tercet::*};
/// let mut every_other = [0.0f32; 5];
/// let out = ViewMut::from_slice(&mut every_other, &[3], &[2])?;
/// Distances::new().pdist_into(&array![[0], [1], [5]], out)?;
/// assert_eq!(every_other, [1.0, 0.0, 5.0, 0.0, 4.0]);
/// # Ok::<(), tercet::Error>(())
/// ```
#[derive(Debug)]
pub struct ViewMut<'a> {
    pub(crate) data: *mut u8,
    pub(crate) layout: Layout,
    borrow: PhantomData<&'a ()>,
}

// SAFETY: it is an exclusive borrow of plain numbers.
unsafe impl Send for ViewMut<'_> {}
// SAFETY: a shared one is written to only by unsafe code, which keeps each thread to its own elements.
unsafe impl Sync for ViewMut<'_> {}

impl<'a> ViewMut<'a> {
    /// Like [`View::row_major`](crate::View::row_major).
    ///
    /// # Errors
    /// If `data` has another length.
    pub fn row_major<T: Float>(data: &'a mut [T], shape: &[usize]) -> Result<Self> {
        let len = data.len();
        let view = ArrayViewMut::from_shape(shape, data).ok().filter(|view| view.len() == len);
        view.map(Self::from).ok_or_else(|| wrong_len("data", shape, len))
    }

    /// Like [`View::from_slice`](crate::View::from_slice).
    ///
    /// # Errors
    /// If the array doesn't lie within `data`, or its elements overlap.
    pub fn from_slice<T: Float>(data: &'a mut [T], shape: &[usize], strides: &[isize]) -> Result<Self> {
        let len = data.len();
        let view = ArrayViewMut::from_shape(stride_shape(shape, strides)?, data);
        view.map(Self::from).map_err(|_| misfit(shape, strides, &format!("overlap or pass {len} elements")))
    }

    /// Like [`View::from_raw_parts`](crate::View::from_raw_parts).
    ///
    /// # Safety
    /// As there, but the elements are writable and distinct, need not be initialised, and are not read or
    /// written by anything else during `'a`.
    pub unsafe fn from_raw_parts<T: Float>(data: *mut T, shape: &[usize], strides: &[isize]) -> Self {
        Self { data: data.cast(), layout: Layout::new(T::TYPE, shape, strides), borrow: PhantomData }
    }
}

impl<'a, T: Float, D: Dimension> From<ArrayViewMut<'a, T, D>> for ViewMut<'a> {
    fn from(mut array: ArrayViewMut<'a, T, D>) -> Self {
        Self { data: array.as_mut_ptr().cast(), layout: Layout::of(&array), borrow: PhantomData }
    }
}

impl<'a, T: Float, D: Dimension> From<&'a mut ArrayRef<T, D>> for ViewMut<'a> {
    fn from(array: &'a mut ArrayRef<T, D>) -> Self {
        array.view_mut().into()
    }
}

impl<'a, S: DataMut<Elem: Float>, D: Dimension> From<&'a mut ArrayBase<S, D>> for ViewMut<'a> {
    fn from(array: &'a mut ArrayBase<S, D>) -> Self {
        array.view_mut().into()
    }
}
