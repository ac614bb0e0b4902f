//! Splits a cell of points in two, in place, with whole vectors.

use ndarray::{ArrayViewMut2, Axis};

use super::space::MAX_WIDTH;
use crate::runtime::array::buffer::Scratch;
use crate::runtime::exec::watch::checkpoint;
use crate::runtime::simd::{Lanes, MAX_LANES, Real, Vector, dispatch};

/// Up to this many points are split at the middle of their box, which needs no sample and keeps leaves compact.
const MAX_BISECTED: usize = 256;

/// Consecutive points, and the box around them.
pub struct Cell<'a, U> {
    /// A row for each axis, and then one of labels.
    columns: ArrayViewMut2<'a, U>,
    pub start: usize,
    pub low: [U; MAX_WIDTH],
    pub high: [U; MAX_WIDTH],
}

#[derive(Default)]
pub struct Splitter<U> {
    /// For each vector of points, those that go first.
    masks: Scratch<u16>,
    spare: Scratch<U>,
}

impl<'a, U: Real> Cell<'a, U> {
    /// None of the coordinates is NaN.
    #[inline(always)]
    pub fn new<V: Vector<Scalar = U>>(columns: ArrayViewMut2<'a, U>, start: usize) -> Self {
        let mut cell = Self { columns, start, low: [U::zero(); _], high: [U::zero(); _] };
        for axis in 0..cell.columns.nrows() - 1 {
            (cell.low[axis], cell.high[axis]) = extremes::<V>(cell.column(axis));
        }
        cell
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.columns.ncols()
    }

    #[inline(always)]
    fn column(&mut self, axis: usize) -> &mut [U] {
        self.columns.row_mut(axis).into_slice().expect("a column is contiguous")
    }

    /// Cuts the longest side. Neither part is empty, and an uneven cut is one that ties have forced.
    pub fn split(mut self, scales: &[f64], splitter: &mut Splitter<U>) -> [Self; 2] {
        let (len, width) = (self.len(), self.columns.nrows() - 1);
        let extent = |axis: usize| (self.high[axis] - self.low[axis]).wide() * scales[axis];
        let axis =
            (1..width).fold(0, |longest, axis| if extent(axis) > extent(longest) { axis } else { longest });
        let (is_flat, middle) = (extent(axis) == 0.0, (self.low[axis] + self.high[axis]) * U::of(0.5));
        checkpoint(len * width);
        dispatch!(S => {
            let mut first = len / 2;
            if !is_flat {
                let keys = &*self.column(axis);
                let pivot = if len <= MAX_BISECTED { middle } else { splitter.median(keys, len / 16 + 1) };
                first = splitter.mark::<U::Vector<S>>(keys, pivot, false);
                if first.min(len - first) < len / 8 {
                    let pivot = splitter.median(keys, 1);
                    let (below, up_to) = (keys.iter().filter(|&&key| key < pivot).count(), keys.iter().filter(|&&key| key <= pivot).count());
                    first = splitter.mark::<U::Vector<S>>(keys, pivot, len - up_to > below);
                }
                for column in 0..=width {
                    splitter.partition::<U::Vector<S>>(self.column(column));
                }
            }
            let (left, right) = self.columns.split_at(Axis(1), first);
            [Self::new::<U::Vector<S>>(left, self.start), Self::new::<U::Vector<S>>(right, self.start + first)]
        })
    }
}

impl<U: Real> Splitter<U> {
    /// Of every `step`-th key.
    fn median(&mut self, keys: &[U], step: usize) -> U {
        let step = if step > 1 && keys.len() > 1 << 14 { step / 8 } else { step };
        let sample = self.spare.take(keys.len().div_ceil(step));
        sample.iter_mut().zip(keys.iter().step_by(step)).for_each(|(sample, &key)| *sample = key);
        *sample.select_nth_unstable_by(sample.len() / 2, |a, b| a.wide().total_cmp(&b.wide())).1
    }

    /// Marks the keys below the pivot, and perhaps those at it, to go first. Gives their number.
    #[inline(always)]
    pub fn mark<V: Vector<Scalar = U>>(&mut self, keys: &[U], pivot: U, takes_ties: bool) -> usize {
        let (masks, mut count) = (self.masks.take(keys.len() / V::LANES + 1), 0);
        let (whole, rest) = keys.split_at(keys.len() / V::LANES * V::LANES);
        let (pivot, ties) = (V::splat(pivot), if takes_ties { u64::MAX } else { 0 });
        for (mask, keys) in masks.iter_mut().zip(whole.chunks_exact(V::LANES)) {
            *mask = (V::load(keys).lt(pivot).bits() | V::load(keys).eq(pivot).bits() & ties) as u16;
            count += mask.count_ones() as usize;
        }
        let last = V::load_partial(rest);
        masks[whole.len() / V::LANES] =
            ((last.lt(pivot).bits() | last.eq(pivot).bits() & ties) & ((1 << rest.len()) - 1)) as u16;
        count + masks[whole.len() / V::LANES].count_ones() as usize
    }

    /// Moves the marked values to the front.
    #[inline(always)]
    pub fn partition<V: Vector<Scalar = U>>(&mut self, values: &mut [U]) {
        let (vectors, spare) = (values.len() / V::LANES, self.spare.take(values.len() + V::LANES));
        let masks = &self.masks.get()[..=vectors];
        // The last few that are marked wait at the head of the others, so that no store passes the end.
        let (last, last_mask) = (V::load_partial(&values[vectors * V::LANES..]), u64::from(masks[vectors]));
        last.compress(last_mask).store(spare);
        let (mut kept, mut moved) = (0, last_mask.count_ones() as usize);
        for (index, &mask) in masks[..vectors].iter().enumerate() {
            let (own, mask, count) =
                (V::load(&values[index * V::LANES..]), u64::from(mask), mask.count_ones() as usize);
            own.compress(mask).store(&mut values[kept..]);
            own.compress(!mask).store(&mut spare[moved..]);
            (kept, moved) = (kept + count, moved + V::LANES - count);
        }
        last.compress(!last_mask).store(&mut spare[moved..]);
        let rest = &mut values[kept..];
        rest.copy_from_slice(&spare[..rest.len()]);
    }
}

#[inline(always)]
fn extremes<V: Vector>(values: &[V::Scalar]) -> (V::Scalar, V::Scalar) {
    let last = if values.len() >= V::LANES {
        V::load(&values[values.len() - V::LANES..])
    } else {
        let is_present =
            V::load_partial(&[<V::Scalar as Real>::of(1.0); MAX_LANES][..values.len()]).ne(V::zero());
        is_present.select(V::load_partial(values), V::splat(values[0]))
    };
    let (mut low, mut high) = (last, last);
    for values in values.chunks_exact(V::LANES) {
        (low, high) = (low.min(V::load(values)), high.max(V::load(values)));
    }
    (low.fold(Lanes::min), high.fold(Lanes::max))
}
