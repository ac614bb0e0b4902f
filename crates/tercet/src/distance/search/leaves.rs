//! Narrow rows, sorted into leaves of near neighbours, so that a search can pass over the leaves that are too far.

use std::ops::Range;

use crate::distance::kernel::Kernel;
use crate::runtime::array::buffer::Scratch;
use crate::runtime::array::matrix::{Matrix, Rows};
use crate::runtime::simd::{MAX_LANES, Real};

/// With more coordinates, nearly every leaf is near.
pub const MAX_WIDTH: usize = 4;
/// This many rows are sorted at a time, so that scratch memory doesn't grow with the input.
pub const MAX_ROWS: usize = 1 << 16;

/// A row, and then its number, which any float holds.
type Point<T> = [T; MAX_WIDTH + 1];

pub struct Leaves<T> {
    points: Vec<Point<T>>,
    boxes: Vec<Bounds<T>>,
    leaf_rows: usize,
    width: usize,
}

/// A box around some rows. It may leave out NaN, which matters to no search that has a limit.
#[derive(Clone, Copy)]
struct Bounds<T> {
    low: [T; MAX_WIDTH],
    high: [T; MAX_WIDTH],
}

impl<T: Real> Bounds<T> {
    fn of<'p>(points: impl Iterator<Item = &'p Point<T>>) -> Self {
        let (mut low, mut high) = ([T::infinity(); MAX_WIDTH], [T::neg_infinity(); MAX_WIDTH]);
        for point in points {
            for k in 0..MAX_WIDTH {
                (low[k], high[k]) = (lesser(point[k], low[k]), greater(point[k], high[k]));
            }
        }
        Self { low, high }
    }
}

/// Unlike `min`, it is one instruction. If `value` is NaN, it gives `other`.
#[inline(always)]
fn lesser<T: Real>(value: T, other: T) -> T {
    if value < other { value } else { other }
}

#[inline(always)]
fn greater<T: Real>(value: T, other: T) -> T {
    if value > other { value } else { other }
}

impl<T: Real> Leaves<T> {
    /// All leaves but the last have `cell_rows` rows.
    pub fn new(rows: Matrix, leaf_rows: usize) -> Self {
        assert!(rows.rows() <= MAX_ROWS && rows.columns() <= MAX_WIDTH);
        let numbered = |row| std::array::from_fn(|k| T::of(if k == MAX_WIDTH { row as f64 } else { 0.0 }));
        let mut points: Vec<Point<T>> = (0..rows.rows()).map(numbered).collect();
        rows.copy_to(points.as_flattened_mut(), MAX_WIDTH + 1);
        let mut leaves = Self { points, boxes: Vec::new(), leaf_rows, width: rows.columns() };
        leaves.divide(0..rows.rows());
        leaves
    }

    /// Halves the longest side until the parts are leaves, as a k-d tree does.
    fn divide(&mut self, rows: Range<usize>) {
        let points = &mut self.points[rows.clone()];
        if points.len() <= self.leaf_rows {
            return self.boxes.push(Bounds::of(points.iter()));
        }
        let Bounds { low, high } = Bounds::of(points.iter().step_by(points.len().div_ceil(64)));
        let side = |k: usize| (high[k] - low[k]).wide();
        let axis = (0..self.width).fold(0, |longest, k| if side(k) > side(longest) { k } else { longest });
        let half = points.len().div_ceil(self.leaf_rows) / 2 * self.leaf_rows;
        points.select_nth_unstable_by(half, |a, b| a[axis].wide().total_cmp(&b[axis].wide()));
        self.divide(rows.start..rows.start + half);
        self.divide(rows.start + half..rows.end);
    }

    pub fn len(&self) -> usize {
        self.boxes.len()
    }

    pub fn rows(&self, leaf: usize) -> Matrix<'_> {
        let points = &self.points[leaf * self.leaf_rows..];
        Rows::new(points.as_flattened(), points.len().min(self.leaf_rows), self.width, MAX_WIDTH + 1).matrix()
    }

    /// Where a leaf's row was before the sorting.
    #[inline]
    pub fn number(&self, leaf: usize, row: usize) -> usize {
        self.points[leaf * self.leaf_rows + row][MAX_WIDTH].wide() as u32 as usize
    }

    /// For each leaf, the sum of a pair that is as close as any between it and the `group` of `others`.
    pub fn least_sums<'s>(
        &self,
        kernel: &Kernel<T>,
        (others, group): (&Self, usize),
        scratch: &'s mut Scratch<T>,
    ) -> &'s [T] {
        let (own, origin) = (others.boxes[group], [T::zero(); MAX_WIDTH]);
        let (diffs, sums) =
            scratch.take(self.len() * (MAX_WIDTH + 1) + MAX_LANES).split_at_mut(self.len() * MAX_WIDTH);
        for (diffs, leaf) in diffs.as_chunks_mut::<MAX_WIDTH>().0.iter_mut().zip(&self.boxes) {
            for (k, diff) in diffs.iter_mut().enumerate() {
                *diff = greater(leaf.low[k] - own.high[k], greater(own.low[k] - leaf.high[k], T::zero()));
            }
        }
        let (origin, diffs) =
            (Rows::new(&origin, 1, self.width, 0), Rows::new(diffs, self.len(), self.width, MAX_WIDTH));
        kernel.micro_kernels[0].pairs(origin, diffs, &kernel.weights, sums);
        &sums[..self.len()]
    }
}
