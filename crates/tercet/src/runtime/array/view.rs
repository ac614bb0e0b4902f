//! Borrowed input arrays whose element type is known at run time.

use std::marker::PhantomData;
use std::ops::Deref;

use ndarray::{ArrayBase, ArrayRef, ArrayView, Data, Dimension};

use super::layout::{Layout, misfit, stride_shape, wrong_len};
use super::matrix::Matrix;
use crate::{Element, ElementType, Result};

/// An input array of any [`Element`] type, shape and strides.
///
/// Operations take `impl Into<View>`: an ndarray view, or a reference to an ndarray array, to a slice of numbers (one
/// dimension) or of `[T; N]` (a row each), or with the feature `nalgebra`, to one of its matrices.
/// [`View::row_major`] and [`View::from_slice`] give a slice a shape.
///
/// ```
/// # use {ndarray::array, tercet::*};
/// let matrix = array![[1.0, 2.0], [3.0, 4.0]];
/// assert_eq!(Integral::of(View::from(matrix.column(0))).trapezoid::<f64>()?[[]], 2.0);
/// # Ok::<(), tercet::Error>(())
/// ```
#[derive(Debug, Clone)]
pub struct View<'a> {
    pub(crate) data: *const u8,
    pub(crate) layout: Layout,
    borrow: PhantomData<&'a [u8]>,
}

// SAFETY: a view is a shared borrow of plain numbers.
unsafe impl Send for View<'_> {}
// SAFETY: as above.
unsafe impl Sync for View<'_> {}

#[doc(hidden)]
impl Deref for View<'_> {
    type Target = Layout;

    #[inline]
    fn deref(&self) -> &Layout {
        &self.layout
    }
}

impl<'a> View<'a> {
    /// Reads all of `data` as an array of `shape`, row after row.
    ///
    /// ```
    /// let rows = tercet::View::row_major(&[0.0, 0.0, 3.0, 4.0], &[2, 2])?;
    /// assert_eq!(tercet::Distances::new().pdist::<f64>(rows)?[0], 5.0);
    /// # Ok::<(), tercet::Error>(())
    /// ```
    ///
    /// # Errors
    /// If `data` has another length.
    pub fn row_major<T: Element>(data: &'a [T], shape: &[usize]) -> Result<Self> {
        let view = ArrayView::from_shape(shape, data).ok().filter(|view| view.len() == data.len());
        view.map(Self::from).ok_or_else(|| wrong_len("data", shape, data.len()))
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.layout.shape
    }

    /// The type of its elements.
    pub fn element_type(&self) -> ElementType {
        self.layout.element
    }

    /// Reads `data` as an array of `shape`, with `strides` counted in elements. They may be zero or
    /// negative: `data` starts at the array's lowest address.
    ///
    /// ```
    /// let columns_first = tercet::View::from_slice(&[1.0, 4.0, 2.0, 5.0, 3.0, 6.0], &[2, 3], &[1, 2])?;
    /// let areas = tercet::Integral::of(columns_first).trapezoid::<f64>()?;
    /// assert_eq!(areas.as_slice(), Some(&[4.0, 10.0][..]));
    /// # Ok::<(), tercet::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the array doesn't lie within `data`.
    pub fn from_slice<T: Element>(data: &'a [T], shape: &[usize], strides: &[isize]) -> Result<Self> {
        let len = data.len();
        let view = ArrayView::from_shape(stride_shape(shape, strides)?, data);
        view.map(Self::from).map_err(|_| misfit(shape, strides, &format!("reach past {len} elements")))
    }

    /// Views foreign memory, with `strides` counted in bytes from the first element at `data`.
    ///
    /// # Safety
    /// `shape` and `strides` have the same length, and the product of the non-zero lengths fits `isize`.
    /// Every element is initialised, aligned, part of one allocation, and not written to during `'a`.
    /// A `bool` may be any byte.
    pub unsafe fn from_raw_parts(
        data: *const u8,
        element: ElementType,
        shape: &[usize],
        strides: &[isize],
    ) -> Self {
        Self { data, layout: Layout::new(element, shape, strides), borrow: PhantomData }
    }

    /// The last axis, as a row, `offset` bytes from the first element.
    ///
    /// # Safety
    /// `offset` is that of a valid index into the other axes.
    #[inline]
    pub(crate) unsafe fn last_row(&self, offset: isize) -> Matrix<'a> {
        let columns = (self.shape[self.ndim() - 1], self.strides[self.ndim() - 1]);
        // SAFETY: with a valid offset, these are elements of this view.
        unsafe { Matrix::from_raw_parts(self.data.wrapping_offset(offset), self.element, (1, 0), columns) }
    }

    /// An array of one dimension, as a row, or of two.
    pub(crate) fn as_matrix(&self) -> Matrix<'a> {
        let axis = |axis: usize| (self.shape[axis], self.strides[axis]);
        let (rows, columns) = if self.ndim() == 1 { ((1, 0), axis(0)) } else { (axis(0), axis(1)) };
        assert!(self.ndim() <= 2);
        // SAFETY: these are all of the view's axes.
        unsafe { Matrix::from_raw_parts(self.data, self.element, rows, columns) }
    }

    /// The last two axes, `offset` bytes from the first element.
    ///
    /// # Safety
    /// `offset` is that of a valid index into the other axes.
    #[inline]
    pub(crate) unsafe fn last_matrix(&self, offset: isize) -> Matrix<'a> {
        let axis =
            |from_end: usize| (self.shape[self.ndim() - from_end], self.strides[self.ndim() - from_end]);
        let (rows, columns) = (axis(2), axis(1));
        // SAFETY: with a valid offset, these are elements of this view.
        unsafe { Matrix::from_raw_parts(self.data.wrapping_offset(offset), self.element, rows, columns) }
    }
}

impl<'a, T: Element, D: Dimension> From<ArrayView<'a, T, D>> for View<'a> {
    fn from(array: ArrayView<'a, T, D>) -> Self {
        Self { data: array.as_ptr().cast(), layout: Layout::of(&array), borrow: PhantomData }
    }
}

impl<'a, S: Data<Elem: Element>, D: Dimension> From<&'a ArrayBase<S, D>> for View<'a> {
    fn from(array: &'a ArrayBase<S, D>) -> Self {
        array.view().into()
    }
}

impl<'a, T: Element, D: Dimension> From<&'a ArrayRef<T, D>> for View<'a> {
    fn from(array: &'a ArrayRef<T, D>) -> Self {
        array.view().into()
    }
}

impl<'a, T: Element> From<&'a [T]> for View<'a> {
    fn from(values: &'a [T]) -> Self {
        ArrayView::from(values).into()
    }
}

impl<'a, T: Element, const N: usize> From<&'a [T; N]> for View<'a> {
    fn from(values: &'a [T; N]) -> Self {
        values.as_slice().into()
    }
}

impl<'a, T: Element> From<&'a Vec<T>> for View<'a> {
    fn from(values: &'a Vec<T>) -> Self {
        values.as_slice().into()
    }
}

impl<'a, T: Element, const N: usize> From<&'a [[T; N]]> for View<'a> {
    fn from(rows: &'a [[T; N]]) -> Self {
        ndarray::aview2(rows).into()
    }
}

impl<'a, T: Element, const N: usize, const ROWS: usize> From<&'a [[T; N]; ROWS]> for View<'a> {
    fn from(rows: &'a [[T; N]; ROWS]) -> Self {
        rows.as_slice().into()
    }
}

impl<'a, T: Element, const N: usize> From<&'a Vec<[T; N]>> for View<'a> {
    fn from(rows: &'a Vec<[T; N]>) -> Self {
        rows.as_slice().into()
    }
}

/// Its rows are the view's. A type that has one column, such as `DVector`, has one dimension.
#[cfg(feature = "nalgebra")]
impl<'a, T: Element, R: nalgebra::Dim, C: nalgebra::Dim, S: nalgebra::RawStorage<T, R, C>>
    From<&'a nalgebra::Matrix<T, R, C, S>> for View<'a>
{
    fn from(matrix: &'a nalgebra::Matrix<T, R, C, S>) -> Self {
        let (shape, strides): ([usize; 2], [usize; 2]) = (matrix.shape().into(), matrix.strides().into());
        let strides = strides.map(|stride| stride.wrapping_mul(size_of::<T>()).cast_signed());
        let ndim = if C::try_to_usize() == Some(1) { 1 } else { 2 };
        // SAFETY: `RawStorage` promises these elements, and the matrix is borrowed.
        unsafe { Self::from_raw_parts(matrix.as_ptr().cast(), T::TYPE, &shape[..ndim], &strides[..ndim]) }
    }
}
