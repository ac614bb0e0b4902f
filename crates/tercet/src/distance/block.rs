//! Gets a block's rows ready for a kernel.

use std::ops::Range;

use super::kernel::{Kernel, Pair, Scratches};
use crate::runtime::array::buffer::Scratch;
use crate::runtime::array::matrix::{Matrix, Rows};
use crate::runtime::simd::MAX_LANES;
use crate::runtime::simd::Real;

/// A larger side that can't be read in place is converted a slab at a time.
pub const MAX_COPIED_BYTES: usize = 4 << 20;

/// Some rows of x or of y.
#[derive(Clone, Copy)]
pub struct Side<'s, T> {
    pub original: Matrix<'s>,
    /// What the terms are taken of.
    pub rows: Matrix<'s>,
    /// One for each row and then a vector of leftovers, or none.
    pub tags: &'s [T],
}

#[derive(Clone, Copy)]
pub struct Block<'s, T> {
    pub x: Side<'s, T>,
    pub y: Side<'s, T>,
}

impl<'s, T> Block<'s, T> {
    /// Some of x's rows, against all of y's.
    #[inline]
    pub fn band(self, rows: Range<usize>) -> Self {
        let tags = self.x.tags.get(rows.start..).unwrap_or_default();
        let x = Side {
            original: self.x.original.slice_rows(rows.clone()),
            rows: self.x.rows.slice_rows(rows),
            tags,
        };
        Self { x, ..self }
    }

    #[inline]
    pub fn pair(&self, row: usize, column: usize) -> Pair<'s> {
        Pair { x: self.x.original.row(row), y: self.y.original.row(column) }
    }
}

/// Converts or transforms one side, and remembers the last: consecutive blocks usually share one.
#[derive(Default)]
pub struct Loader<'a, T> {
    known: Option<Matrix<'a>>,
    copy: Scratch<T>,
    tags: Vec<T>,
    scratch: Scratches,
}

impl<'a, T: Real> Loader<'a, T> {
    #[inline]
    pub fn holds(&self, original: Matrix) -> bool {
        self.known == Some(original)
    }

    #[inline]
    pub fn load(&mut self, kernel: &Kernel<T>, original: Matrix<'a>) -> Side<'_, T> {
        let is_new = self.known.replace(original) != Some(original);
        let (len, width) = (original.rows(), original.columns());
        let rows = if let Some(transform) = &kernel.transform {
            let stride = transform.width() + usize::from(transform.has_tag());
            let copy = self.copy.take(len * stride);
            if is_new {
                transform.apply(original, copy, &mut self.scratch);
            }
            if is_new && transform.has_tag() {
                self.tags.clear();
                self.tags.extend(copy.chunks_exact(stride).map(|row| row[stride - 1]));
                self.tags.resize(len + MAX_LANES, T::zero());
            }
            Rows::new(copy, len, transform.width(), stride).matrix()
        } else if original.in_place::<T>().is_some()
            || len.saturating_mul(width) > MAX_COPIED_BYTES / size_of::<T>()
        {
            original
        } else if is_new {
            original.read(&mut self.copy).matrix()
        } else {
            Rows::new(self.copy.get(), len, width, width).matrix()
        };
        Side { original, rows, tags: &self.tags }
    }
}
