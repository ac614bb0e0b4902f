//! Euclidean distance in units of the data's spread.

use std::sync::Arc;

use nalgebra::{DMatrix, DMatrixView, DMatrixViewMut, DVector};

use super::minkowski;
use super::minkowski::squares;
use super::sample::Sample;
use super::setup::{Setup, unit_scale};
use crate::distance::kernel::{
    AnyKernel, Combine, Kernel, MAX_SUMS, Pair, SquareRoot, Transform, Workspace, choose_centre,
};
use crate::runtime::array::buffer::Scratch;
use crate::runtime::array::matrix::Matrix;
use crate::runtime::simd::{Lanes, MAX_LANES};
use crate::{Error, Result};

/// For `V`, the variances of the scaled columns and then their scales. For `VI`, a whitener, column by column.
pub fn estimate(sample: &[Matrix], is_diagonal: bool) -> Result<Vec<f64>> {
    if !is_diagonal {
        return Ok(whitener_of_sample(sample)?.data.into());
    }
    let sample = Sample::new("V", sample, 2)?;
    Ok(sample.variances()?.iter().chain(&sample.scales).copied().collect())
}

pub fn seuclidean(setup: &Setup) -> Result<AnyKernel> {
    let column = DVector::from_column_slice;
    let (variances, scales) = match (setup.given, setup.estimate) {
        (Some(given), _) => (column(given), DVector::repeat(setup.width, 1.0)),
        (_, Some(estimate)) => (column(&estimate[..setup.width]), column(&estimate[setup.width..])),
        _ => return minkowski::norm(setup, 2.0),
    };
    let weights = variances.zip_map(&scales, |variance, scale| scale / variance * scale);
    if weights.iter().all(|weight| weight.is_normal() || weight.is_nan()) {
        return minkowski::norm(&Setup { given: Some(weights.as_slice()), ..*setup }, 2.0);
    }
    // No float holds such weights.
    let diff = move |k: usize, x: f64, y: f64| {
        let diff = if (x - y).is_finite() { (x - y) * scales[k] } else { x * scales[k] - y * scales[k] };
        diff.abs() / variances[k].sqrt()
    };
    Ok(AnyKernel::Double(
        minkowski::fallback_only().with_fallback(move |pair| minkowski::scaled_norm(pair, 2.0, &diff)),
    ))
}

pub fn mahalanobis(setup: &Setup) -> Result<AnyKernel> {
    let width = setup.width;
    let whitener = Arc::new(match (setup.given, setup.estimate) {
        (Some(given), _) => whitener_of_inverse(DMatrix::from_row_slice(width, width, given))?,
        (_, Some(estimate)) => DMatrix::from_column_slice(width, width, estimate),
        _ => return minkowski::norm(setup, 2.0),
    });
    let mut centre = vec![0.0; width.next_multiple_of(MAX_LANES)];
    if let Some(&y) = setup.sample.last().filter(|y| y.rows() > 0) {
        choose_centre(y, &mut Scratch::default(), &mut centre);
    }

    let kernel: Kernel<f64> = squares(SquareRoot, 2.0, width, None);
    let share = if setup.result.fits_f32() { 1e-9 } else { 1e-3 };
    let (guard, transform) =
        (Uncanleafed { share, floor: kernel.floor }, Whiten { whitener: whitener.clone(), centre });
    let kernel =
        Kernel { suspects_nan: true, is_approximate: true, ..kernel }.after(transform).combined(guard);
    Ok(AnyKernel::Double(kernel.with_fallback(move |pair| whitened_diff(&whitener, pair))))
}

/// Scales a symmetric matrix to a unit diagonal, so that the columns' units don't pass for ill condition.
/// Gives what each row and column was divided by.
fn equilibrate(matrix: &mut DMatrix<f64>) -> DVector<f64> {
    let sizes = matrix.diagonal().map(|square| if square == 0.0 { 1.0 } else { square.abs().sqrt() });
    *matrix = matrix.map_with_location(|row, column, value| value / sizes[row] / sizes[column]);
    sizes
}

/// The Cholesky factor of an equilibrated matrix, unless that is singular but for rounding.
fn lower_factor(matrix: DMatrix<f64>) -> Option<DMatrix<f64>> {
    let noise = 64.0 * matrix.nrows() as f64 * f64::EPSILON;
    matrix
        .cholesky()
        .map(|cholesky| cholesky.unpack())
        .filter(|factor| factor.diagonal().min().powi(2) > noise)
}

/// A matrix `W` with `WᵀW = VI`, for a positive semi-definite `VI`.
fn whitener_of_inverse(inverse: DMatrix<f64>) -> Result<DMatrix<f64>> {
    let mut symmetric = inverse.zip_map(&inverse.transpose(), f64::midpoint);
    let sizes = equilibrate(&mut symmetric);
    let factor = lower_factor(symmetric.clone()).or_else(|| {
        let is_bounded = symmetric.iter().all(|value| value.abs() < 2.0);
        let eigen = is_bounded.then(|| symmetric.try_symmetric_eigen(f64::EPSILON, 100 * sizes.len()))??;
        // A matrix of low rank that was rounded to `f32` has slightly negative eigenvalues.
        let is_semi_definite = eigen.eigenvalues.min() >= -1e-6 * eigen.eigenvalues.max();
        let noise = sizes.len() as f64 * f64::EPSILON * eigen.eigenvalues.max();
        let roots = eigen.eigenvalues.map(|value| if value > noise { value.sqrt() } else { 0.0 });
        is_semi_definite.then(|| eigen.eigenvectors * DMatrix::from_diagonal(&roots))
    });
    let factor = factor.ok_or_else(|| {
        Error::value("VI", "must be positive definite or semi-definite, but has a negative eigenvalue")
    })?;
    Ok(factor.transpose().map_with_location(|_, column, value| value * sizes[column]))
}

/// The same, for the inverse of the sample's covariance.
fn whitener_of_sample(sample: &[Matrix]) -> Result<DMatrix<f64>> {
    let sample = Sample::new("VI", sample, sample[0].columns() + 1)?;
    let mut covariance = sample.covariance()?;
    if covariance.iter().any(|value| !value.is_finite()) {
        return Ok(covariance.map(|_| f64::NAN));
    }
    let units = DMatrix::from_diagonal(&sample.scales.component_div(&equilibrate(&mut covariance)));
    let inverse = lower_factor(covariance).and_then(|factor| factor.solve_lower_triangular(&units));
    inverse.ok_or_else(|| {
        Error::value("VI", "can't be estimated: the covariance is singular, since a column depends on others")
    })
}

/// Shifts each row by a common centre, and multiplies it by `whitener`. Its statistic is its new squared length.
struct Whiten {
    whitener: Arc<DMatrix<f64>>,
    centre: Vec<f64>,
}

impl Transform<f64> for Whiten {
    fn width(&self) -> usize {
        self.whitener.nrows()
    }

    fn has_stat(&self) -> bool {
        true
    }

    fn cycles(&self) -> f64 {
        2.0 + self.width() as f64 / 4.0
    }

    fn apply(&self, rows: Matrix, out: &mut [f64], scratch: &mut Workspace) {
        let (width, len) = (self.width(), rows.rows());
        let shifted = scratch.wide.take(len * width);
        rows.copy_to(shifted, width);
        for row in shifted.chunks_exact_mut(width) {
            row.iter_mut().zip(&self.centre).for_each(|(value, centre)| *value -= centre);
        }
        let mut whitened = DMatrixViewMut::from_slice(out, width + 1, len);
        whitened.rows_mut(0, width).gemm(
            1.0,
            &*self.whitener,
            &DMatrixView::from_slice(shifted, width, len),
            0.0,
        );
        for mut row in whitened.column_iter_mut() {
            row[width] = row.rows(0, width).norm_squared();
        }
    }
}

/// Suspects a distance that is small beside its rows' lengths, since whitening rounded them.
#[derive(Clone, Copy)]
struct Uncanleafed {
    share: f64,
    floor: f64,
}

impl Combine for Uncanleafed {
    const SUMS: usize = 1;

    #[inline(always)]
    fn combine<V: Lanes>(self, [square, ..]: [V; MAX_SUMS], x_stat: V, y_stat: V) -> V {
        square | (x_stat + y_stat).mul_add(V::of(self.share), V::of(self.floor)).lt(square).not()
    }
}

/// Subtracts first, and then whitens.
fn whitened_diff(whitener: &DMatrix<f64>, pair: Pair) -> f64 {
    let mut diffs = DVector::zeros(whitener.ncols());
    // Halves can't overflow when they are subtracted.
    let share = pair.fold(1.0, |share, _, x, y| if (x - y).is_infinite() { 0.5 } else { share });
    pair.fold((), |(), k, x, y| diffs[k] = x * share - y * share);
    if diffs.iter().any(|diff| diff.is_nan()) {
        return f64::NAN;
    }
    let inner = unit_scale(diffs.amax());
    let whitened = whitener * (diffs * inner);
    let outer = unit_scale(whitened.amax());
    (whitened * outer).norm() / outer / inner / share
}
