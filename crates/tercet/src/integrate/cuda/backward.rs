//! The backward passes: a slope for each sample of each line, summed where lines share a place.

use super::{DeviceIntegral, Integrand, Job, Rule, SAMPLES, first_line, lines_of};
use crate::integrate::Variable;
use crate::integrate::backward::Target;
use crate::integrate::gradient::Destination;
use crate::integrate::lines::Operand;
use crate::integrate::running::Keep;
use crate::integrate::slopes::Wanted;
use crate::runtime::array::batch::Batch;
use crate::runtime::array::layout::Dims;
use crate::runtime::cuda::array::{DeviceArray, DeviceView};
use crate::runtime::cuda::compiler::sources;
use crate::runtime::cuda::packed::{self, ABSENT, Line};
use crate::runtime::cuda::sums::{self, Lines, Scalar, Terms};
use crate::runtime::cuda::{Gpu, REALS, require_type};
use crate::{ElementType, Result};

sources! {
    SLOPES = "integrate/cuda/slopes.cu", SAMPLES;
}

#[repr(C)]
struct Slopes {
    integrand: Integrand,
    batch: packed::Batch<5>,
    pulls: Line,
    wanted: u64,
    out: Line,
}

impl Gpu<'_> {
    /// The backward pass of [`Self::integrate`], as for [`Integral::trapezoid_backward`](crate::Integral::trapezoid_backward).
    pub fn integrate_backward<'v>(
        &self,
        rule: Rule,
        integral: &DeviceIntegral,
        variable: Variable,
        upstream: impl Into<DeviceView<'v>>,
        result: ElementType,
    ) -> Result<DeviceArray> {
        require_type(result, &REALS)?;
        let job = Job::new(self, rule, integral, ElementType::ComplexF64)?;
        let target = Target::new(&job.problem, variable, &self.input("upstream", upstream)?)?;
        let out = self.result(&target.shape, result)?;
        if job.problem.panels == 0 || target.upstream.shape.contains(&0) {
            return self.zeroed(out);
        }
        let mut shape = target.upstream.shape.clone();
        shape.insert(job.problem.axis, job.problem.panels + 1);
        if target.destination == Destination::Own {
            // SAFETY: the gradient has a place for each sample of each line.
            unsafe { job.fill_slopes(&target, &shape, &out) }?;
            return job.refuse_repeat().map(|()| out);
        }

        let (slopes, mut places) = (self.scratch(&shape, ElementType::F64)?, out.layout());
        // SAFETY: just made with this shape.
        unsafe { job.fill_slopes(&target, &shape, &slopes) }?;
        // A 1-D array lies along the integrated axis.
        while places.ndim() < shape.len() - job.problem.axis {
            places.layout.shape.push(1);
            places.layout.strides.push(0);
        }
        let axis = places.ndim() - (shape.len() - job.problem.axis);
        let factors = if let Destination::Summed(factors) = target.destination {
            places.layout.shape[axis] = 1;
            factors
        } else {
            &[1.0]
        };
        for &factor in factors {
            // SAFETY: these are places in the gradient, which has one along the axis for each factor.
            unsafe { self.sum_to(&slopes.layout(), factor, &places) }?;
            places.data = places.data.wrapping_offset(places.strides[axis]);
        }
        job.refuse_repeat().map(|()| out)
    }
}

impl Job<'_> {
    /// # Safety
    /// `shape` is that of the lines with their samples, and `out` has as many values.
    unsafe fn fill_slopes(&self, target: &Target, shape: &[usize], out: &DeviceArray) -> Result<()> {
        let (axis, mut integrand) = (self.problem.axis, self.integrand);
        let later =
            (self.problem.keep == Keep::Every).then(|| self.later_sums(&target.upstream)).transpose()?;
        let pulls = later
            .as_ref()
            .map_or_else(|| target.upstream.clone(), |later| Operand::along(&later.layout(), axis));
        if target.wanted == Wanted::Step {
            (integrand.x, integrand.dx) =
                (Line::default(), Scalar { value: [1.0, 0.0], ..Scalar::default() });
        }

        let [y, x, mask] = self.inputs();
        let [y, x, mask, of_pulls] = [y, x, mask, Some(&pulls)].map(|input| {
            let lines = &target.upstream.shape;
            let mut strides = input.map_or_else(
                || lines.iter().map(|_| 0).collect(),
                |input| input.clone().broadcast_to(lines).strides,
            );
            strides.insert(axis, 0);
            strides
        });
        let samples: Dims<isize> = (0..shape.len()).map(|own| (own == axis).into()).collect();
        let batch = packed::Batch::new(
            shape,
            [&y, &x, &mask, &of_pulls, &samples].map(|strides| (shape, &strides[..])),
        )?;
        let out = Line::dense(out.address(), out.view().element(), out.len());
        let task = Slopes { integrand, batch, pulls: first_line(&pulls), wanted: target.wanted as u64, out };
        // SAFETY: the shapes were checked. A whole integral's one pull has no stride, so it serves every panel.
        unsafe { self.gpu.launch(SLOPES.kernel("integral_slopes"), out.len, &task) }
    }

    /// For each panel, all that comes from upstream at or after it.
    fn later_sums(&self, upstream: &Operand) -> Result<DeviceArray> {
        let (axis, len, mut shape) = (self.problem.axis, upstream.samples, upstream.shape.clone());
        shape.insert(axis, len);
        let sums = self.gpu.scratch(&shape, ElementType::F64)?;
        let out = Operand::along(&sums.layout(), axis);
        let places = Batch::new(&out.shape, [lines_of(Some(upstream)), ABSENT, ABSENT, lines_of(Some(&out))]);
        let [terms, out] = [upstream, &out]
            .map(first_line)
            .map(|line| Line { stride: -line.stride, ..line.part(len - 1, len) });
        let lines = Lines { places, len, stride: terms.stride };
        // SAFETY: both have these lines, and are walked from their ends.
        unsafe { self.gpu.sum(Terms::values(terms, 1.0), &lines, sums::Wanted::Running(None), out) }?;
        Ok(sums)
    }
}
