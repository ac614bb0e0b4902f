//! The public functions of logits on the CPU: each checks its arguments, and shares the rows among the threads.

use std::mem::MaybeUninit;

use ndarray::ArrayD;

use super::across_rows::AcrossRows;
use super::masses::{ONE, raw_total};
use super::options::{Logprobs, SampleLogits};
use super::survivors::SurvivorScratch;
use super::token::TokenSampler;
use crate::runtime::array::buffer::{self, Scratch};
use crate::runtime::array::layout::Dims;
use crate::runtime::exec::operation;
use crate::runtime::exec::threads::{ranges, try_share};
use crate::runtime::exec::watch::paced;
use crate::runtime::simd::Real;
use crate::sampling::per_row::PerRow;
use crate::sampling::philox::{Purpose, Stream};
use crate::sampling::rows::{Input, LANES, Row, TILE, Tile, in_parts};
use crate::sampling::tuning::{MAX_ACTIONS, survivors};
use crate::{ElementType, Float, Result, View};

/// Drawn tokens, and their log-probabilities in the same shape. See [`Logprobs`] for an example.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Tokens<T> {
    /// Indices into the last axis of the logits.
    pub indices: ArrayD<usize>,
    /// Each is within 1e-5, or past 1 within that share of its size.
    pub logprobs: ArrayD<T>,
}

type Scratches<T> = (TokenSampler<T>, SurvivorScratch<T>);

impl SampleLogits<'_> {
    /// One index into the last axis of `logits` for each row, or [several](Self::num_samples).
    ///
    /// # Errors
    /// If an option is out of range, or a row has NaN, `+inf` or only `-inf`. The error names the lowest such row.
    pub fn draw<'v>(&self, logits: impl Into<View<'v>>) -> Result<ArrayD<usize>> {
        self.draw_view(logits.into())
    }

    /// What [`Self::draw`] gives, with each token's log-probability.
    ///
    /// # Errors
    /// Those of [`Self::draw`].
    pub fn draw_with_logprobs<'v, T: Float>(
        &self,
        logits: impl Into<View<'v>>,
        kind: Logprobs,
    ) -> Result<Tokens<T>> {
        operation(|| {
            let (indices, logprobs) = self.tokens(logits.into(), Some(kind))?;
            Ok(Tokens { logprobs: buffer::rounded_array(logprobs, indices.shape()), indices })
        })
    }

    /// The distribution that [`Self::draw`] draws from, in the shape of `logits`. It is exactly 0 where a token
    /// can't be drawn, and each entry is within a relative 1e-5, plus 2⁻³⁹.
    ///
    /// ```
    /// let probabilities = tercet::SampleLogits::new().top_k(2).filtered_softmax::<f32>(&[4, 1, 4])?;
    /// assert_eq!(probabilities.as_slice(), Some(&[0.5, 0.0, 0.5][..]));
    /// # Ok::<(), tercet::Error>(())
    /// ```
    ///
    /// # Errors
    /// Those of [`Self::draw`].
    pub fn filtered_softmax<'v, T: Float>(&self, logits: impl Into<View<'v>>) -> Result<ArrayD<T>> {
        let logits = logits.into();
        let shape = logits.shape.clone();
        operation(|| {
            Ok(match T::TYPE {
                ElementType::F32 => buffer::rounded_array(self.single_probabilities(logits)?, &shape),
                _ => buffer::rounded_array(self.double_probabilities(logits)?, &shape),
            })
        })
    }

    // The next four aren't generic, so that the kernels are compiled with this crate's settings.

    fn single_probabilities(&self, logits: View) -> Result<Vec<f32>> {
        let input = Input::new(logits, "logits")?;
        if input.fits_f32() {
            self.probabilities::<f32, _>(&input)
        } else {
            self.probabilities::<f64, _>(&input)
        }
    }

    fn double_probabilities(&self, logits: View) -> Result<Vec<f64>> {
        let input = Input::new(logits, "logits")?;
        if input.fits_f32() {
            self.probabilities::<f32, _>(&input)
        } else {
            self.probabilities::<f64, _>(&input)
        }
    }

    fn draw_view(&self, logits: View) -> Result<ArrayD<usize>> {
        operation(|| {
            if self.num_samples.is_some() {
                return Ok(self.tokens(logits, None)?.0);
            }
            let input = Input::new(logits, "logits")?;
            let seed = self.checked_seed(input.rows())?;
            let draw =
                if input.fits_f32() { Self::one_token_each::<f32> } else { Self::one_token_each::<f64> };
            draw(self, &input, seed)
        })
    }

    /// Without a `kind`, there are no log-probabilities.
    fn tokens(&self, logits: View, kind: Option<Logprobs>) -> Result<(ArrayD<usize>, Vec<f64>)> {
        let input = Input::new(logits, "logits")?;
        let seed = self.checked_seed(input.rows())?;
        let shape: Dims<usize> = input.leading_shape().iter().copied().chain(self.num_samples).collect();
        let mut indices = buffer::uninit(&shape)?;
        let mut logprobs = buffer::uninit(if kind.is_some() { &shape } else { &[0] })?;
        let fill = if input.fits_f32() { Self::fill_tokens::<f32> } else { Self::fill_tokens::<f64> };
        fill(self, &input, seed, kind, &mut indices, &mut logprobs)?;
        // SAFETY: on success, every row's places are written.
        Ok(unsafe { (buffer::into_array(indices, &shape), buffer::assume_init(logprobs)) })
    }

    fn probabilities<T: Real, O: Real>(&self, input: &Input) -> Result<Vec<O>> {
        self.check_filters(input.rows())?;
        let mut out = buffer::uninit(&input.view.shape)?;
        let row_cycles = survivors::row_cycles(input.categories, 0);
        input.share_rows::<T, _, _>(
            row_cycles,
            in_parts(&mut out, input.categories),
            |state, row, out| {
                let (sampler, scratch): &mut Scratches<T> = state;
                let mut candidates = sampler.candidates(row, self.filters(row.index))?;
                let total = candidates
                    .nucleus(&mut scratch.band)
                    .and_then(|nucleus| candidates.keep_survivors(nucleus));
                candidates.write_probabilities(total.ok_or_else(|| row.changed())?, out);
                Ok(())
            },
        )?;
        // SAFETY: on success, every row is written.
        Ok(unsafe { buffer::assume_init(out) })
    }

    fn fill_tokens<T: Real>(
        &self,
        input: &Input,
        seed: PerRow<u64>,
        kind: Option<Logprobs>,
        indices: &mut [MaybeUninit<usize>],
        logprobs: &mut [MaybeUninit<f64>],
    ) -> Result<()> {
        let count = self.num_samples.unwrap_or(1);
        let mut parts =
            (in_parts(indices, count), in_parts(logprobs, if kind.is_some() { count } else { 0 }));
        let places = move |rows| parts.0(rows).zip(parts.1(rows));
        input.share_rows::<T, _, _>(
            survivors::row_cycles(input.categories, count),
            places,
            |state, row, places| self.row_tokens::<T>(state, row, seed, kind, places),
        )
    }

    fn row_tokens<T: Real>(
        &self,
        (sampler, scratch): &mut Scratches<T>,
        row: Row,
        seed: PerRow<u64>,
        kind: Option<Logprobs>,
        (indices, logprobs): (&mut [MaybeUninit<usize>], &mut [MaybeUninit<f64>]),
    ) -> Result<()> {
        let (number, changed) = (self.row_number(seed, row.index), || row.changed());
        let stream = |purpose| Stream::new(seed.get(row.index), self.step.get(row.index), purpose);
        let mut candidates = sampler.candidates(row, self.filters(row.index))?;
        let Some((first, further)) = indices.split_first_mut() else { return Ok(()) };
        let needs_survivors = !further.is_empty() || kind == Some(Logprobs::Filtered);
        let nucleus =
            needs_survivors.then(|| candidates.nucleus(&mut scratch.band).ok_or_else(changed)).transpose()?;
        let (lone, cut) = (stream(Purpose::Logits), nucleus.map_or(T::infinity(), |nucleus| nucleus.logit));
        first.write(candidates.draw(|round| lone.bits(number, round), cut).ok_or_else(changed)?);

        let (mut rate, mut total) = (candidates.natural_rate(), ONE);
        if let Some(nucleus) = nucleus {
            let known = candidates.known_total(nucleus);
            let kept = known.filter(|_| further.is_empty()).or_else(|| candidates.keep_survivors(nucleus));
            total = known.unwrap_or(kept.ok_or_else(changed)?);
        }
        if !further.is_empty() {
            let ends = candidates.group_ends(scratch)?.ok_or_else(changed)?;
            candidates.draw_further(ends, stream(Purpose::FurtherTokens), number, further);
        }
        if kind == Some(Logprobs::Raw) {
            (rate, total) = (1.0, raw_total(row, candidates.largest));
        }
        // SAFETY: the first and the further ones are written.
        let indices = unsafe { indices.assume_init_mut() };
        // Masses are too coarse for a rare token, so its logit is used.
        let (largest, normaliser) = (candidates.largest.wide(), (total / ONE).ln());
        for draw in paced(indices.len()).flatten() {
            if let Some(logprob) = logprobs.get_mut(draw) {
                logprob.write((candidates.logits[indices[draw]].wide() - largest) * rate - normaliser);
            }
            indices[draw] = candidates.token(indices[draw]);
        }
        Ok(())
    }

    fn one_token_each<T: Real>(&self, input: &Input, seed: PerRow<u64>) -> Result<ArrayD<usize>> {
        let mut out = buffer::uninit(input.leading_shape())?;
        let is_across = input.rows() >= LANES / 2 && (1..=MAX_ACTIONS).contains(&input.categories);
        let row_cycles = if is_across {
            30.0 + 3.0 * input.categories as f64
        } else {
            600.0 + 1.5 * input.categories as f64
        };
        let task_rows = input.tasks(row_cycles).0.next_multiple_of(if is_across { TILE } else { 1 });
        let cycles = out.len() as f64 * row_cycles;
        let tasks = ranges(input.rows(), task_rows).zip(out.chunks_mut(task_rows));
        try_share(tasks, cycles, |state: &mut (TokenSampler<T>, AcrossRows, Scratch<T>), (rows, out)| {
            let (sampler, across, copy) = state;
            let mut one_row = |row: Row, out: &mut [MaybeUninit<usize>]| {
                let stream = Stream::new(seed.get(row.index), self.step.get(row.index), Purpose::Logits);
                let number = self.row_number(seed, row.index);
                out[0].write(sampler.draw(row, self.filters(row.index), |round| stream.bits(number, round))?);
                Ok(())
            };
            if is_across {
                let draw = |tile: Tile<T, _>| {
                    tile.each_group(|logits, out| across.draw(logits, input.categories, self, seed, out))
                };
                input.each_tile(rows, (out, 1), copy, draw, one_row)
            } else {
                input.each_row(rows.clone(), copy, |row| one_row(row, &mut out[row.index - rows.start..]))
            }
        })?;
        // SAFETY: on success, every row's token is written.
        Ok(unsafe { buffer::into_array(out, input.leading_shape()) })
    }
}
