//! Tokens' integer masses, and their sums by block.

use std::ops::Range;

use crate::runtime::array::buffer::Scratch;
use crate::runtime::exec::{threads::ranges, watch::checkpoint};
use crate::runtime::simd::{Bundle, Lanes, Real, Simd, Vector, Words, dispatch};
use crate::sampling::rows::Row;

/// Sums of integers are exact, so this changes no draw.
pub const BLOCK: usize = 256;
/// The most likely token's mass, which `docs/draws.md` fixes.
pub const ONE: f64 = (1u64 << 40) as f64;
const _: () = assert!(BLOCK as f64 * ONE < u64::MAX as f64, "a block's sum fits a word");
/// Adding this rounds a smaller number to a whole one, and leaves it in the low bits.
pub const WHOLE: f64 = (1u64 << 52) as f64;
/// `2^f` on [-1/2, 1/2], highest degree first. Part of the definition, unlike the distances' polynomials.
const EXP2: [f32; 7] = [
    0.000_154_531_63,
    0.001_339_086_3,
    0.009_618_083,
    0.055_503_57,
    0.240_226_5,
    std::f32::consts::LN_2,
    1.0,
];

/// A place in the order of tokens: by falling logit, and then by index.
#[derive(Clone, Copy)]
pub struct Ranked<T> {
    pub logit: T,
    pub index: usize,
}

impl<T: Real> Ranked<T> {
    /// The place that follows every token.
    #[inline]
    pub fn end() -> Self {
        Self { logit: T::neg_infinity(), index: usize::MAX }
    }

    #[inline]
    pub fn follows(&self, logit: T, index: usize) -> bool {
        logit > self.logit || logit == self.logit && index < self.index
    }
}

/// Masses are kept as `f32`s, and rounded when they are used.
#[inline]
pub fn mass(unrounded: f32) -> u64 {
    (f64::from(unrounded) + WHOLE).to_bits().wrapping_sub(WHOLE.to_bits())
}

/// What turns a difference of logits into a power of two.
#[inline]
pub fn rate(temperature: f64) -> f32 {
    ((std::f64::consts::LOG2_E / temperature) as f32).clamp(f32::MIN_POSITIVE, f32::MAX)
}

/// Passes a checkpoint now and then, in a long row.
#[inline(always)]
pub fn pace(block: usize) {
    if block % 1024 == 1023 {
        checkpoint(1024 * BLOCK);
    }
}

/// Gives the total.
pub fn fill_masses<T: Real>(
    logits: &[T],
    largest: T,
    temperature: f64,
    masses: &mut [f32],
    sums: &mut [u64],
) -> u128 {
    let rate = rate(temperature);
    dispatch!(S => {
        let ((blocks, rest), (places, last_places)) = (logits.as_chunks::<BLOCK>(), masses.as_chunks_mut::<BLOCK>());
        for (index, ((logits, masses), sum)) in blocks.iter().zip(places).zip(&mut *sums).enumerate() {
            pace(index);
            *sum = block_masses::<S, T>(logits, largest, rate, masses);
        }
        if !rest.is_empty() {
            let (mut padded, mut masses, len) = ([T::neg_infinity(); BLOCK], [0.0; BLOCK], rest.len().next_multiple_of(64));
            padded[..rest.len()].copy_from_slice(rest);
            sums[blocks.len()] = block_masses::<S, T>(&padded[..len], largest, rate, &mut masses[..len]);
            last_places.copy_from_slice(&masses[..rest.len()]);
        }
    });
    sums.iter().map(|&sum| u128::from(sum)).sum()
}

/// Gives their sum. There is a multiple of 64.
#[inline(always)]
fn block_masses<S: Simd, T: Real>(logits: &[T], largest: T, rate: f32, masses: &mut [f32]) -> u64 {
    for (logits, masses) in logits.as_chunks::<64>().0.iter().zip(masses.as_chunks_mut::<64>().0) {
        let mut diffs = [0.0; 64];
        diffs.iter_mut().zip(logits).for_each(|(diff, &logit)| *diff = (logit - largest).wide() as f32);
        for first in (0..64).step_by(4 * S::F32::LANES) {
            exponential::<Bundle<S::F32, 4>>(Lanes::load(&diffs[first..]), Lanes::splat(rate))
                .store(&mut masses[first..]);
        }
    }
    add_masses::<S>(masses)
}

/// `2^(40 + diff * rate)`, by operations that round alike everywhere.
#[inline(always)]
pub fn exponential<V: Lanes<Scalar = f32>>(diff: V, rate: V) -> V {
    let power = (diff * rate).max(V::of(-64.0));
    let rounder = f64::from(3 << 22);
    let whole = (power + V::of(rounder)) - V::of(rounder);
    let (fraction, mut value) = (power - whole, V::splat(EXP2[0]));
    for coefficient in &EXP2[1..] {
        value = value * fraction + V::splat(*coefficient);
    }
    // The sum has the scale's exponent field in its low bits.
    value * (whole + V::of(rounder + 127.0 + 40.0)).shift_left(23)
}

/// `masses` holds whole groups of sixteen.
#[inline(always)]
fn add_masses<S: Simd>(masses: &[f32]) -> u64 {
    let mut sums = S::F64x16::zero();
    for group in masses.as_chunks::<16>().0 {
        sums = sums.add_words(S::load_sixteen(group) + Lanes::of(WHOLE));
    }
    let mut folded = S::F64::zero();
    for &sums in sums.as_ref() {
        folded = folded.add_words(sums);
    }
    folded.fold(Words::add_words).to_bits().wrapping_sub(WHOLE.to_bits().wrapping_mul(masses.len() as u64))
}

/// Sums only the tokens before `last`, and gives their total.
pub fn block_sums<T: Real>(logits: &[T], masses: &[f32], last: Ranked<T>, sums: &mut [u64]) -> u128 {
    dispatch!(S => {
        let mut kept = [0.0; BLOCK];
        for (block, ((logits, masses), sum)) in logits.chunks(BLOCK).zip(masses.chunks(BLOCK)).zip(&mut *sums).enumerate() {
            pace(block);
            *sum = add_masses::<S>(masses_before(last, block, logits, masses, &mut kept));
        }
    });
    sums.iter().map(|&sum| u128::from(sum)).sum()
}

/// A block's masses, with zeros from `last` on and up to a multiple of sixteen.
#[inline(always)]
pub fn masses_before<'k, T: Real>(
    last: Ranked<T>,
    block: usize,
    logits: &[T],
    masses: &[f32],
    kept: &'k mut [f32; BLOCK],
) -> &'k mut [f32] {
    let ties_ahead = last.index.saturating_sub(block * BLOCK).min(logits.len());
    for ((kept, &mass), &logit) in kept.iter_mut().zip(masses).zip(&logits[..ties_ahead]) {
        *kept = if logit >= last.logit { mass } else { 0.0 };
    }
    for ((kept, &mass), &logit) in
        kept[ties_ahead..].iter_mut().zip(&masses[ties_ahead..]).zip(&logits[ties_ahead..])
    {
        *kept = if logit > last.logit { mass } else { 0.0 };
    }
    let padded = &mut kept[..logits.len().next_multiple_of(16)];
    padded[logits.len()..].fill(0.0);
    padded
}

/// The sum without rounding to integers, which in a very long row would add up to more than a probability's bound.
#[inline(always)]
pub fn unrounded_sum<S: Simd>(masses: &[f32]) -> f64 {
    let (groups, rest) = masses.as_chunks::<16>();
    let mut sums = S::load_sixteen_partial(rest);
    for group in groups {
        sums = sums + S::load_sixteen(group);
    }
    S::sum_sixteen(sums)
}

/// The unrounded mass of a whole row, at temperature 1.
pub fn raw_total<T: Real>(row: Row, largest: T) -> f64 {
    const PART: usize = 4 * BLOCK;
    let (mut masses, mut sums, mut scratch) = ([0.0; PART], [0; PART / BLOCK], Scratch::default());
    let part_total = |part: Range<usize>| {
        checkpoint(part.len());
        let masses = &mut masses[..part.len()];
        fill_masses(row.read(part, &mut scratch), largest, 1.0, masses, &mut sums);
        dispatch!(S => unrounded_sum::<S>(masses))
    };
    ranges(row.len(), PART).map(part_total).sum()
}
