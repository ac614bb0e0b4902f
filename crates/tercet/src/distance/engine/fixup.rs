//! Finishes sums, and takes a second look at the distances that overflowed or underflowed.

use super::block::Block;
use super::k_blocks::all_values;
use crate::distance::kernel::{Kernel, Suspects};
use crate::distance::operands::Entry;
use crate::runtime::array::buffer::Scratch;
use crate::runtime::array::window::RowsMut;
use crate::runtime::simd::{MAX_LANES, Real, lanes};

#[derive(Default)]
pub struct Fixup<T> {
    suspects: Suspects<T>,
    y_is_coarse: Option<bool>,
    rows: Scratch<T>,
}

impl<T: Real> Fixup<T> {
    /// Must be called when y's block changes.
    pub fn forget(&mut self) {
        self.y_is_coarse = None;
    }

    /// Turns a row block's rows of sums into distances. Tells whether `places` has them all.
    pub fn row_block(
        &mut self,
        kernel: &Kernel<T>,
        row_block: &Block<T>,
        (sums, stride): (&mut [T], usize),
        mut places: Option<RowsMut<T>>,
    ) -> bool {
        let (len, columns) = (row_block.x.rows.rows() * stride, row_block.y.rows.rows());
        let is_joined = stride == columns && places.as_mut().is_some_and(RowsMut::join);
        let is_by_row =
            places.is_some() && !is_joined && stride.is_multiple_of(lanes::<T>()) && columns >= lanes::<T>();
        let places = places.as_mut().filter(|_| is_joined || is_by_row);
        let is_stored = places.is_some();
        self.finish(kernel, sums, len, is_by_row.then_some(stride), places);
        let entry = |index| {
            Some(Entry { row: index / stride, column: index % stride }).filter(|e| e.column < columns)
        };
        !self.recompute(kernel, row_block, &mut sums[..len], entry) && is_stored
    }

    /// Turns the entries' sums into distances.
    pub fn indexed_pairs(&mut self, kernel: &Kernel<T>, block: &Block<T>, entries: &[Entry], sums: &mut [T]) {
        self.finish(kernel, sums, entries.len(), None, None);
        self.recompute(kernel, block, &mut sums[..entries.len()], |index| Some(entries[index]));
    }

    #[inline]
    fn finish(
        &mut self,
        kernel: &Kernel<T>,
        sums: &mut [T],
        len: usize,
        stride: Option<usize>,
        places: Option<&mut RowsMut<T>>,
    ) {
        let run = stride.unwrap_or(len.next_multiple_of(MAX_LANES));
        let padded = &mut sums[..len.max(run)];
        padded[len..].fill(T::one());
        self.suspects.list.clear();
        (self.suspects.floor, self.suspects.has_zeros) = (kernel.floor, false);
        self.suspects.lists_nan = kernel.suspects_nan && kernel.fallback.is_some();
        kernel.finish.finish(padded, run, places, &mut self.suspects);
    }

    /// Tells whether any distance was replaced.
    fn recompute(
        &mut self,
        kernel: &Kernel<T>,
        block: &Block<T>,
        distances: &mut [T],
        entry: impl Fn(usize) -> Option<Entry>,
    ) -> bool {
        let Some(fallback) = &kernel.fallback else { return false };
        // Equal rows are common, so zeros are believed unless tiny values might have underflowed to them.
        let mut is_coarse = |rows| {
            all_values(rows, &mut self.rows, |v: T| {
                (v.abs() >= kernel.min_magnitude) | v.is_zero() | v.is_nan()
            })
        };
        if self.suspects.has_zeros && !kernel.min_magnitude.is_zero() {
            let (x, y) = (block.x.rows, block.y.rows);
            let zeros = (0..distances.len()).filter(|&index| distances[index].is_zero());
            // A few entries of many rows, as a search refines, need only their own rows looked at.
            if self.y_is_coarse.is_none()
                && 8 * zeros.clone().count() < y.rows()
                && distances.len() < y.rows()
            {
                let mut is_tiny =
                    |entry: Entry| !(is_coarse(x.row(entry.row)) && is_coarse(y.row(entry.column)));
                self.suspects.list.extend(zeros.filter(|&index| entry(index).is_some_and(&mut is_tiny)));
            } else if !(*self.y_is_coarse.get_or_insert_with(|| is_coarse(y)) && is_coarse(x)) {
                self.suspects.list.extend(zeros);
            }
        }
        // The padding may have been suspected too.
        self.suspects.list.retain(|&index| index < distances.len());
        let mut is_changed = false;
        for (index, Entry { row, column }) in
            self.suspects.list.iter().filter_map(|&index| Some((index, entry(index)?)))
        {
            distances[index] = T::of(fallback(block.pair(row, column)));
            is_changed = true;
        }
        is_changed
    }
}
