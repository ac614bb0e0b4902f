//! One pair's share from its two rows alone, in `f64`, for any values and weights.

use super::slopes::{LARGEST_PLAIN_ORDER, Order, with_slope};
use crate::distance::metrics::unit_scale;
use crate::runtime::array::buffer::Scratch;
use crate::runtime::array::matrix::Matrix;
use crate::runtime::array::reduce::{largest, sum};
use crate::runtime::simd::{Lanes, MAX_LANES, Simd, dispatch, kept_if, two_sum};

#[derive(Default)]
pub struct Share {
    rows: [Scratch<f64>; 2],
    values: Scratch<f64>,
}

struct Coordinates<'a> {
    x: &'a [f64],
    y: &'a [f64],
    weights: Option<&'a [f64]>,
    /// Both are padded to whole vectors. Where there is no weight, the gap counts as 0.
    gaps: &'a mut [f64],
    slopes: &'a mut [f64],
}

impl Share {
    /// `upstream` times the gradient of the distance with respect to `x`. That for `y` is its negative.
    pub fn of(
        &mut self,
        order: Order,
        weights: Option<&[f64]>,
        x: Matrix,
        y: Matrix,
        upstream: f64,
    ) -> &[f64] {
        let ([x_copy, y_copy], padded) = (&mut self.rows, x.columns().next_multiple_of(MAX_LANES));
        let (x, y) = (x.read(x_copy).row(0), y.read(y_copy).row(0));
        let (gaps, slopes) = self.values.take(2 * padded).split_at_mut(padded);
        let mut pair = Coordinates { x, y, weights, gaps, slopes };
        dispatch!(S => {
            let factor = upstream * pair.fill_slopes::<S>(order);
            // A coordinate with no difference gets nothing, whatever comes from upstream.
            for slope in &mut *pair.slopes {
                *slope = if *slope == 0.0 { 0.0 } else { *slope * factor };
            }
        });
        &slopes[..x.len()]
    }
}

impl Coordinates<'_> {
    /// Gives the factor that the slopes still lack.
    #[inline(always)]
    fn fill_slopes<S: Simd>(&mut self, order: Order) -> f64 {
        let (mut shrink, has_nan) = (1.0, self.fill_gaps(1.0));
        let mut most = largest::<S>(self.gaps);
        if has_nan || most == 0.0 {
            self.slopes.fill(if has_nan { f64::NAN } else { 0.0 });
            return 1.0;
        }
        if most.is_infinite() && order != Order::Norm(1.0) {
            // Halves can't overflow when they are subtracted.
            shrink = 0.5;
            self.fill_gaps(shrink);
            most = largest::<S>(self.gaps);
        }
        match order {
            Order::Squares(factor) => {
                self.fill_with::<S>(order, 1.0);
                factor / shrink
            }
            Order::Norm(1.0) => {
                self.fill_with::<S>(order, 1.0);
                1.0
            }
            Order::Norm(f64::INFINITY) => {
                let mut ties = 0.0;
                for (slope, gap) in self.slopes.iter_mut().zip(&*self.gaps) {
                    *slope = if gap.abs() == most { gap.signum() } else { 0.0 };
                    ties += slope.abs();
                }
                ties.recip()
            }
            Order::Norm(_) if most.is_infinite() => {
                self.slopes.fill(f64::NAN);
                1.0
            }
            Order::Norm(p) => {
                let scale = unit_scale(most);
                let underflows = |gap: &f64| (*gap != 0.0) & (gap.abs() * scale < f64::MIN_POSITIVE);
                let is_plain = p <= LARGEST_PLAIN_ORDER && most >= f64::MIN_POSITIVE;
                let powers = if is_plain && !self.gaps.iter().fold(false, |any, gap| any | underflows(gap)) {
                    self.fill_with::<S>(order, scale);
                    sum::<S>(self.slopes, Some(self.gaps))
                } else {
                    self.fill_by_logarithms(p, shrink, most)
                };
                if p == 2.0 { powers.sqrt().recip() } else { powers.powf(p.recip() - 1.0) }
            }
        }
    }

    /// Tells whether any is NaN.
    #[inline(always)]
    fn fill_gaps(&mut self, scale: f64) -> bool {
        let mut has_nan = false;
        self.gaps[self.x.len()..].fill(0.0);
        for ((gap, x), y) in self.gaps.iter_mut().zip(self.x).zip(self.y) {
            *gap = x * scale - y * scale;
            has_nan |= gap.is_nan();
        }
        for (gap, &weight) in self.gaps.iter_mut().zip(self.weights.unwrap_or_default()) {
            *gap = kept_if(weight != 0.0, *gap);
        }
        has_nan
    }

    /// Scales the gaps, and fills in their weighted slopes.
    #[inline(always)]
    fn fill_with<S: Simd>(&mut self, order: Order, scale: f64) {
        let lanes = S::F64::LANES;
        with_slope!(order, |slope| {
            for (gaps, slopes) in self.gaps.chunks_exact_mut(lanes).zip(self.slopes.chunks_exact_mut(lanes)) {
                let scaled = S::F64::load(gaps) * Lanes::splat(scale);
                scaled.store(gaps);
                slope.at(scaled).store(slopes);
            }
        });
        self.slopes.iter_mut().zip(self.weights.unwrap_or_default()).for_each(|(slope, w)| *slope *= w);
    }

    /// For powers that would magnify a gap's rounding, and ratios that no float holds. Gives the powers' sum.
    #[cold]
    fn fill_by_logarithms(&mut self, p: f64, shrink: f64, most: f64) -> f64 {
        let excess = |k: usize| {
            let (gap, lost) = two_sum(self.x[k] * shrink, -self.y[k] * shrink);
            (gap.abs() - most) + lost * gap.signum()
        };
        let differing = || (0..self.x.len()).filter(|&k| self.gaps[k] != 0.0);
        let (top, mut powers) = (differing().map(excess).fold(f64::MIN, f64::max), (0.0, 0.0));
        self.slopes.fill(0.0);
        for k in differing() {
            let (size, weight) = (self.gaps[k].abs(), self.weights.map_or(1.0, |weights| weights[k]));
            let log = match size / most {
                0.5.. => ((excess(k) - top) / most).ln_1p(),
                ratio @ f64::MIN_POSITIVE.. => ratio.ln(),
                _ => size.ln() - most.ln(),
            };
            self.slopes[k] = (weight * ((p - 1.0) * log).exp()).copysign(self.gaps[k]);
            powers = two_sum(powers.0, powers.1 + weight * (p * log).exp());
        }
        powers.0
    }
}
