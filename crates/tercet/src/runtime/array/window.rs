//! Writes to a result of either float type, with any strides.

use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::ops::Range;

use super::matrix::{Matrix, Rows};
use crate::ElementType;
use crate::runtime::simd::Real;
use crate::runtime::simd::{Prefetch, dispatch};

/// A matrix of `f32` or `f64` within a result. Tasks share it, and keep to their own places.
#[derive(Clone, Copy)]
pub struct Window<'a> {
    pub data: *mut u8,
    pub element: ElementType,
    pub row_stride: isize,
    pub column_stride: isize,
    pub borrow: PhantomData<&'a mut [u8]>,
}

impl<'a> Window<'a> {
    #[inline(always)]
    pub fn at<O>(&self, row: usize, column: usize) -> *mut O {
        self.data
            .wrapping_offset(row as isize * self.row_stride + column as isize * self.column_stride)
            .cast()
    }

    pub fn transposed(self) -> Self {
        Self { row_stride: self.column_stride, column_stride: self.row_stride, ..self }
    }

    /// The first row from `column` on, which need not exist.
    #[inline]
    pub fn prefetcher(&self, column: usize) -> Prefetch {
        Prefetch { start: self.at(0, column), row_stride: 0, element_size: self.element.size() }
    }

    /// Some of the places, if they are contiguous rows of `T`.
    ///
    /// # Safety
    /// They exist, and nothing else uses them meanwhile.
    #[inline]
    pub unsafe fn rows<T: Real>(&self, rows: Range<usize>, columns: Range<usize>) -> Option<RowsMut<'a, T>> {
        let (data, stride) = (self.at(rows.start, columns.start), self.row_stride);
        (self.element == T::TYPE && self.column_stride == size_of::<T>() as isize).then_some(RowsMut {
            data,
            rows: rows.len(),
            columns: columns.len(),
            stride,
            borrow: PhantomData,
        })
    }

    /// # Safety
    /// The places from `(row, column)` on exist, and nothing else uses them.
    #[inline]
    pub unsafe fn store<T: Real>(&self, row: usize, column: usize, values: Rows<T>) {
        // SAFETY: passed on, with the result's own type.
        unsafe {
            match self.element {
                ElementType::F32 => self.store_as::<T, f32>(row, column, values),
                _ => self.store_as::<T, f64>(row, column, values),
            }
        }
    }

    /// # Safety
    /// See [`Self::store`]. The elements are `O`s.
    unsafe fn store_as<T: Real, O: Real>(&self, row: usize, column: usize, values: Rows<T>) {
        let is_contiguous = self.column_stride == size_of::<O>() as isize;
        if !is_contiguous
            && values.rows() > 1
            && self.row_stride.unsigned_abs() < self.column_stride.unsigned_abs()
        {
            for step in 0..values.columns() {
                for offset in 0..values.rows() {
                    // SAFETY: the caller's places.
                    unsafe {
                        self.at::<O>(row + offset, column + step)
                            .write(O::of(values.row(offset)[step].wide()))
                    };
                }
            }
            return;
        }
        let is_dense = is_contiguous && self.row_stride == (values.columns() * size_of::<O>()) as isize;
        let values =
            values.as_slice().filter(|_| is_dense).map_or(values, |all| Rows::new(all, 1, all.len(), 0));
        dispatch!({
            // A copy, which no store can be taken to change.
            let stride = self.column_stride;
            for offset in 0..values.rows() {
                let (values, start) = (values.row(offset), self.at::<O>(row + offset, column));
                if is_contiguous {
                    // SAFETY: the caller's places, which may be uninitialised.
                    let out = unsafe { std::slice::from_raw_parts_mut(start.cast(), values.len()) };
                    out.iter_mut()
                        .zip(values)
                        .for_each(|(out, value)| *out = MaybeUninit::new(O::of(value.wide())));
                    continue;
                }
                let mut place = start;
                for value in values {
                    // SAFETY: the caller's places.
                    unsafe { place.write(O::of(value.wide())) };
                    place = place.wrapping_byte_offset(stride);
                }
            }
        });
    }

    /// Copies a block's entries above the diagonal to their places below it.
    ///
    /// # Safety
    /// The block is written, lies on or above the diagonal, and nothing else uses it or its mirror image.
    pub unsafe fn mirror<T: Real>(&self, rows: Range<usize>, columns: Range<usize>) {
        const SMALL: usize = 16;
        if rows == columns && rows.len() > SMALL {
            let middle = rows.start + (rows.len() / 2).next_multiple_of(SMALL / 2);
            let (top, bottom) = (rows.start..middle, middle..rows.end);
            for (rows, columns) in [(&top, &top), (&top, &bottom), (&bottom, &bottom)] {
                // SAFETY: parts of the same block.
                unsafe { self.mirror::<T>(rows.clone(), columns.clone()) };
            }
            return;
        }
        let shape = ((rows.len(), self.row_stride), (columns.len(), self.column_stride));
        // SAFETY: the block is written.
        let block = unsafe {
            Matrix::from_raw_parts(self.at(rows.start, columns.start), self.element, shape.0, shape.1)
        };
        if let Some(block) = block.in_place::<T>().filter(|_| rows != columns) {
            let stride = self.row_stride / size_of::<T>() as isize;
            if self.row_stride % size_of::<T>() as isize == 0 && columns.len() > 1 {
                // SAFETY: the image has contiguous rows, and is apart from the block.
                return unsafe { block.transpose_to(self.at(columns.start, rows.start), stride) };
            }
        }
        for column in columns {
            for row in rows.start..rows.end.min(column) {
                // SAFETY: an entry of the block above the diagonal, and its image.
                unsafe {
                    match self.element {
                        ElementType::F32 => {
                            self.at::<f32>(column, row).write(self.at::<f32>(row, column).read())
                        }
                        _ => self.at::<f64>(column, row).write(self.at::<f64>(row, column).read()),
                    }
                }
            }
        }
    }
}

/// Contiguous rows of a result, any distance apart, that are one task's to write.
pub struct RowsMut<'a, T> {
    data: *mut MaybeUninit<T>,
    rows: usize,
    columns: usize,
    /// In bytes.
    stride: isize,
    borrow: PhantomData<&'a mut [T]>,
}

impl<'a, T> RowsMut<'a, T> {
    /// # Safety
    /// Only initialised values are written to these rows.
    pub unsafe fn over(values: &'a mut [T], columns: usize) -> Self {
        let stride = (columns * size_of::<T>()) as isize;
        Self {
            data: values.as_mut_ptr().cast(),
            rows: values.len() / columns,
            columns,
            stride,
            borrow: PhantomData,
        }
    }

    /// Takes the first rows away.
    #[inline]
    pub fn split_off(&mut self, rows: usize) -> Self {
        assert!(rows <= self.rows);
        let first = Self { rows, ..*self };
        (self.data, self.rows) =
            (self.data.wrapping_byte_offset(rows as isize * self.stride), self.rows - rows);
        first
    }

    /// Makes one row of them all, if no gap lies between.
    #[inline]
    pub fn join(&mut self) -> bool {
        let is_dense = self.rows == 1 || self.stride == (self.columns * size_of::<T>()) as isize;
        if is_dense {
            (self.rows, self.columns) = (1, self.rows * self.columns);
        }
        is_dense
    }

    #[inline(always)]
    pub fn row(&mut self, row: usize) -> &mut [MaybeUninit<T>] {
        assert!(row < self.rows);
        // SAFETY: the row exists, and is this task's.
        unsafe {
            std::slice::from_raw_parts_mut(self.data.byte_offset(row as isize * self.stride), self.columns)
        }
    }

    #[inline]
    pub fn prefetcher(&self) -> Prefetch {
        Prefetch { start: self.data.cast(), row_stride: self.stride, element_size: size_of::<T>() }
    }
}
