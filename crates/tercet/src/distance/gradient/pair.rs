//! One pair's share from its two rows alone, in `f64`, for any values and weights.

use super::derivative::{LARGEST_PLAIN_ORDER, Order, Rule, with_derivative};
use crate::distance::metrics::{shortest_diff, unit_scale};
use crate::runtime::array::buffer::Scratch;
use crate::runtime::array::matrix::Matrix;
use crate::runtime::array::reduce::{largest, sum};
use crate::runtime::simd::{Lanes, MAX_LANES, Simd, dispatch, kept_if, two_sum};

#[derive(Default)]
pub struct Share {
    rows: [Scratch<f64>; 2],
    wrapped: Scratch<f64>,
    values: Scratch<f64>,
}

struct Coordinates<'a> {
    x: &'a [f64],
    y: &'a [f64],
    weights: Option<&'a [f64]>,
    /// Both are padded to whole vectors. Where there is no weight, the difference counts as 0.
    diffs: &'a mut [f64],
    derivatives: &'a mut [f64],
}

impl Share {
    /// `upstream` times the gradient of the distance with respect to `x`, and the negative of that for `y`.
    pub fn of(&mut self, rule: Rule, x: Matrix, y: Matrix, upstream: f64) -> [&[f64]; 2] {
        let Rule { order, weights, sides } = rule;
        let ([x_copy, y_copy], padded) = (&mut self.rows, x.columns().next_multiple_of(MAX_LANES));
        let (mut x, mut y) = (x.read(x_copy).row(0), y.read(y_copy).row(0));
        let (diffs, derivatives) = self.values.take(2 * padded).split_at_mut(padded);
        if order == Order::Dot {
            let shares = [&mut diffs[..x.len()], &mut derivatives[..x.len()]];
            dispatch!(for (k, (x, y)) in x.iter().zip(y).enumerate() {
                (shares[0][k], shares[1][k]) = (upstream * y, -upstream * x);
            });
            return shares.map(|share| &*share);
        }
        if let Some(sides) = sides {
            let (wrapped, origin) = self.wrapped.take(2 * x.len()).split_at_mut(x.len());
            dispatch!(for (k, wrapped) in wrapped.iter_mut().enumerate() {
                *wrapped = shortest_diff(x[k], y[k], sides[k]);
            });
            origin.fill(0.0);
            (x, y) = (wrapped, origin);
        }
        let mut pair = Coordinates { x, y, weights, diffs, derivatives };
        dispatch!(S => {
            let factor = upstream * pair.fill_derivatives::<S>(order);
            // A coordinate with no difference gets nothing, whatever comes from upstream.
            for derivative in &mut *pair.derivatives {
                *derivative = if *derivative == 0.0 { 0.0 } else { *derivative * factor };
            }
        });
        [&derivatives[..x.len()]; 2]
    }
}

impl Coordinates<'_> {
    /// Gives the factor that the derivatives still lack.
    #[inline(always)]
    fn fill_derivatives<S: Simd>(&mut self, order: Order) -> f64 {
        let (mut shrink, has_nan) = (1.0, self.fill_diffs(1.0));
        let mut most = largest::<S>(self.diffs);
        if has_nan || most == 0.0 {
            self.derivatives.fill(if has_nan { f64::NAN } else { 0.0 });
            return 1.0;
        }
        if most.is_infinite() && order != Order::Norm(1.0) {
            // Halves can't overflow when they are subtracted.
            shrink = 0.5;
            self.fill_diffs(shrink);
            most = largest::<S>(self.diffs);
        }
        match order {
            Order::Squares(factor) => {
                self.fill_with::<S>(order, 1.0);
                factor / shrink
            }
            Order::Dot => unreachable!("a product has no differences"),
            Order::Norm(1.0) => {
                self.fill_with::<S>(order, 1.0);
                1.0
            }
            Order::Norm(f64::INFINITY) => {
                let mut ties = 0.0;
                for (derivative, diff) in self.derivatives.iter_mut().zip(&*self.diffs) {
                    *derivative = if diff.abs() == most { diff.signum() } else { 0.0 };
                    ties += derivative.abs();
                }
                ties.recip()
            }
            Order::Norm(_) if most.is_infinite() => {
                self.derivatives.fill(f64::NAN);
                1.0
            }
            Order::Norm(p) => {
                let scale = unit_scale(most);
                let underflows = |diff: &f64| (*diff != 0.0) & (diff.abs() * scale < f64::MIN_POSITIVE);
                let is_plain = p <= LARGEST_PLAIN_ORDER && most >= f64::MIN_POSITIVE;
                let powers = if is_plain && !self.diffs.iter().fold(false, |any, diff| any | underflows(diff))
                {
                    self.fill_with::<S>(order, scale);
                    sum::<S>(self.derivatives, Some(self.diffs))
                } else {
                    self.fill_by_logarithms(p, shrink, most)
                };
                if p == 2.0 { powers.sqrt().recip() } else { powers.powf(p.recip() - 1.0) }
            }
        }
    }

    /// Tells whether any is NaN.
    #[inline(always)]
    fn fill_diffs(&mut self, scale: f64) -> bool {
        let mut has_nan = false;
        self.diffs[self.x.len()..].fill(0.0);
        for ((diff, x), y) in self.diffs.iter_mut().zip(self.x).zip(self.y) {
            *diff = x * scale - y * scale;
            has_nan |= diff.is_nan();
        }
        for (diff, &weight) in self.diffs.iter_mut().zip(self.weights.unwrap_or_default()) {
            *diff = kept_if(weight != 0.0, *diff);
        }
        has_nan
    }

    /// Scales the differences, and fills in their weighted derivatives.
    #[inline(always)]
    fn fill_with<S: Simd>(&mut self, order: Order, scale: f64) {
        let lanes = S::F64::LANES;
        with_derivative!(order, |derivative| {
            for (diffs, derivatives) in
                self.diffs.chunks_exact_mut(lanes).zip(self.derivatives.chunks_exact_mut(lanes))
            {
                let scaled = S::F64::load(diffs) * Lanes::splat(scale);
                scaled.store(diffs);
                derivative.at(scaled).store(derivatives);
            }
        });
        self.derivatives
            .iter_mut()
            .zip(self.weights.unwrap_or_default())
            .for_each(|(derivative, w)| *derivative *= w);
    }

    /// For powers that would magnify a difference's rounding, and ratios that no float holds. Gives the powers' sum.
    #[cold]
    fn fill_by_logarithms(&mut self, p: f64, shrink: f64, most: f64) -> f64 {
        let excess = |k: usize| {
            let (diff, lost) = two_sum(self.x[k] * shrink, -self.y[k] * shrink);
            (diff.abs() - most) + lost * diff.signum()
        };
        let differing = || (0..self.x.len()).filter(|&k| self.diffs[k] != 0.0);
        let (top, mut powers) = (differing().map(excess).fold(f64::MIN, f64::max), (0.0, 0.0));
        self.derivatives.fill(0.0);
        for k in differing() {
            let (size, weight) = (self.diffs[k].abs(), self.weights.map_or(1.0, |weights| weights[k]));
            let log = match size / most {
                0.5.. => ((excess(k) - top) / most).ln_1p(),
                ratio @ f64::MIN_POSITIVE.. => ratio.ln(),
                _ => size.ln() - most.ln(),
            };
            self.derivatives[k] = (weight * ((p - 1.0) * log).exp()).copysign(self.diffs[k]);
            powers = two_sum(powers.0, powers.1 + weight * (p * log).exp());
        }
        powers.0
    }
}
