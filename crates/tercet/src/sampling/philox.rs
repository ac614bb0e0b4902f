//! Random numbers that are a function of their position: Philox4x32-10, from Salmon, Moraes, Dror and Shaw,
//! "Parallel random numbers: as easy as 1, 2, 3" (2011).

use crate::runtime::simd::{Baseline, Bundle, Lanes, MAX_LANES, Simd, Vector, Words, dispatch};
use crate::{Error, Result};

// The published constants. Every draw depends on them.
const ROUNDS: u64 = 10;
const MULTIPLIERS: [u64; 2] = [0xd251_1f53, 0xcd9e_8d57];
const KEY_STEPS: [u64; 2] = [0x9e37_79b9, 0xbb67_ae85];
/// [`Stream::fill`] gives a multiple of this many numbers.
pub const BATCH: usize = 2 * MAX_LANES;

/// Keeps the operators' streams apart.
#[derive(Clone, Copy)]
pub enum Purpose {
    WithReplacement = 0,
    WithoutReplacement = 1,
    Logits = 2,
    FurtherTokens = 3,
    Counts = 4,
    Resample = 5,
}

pub fn seed_or_fresh(seed: Option<u64>) -> Result<u64> {
    seed.map_or_else(|| getrandom::u64().map_err(|error| Error::Entropy(error.to_string())), Ok)
}

/// A [`Stream`] in each lane. Lanes hold the bits of `u64`s.
#[derive(Clone, Copy)]
pub struct Streams<W> {
    key: W,
    row_mask: W,
}

impl<W: Words> Streams<W> {
    #[inline(always)]
    pub fn new(seeds: W, steps: W, purpose: Purpose) -> Self {
        let (key, row_mask) = philox(seeds, steps, W::with_bits(purpose as u64));
        Self { key, row_mask }
    }

    /// Numbers `2 * pair` and `2 * pair + 1` of a row.
    #[inline(always)]
    pub fn pair(self, row: W, pair: W) -> (W, W) {
        uniforms(philox(self.key, pair, row ^ self.row_mask))
    }
}

/// For each row, an endless sequence of multiples of 2^-52 in [0, 1).
#[derive(Clone, Copy)]
pub struct Stream {
    key: u64,
    row_mask: u64,
}

impl Stream {
    pub fn new(seed: u64, step: u64, purpose: Purpose) -> Self {
        let word = <Baseline as Simd>::F64::with_bits;
        let Streams { key, row_mask } = Streams::new(word(seed), word(step), purpose);
        Self { key: key.first().to_bits(), row_mask: row_mask.first().to_bits() }
    }

    /// [`Streams::pair`], with this stream in every lane.
    #[inline(always)]
    pub fn pair<W: Words>(self, row: W, pair: W) -> (W, W) {
        uniforms(philox(Shared(self.key), pair, row ^ W::with_bits(self.row_mask)))
    }

    /// A row's number `index`, times 2^52.
    pub fn bits(self, row: u64, index: u64) -> u64 {
        (self.one_pair(row, index / 2)[index as usize % 2] / f64::EPSILON) as u64
    }

    /// [`Self::pair`], without lanes.
    #[inline]
    pub fn one_pair(self, row: u64, pair: u64) -> [f64; 2] {
        let word = <Baseline as Simd>::F64::with_bits;
        let (even, odd) = self.pair(word(row), word(pair));
        [even.first(), odd.first()]
    }

    /// A row's numbers from `first`, which is even. `out` holds whole batches.
    pub fn fill(self, row: u64, first: usize, out: &mut [f64]) {
        debug_assert!(first.is_multiple_of(2) && out.len().is_multiple_of(BATCH));
        dispatch!(S => self.fill_with::<<S as Simd>::F64>(row, first as u64 / 2, out));
    }

    #[inline(always)]
    fn fill_with<V: Vector + Words>(self, row: u64, first_pair: u64, out: &mut [f64]) {
        let mut pairs = counting::<Bundle<V, 2>>(first_pair);
        for out in out.chunks_exact_mut(4 * V::LANES) {
            let (even, odd) = self.pair(Lanes::with_bits(row), pairs);
            for half in 0..2 {
                let (low, high) = even.0[half].interleave(odd.0[half]);
                Bundle([low, high]).store(&mut out[half * 2 * V::LANES..]);
            }
            pairs = pairs.add_words(Lanes::with_bits(2 * V::LANES as u64));
        }
    }
}

/// The words `first`, `first + 1`, and so on.
#[inline(always)]
pub fn counting<W: Words>(first: u64) -> W {
    const OFFSETS: [f64; MAX_LANES] = {
        let (mut offsets, mut lane) = ([0.0; MAX_LANES], 0);
        while lane < MAX_LANES {
            offsets[lane] = f64::from_bits(lane as u64);
            lane += 1;
        }
        offsets
    };
    W::with_bits(first).add_words(W::load(&OFFSETS))
}

#[inline(always)]
fn uniforms<W: Words>((even, odd): (W, W)) -> (W, W) {
    let one = W::of(1.0);
    ((even.shift_right(12) | one) - one, (odd.shift_right(12) | one) - one)
}

trait Key<W>: Copy {
    /// The two words of a round's key, in the lanes' low halves.
    fn at(self, round: u64) -> [W; 2];
}

impl<W: Words> Key<W> for W {
    #[inline(always)]
    fn at(self, round: u64) -> [W; 2] {
        let (low, high) = (W::with_bits(round * KEY_STEPS[0]), W::with_bits(round * KEY_STEPS[1]));
        [self.add_words(low), self.shift_right(32).add_words(high)]
    }
}

/// One key for all lanes, which takes no vector registers between rounds.
#[derive(Clone, Copy)]
struct Shared(u64);

impl<W: Words> Key<W> for Shared {
    #[inline(always)]
    fn at(self, round: u64) -> [W; 2] {
        [
            W::with_bits(self.0.wrapping_add(round * KEY_STEPS[0])),
            W::with_bits((self.0 >> 32) + round * KEY_STEPS[1]),
        ]
    }
}

/// The key, the counter and the result are pairs of 32-bit words, the first of each in the low half.
#[inline(always)]
fn philox<W: Words>(key: impl Key<W>, low: W, high: W) -> (W, W) {
    // Only the low half of each lane counts until the end, so the high half is never cleared.
    let mut words = [low, low.shift_right(32), high, high.shift_right(32)];
    for round in 0..ROUNDS {
        let key = key.at(round);
        let first = words[0].mul_low_halves(W::with_bits(MULTIPLIERS[0]));
        let second = words[2].mul_low_halves(W::with_bits(MULTIPLIERS[1]));
        words = [
            second.shift_right(32) ^ (words[1] ^ key[0]),
            second,
            first.shift_right(32) ^ (words[3] ^ key[1]),
            first,
        ];
    }
    let half = W::with_bits(u32::MAX.into());
    (words[0] & half | words[1].shift_left(32), words[2] & half | words[3].shift_left(32))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn matches_the_published_answer_for_zeros() {
        let Stream { key, row_mask } = Stream::new(0, 0, Purpose::WithReplacement);
        assert_eq!((key, row_mask), (0xe169_c58d_6627_e8d5, 0x9b00_dbd8_bc57_ac4c));
    }
}
