//! The sample covariance behind a default `V` or `VI`, without drift, overflow or underflow.

use nalgebra::{DMatrix, DVector};

use super::setup::unit_scale;
use crate::runtime::array::buffer;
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
    pub scales: DVector<f64>,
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
        let mut sample = Self { sides, rows: rows as f64, scales: DVector::repeat(width, 1.0) };
        let (mut least, mut most) = (vec![f64::INFINITY; width], vec![f64::NEG_INFINITY; width]);
        sample.each_group(&[], |group| {
            dispatch!(for row in group.as_slice().chunks_exact(width) {
                for ((least, most), &value) in least.iter_mut().zip(&mut most).zip(row) {
                    let (low, high) = if value.is_nan() { (-f64::MAX, f64::MAX) } else { (value, value) };
                    (*least, *most) = (least.min(low), most.max(high));
                }
            });
        });
        if let Some(column) = least.iter().zip(&most).position(|(least, most)| least == most) {
            return refusal(format!("while column {column} is constant:"));
        }
        sample.scales = DVector::from_iterator(
            width,
            least.iter().zip(&most).map(|(least, most)| unit_scale(most.max(-least))),
        );
        Ok(sample)
    }

    pub fn variances(&self) -> Result<DVector<f64>> {
        let squares =
            self.centred_sum(1, |group, sum| sum.copy_from(&group.map(|diff| diff * diff).column_sum()))?;
        Ok(squares.column(0).into())
    }

    pub fn covariance(&self) -> Result<DMatrix<f64>> {
        self.centred_sum(self.scales.len(), |group, sum| sum.gemm(1.0, group, &group.transpose(), 0.0))
    }

    /// The sum of what `term` makes of each group of rows less their mean, over the degrees of freedom.
    fn centred_sum(
        &self,
        columns: usize,
        term: impl Fn(&DMatrix<f64>, &mut DMatrix<f64>),
    ) -> Result<DMatrix<f64>> {
        // The mean is held as an offset from the first row: far from the origin, one float would round it.
        let (width, mut first) = (self.scales.len(), self.scales.clone());
        self.sides[0].row(0).copy_to(first.as_mut_slice(), width);
        first.component_mul_assign(&self.scales);
        let mut offset = DVector::zeros(width);
        self.each_group(&[&first], |group| offset += group.column_sum());

        let zeros = || {
            let mut values = Vec::new();
            buffer::resize(&mut values, width.saturating_mul(columns))
                .map(|()| DMatrix::from_vec(width, columns, values))
        };
        let (mut sums, mut errors, mut part) = (zeros()?, zeros()?, zeros()?);
        self.each_group(&[&first, &(offset / self.rows)], |group| {
            term(group, &mut part);
            for ((sum, error), part) in
                sums.as_mut_slice().iter_mut().zip(errors.as_mut_slice()).zip(part.as_slice())
            {
                (*sum, *error) = two_sum(*sum, *error + part);
            }
        });
        Ok(sums / (self.rows - 1.0))
    }

    /// Calls `visit` with groups of scaled rows, one in each column, less each of the origins in turn.
    fn each_group(&self, origins: &[&DVector<f64>], mut visit: impl FnMut(&DMatrix<f64>)) {
        let width = self.scales.len();
        for side in self.sides {
            for part in ranges(side.rows(), GROUP.min(1 + (1 << 19) / width)) {
                checkpoint(width * part.len());
                let mut group = DMatrix::zeros(width, part.len());
                side.slice_rows(part).copy_to(group.as_mut_slice(), width);
                dispatch!(for row in group.as_mut_slice().chunks_exact_mut(width) {
                    row.iter_mut().zip(self.scales.as_slice()).for_each(|(value, scale)| *value *= scale);
                    for origin in origins {
                        row.iter_mut().zip(origin.as_slice()).for_each(|(value, origin)| *value -= origin);
                    }
                });
                visit(&group);
            }
        }
    }
}
