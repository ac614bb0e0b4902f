//! A piece of a batch, laid out in the order of its memory.

use std::ops::Range;

use crate::runtime::array::matrix::{Matrix, Rows};

#[derive(Clone)]
pub struct Tile {
    pub lines: usize,
    pub panels: Range<usize>,
    /// Whether a value for each line comes before the next for any. Otherwise each line is contiguous.
    pub is_across: bool,
}

impl Tile {
    pub fn len(&self) -> usize {
        self.lines * self.panels.len()
    }

    /// The distance between a line's values.
    pub fn pitch(&self) -> usize {
        if self.is_across { self.lines } else { 1 }
    }

    /// How many contiguous parts have the same pitch throughout.
    pub fn runs(&self) -> usize {
        if self.is_across { 1 } else { self.lines }
    }

    /// The samples at the panels' edges, with `margin` more on each side.
    pub fn samples_len(&self, margin: usize) -> usize {
        self.lines * (self.panels.len() + 1 + 2 * margin)
    }

    /// Those samples of `lines`, a run in each row, if they all exist and lie like that already.
    pub fn samples_in_place<'a>(&self, lines: Matrix<'a>, margin: usize) -> Option<Rows<'a, f64>> {
        let samples = self.panels.start.checked_sub(margin)?..self.panels.end + 1 + margin;
        (!self.is_across && samples.end <= lines.columns())
            .then(|| lines.slice_columns(samples).in_place())?
    }

    /// Copies those samples of `lines`. Those beyond the ends of the lines are 0.
    pub fn copy_samples(&self, lines: Matrix, margin: usize, out: &mut [f64]) {
        let real =
            self.panels.start.saturating_sub(margin)..lines.columns().min(self.panels.end + 1 + margin);
        let skipped = (real.start + margin - self.panels.start) * self.pitch();
        let (run, lines) = (out.len() / self.runs(), lines.slice_columns(real.clone()));
        for out in out.chunks_exact_mut(run) {
            out[..skipped].fill(0.0);
            out[skipped + real.len() * self.pitch()..].fill(0.0);
        }
        if self.is_across {
            lines.transposed().copy_to(&mut out[skipped..], self.lines);
        } else {
            lines.copy_to(&mut out[skipped..], run);
        }
    }
}
