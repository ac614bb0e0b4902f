//! One binomial variate, as `docs/draws.md` defines it: by inversion for a small mean, and otherwise by BTRS, from
//! Hörmann, "The generation of binomial random variates" (1993). Counts are whole `f64`s up to 2^53.

use super::elementary::{exp_minus, minus_ln_ratio};
use crate::runtime::simd::{Baseline, Bundle, Lanes, Simd};

/// BTRS's hat lies above the distribution from this mean on.
const MIN_REJECTION_MEAN: f64 = 10.0;
/// Below that mean, a greater count is rarer than 1e-60: only rounding leads there.
const MAX_INVERTED: f64 = 100.0;

/// The successes in `n` trials of a chance `p` from 0 to 1/2. `pair` gives each attempt's two uniform numbers.
#[inline(always)]
pub fn binomial(n: f64, p: f64, pair: impl Fn(u64) -> [f64; 2]) -> f64 {
    let mut attempt = 0;
    loop {
        let [u, v] = pair(attempt);
        if let Some(count) =
            if n * p < MIN_REJECTION_MEAN { inverted(n, p, u) } else { transformed(n, p, u, v) }
        {
            return count;
        }
        attempt += 1;
    }
}

#[inline(always)]
fn inverted(n: f64, p: f64, mut u: f64) -> Option<f64> {
    if u < 1.0 - n * p {
        return Some(0.0);
    }
    let (q, of) = (1.0 - p, <Baseline as Simd>::F64::of);
    let (odds, mut count) = (p / q, 0.0);
    let mut chance = exp_minus(n * minus_ln_ratio(of(q), of(1.0), of(p)).first());
    while u >= chance {
        (u, count) = (u - chance, count + 1.0);
        if count > n || count > MAX_INVERTED {
            return None;
        }
        chance *= odds * (n - count + 1.0) / count;
    }
    Some(count)
}

#[inline(always)]
fn transformed(n: f64, p: f64, u: f64, v: f64) -> Option<f64> {
    let (mean, q) = (n * p, 1.0 - p);
    let spread = (mean * q).sqrt();
    let b = 1.15 + 2.53 * spread;
    let a = -0.0873 + 0.0248 * b + 0.01 * p;
    let (mode, u) = (floor(mean + p), u - 0.5);
    let edge = 0.5 - u.abs();
    // Counted from the mode, since near 2^53 a sum with the mean would round to even counts.
    let offset = floor((2.0 * a / edge + b) * u + (mean - mode + 0.5));
    if offset < -mode || offset > n - mode {
        return None;
    }
    let count = mode + offset;
    if edge >= 0.07 && v <= 0.92 - 4.2 / b {
        return Some(count);
    }
    let height = (v + f64::EPSILON / 2.0) * ((2.83 + 5.1 / b) * spread);
    let hat = a / (edge * edge) + b;
    // Stirling's formula for the chance of the count over that of the mode, with no difference of large logarithms.
    let (wins, losses) = (mode + 1.0, n - mode + 1.0);
    let tops = [count + 1.0, n - count + 1.0, p * losses, height];
    let bottoms = [wins, losses, q * wins, hat];
    let differences = [-offset, offset, q * wins - p * losses, hat - height];
    let (load, mut logs) = (Bundle::<<Baseline as Simd>::F64, 2>::load, [0.0; 4]);
    minus_ln_ratio(load(&tops), load(&bottoms), load(&differences)).store(&mut logs);
    let tails =
        (stirling_tail(mode) + stirling_tail(n - mode)) - (stirling_tail(count) + stirling_tail(n - count));
    let ln_ratio = (count + 0.5) * logs[0] + (n - count + 0.5) * logs[1] - offset * logs[2] + tails;
    (-logs[3] <= ln_ratio).then_some(count)
}

/// It saturates past 2^63. Plain x86-64 would call the library for `f64::floor`.
#[inline(always)]
fn floor(value: f64) -> f64 {
    let truncated = value as i64 as f64;
    truncated - f64::from(value < truncated)
}

/// `ln k!`, less Stirling's formula for `ln Γ(k + 1)`.
#[inline(always)]
fn stirling_tail(k: f64) -> f64 {
    const SMALL: [f64; 10] = [
        0.08106146679532726,
        0.0413406959554093,
        0.02767792568499834,
        0.020790672103765093,
        0.016644691189821193,
        0.013876128823070748,
        0.01189670994589177,
        0.010411265261972096,
        0.009255462182712733,
        0.00833056343336287,
    ];
    let inverse = 1.0 / (k + 1.0);
    let square = inverse * inverse;
    let series =
        (1.0 / 12.0 - (1.0 / 360.0 - (1.0 / 1260.0 - 1.0 / 1680.0 * square) * square) * square) * inverse;
    if k < 10.0 { SMALL[k as usize] } else { series }
}
