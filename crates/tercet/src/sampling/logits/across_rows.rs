//! The tokens of short rows, drawn many at once with one row in each lane. The rounds are those of
//! [`token`](super::token), in `f64`, which holds a short row's masses and their sums exactly.

use std::mem::MaybeUninit;

use super::masses::{ONE, WHOLE, exponential, rate};
use super::options::SampleLogits;
use crate::runtime::array::buffer::Scratch;
use crate::runtime::simd::{Lanes, Real, Simd, Words, dispatch};
use crate::sampling::per_row::{PerRow, Values};
use crate::sampling::philox::{Purpose, Streams};
use crate::sampling::rows::{Group, LANES};
use crate::sampling::tuning::{MAX_ACTIONS, MAX_TOP_K_WORK};

const _: () = assert!(MAX_ACTIONS as f64 * ONE < WHOLE, "sums of masses are exact");

#[derive(Default)]
pub struct AcrossRows {
    masses: Scratch<f32>,
}

impl AcrossRows {
    /// Writes a token for each row. Gives a bit for each that is invalid, or that this way can't decide.
    pub fn draw<T: Real>(
        &mut self,
        logits: Group<T>,
        tokens: usize,
        options: &SampleLogits,
        seed: PerRow<u64>,
        out: &mut [MaybeUninit<usize>],
    ) -> u64 {
        let masses = self.masses.take(tokens * LANES).as_chunks_mut().0;
        let rows = Rows { logits, len: out.len(), masses };
        dispatch!(S => rows.draw::<S>(options, seed, out))
    }
}

/// A token in each lane.
#[derive(Clone, Copy)]
struct Ranked<V> {
    logit: V,
    index: V,
}

impl<V: Lanes> Ranked<V> {
    #[inline(always)]
    fn precedes(self, other: Self) -> V {
        other.logit.lt(self.logit) | other.logit.eq(self.logit) & self.index.lt(other.index)
    }

    #[inline(always)]
    fn select(mask: V, if_set: Self, if_clear: Self) -> Self {
        Self {
            logit: mask.select(if_set.logit, if_clear.logit),
            index: mask.select(if_set.index, if_clear.index),
        }
    }
}

struct Rows<'a, T> {
    logits: Group<'a, T>,
    len: usize,
    /// Each token's, unrounded.
    masses: &'a mut [[f32; LANES]],
}

impl<T: Real> Rows<'_, T> {
    #[inline(always)]
    fn draw<S: Simd>(
        mut self,
        options: &SampleLogits,
        seed: PerRow<u64>,
        out: &mut [MaybeUninit<usize>],
    ) -> u64 {
        let (zero, one, tokens) = (S::F64x16::zero(), S::F64x16::of(1.0), self.masses.len());
        let mut suspects = self.fill_masses::<S>(self.lanes(options.temperature, rate));
        let k = S::F64x16::load(&self.lanes(options.top_k, |k| if k < tokens { k as f64 } else { 0.0 }));
        let k = S::F64x16::load(&self.lanes(options.temperature, |t| t)).eq(zero).select(one, k);
        suspects = suspects | S::F64x16::of((MAX_TOP_K_WORK / tokens) as f64).lt(k);
        let top_p = S::F64x16::load(&self.lanes(options.top_p, |p| p));
        let min_mass = S::F64x16::load(&self.lanes(options.min_p, |p| p * ONE));

        let seeds = S::F64x16::load(&self.lanes(seed, f64::from_bits));
        let streams =
            Streams::new(seeds, Lanes::load(&self.lanes(options.step, f64::from_bits)), Purpose::Logits);
        let mut numbers = [0.0; LANES];
        for (row, number) in (self.logits.first_row..).zip(&mut numbers) {
            *number = f64::from_bits(options.row_number(seed, row));
        }

        let mut last = self.after_top::<S>(suspects.select(zero, k));
        let whole = self.mass_before::<S>(last);
        let (mut total, mut drawn, mut is_open, mut uniforms) = (whole, zero, suspects.not(), (zero, zero));
        for round in 0.. {
            if round % 2 == 0 {
                uniforms = streams.pair(Lanes::load(&numbers), Lanes::with_bits(round / 2));
            }
            let uniform = if round % 2 == 0 { uniforms.0 } else { uniforms.1 };
            let (token, mass, is_tied) = self.invert::<S>(last, uniform * total);
            (drawn, suspects) = (is_open.select(token.index, drawn), suspects | is_open & is_tied);
            let is_likely = min_mass.le(mass);
            is_open = is_open & (is_tied | is_likely & top_p.eq(one)).not();
            if is_open.bits() == 0 {
                break;
            }
            (last, total) = (token, self.mass_before::<S>(token));
            is_open = is_open & (total.eq(zero) | is_likely & total.lt(top_p * whole)).not();
            if is_open.bits() == 0 {
                break;
            }
        }
        // Adding 2^52 leaves a whole number in the low bits.
        (drawn + Lanes::of(WHOLE))
            .add_words(Lanes::with_bits(WHOLE.to_bits().wrapping_neg()))
            .store(&mut numbers);
        for (out, word) in out.iter_mut().zip(numbers) {
            out.write(word.to_bits() as usize);
        }
        suspects.bits()
    }

    /// An option's value for each row. Lanes past the last repeat it.
    #[inline(always)]
    fn lanes<A: Copy + std::fmt::Debug, B: Copy>(
        &self,
        option: PerRow<A>,
        convert: impl Fn(A) -> B,
    ) -> [B; LANES] {
        match option.0 {
            Values::All(value) => [convert(value); LANES],
            _ => std::array::from_fn(|lane| {
                convert(option.get(self.logits.first_row + lane.min(self.len - 1)))
            }),
        }
    }

    #[inline(always)]
    fn token<S: Simd>(&self, index: usize) -> Ranked<S::F64x16> {
        Ranked { logit: self.logits.load::<S>(index), index: Lanes::of(index as i32 as f64) }
    }

    /// Gives a mask of the invalid rows.
    #[inline(always)]
    fn fill_masses<S: Simd>(&mut self, rates: [f32; LANES]) -> S::F64x16 {
        let (mut largest, mut has_nan) = (S::F64x16::of(f64::NEG_INFINITY), S::F64x16::zero());
        for token in 0..self.masses.len() {
            let logit = self.logits.load::<S>(token);
            (largest, has_nan) = (largest.max(logit), has_nan | logit.is_nan());
        }
        for (token, masses) in self.masses.iter_mut().enumerate() {
            let mut diffs = [0.0; LANES];
            (self.logits.load::<S>(token) - largest).store(&mut diffs);
            masses.iter_mut().zip(diffs).for_each(|(mass, diff)| *mass = diff as f32);
            for (masses, rates) in
                masses.chunks_exact_mut(S::F32::LANES).zip(rates.chunks_exact(S::F32::LANES))
            {
                exponential::<S::F32>(Lanes::load(masses), Lanes::load(rates)).store(masses);
            }
        }
        has_nan | largest.is_finite().not()
    }

    /// The place in the order that follows the first `k` tokens, or all of them where `k` is 0.
    #[inline(always)]
    fn after_top<S: Simd>(&self, mut k: S::F64x16) -> Ranked<S::F64x16> {
        let (zero, one, infinity) = (S::F64x16::zero(), S::F64x16::of(1.0), S::F64x16::of(f64::INFINITY));
        let end = Ranked { logit: zero - infinity, index: infinity };
        let mut last = Ranked::select(k.eq(zero), end, Ranked { logit: infinity, index: zero });
        while zero.lt(k).bits() != 0 {
            let mut next = end;
            for token in 0..self.masses.len() {
                let token = self.token::<S>(token);
                next = Ranked::select(last.precedes(token) & next.logit.lt(token.logit), token, next);
            }
            (last, k) = (Ranked::select(zero.lt(k), next, last), k - one);
        }
        Ranked { index: last.index + one, ..last }
    }

    /// A token's mass, or 0 unless it precedes `last`.
    #[inline(always)]
    fn mass<S: Simd>(&self, token: usize, last: Ranked<S::F64x16>) -> S::F64x16 {
        let rounded = (S::load_sixteen(&self.masses[token]) + Lanes::of(WHOLE)) - Lanes::of(WHOLE);
        rounded & self.token::<S>(token).precedes(last)
    }

    #[inline(always)]
    fn mass_before<S: Simd>(&self, last: Ranked<S::F64x16>) -> S::F64x16 {
        let mut total = S::F64x16::zero();
        for token in 0..self.masses.len() {
            total = total + self.mass::<S>(token, last);
        }
        total
    }

    /// The token before `last` whose prefix first passes `target`, and its mass. The target is rounded, which can
    /// matter only where it equals a prefix: the third result marks those rows.
    #[inline(always)]
    fn invert<S: Simd>(
        &self,
        last: Ranked<S::F64x16>,
        target: S::F64x16,
    ) -> (Ranked<S::F64x16>, S::F64x16, S::F64x16) {
        let zero = S::F64x16::zero();
        let (mut found, mut found_mass, mut prefix, mut is_tied) = (last, zero, zero, zero);
        for token in 0..self.masses.len() {
            let (is_reached, mass) = (prefix.le(target), self.mass::<S>(token, last));
            (found, found_mass) = (
                Ranked::select(is_reached, self.token::<S>(token), found),
                is_reached.select(mass, found_mass),
            );
            prefix = prefix + mass;
            is_tied = is_tied | prefix.eq(target);
        }
        (found, found_mass, is_tied)
    }
}
