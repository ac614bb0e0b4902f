//! Where top-p cuts the order of tokens, without a sort: a quickselect by mass.
//!
//! A *band* of logits holds the cut. Each step sums the masses above a pivot, and keeps one side.

use super::masses::{BLOCK, Ranked, fill_masses, mass};
use super::token::Candidates;
use crate::runtime::array::buffer::{self, Scratch};
use crate::runtime::exec::{threads::ranges, watch::checkpoint};
use crate::runtime::simd::{Lanes, MAX_LANES, Real, Vector, dispatch};
use crate::sampling::tuning::survivors::SAMPLE;

/// The logits that are filtered at a time.
const PART: usize = 8 * BLOCK;

/// What top-p keeps.
#[derive(Clone, Copy)]
pub struct Nucleus<T> {
    /// The last logit, and how many of the tokens that have it. If none, there is no cut.
    pub logit: T,
    ties: usize,
    pub mass: u128,
}

#[derive(Default)]
pub struct Band<T> {
    logits: Vec<T>,
    part: Scratch<T>,
    masses: Scratch<f32>,
}

impl<T: Real> Candidates<'_, T> {
    /// The first place in the order that top-p leaves out. `None` if the logits have changed meanwhile.
    pub fn after(&self, Nucleus { logit, mut ties, .. }: Nucleus<T>) -> Option<Ranked<T>> {
        if ties == 0 {
            return Some(Ranked::end());
        }
        for (start, logits) in (0..).step_by(BLOCK).zip(self.logits.chunks(BLOCK)) {
            checkpoint(logits.len());
            let count =
                dispatch!(logits.iter().map(|&other| u32::from(other == logit)).sum::<u32>()) as usize;
            if count >= ties {
                let (last, _) =
                    logits.iter().enumerate().filter(|&(_, &other)| other == logit).nth(ties - 1)?;
                return Some(Ranked { logit, index: start + last + 1 });
            }
            ties -= count;
        }
        None
    }

    /// `None` if the logits have changed meanwhile.
    pub fn nucleus(&self, band: &mut Band<T>) -> Option<Nucleus<T>> {
        if self.filters.top_p == 1.0 {
            return Some(Nucleus { logit: T::neg_infinity(), ties: 0, mass: self.whole });
        }
        let is_open = |before: u128| self.filters.is_in_nucleus(before, self.whole);
        // A nucleus is mostly small, so pivots are high until one proves too high.
        let (mut before, mut pivot_rank, mut row) = (0, SAMPLE / 12, Some(self.logits));
        loop {
            let logits = row.unwrap_or(&band.logits);
            let (mut sample, mut masses) = ([T::zero(); SAMPLE], [0.0; SAMPLE]);
            let sample = sorted_sample(logits, &mut sample);
            self.total(sample, &mut masses);
            if logits.len() <= SAMPLE {
                let last = masses[..sample.len()].iter().position(|&own| {
                    before += u128::from(mass(own));
                    !is_open(before)
                })?;
                let ties = 1 + sample[..last].iter().filter(|&&other| other == sample[last]).count();
                return Some(Nucleus { logit: sample[last], ties, mass: before });
            }

            let (pivot, pivot_mass) = (sample[pivot_rank], u128::from(mass(masses[pivot_rank])));
            let (mut above, mut ties, masses) = (0, 0, band.masses.take(PART));
            if row.is_some() {
                // The row stays as it is, so the likely side can be kept at once.
                ties = keep_side(row, &mut band.logits, pivot, true, &mut band.part);
                above = band.logits.chunks(PART).map(|part| self.total(part, masses)).sum();
            } else {
                for part in band.logits.chunks(PART) {
                    let (side, own_ties) = one_side(part, pivot, true, &mut band.part);
                    (above, ties) = (above + self.total(side, masses), ties + own_ties);
                }
            }
            let after = |ties: usize| before + above + ties as u128 * pivot_mass;
            if is_open(after(ties)) {
                (before, pivot_rank) = (after(ties), SAMPLE / 2);
                keep_side(row, &mut band.logits, pivot, false, &mut band.part);
            } else if is_open(after(0)) {
                let mut too_few = 0;
                while ties - too_few > 1 {
                    let middle = too_few.midpoint(ties);
                    *(if is_open(after(middle)) { &mut too_few } else { &mut ties }) = middle;
                }
                return Some(Nucleus { logit: pivot, ties, mass: after(ties) });
            } else if row.is_none() {
                keep_side(None, &mut band.logits, pivot, true, &mut band.part);
            }
            row = None;
        }
    }

    /// Of up to [`PART`] logits. Their masses are left in `masses`.
    fn total(&self, logits: &[T], masses: &mut [f32]) -> u128 {
        checkpoint(logits.len());
        let (masses, sums) = (&mut masses[..logits.len()], &mut [0; PART / BLOCK]);
        fill_masses(logits, self.largest, self.filters.temperature, masses, sums)
    }
}

/// Leaves in `band` one side of the `row`, or else of itself. Gives how many logits equal the pivot.
fn keep_side<T: Real>(
    row: Option<&[T]>,
    band: &mut Vec<T>,
    pivot: T,
    is_above: bool,
    scratch: &mut Scratch<T>,
) -> usize {
    let (len, mut kept, mut ties) = (row.unwrap_or(band).len(), 0, 0);
    if row.is_some() {
        band.clear();
    }
    for part in ranges(len, PART) {
        checkpoint(part.len());
        let (side, own_ties) = one_side(&row.unwrap_or(band)[part], pivot, is_above, scratch);
        if row.is_some() {
            buffer::grow(band, side.len());
            band.extend_from_slice(side);
        } else {
            band[kept..][..side.len()].copy_from_slice(side);
        }
        (kept, ties) = (kept + side.len(), ties + own_ties);
    }
    band.truncate(kept);
    ties
}

/// All of a few logits, or some that no period in them favours, from the largest down.
fn sorted_sample<'s, T: Real>(logits: &[T], sample: &'s mut [T; SAMPLE]) -> &'s [T] {
    const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
    let sample = &mut sample[..logits.len().min(SAMPLE)];
    for (number, logit) in sample.iter_mut().enumerate() {
        let spread = (u128::from((number as u64).wrapping_mul(GOLDEN_RATIO)) * logits.len() as u128) >> 64;
        *logit = logits[if logits.len() <= SAMPLE { number } else { spread as usize }];
    }
    sample.sort_unstable_by(|a, b| b.wide().total_cmp(&a.wide()));
    sample
}

/// The logits above or below `pivot`, and how many equal it.
fn one_side<'o, T: Real>(
    logits: &[T],
    pivot: T,
    is_above: bool,
    scratch: &'o mut Scratch<T>,
) -> (&'o [T], usize) {
    let (mut len, mut ties, out) = (0, 0, scratch.take(PART + MAX_LANES));
    dispatch!(S => {
        let (vectors, pivots) = (logits.chunks_exact(<T::Vector<S>>::LANES), <T::Vector<S>>::splat(pivot));
        let rest = vectors.remainder();
        // Copies, which the compiler can keep in registers.
        let (mut own_len, mut own_ties, is_above) = (0, 0, is_above);
        for vector in vectors {
            let vector = <T::Vector<S>>::load(vector);
            let bits = if is_above { pivots.lt(vector).bits() } else { vector.lt(pivots).bits() };
            vector.compress(bits).store(&mut out[own_len..]);
            own_len += bits.count_ones() as usize;
            own_ties += vector.eq(pivots).bits().count_ones() as usize;
        }
        for &logit in rest {
            out[own_len] = logit;
            own_len += usize::from(if is_above { logit > pivot } else { logit < pivot });
            own_ties += usize::from(logit == pivot);
        }
        (len, ties) = (own_len, own_ties);
    });
    (&out[..len], ties)
}
