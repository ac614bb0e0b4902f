//! The k largest logits, in two passes. Read as a table of many columns, a row has k values that are at
//! least the k-th largest of the columns' maxima, and few others.

use super::masses::Ranked;
use crate::Result;
use crate::runtime::array::buffer::{self, Scratch};
use crate::runtime::exec::{
    threads::ranges,
    watch::{checkpoint, paced, select_nth},
};
use crate::runtime::simd::{Bundle, Lanes, Real, Vector, dispatch, set_bits};
use crate::sampling::rows::Row;

const WORD: usize = 64;
/// A shorter row needs no checkpoint within a pass.
const LONG: usize = 1 << 20;

/// Gives the largest logit, unless there is a NaN.
pub fn column_maxima<T: Real>(logits: &[T], k: Option<usize>, maxima: &mut Vec<T>) -> Result<Option<T>> {
    let columns = k.map_or(0, |k| 4 * k).max(logits.len().isqrt()).next_multiple_of(WORD).min(logits.len());
    buffer::resize(maxima, columns)?;
    paced(columns).for_each(|part| maxima[part].fill(T::neg_infinity()));
    Ok(dispatch!(S => {
        let (mut nan, mut has_nan) = (<T::Vector<S>>::zero(), false);
        for (first, maxima) in (0..).step_by(LONG).zip(maxima.chunks_mut(LONG)) {
            for row in logits[first..].chunks(columns) {
                if logits.len() > LONG {
                    checkpoint(maxima.len());
                }
                let (words, rest) = row[..row.len().min(maxima.len())].as_chunks::<WORD>();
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
        }
        largest_of::<T, T::Vector<S>>(maxima).filter(|_| !has_nan && nan.bits() == 0)
    }))
}

/// The first largest logit, if that is finite and none is NaN.
pub fn first_largest<T: Real>(row: Row, scratch: &mut Scratch<T>) -> Option<Ranked<T>> {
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
                // Padding matches only if another thread has overwritten a largest logit of zero.
                if let Some(lane) = set_bits(wanted.eq(Vector::load_partial(logits)).bits()).find(|&lane| lane < logits.len()) {
                    return Some(Ranked { logit: largest, index: best.start + vector * lanes + lane });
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
        self.collect_from(threshold, logits, k);
        let Self { logits: kept, indices } = self;
        // Later steps read this copy, which no other thread can change.
        buffer::resize(kept, indices.len())?;
        for part in paced(indices.len()) {
            kept[part.clone()]
                .iter_mut()
                .zip(&indices[part])
                .for_each(|(kept, &index)| *kept = logits[index]);
        }
        if indices.len() > k {
            buffer::resize(maxima, kept.len())?;
            paced(kept.len()).for_each(|part| maxima[part.clone()].copy_from_slice(&kept[part]));
            let logit = kth_largest(maxima, k);
            let mut ties =
                k - paced(k).flat_map(|part| &maxima[part]).filter(|&&other| other > logit).count();
            let mut len = 0;
            for place in paced(kept.len()).flatten() {
                let is_tie = kept[place] == logit && ties > 0;
                (kept[len], indices[len]) = (kept[place], indices[place]);
                (len, ties) = (len + usize::from(is_tie || kept[place] > logit), ties - usize::from(is_tie));
            }
            kept.truncate(len);
            indices.truncate(len);
        }
        Ok((kept, indices))
    }

    /// Lists the logits that reach `threshold`. Once there are `k`, one that only ties with it is too late.
    fn collect_from(&mut self, threshold: T, logits: &[T], k: usize) {
        let (indices, (words, rest)) = (&mut self.indices, logits.as_chunks::<WORD>());
        indices.clear();
        dispatch!(S => {
            let (lanes, above) = (<T::Vector<S>>::LANES, <T::Vector<S>>::splat(next_up(threshold)));
            let mut least = <T::Vector<S>>::splat(threshold);
            for (word, logits) in words.iter().enumerate() {
                if (word + 1).is_multiple_of(LONG / WORD) {
                    checkpoint(LONG);
                }
                // Few words have any, and one comparison tells.
                let mut highest = <T::Vector<S>>::load(logits);
                for logits in logits[lanes..].chunks_exact(lanes) {
                    highest = highest.max(Lanes::load(logits));
                }
                if least.le(highest).bits() == 0 {
                    continue;
                }
                let mut bits = 0;
                for (index, logits) in logits.chunks_exact(lanes).enumerate() {
                    bits |= least.le(Lanes::load(logits)).bits() << (index * lanes);
                }
                buffer::grow(indices, WORD);
                set_bits(bits).for_each(|bit| indices.push(word * WORD + bit));
                if indices.len() >= k {
                    least = above;
                }
            }
        });
        buffer::grow(indices, rest.len());
        indices.extend((logits.len() - rest.len()..logits.len()).filter(|&index| logits[index] >= threshold));
    }
}

fn next_up<T: Real>(value: T) -> T {
    T::of(if T::IS_F32 { (value.wide() as f32).next_up().into() } else { value.wide().next_up() })
}

/// Moves the k largest values to the front.
fn kth_largest<T: Real>(values: &mut [T], k: usize) -> T {
    *select_nth(values, k - 1, |a, b| b.wide().total_cmp(&a.wide()))
}
