//! Sums over rows of any length, one slab of coordinates at a time.

use std::ops::Range;

use super::plan::slab_width;
use super::sums::spreading_max;
use crate::runtime::array::buffer::Scratch;
use crate::runtime::array::matrix::Matrix;
use crate::runtime::exec::threads::ranges;
use crate::runtime::exec::watch::checkpoint;
use crate::runtime::simd::Real;
use crate::runtime::simd::{Lanes, MAX_LANES, dispatch};

#[derive(Default)]
pub struct Totals<T> {
    totals: Scratch<T>,
    errors: Scratch<T>,
    slab: Scratch<T>,
}

impl<T: Real> Totals<T> {
    /// Has `fill` write `len` sums for each slab of `0..width`, and merges them without drift. The result
    /// is padded to whole vectors with leftovers.
    #[inline]
    pub fn over_slabs(
        &mut self,
        width: usize,
        len: usize,
        is_maximum: bool,
        mut fill: impl FnMut(Range<usize>, &mut [T]),
    ) -> &mut [T] {
        let len = len.next_multiple_of(MAX_LANES);
        let totals = self.totals.take(len);
        for slab in ranges(width, slab_width::<T>()) {
            let is_first = slab.start == 0;
            let is_last = slab.end == width;
            checkpoint(len * slab.len());
            fill(slab, if is_first { totals } else { self.slab.take(len) });
            match (is_first, is_last) {
                (true, true) => {}
                (true, false) => self.errors.take(len).fill(T::zero()),
                (false, _) => merge(totals, self.errors.take(len), self.slab.get(), is_maximum),
            }
        }
        totals
    }
}

fn merge<T: Real>(totals: &mut [T], errors: &mut [T], slab: &[T], is_maximum: bool) {
    dispatch!(S => {
        let (lanes, load) = (<T::Vector<S>>::LANES, <T::Vector<S>>::load);
        let vectors = totals.chunks_exact_mut(lanes).zip(errors.chunks_exact_mut(lanes));
        for ((total, error), part) in vectors.zip(slab.chunks_exact(lanes)) {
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

#[inline]
pub fn all_values<T: Real>(rows: Matrix, scratch: &mut Scratch<T>, holds: impl Fn(T) -> bool) -> bool {
    ranges(rows.columns(), slab_width::<T>()).all(|slab| {
        checkpoint(rows.rows() * slab.len());
        let rows = rows.slice_columns(slab).read(scratch);
        dispatch!((0..rows.rows()).all(
            #[inline(always)]
            |row| rows.row(row).iter().fold(true, |all, &value| all & holds(value))
        ))
    })
}
