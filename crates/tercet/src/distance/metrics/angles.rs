//! One less the cosine of the angle between rows, as half the squared distance between unit rows. One less
//! their dot product would cancel.

use super::minkowski::SquaredDiff;
use super::rows::each_row;
use super::setup::{Setup, total, unit_scale};
use crate::Result;
use crate::distance::kernel::{
    AnyKernel, Geometry, Kernel, Pair, Tolerance, Transform, Workspace, either, finish,
};
use crate::runtime::array::matrix::Matrix;
use crate::runtime::array::reduce::{largest, sum, widened_sum};
use crate::runtime::simd::{Lanes, Prefetch, READ_AHEAD, Real, Simd, dispatch};

pub fn cosine(setup: &Setup) -> Result<AnyKernel> {
    either!(setup.result.fits_f32(), kernel(setup, Origin::Zero))
}

pub fn correlation(setup: &Setup) -> Result<AnyKernel> {
    either!(setup.result.fits_f32(), kernel(setup, Origin::Mean))
}

pub fn spearman(setup: &Setup) -> Result<AnyKernel> {
    either!(setup.result.fits_f32(), kernel(setup, Origin::MeanRank))
}

finish!(Half, |sum| V::of(4.0).lt(sum).select(V::of(2.0), sum * V::of(0.5)), factor 2.0, order 1.0);

fn kernel<T: Real>(setup: &Setup, origin: Origin) -> Kernel<T> {
    let weights = setup.relative_weights().map(|values| Weights {
        roots: values.iter().map(|weight| weight.sqrt()).collect(),
        total: total(&values),
        heaviest: (0..values.len()).max_by(|&a, &b| values[a].total_cmp(&values[b])).unwrap_or(0),
        values,
    });
    // The rest of the bound is left for rounding the unit rows.
    let product_tolerance = Some(Tolerance::Angular(if T::IS_F32 { 150.0 } else { 700.0 }));
    // Far more than rounding the unit rows can add to a sum, beyond its relative error.
    let floor = T::of(if T::IS_F32 { 1e-7 } else { 1e-16 });
    let exact = weights.is_none().then(|| Box::new(move |pair: Pair| of_whole_numbers(pair, origin)) as _);
    Kernel {
        product_tolerance,
        floor,
        exact,
        geometry: Some(Geometry::Chord),
        ..Kernel::new(SquaredDiff, Half)
    }
    .after(Unit { width: setup.width.max(1), origin, weights })
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Origin {
    Zero,
    Mean,
    MeanRank,
}

struct Weights {
    values: Vec<f64>,
    roots: Vec<f64>,
    total: f64,
    heaviest: usize,
}

/// Scales each row to length 1, in `f64`. A row of length 0 becomes NaN.
struct Unit {
    width: usize,
    origin: Origin,
    weights: Option<Weights>,
}

impl<T: Real> Transform<T> for Unit {
    fn width(&self) -> usize {
        self.width
    }

    fn cycles(&self) -> f64 {
        if self.origin == Origin::MeanRank { 30.0 } else { 1.0 }
    }

    fn apply(&self, rows: Matrix, out: &mut [T], scratch: &mut Workspace) {
        // Plain `f32` rows need no copy, which is most of what a search for one query would cost.
        if let (Some(rows), Origin::Zero, None) = (rows.in_place::<f32>(), self.origin, &self.weights) {
            return dispatch!(S => for (index, out) in out.chunks_exact_mut(self.width).enumerate() {
                let later = rows.prefetcher().skip_rows(index + READ_AHEAD.div_ceil(4 * self.width));
                scale_to_unit::<S, f32, T>(rows.row(index), out, later);
            });
        }
        let (is_wide, mut order) = (!rows.element().fits_f32(), Vec::new());
        dispatch!(S => each_row(rows, out, &mut scratch.wide, #[inline(always)] |row, out| {
            if self.origin == Origin::MeanRank {
                rank(row, &mut order);
            }
            self.normalise::<S, T>(row, is_wide, out);
        }));
    }
}

impl Unit {
    #[inline(always)]
    fn normalise<S: Simd, T: Real>(&self, row: &mut [f64], is_wide: bool, out: &mut [T]) {
        if let Some(weights) = &self.weights {
            // What has no weight must not set the scale.
            row.iter_mut()
                .zip(&weights.values)
                .for_each(|(value, &weight)| *value *= f64::from(weight > 0.0));
        }
        if is_wide {
            rescale::<S>(row);
        }
        if self.origin != Origin::Zero {
            self.centre::<S>(row);
        }
        if let Some(weights) = &self.weights {
            row.iter_mut().zip(&weights.roots).for_each(|(value, root)| *value *= root);
            rescale::<S>(row);
        }
        scale_to_unit::<S, f64, T>(row, out, Prefetch::NOTHING);
    }

    /// A constant row becomes exactly zero.
    #[inline(always)]
    fn centre<S: Simd>(&self, row: &mut [f64]) {
        if let Some(weights) = &self.weights {
            let pivot = row[weights.heaviest];
            row.iter_mut().for_each(|value| *value -= pivot);
        }
        // The second pass removes the first mean's rounding error, which may exceed the row's spread.
        for _ in 0..2 {
            let weights = self.weights.as_ref();
            let mean = sum::<S>(row, weights.map(|w| w.values.as_slice()))
                / weights.map_or(row.len() as f64, |w| w.total);
            row.iter_mut().for_each(|value| *value -= mean);
        }
    }
}

#[inline(always)]
fn scale_to_unit<S: Simd, E: Real, T: Real>(row: &[E], out: &mut [T], later: Prefetch) {
    let length = widened_sum::<S, E>(row, Some(row)).sqrt();
    let scale = if length.is_finite() { length.recip() } else { f64::NAN };
    let ((groups, rest), (out_groups, out_rest)) = (row.as_chunks::<16>(), out.as_chunks_mut::<16>());
    for (index, (out, group)) in out_groups.iter_mut().zip(groups).enumerate() {
        later.prefetch(1, 16 * index..16 * index + 1);
        *out = std::array::from_fn(
            #[inline(always)]
            |lane| T::of(group[lane].wide() * scale),
        );
    }
    out_rest.iter_mut().zip(rest).for_each(|(out, value)| *out = T::of(value.wide() * scale));
}

/// For rows of small whole numbers, a function of the exact squared cosine, so that equal angles tie.
fn of_whole_numbers(pair: Pair, origin: Origin) -> Option<f64> {
    const EXACT: f64 = (1u64 << 53) as f64;
    let (width, is_whole) = (pair.x.columns(), |value: f64| value == (value as i64) as f64);
    let has_whole_start = |row: Matrix| (0..width.min(4)).all(|k| is_whole(row.get(0, k)));
    if origin != Origin::MeanRank && !(has_whole_start(pair.x) && has_whole_start(pair.y)) {
        return None;
    }
    let [x, y] = [pair.x, pair.y].map(|side| {
        let mut row = vec![0.0; width];
        side.copy_to(&mut row, width);
        if origin == Origin::MeanRank {
            rank(&mut row, &mut Vec::new());
        }
        let start = if origin == Origin::Zero { 0.0 } else { row[0] };
        row.iter()
            .all(|&value| is_whole(value))
            .then(|| row.into_iter().map(|value| value - start).collect::<Vec<_>>())
    });
    let (x, y, count) = (x?, y?, if origin == Origin::Zero { 1.0 } else { width as f64 });
    let [(xx, x_size), (yy, y_size), (xy, _)] = [(&x, &x), (&y, &y), (&x, &y)].map(|(a, b)| {
        let products = count * dispatch!(S => sum::<S>(a, Some(b)));
        (if origin == Origin::Zero { products } else { products - total(a) * total(b) }, products)
    });
    if x_size.max(y_size) >= EXACT {
        return None;
    }
    let (whole, along) = (xx as u128 * yy as u128, (xy.abs() as u128).pow(2));
    let (cosine, squared_sine) =
        ((along as f64 / whole as f64).sqrt(), (whole - along) as f64 / whole as f64);
    Some(if xy > 0.0 { squared_sine / (1.0 + cosine) } else { 1.0 + cosine })
}

/// Brings a row to where its squares neither overflow nor underflow.
#[inline(always)]
fn rescale<S: Simd>(row: &mut [f64]) {
    let size = largest::<S>(row);
    if !(1e-90..1e90).contains(&size) {
        let scale = unit_scale(size);
        row.iter_mut().for_each(|value| *value *= scale);
    }
}

/// Replaces values by twice their ranks. Ties share their mean rank, and a row with NaN stays as it is.
fn rank(row: &mut [f64], order: &mut Vec<(i64, usize)>) {
    if row.iter().any(|value| value.is_nan()) {
        return;
    }
    let key = |value: f64| value.abs().to_bits().cast_signed() * if value < 0.0 { -1 } else { 1 };
    order.clear();
    order.extend(row.iter().map(|&value| key(value)).zip(0..));
    order.sort_unstable_by_key(|&(key, _)| key);
    let mut before = 0;
    for tied in order.chunk_by(|a, b| a.0 == b.0) {
        tied.iter().for_each(|&(_, index)| row[index] = (2 * before + tied.len()) as f64);
        before += tied.len();
    }
}
