//! `x^p` on vectors, for any fixed `p`.

use crate::runtime::simd::Lanes;
use crate::runtime::simd::Real;

// Chebyshev fits (mpmath's `chebyfit`), highest degree first.

/// `log2(1 + z) / z` on [0, 1], within 2e-6.
const LOG2_F32: [f64; 7] = [
    0.020016649995911354,
    -0.09462680973098893,
    0.21394321217197457,
    -0.33837719765195734,
    0.4774963636794682,
    -0.7211440921781768,
    1.4426929832051874,
];
/// The same, within 4e-15.
#[expect(clippy::approx_constant)]
const LOG2_F64: [f64; 18] = [
    -0.0001269346919319661,
    0.0012797468772743359,
    -0.006098013333996786,
    0.018413527759558252,
    -0.040041869894573076,
    0.06800045524014704,
    -0.09624344106033979,
    0.12043490185720118,
    -0.14049988549582895,
    0.15927554862515192,
    -0.18012673771286186,
    0.2060676174187783,
    -0.2404458014253673,
    0.28853876844413845,
    -0.36067374977540667,
    0.4808983467213487,
    -0.7213475204422535,
    1.44269504088896,
];
/// `2^z` on [-1/2, 1/2], within 2e-7.
const EXP2_F32: [f64; 6] = [
    0.0013381302537320797,
    0.009666368515385448,
    0.05550381013796457,
    0.2402234903802036,
    std::f64::consts::LN_2,
    1.0,
];
/// The same, within 1e-15.
const EXP2_F64: [f64; 11] = [
    7.070977866508138e-09,
    1.0205905413765595e-07,
    1.3215451633221434e-06,
    1.5252672924850737e-05,
    0.00015403530424776529,
    0.0013333558200794592,
    0.009618129107618665,
    0.05550410866465167,
    0.24022650695910075,
    0.6931471805599462,
    1.0,
];

/// An exponent from 2^-12 to 2^12.
#[derive(Debug, Clone, Copy)]
pub struct Power {
    p: f64,
    /// `p`'s leading 12 bits, whose product with any float's exponent is exact.
    head: f64,
    tail: f64,
}

impl Power {
    pub fn new(p: f64) -> Self {
        let head = f64::from_bits(p.to_bits() & u64::MAX << 41);
        Self { p, head, tail: p - head }
    }

    /// `sum + |x|^p`. Powers below the normal range may become 0; powers, and values of `x`, close to the
    /// largest float may become infinite.
    #[inline(always)]
    pub fn add_power<V: Lanes>(self, sum: V, x: V) -> V {
        let (fraction_bits, bias) = (V::Scalar::FRACTION_BITS, f64::from(V::Scalar::EXPONENT_BIAS));
        let whole = (1u64 << fraction_bits) as f64;
        let normal = x.abs() * V::of(whole);
        let (mantissa, exponent) = if V::HAS_EXPONENT_OPS {
            x.split_exponent()
        } else {
            normal.split_exponent_less(fraction_bits.into())
        };
        let (log, exponent) = in_step::<V, _>((log2_of_one_plus(mantissa - V::of(1.0)), exponent));

        // p * log2(x) = n + f. Adding `rounder` leaves the biased n in the low bits.
        let rounder = 1.5 * whole + bias;
        let rounded = (exponent + log).mul_add(V::of(self.p), V::of(rounder));
        let minus_n = V::of(rounder) - rounded;
        let f = log.mul_add(V::of(self.p), exponent.mul_add(V::of(self.head), minus_n));
        let f = in_step::<V, _>(exponent.mul_add(V::of(self.tail), f));
        let power = if V::Scalar::IS_F32 { f.polynomial(&EXP2_F32) } else { f.polynomial(&EXP2_F64) };
        let power = in_step::<V, _>(power);
        if V::HAS_EXPONENT_OPS {
            return sum + power.scale(rounded - V::of(rounder));
        }
        // Zero, infinity and NaN are their own powers.
        let clamped = rounded.max(V::of(rounder - bias)).min(V::of(rounder + bias + 1.0));
        power.mul_add(normal.lt(normal + normal).select(clamped.shift_left(fraction_bits), normal), sum)
    }
}

/// For `z` in [0, 1].
#[inline(always)]
pub fn log2_of_one_plus<V: Lanes>(z: V) -> V {
    z * if V::Scalar::IS_F32 { z.polynomial(&LOG2_F32) } else { z.polynomial(&LOG2_F64) }
}

/// With few registers, the compiler would finish a bundle's vectors one by one, and wait on each step.
#[inline(always)]
pub fn in_step<V: Lanes, T>(stage: T) -> T {
    if V::HAS_EXPONENT_OPS { stage } else { std::hint::black_box(stage) }
}
