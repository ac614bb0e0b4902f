//! The curve between two samples: its area over a panel, or over a part of one.

use super::steps::OVERFLOW_SCALE;

/// The curve that the trapezoidal rules integrate between two samples. A NaN at either end makes it missing.
///
/// ```
/// # use tercet::*;
/// let meter = Integral::of(&[2, 8, 5]).x(&[0, 1, 3]);
/// assert_eq!(meter.interpolation(Interpolation::Previous).trapezoid::<f64>()?[[]], 18.0);
/// # Ok::<(), tercet::Error>(())
/// ```
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Interpolation {
    /// A straight line.
    #[default]
    Linear,
    /// The value of the sample that comes earlier in the array.
    Previous,
    /// The value of the one that comes later.
    Next,
    /// An exponential where the samples are positive and fall, and otherwise a straight line, as in pharmacokinetics.
    /// It takes real samples, and has no gradient.
    LogDown,
}

/// Some of a panel or of a bridge.
#[derive(Clone, Copy)]
pub struct Part {
    /// Its width is this one over `scale`, since it may be too large for a float.
    pub width: f64,
    pub scale: f64,
    /// The shares of the panel that lie before it, in it, and after it.
    pub shares: [f64; 3],
}

impl Interpolation {
    /// The area over a whole panel. It may overflow on the way.
    #[inline(always)]
    pub(super) fn area(self, left: f64, right: f64, width: f64) -> f64 {
        match self {
            Self::Previous | Self::Next if left.is_nan() | right.is_nan() => f64::NAN,
            Self::Previous => left * width,
            Self::Next => right * width,
            Self::LogDown if is_decay(left, right) => {
                left * width * ((left - right) / left / decay_rate(left, right))
            }
            // Adding the heights first could overflow, and halving the width first could round it.
            Self::Linear | Self::LogDown => (left * width + right * width) * 0.5,
        }
    }

    pub(super) fn mean_height(self, left: f64, right: f64) -> f64 {
        match self {
            Self::LogDown if is_decay(left, right) => self.area(left, right, 1.0),
            Self::Linear | Self::LogDown => left.midpoint(right),
            Self::Previous | Self::Next => self.area(left, right, 1.0),
        }
    }

    /// What the two samples count for in the mean height of a part, unless the curve is an exponential.
    #[inline]
    pub(super) fn weights(self, [before, inside, after]: [f64; 3]) -> [f64; 2] {
        match self {
            Self::Previous => [1.0, 0.0],
            Self::Next => [0.0, 1.0],
            Self::Linear | Self::LogDown => [after + 0.5 * inside, before + 0.5 * inside],
        }
    }

    #[inline]
    pub(super) fn part_area(self, left: f64, right: f64, Part { width, scale, shares }: Part) -> f64 {
        let area = |width: f64| match self {
            _ if shares == WHOLE => self.area(left, right, width),
            Self::Previous | Self::Next => self.area(left, right, width),
            Self::LogDown if is_decay(left, right) => {
                let [before, inside, _] = shares.map(|share| share * decay_rate(left, right));
                left * width * (-before).exp() * if inside > 0.0 { -(-inside).exp_m1() / inside } else { 1.0 }
            }
            Self::Linear | Self::LogDown => {
                let weights = self.weights(shares);
                left * width * weights[0] + right * width * weights[1]
            }
        };
        let first = area(width);
        (if first.is_finite() { first } else { unless_overflowed(first, area(width * OVERFLOW_SCALE)) })
            / scale
    }
}

/// The shares of a part that is the whole panel.
pub const WHOLE: [f64; 3] = [0.0, 1.0, 0.0];

/// `rescaled` is the same area, taken at [`OVERFLOW_SCALE`].
#[inline(always)]
pub fn unless_overflowed(area: f64, rescaled: f64) -> f64 {
    if area.is_finite() || rescaled.is_nan() { area } else { rescaled / OVERFLOW_SCALE }
}

#[inline(always)]
fn is_decay(left: f64, right: f64) -> bool {
    right > 0.0 && left > right && left < f64::INFINITY
}

/// `ln(left / right)`, to a few roundings however near or far the two are.
fn decay_rate(left: f64, right: f64) -> f64 {
    let excess = (left - right) / right;
    if excess.is_finite() { excess.ln_1p() } else { left.ln() - right.ln() }
}
