//! Short rows, drawn many at once with one in each lane. Suspect rows fall back to the general paths.

use std::mem::MaybeUninit;

use super::blocks::{BLOCK, PARTIAL_SUMS, SMALL_TOTAL};
use super::job::{Index, Job};
use super::keys;
use crate::Result;
use crate::runtime::array::buffer::Scratch;
use crate::runtime::exec::threads::{ranges, try_share};
use crate::runtime::simd::{Lanes, Real, Simd, Words, dispatch, fold_halves};
use crate::sampling::philox::{Stream, counting};
use crate::sampling::rows::{Group, LANES, Row, TILE, Tile};

/// A tile has no checkpoint, so it must not take long.
const MAX_DRAWS: usize = 1 << 18;

/// Shares a job's rows among the threads. They go one in each lane if that is cheaper than `one_row`.
#[inline]
pub fn draw_rows<T: Real, I: Index, W: Default, const REPLACEMENT: bool>(
    job: &Job,
    out: &mut [MaybeUninit<I>],
    across_cycles: f64,
    one_row_cycles: f64,
    one_row: impl Fn(&mut W, Row, &mut [MaybeUninit<I>]) -> Result<()> + Sync,
) -> Result<()> {
    let &Job { ref input, count, stream, .. } = job;
    // Too few rows leave lanes idle.
    let across_cycles = across_cycles * (LANES as f64 / input.rows() as f64).max(1.0);
    let is_across = input.categories <= BLOCK && count <= MAX_DRAWS && across_cycles < one_row_cycles;
    let (task_rows, cycles) = input.tasks(if is_across { across_cycles } else { one_row_cycles });
    let task_rows = if is_across { task_rows.next_multiple_of(TILE) } else { task_rows };
    let tasks = ranges(input.rows(), task_rows).zip(out.chunks_mut(task_rows.saturating_mul(count)));
    try_share(tasks, cycles, |(state, copy, by_category): &mut (W, Scratch<T>, Scratch<f64>), (rows, out)| {
        if !is_across {
            let first = rows.start;
            return input.each_row(rows, copy, |row| {
                one_row(state, row, &mut out[(row.index - first) * count..][..count])
            });
        }
        let scratch = by_category.take(input.categories * LANES).as_chunks_mut().0;
        let draw = |tile: Tile<T, MaybeUninit<I>>| {
            dispatch!(S => tile.each_group(#[inline(always)] |weights, out| {
                let lanes = AcrossRows { weights, stream, first_row: job.row_number(weights.first_row), count };
                if REPLACEMENT { lanes.invert::<S, I>(scratch, out) } else { lanes.smallest_keys::<S, I>(scratch, out) }
            }))
        };
        input.each_tile(rows, (out, count), copy, draw, |row, out| one_row(state, row, out))
    })
}

struct AcrossRows<'a, T> {
    weights: Group<'a, T>,
    stream: Stream,
    first_row: u64,
    count: usize,
}

impl<T: Real> AcrossRows<'_, T> {
    /// Each lane of `categories` holds a word.
    #[inline(always)]
    fn store<S: Simd, I: Index>(&self, draw: usize, categories: S::F64x16, out: &mut [MaybeUninit<I>]) {
        let mut words = [0.0; LANES];
        categories.store(&mut words);
        for (row, word) in out.chunks_exact_mut(self.count).zip(words) {
            row[draw].write(I::of(word.to_bits() as usize));
        }
    }

    /// Stores the prefixes of the weights times `scale`. Gives the last, the total and the lowest weight.
    #[inline(always)]
    fn sums<S: Simd>(&self, scale: S::F64x16, prefixes: &mut [[f64; LANES]]) -> [S::F64x16; 3] {
        let zero = S::F64x16::zero();
        let (mut prefix, mut lowest) = (zero, zero);
        for (category, stored) in prefixes.iter_mut().enumerate() {
            let weight = self.weights.load::<S>(category);
            (prefix, lowest) = (prefix + weight * scale, lowest.min(weight));
            prefix.store(stored);
        }
        let mut partials = [zero; PARTIAL_SUMS];
        for (mut category, partial) in partials.iter_mut().enumerate() {
            let mut sum = zero;
            while category < prefixes.len() {
                sum = sum + self.weights.load::<S>(category) * scale;
                category += PARTIAL_SUMS;
            }
            *partial = sum;
        }
        [prefix, fold_halves(&mut partials), lowest]
    }

    /// With replacement. Gives a bit for each row that is invalid, or has a target past its last prefix.
    #[inline(always)]
    fn invert<S: Simd, I: Index>(&self, prefixes: &mut [[f64; LANES]], out: &mut [MaybeUninit<I>]) -> u64 {
        let (zero, one, small) = (S::F64x16::zero(), S::F64x16::of(1.0), S::F64x16::of(SMALL_TOTAL));
        let [mut prefix, mut total, lowest] = self.sums::<S>(one, prefixes);
        let (is_small, is_large) = (total.lt(small), total.is_finite().not());
        // Sums of `f32`s never need rescaling.
        if !T::IS_F32 && (is_small | is_large).bits() != 0 {
            let scale = is_small.select(Lanes::of(SMALL_TOTAL.recip()), is_large.select(small, one));
            [prefix, total, _] = self.sums::<S>(scale, prefixes);
        }
        let mut suspects = lowest.lt(zero) | total.le(zero) | total.is_finite().not();

        let (rows, mut uniforms) = (counting::<S::F64x16>(self.first_row), (zero, zero));
        for draw in 0..self.count {
            if draw % 2 == 0 {
                uniforms = self.stream.pair(rows, Lanes::with_bits(draw as u64 / 2));
            }
            let target = total * if draw % 2 == 0 { uniforms.0 } else { uniforms.1 };
            suspects = suspects | prefix.le(target);
            // A mask's bits are the word -1, so this counts down to the complement of the category.
            let mut passed = S::F64x16::with_bits(u64::MAX);
            for prefix in &*prefixes {
                passed = passed.add_words(S::F64x16::load(prefix).le(target));
            }
            self.store::<S, I>(draw, passed.not(), out);
        }
        suspects.bits()
    }

    /// Without replacement. Gives a bit for each row that is invalid or has too few positive weights.
    #[inline(always)]
    fn smallest_keys<S: Simd, I: Index>(&self, keys: &mut [[f64; LANES]], out: &mut [MaybeUninit<I>]) -> u64 {
        let (zero, never) = (S::F64x16::zero(), S::F64x16::of(f64::INFINITY));
        let (rows, mut uniforms, mut suspects) = (counting::<S::F64x16>(self.first_row), (zero, zero), zero);
        for (category, key) in keys.iter_mut().enumerate() {
            if category % 2 == 0 {
                uniforms = self.stream.pair(rows, Lanes::with_bits(category as u64 / 2));
            }
            let (uniform, weight) =
                (if category % 2 == 0 { uniforms.0 } else { uniforms.1 }, self.weights.load::<S>(category));
            suspects = suspects | weight.lt(zero) | weight.is_finite().not();
            zero.lt(weight).select(keys::key(uniform, weight), never).store(key);
        }
        // Categories count from 2^52 here, so that they compare as floats and have their numbers as low bits.
        let (first, mut taken) = (S::F64x16::of((1u64 << 52) as f64), zero);
        for draw in 0..self.count {
            let (mut lowest, mut winner, mut category) = (never, first, first);
            for stored in &mut *keys {
                // Read as floats, keys are positive and normal, so they keep their order.
                let key = category.eq(taken).select(never, Lanes::load(stored));
                key.store(stored);
                (winner, lowest) = (key.lt(lowest).select(category, winner), lowest.min(key));
                category = category.add_words(Lanes::with_bits(1));
            }
            (taken, suspects) = (winner, suspects | lowest.eq(never));
            self.store::<S, I>(draw, winner ^ first, out);
        }
        suspects.bits()
    }
}
