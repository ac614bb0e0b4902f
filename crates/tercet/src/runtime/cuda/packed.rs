//! The structs of `arrays.cuh`, which kernels' arguments are made of. Every field has eight bytes.

use super::array::{DeviceArray, DeviceView};
use crate::runtime::array::batch;
use crate::{ElementType, Error, Result};

const MAX_AXES: usize = 16;

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Batch<const N: usize> {
    count: usize,
    axes: [Axis<N>; MAX_AXES],
}

#[repr(C)]
#[derive(Clone, Copy)]
struct Axis<const N: usize> {
    len: usize,
    strides: [isize; N],
}

impl<const N: usize> Batch<N> {
    pub const ONE_ITEM: Self = Self { count: 0, axes: [Axis { len: 1, strides: [0; N] }; MAX_AXES] };

    pub fn of(batch: &batch::Batch<N>) -> Result<Self> {
        let mut packed = Self { count: batch.axes.len(), ..Self::ONE_ITEM };
        if packed.count > MAX_AXES {
            let problem =
                format!("has {} dimensions that can't be merged, and a GPU takes {MAX_AXES}", packed.count);
            return Err(Error::value("an array", problem));
        }
        for (packed, axis) in packed.axes.iter_mut().zip(batch.axes.iter()) {
            *packed = Axis { len: axis.len, strides: axis.strides };
        }
        Ok(packed)
    }

    /// See [`batch::Batch::new`].
    pub fn new(shape: &[usize], arrays: [(&[usize], &[isize]); N]) -> Result<Self> {
        Self::of(&batch::Batch::new(shape, arrays))
    }
}

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Line {
    pub data: u64,
    pub element: u64,
    pub len: usize,
    pub stride: isize,
}

impl Line {
    pub fn new(data: u64, element: ElementType, len: usize, stride: isize) -> Self {
        Self { data, element: element as u64, len, stride }
    }

    pub fn dense(data: u64, element: ElementType, len: usize) -> Self {
        Self::new(data, element, len, element.size() as isize)
    }

    /// All of an array, in C order.
    pub fn flat(array: &DeviceArray) -> Self {
        Self::dense(array.address(), array.element, array.len())
    }

    /// The line from the array's first element.
    pub fn along(view: &DeviceView, axis: usize) -> Self {
        Self::new(view.address, view.element, view.shape[axis], view.strides[axis])
    }

    pub fn part(self, start: usize, len: usize) -> Self {
        Self { data: self.data.wrapping_add_signed(start as i64 * self.stride as i64), len, ..self }
    }
}

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Matrix {
    pub first_row: Line,
    pub rows: usize,
    pub row_stride: isize,
}

impl Matrix {
    /// The last two axes.
    pub fn last(view: &DeviceView) -> Self {
        let (axis, first_row) = (view.ndim() - 2, Line::along(view, view.ndim() - 1));
        Self { first_row, rows: view.shape[axis], row_stride: view.strides[axis] }
    }

    /// In C order.
    pub fn dense(data: u64, element: ElementType, rows: usize, columns: usize) -> Self {
        let row_stride = (columns * element.size()) as isize;
        Self { first_row: Line::dense(data, element, columns), rows, row_stride }
    }

    pub fn transposed(self) -> Self {
        let first_row = Line { len: self.rows, stride: self.row_stride, ..self.first_row };
        Self { first_row, rows: self.first_row.len, row_stride: self.first_row.stride }
    }

    pub fn slice_rows(self, rows: &std::ops::Range<usize>) -> Self {
        let columns = self.transposed();
        Self { first_row: columns.first_row.part(rows.start, rows.len()), ..columns }.transposed()
    }
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Rows {
    pub first: Line,
    pub count: usize,
    batch: Batch<1>,
}

impl Rows {
    pub fn of(view: &DeviceView) -> Result<Self> {
        let (first, leading) = (Line::along(view, view.ndim() - 1), leading(view, 1));
        Ok(Self { first, count: leading.0.iter().product(), batch: Batch::new(leading.0, [leading])? })
    }
}

/// The lengths and strides of all but the last `own` axes.
pub fn leading<'v>(view: &'v DeviceView, own: usize) -> (&'v [usize], &'v [isize]) {
    (&view.shape[..view.ndim() - own], &view.strides)
}

/// In a batch, stands for an array that isn't there.
pub const ABSENT: (&[usize], &[isize]) = (&[], &[]);
