//! Draws with replacement, as `docs/draws.md` defines them: the inverse of a cumulative sum in two levels.
//! A few draws need only the upper level, which takes one pass over the weights.

use std::sync::atomic::{AtomicBool, Ordering};

use crate::Result;
use crate::runtime::array::buffer::{self, Scratch};
use crate::runtime::exec::threads::{ranges, share};
use crate::runtime::simd::{Lanes, Real, Simd, Vector, dispatch};
use crate::sampling::{rows::Row, tuning::TASK_BLOCKS};

/// The categories in a block, and the interleaved sums that make its mass.
pub const BLOCK: usize = 256;
pub const PARTIAL_SUMS: usize = 16;
const _: () = assert!(BLOCK == 256 && PARTIAL_SUMS == 16, "docs/draws.md fixes them");
/// A total below this, or one that overflows, is taken again at another scale.
pub const SMALL_TOTAL: f64 = f64::from_bits((1023 - 512) << 52);
/// That of the smallest subnormal, rescaled.
const LEAST_TOTAL: f64 = f64::from_bits(1) / SMALL_TOTAL;

#[derive(Default)]
pub struct Blocks {
    /// The mass before each block, and then the total.
    pub starts: Vec<f64>,
    /// The power of two that multiplies each weight.
    pub scale: f64,
}

impl Blocks {
    /// Sums `row`, and checks it.
    pub fn accumulate<T: Real>(&mut self, row: Row) -> Result<()> {
        buffer::resize(&mut self.starts, row.len().div_ceil(BLOCK) + 1)?;
        let mut has_negative = self.sum::<T>(row, 1.0);
        if !has_negative && self.total() > 0.0 && !(SMALL_TOTAL..f64::INFINITY).contains(&self.total()) {
            let scale = if self.total() < SMALL_TOTAL { SMALL_TOTAL.recip() } else { SMALL_TOTAL };
            has_negative = self.sum::<T>(row, scale);
        }
        if has_negative || !(LEAST_TOTAL..f64::INFINITY).contains(&self.total()) {
            row.check_weights()?;
            return Err(row.changed());
        }
        Ok(())
    }

    /// Like [`Self::accumulate`], given the row's [`block_masses`], or NaN where a block has a negative weight.
    pub fn accumulate_masses<T: Real>(&mut self, row: Row, masses: impl Iterator<Item = f64>) -> Result<()> {
        buffer::resize(&mut self.starts, row.len().div_ceil(BLOCK) + 1)?;
        self.starts[1..].iter_mut().zip(masses).for_each(|(start, mass)| *start = mass);
        let is_plain = !self.add_up(1.0) && (SMALL_TOTAL..f64::INFINITY).contains(&self.total());
        if is_plain { Ok(()) } else { self.accumulate::<T>(row) }
    }

    #[inline]
    pub fn total(&self) -> f64 {
        self.starts[self.starts.len() - 1]
    }

    /// Tells whether a weight is negative.
    fn sum<T: Real>(&mut self, row: Row, scale: f64) -> bool {
        let has_negative = AtomicBool::new(false);
        let tasks = self.starts[1..].chunks_mut(TASK_BLOCKS).zip(ranges(row.len(), TASK_BLOCKS * BLOCK));
        share(tasks, 0.5 * row.len() as f64, |tasks| {
            let mut scratch = Scratch::<T>::default();
            for (masses, part) in tasks {
                let weights = row.read(part, &mut scratch);
                if dispatch!(S => block_masses::<S, T>(weights, scale, masses)) {
                    has_negative.store(true, Ordering::Relaxed);
                }
            }
        });
        self.add_up(scale) | has_negative.into_inner()
    }

    /// Turns masses into starts. Tells whether a mass is negative, so that starts that pass never fall.
    fn add_up(&mut self, scale: f64) -> bool {
        let (mut total, mut has_negative) = (0.0, false);
        for start in &mut self.starts[1..] {
            (total, has_negative) = (total + *start, has_negative | (*start < 0.0));
            *start = total;
        }
        self.scale = scale;
        has_negative
    }

    /// The category that `uniform` picks.
    pub fn invert<T: Real>(&self, row: Row, uniform: f64, scratch: &mut Scratch<T>) -> usize {
        let target = uniform * self.total();
        let block = self.starts[1..self.starts.len() - 1].partition_point(|&start| start <= target);
        let (first, start) = (block * BLOCK, self.starts[block]);
        let weights = row.read(first..row.len().min(first + BLOCK), scratch);
        if weights.len() > PARTIAL_SUMS
            && let Some(offset) = dispatch!(S => self.find_unambiguous::<S, T>(weights, target - start))
        {
            return first + offset;
        }
        // Prefixes never fall, so counting finds the first that passes, without a branch.
        let (mut prefix, mut passed) = (0.0, 0);
        for weight in weights {
            prefix += weight.wide() * self.scale;
            passed += usize::from(start + prefix <= target);
        }
        first + if passed < weights.len() { passed } else { self.last_positive(weights) }
    }

    /// Where a block's prefix passes `rest`, unless the order of additions might decide that.
    #[inline(always)]
    fn find_unambiguous<S: Simd, T: Real>(&self, weights: &[T], mut rest: f64) -> Option<usize> {
        // Several times what all the roundings in a block can come to.
        let (margin, mut first) = (self.total() * 8.0 * BLOCK as f64 * f64::EPSILON, 0);
        for group in weights.as_chunks::<16>().0 {
            let mass = S::sum_sixteen(S::load_sixteen(group) * Lanes::splat(self.scale));
            if mass > rest {
                break;
            }
            (rest, first) = (rest - mass, first + 16);
        }
        let (mut passed, mut is_certain) = (0, rest > margin);
        for weight in weights[first..].iter().take(16) {
            rest -= weight.wide() * self.scale;
            (passed, is_certain) = (passed + usize::from(rest > 0.0), is_certain & (rest.abs() > margin));
        }
        (is_certain && rest < 0.0).then_some(first + passed)
    }

    /// The cumulative sum after each of a block's weights. They never fall, even if another thread writes to the
    /// row, and the last is the next block's start.
    #[inline]
    pub fn fill_thresholds<T: Real>(&self, block: usize, weights: &[T], thresholds: &mut [f64]) {
        let (start, end, last) = (self.starts[block], self.starts[block + 1], self.last_positive(weights));
        let mut prefix = 0.0;
        for (threshold, weight) in thresholds[..last].iter_mut().zip(weights) {
            prefix += weight.wide().abs() * self.scale;
            *threshold = if start + prefix < end { start + prefix } else { end };
        }
        thresholds[last..].fill(end);
    }

    /// The category of a block that takes up what rounding leaves before the next block.
    #[inline]
    fn last_positive<T: Real>(&self, weights: &[T]) -> usize {
        weights.iter().rposition(|weight| weight.wide() * self.scale > 0.0).unwrap_or(0)
    }
}

/// Tells whether a weight is negative.
#[inline(always)]
pub fn block_masses<S: Simd, T: Real>(weights: &[T], scale: f64, masses: &mut [f64]) -> bool {
    let mut lowest = <T::Vector<S>>::zero();
    // Sums of `f32`s never need rescaling.
    let scale = S::F64x16::splat(if T::IS_F32 { 1.0 } else { scale });
    for (block, mass) in weights.chunks(BLOCK).zip(masses) {
        let (groups, rest) = block.as_chunks::<PARTIAL_SUMS>();
        let mut partials = S::F64x16::zero();
        for group in groups {
            partials = partials + S::load_sixteen(group) * scale;
            for vector in group.chunks_exact(<T::Vector<S>>::LANES) {
                lowest = lowest.min(Lanes::load(vector));
            }
        }
        if !rest.is_empty() {
            partials = partials + S::load_sixteen_partial(rest) * scale;
            for vector in rest.chunks(<T::Vector<S>>::LANES) {
                lowest = lowest.min(Vector::load_partial(vector));
            }
        }
        *mass = S::sum_sixteen(partials);
    }
    lowest.lt(Lanes::zero()).bits() != 0
}
