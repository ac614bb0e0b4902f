//! One number from a row of `f64`s.

use crate::runtime::exec::threads::ranges;
use crate::runtime::simd::{Lanes, Real, Simd, Vector};

/// The sum of the values, each times its factor if there are any, without drift.
#[inline(always)]
pub fn sum<S: Simd>(values: &[f64], factors: Option<&[f64]>) -> f64 {
    widened_sum::<S, f64>(values, factors)
}

/// The same bits as [`sum`] gives for the values as `f64`s.
#[inline(always)]
pub fn widened_sum<S: Simd, T: Real>(values: &[T], factors: Option<&[T]>) -> f64 {
    const CHAIN: usize = 512;
    let (mut total, mut error) = (S::F64x16::zero(), S::F64x16::zero());
    for chain in ranges(values.len(), CHAIN) {
        let (groups, rest) = values[chain.clone()].as_chunks::<16>();
        let mut part = S::load_sixteen_partial(rest);
        if let Some((factors, other_rest)) = factors.map(|factors| factors[chain.clone()].as_chunks::<16>()) {
            part = part * S::load_sixteen_partial(other_rest);
            for (group, factors) in groups.iter().zip(factors) {
                part = S::load_sixteen(group).mul_add(S::load_sixteen(factors), part);
            }
        } else {
            for group in groups {
                part = part + S::load_sixteen(group);
            }
        }
        if chain.len() == values.len() {
            return S::sum_sixteen(part);
        }
        let (sum, lost) = total.two_sum(part);
        (total, error) = (sum, error + lost);
    }
    S::sum_sixteen(total + error)
}

/// The largest size in a row without NaN.
#[inline(always)]
pub fn largest<S: Simd>(values: &[f64]) -> f64 {
    let (groups, rest) = values.as_chunks::<16>();
    let mut most = S::load_sixteen_partial(rest).abs();
    for group in groups {
        most = most.max_abs(Lanes::load(group));
    }
    let mut folded = S::F64::zero();
    for &vector in most.as_ref() {
        folded = folded.max(vector);
    }
    folded.fold(Lanes::max)
}
