//! The backward passes of the four rules.

use ndarray::ArrayD;

use super::gradient::{Destination, Pass};
use super::lines::{Inputs, Lines, Operand};
use super::problem::Problem;
use super::running::Keep;
use super::slopes::Wanted;
use super::{Integral, Rule, Spacing};
use crate::runtime::array::batch::c_strides;
use crate::runtime::array::buffer;
use crate::runtime::array::layout::Dims;
use crate::runtime::exec::operation;
use crate::{ElementType, Error, Float, Result, View};

/// What a gradient is taken with respect to.
///
/// ```
/// # use tercet::*;
/// let slope = Integral::of(&[1, 3]).dx(0.5).trapezoid_backward::<f64>(Variable::Spacing, &ndarray::arr0(1.0))?;
/// assert_eq!(slope[[]], 2.0);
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
        self.backward(Rule::Trapezoid, Keep::Last, variable, &upstream.into())
    }

    /// The backward pass of [`Self::cumulative_trapezoid`].
    pub fn cumulative_trapezoid_backward<'v, T: Float>(
        &self,
        variable: Variable,
        upstream: impl Into<View<'v>>,
    ) -> Result<ArrayD<T>> {
        self.backward(Rule::Trapezoid, Keep::Every, variable, &upstream.into())
    }

    /// The backward pass of [`Self::simpson`].
    pub fn simpson_backward<'v, T: Float>(
        &self,
        variable: Variable,
        upstream: impl Into<View<'v>>,
    ) -> Result<ArrayD<T>> {
        self.backward(Rule::Simpson, Keep::Last, variable, &upstream.into())
    }

    /// The backward pass of [`Self::cumulative_simpson`].
    pub fn cumulative_simpson_backward<'v, T: Float>(
        &self,
        variable: Variable,
        upstream: impl Into<View<'v>>,
    ) -> Result<ArrayD<T>> {
        self.backward(Rule::Simpson, Keep::Every, variable, &upstream.into())
    }

    fn backward<T: Float>(
        &self,
        rule: Rule,
        keep: Keep,
        variable: Variable,
        upstream: &View,
    ) -> Result<ArrayD<T>> {
        operation(|| {
            let problem = Problem::new(self, rule, keep, ElementType::ComplexF64)?;
            let target = Target::new(&problem, variable, upstream)?;
            if target.destination != Destination::Own {
                let mut sums = buffer::zeros::<f64>(&target.shape)?;
                // SAFETY: zeros of the target's shape.
                unsafe { target.fill(sums.as_mut_ptr().cast(), ElementType::F64) }?;
                return Ok(buffer::rounded_array(sums, &target.shape));
            }
            let mut values = buffer::uninit::<T>(&target.shape)?;
            // SAFETY: `values` has the target's shape, and each sample has a place of its own, which is written.
            unsafe {
                target.fill(values.as_mut_ptr().cast(), T::TYPE)?;
                Ok(buffer::into_array(values, &target.shape))
            }
        })
    }
}

/// A gradient's shape, and how a problem's lines map onto it.
pub(super) struct Target<'a> {
    problem: &'a Problem<'a>,
    pub upstream: Operand<'a>,
    pub shape: Dims<usize>,
    /// The gradient's own axis of samples, if it has one.
    axis: Option<usize>,
    pub wanted: Wanted,
    pub destination: Destination,
}

impl<'a> Target<'a> {
    pub fn new(problem: &'a Problem, variable: Variable, upstream: &View<'a>) -> Result<Self> {
        let Problem { integral, y, x, panels, .. } = problem;
        let has_complex_start = integral.initial.is_some_and(|initial| initial[0].im != 0.0);
        if y.is_complex() || x.is_complex() || has_complex_start {
            return Err(Error::wrong_type(
                "y",
                "and its spacing must be real to have a gradient, but the integral is complex",
            ));
        }
        upstream.require_real("upstream")?;
        upstream.require_shape("upstream", &problem.shape)?;
        let upstream = problem.along_result(upstream.clone());
        // The initial value belongs to no panel.
        let upstream = if upstream.samples > *panels && problem.keep == Keep::Every {
            upstream.without_first()
        } else {
            upstream
        };

        let after = upstream.shape.len() - problem.axis;
        let (own, view) = match (variable, &integral.spacing) {
            (Variable::Y, _) => (y, Some(&integral.y)),
            (Variable::Spacing, Spacing::Points(view)) => (x, Some(view)),
            (Variable::Spacing, Spacing::Even(_)) => (x, None),
        };
        let is_stretched = own.samples <= *panels;
        let has_own_lines = own.shape.iter().product::<usize>() == upstream.shape.iter().product::<usize>();
        let (wanted, destination) = match (variable, view) {
            (_, None) => (Wanted::Step, Destination::Summed(&[1.0])),
            (Variable::Y, _) if is_stretched => (Wanted::Y, Destination::Summed(&[0.5, 0.5])),
            (Variable::Spacing, _) if is_stretched => (Wanted::Step, Destination::Summed(&[-1.0, 1.0])),
            _ => (
                if variable == Variable::Y { Wanted::Y } else { Wanted::X },
                if has_own_lines && *panels > 0 { Destination::Own } else { Destination::Shared },
            ),
        };
        let shape = view.map_or(Dims::from_slice(&[]), |view| view.shape.clone());
        let axis = view.map(|view| if view.ndim() == 1 { 0 } else { view.ndim() - 1 - after });
        Ok(Self { problem, upstream, shape, axis, wanted, destination })
    }

    /// # Safety
    /// `out` has room for the gradient, in C order, and holds `f64` zeros unless the destination is `Own`.
    unsafe fn fill(&self, out: *mut u8, element: ElementType) -> Result<()> {
        let (problem, lines_shape) = (self.problem, &self.upstream.shape);
        if problem.panels == 0 || lines_shape.contains(&0) {
            return Ok(());
        }
        let shape = if self.axis.is_some() { &self.shape[..] } else { &[1] };
        // SAFETY: the caller's room.
        let out = unsafe { View::from_raw_parts(out, element, shape, &c_strides(shape, element.size())) };
        let out = Operand::along(&out, self.axis.unwrap_or(0)).broadcast_to(lines_shape);
        let (mut inputs, mut means) =
            (Inputs { upstream: Some(self.upstream.clone()), ..problem.inputs() }, Default::default());
        if self.wanted == Wanted::Step {
            inputs.x = Operand::along(&View::from(&[0.0, 1.0]), 0);
        }
        let inputs = problem.stretch(inputs, &mut means)?;
        // SAFETY: the shapes were checked. Lines share places only where the destination says so.
        let lines = unsafe { Lines::new(&inputs, &out, problem.rule, problem.integral.unit) };
        let (missing, keep) = (problem.integral.missing, problem.keep);
        let pass = Pass { lines: &lines, missing, keep, wanted: self.wanted, destination: self.destination };
        problem.refuse_repeat(pass.fill()?)
    }
}
