//! One less the cosine of the angle between rows, as half the squared distance between unit rows. One less
//! their dot product would cancel.

use super::minkowski::SquaredDiff;
use super::rows::{Origin, each_row, rank};
use super::setup::{Setup, total, unit_scale};
use super::whole_angles::WholeAngles;
use crate::Result;
use crate::distance::kernel::{
    AnyKernel, Geometry, Kernel, Piecewise, Summary, Tolerance, Transform, Workspace, either, finish,
};
use crate::runtime::array::buffer::vec_of;
use crate::runtime::array::matrix::Matrix;
use crate::runtime::array::reduce::{largest, sum, widened_sum};
use crate::runtime::simd::{CACHE_LINE, Lanes, READ_AHEAD, Real, Simd, dispatch, prefetch};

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
        roots: vec_of(values.iter().map(|weight| weight.sqrt())),
        total: total(&values),
        heaviest: (0..values.len()).max_by(|&a, &b| values[a].total_cmp(&values[b])).unwrap_or(0),
        values,
    });
    // The rest of the bound is left for rounding the unit rows.
    let product_tolerance = Some(Tolerance::Angular(if T::IS_F32 { 150.0 } else { 700.0 }));
    // Far more than rounding the unit rows can add to a sum, beyond its relative error.
    let floor = T::of(if T::IS_F32 { 1e-7 } else { 1e-16 });
    let width = setup.width.max(1);
    let exact = weights.is_none().then(|| Box::new(WholeAngles { width, origin }) as _);
    Kernel {
        product_tolerance,
        floor,
        exact,
        geometry: Some(Geometry::Chord { is_plain: origin == Origin::Zero && setup.given.is_none() }),
        ..Kernel::new(SquaredDiff, Half)
    }
    .after(Unit { width, origin, weights })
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
        if let (Some(rows), true) = (rows.in_place::<f32>(), self.is_plain()) {
            return dispatch!(S => for (index, out) in out.chunks_exact_mut(self.width).enumerate() {
                let later = rows.prefetcher().skip_rows(index + READ_AHEAD.div_ceil(4 * self.width));
                scale(rows.row(index), inverse_length::<S, f32>(rows.row(index)), out, later.start);
            });
        }
        let (is_wide, Workspace { wide, order, .. }) = (!rows.element().fits_f32(), scratch);
        dispatch!(S => each_row(rows, out, wide, #[inline(always)] |row, out| {
            if self.origin == Origin::MeanRank {
                rank(row, order);
            }
            let [.., factor] = self.prepare::<S>(row, is_wide).factors;
            scale(row, factor, out, row.as_ptr().cast());
        }));
    }

    fn piecewise(&self) -> Option<&dyn Piecewise<T>> {
        (self.origin != Origin::MeanRank).then_some(self)
    }
}

impl<T: Real> Piecewise<T> for Unit {
    fn summarise(&self, row: Matrix, scratch: &mut Workspace) -> Summary {
        if let (Some(row), true) = (row.in_place::<f32>(), self.is_plain()) {
            let factor = dispatch!(S => inverse_length::<S, f32>(row.row(0)));
            return Summary { shifts: [0.0; 3], factors: [1.0, 1.0, factor] };
        }
        let copy = scratch.wide.take(self.width);
        row.copy_to(copy, self.width);
        dispatch!(S => self.prepare::<S>(copy, !row.element().fits_f32()))
    }

    fn apply_to(
        &self,
        piece: Matrix,
        first: usize,
        rows: &[Summary],
        out: &mut [T],
        scratch: &mut Workspace,
    ) {
        let (width, mut rows) = (piece.columns(), rows.iter());
        if let (Some(piece), true) = (piece.in_place::<f32>(), self.is_plain()) {
            return dispatch!(
                for (index, (out, summary)) in out.chunks_exact_mut(width).zip(rows).enumerate() {
                    scale(
                        piece.row(index),
                        summary.factors[2],
                        out,
                        piece.prefetcher().skip_rows(index + 1).start,
                    );
                }
            );
        }
        dispatch!(each_row(
            piece,
            out,
            &mut scratch.wide,
            #[inline(always)]
            |row, out| {
                let Summary { shifts: [pivot, mean, rest], factors: [before, after, factor] } =
                    *rows.next().expect("one each");
                self.mask(row, first);
                row.iter_mut().for_each(|value| *value = *value * before - pivot - mean - rest);
                if let Some(weights) = &self.weights {
                    row.iter_mut()
                        .zip(&weights.roots[first..])
                        .for_each(|(value, root)| *value = *value * root * after);
                }
                scale(row, factor, out, row.as_ptr().cast());
            }
        ));
    }
}

impl Unit {
    fn is_plain(&self) -> bool {
        self.origin == Origin::Zero && self.weights.is_none()
    }

    /// What has no weight must not set the scale.
    #[inline(always)]
    fn mask(&self, piece: &mut [f64], first: usize) {
        let weights = self.weights.as_ref().map_or(&[][..], |weights| &weights.values[first..]);
        piece.iter_mut().zip(weights).for_each(|(value, &weight)| *value *= f64::from(weight > 0.0));
    }

    /// Does all but multiply the row by the last factor.
    #[inline(always)]
    fn prepare<S: Simd>(&self, row: &mut [f64], is_wide: bool) -> Summary {
        self.mask(row, 0);
        let before = if is_wide { rescale::<S>(row) } else { 1.0 };
        let shifts = if self.origin == Origin::Zero { [0.0; 3] } else { self.centre::<S>(row) };
        let mut after = 1.0;
        if let Some(weights) = &self.weights {
            row.iter_mut().zip(&weights.roots).for_each(|(value, root)| *value *= root);
            after = rescale::<S>(row);
        }
        Summary { shifts, factors: [before, after, inverse_length::<S, f64>(row)] }
    }

    /// A constant row becomes exactly zero. Gives what was subtracted, in turn.
    #[inline(always)]
    fn centre<S: Simd>(&self, row: &mut [f64]) -> [f64; 3] {
        let (weights, mut shifts) = (self.weights.as_ref(), [0.0; 3]);
        if let Some(weights) = weights {
            shifts[0] = row[weights.heaviest];
            row.iter_mut().for_each(|value| *value -= shifts[0]);
        }
        // The second pass removes the first mean's rounding error, which may exceed the row's spread.
        for mean in &mut shifts[1..] {
            *mean = sum::<S>(row, weights.map(|w| w.values.as_slice()))
                / weights.map_or(row.len() as f64, |w| w.total);
            row.iter_mut().for_each(|value| *value -= *mean);
        }
        shifts
    }
}

#[inline(always)]
fn inverse_length<S: Simd, E: Real>(row: &[E]) -> f64 {
    let length = widened_sum::<S, E>(row, Some(row)).sqrt();
    if length.is_finite() { length.recip() } else { f64::NAN }
}

#[inline(always)]
fn scale<E: Real, T: Real>(row: &[E], factor: f64, out: &mut [T], later: *const u8) {
    let ((groups, rest), (out_groups, out_rest)) = (row.as_chunks::<16>(), out.as_chunks_mut::<16>());
    for (index, (out, group)) in out_groups.iter_mut().zip(groups).enumerate() {
        prefetch(later.wrapping_add(index * CACHE_LINE));
        *out = std::array::from_fn(
            #[inline(always)]
            |lane| T::of(group[lane].wide() * factor),
        );
    }
    out_rest.iter_mut().zip(rest).for_each(|(out, value)| *out = T::of(value.wide() * factor));
}

/// Brings a row to where its squares neither overflow nor underflow. Gives the factor.
#[inline(always)]
fn rescale<S: Simd>(row: &mut [f64]) -> f64 {
    let size = largest::<S>(row);
    if (1e-90..1e90).contains(&size) {
        return 1.0;
    }
    let scale = unit_scale(size);
    row.iter_mut().for_each(|value| *value *= scale);
    scale
}
