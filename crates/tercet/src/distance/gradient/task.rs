//! One task of a backward pass, and what it works with.

use std::ops::Range;

use super::derivative::Rule;
use super::limits::Limits;
use super::pair::Share;
use super::totals::Run;
use crate::distance::engine::Loader;
use crate::distance::kernel::Kernel;
use crate::distance::operands::Entry;
use crate::runtime::array::buffer::Scratch;
use crate::runtime::array::matrix::Matrix;
use crate::runtime::simd::Real;

/// What all the tasks share.
pub struct Setting<'a, T> {
    pub rule: Rule<'a>,
    pub limits: Option<Limits<T>>,
    pub wanted: [bool; 2],
    /// For a side whose rows still need this kernel's transform.
    pub pending: [Option<&'a Kernel<T>>; 2],
}

/// Some rows of x in one item, against some rows of y or some of their neighbours.
pub struct Task<'a, T> {
    pub setting: &'a Setting<'a, T>,
    pub rows: Range<usize>,
    pub columns: Range<usize>,
    /// The whole item's x and y.
    pub sides: [Matrix<'a>; 2],
    /// The whole item's, each in one row if they are condensed or a diagonal.
    pub found: Matrix<'a>,
    pub upstream: Matrix<'a>,
    /// Where each side's rows start in its gradient, and how far apart they lie.
    pub first_rows: [usize; 2],
    pub row_steps: [usize; 2],
}

#[derive(Default)]
pub struct Buffers<T> {
    pub loaders: [Loader<T>; 2],
    pub share: Share,
    pub rows: [Scratch<T>; 2],
    pub pairs: Scratch<T>,
    pub suspects: Vec<Entry>,
}

impl<'a, T: Real> Task<'a, T> {
    /// Some rows of each side, as the rule takes them.
    pub fn load<'s>(&self, rows: [Range<usize>; 2], loaders: &'s mut [Loader<T>; 2]) -> [Matrix<'s>; 2]
    where
        'a: 's,
    {
        let load = |side: usize, loader: &'s mut Loader<T>| {
            let rows = self.sides[side].slice_rows(rows[side].clone());
            self.setting.pending[side].map_or(rows, |kernel| loader.load(kernel, rows).rows)
        };
        let [x, y] = loaders;
        [load(0, x), load(1, y)]
    }

    /// What adds the values from `first_values` on to some rows of each side that wants them.
    pub fn runs(&self, rows: [Range<usize>; 2], first_values: [usize; 2]) -> impl Iterator<Item = Run> {
        (0..2).filter(|&side| self.setting.wanted[side]).map(move |side| Run {
            side,
            first_value: first_values[side],
            first_row: self.first_rows[side] + rows[side].start * self.row_steps[side],
            row_step: self.row_steps[side],
            rows: rows[side].len(),
        })
    }
}
