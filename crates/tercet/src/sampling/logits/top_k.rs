//! The k largest logits, in two passes. Read as a table of many columns, a row has k values that are at
//! least the k-th largest of the columns' maxima, and few others.

use super::masses::Ranked;
use crate::Result;
use crate::runtime::array::buffer::{self, Scratch};
use crate::runtime::exec::{threads::ranges, watch::checkpoint};
use crate::runtime::simd::{Bundle, Lanes, Real, Vector, dispatch, set_bits};
use crate::sampling::rows::Row;

const WORD: usize = 64;

/// Gives the largest logit, unless there is a NaN.
pub fn column_maxima<T: Real>(logits: &[T], k: Option<usize>, maxima: &mut Vec<T>) -> Option<T> {
    let columns = k.map_or(0, |k| 4 * k).max(logits.len().isqrt()).next_multiple_of(WORD).min(logits.len());
    maxima.clear();
    maxima.resize(columns, T::neg_infinity());
    dispatch!(S => {
        let (mut nan, mut has_nan) = (<T::Vector<S>>::zero(), false);
        for row in logits.chunks(columns.max(1)) {
            let (words, rest) = row.as_chunks::<WORD>();
            for (maxima, logits) in maxima.as_chunks_mut::<WORD>().0.iter_mut().zip(words) {
                for first in (0..WORD).step_by(<T::Vector<S>>::LANES) {
                    let logits = <T::Vector<S>>::load(&logits[first..]);
                    logits.max(Lanes::load(&maxima[first..])).store(&mut maxima[first..]);
                    nan = nan | logits.is_nan();
                }
            }
            for (largest, &logit) in maxima[words.len() * WORD..].iter_mut().zip(rest) {
                (*largest, has_nan) = (largest.max(logit), has_nan | logit.is_nan());
            }
        }
        largest_of::<T, T::Vector<S>>(maxima).filter(|_| !has_nan && nan.bits() == 0)
    })
}

/// The index of the first largest logit, if that is finite and none is NaN.
pub fn first_largest<T: Real>(row: Row, scratch: &mut Scratch<T>) -> Option<usize> {
    const PART: usize = 2048;
    let (mut largest, mut best) = (T::neg_infinity(), 0..0);
    dispatch!(S => {
        for part in ranges(row.len(), PART) {
            checkpoint(part.len());
            let highest = largest_of::<T, T::Vector<S>>(row.read(part.clone(), scratch))?;
            if highest > largest {
                (largest, best) = (highest, part);
            }
        }
        let (lanes, wanted) = (<T::Vector<S>>::LANES, <T::Vector<S>>::splat(largest));
        if largest.is_finite() {
            for (vector, logits) in row.read(best.clone(), scratch).chunks(lanes).enumerate() {
                if let Some(lane) = set_bits(wanted.eq(Vector::load_partial(logits)).bits()).next() {
                    return Some(best.start + vector * lanes + lane);
                }
            }
        }
        None
    })
}

/// `None` if there is a NaN.
#[inline(always)]
fn largest_of<T: Real, V: Vector<Scalar = T>>(logits: &[T]) -> Option<T> {
    let (mut highest, mut nan) = (Bundle::<V, 4>::of(f64::NEG_INFINITY), V::zero());
    let groups = logits.chunks_exact(4 * V::LANES);
    let rest = groups.remainder();
    for group in groups {
        let group = Bundle::<V, 4>::load(group);
        let [a, b, c, d] = group.0;
        (highest, nan) = (highest.max(group), nan | (a.is_nan() | b.is_nan()) | (c.is_nan() | d.is_nan()));
    }
    let [a, b, c, d] = highest.0;
    let (mut highest, mut has_nan) = (a.max(b).max(c.max(d)).fold(V::max), nan.bits() != 0);
    for &logit in rest {
        (highest, has_nan) = (if logit > highest { logit } else { highest }, has_nan | logit.is_nan());
    }
    (!has_nan).then_some(highest)
}

#[derive(Default)]
pub struct TopK<T> {
    logits: Vec<T>,
    indices: Vec<usize>,
}

impl<T: Real> TopK<T> {
    /// The logits and their indices, ascending by index. Masked ones may be left out.
    pub fn select(&mut self, logits: &[T], k: usize, maxima: &mut Vec<T>) -> Result<(&[T], &[usize])> {
        let threshold = kth_largest(maxima, k).max(T::min_value());
        self.indices.clear();
        buffer::reserve(&mut self.indices, logits.len())?;
        let (words, rest) = logits.as_chunks::<WORD>();
        dispatch!(S => {
            let (lanes, threshold) = (<T::Vector<S>>::LANES, <T::Vector<S>>::splat(threshold));
            for (word, logits) in words.iter().enumerate() {
                let mut bits = 0;
                for (index, logits) in logits.chunks_exact(lanes).enumerate() {
                    bits |= threshold.le(Lanes::load(logits)).bits() << (index * lanes);
                }
                set_bits(bits).for_each(|bit| self.indices.push(word * WORD + bit));
            }
        });
        self.indices
            .extend((logits.len() - rest.len()..logits.len()).filter(|&index| logits[index] >= threshold));

        if self.indices.len() > k {
            maxima.clear();
            maxima.extend(self.indices.iter().map(|&index| logits[index]));
            let logit = kth_largest(maxima, k);
            let ties = k - maxima[..k].iter().filter(|&&other| other > logit).count();
            let first_left_out = self.indices.iter().filter(|&&index| logits[index] == logit).nth(ties);
            let last = Ranked { logit, index: first_left_out.map_or(usize::MAX, |&index| index) };
            self.indices.retain(|&index| last.follows(logits[index], index));
        }
        self.logits.clear();
        self.logits.extend(self.indices.iter().map(|&index| logits[index]));
        Ok((&self.logits, &self.indices))
    }
}

/// Moves the k largest values to the front.
fn kth_largest<T: Real>(values: &mut [T], k: usize) -> T {
    *values.select_nth_unstable_by(k - 1, |a, b| b.wide().total_cmp(&a.wide())).1
}
