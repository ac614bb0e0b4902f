//! How often each category is drawn: a chain of binomials deals the trials to the blocks, and another deals each
//! block's to its categories.

use std::mem::MaybeUninit;

use ndarray::ArrayD;

use super::binomial::binomial;
use super::blocks::{BLOCK, Blocks, block_masses};
use crate::runtime::array::buffer::{self, Scratch};
use crate::runtime::exec::operation;
use crate::runtime::exec::threads::{ranges, share};
use crate::runtime::exec::watch::{checkpoint, paced};
use crate::runtime::simd::{Real, dispatch};
use crate::sampling::per_row::PerRow;
use crate::sampling::philox::{BATCH, Purpose, Stream, seed_or_fresh};
use crate::sampling::rows::{Input, Row, in_parts};
use crate::sampling::tuning::BINOMIAL_CYCLES;
use crate::{Result, View};

/// `f64` holds every count up to this.
const MAX_SAMPLES: u64 = 1 << 53;
/// The numbers of the pairs of uniforms: a category's is its index, and a block's follows this. Each further
/// attempt adds twice as much.
const FIRST_BLOCK: u64 = 1 << 47;

/// Counts how often each category is drawn with replacement, in a time that doesn't grow with the number of draws.
///
/// Weights and seeds follow the rules of [`Multinomial`](crate::Multinomial), whose draws are other ones.
///
/// ```
/// let counts = tercet::MultinomialCounts::new(1_000_000_000_000).seed(7).draw(&[1, 0, 3])?;
/// assert_eq!((counts.sum(), counts[1]), (1_000_000_000_000, 0));
/// # Ok::<(), tercet::Error>(())
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct MultinomialCounts<'a> {
    num_samples: PerRow<'a, u64>,
    seed: Option<u64>,
    step: u64,
    first_row: u64,
}

impl<'a> MultinomialCounts<'a> {
    /// Up to 2⁵³ draws from each row.
    pub fn new(num_samples: impl Into<PerRow<'a, u64>>) -> Self {
        Self { num_samples: num_samples.into(), seed: None, step: 0, first_row: 0 }
    }

    /// Without a seed, each call takes a fresh one from the operating system.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed: Some(seed), ..self }
    }

    /// Each `(seed, step)` is an independent stream: in a loop, pass the iteration.
    pub fn step(self, step: u64) -> Self {
        Self { step, ..self }
    }

    /// The number of the first row, so that a slice of rows gets the counts it would get in the whole.
    pub fn first_row(self, first_row: u64) -> Self {
        Self { first_row, ..self }
    }

    /// A count for each of the weights along the last axis of `input`, in its shape.
    ///
    /// # Errors
    /// If a row has a negative, NaN or infinite weight, or no positive one (the error names the lowest such row), or
    /// if `num_samples` is too large or doesn't fit the rows.
    pub fn draw<'v>(&self, input: impl Into<View<'v>>) -> Result<ArrayD<u64>> {
        self.draw_view(input.into())
    }

    fn draw_view(&self, input: View) -> Result<ArrayD<u64>> {
        operation(|| {
            let input = Input::new(input, "input")?;
            self.num_samples.check("num_samples", input.rows(), "at most 2**53", |&n| n <= MAX_SAMPLES)?;
            let stream = Stream::new(seed_or_fresh(self.seed)?, self.step, Purpose::Counts);
            let mut out = buffer::uninit(&input.view.shape)?;
            let fill = if input.fits_f32() { Self::fill::<f32> } else { Self::fill::<f64> };
            fill(self, &input, stream, &mut out)?;
            // SAFETY: on success, every row's counts are written.
            Ok(unsafe { buffer::into_array(out, &input.view.shape) })
        })
    }

    fn fill<T: Real>(&self, input: &Input, stream: Stream, out: &mut [MaybeUninit<u64>]) -> Result<()> {
        let row_cycles = 300.0 + BINOMIAL_CYCLES * input.categories as f64;
        input.share_rows::<T, _, _>(
            row_cycles,
            in_parts(out, input.categories),
            |dealer: &mut Dealer<T>, row, out| {
                let numbers = Numbers { stream, row: self.first_row.wrapping_add(row.index as u64) };
                dealer.deal_row(row, self.num_samples.get(row.index) as f64, numbers, out)
            },
        )
    }
}

#[derive(Clone, Copy)]
struct Numbers {
    stream: Stream,
    row: u64,
}

impl Numbers {
    #[inline(always)]
    fn pair(self, number: u64, attempt: u64) -> [f64; 2] {
        self.stream.one_pair(self.row, number.wrapping_add(attempt.wrapping_mul(2 * FIRST_BLOCK)))
    }
}

#[derive(Default)]
struct Dealer<T> {
    blocks: Blocks,
    /// Each block's mass, and then its count.
    shares: Vec<f64>,
    later: Vec<f64>,
    within: BlockDealer<T>,
}

impl<T: Real> Dealer<T> {
    fn deal_row(
        &mut self,
        row: Row,
        trials: f64,
        numbers: Numbers,
        out: &mut [MaybeUninit<u64>],
    ) -> Result<()> {
        self.blocks.accumulate::<T>(row)?;
        // In another order, a sum that was just finite might overflow.
        let scale = self.blocks.scale * 0.5;
        if row.len() <= BLOCK {
            self.within.deal(row, 0, scale, trials, numbers, out);
            return Ok(());
        }
        let Self { shares, later, within, .. } = self;
        buffer::resize(shares, row.len().div_ceil(BLOCK))?;
        buffer::resize(later, shares.len())?;
        for (masses, part) in shares.chunks_mut(16).zip(ranges(row.len(), 16 * BLOCK)) {
            checkpoint(part.len());
            let weights = row.read(part, &mut within.weights);
            dispatch!(S => block_masses::<S, T>(weights, scale, masses));
        }
        deal(trials, shares, later, |block, attempt| numbers.pair(FIRST_BLOCK + block as u64, attempt));

        let cycles = row.len() as f64 + BINOMIAL_CYCLES * trials.min(row.len() as f64);
        share(out.chunks_mut(BLOCK).zip(&*shares).enumerate(), cycles, |tasks| {
            let mut within = BlockDealer::<T>::default();
            tasks.for_each(|(block, (out, &trials))| within.deal(row, block, scale, trials, numbers, out));
        });
        Ok(())
    }
}

#[derive(Default)]
struct BlockDealer<T> {
    weights: Scratch<T>,
    values: Scratch<f64>,
}

impl<T: Real> BlockDealer<T> {
    fn deal(
        &mut self,
        row: Row,
        block: usize,
        scale: f64,
        trials: f64,
        numbers: Numbers,
        out: &mut [MaybeUninit<u64>],
    ) {
        if trials == 0.0 {
            return out.fill(MaybeUninit::new(0));
        }
        let (first, len) = (block * BLOCK, out.len());
        let (uniforms, rest) = self.values.take(4 * BLOCK).split_at_mut(2 * BLOCK);
        let (shares, later) = rest[..2 * len].split_at_mut(len);
        for (share, weight) in shares.iter_mut().zip(row.read(first..first + len, &mut self.weights)) {
            *share = weight.wide() * scale;
        }
        numbers.stream.fill(numbers.row, 2 * first, &mut uniforms[..(2 * len).next_multiple_of(BATCH)]);
        let first_attempts = uniforms.as_chunks().0;
        deal(trials, shares, later, |offset, attempt| match attempt {
            0 => first_attempts[offset],
            _ => numbers.pair((first + offset) as u64, attempt),
        });
        out.iter_mut().zip(shares).for_each(|(out, count)| _ = out.write(*count as u64));
    }
}

/// Replaces each weight by its share of the trials. `later` is room for the sum of the weights after each: one less
/// a running sum would cancel.
fn deal(mut trials: f64, shares: &mut [f64], later: &mut [f64], pair: impl Fn(usize, u64) -> [f64; 2]) {
    let mut sum = 0.0;
    for (later, weight) in later.iter_mut().zip(&*shares).rev() {
        (*later, sum) = (sum, sum + weight);
    }
    for index in paced(shares.len()).flatten() {
        let (weight, later) = (shares[index], later[index]);
        let chance = weight.min(later) / (weight + later);
        // The range fails for two zeros, and for what another thread has written meanwhile.
        let is_random = trials > 0.0 && chance > 0.0 && chance <= 0.5;
        let fewer = if is_random { binomial(trials, chance, |attempt| pair(index, attempt)) } else { 0.0 };
        shares[index] = if weight > later { trials - fewer } else { fewer };
        trials -= shares[index];
    }
}
