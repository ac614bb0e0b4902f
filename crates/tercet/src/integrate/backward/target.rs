//! A gradient's shape, and how a problem's lines map onto it.

use super::derivatives::Wrt;
use super::pass::{Destination, Pass};
use crate::integrate::curve::Interpolation;
use crate::integrate::lines::Lines;
use crate::integrate::operand::{Axes, Operand};
use crate::integrate::options::{Arrays, Variable};
use crate::integrate::problem::Problem;
use crate::runtime::array::batch::c_strides;
use crate::runtime::array::layout::{Dims, Layout};
use crate::{ElementType, Error, Result, View};

pub struct Target<'a> {
    problem: &'a Problem<'a>,
    /// Without any initial value, so it starts `skipped` bytes into its array.
    pub upstream: Axes,
    pub skipped: isize,
    pub shape: Dims<usize>,
    /// The gradient's own axis of samples, if it has one.
    axis: Option<usize>,
    pub wrt: Wrt,
    pub destination: Destination,
}

impl<'a> Target<'a> {
    pub fn new(problem: &'a Problem, variable: Variable, upstream: &Layout) -> Result<Self> {
        let Problem { layouts, y, x, panels, .. } = problem;
        if y.is_complex() || x.is_complex() || problem.options.has_complex_initial() {
            let problem = "and its spacing must be real to have a gradient, but the integral is complex";
            return Err(Error::wrong_type("y", problem));
        }
        if problem.options.interpolation == Interpolation::LogDown {
            return Err(Error::value("interpolation", "log-down has no gradient"));
        }
        upstream.require_real("upstream")?;
        upstream.require_shape("upstream", &problem.shape)?;
        let (upstream, skipped) = problem.along_panels(upstream.clone());

        let (own, array) = if variable == Variable::Y { (y, Some(layouts.y)) } else { (x, layouts.x) };
        let is_stretched = own.samples <= *panels;
        let has_own_lines = own.shape.iter().product::<usize>() == upstream.shape.iter().product::<usize>();
        let (wrt, destination) = match (variable, array) {
            (_, None) => (Wrt::Step, Destination::Summed(&[1.0])),
            (Variable::Y, _) if is_stretched => (
                Wrt::Y,
                Destination::Summed(match problem.options.interpolation {
                    Interpolation::Previous => &[1.0, 0.0],
                    Interpolation::Next => &[0.0, 1.0],
                    _ => &[0.5, 0.5],
                }),
            ),
            (Variable::Spacing, _) if is_stretched => (Wrt::Step, Destination::Summed(&[-1.0, 1.0])),
            _ => (
                if variable == Variable::Y { Wrt::Y } else { Wrt::X },
                if has_own_lines && *panels > 0 { Destination::Own } else { Destination::Shared },
            ),
        };
        let shape = array.map_or(Dims::from_slice(&[]), |array| array.shape.clone());
        let axis = array.map(|array| problem.axis_of(array));
        Ok(Self { problem, upstream, skipped, shape, axis, wrt, destination })
    }

    /// # Safety
    /// The target is that of `arrays` and `upstream`. `out` has room for the gradient, in C order, and holds
    /// `f64` zeros unless the destination is `Own`.
    pub unsafe fn fill(
        &self,
        arrays: &Arrays<View>,
        upstream: &View,
        out: *mut u8,
        element: ElementType,
    ) -> Result<()> {
        let fill = |lines: &Lines| {
            let pass = Pass { lines, wrt: self.wrt, destination: self.destination };
            self.problem.refuse_repeat(arrays.x.as_ref(), pass.fill()?)
        };
        // SAFETY: passed on.
        unsafe { self.with_lines(arrays, upstream, out, element, &fill) }
    }

    /// # Safety
    /// As for [`Self::fill`].
    pub unsafe fn with_lines(
        &self,
        arrays: &Arrays<View>,
        upstream: &View,
        out: *mut u8,
        element: ElementType,
        fill: &dyn Fn(&Lines) -> Result<()>,
    ) -> Result<()> {
        let (problem, lines_shape) = (self.problem, &self.upstream.shape);
        if problem.panels == 0 || lines_shape.contains(&0) {
            return Ok(());
        }
        let shape = if self.axis.is_some() { &self.shape[..] } else { &[1] };
        let layout = Layout::new(element, shape, &c_strides(shape, element.size()));
        // SAFETY: the caller's room.
        let out = unsafe { Axes::of(&layout, self.axis.unwrap_or(0)).broadcast_to(lines_shape).at(out) };
        // SAFETY: the caller's arrays.
        let (mut inputs, mut means) = (unsafe { problem.inputs(arrays) }, Default::default());
        // SAFETY: as above.
        inputs.upstream =
            Some(unsafe { self.upstream.clone().at(upstream.data.wrapping_offset(self.skipped)) });
        if self.wrt == Wrt::Step {
            let own = std::mem::replace(&mut inputs.x, Operand::along(&View::from(&[0.0, 1.0]), 0));
            inputs.other_x = Some(own).filter(|_| problem.options.max_gap < f64::INFINITY);
        }
        let inputs = problem.stretch(inputs, &mut means)?;
        // SAFETY: the shapes were checked. Lines share places only where the destination says so.
        fill(&unsafe { Lines::new(&inputs, &out, problem) })
    }
}
