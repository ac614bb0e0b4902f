//! Finishes sums, and takes a second look at the distances that may have overflowed or underflowed. Their rows'
//! kinds settle most of those. The rest go to the kernel's fallback.

use std::ops::Range;

use super::block::Block;
use super::k_blocks::all_values;
use super::kinds::{Classifier, Flags, Kinds, SideKinds};
use super::memo::Memo;
use super::scale::{scaled_floor, unscale};
use crate::distance::kernel::{Fallback, Kernel, Suspects};
use crate::distance::operands::Entry;
use crate::runtime::array::buffer::Scratch;
use crate::runtime::array::window::RowsMut;
use crate::runtime::simd::{MAX_LANES, Real, dispatch, lanes, set_bits};

#[derive(Default)]
pub struct Fixup<T> {
    suspects: Suspects<T>,
    y_is_coarse: Option<bool>,
    rows: Scratch<T>,
    /// Ordinary data never needs one.
    review: Option<Box<Review<T>>>,
}

/// What has been learnt of a block's rows, at one scale.
struct Review<T> {
    scale: T,
    classifier: Classifier<T>,
    x: SideKinds,
    y: SideKinds,
    memo: Memo<T>,
    rows: Scratch<T>,
}

impl<T: Real> Fixup<T> {
    /// Must be called when x's block changes.
    pub fn forget_x(&mut self) {
        if let Some(review) = &mut self.review {
            review.x.forget();
            review.memo.forget_x();
        }
    }

    /// Must be called when y's block changes.
    pub fn forget_y(&mut self) {
        self.y_is_coarse = None;
        if let Some(review) = &mut self.review {
            review.y.forget();
            review.memo.forget_y();
        }
    }

    /// Turns the sums of some of a block's `rows` into distances. Tells whether `places` has them all.
    pub fn row_block(
        &mut self,
        kernel: &Kernel<T>,
        block: &Block<T>,
        rows: Range<usize>,
        (sums, stride): (&mut [T], usize),
        places: Option<RowsMut<T>>,
    ) -> bool {
        let (len, columns, scale) = (rows.len() * stride, block.y.rows.rows(), block.x.scale());
        let mut places = places.filter(|_| scale == T::one());
        let is_joined = stride == columns && places.as_mut().is_some_and(RowsMut::join);
        let is_by_row =
            places.is_some() && !is_joined && stride.is_multiple_of(lanes::<T>()) && columns >= lanes::<T>();
        let places = places.as_mut().filter(|_| is_joined || is_by_row);
        let is_stored = places.is_some();
        let mut flags = self.finish(kernel, block, sums, len, is_by_row.then_some(stride), places);
        let Some(fallback) = &kernel.fallback else { return is_stored };

        // Equal rows are common, and one pass over the values usually settles all their zeros.
        let least = kernel.min_magnitude / scale;
        let mut is_coarse =
            |rows| all_values(rows, &mut self.rows, |v: T| (v.abs() >= least) | v.is_zero() | v.is_nan());
        if flags.zero != 0
            && *self.y_is_coarse.get_or_insert_with(|| is_coarse(block.y.rows))
            && is_coarse(block.x.rows.slice_rows(rows.clone()))
        {
            flags.zero = 0;
        }
        if flags.any() == 0 && self.suspects.list.is_empty() {
            return is_stored;
        }
        let review = Review::of(&mut self.review, kernel, block);
        let mut is_changed =
            flags.any() != 0 && review.rows(&**fallback, block, rows.clone(), (sums, stride), flags);
        for &index in &self.suspects.list {
            let entry = Entry { row: rows.start + index / stride, column: index % stride };
            // The padding may have been suspected too.
            if entry.row < rows.end && entry.column < columns {
                (sums[index], is_changed) = (review.memo.distance(&**fallback, block, entry), true);
            }
        }
        is_stored && !is_changed
    }

    /// Turns the entries' sums into distances.
    pub fn indexed_pairs(&mut self, kernel: &Kernel<T>, block: &Block<T>, entries: &[Entry], sums: &mut [T]) {
        let flags = self.finish(kernel, block, sums, entries.len(), None, None);
        let Some(fallback) = &kernel.fallback else { return };
        if flags.any() == 0 && self.suspects.list.is_empty() {
            return;
        }
        let (review, is_dense) = (Review::of(&mut self.review, kernel, block), is_dense(block, entries));
        for (entries, distances) in entries.chunks(64).zip(sums[..entries.len()].chunks_mut(64)) {
            let flags = dispatch!(S => flags.among::<T::Vector<S>>(distances));
            for bit in set_bits(flags.any()) {
                if review.is_unsettled(block, entries[bit], flags, bit, is_dense) {
                    distances[bit] = review.distance(&**fallback, block, entries[bit], is_dense);
                }
            }
        }
        for &index in self.suspects.list.iter().filter(|&&index| index < entries.len()) {
            sums[index] = review.distance(&**fallback, block, entries[index], is_dense);
        }
    }

    /// Finds the entries' distances without any sums.
    pub fn by_fallback(
        &mut self,
        kernel: &Kernel<T>,
        block: &Block<T>,
        entries: &[Entry],
        distances: &mut [T],
    ) {
        let fallback = kernel.fallback.as_deref().expect("an approximate kernel has one");
        let (review, is_dense) = (Review::of(&mut self.review, kernel, block), is_dense(block, entries));
        for (distance, &entry) in distances.iter_mut().zip(entries) {
            *distance = review.distance(fallback, block, entry, is_dense);
        }
    }

    #[inline]
    pub fn has_nan(&mut self, kernel: &Kernel<T>, block: &Block<T>, entry: Entry) -> bool {
        let Review { classifier, x, y, rows, .. } = Review::of(&mut self.review, kernel, block);
        y.of(classifier, block.y.original, entry.column, rows).nan != 0
            || x.of(classifier, block.x.original, entry.row, rows).nan != 0
    }

    /// Lists the small sums, and tells which other values to flag.
    #[inline]
    fn finish(
        &mut self,
        kernel: &Kernel<T>,
        block: &Block<T>,
        sums: &mut [T],
        len: usize,
        stride: Option<usize>,
        places: Option<&mut RowsMut<T>>,
    ) -> Flags {
        let (run, scale) = (stride.unwrap_or(len.next_multiple_of(MAX_LANES)), block.x.scale());
        let (padded, suspects) = (&mut sums[..len.max(run)], &mut self.suspects);
        padded[len..].fill(T::one());
        suspects.list.clear();
        (suspects.has_zeros, suspects.has_infinity, suspects.has_nan) = (false, false, false);
        suspects.floor = if kernel.fallback.is_some() {
            scaled_floor(kernel, scale, block.x.rows.columns())
        } else {
            T::zero()
        };
        kernel.finish.finish(padded, run, places, suspects);
        if scale != T::one() {
            unscale(kernel, scale, padded);
        }
        let all_if = |holds: bool| u64::from(holds).wrapping_neg();
        Flags {
            zero: all_if(suspects.has_zeros && !kernel.min_magnitude.is_zero()),
            infinite: all_if(suspects.has_infinity),
            nan: all_if(suspects.has_nan && (kernel.suspects_nan || scale > T::one())),
        }
    }
}

/// Whether rows come up often enough among the entries for it to pay to remember them.
fn is_dense<T>(block: &Block<T>, entries: &[Entry]) -> bool {
    entries.len() > block.y.rows.rows() && 16 * entries.len() > block.x.rows.rows()
}

impl<T: Real> Review<T> {
    fn of<'r>(held: &'r mut Option<Box<Self>>, kernel: &Kernel<T>, block: &Block<T>) -> &'r mut Self {
        let scale = block.x.scale();
        held.take_if(|review| review.scale != scale);
        held.get_or_insert_with(|| {
            let classifier = Classifier::new(kernel, scale, block.x.original.columns());
            let (x, y, memo, rows) = Default::default();
            Box::new(Self { scale, classifier, x, y, memo, rows })
        })
    }

    /// Recomputes the flagged distances of some rows against all of y. Tells whether there were any.
    fn rows(
        &mut self,
        fallback: &Fallback,
        block: &Block<T>,
        rows: Range<usize>,
        (distances, stride): (&mut [T], usize),
        flags: Flags,
    ) -> bool {
        let (x, y, mut is_changed) = (block.x.original, block.y.original, false);
        dispatch!(S => for (row, distances) in rows.zip(distances.chunks_mut(stride)) {
            for (word, distances) in distances[..y.rows()].chunks_mut(64).enumerate() {
                let flags = flags.among::<T::Vector<S>>(distances);
                if flags.any() == 0 {
                    continue;
                }
                let own = self.x.of(&self.classifier, x, row, &mut self.rows);
                for bit in set_bits(self.classifier.unsettled(flags, own, self.y.word(word)) & !self.y.word(word).known) {
                    self.y.of(&self.classifier, y, 64 * word + bit, &mut self.rows);
                }
                for bit in set_bits(self.classifier.unsettled(flags, own, self.y.word(word))) {
                    distances[bit] = self.memo.distance(fallback, block, Entry { row, column: 64 * word + bit });
                    is_changed = true;
                }
            }
        });
        is_changed
    }

    /// For the entry whose flags are at `bit`.
    fn is_unsettled(
        &mut self,
        block: &Block<T>,
        entry: Entry,
        flags: Flags,
        bit: usize,
        is_dense: bool,
    ) -> bool {
        let Self { classifier, x, y, rows, .. } = self;
        let mut kind = |known: &mut SideKinds, side, row| match is_dense {
            true => known.of(classifier, side, row, rows),
            false => classifier.kind(side.row(row), rows),
        };
        let remains = |x, y| classifier.unsettled(flags, x, y) >> bit & 1 != 0;
        let x = kind(x, block.x.original, entry.row);
        remains(x, Kinds::default()) && remains(x, kind(y, block.y.original, entry.column))
    }

    #[inline]
    fn distance(&mut self, fallback: &Fallback, block: &Block<T>, entry: Entry, is_dense: bool) -> T {
        match is_dense {
            true => self.memo.distance(fallback, block, entry),
            false => T::of(fallback(block.pair(entry.row, entry.column))),
        }
    }
}
