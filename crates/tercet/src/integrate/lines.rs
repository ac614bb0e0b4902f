//! The lines of samples in a problem's arrays, and their grouping into batches.

use super::curve::Interpolation;
use super::operand::{Axes, Operand};
use super::options::{Arrays, Missing, Mode, Options, Rule};
use super::problem::Problem;
use super::steps::Grid;
use crate::runtime::array::batch::{Axis, Batch};
use crate::runtime::array::{matrix::Matrix, window::Window};
use crate::runtime::exec::watch::{checkpoint, paced};
use crate::{Error, Result, View};

/// What a real problem reads: whole arrays, or a batch of each with a line in each row.
#[derive(Clone, Copy)]
pub struct Inputs<A> {
    pub y: A,
    /// As long as y, or two points whose step serves every panel.
    pub x: A,
    /// The other part of a complex y or x, where it matters.
    pub other_y: Option<A>,
    /// Where a backward pass has replaced x by a step of 1, this is the x that `max_gap` applies to.
    pub other_x: Option<A>,
    pub mask: Option<A>,
    /// One sample long: where a running integral starts, or for the other rules the value of `empty`.
    pub initial: Option<A>,
    /// In a backward pass, which has no `initial`: one value for each panel, or for each line.
    pub upstream: Option<A>,
}

const ARRAYS: usize = 7;

impl<A> Inputs<A> {
    pub fn each_mut(&mut self) -> impl Iterator<Item = &mut A> {
        let optional =
            [&mut self.other_y, &mut self.other_x, &mut self.mask, &mut self.initial, &mut self.upstream];
        [&mut self.y, &mut self.x].into_iter().chain(optional.into_iter().flatten())
    }
}

impl Problem<'_> {
    /// # Safety
    /// The problem was made from these arrays' layouts.
    pub unsafe fn inputs<'a>(&'a self, arrays: &'a Arrays<View>) -> Inputs<Operand<'a>> {
        let x = arrays.x.as_ref().map_or(self.options.dx.as_ptr().cast(), |x| x.data);
        // SAFETY: passed on.
        let at = |axes: &Axes, data| unsafe { axes.clone().at(data) };
        let (y, x) = (at(&self.y, arrays.y.data), at(&self.x, x));
        let mask = self.mask.as_ref().zip(arrays.mask.as_ref()).map(|(axes, mask)| at(axes, mask.data));
        Inputs { y, x, other_y: None, other_x: None, mask, initial: None, upstream: None }
    }

    /// Where one panel of y broadcasts against many of x, gives y as many, of its mean height.
    #[inline]
    pub fn stretch<'m>(
        &self,
        mut inputs: Inputs<Operand<'m>>,
        means: &'m mut [Vec<f64>; 3],
    ) -> Result<Inputs<Operand<'m>>> {
        if self.y.samples <= self.panels {
            let own = [Some(&mut inputs.y), inputs.other_y.as_mut(), inputs.mask.as_mut()];
            let curves = [self.options.interpolation, Interpolation::Linear, Interpolation::Linear];
            for ((input, curve), means) in own.into_iter().zip(curves).zip(means) {
                let Some(input) = input else { continue };
                *input = input.mean_of_two(self.panels + 1, curve, means)?;
            }
        }
        Ok(inputs)
    }

    /// Names the first sample that repeats one of the parabola's others, if one may.
    pub fn refuse_repeat(&self, x: Option<&View>, saw_repeat: bool) -> Result<()> {
        let Some(x) = x.filter(|_| saw_repeat) else { return Ok(()) };
        let mut x = Operand::along(x, self.axis_of(x));
        let other = x.split_parts();
        // A complex x's lines alternate between its parts, as do the other part's.
        let parts = 1 + usize::from(other.is_some());
        let lines = x.each_line().zip(other.as_ref().unwrap_or(&x).each_line()).step_by(parts);
        for (row, parts) in lines.map(<[_; 2]>::from).enumerate() {
            let grid = |x| Grid { x, other_x: None, panels: self.x.samples - 1, scale: 1.0, unit: [1.0; 2] };
            let are_same = |from, to| parts.iter().all(|&part| grid(part).between(from, to) == 0.0);
            let ends_pair =
                |sample: usize| sample > 1 && (sample.is_multiple_of(2) || sample + 1 == self.x.samples);
            checkpoint(self.x.samples);
            if let Some(at) = paced(self.x.samples)
                .flatten()
                .skip(1)
                .find(|&at| are_same(at - 1, at) || ends_pair(at) && are_same(at - 2, at))
            {
                let row = if self.x.shape.is_empty() { String::new() } else { format!("row {row} ") };
                let problem =
                    format!("{row}repeats a value at index {at}; Simpson's rule needs distinct points");
                return Err(Error::value("x", problem));
            }
        }
        Ok(())
    }
}

/// Evenly spaced lines.
#[derive(Clone, Copy)]
pub struct LineBatch<'a> {
    pub inputs: Inputs<Matrix<'a>>,
    /// Has one line if all have the same.
    pub grid: Grid<'a>,
    /// One column for each line.
    pub out: Window<'a>,
    pub rule: Rule,
    pub mode: Mode,
    pub missing: Missing,
    pub interpolation: Interpolation,
    pub max_gap: f64,
}

impl<'a> LineBatch<'a> {
    pub fn has_max_gap(&self) -> bool {
        self.max_gap < f64::INFINITY
    }

    /// The greatest size that a step of [`Self::gap_grid`] may have.
    #[inline]
    pub fn max_step(&self) -> f64 {
        self.grid.in_units(self.max_gap)
    }

    #[inline]
    pub fn gap_grid(&self) -> Grid<'a> {
        Grid { x: self.inputs.other_x.unwrap_or(self.grid.x), other_x: None, scale: 1.0, ..self.grid }
    }

    /// Whether the panel or bridge between two samples is wider than `max_gap`.
    #[inline]
    pub fn is_too_wide(&self, line: usize, start: usize, end: usize) -> bool {
        self.has_max_gap() && self.gap_grid().line(line).between(start, end).abs() > self.max_step()
    }

    pub fn is_dropped_as_wide(&self, line: usize, start: usize, end: usize) -> bool {
        self.missing != Missing::Propagate && self.is_too_wide(line, start, end)
    }

    pub fn has_gaps(&self) -> bool {
        self.missing != Missing::Propagate || self.inputs.mask.is_some()
    }

    /// Either one of the lines, or all of them.
    pub fn lines(mut self, lines: std::ops::Range<usize>) -> Self {
        if lines.len() == 1 {
            self.inputs.each_mut().for_each(|input| *input = input.row(lines.start));
            (self.grid, self.out.data) = (self.grid.line(lines.start), self.out.at(0, lines.start));
        }
        self
    }
}

/// Every line of a real problem, with its place in the result.
pub struct Lines<'a> {
    inputs: &'a Inputs<Operand<'a>>,
    out: &'a Operand<'a, *mut u8>,
    pub problem: &'a Problem<'a>,
    /// Batches run along this axis. Strides are in the order of [`Inputs`], and then the result's.
    inner: Axis<ARRAYS>,
    outer: Batch<ARRAYS>,
    /// Whether neighbouring lines lie closer than neighbouring samples.
    are_interleaved: bool,
    /// So many items of `outer` share cache lines, so their batches take turns.
    turns: usize,
}

// SAFETY: the inputs are shared borrows of plain numbers, and batches write to separate places.
unsafe impl Sync for Lines<'_> {}

impl<'a> Lines<'a> {
    /// # Safety
    /// The inputs broadcast to the shape of `out`, which is writable for `'a`.
    pub unsafe fn new(
        inputs: &'a Inputs<Operand<'a>>,
        out: &'a Operand<*mut u8>,
        problem: &'a Problem,
    ) -> Self {
        let Inputs { y, x, other_y, other_x, mask, initial, upstream } = inputs;
        assert!(initial.is_none() || upstream.is_none());
        let of = |input: Option<&'a Operand>| input.map_or((&[][..], &[][..]), Operand::lines);
        let (other_y, other_x, mask) = (of(other_y.as_ref()), of(other_x.as_ref()), of(mask.as_ref()));
        let extra = of(initial.as_ref().or(upstream.as_ref()));
        let layouts = [y.lines(), x.lines(), other_y, other_x, mask, extra, out.lines()];
        let mut outer = Batch::new(&out.shape, layouts);
        // The closest lines, unless they would make too small a batch.
        let distance = |axis: &Axis<ARRAYS>| axis.strides[usize::from(axis.strides[0] == 0)].unsigned_abs();
        let shortfall = |axis: &Axis<ARRAYS>| 512usize.saturating_sub(axis.len.saturating_mul(y.samples));
        let closest =
            (0..outer.axes.len()).min_by_key(|&a| (shortfall(&outer.axes[a]), distance(&outer.axes[a])));
        let inner = closest.map_or(Axis { len: 1, strides: [0; ARRAYS] }, |axis| outer.axes.remove(axis));
        let are_interleaved = distance(&inner) < y.sample_stride.unsigned_abs();
        let is_closer = |axis: &&Axis<ARRAYS>| distance(axis) < y.sample_stride.unsigned_abs();
        let turns = outer.axes.last().filter(is_closer).map_or(1, |axis| axis.len);
        Self { inputs, out, problem, inner, outer, are_interleaved, turns }
    }

    pub fn samples(&self) -> usize {
        self.inputs.y.samples
    }

    /// Whether to step through many lines at once, rather than along each. Lines of up to `short` samples
    /// wouldn't pay for their own loop.
    pub fn go_across(&self, short: usize) -> bool {
        self.inner.len >= 8 && (self.are_interleaved || self.samples() <= short)
    }

    /// Whether the lines of a batch have the same x.
    pub fn share_x(&self) -> bool {
        self.inner.strides[1] == 0
    }

    pub fn have_adjacent_results(&self) -> bool {
        self.inner.strides[ARRAYS - 1] == self.out.element.size() as isize
    }

    /// An even width of batch, of about `max` lines at most.
    pub fn width(&self, max: usize) -> usize {
        self.inner.len.div_ceil(self.inner.len.div_ceil(max)).next_multiple_of(8).min(self.inner.len)
    }

    pub fn batches(&self, width: usize) -> usize {
        self.outer.len() * self.inner.len.div_ceil(width)
    }

    #[inline]
    pub fn batch(&self, index: usize, width: usize) -> LineBatch<'a> {
        assert!(index < self.batches(width));
        let per_run = self.inner.len.div_ceil(width);
        let (turn, index) = (index % self.turns, index / self.turns);
        let first = index % per_run * width;
        let lines = width.min(self.inner.len - first);
        let (run, strides) = (self.outer.offsets(index / per_run * self.turns + turn), self.inner.strides);
        let offset = |array: usize| run[array] + first as isize * strides[array];
        // SAFETY: the axes were built from these arrays, and the batch ends with its run.
        let matrix = |array: usize, operand: &Operand<'a>| unsafe {
            operand.matrix(offset(array), (lines, strides[array]))
        };
        let optional =
            |array, operand: &Option<Operand<'a>>| operand.as_ref().map(|operand| matrix(array, operand));
        let inputs = Inputs {
            y: matrix(0, &self.inputs.y),
            x: matrix(1, &self.inputs.x),
            other_y: optional(2, &self.inputs.other_y),
            other_x: optional(3, &self.inputs.other_x),
            mask: optional(4, &self.inputs.mask),
            initial: optional(5, &self.inputs.initial),
            upstream: optional(5, &self.inputs.upstream),
        };
        let (&Problem { rule, mode, options, .. }, panels) = (self.problem, self.samples() - 1);
        let grid = Grid { x: inputs.x, other_x: inputs.other_x, panels, scale: 1.0, unit: options.unit };
        let out = Window {
            data: self.out.data.wrapping_offset(offset(ARRAYS - 1)),
            element: self.out.element,
            row_stride: self.out.sample_stride,
            column_stride: strides[ARRAYS - 1],
            borrow: std::marker::PhantomData,
        };
        let grid = if self.share_x() { grid.line(0) } else { grid };
        let &Options { missing, interpolation, max_gap, .. } = options;
        LineBatch { inputs, grid, out, rule, mode, missing, interpolation, max_gap }
    }
}
