//! Finishes sums, and takes a second look at the distances that overflowed or underflowed.

use super::block::Block;
use super::finish::Doubts;
use super::kernel::Kernel;
use super::plan::lanes;
use super::slabs::all_values;
use super::sums::Entry;
use crate::runtime::array::buffer::Scratch;
use crate::runtime::array::window::RowsMut;
use crate::runtime::simd::MAX_LANES;
use crate::runtime::simd::Real;

#[derive(Default)]
pub struct Mender<T> {
    doubts: Doubts<T>,
    y_is_coarse: Option<bool>,
    rows: Scratch<T>,
}

impl<T: Real> Mender<T> {
    /// Must be called when y's block changes.
    pub fn forget(&mut self) {
        self.y_is_coarse = None;
    }

    /// Turns a band's rows of sums into distances. Tells whether `places` has them all.
    pub fn band(
        &mut self,
        kernel: &Kernel<T>,
        band: &Block<T>,
        (sums, stride): (&mut [T], usize),
        mut places: Option<RowsMut<T>>,
    ) -> bool {
        let (len, columns) = (band.x.rows.rows() * stride, band.y.rows.rows());
        let is_joined = stride == columns && places.as_mut().is_some_and(RowsMut::join);
        let is_by_row =
            places.is_some() && !is_joined && stride.is_multiple_of(lanes::<T>()) && columns >= lanes::<T>();
        let places = places.as_mut().filter(|_| is_joined || is_by_row);
        let is_stored = places.is_some();
        self.finish(kernel, sums, len, is_by_row.then_some(stride), places);
        let entry = |index| {
            Some(Entry { row: index / stride, column: index % stride }).filter(|e| e.column < columns)
        };
        !self.mend(kernel, band, &mut sums[..len], entry) && is_stored
    }

    /// Turns the entries' sums into distances.
    pub fn listed(&mut self, kernel: &Kernel<T>, block: &Block<T>, entries: &[Entry], sums: &mut [T]) {
        self.finish(kernel, sums, entries.len(), None, None);
        self.mend(kernel, block, &mut sums[..entries.len()], |index| Some(entries[index]));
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
        self.doubts.list.clear();
        (self.doubts.floor, self.doubts.has_zeros) = (kernel.floor, false);
        self.doubts.lists_nan = kernel.doubts_nan && kernel.careful.is_some();
        kernel.finish.finish(padded, run, places, &mut self.doubts);
    }

    /// Tells whether any distance was replaced.
    fn mend(
        &mut self,
        kernel: &Kernel<T>,
        block: &Block<T>,
        distances: &mut [T],
        entry: impl Fn(usize) -> Option<Entry>,
    ) -> bool {
        let Some(careful) = &kernel.careful else { return false };
        // Equal rows are common, so zeros are believed unless tiny values might have underflowed to them.
        let mut is_coarse = |rows| {
            all_values(rows, &mut self.rows, |v: T| (v.abs() >= kernel.grain) | v.is_zero() | v.is_nan())
        };
        if self.doubts.has_zeros
            && !kernel.grain.is_zero()
            && !(*self.y_is_coarse.get_or_insert_with(|| is_coarse(block.y.rows)) && is_coarse(block.x.rows))
        {
            self.doubts.list.extend((0..distances.len()).filter(|&index| distances[index].is_zero()));
        }
        // The padding may have raised doubts too.
        self.doubts.list.retain(|&index| index < distances.len());
        let mut is_changed = false;
        for (index, Entry { row, column }) in
            self.doubts.list.iter().filter_map(|&index| Some((index, entry(index)?)))
        {
            distances[index] = T::of(careful(block.pair(row, column)));
            is_changed = true;
        }
        is_changed
    }
}
