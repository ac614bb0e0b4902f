//! The Jensen-Shannon distance. With `t = |p - q| / (p + q)`, each coordinate adds
//! `(p + q) / 4 * ((1 + t) ln(1 + t) + (1 - t) ln(1 - t))` to its square. No such term is negative, whereas
//! the usual difference of entropies cancels.

use std::f64::consts::LN_2;

use super::power::{in_step, log2_of_one_plus};
use super::rows::each_row;
use super::setup::{Setup, unit_scale};
use crate::Result;
use crate::distance::kernel::{AnyKernel, Kernel, SquareRoot, Transform, Workspace, either, term};
use crate::runtime::array::matrix::Matrix;
use crate::runtime::array::reduce::{largest, sum};
use crate::runtime::simd::{Lanes, Real, dispatch};

/// The bracket over `t²`, as a series in `t²`, highest degree first. `f32` needs the last seven up to t = 1/2.
const SERIES: [f64; 20] = {
    let (mut series, mut k) = ([0.0; 20], 1);
    while k <= 20 {
        series[20 - k] = 1.0 / (k * (2 * k - 1)) as f64;
        k += 1;
    }
    series
};

pub fn build(setup: &Setup) -> Result<AnyKernel> {
    either!(setup.result.fits_f32(), kernel(setup.width.max(1)))
}

fn kernel<T: Real>(width: usize) -> Kernel<T> {
    Kernel::new(Divergence, SquareRoot).after(Quarters { width })
}

term!(Divergence { const CYCLES: f64 = 20.0; } |sum, p, q| {
    let (one, tiny) = (V::of(1.0), V::splat(num_traits::Float::min_positive_value()));
    let t = in_step::<V, _>((p - q).abs() / (p + q + tiny));
    let near = (t * t).polynomial(&SERIES[if V::Scalar::IS_F32 { 13 } else { 0 }..]) * (t * t);
    // At t = 1 the logarithm is that of a tiny number, and is multiplied by zero.
    let (mantissa, exponent) = (one - t).split_exponent_less(0.0);
    let (near, rising) = in_step::<V, _>((near, (one + t) * log2_of_one_plus(t)));
    let far = in_step::<V, _>((one - t).mul_add(exponent + log2_of_one_plus(mantissa - one), rising));
    V::of(0.5).lt(t).select(far * V::of(LN_2), near).mul_add(p + q, sum)
});

/// Scales each row to a sum of 1/4. One with a negative value, or with no positive one, becomes NaN.
struct Quarters {
    width: usize,
}

impl<T: Real> Transform<T> for Quarters {
    fn width(&self) -> usize {
        self.width
    }

    fn apply(&self, rows: Matrix, out: &mut [T], scratch: &mut Workspace) {
        dispatch!(S => each_row(rows, out, &mut scratch.wide, #[inline(always)] |row, out| {
            let is_valid = row.iter().fold(true, |all, value| all & (0.0..f64::INFINITY).contains(value));
            let scale = unit_scale(largest::<S>(row));
            row.iter_mut().for_each(|value| *value *= scale);
            let scale = if is_valid { 0.25 / sum::<S>(row, None) } else { f64::NAN };
            out.iter_mut().zip(row).for_each(|(out, value)| *out = T::of(*value * scale));
        }));
    }
}
