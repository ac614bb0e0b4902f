//! Gets a block's rows ready for a kernel.

use std::ops::Range;

use crate::distance::kernel::{Kernel, Pair, Workspace};
use crate::distance::tuning::MAX_COPIED_BYTES;
use crate::runtime::array::buffer::Scratch;
use crate::runtime::array::matrix::{Matrix, Place, Rows};
use crate::runtime::simd::{MAX_LANES, Real};

/// Some rows of x or of y.
#[derive(Clone, Copy)]
pub struct Side<'s, T> {
    pub original: Matrix<'s>,
    /// What the terms are taken of.
    pub rows: Matrix<'s>,
    /// One for each row and then a vector of leftovers, or none.
    pub row_stats: &'s [T],
}

#[derive(Clone, Copy)]
pub struct Block<'s, T> {
    pub x: Side<'s, T>,
    pub y: Side<'s, T>,
}

impl<'s, T> Block<'s, T> {
    /// Some of x's rows, against all of y's.
    #[inline]
    pub fn row_block(self, rows: Range<usize>) -> Self {
        let row_stats = self.x.row_stats.get(rows.start..).unwrap_or_default();
        let x = Side {
            original: self.x.original.slice_rows(rows.clone()),
            rows: self.x.rows.slice_rows(rows),
            row_stats,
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
pub struct Loader<T> {
    known: Option<Place>,
    copy: Scratch<T>,
    row_stats: Vec<T>,
    scratch: Workspace,
}

impl<T: Real> Loader<T> {
    pub fn forget(&mut self) {
        self.known = None;
    }

    #[inline]
    pub fn holds(&self, original: Matrix) -> bool {
        self.known == Some(original.place())
    }

    #[inline]
    pub fn load<'s>(&'s mut self, kernel: &Kernel<T>, original: Matrix<'s>) -> Side<'s, T> {
        let is_new = self.known.replace(original.place()) != Some(original.place());
        let (len, width) = (original.rows(), original.columns());
        let rows = if let Some(transform) = &kernel.transform {
            let stride = transform.width() + usize::from(transform.has_stat());
            let copy = self.copy.take(len * stride);
            if is_new {
                transform.apply(original, copy, &mut self.scratch);
            }
            if is_new && transform.has_stat() {
                self.row_stats.clear();
                self.row_stats.extend(copy.chunks_exact(stride).map(|row| row[stride - 1]));
                self.row_stats.resize(len + MAX_LANES, T::zero());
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
        Side { original, rows, row_stats: &self.row_stats }
    }
}
