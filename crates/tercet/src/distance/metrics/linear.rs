//! The linear algebra of whitening. Unlike a library's, it can be cancelled, and can run out of memory.
//!
//! Matrices lie row after row.

use crate::distance::kernel::{Ahead, Dot, MicroKernel, Panels, TILE_ROWS};
use crate::runtime::array::buffer::{Scratch, filled, vec_of};
use crate::runtime::array::matrix::{Matrix, Rows};
use crate::runtime::exec::threads::ranges;
use crate::runtime::exec::watch::checkpoint;
use crate::runtime::simd::dispatch;

/// The coordinates, and the rows of y, that are packed at a time.
const PANEL: usize = 192;

/// Adds the product of each row of `x` with each row of `y` to `out`, whose rows are `stride` apart.
pub fn add_products(x: Matrix, y: Matrix, out: &mut [f64], stride: usize) {
    let (mut panels, mut x_rows, mut sums) =
        (Panels::<f64>::default(), Scratch::default(), Scratch::default());
    for k_block in ranges(x.columns(), PANEL) {
        for columns in ranges(y.rows(), PANEL) {
            checkpoint(x.rows() * columns.len() * k_block.len() / 8);
            let part = y.slice_rows(columns.clone()).slice_columns(k_block.clone());
            panels.pack(part, MicroKernel::<f64>::panel_columns(&Dot));
            let sums = sums.take(4 * TILE_ROWS * panels.padded_columns());
            for rows in ranges(x.rows(), 4 * TILE_ROWS) {
                let part = x.slice_rows(rows.clone()).slice_columns(k_block.clone()).read(&mut x_rows);
                Dot.tiles(part, &panels, &[], sums, Ahead::NOTHING);
                for (row, sums) in rows.zip(sums.chunks_exact(panels.padded_columns())) {
                    add_multiple(&mut out[row * stride..][columns.clone()], 1.0, sums);
                }
            }
        }
    }
}

#[inline]
pub fn add_multiple(sums: &mut [f64], factor: f64, values: &[f64]) {
    dispatch!(sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += factor * value));
}

/// Scales a symmetric matrix to a unit diagonal, so that the columns' units don't pass for ill condition.
/// Gives what each row and column was divided by.
pub fn equilibrate(matrix: &mut [f64], side: usize) -> Vec<f64> {
    let diagonal = matrix.iter().step_by(side + 1);
    let sizes = vec_of(diagonal.map(|&square| if square == 0.0 { 1.0 } else { square.abs().sqrt() }));
    for (row, own) in matrix.chunks_exact_mut(side).zip(&sizes) {
        checkpoint(8 * side);
        row.iter_mut().zip(&sizes).for_each(|(value, size)| *value = *value / own / size);
    }
    sizes
}

/// Cholesky's factor of an equilibrated matrix `A`, with the largest remaining diagonal entry as each pivot.
pub struct Factor {
    /// `F`, with a row for each pivot. `FᵀF` is `A` but for the remainder.
    pub rows: Vec<f64>,
    /// A row is zero in the earlier rows' pivot columns.
    pivots: Vec<usize>,
    /// The largest size in `A - FᵀF`.
    pub remainder: f64,
}

impl Factor {
    /// Stops where what remains is no more than `noise`, or than what shows it to be indefinite.
    pub fn new(mut matrix: Vec<f64>, side: usize, noise: f64) -> Self {
        const BLOCK: usize = 32;
        let mut diagonal = vec_of(matrix.iter().step_by(side + 1).copied());
        let (mut rows, mut pivots) = (filled(0.0, side * side), filled(0, side));
        let (mut rank, mut negated) = (0, filled(0.0, BLOCK.min(side) * side));
        // The matrix is brought up to date a block of pivots at a time.
        loop {
            let first = rank;
            while rank < side.min(first + BLOCK) {
                checkpoint(BLOCK * side);
                let pivot =
                    (0..side).max_by(|&a, &b| diagonal[a].total_cmp(&diagonal[b])).expect("it has rows");
                let (earlier, row) =
                    rows[first * side..(rank + 1) * side].split_at_mut((rank - first) * side);
                row.copy_from_slice(&matrix[pivot * side..][..side]);
                earlier.chunks_exact(side).for_each(|earlier| add_multiple(row, -earlier[pivot], earlier));
                pivots[..rank].iter().for_each(|&column| row[column] = 0.0);
                let square = row[pivot];
                if !(square > noise && row.iter().all(|value| value.abs() <= 2.0 * square)) {
                    break;
                }
                for (value, diagonal) in row.iter_mut().zip(&mut diagonal) {
                    *value /= square.sqrt();
                    *diagonal -= *value * *value;
                }
                (diagonal[pivot], pivots[rank], rank) = (f64::NEG_INFINITY, pivot, rank + 1);
            }
            let block = &rows[first * side..rank * side];
            negated.iter_mut().zip(block).for_each(|(negated, value)| *negated = -value);
            let [x, y] = [block, &negated].map(|all| matrix_of(all, rank - first, side).transposed());
            add_products(x, y, &mut matrix, side);
            if rank < first + BLOCK {
                break;
            }
        }
        rows.truncate(rank * side);
        pivots.truncate(rank);
        let remainder = matrix.iter().map(|value| value.abs()).max_by(f64::total_cmp).unwrap_or(0.0);
        Self { rows, pivots, remainder }
    }

    /// For a factor of full rank, a matrix `W` with `WᵀW = A⁻¹`.
    pub fn inverse(self, side: usize) -> Option<Vec<f64>> {
        if self.pivots.len() < side {
            return None;
        }
        let mut inverse = filled(0.0, side * side);
        for block in ranges(side, 32) {
            // `FᵀW = I`, a row at a time. The blocks before this one come in one product.
            let (done, rest) = inverse.split_at_mut(block.start * side);
            let mut factors = filled(0.0, block.len() * block.end);
            for (factors, &pivot) in factors.chunks_exact_mut(block.end).zip(&self.pivots[block.clone()]) {
                factors
                    .iter_mut()
                    .enumerate()
                    .for_each(|(row, factor)| *factor = -self.rows[row * side + pivot]);
            }
            let x = matrix_of(&factors, block.len(), block.end).slice_columns(0..block.start);
            add_products(x, matrix_of(done, block.start, side).transposed(), rest, side);
            for (index, factors) in factors.chunks_exact(block.end).enumerate() {
                let (earlier, row) = rest[..(index + 1) * side].split_at_mut(index * side);
                for (earlier, &factor) in earlier.chunks_exact(side).zip(&factors[block.start..]) {
                    add_multiple(row, factor, earlier);
                }
                row[self.pivots[block.start + index]] += 1.0;
                row.iter_mut().for_each(|value| *value /= -factors[block.start + index]);
            }
        }
        Some(inverse)
    }
}

pub fn matrix_of(values: &[f64], rows: usize, columns: usize) -> Matrix<'_> {
    Rows::new(values, rows, columns, columns).matrix()
}
