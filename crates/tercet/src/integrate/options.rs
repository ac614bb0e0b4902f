//! What a call was given, on the CPU or on a GPU.

use std::ops::Deref;

use num_complex::Complex64;

use super::curve::Interpolation;
use crate::runtime::array::layout::Layout;
use crate::{Error, Result};

/// What a gradient is taken with respect to.
///
/// ```
/// # use tercet::*;
/// let of_dx = Integral::of(&[1, 3]).dx(0.5).trapezoid_backward::<f64>(Variable::Spacing, &ndarray::arr0(1.0))?;
/// assert_eq!(of_dx[[]], 2.0);
/// # Ok::<(), tercet::Error>(())
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Variable {
    /// The samples. The gradient has the shape of `y`.
    Y,
    /// `x`, with a gradient of its shape, or else `dx`, with one of no dimensions.
    Spacing,
}

/// What a NaN in `y` does to the trapezoidal rules.
///
/// ```
/// # use tercet::*;
/// let integral = Integral::of(&[2.0, 4.0, f64::NAN, 10.0]);
/// assert_eq!(integral.clone().missing(Missing::Drop).trapezoid::<f64>()?[[]], 3.0);
/// assert_eq!(integral.missing(Missing::Bridge).trapezoid::<f64>()?[[]], 17.0);
/// # Ok::<(), tercet::Error>(())
/// ```
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Missing {
    /// It makes the integral NaN. Masked samples are dropped.
    #[default]
    Propagate,
    /// Each panel that touches it counts for nothing.
    Drop,
    /// One panel joins its valid neighbours. A running value waits until the far side.
    Bridge,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Rule {
    Trapezoid,
    Simpson,
}

impl Rule {
    /// Weights are kept this many times too large. On even spacing they are then whole multiples of the step,
    /// and so exact even if it is subnormal.
    pub const fn divisor(self) -> f64 {
        if matches!(self, Self::Trapezoid) { 2.0 } else { 12.0 }
    }

    /// The additions in a row before a compensated one. Each may be off by a rounding of the sum so far, and
    /// Simpson's rule gives a sample up to 4/3 of the weight that it has in the bound.
    pub const fn chain(self) -> usize {
        if matches!(self, Self::Trapezoid) { 64 } else { 32 }
    }
}

/// The roundings in a row that the bound of `1e-14` allows in `f64`: 90.
const MAX_ROUNDINGS: usize = (1e-14 / (f64::EPSILON / 2.0)) as usize;
/// Those that go into an area, or into joining the chains.
const OTHER_ROUNDINGS: usize = 20;
const _: () = assert!(Rule::Trapezoid.chain() + OTHER_ROUNDINGS < MAX_ROUNDINGS);
const _: () = assert!((Rule::Simpson.chain() + OTHER_ROUNDINGS) * 4 / 3 < MAX_ROUNDINGS);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Total,
    Cumulative,
    /// So many bins or groups.
    Runs(usize),
}

#[derive(Debug, Clone, Copy)]
pub struct Arrays<A> {
    pub y: A,
    pub x: Option<A>,
    pub mask: Option<A>,
}

impl<A: Deref<Target = Layout>> Arrays<A> {
    pub fn layouts(&self) -> Arrays<&Layout> {
        Arrays { y: &self.y, x: self.x.as_deref(), mask: self.mask.as_deref() }
    }
}

#[derive(Debug, Clone)]
pub struct Options {
    /// Without an x: the points 0 and `dx`, whose one step serves every panel.
    pub dx: [Complex64; 2],
    pub axis: isize,
    pub unit: [f64; 2],
    pub missing: Missing,
    /// The value, and a zero.
    pub initial: Option<[Complex64; 2]>,
    /// Likewise.
    pub empty: [Complex64; 2],
    pub interpolation: Interpolation,
    /// In x's own units.
    pub max_gap: f64,
}

impl Options {
    pub const DEFAULT: Self = Self {
        dx: [Complex64::ZERO, Complex64::ONE],
        axis: -1,
        unit: [1.0; 2],
        missing: Missing::Propagate,
        initial: None,
        empty: [Complex64::ZERO; 2],
        interpolation: Interpolation::Linear,
        max_gap: f64::INFINITY,
    };

    pub fn has_complex_initial(&self) -> bool {
        self.initial.is_some_and(|initial| initial[0].im != 0.0)
    }

    pub fn has_empty(&self) -> bool {
        self.empty[0].re.to_bits() != 0
    }

    /// Whether every panel is a trapezoid.
    pub fn has_plain_panels(&self) -> bool {
        self.interpolation == Interpolation::Linear && self.max_gap == f64::INFINITY
    }

    pub fn check(&self, rule: Rule, mode: Mode, has_mask: bool) -> Result<()> {
        let of_trapezoids = [
            ("mask", has_mask),
            ("missing", self.missing != Missing::Propagate),
            ("interpolation", self.interpolation != Interpolation::Linear),
            ("max_gap", self.max_gap != f64::INFINITY),
            ("empty", self.has_empty()),
        ];
        if rule == Rule::Simpson
            && let Some((argument, _)) = of_trapezoids.into_iter().find(|&(_, is_set)| is_set)
        {
            Err(Error::value(argument, "goes only with the trapezoidal rules"))
        } else if mode != Mode::Cumulative && self.initial.is_some() {
            Err(Error::value("initial", "goes only with the cumulative rules"))
        } else if mode == Mode::Cumulative && self.has_empty() {
            Err(Error::value("empty", "doesn't go with the cumulative rules"))
        } else if self.max_gap.is_nan() || self.max_gap < 0.0 {
            Err(Error::value("max_gap", format!("must be 0 or more, not {}", self.max_gap)))
        } else if !self.unit.iter().all(|part| part.is_normal() && *part > 0.0) {
            Err(Error::value("step_unit", format!("must be positive and finite, not {:?}", self.unit)))
        } else {
            Ok(())
        }
    }
}
