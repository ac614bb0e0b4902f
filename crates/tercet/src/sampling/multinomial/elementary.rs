//! Logarithms and the exponential, by operations that round alike everywhere. `docs/draws.md` fixes their bits.

use std::f64::consts::{LN_2, LOG2_E, SQRT_2};

use crate::runtime::simd::Lanes;

/// `-ln(value)`, for a positive normal number.
#[inline(always)]
pub fn minus_ln<V: Lanes>(value: V) -> V {
    let one = V::of(1.0);
    let (mantissa, exponent) = value.split_exponent_less(0.0);
    let is_high = V::of(SQRT_2).le(mantissa);
    let (mantissa, exponent) = (is_high.select(mantissa * V::of(0.5), mantissa), exponent + (is_high & one));
    twice_atanh((one - mantissa) / (one + mantissa)) - exponent * V::of(LN_2)
}

/// `-ln(a / b)` of positive numbers, given also `b - a`. Near 1 it keeps all the digits that the difference has.
#[inline(always)]
pub fn minus_ln_ratio<V: Lanes>(a: V, b: V, difference: V) -> V {
    let s = difference / (a + b);
    s.abs().lt(V::of(0.125)).select(twice_atanh(s), minus_ln(a / b))
}

#[inline(always)]
fn twice_atanh<V: Lanes>(s: V) -> V {
    let mut series = V::of(2.0 / 15.0);
    for odd in [13.0, 11.0, 9.0, 7.0, 5.0, 3.0, 1.0] {
        series = series * (s * s) + V::of(2.0 / odd);
    }
    s * series
}

/// `e^-value`, for a value from 0 to 700.
#[inline]
pub fn exp_minus(value: f64) -> f64 {
    let halvings = (value * LOG2_E + 0.5) as i32;
    let (rest, mut series, mut factorial) = (f64::from(halvings) * LN_2 - value, 0.0, 479_001_600.0);
    for degree in (1..=12).rev() {
        series = (series + 1.0 / factorial) * rest;
        factorial /= f64::from(degree);
    }
    (series + 1.0) * f64::from_bits(((1023 - halvings) as u64) << 52)
}
