//! The widths of panels.
//!
//! A tile holds one value for each line, then the next value for each line, and so on.

use std::ops::Range;

use crate::ElementType;
use crate::runtime::array::{buffer::Scratch, matrix::Matrix};
use crate::runtime::simd::{Real, dispatch};

/// A result that overflows is taken again with x at this scale.
pub const OVERFLOW_SCALE: f64 = 1.0 / (1u128 << 64) as f64;

/// The x of some lines, one in each row.
#[derive(Clone, Copy, PartialEq)]
pub struct Grid<'a> {
    pub x: Matrix<'a>,
    /// The other part of a complex x, where it matters.
    pub other_x: Option<Matrix<'a>>,
    pub panels: usize,
    /// A power of two that multiplies x.
    pub scale: f64,
    /// Each step is multiplied by the first and divided by the second.
    pub unit: [f64; 2],
}

impl Grid<'_> {
    pub fn lines(&self) -> usize {
        self.x.rows()
    }

    /// The grid of one line of a batch.
    #[inline]
    pub fn line(self, line: usize) -> Self {
        let line = if self.lines() == 1 { 0 } else { line };
        Self { x: self.x.row(line), other_x: self.other_x.map(|other| other.row(line)), ..self }
    }

    /// Whether the steps are plain differences of x's own columns, but for their scale.
    pub fn is_plain(&self) -> bool {
        !self.is_even() && self.other_x.is_none() && self.unit == [1.0; 2]
    }

    /// The scale at which to take a sum again that may have overflowed.
    pub fn safe_scale(&self) -> f64 {
        // With so short a step only a sum of samples overflows, and rescaling could round the step.
        let is_short = self.is_even() && self.lines() == 1 && self.between(0, 1).abs() < OVERFLOW_SCALE;
        if is_short { 1.0 } else { OVERFLOW_SCALE }
    }

    pub fn is_even(&self) -> bool {
        self.x.columns() == 2
    }

    /// Even spacing looks the same anywhere away from the ends, so such ranges share one name.
    #[inline]
    pub fn canonical(&self, range: Range<usize>) -> Range<usize> {
        let is_inside = self.is_even() && range.start >= 4 && range.end + 4 <= self.panels;
        let start = if is_inside { 4 + range.start % 2 } else { range.start };
        start..start + range.len()
    }

    /// The distance from one sample of a single line to a later one.
    #[inline(always)]
    pub fn between(&self, from: usize, to: usize) -> f64 {
        let (from, to, times) = if self.is_even() { (0, 1, (to - from) as f64) } else { (from, to, 1.0) };
        let step = match integer_offset(self.x) {
            Some(offset) => {
                integer_step(self.x.as_bits().get(0, from), self.x.as_bits().get(0, to), offset, self.scale)
            }
            None => float_step(self.x.get(0, from), self.x.get(0, to), self.scale),
        };
        self.in_units(step * times)
    }

    /// A difference of x as a step.
    #[inline(always)]
    pub fn in_units(&self, difference: f64) -> f64 {
        if self.unit == [1.0; 2] { difference } else { difference * self.unit[0] / self.unit[1] }
    }
}

#[derive(Default)]
pub struct Steps {
    narrow: Scratch<f32>,
    wide: Scratch<f64>,
    steps: Scratch<f64>,
}

impl Steps {
    /// What [`Self::tile`] last gave.
    pub fn last(&mut self, len: usize) -> &mut [f64] {
        self.steps.take(len)
    }

    /// The widths of `panels`, with `margin` more on each side. Those beyond the ends of the line are 0.
    pub fn tile(&mut self, grid: Grid, panels: Range<usize>, margin: usize) -> &mut [f64] {
        let lines = grid.lines();
        let real = panels.start.saturating_sub(margin)..grid.panels.min(panels.end + margin);
        let tile = self.steps.take((panels.len() + 2 * margin) * lines);
        let (before, rest) = tile.split_at_mut((real.start + margin - panels.start) * lines);
        let (steps, after) = rest.split_at_mut(real.len() * lines);
        before.fill(0.0);
        after.fill(0.0);

        let x = if grid.is_even() { grid.x } else { grid.x.slice_columns(real.start..real.end + 1) };
        let distinct = &mut steps[..(x.columns() - 1) * lines];
        let scale = grid.scale;
        if let Some(offset) = integer_offset(x) {
            subtract(x.as_bits(), &mut self.wide, distinct, |from, to| integer_step(from, to, offset, scale));
        } else if x.element() == ElementType::F32 {
            subtract(x, &mut self.narrow, distinct, |from, to| float_step(from, to, scale));
        } else {
            subtract(x, &mut self.wide, distinct, |from, to| float_step(from, to, scale));
        }
        if grid.unit != [1.0; 2] {
            dispatch!(distinct.iter_mut().for_each(|step| *step = *step * grid.unit[0] / grid.unit[1]));
        }
        let mut done = distinct.len();
        while done < steps.len() {
            steps.copy_within(..done.min(steps.len() - done), done);
            done *= 2;
        }
        tile
    }
}

fn subtract<T: Real>(
    x: Matrix,
    scratch: &mut Scratch<T>,
    out: &mut [f64],
    step: impl Fn(f64, f64) -> f64 + Copy,
) {
    #[inline(always)]
    fn differences<T: Real>(from: &[T], to: &[T], step: impl Fn(f64, f64) -> f64, out: &mut [f64]) {
        for ((out, from), to) in out.iter_mut().zip(from).zip(to) {
            *out = step(from.wide(), to.wide());
        }
    }
    if x.rows() == 1 {
        let line = x.read(scratch).row(0);
        dispatch!(differences(line, &line[1..], step, out));
    } else {
        let points = x.transposed().read(scratch);
        dispatch!({
            for (panel, out) in out.chunks_exact_mut(x.rows()).enumerate() {
                differences(points.row(panel), points.row(panel + 1), step, out);
            }
        });
    }
}

#[inline(always)]
fn float_step(from: f64, to: f64, scale: f64) -> f64 {
    to * scale - from * scale
}

/// For integers that `f64` would round before they were subtracted: what makes their bits unsigned.
fn integer_offset(x: Matrix) -> Option<u64> {
    match x.element() {
        ElementType::I64 => Some(1 << 63),
        ElementType::U64 => Some(0),
        _ => None,
    }
}

/// `from` and `to` hold the integers' bits.
#[inline(always)]
fn integer_step(from: f64, to: f64, offset: u64, scale: f64) -> f64 {
    let (from, to) = (from.to_bits() ^ offset, to.to_bits() ^ offset);
    to.abs_diff(from) as f64 * if to < from { -scale } else { scale }
}
