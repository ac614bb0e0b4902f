//! One pair of original rows, for the slow paths.

use crate::runtime::array::matrix::Matrix;
use crate::runtime::exec::threads::ranges;
use crate::runtime::exec::watch::checkpoint;

/// Two rows, each a matrix of one row.
#[derive(Clone, Copy)]
pub struct Pair<'a> {
    pub x: Matrix<'a>,
    pub y: Matrix<'a>,
}

impl Pair<'_> {
    /// Folds a few coordinates at a time, in order: `step` gets the first one's index and their values.
    #[inline]
    pub fn fold_parts<A>(self, mut state: A, mut step: impl FnMut(A, usize, &[f64], &[f64]) -> A) -> A {
        const PART: usize = 64;
        let (mut x, mut y) = ([0.0; PART], [0.0; PART]);
        for part in ranges(self.x.columns(), PART) {
            checkpoint(part.len());
            self.x.slice_columns(part.clone()).copy_to(&mut x, PART);
            self.y.slice_columns(part.clone()).copy_to(&mut y, PART);
            state = step(state, part.start, &x[..part.len()], &y[..part.len()]);
        }
        state
    }

    /// Folds the coordinates, in order: `step` gets each one's index and its two values.
    pub fn fold<A>(self, state: A, mut step: impl FnMut(A, usize, f64, f64) -> A) -> A {
        self.fold_parts(state, |state, first, x, y| {
            x.iter().zip(y).zip(first..).fold(state, |state, ((&x, &y), k)| step(state, k, x, y))
        })
    }

    /// Adds terms without drift (Kahan's summation).
    pub fn sum(self, mut term: impl FnMut(usize, f64, f64) -> f64) -> f64 {
        let add = |(sum, excess): (f64, f64), k, x, y| {
            let term = term(k, x, y) - excess;
            let next = sum + term;
            (next, if next.is_finite() { (next - sum) - term } else { 0.0 })
        };
        self.fold((0.0, 0.0), add).0
    }
}
