//! Gets a block's rows ready for a kernel.

use std::ops::Range;

use super::blocking::piecewise;
use crate::distance::kernel::{Kernel, Pair, Piecewise, Summary, Workspace};
use crate::distance::tuning::MAX_COPIED_BYTES;
use crate::runtime::array::buffer::{Scratch, grow};
use crate::runtime::array::matrix::{Matrix, Place, Rows};
use crate::runtime::exec::watch::checkpoint;
use crate::runtime::simd::{MAX_LANES, Real, dispatch};

/// Some rows of x or of y.
#[derive(Clone, Copy)]
pub struct Side<'s, T> {
    pub original: Matrix<'s>,
    /// What the terms are taken of, once `pending` is done.
    pub rows: Matrix<'s>,
    /// One for each row and then a vector of leftovers, or none.
    pub row_stats: &'s [T],
    pub pending: Pending<'s, T>,
}

/// What is done to a side's rows a k-block at a time, as they are read.
#[derive(Clone, Copy)]
pub enum Pending<'s, T> {
    Nothing,
    Scale(T),
    Transform(&'s dyn Piecewise<T>, &'s [Summary]),
}

/// Room for one k-block of a side.
#[derive(Default)]
pub struct Staging<T>(Option<Box<(Scratch<T>, Workspace)>>);

impl<'s, T: Real> Side<'s, T> {
    #[inline]
    pub fn slice_rows(&self, rows: Range<usize>) -> Self {
        let pending = match self.pending {
            Pending::Transform(transform, all) => Pending::Transform(transform, &all[rows.clone()]),
            other => other,
        };
        let row_stats = self.row_stats.get(rows.start..).unwrap_or_default();
        Self {
            original: self.original.slice_rows(rows.clone()),
            rows: self.rows.slice_rows(rows),
            row_stats,
            pending,
        }
    }

    #[inline]
    pub fn is_ready(&self) -> bool {
        matches!(self.pending, Pending::Nothing)
    }

    /// The power of two that the rows are multiplied by.
    #[inline]
    pub fn scale(&self) -> T {
        if let Pending::Scale(scale) = self.pending { scale } else { T::one() }
    }

    /// Some of the coordinates that the terms are taken of.
    #[inline]
    pub fn k_block<'a>(&self, columns: Range<usize>, staging: &'a mut Staging<T>) -> Matrix<'a>
    where
        's: 'a,
    {
        if self.is_ready() { self.rows.slice_columns(columns) } else { self.stage(columns, staging) }
    }

    fn stage<'a>(&self, columns: Range<usize>, staging: &'a mut Staging<T>) -> Matrix<'a> {
        let ((values, scratch), len, width) =
            (&mut **staging.0.get_or_insert_default(), self.rows.rows(), columns.len());
        let (piece, out) = (self.rows.slice_columns(columns.clone()), values.take(len * width));
        if let Pending::Transform(transform, summaries) = self.pending {
            transform.apply_to(piece, columns.start, summaries, out, scratch);
        } else {
            let scale = self.scale();
            piece.copy_to(out, width);
            dispatch!(out.iter_mut().for_each(|value| *value = *value * scale));
        }
        Rows::new(out, len, width, width).matrix()
    }
}

#[derive(Clone, Copy)]
pub struct Block<'s, T> {
    pub x: Side<'s, T>,
    pub y: Side<'s, T>,
}

impl<'s, T: Real> Block<'s, T> {
    /// Some of x's rows, against all of y's.
    #[inline]
    pub fn row_block(&self, rows: Range<usize>) -> Self {
        Self { x: self.x.slice_rows(rows), y: self.y }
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
    summaries: Vec<Summary>,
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
                grow(&mut self.row_stats, len + MAX_LANES);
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
        Side { original, rows, row_stats: &self.row_stats, pending: Pending::Nothing }
    }

    /// Like [`Self::load`], but leaves pending the `scale`, and the transform of very long rows.
    #[inline]
    pub fn load_lazily<'s>(
        &'s mut self,
        kernel: &'s Kernel<T>,
        original: Matrix<'s>,
        scale: T,
    ) -> Side<'s, T> {
        let Some(transform) = piecewise(kernel, original.columns()) else {
            let pending = if scale == T::one() { Pending::Nothing } else { Pending::Scale(scale) };
            return Side { pending, ..self.load(kernel, original) };
        };
        if self.known.replace(original.place()) != Some(original.place()) {
            self.summaries.clear();
            grow(&mut self.summaries, original.rows());
            for row in 0..original.rows() {
                checkpoint(original.columns());
                self.summaries.push(transform.summarise(original.row(row), &mut self.scratch));
            }
        }
        Side {
            original,
            rows: original,
            row_stats: &[],
            pending: Pending::Transform(transform, &self.summaries),
        }
    }
}
