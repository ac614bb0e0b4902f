//! The four rules on the CPU, and their backward passes.

use ndarray::ArrayD;
use num_complex::{Complex, Complex64};

use super::backward::{Destination, Target};
use super::curve::Interpolation;
use super::forward;
use super::options::{Arrays, Missing, Mode, Options, Rule, Variable};
use super::problem::Problem;
use crate::runtime::array::buffer;
use crate::runtime::exec::operation;
use crate::{Element, ElementType, Float, Result, View};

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

/// Samples of a function, and the rules that integrate them.
///
/// The error is at most `2e-7` (`f32`) or `1e-14` (`f64`) of the integral of `|y|·|dx|` plus `|initial|`, at
/// any length and for every running value; for Simpson's rules, on even spacing.
///
/// Every rule refuses an axis that `y` lacks, an `x` or mask that doesn't fit, an option that isn't its
/// own, and a real result type for complex input. Fewer than two samples give 0, or [`Self::empty`].
///
/// ```
/// let area = tercet::Integral::of(&[1.0, 5.0, 10.0]).x(&[1, 3, 6]).trapezoid::<f64>()?;
/// assert_eq!(area[[]], 28.5);
/// # Ok::<(), tercet::Error>(())
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct Integral<'a> {
    pub(super) arrays: Arrays<View<'a>>,
    pub(super) options: Options,
}

impl<'a> Integral<'a> {
    /// The samples `y`, one apart along their last axis.
    pub fn of(y: impl Into<View<'a>>) -> Self {
        Self { arrays: Arrays { y: y.into(), x: None, mask: None }, options: Options::DEFAULT }
    }

    /// Where the samples were taken, in place of `dx`. They aren't sorted: descending `x` gives a negative area.
    ///
    /// One-dimensional `x` lies along the axis and must have its length. Otherwise the shapes are aligned
    /// from the right, each side is differenced along that axis, and the differences broadcast. Integers are
    /// differenced exactly.
    pub fn x(self, x: impl Into<View<'a>>) -> Self {
        Self { arrays: Arrays { x: Some(x.into()), ..self.arrays }, ..self }
    }

    /// The even spacing of the samples, real or complex, in place of `x`.
    pub fn dx(mut self, dx: impl Into<Complex64>) -> Self {
        (self.arrays.x, self.options.dx[1]) = (None, dx.into());
        self
    }

    /// The axis of `y` to integrate along. Negative ones count from the end.
    pub fn axis(self, axis: isize) -> Self {
        Self { options: Options { axis, ..self.options }, ..self }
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
        Self { options: Options { unit: [numerator, denominator], ..self.options }, ..self }
    }

    /// See [`Missing`].
    pub fn missing(self, missing: Missing) -> Self {
        Self { options: Options { missing, ..self.options }, ..self }
    }

    /// Makes a panel or a bridge that is wider, in either direction, a [missing](Missing) one. It is in the units of
    /// `x` or `dx`, before [`Self::step_unit`].
    ///
    /// ```
    /// # use tercet::*;
    /// let log = Integral::of(&[2, 2, 2]).x(&[0, 1, 9]).missing(Missing::Drop);
    /// assert_eq!(log.clone().max_gap(5.0).trapezoid::<f64>()?[[]], 2.0);
    /// assert_eq!(log.max_gap(0.5).empty(-1.0).trapezoid::<f64>()?[[]], -1.0);
    /// # Ok::<(), tercet::Error>(())
    /// ```
    pub fn max_gap(self, max_gap: impl Into<f64>) -> Self {
        Self { options: Options { max_gap: max_gap.into(), ..self.options }, ..self }
    }

    /// The result where no panel counts, or for a bin no width of one, so that no data needn't look like 0.
    pub fn empty(mut self, empty: impl Into<f64>) -> Self {
        self.options.empty[0].re = empty.into();
        self
    }

    /// See [`Interpolation`]. The error bound holds for each, of the linear integral of `|y|`.
    pub fn interpolation(self, interpolation: Interpolation) -> Self {
        Self { options: Options { interpolation, ..self.options }, ..self }
    }

    /// Marks samples as missing, where it isn't zero. It lies beside `y` as `x` does.
    ///
    /// ```
    /// # use tercet::*;
    /// assert_eq!(Integral::of(&[2, 4, 99]).mask(&[false, false, true]).trapezoid::<f64>()?[[]], 3.0);
    /// # Ok::<(), tercet::Error>(())
    /// ```
    pub fn mask(self, mask: impl Into<View<'a>>) -> Self {
        Self { arrays: Arrays { mask: Some(mask.into()), ..self.arrays }, ..self }
    }

    /// A running integral starts from this value, and then has one for each sample rather than each panel.
    pub fn initial(self, initial: impl Into<Complex64>) -> Self {
        Self { options: Options { initial: Some([initial.into(), Complex::ZERO]), ..self.options }, ..self }
    }

    /// The trapezoidal rule. The result lacks the axis.
    pub fn trapezoid<A: Area>(&self) -> Result<ArrayD<A>> {
        self.solve(Rule::Trapezoid, Mode::Total)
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
        self.solve(Rule::Trapezoid, Mode::Cumulative)
    }

    /// Simpson's rule, as in SciPy. The result lacks the axis. A repeated `x` is an error.
    ///
    /// ```
    /// # use tercet::*;
    /// assert_eq!(Integral::of(&[0, 1, 9]).x(&[0, 1, 3]).simpson::<f32>()?[[]], 9.0);
    /// # Ok::<(), tercet::Error>(())
    /// ```
    pub fn simpson<A: Area>(&self) -> Result<ArrayD<A>> {
        self.solve(Rule::Simpson, Mode::Total)
    }

    /// Simpson's rule up to the end of each panel.
    ///
    /// ```
    /// # use {ndarray::array, tercet::*};
    /// assert_eq!(Integral::of(&[0, 3, 12, 27]).cumulative_simpson::<f32>()?, array![1.0, 8.0, 27.0].into_dyn());
    /// # Ok::<(), tercet::Error>(())
    /// ```
    pub fn cumulative_simpson<A: Area>(&self) -> Result<ArrayD<A>> {
        self.solve(Rule::Simpson, Mode::Cumulative)
    }

    fn solve<A: Area>(&self, rule: Rule, mode: Mode) -> Result<ArrayD<A>> {
        operation(|| {
            let problem = Problem::new(self.arrays.layouts(), &self.options, rule, mode, A::TYPE)?;
            let mut values = buffer::uninit::<A>(&problem.shape)?;
            // SAFETY: the problem is that of these arrays. `values` has its shape and type, and `solve` writes all of it.
            unsafe {
                forward::solve(&problem, &self.arrays, values.as_mut_ptr().cast(), &|lines| {
                    forward::fill_by_rule(lines, &self.arrays)
                })?;
                Ok(buffer::into_array(values, &problem.shape))
            }
        })
    }
}

/// Backward passes, for real samples and spacing. `upstream` is the gradient of a loss with respect to the
/// rule's result, and has its shape. A missing sample, and its `x`, get 0.
///
/// ```
/// use tercet::{Integral, Variable};
///
/// let integral = Integral::of(&[1.0, 5.0, 10.0]).x(&[1, 3, 6]);
/// let gradient = integral.trapezoid_backward::<f64>(Variable::Y, &ndarray::arr0(1.0))?;
/// assert_eq!(gradient.as_slice(), Some(&[1.0, 2.5, 1.5][..]));
/// # Ok::<(), tercet::Error>(())
/// ```
impl Integral<'_> {
    /// The backward pass of [`Self::trapezoid`].
    pub fn trapezoid_backward<'v, T: Float>(
        &self,
        variable: Variable,
        upstream: impl Into<View<'v>>,
    ) -> Result<ArrayD<T>> {
        self.backward(Rule::Trapezoid, Mode::Total, variable, &upstream.into())
    }

    /// The backward pass of [`Self::cumulative_trapezoid`].
    pub fn cumulative_trapezoid_backward<'v, T: Float>(
        &self,
        variable: Variable,
        upstream: impl Into<View<'v>>,
    ) -> Result<ArrayD<T>> {
        self.backward(Rule::Trapezoid, Mode::Cumulative, variable, &upstream.into())
    }

    /// The backward pass of [`Self::simpson`].
    pub fn simpson_backward<'v, T: Float>(
        &self,
        variable: Variable,
        upstream: impl Into<View<'v>>,
    ) -> Result<ArrayD<T>> {
        self.backward(Rule::Simpson, Mode::Total, variable, &upstream.into())
    }

    /// The backward pass of [`Self::cumulative_simpson`].
    pub fn cumulative_simpson_backward<'v, T: Float>(
        &self,
        variable: Variable,
        upstream: impl Into<View<'v>>,
    ) -> Result<ArrayD<T>> {
        self.backward(Rule::Simpson, Mode::Cumulative, variable, &upstream.into())
    }

    fn backward<T: Float>(
        &self,
        rule: Rule,
        mode: Mode,
        variable: Variable,
        upstream: &View,
    ) -> Result<ArrayD<T>> {
        operation(|| {
            let problem =
                Problem::new(self.arrays.layouts(), &self.options, rule, mode, ElementType::ComplexF64)?;
            let target = Target::new(&problem, variable, upstream)?;
            if target.destination != Destination::Own {
                let mut sums = buffer::zeros::<f64>(&target.shape)?;
                // SAFETY: the target's own arrays, and zeros of its shape.
                unsafe { target.fill(&self.arrays, upstream, sums.as_mut_ptr().cast(), ElementType::F64) }?;
                return Ok(buffer::rounded_array(sums, &target.shape));
            }
            let mut values = buffer::uninit::<T>(&target.shape)?;
            // SAFETY: as above, and each sample has a place of its own, which is written.
            unsafe {
                target.fill(&self.arrays, upstream, values.as_mut_ptr().cast(), T::TYPE)?;
                Ok(buffer::into_array(values, &target.shape))
            }
        })
    }
}
