//! A particle filter's resampling. Both the thresholds and the targets ascend, so each category's threshold tells
//! where its run of draws ends, and nothing is searched.

use std::mem::MaybeUninit;

use ndarray::ArrayD;

use super::blocks::{BLOCK, Blocks};
use crate::runtime::array::buffer::{self, Scratch};
use crate::runtime::exec::threads::{ranges, share};
use crate::runtime::exec::{operation, watch::paced};
use crate::runtime::simd::{Baseline, Bundle, Lanes, Real, Simd, Words, dispatch};
use crate::sampling::philox::{Purpose, Stream, seed_or_fresh};
use crate::sampling::rows::{Input, Row, in_parts};
use crate::sampling::tuning::{RESAMPLE_CYCLES, TASK_BLOCKS};
use crate::{Result, View};

/// Where draw `j` of `n` lies in its stratum `[j / n, (j + 1) / n)`. See [`Resample`] for an example.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Resampling {
    /// At the same random place in each, so a count is less than 1 from its expectation.
    #[default]
    Systematic,
    /// At an independent place in each, so a count is less than 2 from its expectation.
    Stratified,
}

/// Draws a particle filter's ascending indices, by inverting the cumulative weights once in each of `num_samples`
/// equal strata. Weights and seeds follow the rules of [`Multinomial`](crate::Multinomial).
///
/// ```
/// # use tercet::*;
/// let parents = Resample::new(4).method(Resampling::Stratified).seed(7).draw(&[1, 0, 3])?;
/// assert_eq!(parents.as_slice(), Some(&[0, 2, 2, 2][..]));
/// # Ok::<(), tercet::Error>(())
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct Resample {
    num_samples: usize,
    method: Resampling,
    seed: Option<u64>,
    step: u64,
    first_row: u64,
}

impl Resample {
    /// `num_samples` draws from each row.
    pub fn new(num_samples: usize) -> Self {
        Self { num_samples, method: Resampling::Systematic, seed: None, step: 0, first_row: 0 }
    }

    /// See [`Resampling`].
    pub fn method(self, method: Resampling) -> Self {
        Self { method, ..self }
    }

    /// Without a seed, each call takes a fresh one from the operating system.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed: Some(seed), ..self }
    }

    /// Each `(seed, step)` is an independent stream: in a loop, pass the iteration.
    pub fn step(self, step: u64) -> Self {
        Self { step, ..self }
    }

    /// The number of the first row, so that a slice of rows gets the draws it would get in the whole.
    pub fn first_row(self, first_row: u64) -> Self {
        Self { first_row, ..self }
    }

    /// Draws from the weights along the last axis of `input`. The result has shape `(..., num_samples)`.
    ///
    /// # Errors
    /// If a row has a negative, NaN or infinite weight, or no positive one (the error names the lowest such row), or
    /// if the result is too large.
    pub fn draw<'v>(&self, input: impl Into<View<'v>>) -> Result<ArrayD<usize>> {
        self.draw_view(input.into())
    }

    fn draw_view(&self, input: View) -> Result<ArrayD<usize>> {
        operation(|| {
            let input = Input::new(input, "input")?;
            let mut shape = input.view.shape.clone();
            shape[input.view.ndim() - 1] = self.num_samples;
            let stream = Stream::new(seed_or_fresh(self.seed)?, self.step, Purpose::Resample);
            let mut out = buffer::uninit(&shape)?;
            let fill = if input.fits_f32() { Self::fill::<f32> } else { Self::fill::<f64> };
            fill(self, &input, stream, &mut out)?;
            // SAFETY: on success, every row's draws are written.
            Ok(unsafe { buffer::into_array(out, &shape) })
        })
    }

    fn fill<T: Real>(&self, input: &Input, stream: Stream, out: &mut [MaybeUninit<usize>]) -> Result<()> {
        let draws = self.num_samples as f64;
        let cycles = 300.0 + RESAMPLE_CYCLES * input.categories as f64 + draws;
        input.share_rows::<T, _, _>(
            cycles,
            in_parts(out, self.num_samples),
            |blocks: &mut Blocks, row, out| {
                blocks.accumulate::<T>(row)?;
                let number = self.first_row.wrapping_add(row.index as u64);
                let shared = (self.method == Resampling::Systematic).then(|| stream.one_pair(number, 0)[0]);
                Strata { blocks, draws, stream, number, shared }.draw::<T>(row, cycles, out);
                Ok(())
            },
        )
    }
}

/// One row's.
struct Strata<'a> {
    blocks: &'a Blocks,
    draws: f64,
    stream: Stream,
    number: u64,
    /// The one uniform number of systematic resampling.
    shared: Option<f64>,
}

impl Strata<'_> {
    /// As words, the numbers of draws whose targets lie below these thresholds. They never fall as a threshold grows.
    #[inline(always)]
    fn draws_below<W: Words>(&self, thresholds: W) -> W {
        // Adding 2^52 leaves the nearest whole number in the low bits. No result has so many draws.
        let (whole, one) = (W::of((1u64 << 52) as f64), W::of(1.0));
        let (total, draws) = (self.blocks.total(), W::of(self.draws));
        let scaled = (thresholds * W::of(self.draws / total)).min(draws);
        let position = thresholds.lt(W::of(total)).select(scaled, draws);
        let nearest = (position + whole) - whole;
        let stratum = nearest - (position.lt(nearest) & one);
        let uniform = match self.shared {
            Some(uniform) => W::of(uniform),
            None => self.stream.pair(W::with_bits(self.number), (stratum + whole) ^ whole).0,
        };
        (stratum + (uniform.lt(position - stratum) & one) + whole) ^ whole
    }

    fn draws_before(&self, block: usize) -> usize {
        self.draws_below(<Baseline as Simd>::F64::of(self.blocks.starts[block])).first().to_bits() as usize
    }

    fn draw<T: Real>(&self, row: Row, cycles: f64, mut out: &mut [MaybeUninit<usize>]) {
        let mut start = 0;
        let tasks = ranges(row.len(), TASK_BLOCKS * BLOCK).map(|part| {
            let first = std::mem::replace(&mut start, self.draws_before(part.end.div_ceil(BLOCK)));
            (part, first, out.split_off_mut(..start - first).expect("no more than all the draws"))
        });
        share(tasks, cycles, |tasks| {
            let (mut scratch, mut ends) = (Scratch::<T>::default(), [0.0; BLOCK]);
            for (part, first, out) in tasks.filter(|(_, _, out)| !out.is_empty()) {
                let mut done = 0;
                for (block, weights) in (part.start / BLOCK..).zip(row.read(part, &mut scratch).chunks(BLOCK))
                {
                    self.blocks.fill_thresholds(block, weights, &mut ends[..weights.len()]);
                    dispatch!(S => {
                        let lanes = 2 * <S as Simd>::F64::LANES;
                        for ends in ends[..weights.len().next_multiple_of(lanes)].chunks_exact_mut(lanes) {
                            self.draws_below(Bundle::<<S as Simd>::F64, 2>::load(ends)).store(ends);
                        }
                        done = write_runs(block * BLOCK, &ends[..weights.len()], first, done, out);
                    });
                }
            }
        });
    }
}

/// Repeats each category from `category` on up to its end, a word that counts `first` draws before `out`. Takes and
/// gives how many of `out` are written.
#[inline(always)]
fn write_runs(
    category: usize,
    ends: &[f64],
    first: usize,
    mut done: usize,
    out: &mut [MaybeUninit<usize>],
) -> usize {
    // Few runs are longer, so writing this many and overwriting the rest spares a branch that can't be predicted.
    const SHORT: usize = 8;
    for (category, end) in (category..).map(MaybeUninit::new).zip(ends) {
        let end = end.to_bits() as usize - first;
        match out[done..].first_chunk_mut::<SHORT>() {
            Some(run) if end - done <= SHORT => *run = [category; SHORT],
            _ => paced(end - done).for_each(|part| out[done..][part].fill(category)),
        }
        done = end;
    }
    done
}
