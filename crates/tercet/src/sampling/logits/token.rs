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
    masses: Vec<f32>,
    sums: Vec<u64>,
}

impl<T: Real> TokenSampler<T> {
    /// `random` gives 52 bits for each round.
    pub fn draw(&mut self, row: Row, filters: Filters, random: impl Fn(u64) -> u64) -> Result<usize> {
        if filters.temperature == 0.0 || filters.top_k == 1 {
            return first_largest(row, &mut self.copy).ok_or_else(|| row_error(row));
        }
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
        let token = if logits.len() == 1 {
            0
        } else {
            buffer::resize(&mut self.masses, logits.len())?;
            buffer::resize(&mut self.sums, logits.len().div_ceil(BLOCK))?;
            draw_token(logits, largest, filters, random, &mut self.masses, &mut self.sums)
                .ok_or_else(|| row.changed())?
        };
        Ok(indices.get(token).copied().unwrap_or(token))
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

/// `None` if the logits have changed meanwhile.
fn draw_token<T: Real>(
    logits: &[T],
    largest: T,
    filters: Filters,
    random: impl Fn(u64) -> u64,
    masses: &mut [f32],
    sums: &mut [u64],
) -> Option<usize> {
    let whole = fill_masses(logits, largest, filters.temperature, masses, sums);
    let (mut total, mut last) = (whole, Ranked { logit: T::neg_infinity(), index: usize::MAX });
    // Each round has fewer tokens than the last.
    for round in 0..logits.len() as u64 {
        checkpoint(logits.len());
        let mut target = u128::from(random(round)).wrapping_mul(total) >> 52;
        let mut passes = |mass: u64| target.checked_sub(mass.into()).map(|left| target = left).is_none();
        let block = sums.iter().position(|&sum| passes(sum))?;
        let mut earlier = (block * BLOCK..logits.len().min((block + 1) * BLOCK))
            .filter(|&index| last.follows(logits[index], index));
        let index = earlier.find(|&index| passes(mass(masses[index])))?;

        let is_likely = mass(masses[index]) as f64 >= filters.min_p * ONE;
        if is_likely && filters.top_p == 1.0 {
            return Some(index);
        }
        last = Ranked { logit: logits[index], index };
        total = block_sums(logits, masses, last, sums);
        if total == 0 || is_likely && (total as f64) < filters.top_p * whole as f64 {
            return Some(index);
        }
    }
    None
}
