//! The sample covariance behind a default `V` or `VI`, without drift, overflow or underflow.

use super::linear::{add_multiple, add_products, matrix_of};
use super::setup::unit_scale;
use crate::runtime::array::buffer::{Scratch, filled, vec_of};
use crate::runtime::array::matrix::Matrix;
use crate::runtime::exec::threads::ranges;
use crate::runtime::exec::watch::checkpoint;
use crate::runtime::simd::{dispatch, two_sum};
use crate::{Error, Result};

/// The rows that are summed without compensation.
const GROUP: usize = 128;

pub struct Sample<'a> {
    sides: &'a [Matrix<'a>],
    rows: f64,
    /// For each column, a power of two that brings its values close to 1. The covariance is of those.
    pub scales: Vec<f64>,
}

impl<'a> Sample<'a> {
    /// Refuses fewer than `least` rows, and a constant column.
    pub fn new(argument: &'static str, sides: &'a [Matrix<'a>], least: usize) -> Result<Self> {
        let (width, rows) = (sides[0].columns(), sides.iter().map(Matrix::rows).sum::<usize>());
        let refusal = |cause| {
            Err(Error::value(argument, format!("can't be estimated {cause} the covariance is singular")))
        };
        if rows < least {
            return refusal(format!("from {rows} rows: with fewer than {least},"));
        }
        let mut sample = Self { sides, rows: rows as f64, scales: filled(1.0, width) };
        let (mut least, mut most) = (filled(f64::INFINITY, width), filled(f64::NEG_INFINITY, width));
        sample.each_group(&[], |group| {
            dispatch!(for row in group.chunks_exact(width) {
                for ((least, most), &value) in least.iter_mut().zip(&mut most).zip(row) {
                    let (low, high) = if value.is_nan() { (-f64::MAX, f64::MAX) } else { (value, value) };
                    (*least, *most) = (least.min(low), most.max(high));
                }
            });
        });
        if let Some(column) = least.iter().zip(&most).position(|(least, most)| least == most) {
            return refusal(format!("while column {column} is constant:"));
        }
        sample.scales = vec_of(least.iter().zip(&most).map(|(least, most)| unit_scale(most.max(-least))));
        Ok(sample)
    }

    pub fn variances(&self) -> Vec<f64> {
        self.centred_sum(1, |group, sums| {
            dispatch!(for row in group.chunks_exact(sums.len()) {
                sums.iter_mut().zip(row).for_each(|(sum, diff)| *sum += diff * diff);
            });
        })
    }

    pub fn covariance(&self) -> Vec<f64> {
        let width = self.scales.len();
        self.centred_sum(width, |group, sums| {
            let columns = matrix_of(group, group.len() / width, width).transposed();
            add_products(columns, columns, sums, width);
        })
    }

    /// The sum of what `add` makes of each group of rows less their mean, over the degrees of freedom.
    fn centred_sum(&self, per_column: usize, add: impl Fn(&[f64], &mut [f64])) -> Vec<f64> {
        // The mean is held as an offset from the first row: far from the origin, one float would round it.
        let width = self.scales.len();
        let [mut first, mut offset, mut part] = [(); 3].map(|()| filled(0.0, width));
        self.sides[0].row(0).copy_to(&mut first, width);
        first.iter_mut().zip(&self.scales).for_each(|(value, scale)| *value *= scale);
        self.each_group(&[&first], |group| {
            dispatch!(for row in group.chunks_exact(width) {
                part.iter_mut().zip(row).for_each(|(sum, diff)| *sum += diff);
            });
            add_multiple(&mut offset, 1.0, &part);
            part.fill(0.0);
        });
        offset.iter_mut().for_each(|sum| *sum /= self.rows);

        let [mut sums, mut errors, mut part] =
            [(); 3].map(|()| filled(0.0, width.saturating_mul(per_column)));
        self.each_group(&[&first, &offset], |group| {
            add(group, &mut part);
            for ((sum, error), part) in sums.iter_mut().zip(&mut errors).zip(&mut part) {
                (*sum, *error) = two_sum(*sum, *error + std::mem::take(part));
            }
        });
        sums.iter_mut().for_each(|sum| *sum /= self.rows - 1.0);
        sums
    }

    /// Calls `visit` with groups of scaled rows, less each of the origins in turn.
    fn each_group(&self, origins: &[&[f64]], mut visit: impl FnMut(&[f64])) {
        let (width, mut scratch) = (self.scales.len(), Scratch::default());
        for side in self.sides {
            for part in ranges(side.rows(), GROUP.min(1 + (1 << 19) / width)) {
                checkpoint(width * part.len());
                let group = scratch.take(width * part.len());
                side.slice_rows(part).copy_to(group, width);
                dispatch!(for row in group.chunks_exact_mut(width) {
                    row.iter_mut().zip(&self.scales).for_each(|(value, scale)| *value *= scale);
                    for origin in origins {
                        row.iter_mut().zip(*origin).for_each(|(value, origin)| *value -= origin);
                    }
                });
                visit(group);
            }
        }
    }
}
