//! Integration of samples.
//!
//! A [`problem`] pairs y with x. Its [`lines`] are cut into strips, and each strip is walked in the order of
//! its memory: along each line, or across many at once. A [`total`] multiplies samples by [`weights`]; a
//! [`running`] integral adds up [`areas`]. A [`backward`] pass has the same lines. All arithmetic
//! is in `f64`.

mod areas;
mod backward;
#[cfg(feature = "cuda")]
pub mod cuda;
mod dots;
mod gaps;
mod gradient;
mod lines;
mod problem;
mod running;
mod simpson;
mod slopes;
mod steps;
mod tile;
mod total;
mod weights;

use ndarray::ArrayD;
use num_complex::{Complex, Complex64};

pub use self::backward::Variable;
use self::problem::Problem;
use self::running::Keep;
use crate::runtime::array::buffer;
use crate::runtime::exec::operation;
use crate::{Element, Error, Result, View};

/// A type for integrals: `f32`, `f64`, or a complex number of either.
///
/// ```
/// # use tercet::*;
/// let area = Integral::of(&[1, 3]).dx(num_complex::Complex::I).trapezoid::<num_complex::Complex64>()?;
/// assert_eq!(area[[]].im, 2.0);
/// # Ok::<(), tercet::Error>(())
/// ```
pub trait Area: Element {}
impl Area for f32 {}
impl Area for f64 {}
impl Area for Complex<f32> {}
impl Area for Complex<f64> {}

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
enum Rule {
    Trapezoid,
    Simpson,
}

impl Rule {
    /// Weights are kept this many times too large, since dividing could round subnormal steps.
    fn divisor(self) -> f64 {
        if self == Self::Trapezoid { 2.0 } else { 6.0 }
    }
}

/// Samples of a function, and the rules that integrate them.
///
/// The error is at most `2e-7` (`f32`) or `1e-14` (`f64`) of the integral of `|y|·|dx|` plus `|initial|`, at
/// any length and for every running value; for Simpson's rules, on even spacing.
///
/// Every rule refuses an axis that `y` lacks, an `x` or mask that doesn't fit, an option that isn't its
/// own, and a real result type for complex input. Fewer than two samples give 0.
///
/// ```
/// let area = tercet::Integral::of(&[1.0, 5.0, 10.0]).x(&[1, 3, 6]).trapezoid::<f64>()?;
/// assert_eq!(area[[]], 28.5);
/// # Ok::<(), tercet::Error>(())
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct Integral<'a> {
    y: View<'a>,
    spacing: Spacing<'a>,
    axis: isize,
    unit: [f64; 2],
    missing: Missing,
    mask: Option<View<'a>>,
    /// The value, and a zero.
    initial: Option<[Complex64; 2]>,
}

#[derive(Debug, Clone)]
enum Spacing<'a> {
    Points(View<'a>),
    /// The points 0 and `dx`, whose one step serves every panel.
    Even([Complex64; 2]),
}

impl<'a> Integral<'a> {
    /// The samples `y`, one apart along their last axis.
    pub fn of(y: impl Into<View<'a>>) -> Self {
        Self {
            y: y.into(),
            spacing: Spacing::Even([Complex::ZERO, Complex::ONE]),
            axis: -1,
            unit: [1.0; 2],
            missing: Missing::Propagate,
            mask: None,
            initial: None,
        }
    }

    /// Where the samples were taken, in place of `dx`. They aren't sorted: descending `x` gives a negative area.
    ///
    /// One-dimensional `x` lies along the axis and must have its length. Otherwise the shapes are aligned
    /// from the right, each side is differenced along that axis, and the differences broadcast. Integers are
    /// differenced exactly.
    pub fn x(self, x: impl Into<View<'a>>) -> Self {
        Self { spacing: Spacing::Points(x.into()), ..self }
    }

    /// The even spacing of the samples, real or complex, in place of `x`.
    pub fn dx(self, dx: impl Into<Complex64>) -> Self {
        Self { spacing: Spacing::Even([Complex::ZERO, dx.into()]), ..self }
    }

    /// The axis of `y` to integrate along. Negative ones count from the end.
    pub fn axis(self, axis: isize) -> Self {
        Self { axis, ..self }
    }

    /// Multiplies each step by `numerator / denominator`, after differencing. Timestamps in nanoseconds give
    /// an integral over hours with `(1.0, 3600e9)`.
    ///
    /// ```
    /// # use tercet::*;
    /// let kilowatts = Integral::of(&[6, 6]).x(&[0i64, 600_000_000_000]);
    /// assert_eq!(kilowatts.step_unit(1.0, 3600e9).trapezoid::<f32>()?[[]], 1.0);
    /// # Ok::<(), tercet::Error>(())
    /// ```
    pub fn step_unit(self, numerator: f64, denominator: f64) -> Self {
        Self { unit: [numerator, denominator], ..self }
    }

    /// See [`Missing`].
    pub fn missing(self, missing: Missing) -> Self {
        Self { missing, ..self }
    }

    /// Marks samples as missing, where it isn't zero. It lies beside `y` as `x` does.
    ///
    /// ```
    /// # use tercet::*;
    /// assert_eq!(Integral::of(&[2, 4, 99]).mask(&[false, false, true]).trapezoid::<f64>()?[[]], 3.0);
    /// # Ok::<(), tercet::Error>(())
    /// ```
    pub fn mask(self, mask: impl Into<View<'a>>) -> Self {
        Self { mask: Some(mask.into()), ..self }
    }

    /// A running integral starts from this value, and then has one for each sample rather than each panel.
    pub fn initial(self, initial: impl Into<Complex64>) -> Self {
        Self { initial: Some([initial.into(), Complex::ZERO]), ..self }
    }

    /// The trapezoidal rule. The result lacks the axis.
    pub fn trapezoid<A: Area>(&self) -> Result<ArrayD<A>> {
        self.solve(Rule::Trapezoid, Keep::Last)
    }

    /// The trapezoidal rule up to the end of each panel.
    ///
    /// ```
    /// # use {ndarray::array, tercet::*};
    /// let running = Integral::of(&array![[1], [5], [9]]).axis(0).initial(10.0).cumulative_trapezoid::<f64>()?;
    /// assert_eq!(running, array![[10.0], [13.0], [20.0]].into_dyn());
    /// # Ok::<(), tercet::Error>(())
    /// ```
    pub fn cumulative_trapezoid<A: Area>(&self) -> Result<ArrayD<A>> {
        self.solve(Rule::Trapezoid, Keep::Every)
    }

    /// Simpson's rule, as in SciPy. The result lacks the axis. A repeated `x` is an error.
    ///
    /// ```
    /// # use tercet::*;
    /// assert_eq!(Integral::of(&[0, 1, 9]).x(&[0, 1, 3]).simpson::<f32>()?[[]], 9.0);
    /// # Ok::<(), tercet::Error>(())
    /// ```
    pub fn simpson<A: Area>(&self) -> Result<ArrayD<A>> {
        self.solve(Rule::Simpson, Keep::Last)
    }

    /// Simpson's rule up to the end of each panel.
    ///
    /// ```
    /// # use {ndarray::array, tercet::*};
    /// assert_eq!(Integral::of(&[0, 3, 12, 27]).cumulative_simpson::<f32>()?, array![1.0, 8.0, 27.0].into_dyn());
    /// # Ok::<(), tercet::Error>(())
    /// ```
    pub fn cumulative_simpson<A: Area>(&self) -> Result<ArrayD<A>> {
        self.solve(Rule::Simpson, Keep::Every)
    }

    fn solve<A: Area>(&self, rule: Rule, keep: Keep) -> Result<ArrayD<A>> {
        operation(|| {
            let problem = Problem::new(self, rule, keep, A::TYPE)?;
            let mut values = buffer::uninit::<A>(&problem.shape)?;
            // SAFETY: `values` has the problem's shape and type, and `solve` writes all of it.
            unsafe {
                problem.solve(values.as_mut_ptr().cast())?;
                Ok(buffer::into_array(values, &problem.shape))
            }
        })
    }

    fn has_gaps(&self) -> bool {
        self.missing != Missing::Propagate || self.mask.is_some()
    }

    fn check_options(&self, rule: Rule, keep: Keep) -> Result<()> {
        if rule == Rule::Simpson && self.has_gaps() {
            Err(Error::value(
                if self.mask.is_some() { "mask" } else { "missing" },
                "goes only with the trapezoidal rules",
            ))
        } else if keep == Keep::Last && self.initial.is_some() {
            Err(Error::value("initial", "goes only with the cumulative rules"))
        } else if !self.unit.iter().all(|part| part.is_normal() && *part > 0.0) {
            Err(Error::value("step_unit", format!("must be positive and finite, not {:?}", self.unit)))
        } else {
            Ok(())
        }
    }
}
