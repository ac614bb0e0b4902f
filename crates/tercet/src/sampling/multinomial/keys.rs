//! The keys that order a draw without replacement: an exponential variate over the weight (Efraimidis and
//! Spirakis, 2006), as `docs/draws.md` defines them.
//!
//! A key is a float with a twelfth exponent bit in place of its sign and last fraction bit, since weights
//! alone span `f64`'s range. Keys compare as integers.

use super::elementary::minus_ln;
use crate::runtime::simd::{Lanes, Words};

/// What a key's exponent field has above an `f64`'s.
const EXTRA_BIAS: u64 = 1024;

/// The key of each uniform number and positive weight, as a lane's bits.
#[inline(always)]
pub fn key<W: Words>(uniform: W, weight: W) -> W {
    let is_tiny = weight.lt(W::of(1.0));
    let normal = is_tiny.select(weight * W::of(2f64.powi(64)), weight);
    let mantissa = normal.split_exponent_less(0.0).0;
    let quotient = minus_ln(uniform + W::of(f64::EPSILON / 2.0)) / mantissa;
    // Subtracts the weight's exponent field, by adding its complement.
    let complement = (normal ^ W::of(f64::INFINITY)) & W::of(f64::INFINITY);
    let rescaled = is_tiny & W::with_bits(64 << 51);
    quotient.shift_right(1).add_words(complement.shift_right(1)).add_words(rescaled)
}

/// Keys up to a limit.
#[derive(Clone, Copy)]
pub struct Limit {
    pub key: u64,
    /// Every key within the limit has `1 - uniform <= rate * weight + 2^-53`, since `-ln(u) >= 1 - u`.
    rate: f64,
}

impl Limit {
    pub const NONE: Self = Self { key: u64::MAX, rate: f64::INFINITY };

    pub fn at_key(key: u64) -> Self {
        let bits = key.saturating_sub(EXTRA_BIAS << 51).clamp(1 << 51, f64::INFINITY.to_bits() >> 1);
        Self { key, rate: f64::from_bits(bits << 1) * (1.0 + 1e-9) }
    }

    pub fn at_value(value: f64) -> Self {
        Self::at_key((value.to_bits() >> 1) + (EXTRA_BIAS << 51))
    }

    /// Holds for every key within the limit and for few others, without a logarithm. Never for a zero weight.
    #[inline(always)]
    pub fn may_admit<V: Lanes>(self, uniform: V, weight: V) -> V {
        (V::of(1.0 - f64::EPSILON / 2.0) - uniform).le(weight * V::of(self.rate))
    }
}
