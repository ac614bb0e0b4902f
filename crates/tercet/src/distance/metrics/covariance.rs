//! Euclidean distance in units of the data's spread.

use std::sync::Arc;

use super::linear::{Factor, add_products, equilibrate, matrix_of};
use super::minkowski;
use super::minkowski::{DIFF, squares};
use super::sample::Sample;
use super::setup::{Setup, unit_scale, without_underflow};
use crate::distance::kernel::{
    AnyKernel, Combine, Identity, Kernel, MAX_SUMS, Pair, SquareRoot, Transform, Workspace, choose_centre,
};
use crate::runtime::array::buffer::{Scratch, copy_of, filled, vec_of};
use crate::runtime::array::matrix::Matrix;
use crate::runtime::array::reduce::{largest, sum};
use crate::runtime::exec::watch::checkpoint;
use crate::runtime::simd::{Lanes, MAX_LANES, dispatch};
use crate::{Error, Result};

/// For `V`, the variances of the scaled columns and then their scales. For `VI`, a whitener, row by row.
pub fn estimate(sample: &[Matrix], is_diagonal: bool) -> Result<Vec<f64>> {
    if !is_diagonal {
        return whitener_of_sample(sample);
    }
    let sample = Sample::new("V", sample, 2)?;
    Ok(vec_of(sample.variances().iter().chain(&sample.scales).copied()))
}

pub fn seuclidean(setup: &Setup) -> Result<AnyKernel> {
    let (variances, scales) = match (setup.given, setup.estimate) {
        (Some(given), _) => (copy_of(given), filled(1.0, setup.width)),
        (_, Some(estimate)) => (copy_of(&estimate[..setup.width]), copy_of(&estimate[setup.width..])),
        _ => return minkowski::norm(setup, 2.0),
    };
    let weights = vec_of(variances.iter().zip(&scales).map(|(variance, scale)| scale / variance * scale));
    if weights.iter().any(|weight| weight.is_nan()) {
        return Ok(undefined(setup));
    } else if weights.iter().all(|weight| weight.is_normal()) {
        return minkowski::norm(&Setup { given: Some(&weights), ..*setup }, 2.0);
    }
    // No float holds such weights.
    let diff = move |k: usize, x: f64, y: f64, factor: f64| {
        let diff = if (x - y).is_finite() { (x - y) * scales[k] } else { x * scales[k] - y * scales[k] };
        factor * diff.abs() / variances[k].sqrt()
    };
    Ok(AnyKernel::Double(minkowski::fallback_only().with_fallback(move |pair| {
        without_underflow(|factor| minkowski::scaled_norm(pair, 2.0, |k, x, y| diff(k, x, y, factor)))
    })))
}

pub fn mahalanobis(setup: &Setup) -> Result<AnyKernel> {
    let width = setup.width;
    let whitener = Arc::new(match (setup.given, setup.estimate) {
        (Some(given), _) => whitener_of_inverse(given, width)?,
        (_, Some(estimate)) if estimate[0].is_nan() => return Ok(undefined(setup)),
        (_, Some(estimate)) => copy_of(estimate),
        _ => return minkowski::norm(setup, 2.0),
    });
    let mut centre = filled(0.0, width.next_multiple_of(MAX_LANES));
    if let Some(&y) = setup.sample.last().filter(|y| y.rows() > 0) {
        choose_centre(y, &mut Scratch::default(), &mut centre);
    }

    let (rank, share) = (whitener.len() / width, if setup.result.fits_f32() { 1e-9 } else { 1e-3 });
    let whiten = |centre| Whiten { whitener: whitener.clone(), rank, centre };
    let kernel: Kernel<f64> = squares(SquareRoot, 2.0, rank, None);
    let kernel = Kernel {
        suspects_nan: true,
        is_ambiguous: true,
        is_approximate: true,
        is_homogeneous: false,
        after_centring: Some(Box::new(whiten(Vec::new()))),
        ..kernel
    };
    let guard = Uncancelled { share, floor: kernel.floor };
    let kernel = kernel.after(whiten(centre)).combined(guard);
    Ok(AnyKernel::Double(kernel.with_fallback(move |pair| whitened_diff(&whitener, pair))))
}

/// What a NaN in the sample makes of every distance.
fn undefined(setup: &Setup) -> AnyKernel {
    #[derive(Clone, Copy)]
    struct Nan;

    impl Combine for Nan {
        const SUMS: usize = 1;

        #[inline(always)]
        fn combine<V: Lanes>(self, _: [V; MAX_SUMS], _: V, _: V) -> V {
            V::of(f64::NAN)
        }
    }
    match setup.result.fits_f32() {
        true => AnyKernel::Single(Kernel::new(DIFF, Identity).combined(Nan)),
        false => AnyKernel::Double(Kernel::new(DIFF, Identity).combined(Nan)),
    }
}

/// A matrix `W` with `WᵀW = VI`, for a positive semi-definite `VI`. It has as many rows as that has rank, or one.
fn whitener_of_inverse(inverse: &[f64], width: usize) -> Result<Vec<f64>> {
    let mut symmetric = filled(0.0, inverse.len());
    for (index, (row, given)) in
        symmetric.chunks_exact_mut(width).zip(inverse.chunks_exact(width)).enumerate()
    {
        checkpoint(8 * width);
        let mirrored = given.iter().zip(inverse[index..].iter().step_by(width));
        row.iter_mut().zip(mirrored).for_each(|(value, (&own, &other))| *value = own.midpoint(other));
    }
    let sizes = equilibrate(&mut symmetric, width);
    let Factor { mut rows, remainder, .. } = Factor::new(symmetric, width, 4.0 * width as f64 * f64::EPSILON);
    // A matrix of low rank that was rounded to `f32` is slightly indefinite.
    if remainder.is_nan() || remainder > 4e-6 * width as f64 {
        return Err(Error::value(
            "VI",
            "must be positive definite or semi-definite, but has a negative eigenvalue",
        ));
    }
    rows.resize(rows.len().max(width), 0.0);
    scale_columns(&mut rows, &sizes);
    Ok(rows)
}

/// The same, for the inverse of the sample's covariance.
fn whitener_of_sample(sample: &[Matrix]) -> Result<Vec<f64>> {
    let width = sample[0].columns();
    let sample = Sample::new("VI", sample, width + 1)?;
    let mut covariance = sample.covariance();
    if covariance.iter().any(|value| !value.is_finite()) {
        covariance.fill(f64::NAN);
        return Ok(covariance);
    }
    let sizes = equilibrate(&mut covariance, width);
    let inverse = Factor::new(covariance, width, 64.0 * width as f64 * f64::EPSILON).inverse(width);
    let mut inverse = inverse.ok_or_else(|| {
        Error::value("VI", "can't be estimated: the covariance is singular, since a column depends on others")
    })?;
    scale_columns(&mut inverse, &vec_of(sample.scales.iter().zip(&sizes).map(|(scale, size)| scale / size)));
    if inverse.iter().any(|value| !value.is_finite()) {
        return Err(Error::value("VI", "can't be estimated: a column's spread is too small for float64"));
    }
    Ok(inverse)
}

fn scale_columns(matrix: &mut [f64], factors: &[f64]) {
    matrix.iter_mut().zip(factors.iter().cycle()).for_each(|(value, factor)| *value *= factor);
}

/// Shifts each row by any centre, and multiplies it by `whitener`. Its statistic is its new squared length.
struct Whiten {
    whitener: Arc<Vec<f64>>,
    rank: usize,
    centre: Vec<f64>,
}

impl Transform<f64> for Whiten {
    fn width(&self) -> usize {
        self.rank
    }

    fn has_stat(&self) -> bool {
        true
    }

    fn cycles(&self) -> f64 {
        2.0 + self.rank as f64 / 4.0
    }

    fn apply(&self, rows: Matrix, out: &mut [f64], scratch: &mut Workspace) {
        let (width, len, rank) = (rows.columns(), rows.rows(), self.rank);
        let shifted = scratch.wide.take(len * width);
        rows.copy_to(shifted, width);
        for row in shifted.chunks_exact_mut(width) {
            row.iter_mut().zip(&self.centre).for_each(|(value, centre)| *value -= centre);
        }
        out.fill(0.0);
        add_products(matrix_of(shifted, len, width), matrix_of(&self.whitener, rank, width), out, rank + 1);
        dispatch!(S => for row in out.chunks_exact_mut(rank + 1) {
            row[rank] = sum::<S>(&row[..rank], Some(&row[..rank]));
        });
    }
}

/// Suspects a distance that is small beside its rows' lengths, since whitening rounded them.
#[derive(Clone, Copy)]
struct Uncancelled {
    share: f64,
    floor: f64,
}

impl Combine for Uncancelled {
    const SUMS: usize = 1;

    #[inline(always)]
    fn combine<V: Lanes>(self, [square, ..]: [V; MAX_SUMS], x_stat: V, y_stat: V) -> V {
        square | (x_stat + y_stat).mul_add(V::of(self.share), V::of(self.floor)).lt(square).not()
    }
}

/// Subtracts first, and then whitens.
fn whitened_diff(whitener: &[f64], pair: Pair) -> f64 {
    let width = pair.x.columns();
    let mut values = filled(0f64, 2 * width);
    let (diffs, whitened) = values.split_at_mut(width);
    pair.x.copy_to(diffs, width);
    pair.y.copy_to(whitened, width);
    dispatch!(S => {
        // Halves can't overflow when they are subtracted.
        let overflows = diffs.iter().zip(&*whitened).fold(false, |any, (x, y)| any | (x - y).is_infinite());
        let share = if overflows { 0.5 } else { 1.0 };
        diffs.iter_mut().zip(&*whitened).for_each(|(x, y)| *x = *x * share - y * share);
        if diffs.iter().fold(false, |any, diff| any | diff.is_nan()) {
            return f64::NAN;
        }
        let (inner, whitened) = (unit_scale(largest::<S>(diffs)), &mut whitened[..whitener.len() / width]);
        diffs.iter_mut().for_each(|diff| *diff *= inner);
        checkpoint(whitener.len() / 4);
        for (value, row) in whitened.iter_mut().zip(whitener.chunks_exact(width)) {
            *value = sum::<S>(row, Some(diffs));
        }
        let outer = unit_scale(largest::<S>(whitened));
        whitened.iter_mut().for_each(|value| *value *= outer);
        sum::<S>(whitened, Some(whitened)).sqrt() / outer / inner / share
    })
}
