//! Adds the tasks' parts to the gradients, without drift.

use crate::Result;
use crate::runtime::array::buffer::{self, Scratch};
use crate::runtime::simd::Real;
use crate::runtime::simd::dispatch;

/// With more parts to a row than this, their rounding errors are kept.
const MAX_PLAIN_ADDITIONS: usize = 256;

/// Consecutive rows of a part, and evenly spaced ones of a gradient.
pub struct Run {
    /// 0 for x. y's shares, 1, are subtracted.
    pub side: usize,
    pub first_value: usize,
    pub first_row: usize,
    pub row_step: usize,
    pub rows: usize,
}

/// What one task adds, in rows of `stride` values.
#[derive(Default)]
pub struct Part<T> {
    pub runs: Vec<Run>,
    pub values: Scratch<T>,
    pub stride: usize,
}

#[derive(Default)]
pub struct Total<T> {
    pub sums: Vec<T>,
    errors: Vec<T>,
}

impl<T: Real> Total<T> {
    /// Zeros, of which each will get at most `additions`.
    pub fn new(shape: &[usize], additions: usize) -> Result<Self> {
        let errors = if additions > MAX_PLAIN_ADDITIONS { buffer::zeros(shape)? } else { Vec::new() };
        Ok(Self { sums: buffer::zeros(shape)?, errors })
    }

    pub fn add(&mut self, part: &Part<T>, run: &Run, width: usize) {
        let sign = if run.side == 0 { T::one() } else { -T::one() };
        // Rows that adjoin are added as one.
        let (stride, len, rows) = match part.stride == width && run.row_step == 1 {
            true => (run.rows * width, run.rows * width, 1),
            false => (part.stride, width, run.rows),
        };
        let rows = part.values.get()[run.first_value..].chunks(stride).take(rows);
        dispatch!({
            for (index, values) in rows.enumerate() {
                let row = run.first_row + index * run.row_step;
                let sums = self.sums[row * width..][..len].iter_mut().zip(values);
                if self.errors.is_empty() {
                    sums.for_each(|(sum, &value)| *sum = *sum + sign * value);
                    continue;
                }
                // Kahan's summation.
                for ((sum, &value), error) in sums.zip(&mut self.errors[row * width..]) {
                    let term = sign * value + *error;
                    let next = *sum + term;
                    (*sum, *error) = (next, if next.is_finite() { term - (next - *sum) } else { T::zero() });
                }
            }
        });
    }
}
