//! Short rows, drawn many at once with one in each lane. Suspect rows fall back to the general paths.

use std::mem::MaybeUninit;
use std::ops::Range;

use super::blocks::{BLOCK, PARTIAL_SUMS, SMALL_TOTAL};
use super::job::{Index, Job};
use super::keys;
use crate::Result;
use crate::runtime::array::buffer::Scratch;
use crate::runtime::exec::threads::{ranges, try_share};
use crate::runtime::simd::{Lanes, Real, Simd, Words, dispatch, fold_halves, set_bits};
use crate::sampling::philox::{Stream, counting};
use crate::sampling::rows::Row;

const LANES: usize = 16;
/// Rows are transposed this many at a time: one for each bit of a mask.
const TILE: usize = u64::BITS as usize;

/// Shares a job's rows among the threads. They go one in each lane if that is cheaper than `one_row`.
#[inline]
pub fn draw_rows<T: Real, I: Index, W: Default, const REPLACEMENT: bool>(
    job: &Job,
    out: &mut [MaybeUninit<I>],
    across_cycles: f64,
    one_row_cycles: f64,
    one_row: impl Fn(&mut W, Row, &mut [MaybeUninit<I>]) -> Result<()> + Sync,
) -> Result<()> {
    // Too few rows leave lanes idle.
    let across_cycles = across_cycles * (LANES as f64 / job.input.rows() as f64).max(1.0);
    let is_across = job.input.categories <= BLOCK && across_cycles < one_row_cycles;
    let (task_rows, cycles) = job.input.tasks(if is_across { across_cycles } else { one_row_cycles });
    let task_rows = if is_across { task_rows.next_multiple_of(TILE) } else { task_rows };
    let tasks = ranges(job.input.rows(), task_rows).zip(out.chunks_mut(task_rows.saturating_mul(job.count)));
    try_share(tasks, cycles, |(state, across): &mut (W, AcrossRows<T>), (rows, out)| {
        let mut one_row = |row, out: &mut _| one_row(state, job.input.row(row), out);
        if is_across {
            across.draw::<I, REPLACEMENT>(job, rows, out, one_row)
        } else {
            rows.zip(out.chunks_exact_mut(job.count)).try_for_each(|(row, out)| one_row(row, out))
        }
    })
}

#[derive(Default)]
struct AcrossRows<T> {
    tile: Scratch<T>,
    by_category: Scratch<f64>,
}

impl<T: Real> AcrossRows<T> {
    /// Draws from `rows`, of one block each. Those that it can't go to `one_row`, in order.
    fn draw<I: Index, const REPLACEMENT: bool>(
        &mut self,
        job: &Job,
        mut rows: Range<usize>,
        mut out: &mut [MaybeUninit<I>],
        mut one_row: impl FnMut(usize, &mut [MaybeUninit<I>]) -> Result<()>,
    ) -> Result<()> {
        while !rows.is_empty() {
            let run = job.input.run(rows.start..rows.end.min(rows.start + TILE));
            let (done, rest) = out.split_at_mut(run.rows() * job.count);
            let stride = run.rows().next_multiple_of(LANES);
            let tile = self.tile.take(run.columns() * stride);
            run.transposed().copy_to(tile, stride);
            let scratch = self.by_category.take(run.columns() * LANES).as_chunks_mut().0;
            let mut fallback = 0;
            dispatch!(S => {
                for (group, out) in done.chunks_mut(LANES * job.count).enumerate() {
                    let first_row = job.row_number(rows.start + group * LANES);
                    let lanes = Group { weights: &tile[group * LANES..], stride, stream: job.stream, first_row, count: job.count };
                    let suspects = if REPLACEMENT { lanes.invert::<S, I>(scratch, out) } else { lanes.smallest_keys::<S, I>(scratch, out) };
                    fallback |= suspects << (group * LANES);
                }
            });
            for row in set_bits(fallback & u64::MAX >> (TILE - run.rows())) {
                one_row(rows.start + row, &mut done[row * job.count..][..job.count])?;
            }
            (rows.start, out) = (rows.start + run.rows(), rest);
        }
        Ok(())
    }
}

struct Group<'a, T> {
    /// Each category has a weight for each lane, `stride` after the last category's.
    weights: &'a [T],
    stride: usize,
    stream: Stream,
    first_row: u64,
    count: usize,
}

impl<T: Real> Group<'_, T> {
    #[inline(always)]
    fn weight<S: Simd>(&self, category: usize) -> S::F64x16 {
        S::load_sixteen(&self.weights[category * self.stride..])
    }

    /// Each lane of `categories` holds a word.
    #[inline(always)]
    fn store<S: Simd, I: Index>(&self, draw: usize, categories: S::F64x16, out: &mut [MaybeUninit<I>]) {
        let mut words = [0.0; LANES];
        categories.store(&mut words);
        for (row, word) in out.chunks_exact_mut(self.count).zip(words) {
            row[draw].write(I::of(word.to_bits() as usize));
        }
    }

    /// With replacement. Gives a bit for each row that is invalid, needs rescaling, or has a target past its
    /// last prefix.
    #[inline(always)]
    fn invert<S: Simd, I: Index>(&self, prefixes: &mut [[f64; LANES]], out: &mut [MaybeUninit<I>]) -> u64 {
        let zero = S::F64x16::zero();
        let (mut prefix, mut lowest) = (zero, zero);
        for (category, stored) in prefixes.iter_mut().enumerate() {
            let weight = self.weight::<S>(category);
            (prefix, lowest) = (prefix + weight, lowest.min(weight));
            prefix.store(stored);
        }
        let mut partials = [zero; PARTIAL_SUMS];
        for (mut category, partial) in partials.iter_mut().enumerate() {
            let mut sum = zero;
            while category < prefixes.len() {
                sum = sum + self.weight::<S>(category);
                category += PARTIAL_SUMS;
            }
            *partial = sum;
        }
        let total = fold_halves(&mut partials);
        let mut suspects = lowest.lt(zero) | total.lt(Lanes::of(SMALL_TOTAL)) | total.is_finite().not();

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
                (if category % 2 == 0 { uniforms.0 } else { uniforms.1 }, self.weight::<S>(category));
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
