//! Other units for rows whose sums would overflow or underflow.

use crate::distance::kernel::{Geometry, Kernel};
use crate::runtime::array::matrix::Matrix;
use crate::runtime::simd::{Lanes, MAX_LANES, Real, dispatch};

/// Fewer pairs than this cost less in the fallback than a sample would cost ordinary ones.
const LEAST_PAIRS: usize = 64;
const SAMPLED_PAIRS: usize = 9;
const SAMPLED_COORDINATES: usize = 16;

/// The power of two that brings a typical pair's sum well within range: 1, unless none of a few pairs is there
/// already. It only saves time.
#[inline]
pub fn choose_scale<T: Real>(kernel: &Kernel<T>, x: Matrix, y: Matrix) -> T {
    let is_worth_a_look =
        kernel.is_homogeneous && kernel.degree > 1.0 && x.rows().saturating_mul(y.rows()) >= LEAST_PAIRS;
    if is_worth_a_look { from_sample(kernel, x, y) } else { T::one() }
}

fn from_sample<T: Real>(kernel: &Kernel<T>, x: Matrix, y: Matrix) -> T {
    // Sizes are rough binary logarithms.
    let log = |value: f64| f64::from((value.to_bits() >> 52) as i32 - 1023);
    let (width, weight, bias) = (x.columns(), log(kernel.heaviest), f64::from(T::EXPONENT_BIAS));
    let lowest = log(kernel.floor.wide()) + 16.0 - weight;
    let highest = bias - 4.0 - kernel.degree - log(width as f64) - weight.max(0.0);
    let (mut sizes, mut len) = ([0.0; SAMPLED_PAIRS], 0);
    for sample in 0..SAMPLED_PAIRS {
        let (row, column) =
            (sample * x.rows() / SAMPLED_PAIRS, (4 * sample + 5) % SAMPLED_PAIRS * y.rows() / SAMPLED_PAIRS);
        let (mut x_size, mut y_size, mut gap) = (0f64, 0f64, 0f64);
        for k in (0..width).step_by(width.div_ceil(SAMPLED_COORDINATES)) {
            let (x, y) = (x.get(row, k), y.get(column, k));
            (x_size, y_size, gap) = (x_size.max(x.abs()), y_size.max(y.abs()), gap.max((x - y).abs()));
        }
        let size = if is_product(kernel) { x_size.sqrt() * y_size.sqrt() } else { gap };
        // The greatest values are padding, and say nothing of the units.
        if size > 0.0 && x_size.max(y_size) < T::max_value().wide() / 2.0 {
            if (lowest..highest).contains(&(kernel.degree * log(size))) {
                return T::one();
            }
            (sizes[len], len) = (log(size), len + 1);
        }
    }
    if len == 0 {
        return T::one();
    }
    let typical = *sizes[..len].select_nth_unstable_by(len / 2, f64::total_cmp).1;
    T::of((-typical - weight / kernel.degree / 2.0).round().clamp(1.0 - bias, bias - 1.0).exp2())
}

pub fn is_product<T>(kernel: &Kernel<T>) -> bool {
    matches!(kernel.geometry, Some(Geometry::Dot))
}

/// A smaller sum of scaled rows may have lost terms.
#[inline]
pub fn scaled_floor<T: Real>(kernel: &Kernel<T>, scale: T, width: usize) -> T {
    // A factor that the scale took below the normal range may meet a very large one.
    let may_lose_factors = scale < T::one() && is_product(kernel);
    if may_lose_factors { kernel.floor.max(scale * T::of(width as f64)) } else { kernel.floor }
}

/// Brings the distances of scaled rows back to the rows' own units. They are padded to whole vectors.
pub fn unscale<T: Real>(kernel: &Kernel<T>, scale: T, distances: &mut [T]) {
    debug_assert!(distances.len().is_multiple_of(MAX_LANES));
    let first = scale.recip();
    let second = if kernel.degree == kernel.finish.law().order { T::one() } else { first };
    let within_error = if T::IS_F32 { 1.0 - 8e-6 } else { 1.0 - 8e-14 };
    dispatch!(S => {
        let splat = <T::Vector<S>>::splat;
        for values in distances.chunks_exact_mut(<T::Vector<S>>::LANES) {
            let halfway = <T::Vector<S>>::load(values) * splat(first);
            let mut distance = halfway * splat(second);
            if distance.is_finite().not().bits() != 0 {
                // One that overflows by less than its error may truly be finite.
                let lower = <T::Vector<S>>::load(values) * Lanes::of(within_error) * splat(first) * splat(second);
                let clamped = distance.min(splat(T::max_value())).max(splat(T::min_value()));
                distance = lower.is_finite().select(clamped, distance);
            }
            distance.store(values);
        }
    });
}
