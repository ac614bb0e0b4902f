//! The p-norms of the difference, for every `p` from 0 to infinity.

use super::periodic::periodic;
use super::power::Power;
use super::setup::{Setup, without_underflow};
use crate::Result;
use crate::distance::kernel::{
    AnyKernel, Finish, Geometry, Identity, Kernel, Pair, PowerLaw, SquareRoot, Term, Tolerance, either,
    finish, spreading_max, term,
};
use crate::runtime::array::buffer::vec_of;
use crate::runtime::simd::{Lanes, Real};

/// Above this order, ordinary differences would leave `f32`'s range.
const LARGEST_F32_ORDER: f64 = 8.0;

pub fn norm(setup: &Setup, p: f64) -> Result<AnyKernel> {
    if let Some(sides) = setup.sides {
        return Ok(periodic(norm_kernel(setup, p), sides));
    }
    either!(setup.is_single() && (p <= LARGEST_F32_ORDER || p.is_infinite()), norm_kernel(setup, p))
}

pub fn squared(setup: &Setup) -> Result<AnyKernel> {
    if let Some(sides) = setup.sides {
        return Ok(periodic(squared_kernel(setup), sides));
    }
    either!(setup.is_single(), squared_kernel(setup))
}

fn norm_kernel<T: Real>(setup: &Setup, p: f64) -> Kernel<T> {
    let Setup { width, given: weights, .. } = *setup;
    let kernel = match (p, weights) {
        (0.0, None) => {
            return Kernel {
                finite_micro_kernel: Some(Box::new(Unequal)),
                ..Kernel::new(Mismatch, Identity)
            };
        }
        (0.0, _) => return Kernel::weighted(Mismatch, weights, Identity),
        (0.5, None) => Kernel { degree: p, ..Kernel::new(RootOfDiff, Square) },
        (1.0, None) => Kernel::new(DIFF, Identity),
        (1.0, _) => underflowing(Kernel::weighted(DIFF, weights, Identity), p, width, weights),
        (2.0, _) => squares(SquareRoot, 2.0, width, weights),
        (3.0, None) => underflowing(Kernel::new(CubedDiff, Root::new(p)), p, width, None),
        _ if WholePower::new(p).is_some() => {
            underflowing(Kernel::weighted(WholePower(p as u32), weights, Root::new(p)), p, width, weights)
        }
        (f64::INFINITY, None) => {
            let finite = FiniteLargestDiff { minus_one: -1.0 };
            Kernel { finite_micro_kernel: Some(Box::new(finite)), ..Kernel::new(LargestDiff, Identity) }
        }
        (f64::INFINITY, Some(weights)) => {
            let counted = vec_of(weights.iter().map(|&weight| f64::from(weight > 0.0)));
            Kernel::weighted(LargestDiff, Some(&counted), Identity)
        }
        (0.000_25..=1000.0, _) => {
            underflowing(Kernel::weighted(Power::new(p), weights, Root::new(p)), p, width, weights)
        }
        // No float holds such powers or roots.
        _ => fallback_only(),
    };
    let weights = setup.owned_weights();
    Kernel { geometry: Geometry::of_norm(p, false, setup.given), ..kernel }
        .with_fallback(move |pair| fallback_norm(pair, p, weights.as_deref()))
}

/// The largest difference settles zero and NaN, and leaves all else to the fallback.
pub fn fallback_only<T: Real>() -> Kernel<T> {
    Kernel { floor: T::infinity(), is_ambiguous: true, ..Kernel::new(LargestDiff, Identity) }
}

fn squared_kernel<T: Real>(setup: &Setup) -> Kernel<T> {
    let weights = setup.owned_weights();
    Kernel {
        geometry: Geometry::of_norm(2.0, true, setup.given),
        ..squares(Identity, 1.0, setup.width, setup.given)
    }
    .with_fallback(move |pair| fallback_norm(pair, 2.0, weights.as_deref()).powi(2))
}

/// Sums of squares, whose error `finish` divides by `order`.
pub fn squares<T: Real>(finish: impl Finish, order: f64, width: usize, weights: Option<&[f64]>) -> Kernel<T> {
    // Of the bound's 167 or 900 units of rounding, some are left for centring and for the root.
    let tolerance = Tolerance::Relative(order * if T::IS_F32 { 160.0 } else { 850.0 });
    let kernel = underflowing(Kernel::weighted(SquaredDiff, weights, finish), 2.0, width, weights);
    Kernel { product_tolerance: Some(tolerance).filter(|_| weights.is_none()), ..kernel }
}

/// Sets the limits below which sums of `p`-th powers may have lost terms.
pub fn underflowing<T: Real>(kernel: Kernel<T>, p: f64, width: usize, weights: Option<&[f64]>) -> Kernel<T> {
    let positive = weights.unwrap_or_default().iter().filter(|&&weight| weight > 0.0);
    let (lightest, heaviest) = positive.fold((1.0, 1.0), |(least, most), &w| (w.min(least), w.max(most)));
    let (tiniest, epsilon) = (4.0 * T::min_positive_value().wide(), T::epsilon().wide());
    // The least difference whose weighted power doesn't underflow, and the power of the least normal one.
    let (smallest, lowest) = match p {
        2.0 => ((tiniest / lightest).sqrt(), 0.0),
        _ => ((tiniest / lightest).powf(p.recip()), tiniest.powf(p)),
    };
    let floor = lowest.max(tiniest / epsilon * width as f64 * heaviest);
    let min_magnitude = T::of(2.0 * smallest / epsilon);
    Kernel { floor: T::of(floor), min_magnitude, degree: p, is_homogeneous: true, ..kernel }
}

term!(Unequal {} | sum, x, y | sum + (x.ne(y) & V::of(1.0)));
term!(Mismatch { const CYCLES: f64 = 2.0; } |sum, x, y| Unequal.add_to(sum, x, y) | (x - y).is_nan());
term!(RootOfDiff { const CYCLES: f64 = 5.0; } |sum, x, y| sum + (x - y).abs().sqrt());
term!(SquaredDiff { const NEEDS_FEW_REGISTERS: bool = true; } |sum, x, y| (x - y).mul_add(x - y, sum));
term!(CubedDiff { const CYCLES: f64 = 1.5; } |sum, x, y| ((x - y) * (x - y)).mul_add((x - y).abs(), sum));
term!(LargestDiff { const IS_MAXIMUM: bool = true; } |sum, x, y| spreading_max(sum, (x - y).abs()));

pub const DIFF: Diff = Diff { one: 1.0 };

/// Multiplying by a one that the compiler can't see moves an addition to the multipliers, which would idle.
#[derive(Clone, Copy)]
pub struct Diff {
    one: f64,
}

impl Term for Diff {
    #[inline(always)]
    fn add_to<V: Lanes>(self, sum: V, x: V, y: V) -> V {
        (x - y).abs().mul_add(V::of(self.one), sum)
    }
}

/// See [`Diff`].
#[derive(Clone, Copy)]
struct FiniteLargestDiff {
    minus_one: f64,
}

impl Term for FiniteLargestDiff {
    const IS_MAXIMUM: bool = true;

    #[inline(always)]
    fn add_to<V: Lanes>(self, sum: V, x: V, y: V) -> V {
        sum.max_abs(y.mul_add(V::of(self.minus_one), x))
    }
}

/// By multiplication, so that whole numbers stay exact.
#[derive(Clone, Copy)]
struct WholePower(u32);

impl WholePower {
    fn new(p: f64) -> Option<Self> {
        ((3.0..=16.0).contains(&p) && p.fract() == 0.0).then_some(Self(p as u32))
    }
}

impl Term for WholePower {
    const CYCLES: f64 = 4.5;

    #[inline(always)]
    fn add_to<V: Lanes>(self, sum: V, x: V, y: V) -> V {
        let square = (x - y) * (x - y);
        let mut power = if self.0 % 2 == 1 { (x - y).abs() } else { square };
        for _ in 1..(self.0 - 1) / 2 {
            power = power * square;
        }
        power.mul_add(square, sum)
    }
}

impl Term for Power {
    const CYCLES: f64 = 12.0;

    #[inline(always)]
    fn add_to<V: Lanes>(self, sum: V, x: V, y: V) -> V {
        self.add_power(sum, x - y)
    }
}

finish!(Square, |sum| sum * sum, factor 1.0, order 0.5);

#[derive(Clone, Copy)]
struct Root {
    p: f64,
    inverse: Power,
    whole: Option<WholePower>,
}

impl Root {
    fn new(p: f64) -> Self {
        Self { p, inverse: Power::new(p.recip()), whole: WholePower::new(p) }
    }
}

impl Finish for Root {
    #[inline(always)]
    fn distance<V: Lanes>(self, sum: V) -> V {
        let root = self.inverse.add_power(V::zero(), sum);
        let Some(power) = self.whole else { return root };
        // A whole root is exact, so that it meets a whole radius.
        let rounder = V::of((1u64 << V::Scalar::FRACTION_BITS) as f64);
        let whole = (root + rounder) - rounder;
        (power.add_to(V::zero(), whole, V::zero()).eq(sum) & sum.is_finite()).select(whole, root)
    }

    fn law(self) -> PowerLaw {
        PowerLaw { factor: 1.0, order: self.p }
    }
}

fn fallback_norm(pair: Pair, p: f64, weights: Option<&[f64]>) -> f64 {
    let Some(weights) = weights else { return scaled_norm(pair, p, |_, x, y| (x - y).abs()) };
    // Halves can't overflow when they are subtracted, and a small weight may bring the difference back in range.
    let weigh = |k: usize, x: f64, y: f64, weigh: &dyn Fn(f64) -> f64, of_two: f64| match (x - y).abs() {
        diff if weights[k] == 0.0 && !diff.is_nan() => 0.0,
        f64::INFINITY => weigh((x / 2.0 - y / 2.0).abs()) * of_two,
        diff => weigh(diff),
    };
    let weighted = |weight: f64, diff: f64| match p {
        2.0 => weight.sqrt() * diff,
        // The root of a subnormal weight might be subnormal too, and so lose bits.
        _ if weight.is_subnormal() => weight.powf(0.5 / p) * diff * weight.powf(0.5 / p),
        _ => weight.powf(p.recip()) * diff,
    };
    without_underflow(|scale| {
        if p < 1.0 {
            let term = |k: usize, x, y| weigh(k, x, y, &|diff| weights[k] * (scale * diff).powf(p), p.exp2());
            return pair.sum(term).powf(p.recip());
        }
        scaled_norm(pair, p, |k, x, y| weigh(k, x, y, &|diff| weighted(weights[k], scale * diff), 2.0))
    })
}

/// The p-norm of each coordinate's `diff`. Measures each against the largest, so that every term lies in [0, 1].
pub fn scaled_norm(pair: Pair, p: f64, diff: impl Fn(usize, f64, f64) -> f64) -> f64 {
    let larger = |largest: f64, k, x, y| {
        let diff = diff(k, x, y);
        if diff > largest || diff.is_nan() { diff } else { largest }
    };
    let largest = pair.fold(0.0, larger);
    if largest == 0.0 || !largest.is_finite() || p.is_infinite() {
        return largest;
    }
    if p == 2.0 {
        return largest * pair.sum(|k, x, y| (diff(k, x, y) / largest).powi(2)).sqrt();
    }
    let sum = if p < 0.5 {
        // The ratio of two differences could underflow while its power still counts.
        let unit = largest.powf(p);
        pair.sum(|k, x, y| diff(k, x, y).powf(p) / unit)
    } else {
        let negligible = (-100.0 / p).exp2().min(1.0 - f64::EPSILON);
        pair.sum(|k, x, y| {
            Some(diff(k, x, y) / largest).filter(|&ratio| ratio > negligible).map_or(0.0, |r| r.powf(p))
        })
    };
    let root = sum.powf(p.recip());
    if root.is_finite() {
        return largest * root;
    }
    let quarter = sum.powf(0.25 / p);
    largest * quarter * quarter * quarter * quarter
}
