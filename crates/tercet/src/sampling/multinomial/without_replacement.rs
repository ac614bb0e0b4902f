//! Draws without replacement: the categories with the smallest [`keys`], in order.

use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::Mutex;

use super::across_rows::draw_rows;
use super::job::{Index, Job};
use super::keys::{self, Limit};
use super::sort::{Keyed, sort};
use crate::Result;
use crate::runtime::array::buffer::{self, Scratch};
use crate::runtime::exec::threads::{lock, ranges, share};
use crate::runtime::exec::watch::{paced, select_nth};
use crate::runtime::simd::{Lanes, Real, Simd, dispatch, set_bits};
use crate::sampling::tuning::keys::{GROUP, TASK};
use crate::sampling::{philox::BATCH, rows::Row};

const _: () = assert!(GROUP.is_multiple_of(BATCH) && TASK.is_multiple_of(2), "as `Stream::fill` needs");

pub fn draw<T: Real, I: Index>(job: &Job, out: &mut [MaybeUninit<I>]) -> Result<()> {
    let (categories, draws) = (job.input.categories as f64, job.count as f64);
    let by_selection = 500.0 + selection_cycles(job) + 30.0 * draws;
    let across = 20.0 + categories * (7.0 + 0.3 * draws);
    draw_rows::<T, I, SmallestKeys<T>, false>(job, out, across, by_selection, |smallest, row, out| {
        let drawn = smallest.select(job, row)?;
        for part in paced(out.len()) {
            for (out, drawn) in out[part.clone()].iter_mut().zip(&drawn[part]) {
                out.write(I::of(drawn.index));
            }
        }
        Ok(())
    })
}

fn selection_cycles(job: &Job) -> f64 {
    3.5 * job.input.categories as f64 + 8.0 * job.count as f64
}

#[derive(Default)]
pub struct SmallestKeys<T> {
    collector: Collector<T>,
    spare: Vec<Keyed>,
}

impl<T: Real> SmallestKeys<T> {
    /// At least `job.count` categories, in the order drawn.
    pub fn select(&mut self, job: &Job, row: Row) -> Result<&[Keyed]> {
        for limit in likely_limit::<T>(row, job.count)?.into_iter().chain([Limit::NONE]) {
            self.collector.run(job, row, limit)?;
            if self.collector.found.len() >= job.count {
                sort(&mut self.collector.found, &mut self.spare)?;
                return Ok(&self.collector.found);
            }
        }
        Err(row.error(format_args!(
            "has {} positive weights, too few for num_samples={} without replacement",
            self.collector.found.len(),
            job.count
        )))
    }
}

/// Checks the row, and gives a limit that a few more than `count` keys are very likely to meet. There is none
/// if a few weights hold most of the mass.
fn likely_limit<T: Real>(row: Row, count: usize) -> Result<Option<Limit>> {
    // The order of these sums varies, but the limit affects only the time taken.
    let moments = Mutex::new([0.0; 3]);
    share(ranges(row.len(), TASK), 0.5 * row.len() as f64, |parts| {
        let mut scratch = Scratch::<T>::default();
        for weights in parts {
            let weights = row.read(weights, &mut scratch);
            let found = dispatch!(S => moments_of::<S, T>(weights));
            lock(&moments).iter_mut().zip(found).for_each(|(total, part)| *total += part);
        }
    });
    let [negatives, sum, squares] = *lock(&moments);
    if !(negatives == 0.0 && sum > 0.0 && sum.is_finite()) {
        row.check_weights()?;
    }
    // A key is below t with chance 1 - exp(-t w), which is at least t w - (t w)² / 2.
    let expected = count as f64 + 2.5 * (count as f64).sqrt() + 2.0;
    let value = 2.0 * expected / (sum + (sum * sum - 2.0 * squares * expected).sqrt());
    Ok(value.is_normal().then(|| Limit::at_value(value)))
}

/// 1 if a weight is negative, the sum, and the sum of squares.
#[inline(always)]
fn moments_of<S: Simd, T: Real>(weights: &[T]) -> [f64; 3] {
    let (groups, rest) = weights.as_chunks::<16>();
    let rest = S::load_sixteen_partial(rest);
    let (mut lowest, mut sum, mut squares) = (rest, rest, rest * rest);
    for group in groups {
        let group = S::load_sixteen(group);
        (lowest, sum, squares) = (lowest.min(group), sum + group, group.mul_add(group, squares));
    }
    let has_negative = lowest.lt(Lanes::zero()).bits() != 0;
    [u8::from(has_negative).into(), S::sum_sixteen(sum), S::sum_sixteen(squares)]
}

/// Collects the smallest keys of a row, or of the parts that one thread takes.
#[derive(Default)]
struct Collector<T> {
    found: Vec<Keyed>,
    weights: Scratch<T>,
    /// A group's uniforms, and then the weights that are kept.
    floats: Scratch<f64>,
    kept: Scratch<usize>,
}

impl<T: Real> Collector<T> {
    /// Finds the `job.count` smallest keys within `limit`, or all that there are, and perhaps more.
    fn run(&mut self, job: &Job, row: Row, limit: Limit) -> Result<()> {
        if row.len() <= TASK {
            return self.collect(job, row, limit, &mut std::iter::once(0..row.len()));
        }
        let collectors = Mutex::new(Vec::new());
        let own = Mutex::new(Some(std::mem::take(self)));
        share(ranges(row.len(), TASK), selection_cycles(job), |parts| {
            let mut collector = lock(&own).take().unwrap_or_default();
            let outcome = collector.collect(job, row, limit, parts);
            lock(&collectors).push(outcome.map(|()| collector));
        });
        for collector in lock(&collectors).drain(..) {
            let mut collector = collector?;
            buffer::grow(&mut collector.found, self.found.len());
            paced(self.found.len()).for_each(|part| collector.found.extend_from_slice(&self.found[part]));
            *self = collector;
        }
        Ok(())
    }

    fn collect(
        &mut self,
        job: &Job,
        row: Row,
        mut limit: Limit,
        parts: &mut dyn Iterator<Item = Range<usize>>,
    ) -> Result<()> {
        let max_kept = job.count.saturating_mul(2);
        self.found.clear();
        buffer::reserve(&mut self.found, row.len().min(max_kept.saturating_add(GROUP)))?;
        for part in parts {
            let mut start = part.start;
            while start < part.end {
                // Without a limit every key is computed, so one is set as early as possible.
                let wanted = if limit.key == u64::MAX {
                    max_kept.clamp(2 * BATCH, GROUP) / BATCH * BATCH
                } else {
                    GROUP
                };
                let group = start..part.end.min(start + wanted);
                start = group.end;
                self.filter(job, row, group, limit);
                if self.found.len() >= max_kept {
                    limit = Limit::at_key(select_nth(&mut self.found, job.count - 1, Keyed::cmp).key);
                    self.found.truncate(job.count);
                }
            }
        }
        Ok(())
    }

    /// Adds the categories of `group` whose keys are within `limit`.
    fn filter(&mut self, job: &Job, row: Row, group: Range<usize>, limit: Limit) {
        let padded = group.len().next_multiple_of(BATCH);
        let (uniforms, kept_weights) = self.floats.take(2 * padded).split_at_mut(padded);
        job.stream.fill(job.row_number(row.index), group.start, uniforms);
        let weights = row.read(group.clone(), &mut self.weights);
        let kept = self.kept.take(padded);
        let mut len = 0;
        dispatch!(S => {
            for (word, weights) in weights.chunks(64).enumerate() {
                let admitted = may_admit::<S, T>(limit, &uniforms[64 * word..], weights);
                for bit in set_bits(admitted) {
                    let offset = 64 * word + bit;
                    (uniforms[len], kept_weights[len], kept[len]) = (uniforms[offset], weights[bit].wide(), offset);
                    len += 1;
                }
            }
            for start in (0..len).step_by(16) {
                let load = <S as Simd>::F64x16::load;
                keys::key(load(&uniforms[start..]), load(&kept_weights[start..])).store(&mut uniforms[start..]);
            }
        });
        let keyed = |(key, offset): (&f64, &usize)| Keyed { key: key.to_bits(), index: group.start + offset };
        self.found.extend(uniforms[..len].iter().zip(&*kept).map(keyed).filter(|item| item.key <= limit.key));
    }
}

/// A bit for each of at most 64 weights.
#[inline(always)]
fn may_admit<S: Simd, T: Real>(limit: Limit, uniforms: &[f64], weights: &[T]) -> u64 {
    let (groups, rest) = weights.as_chunks::<16>();
    let mut admitted = 0;
    for (group, weights) in groups.iter().enumerate() {
        let mask = limit.may_admit(Lanes::load(&uniforms[16 * group..]), S::load_sixteen(weights));
        admitted |= mask.bits() << (16 * group);
    }
    if !rest.is_empty() {
        let mask =
            limit.may_admit(Lanes::load(&uniforms[16 * groups.len()..]), S::load_sixteen_partial(rest));
        admitted |= mask.bits() << (16 * groups.len());
    }
    admitted
}
