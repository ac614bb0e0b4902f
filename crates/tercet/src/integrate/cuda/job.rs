//! One checked call, and its forward pass.

use std::iter::successors;

use super::integral::{DeviceIntegral, Rule};
use crate::integrate::operand::{Axes, Operand};
use crate::integrate::options::{self, Missing, Mode};
use crate::integrate::problem::Problem;
use crate::runtime::array::batch::{Batch, broadcast};
use crate::runtime::cuda::array::{DeviceArray, DeviceView};
use crate::runtime::cuda::compiler::sources;
use crate::runtime::cuda::packed::{self, ABSENT, Line};
use crate::runtime::cuda::sums::{Lines, SUMS, Scalar, Terms, Wanted};
use crate::runtime::cuda::{Alarm, Gpu, WARP, require_type};
use crate::runtime::exec::operation;
use crate::{ElementType, Result};

sources! {
    pub SAMPLES = "integrate/cuda/samples.cuh", SUMS;
    AREAS = "integrate/cuda/areas.cu", SAMPLES;
    PRESENCE = "integrate/cuda/presence.cu", SAMPLES;
}

/// A longer line could have a gap that one thread would take too long to walk.
const MAX_WALKED: usize = 1024;

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Integrand {
    y: Line,
    pub x: Line,
    mask: Line,
    pub dx: Scalar,
    panels: usize,
    unit: [f64; 2],
    missing: u64,
    is_simpson: u64,
    is_cumulative: u64,
    has_pyramid: u64,
    is_counting: u64,
    has_no_repeat: u64,
}

pub struct Job<'a> {
    pub gpu: &'a Gpu<'a>,
    pub problem: Problem<'a>,
    /// y, x and the mask.
    pub inputs: [Option<Operand<'a, u64>>; 3],
    x: Option<&'a DeviceView<'a>>,
    pub integrand: Integrand,
    /// For Simpson's rules with `x`.
    alarm: Option<Alarm>,
    /// What takes the mask's place in long lines with bridges.
    pyramid: Option<DeviceArray>,
}

impl<'a> Job<'a> {
    pub fn new(gpu: &'a Gpu, rule: Rule, integral: &'a DeviceIntegral, result: ElementType) -> Result<Self> {
        integral.require_on(gpu)?;
        let DeviceIntegral { arrays, options, .. } = integral;
        let ((rule, mode), step) = (rule.parts(), integral.even_step());
        let problem = Problem::new(arrays.layouts(), options, rule, mode, result)?;
        // SAFETY: each array gets its own layout.
        let at = |axes: &Axes, view: &DeviceView| unsafe { axes.clone().at(view.address) };
        let mask = problem.mask.as_ref().zip(arrays.mask.as_ref()).map(|(axes, mask)| at(axes, mask));
        let inputs = [Some(at(&problem.y, &arrays.y)), arrays.x.as_ref().map(|x| at(&problem.x, x)), mask];
        let [y, x, mask] = inputs.each_ref().map(|input| input.as_ref().map(first_line).unwrap_or_default());
        let is_simpson = rule == options::Rule::Simpson;
        let alarm = (is_simpson && step.is_none()).then(|| {
            gpu.refuse_capture("Simpson's rule with x waits to report bad values").and_then(|()| gpu.alarm())
        });
        let alarm = alarm.transpose()?;
        let integrand = Integrand {
            y,
            x,
            mask,
            dx: step.unwrap_or_default(),
            panels: problem.panels,
            unit: options.unit,
            missing: options.missing as u64,
            is_simpson: is_simpson.into(),
            is_cumulative: (mode == Mode::Cumulative).into(),
            has_pyramid: 0,
            is_counting: 0,
            has_no_repeat: alarm.as_ref().map_or(0, Alarm::address),
        };
        let has_long_gaps = options.missing == Missing::Bridge && problem.y.samples > MAX_WALKED;
        let mut job = Self { gpu, problem, inputs, x: arrays.x.as_ref(), integrand, alarm, pyramid: None };
        if has_long_gaps {
            job.build_pyramid()?;
        }
        Ok(job)
    }

    fn build_pyramid(&mut self) -> Result<()> {
        #[repr(C)]
        struct Level {
            integrand: Integrand,
            batch: packed::Batch<3>,
            lines: usize,
            words: u64,
            bits: usize,
            start: usize,
            start_below: usize,
        }
        let [y, _, mask] = self.inputs.each_ref().map(|input| input.as_ref().map_or(ABSENT, Operand::lines));
        let levels =
            successors(Some(self.problem.y.samples), |&bits| (bits > 1).then(|| bits.div_ceil(WARP)));
        let mut shape = broadcast(y.0, mask.0).expect("the mask was checked");
        let (lines, axis) = (shape.iter().product(), shape.len());
        shape.push(levels.clone().map(|bits| bits.div_ceil(WARP)).sum());
        let pyramid = self.gpu.scratch(&shape, ElementType::U32)?;
        // SAFETY: the array's own layout, and the job keeps it.
        let words = unsafe { Axes::of(&pyramid.view(), axis).at(pyramid.address()) };
        let (batch, mut starts) = (packed::Batch::new(&words.shape, [y, mask, words.lines()])?, [0; 2]);
        for bits in levels {
            let (integrand, [start_below, start]) = (self.integrand, starts);
            let level = Level { integrand, batch, lines, words: words.data, bits, start, start_below };
            // SAFETY: the shapes were checked, and each line has room for every level.
            unsafe {
                self.gpu.launch(PRESENCE.kernel("mark_present"), lines * bits.next_multiple_of(WARP), &level)
            }?;
            starts = [start, start + bits.div_ceil(WARP)];
        }
        (self.integrand.mask, self.integrand.has_pyramid) = (first_line(&words), 1);
        (self.inputs[2], self.pyramid) = (Some(words), Some(pyramid));
        Ok(())
    }

    fn areas(&self, is_complex: bool) -> Terms<Integrand> {
        let Problem { options, mask, y, panels, rule, .. } = &self.problem;
        let is_like_y = |input: &Operand<u64>| input.element == y.element && input.samples == panels + 1;
        let is_plain = *rule == options::Rule::Trapezoid
            && options.missing == Missing::Propagate
            && mask.is_none()
            && options.unit == [1.0; 2]
            && self.inputs.iter().flatten().all(is_like_y);
        let name = match y.element {
            _ if is_complex => "Areas<Complex>",
            ElementType::F32 if is_plain => "Trapezoids<float>",
            ElementType::F64 if is_plain => "Trapezoids<double>",
            _ => "Areas<double>",
        };
        Terms { source: &AREAS, name, is_complex, arguments: self.integrand }
    }

    pub fn refuse_repeat(&self) -> Result<()> {
        match (&self.alarm, self.x) {
            (Some(alarm), Some(x)) if alarm.wait()?.is_some() => {
                self.gpu.inspect(x, |copy| operation(|| self.problem.refuse_repeat(Some(&copy), true)))
            }
            _ => Ok(()),
        }
    }
}

pub fn first_line(operand: &Operand<u64>) -> Line {
    Line::new(operand.data, operand.element, operand.samples, operand.sample_stride)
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
        use ElementType::{ComplexF32, ComplexF64, F32, F64};
        require_type(result, &[F32, F64, ComplexF32, ComplexF64])?;
        let job = Job::new(self, rule, integral, result)?;
        let (problem, out) = (&job.problem, self.result(&job.problem.shape, result)?);
        if out.len() == 0 {
            return Ok(out);
        }
        let wanted =
            if problem.mode == Mode::Cumulative { Wanted::Running(integral.start()) } else { Wanted::Total };
        let (places, skipped) = problem.along_panels(out.view().layout);
        // SAFETY: the result's own layout.
        let places = unsafe { places.at(out.address().wrapping_add_signed(skipped as i64)) };
        let [y, x, mask] = job.inputs.each_ref().map(|input| input.as_ref().map_or(ABSENT, Operand::lines));
        let batch = Batch::new(&places.shape, [y, x, mask, places.lines()]);
        let lines = Lines { places: batch, len: problem.panels, stride: problem.y.sample_stride };
        // SAFETY: the shapes were checked, and `out` has the result's.
        unsafe { self.sum(job.areas(result.part().is_some()), &lines, wanted, first_line(&places)) }?;
        if problem.options.has_empty() && (problem.has_gaps() || problem.panels == 0) {
            #[repr(C)]
            struct Empties(Line, Line, f64);

            let (counts, mut terms) =
                (self.scratch(&problem.shape, result)?, job.areas(result.part().is_some()));
            terms.arguments.is_counting = 1;
            let task = Empties(Line::flat(&counts), Line::flat(&out), problem.options.empty[0].re);
            // SAFETY: `counts` is laid out as `out` is.
            unsafe {
                self.sum(terms, &lines, wanted, Line { data: counts.address(), ..first_line(&places) })?;
                self.launch(PRESENCE.kernel("fill_empty"), out.len(), &task)?;
            }
        }
        job.refuse_repeat().map(|()| out)
    }
}
