//! The rows along an array's last axis.

use std::ops::Range;

use super::tuning::TASK_CYCLES;
use crate::runtime::array::{batch::Batch, buffer::Scratch, layout::Layout, matrix::Matrix};
use crate::runtime::exec::threads::{allowed, ranges};
use crate::runtime::exec::watch::checkpoint;
use crate::runtime::simd::Real;
use crate::{Error, Result, View};

/// Checks an input, and gives the length of its rows and its leading dimensions.
#[inline]
pub fn split_rows<'l>(layout: &'l Layout, argument: &'static str) -> Result<(&'l usize, &'l [usize])> {
    layout.require_real(argument)?;
    layout.shape.split_last().ok_or_else(|| Error::value(argument, "must have at least 1 dimension, not 0"))
}

pub struct Input<'a> {
    pub view: View<'a>,
    pub batch: Batch<1>,
    pub argument: &'static str,
    pub categories: usize,
}

impl<'a> Input<'a> {
    pub fn new(view: View<'a>, argument: &'static str) -> Result<Self> {
        let (&categories, leading) = split_rows(&view, argument)?;
        let batch = Batch::new(leading, [(leading, &view.strides)]);
        Ok(Self { view, batch, argument, categories })
    }

    pub fn leading_shape(&self) -> &[usize] {
        &self.view.shape[..self.view.ndim() - 1]
    }

    pub fn rows(&self) -> usize {
        self.batch.len()
    }

    pub fn fits_f32(&self) -> bool {
        self.view.element.fits_f32()
    }

    /// As many of `rows`, from the first, as lie evenly spaced.
    #[inline]
    pub fn run(&self, rows: Range<usize>) -> Matrix<'a> {
        assert!(rows.end <= self.rows());
        let spaced = self.batch.axes.last().map_or((1, 0), |axis| {
            let left = if self.batch.axes.len() == 1 { axis.len } else { axis.len - rows.start % axis.len };
            (rows.len().min(left), axis.strides[0])
        });
        let data = self.view.data.wrapping_offset(self.batch.offsets(rows.start)[0]);
        let columns = (self.categories, self.view.strides[self.view.ndim() - 1]);
        // SAFETY: these rows lie along the innermost leading axis, and end with it at the latest.
        unsafe { Matrix::from_raw_parts(data, self.view.element, spaced, columns) }
    }

    #[inline]
    pub fn row(&self, index: usize) -> Row<'a> {
        Row { values: self.run(index..index + 1), index, argument: self.argument }
    }

    /// How many rows make a task, and how much work the threads can share that way. A few long rows are
    /// taken in turn instead, and each is shared.
    pub fn tasks(&self, row_cycles: f64) -> (usize, f64) {
        let (rows, threads) = (self.rows(), allowed());
        let is_shared_inside = row_cycles > 2e6 && rows < 4 * threads && !rows.is_multiple_of(threads);
        (
            (TASK_CYCLES / row_cycles) as usize + 1,
            if is_shared_inside { 0.0 } else { rows as f64 * row_cycles },
        )
    }
}

#[derive(Clone, Copy)]
pub struct Row<'a> {
    values: Matrix<'a>,
    /// Counted in C order.
    pub index: usize,
    argument: &'static str,
}

impl<'a> Row<'a> {
    #[inline]
    pub fn len(&self) -> usize {
        self.values.columns()
    }

    #[inline]
    pub fn read<'s, T: Real>(&self, part: Range<usize>, scratch: &'s mut Scratch<T>) -> &'s [T]
    where
        'a: 's,
    {
        self.values.slice_columns(part).read(scratch).row(0)
    }

    pub fn read_whole<'s, T: Real>(&self, scratch: &'s mut Scratch<T>) -> Result<&'s [T]>
    where
        'a: 's,
    {
        if self.values.in_place::<T>().is_none() {
            scratch.reserve(self.len())?;
        }
        Ok(self.read(0..self.len(), scratch))
    }

    /// The first value for which `holds`, and its index.
    pub fn find(&self, holds: impl Fn(f64) -> bool) -> Option<(usize, f64)> {
        let mut scratch = Scratch::default();
        ranges(self.len(), 1024).find_map(|part| {
            checkpoint(part.len());
            part.clone().zip(self.read(part, &mut scratch).iter().copied()).find(|&(_, value)| holds(value))
        })
    }

    pub fn error(&self, problem: impl std::fmt::Display) -> Error {
        Error::value(self.argument, format!("row {} {problem}", self.index))
    }

    /// Finds what, if anything, is wrong with a row of weights whose sum looked suspect.
    #[cold]
    pub fn check_weights(&self) -> Result<()> {
        if let Some((index, weight)) = self.find(|weight| !(0.0..f64::INFINITY).contains(&weight)) {
            return Err(self.error(format_args!(
                "has weight {weight:?} at index {index}; weights must be finite and not negative"
            )));
        }
        let positive = self.find(|weight| weight > 0.0);
        positive.map(drop).ok_or_else(|| self.error("has no positive weight; it needs at least one"))
    }
}
