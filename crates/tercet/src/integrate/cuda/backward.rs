//! The backward passes: a derivative for each sample of each line, summed where lines share a place.

use super::integral::{DeviceIntegral, Rule};
use super::job::{Integrand, Job, SAMPLES, first_line};
use crate::integrate::backward::{Destination, Target, Wrt};
use crate::integrate::operand::{Axes, Operand};
use crate::integrate::options::{Mode, Variable};
use crate::runtime::array::{batch::Batch, layout::Dims};
use crate::runtime::cuda::array::{DeviceArray, DeviceView};
use crate::runtime::cuda::compiler::sources;
use crate::runtime::cuda::packed::{self, ABSENT, Line};
use crate::runtime::cuda::sums::{Lines, Scalar, Terms, Wanted};
use crate::runtime::cuda::{Gpu, REALS, require_type};
use crate::{ElementType, Result};

sources! {
    GRADIENT = "integrate/cuda/gradient.cu", SAMPLES;
}

#[repr(C)]
struct Derivatives {
    integrand: Integrand,
    batch: packed::Batch<5>,
    adjoints: Line,
    wrt: u64,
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
        let upstream = self.input("upstream", upstream)?;
        let target = Target::new(&job.problem, variable, &upstream)?;
        let first = upstream.address.wrapping_add_signed(target.skipped as i64);
        // SAFETY: the target has this array's layout.
        let upstream = unsafe { target.upstream.clone().at(first) };
        let out = self.result(&target.shape, result)?;
        if job.problem.panels == 0 || target.upstream.shape.contains(&0) {
            return self.zeroed(out);
        }
        let mut shape = target.upstream.shape.clone();
        shape.insert(job.problem.axis, job.problem.panels + 1);
        if target.destination == Destination::Own {
            // SAFETY: the gradient has a place for each sample of each line.
            unsafe { job.fill(&upstream, target.wrt, &shape, &out) }?;
            return job.refuse_repeat().map(|()| out);
        }

        let (derivatives, mut places) = (self.scratch(&shape, ElementType::F64)?, out.view());
        // SAFETY: just made with this shape.
        unsafe { job.fill(&upstream, target.wrt, &shape, &derivatives) }?;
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
            unsafe { self.sum_to(&derivatives.view(), factor, &places) }?;
            places.address = places.address.wrapping_add_signed(places.strides[axis] as i64);
        }
        job.refuse_repeat().map(|()| out)
    }
}

impl Job<'_> {
    /// # Safety
    /// `shape` is that of the lines with their samples, and `out` has as many values.
    unsafe fn fill(
        &self,
        upstream: &Operand<u64>,
        wrt: Wrt,
        shape: &[usize],
        out: &DeviceArray,
    ) -> Result<()> {
        let (axis, mut integrand) = (self.problem.axis, self.integrand);
        let later =
            (self.problem.mode == Mode::Cumulative).then(|| self.suffix_sums(upstream)).transpose()?;
        let adjoints = later.as_ref().map_or_else(|| upstream.clone(), |later| operand(later, axis));
        if wrt == Wrt::Step {
            (integrand.x, integrand.dx) =
                (Line::default(), Scalar { value: [1.0, 0.0], ..Scalar::default() });
        }

        let [y, x, mask] = self.inputs.each_ref().map(Option::as_ref);
        let [y, x, mask, of_adjoints] = [y, x, mask, Some(&adjoints)].map(|input| {
            let lines = &upstream.shape;
            let mut strides = input.map_or_else(
                || lines.iter().map(|_| 0).collect(),
                |input| input.clone().broadcast_to(lines).strides,
            );
            strides.insert(axis, 0);
            strides
        });
        let samples: Dims<isize> = (0..shape.len()).map(|own| (own == axis).into()).collect();
        let arrays = [&y, &x, &mask, &of_adjoints, &samples].map(|strides| (shape, &strides[..]));
        let batch = packed::Batch::new(shape, arrays)?;
        let out = Line::flat(out);
        let task = Derivatives { integrand, batch, adjoints: first_line(&adjoints), wrt: wrt as u64, out };
        // SAFETY: the shapes were checked. A whole integral's one adjoint has no stride, so it serves every panel.
        unsafe { self.gpu.launch(GRADIENT.kernel("integral_gradient"), out.len, &task) }
    }

    /// For each panel, all that comes from upstream at or after it.
    fn suffix_sums(&self, upstream: &Operand<u64>) -> Result<DeviceArray> {
        let (axis, len, mut shape) = (self.problem.axis, upstream.samples, upstream.shape.clone());
        shape.insert(axis, len);
        let sums = self.gpu.scratch(&shape, ElementType::F64)?;
        let out = operand(&sums, axis);
        let places = Batch::new(&out.shape, [upstream.lines(), ABSENT, ABSENT, out.lines()]);
        let [terms, out] = [upstream, &out]
            .map(first_line)
            .map(|line| Line { stride: -line.stride, ..line.part(len - 1, len) });
        let lines = Lines { places, len, stride: terms.stride };
        // SAFETY: both have these lines, and are walked from their ends.
        unsafe { self.gpu.sum(Terms::values(terms, 1.0), &lines, Wanted::Running(None), out) }?;
        Ok(sums)
    }
}

fn operand(array: &DeviceArray, axis: usize) -> Operand<'_, u64> {
    // SAFETY: the array's own layout.
    unsafe { Axes::of(&array.view(), axis).at(array.address()) }
}
