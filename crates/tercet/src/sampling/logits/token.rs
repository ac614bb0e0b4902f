//! One row's token, as `docs/draws.md` defines it.
//!
//! Top-p and min-p need no sort and no selection. A token is drawn as if they were off, and one pass tells
//! whether it survives them. If not, no later token in the order does, so the draw is repeated among the
//! earlier ones. Masses are integers, so their sums don't depend on any order.

use super::masses::{BLOCK, ONE, Ranked, block_sums, fill_masses, mass};
use super::options::Filters;
use super::top_k::{TopK, column_maxima, first_largest};
use crate::runtime::array::buffer::{self, Scratch};
use crate::runtime::exec::watch::checkpoint;
use crate::runtime::simd::Real;
use crate::sampling::rows::Row;
use crate::{Error, Result};

#[derive(Default)]
pub struct TokenSampler<T> {
    copy: Scratch<T>,
    maxima: Vec<T>,
    top_k: TopK<T>,
    /// A greedy row's one candidate.
    best: (T, usize),
    masses: Vec<f32>,
    sums: Vec<u64>,
}

/// The tokens that top-k leaves, by ascending index. A candidate's *place* is its index among them.
pub struct Candidates<'s, T> {
    pub logits: &'s [T],
    /// Empty if they are the whole row.
    pub indices: &'s [usize],
    pub largest: T,
    pub filters: Filters,
    pub masses: &'s mut [f32],
    pub whole: u128,
    sums: &'s mut [u64],
}

impl<T: Real> TokenSampler<T> {
    /// `random` gives 52 bits for each round.
    pub fn draw(&mut self, row: Row, filters: Filters, random: impl Fn(u64) -> u64) -> Result<usize> {
        if filters.is_greedy() {
            return Ok(first_largest(row, &mut self.copy).ok_or_else(|| row_error(row))?.index);
        }
        let mut candidates = self.candidates(row, filters)?;
        let place = candidates.draw(random, T::infinity()).ok_or_else(|| row.changed())?;
        Ok(candidates.token(place))
    }

    #[inline]
    pub fn candidates<'s>(&'s mut self, row: Row<'s>, filters: Filters) -> Result<Candidates<'s, T>> {
        let (logits, indices, largest) = if filters.is_greedy() {
            let best = first_largest(row, &mut self.copy).ok_or_else(|| row_error(row))?;
            self.best = (best.logit, best.index);
            (std::slice::from_ref(&self.best.0), std::slice::from_ref(&self.best.1), best.logit)
        } else {
            let k = Some(filters.top_k).filter(|k| (1..row.len()).contains(k));
            buffer::reserve(&mut self.masses, k.unwrap_or(row.len()))?;
            let logits = row.read_whole(&mut self.copy)?;
            let largest = column_maxima(logits, k, &mut self.maxima)?.filter(|largest| largest.is_finite());
            let largest = largest.ok_or_else(|| row_error(row))?;
            checkpoint(logits.len());
            let (logits, indices) = match k {
                Some(k) => self.top_k.select(logits, k, &mut self.maxima)?,
                None => (logits, &[][..]),
            };
            (logits, indices, largest)
        };
        if logits.is_empty() {
            return Err(row.changed());
        }
        buffer::resize(&mut self.masses, logits.len())?;
        buffer::resize(&mut self.sums, logits.len().div_ceil(BLOCK))?;
        let (masses, sums) = (&mut self.masses[..], &mut self.sums[..]);
        let whole = fill_masses(logits, largest, filters.temperature, masses, sums);
        Ok(Candidates { logits, indices, largest, filters, masses, whole, sums })
    }
}

#[cold]
fn row_error(row: Row) -> Error {
    match row.find(|logit| logit.is_nan() || logit == f64::INFINITY) {
        Some((index, logit)) => {
            row.error(format_args!("has {logit} at index {index}; a logit must be finite or -inf"))
        }
        None if row.find(f64::is_finite).is_some() => row.changed(),
        None => row.error("has no token that isn't masked by -inf"),
    }
}

impl<T: Real> Candidates<'_, T> {
    #[inline]
    pub fn token(&self, place: usize) -> usize {
        self.indices.get(place).copied().unwrap_or(place)
    }

    /// The place of the lone draw, which can be taken once. `None` if the logits have changed meanwhile.
    /// Top-p is known to keep the logits above `cut`.
    #[inline]
    pub fn draw(&mut self, random: impl Fn(u64) -> u64, cut: T) -> Option<usize> {
        let (logits, masses, filters) = (self.logits, &*self.masses, self.filters);
        let (mut total, mut last) = (self.whole, Ranked::end());
        // Each round has fewer tokens than the last.
        for round in 0..logits.len() as u64 {
            checkpoint(logits.len());
            let mut target = u128::from(random(round)).wrapping_mul(total) >> 52;
            let mut passes = |mass: u64| target.checked_sub(mass.into()).map(|left| target = left).is_none();
            let block = self.sums.iter().position(|&sum| passes(sum))?;
            let mut earlier = (block * BLOCK..logits.len().min((block + 1) * BLOCK))
                .filter(|&index| last.follows(logits[index], index));
            let index = earlier.find(|&index| passes(mass(masses[index])))?;

            let is_likely = mass(masses[index]) as f64 >= filters.min_p * ONE;
            if is_likely && (filters.top_p == 1.0 || logits[index] > cut) {
                return Some(index);
            }
            last = Ranked { logit: logits[index], index };
            total = block_sums(logits, masses, last, self.sums);
            if total == 0 || is_likely && filters.is_in_nucleus(total, self.whole) {
                return Some(index);
            }
        }
        None
    }
}
