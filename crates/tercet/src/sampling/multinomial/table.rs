//! Many draws from one row: every category's threshold, and a guide table to find them by (Chen and Asau,
//! 1974). It picks what [`Blocks::invert`] picks.

use std::mem::MaybeUninit;

use super::blocks::{BLOCK, Blocks};
use super::job::Index;
use crate::Result;
use crate::runtime::array::buffer::{self, Scratch};
use crate::runtime::exec::threads::{ranges, share};
use crate::runtime::exec::watch::paced;
use crate::runtime::simd::{Baseline, Lanes, MAX_LANES, Real, Simd, cold_path, dispatch, prefetch};
use crate::sampling::philox::{BATCH, Stream};
use crate::sampling::tuning::table::{DRAW_CYCLES, FINE, GROUP, MAX_CACHED, TASK};
use crate::sampling::{rows::Row, tuning::TASK_BLOCKS};

const _: () = assert!(GROUP.is_multiple_of(BATCH) && TASK.is_multiple_of(2), "as `Stream::fill` needs");

#[derive(Default)]
pub struct Table {
    /// A draw is the first category whose threshold is above its target. Padded with infinities.
    thresholds: Vec<f64>,
    /// For each bucket of targets, the number of thresholds in lower buckets.
    guide: Vec<usize>,
    buckets_per_mass: f64,
    total: f64,
}

impl Table {
    /// `draws` is how many to expect.
    pub fn build<T: Real>(&mut self, row: Row, blocks: &Blocks, draws: usize) -> Result<()> {
        let len = row.len();
        let buckets =
            if FINE * len <= (draws / 2).min(2 * MAX_CACHED) { FINE * len } else { len.div_ceil(2) };
        buffer::resize(&mut self.thresholds, len + MAX_LANES)?;
        buffer::resize(&mut self.guide, buckets + 3)?;
        (self.total, self.buckets_per_mass) = (blocks.total(), buckets as f64 / blocks.total());

        let (thresholds, padding) = self.thresholds.split_at_mut(len);
        padding.fill(f64::INFINITY);
        let tasks = thresholds.chunks_mut(TASK_BLOCKS * BLOCK).zip(ranges(len, TASK_BLOCKS * BLOCK));
        share(tasks, 3.0 * len as f64, |tasks| {
            let mut scratch = Scratch::<T>::default();
            for (thresholds, part) in tasks {
                let weights = (part.start / BLOCK..).zip(row.read(part, &mut scratch).chunks(BLOCK));
                for (thresholds, (block, weights)) in thresholds.chunks_mut(BLOCK).zip(weights) {
                    blocks.fill_thresholds(block, weights, thresholds);
                }
            }
        });

        let (thresholds, buckets_per_mass) = (&*thresholds, self.buckets_per_mass);
        share(self.guide.chunks_mut(TASK).enumerate(), 3.0 * len as f64, |tasks| {
            for (task, guide) in tasks {
                fill_guide(guide, task * TASK, thresholds, buckets_per_mass);
            }
        });
        Ok(())
    }

    /// The draws of row number `row`.
    pub fn draw<I: Index>(&self, stream: Stream, row: u64, out: &mut [MaybeUninit<I>]) {
        let cycles = DRAW_CYCLES * out.len() as f64;
        share(out.chunks_mut(TASK).enumerate(), cycles, |tasks| {
            let (mut uniforms, mut buckets) = ([0.0; GROUP], [0; GROUP]);
            for (task, out) in tasks {
                for (group, out) in out.chunks_mut(GROUP).enumerate() {
                    let padded = out.len().next_multiple_of(BATCH);
                    stream.fill(row, task * TASK + group * GROUP, &mut uniforms[..padded]);
                    let (uniforms, buckets) = (&mut uniforms[..out.len()], &mut buckets[..out.len()]);
                    if self.guide.len() > 2 * self.thresholds.len() {
                        dispatch!(self.invert::<<Baseline as Simd>::F64, I>(uniforms, buckets, out));
                    } else {
                        dispatch!(S => self.invert::<<S as Simd>::F64, I>(uniforms, buckets, out));
                    }
                }
            }
        });
    }

    #[inline(always)]
    fn invert<V: Lanes<Scalar = f64>, I: Index>(
        &self,
        targets: &mut [f64],
        places: &mut [usize],
        out: &mut [MaybeUninit<I>],
    ) {
        let (thresholds, guide) = (self.thresholds.as_slice(), self.guide.as_slice());

        for (target, place) in targets.iter_mut().zip(&mut *places) {
            *target *= self.total;
            *place = bucket(*target, self.buckets_per_mass);
        }

        if thresholds.len() > MAX_CACHED {
            places.iter().for_each(|&bucket| prefetch(guide.as_ptr().wrapping_add(bucket)));
            for first in places.iter().map(|&bucket| thresholds.as_ptr().wrapping_add(guide[bucket])) {
                prefetch(first);
                prefetch(first.wrapping_add(V::LANES - 1));
            }
        }
        for ((out, &target), &bucket) in out.iter_mut().zip(&*targets).zip(&*places) {
            let first = guide[bucket];
            // SAFETY: the guide counts categories, and a vector's padding follows the last of them.
            let passed = unsafe { V::read(thresholds.as_ptr().add(first)) }.le(V::splat(target)).bits();
            let mut steps = (!passed).trailing_zeros() as usize;
            if steps == V::LANES {
                cold_path();
                steps =
                    thresholds[first..guide[bucket + 1]].partition_point(|&threshold| threshold <= target);
            }
            out.write(I::of(first + steps));
        }
    }
}

/// Never falls as `mass` grows, and is at most one more than the number of buckets.
#[inline(always)]
fn bucket(mass: f64, buckets_per_mass: f64) -> usize {
    // Adding 2^52 leaves the nearest whole number in the low bits; a cast would not vectorise.
    const WHOLE: f64 = (1u64 << 52) as f64;
    ((mass * buckets_per_mass + WHOLE).to_bits() - WHOLE.to_bits()) as usize
}

/// Fills the part of the guide that starts at bucket `first`.
fn fill_guide(guide: &mut [usize], first: usize, thresholds: &[f64], buckets_per_mass: f64) {
    let below = |limit: usize| thresholds.partition_point(|&mass| bucket(mass, buckets_per_mass) < limit);
    let (start, end) = (below(first), below(first + guide.len() - 1));
    guide.fill(0);
    for part in paced(end - start) {
        for (count, &mass) in (start + part.start + 1..).zip(&thresholds[start..][part]) {
            guide[bucket(mass, buckets_per_mass) + 1 - first] = count;
        }
    }
    let mut count = start;
    for entry in guide {
        count = count.max(*entry);
        *entry = count;
    }
}
