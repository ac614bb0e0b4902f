//! Sums over rows of any length, one k-block of coordinates at a time.

use std::ops::Range;

use crate::distance::kernel::{k_block_width, spreading_max};
use crate::runtime::array::buffer::Scratch;
use crate::runtime::array::matrix::Matrix;
use crate::runtime::exec::threads::ranges;
use crate::runtime::exec::watch::checkpoint;
use crate::runtime::simd::{Lanes, MAX_LANES, Real, dispatch};

#[derive(Default)]
pub struct Totals<T> {
    totals: Scratch<T>,
    errors: Scratch<T>,
    k_block: Scratch<T>,
}

impl<T: Real> Totals<T> {
    /// Has `fill` write `len` sums for each k-block of `0..width`, and merges them without drift. The result
    /// is padded to whole vectors with leftovers.
    #[inline]
    pub fn over_k_blocks(
        &mut self,
        width: usize,
        len: usize,
        is_maximum: bool,
        mut fill: impl FnMut(Range<usize>, &mut [T]),
    ) -> &mut [T] {
        let len = len.next_multiple_of(MAX_LANES);
        let totals = self.totals.take(len);
        for k_block in ranges(width, k_block_width::<T>()) {
            let is_first = k_block.start == 0;
            let is_last = k_block.end == width;
            checkpoint(len * k_block.len());
            fill(k_block, if is_first { totals } else { self.k_block.take(len) });
            match (is_first, is_last) {
                (true, true) => {}
                (true, false) => self.errors.take(len).fill(T::zero()),
                (false, _) => merge(totals, self.errors.take(len), self.k_block.get(), is_maximum),
            }
        }
        totals
    }
}

fn merge<T: Real>(totals: &mut [T], errors: &mut [T], k_block: &[T], is_maximum: bool) {
    dispatch!(S => {
        let (lanes, load) = (<T::Vector<S>>::LANES, <T::Vector<S>>::load);
        let vectors = totals.chunks_exact_mut(lanes).zip(errors.chunks_exact_mut(lanes));
        for ((total, error), part) in vectors.zip(k_block.chunks_exact(lanes)) {
            if is_maximum {
                spreading_max(load(total), load(part)).store(total);
            } else {
                let (sum, lost) = load(total).two_sum(load(part) + load(error));
                sum.store(total);
                lost.store(error);
            }
        }
    });
}

/// Passes one row to `visit`, a k-block at a time.
#[inline]
pub fn each_run<T: Real>(row: Matrix, scratch: &mut Scratch<T>, mut visit: impl FnMut(&[T])) {
    for k_block in ranges(row.columns(), k_block_width::<T>()) {
        checkpoint(k_block.len());
        visit(row.slice_columns(k_block).read(scratch).row(0));
    }
}

#[inline]
pub fn all_values<T: Real>(rows: Matrix, scratch: &mut Scratch<T>, holds: impl Fn(T) -> bool) -> bool {
    ranges(rows.columns(), k_block_width::<T>()).all(|k_block| {
        checkpoint(rows.rows() * k_block.len());
        let rows = rows.slice_columns(k_block).read(scratch);
        dispatch!((0..rows.rows()).all(
            #[inline(always)]
            |row| rows.row(row).iter().fold(true, |all, &value| all & holds(value))
        ))
    })
}
