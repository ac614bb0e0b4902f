//! Integration on a GPU. The CPU's [`Problem`] pairs y with x, and its lines' areas are the terms of a sum.

mod backward;
mod integral;

pub use self::integral::{DeviceIntegral, Rule};
use super::lines::Operand;
use super::problem::Problem;
use super::running::Keep;
use super::{Missing, Spacing};
use crate::runtime::array::batch::Batch;
use crate::runtime::cuda::array::DeviceArray;
use crate::runtime::cuda::compiler::sources;
use crate::runtime::cuda::packed::{ABSENT, Line};
use crate::runtime::cuda::sums::{Lines, SUMS, Scalar, Terms, Wanted};
use crate::runtime::cuda::{Alarm, Gpu, require_type};
use crate::runtime::exec::operation;
use crate::{ElementType, Result};

sources! {
    SAMPLES = "integrate/cuda/samples.cuh", SUMS;
    AREAS = "integrate/cuda/areas.cu", SAMPLES;
}

#[repr(C)]
#[derive(Clone, Copy)]
struct Integrand {
    y: Line,
    x: Line,
    mask: Line,
    dx: Scalar,
    panels: usize,
    unit: [f64; 2],
    missing: u64,
    is_simpson: u64,
    is_running: u64,
    has_no_repeat: u64,
}

/// One checked call.
struct Job<'a> {
    gpu: &'a Gpu<'a>,
    problem: Problem<'a>,
    integrand: Integrand,
    /// For Simpson's rules with `x`.
    alarm: Option<Alarm>,
}

impl<'a> Job<'a> {
    fn new(gpu: &'a Gpu, rule: Rule, integral: &'a DeviceIntegral, result: ElementType) -> Result<Self> {
        integral.require_on(gpu)?;
        let ((rule, keep), step) = (rule.parts(), integral.even_step());
        let problem = Problem::new(&integral.checks, rule, keep, result)?;
        let is_simpson = rule == super::Rule::Simpson;
        let alarm = (is_simpson && step.is_none()).then(|| gpu.alarm("Simpson's rule with x")).transpose()?;
        let integrand = Integrand {
            y: first_line(&problem.y),
            x: if step.is_some() { Line::default() } else { first_line(&problem.x) },
            mask: problem.mask.as_ref().map(first_line).unwrap_or_default(),
            dx: step.unwrap_or_default(),
            panels: problem.panels,
            unit: integral.checks.unit,
            missing: integral.checks.missing as u64,
            is_simpson: is_simpson.into(),
            is_running: (keep == Keep::Every).into(),
            has_no_repeat: alarm.as_ref().map_or(0, Alarm::address),
        };
        Ok(Self { gpu, problem, integrand, alarm })
    }

    /// Of y, x and the mask.
    fn inputs(&self) -> [Option<&Operand<'a>>; 3] {
        let has_x = matches!(self.problem.integral.spacing, Spacing::Points(_));
        [Some(&self.problem.y), Some(&self.problem.x).filter(|_| has_x), self.problem.mask.as_ref()]
    }

    fn areas(&self, is_complex: bool) -> Terms<Integrand> {
        let Problem { integral, y, panels, rule, .. } = &self.problem;
        let is_like_y = |input: &Operand| input.element == y.element && input.samples == panels + 1;
        let is_plain = *rule == super::Rule::Trapezoid
            && integral.missing == Missing::Propagate
            && integral.mask.is_none()
            && integral.unit == [1.0; 2]
            && self.inputs().into_iter().flatten().all(is_like_y);
        let name = match y.element {
            _ if is_complex => "Areas<Complex>",
            ElementType::F32 if is_plain => "Trapezoids<float>",
            ElementType::F64 if is_plain => "Trapezoids<double>",
            _ => "Areas<double>",
        };
        Terms { source: &AREAS, name, is_complex, arguments: self.integrand }
    }

    fn refuse_repeat(&self) -> Result<()> {
        let (Some(alarm), Spacing::Points(x)) = (&self.alarm, &self.problem.integral.spacing) else {
            return Ok(());
        };
        if alarm.wait()?.is_none() {
            return Ok(());
        }
        self.gpu.inspect(x, |x| {
            // Only x is read.
            let Problem { integral, rule, keep, .. } = self.problem;
            let integral = integral.clone().x(x);
            operation(|| Problem::new(&integral, rule, keep, ElementType::ComplexF64)?.refuse_repeat(true))
        })
    }
}

fn first_line(operand: &Operand) -> Line {
    Line::new(operand.data as u64, operand.element, operand.samples, operand.sample_stride)
}

fn lines_of<'o>(operand: Option<&'o Operand>) -> (&'o [usize], &'o [isize]) {
    operand.map_or(ABSENT, |operand| (&operand.shape, &operand.strides))
}

impl Gpu<'_> {
    /// Applies a rule. `result` is a real or complex type of `F32` or `F64`. Simpson's rules with `x` wait for the
    /// GPU, to report a repeated value.
    pub fn integrate(
        &self,
        rule: Rule,
        integral: &DeviceIntegral,
        result: ElementType,
    ) -> Result<DeviceArray> {
        require_type(
            result,
            &[ElementType::F32, ElementType::F64, ElementType::ComplexF32, ElementType::ComplexF64],
        )?;
        let job = Job::new(self, rule, integral, result)?;
        let (problem, out) = (&job.problem, self.result(&job.problem.shape, result)?);
        if out.len() == 0 {
            return Ok(out);
        }
        let (mut places, mut wanted) = (problem.along_result(out.layout()), Wanted::Total);
        if problem.keep == Keep::Every {
            wanted = Wanted::Running(integral.start());
            places = if places.samples > problem.panels { places.without_first() } else { places };
        }
        let [y, x, mask] = job.inputs().map(lines_of);
        let batch = Batch::new(&places.shape, [y, x, mask, lines_of(Some(&places))]);
        let lines = Lines { places: batch, len: problem.panels, stride: problem.y.sample_stride };
        // SAFETY: the shapes were checked, and `out` has the result's.
        unsafe { self.sum(job.areas(result.part().is_some()), &lines, wanted, first_line(&places)) }?;
        job.refuse_repeat().map(|()| out)
    }
}
