//! Sums of differences that are divided by something.

use super::boolean;
use super::minkowski::{DIFF, Unequal, scaled_norm, underflowing};
use super::setup::{Setup, total, unit_scale, without_underflow};
use crate::distance::kernel::{
    AnyKernel, Combine, Identity, Kernel, MAX_SUMS, Pair, SquareRoot, Weighted, either, term,
};
use crate::runtime::simd::{Lanes, Real};
use crate::{ElementType, Result};

pub fn canberra(setup: &Setup) -> Result<AnyKernel> {
    either!(setup.is_single(), canberra_kernel(setup))
}

// A size that overflows makes the term NaN.
term!(RelativeDiff { const CYCLES: f64 = 6.0; } |sum, x, y| {
    let size = x.abs() + y.abs();
    size.mul_add(V::zero(), sum) + (x - y).abs() / (size | size.eq(V::zero()) & V::of(1.0))
});

fn canberra_kernel<T: Real>(setup: &Setup) -> Kernel<T> {
    let weights = setup.owned_weights();
    let fallback = move |pair: Pair| {
        without_underflow(|scale| {
            pair.sum(|k, x, y| {
                let (x, y) = if (x.abs() + y.abs()).is_infinite() { (x / 2.0, y / 2.0) } else { (x, y) };
                let ratio = if x == 0.0 && y == 0.0 { 0.0 } else { (x - y).abs() / (x.abs() + y.abs()) };
                weights.as_ref().map_or(1.0, |weights| weights[k]) * (scale * ratio)
            })
        })
    };
    let kernel = Kernel { suspects_nan: true, ..Kernel::weighted(RelativeDiff, setup.given, Identity) };
    // A ratio is zero or at least a rounding, so only the lightest weights can make a term underflow.
    let least = (T::min_positive_value() / T::epsilon()).wide() * 4.0;
    let may_underflow = setup.given.unwrap_or_default().iter().any(|&weight| weight > 0.0 && weight < least);
    let (floor, min_magnitude) =
        if may_underflow { (least * setup.width as f64, f64::INFINITY) } else { (0.0, 0.0) };
    Kernel { floor: T::of(floor), min_magnitude: T::of(min_magnitude), ..kernel }.with_fallback(fallback)
}

pub fn braycurtis(setup: &Setup) -> Result<AnyKernel> {
    let weights = setup.relative_weights();
    let setup = &Setup { given: weights.as_deref(), ..*setup };
    either!(setup.is_single(), braycurtis_kernel(setup))
}

term!(SizeOfSum {} | sum, x, y | DIFF.add_to(sum, x, y ^ V::of(-0.0)));

/// One sum over another, unless either overflowed or is below the floor.
#[derive(Clone, Copy)]
struct Quotient {
    floor: f64,
}

impl Combine for Quotient {
    const SUMS: usize = 2;

    #[inline(always)]
    fn combine<V: Lanes>(self, [above, below, ..]: [V; MAX_SUMS], _: V, _: V) -> V {
        (above / below) | below.is_finite().not() | above.min(below).lt(V::of(self.floor))
    }
}

fn braycurtis_kernel<T: Real>(setup: &Setup) -> Kernel<T> {
    let kernel = Kernel::weighted(DIFF, setup.given, Identity);
    let (kernel, floor) = match setup.given {
        None => (kernel.and(SizeOfSum), 0.0),
        Some(_) => {
            (kernel.and(Weighted(SizeOfSum)), 4.0 * setup.width as f64 * T::min_positive_value().wide())
        }
    };
    let (weights, total) = (setup.owned_weights(), setup.given.map_or(setup.width as f64, total));
    let fallback = move |pair: Pair| {
        let sums = |scale: f64| {
            let weight = |k: usize| weights.as_ref().map_or(1.0, |weights| weights[k]);
            let sum = |sign: f64| {
                pair.sum(|k, x, y| match (x + sign * y).abs() {
                    f64::INFINITY => weight(k) * scale * x.abs() + weight(k) * scale * y.abs(),
                    size if scale > 1.0 || weight(k) > 1.0 => weight(k) * scale * size,
                    size => weight(k) * (scale * size),
                })
            };
            (sum(-1.0), sum(1.0))
        };
        let (above, below) = match sums(1.0) {
            (above, below) if (above + below).is_infinite() => sums(unit_scale(16.0 * total)),
            (above, below) if above.min(below) < 1e-280 && above.max(below) < 1e120 => sums(2f64.powi(600)),
            sums => sums,
        };
        above / below
    };
    Kernel { suspects_nan: true, is_ambiguous: setup.given.is_some(), ..kernel }
        .combined(Quotient { floor })
        .with_fallback(fallback)
}

pub fn hamming(setup: &Setup) -> Result<AnyKernel> {
    if setup.inputs == [ElementType::Bool; 2] && setup.given.is_none() {
        return boolean::build::<boolean::Hamming>(setup);
    }
    let weights = setup.relative_weights();
    let setup = &Setup { given: weights.as_deref(), ..*setup };
    either!(setup.is_single(), hamming_kernel(setup))
}

#[derive(Clone, Copy)]
struct Share {
    whole: f64,
}

impl Combine for Share {
    const SUMS: usize = 1;

    #[inline(always)]
    fn combine<V: Lanes>(self, [part, ..]: [V; MAX_SUMS], _: V, _: V) -> V {
        part / V::of(self.whole)
    }
}

fn hamming_kernel<T: Real>(setup: &Setup) -> Kernel<T> {
    let whole = setup.given.map_or(setup.width as f64, total);
    Kernel { spreads_nan: false, ..Kernel::weighted(Unequal, setup.given, Identity) }
        .combined(Share { whole })
}

pub fn nan_euclidean(setup: &Setup) -> Result<AnyKernel> {
    // `f32` would miscount the missing coordinates of longer rows.
    either!(setup.is_single() && setup.width < 1 << 24, nan_euclidean_kernel(setup.width))
}

term!(SquaredDiffIfPresent { const CYCLES: f64 = 2.0; } |sum, x, y| {
    let diff = (x - y) & x.eq(x) & y.eq(y);
    diff.mul_add(diff, sum)
});
term!(Missing {} | sum, x, y | sum + ((x.is_nan() | y.is_nan()) & V::of(1.0)));

#[derive(Clone, Copy)]
struct FullWidth {
    width: f64,
}

impl Combine for FullWidth {
    const SUMS: usize = 2;

    #[inline(always)]
    fn combine<V: Lanes>(self, [squares, missing, ..]: [V; MAX_SUMS], _: V, _: V) -> V {
        squares * (V::of(self.width) / (V::of(self.width) - missing))
    }
}

fn nan_euclidean_kernel<T: Real>(width: usize) -> Kernel<T> {
    let fallback = move |pair: Pair| {
        let present = pair.sum(|_, x, y| f64::from(!x.is_nan() && !y.is_nan()));
        let norm =
            scaled_norm(pair, 2.0, |_, x, y| if x.is_nan() || y.is_nan() { 0.0 } else { (x - y).abs() });
        norm * (width as f64 / present).sqrt()
    };
    let kernel = Kernel::new(SquaredDiffIfPresent, SquareRoot)
        .and(Missing)
        .combined(FullWidth { width: width as f64 });
    Kernel { spreads_nan: false, ..underflowing(kernel, 2.0, width, None) }.with_fallback(fallback)
}
