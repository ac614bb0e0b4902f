//! Categorical sampling. `docs/draws.md` defines every draw, and each path here must give those bits.

mod abreast;
mod blocks;
#[cfg(feature = "cuda")]
pub mod cuda;
mod distinct;
mod keys;
mod logits;
mod masses;
mod philox;
mod replacement;
mod rows;
mod sampler;
mod sort;
mod table;
mod token;
mod top_k;

use std::mem::MaybeUninit;
use std::ops::Range;

use ndarray::ArrayD;

pub use self::logits::{PerRow, SampleLogits};
use self::philox::{Purpose, Stream};
use self::rows::{Input, Row};
pub use self::sampler::WeightedSampler;
use crate::runtime::array::buffer;
use crate::runtime::array::layout::Dims;
use crate::runtime::exec::operation;
use crate::runtime::exec::threads::ranges;
use crate::{Error, Result, View};

/// Draws categories in proportion to their weights. The default is **with** replacement.
///
/// A row's draws depend only on the seed, the step, the row's number, `replacement` and the weights' values.
/// They are the same on every machine and any number of threads, and fewer draws are a prefix of more.
///
/// ```
/// let drawn = tercet::Multinomial::new(2).replacement(false).seed(7).draw::<usize>(&[0.9, 0.0, 0.1])?;
/// assert_eq!(drawn.as_slice(), Some(&[0, 2][..]));
/// # Ok::<(), tercet::Error>(())
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct Multinomial {
    num_samples: usize,
    replacement: bool,
    seed: Option<u64>,
    step: u64,
    first_row: u64,
}

impl Multinomial {
    /// `num_samples` draws from each row.
    pub fn new(num_samples: usize) -> Self {
        Self { num_samples, replacement: true, seed: None, step: 0, first_row: 0 }
    }

    /// Whether a category may be drawn again.
    pub fn replacement(self, replacement: bool) -> Self {
        Self { replacement, ..self }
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
    ///
    /// ```
    /// # use {ndarray::array, tercet::*};
    /// let (weights, options) = (array![[1, 2, 3], [4, 5, 6]], Multinomial::new(1).seed(1).step(8));
    /// assert_eq!(options.draw::<i32>(&weights)?[[1, 0]], options.first_row(1).draw::<i32>(&[4, 5, 6])?[0]);
    /// # Ok::<(), tercet::Error>(())
    /// ```
    pub fn first_row(self, first_row: u64) -> Self {
        Self { first_row, ..self }
    }

    /// Draws from the weights along the last axis of `input`, which need not sum to 1. The result has shape
    /// `(..., num_samples)`.
    ///
    /// # Errors
    /// If a row has a negative, NaN or infinite weight, or too few positive ones (the error names the lowest
    /// such row); if `I` can't hold every index; or if the result is too large.
    pub fn draw<'a, I: DrawIndex>(&self, input: impl Into<View<'a>>) -> Result<ArrayD<I>> {
        I::draw(self, input.into())
    }

    /// What [`Self::draw`] gives for the sampler's weights, without a pass over them.
    ///
    /// # Errors
    /// Without replacement; if `I` can't hold every index; or if the result is too large.
    pub fn draw_from<I: DrawIndex>(&self, sampler: &WeightedSampler) -> Result<ArrayD<I>> {
        I::draw_from(self, sampler)
    }

    fn draw_from_as<I: DrawIndex>(&self, sampler: &WeightedSampler) -> Result<ArrayD<I>> {
        if !self.replacement {
            return Err(Error::value("replacement", "must be true for a WeightedSampler"));
        }
        let mut shape = sampler.shape.clone();
        require_room::<I>("weights", shape.pop().unwrap_or(0))?;
        shape.push(self.num_samples);
        let stream = Stream::new(seed_or_fresh(self.seed)?, self.step, Purpose::WithReplacement);
        let mut out = buffer::uninit::<I>(&shape)?;
        sampler.fill(stream, self.first_row, self.num_samples, &mut out);
        // SAFETY: every row's draws are written.
        Ok(unsafe { buffer::into_array(out, &shape) })
    }

    #[inline]
    fn purpose(&self) -> Purpose {
        if self.replacement { Purpose::WithReplacement } else { Purpose::WithoutReplacement }
    }

    #[inline]
    fn result_shape(&self, input: &Input) -> Dims<usize> {
        let mut shape = Dims::from_slice(input.leading_shape());
        shape.push(self.num_samples);
        shape
    }

    #[inline]
    fn lacks_categories(&self, input: &Input) -> bool {
        input.rows() > 0
            && (input.categories == 0 || !self.replacement && self.num_samples > input.categories)
    }

    /// Bad weights in the first row are the earlier fault.
    #[cold]
    fn refuse_categories(&self, first: Row) -> Result<()> {
        first.check_weights()?;
        let (categories, count) = (first.len(), self.num_samples);
        Err(first.error(format!(
            "has {categories} categories, too few for num_samples={count} without replacement"
        )))
    }

    fn draw_as<I: DrawIndex>(&self, input: View) -> Result<ArrayD<I>> {
        let input = Input::new(input, "input")?;
        require_room::<I>("input", input.categories)?;
        let (count, shape) = (self.num_samples, self.result_shape(&input));
        let stream = Stream::new(seed_or_fresh(self.seed)?, self.step, self.purpose());
        let job = Job { input, count, stream, first_row: self.first_row };
        if self.lacks_categories(&job.input) {
            self.refuse_categories(job.input.row(0))?;
        }

        let mut out = buffer::uninit::<I>(&shape)?;
        match (count, self.replacement, job.input.fits_f32()) {
            (0, _, true) => replacement::check::<f32>(&job.input),
            (0, _, false) => replacement::check::<f64>(&job.input),
            (_, true, true) => replacement::draw::<f32, I>(&job, &mut out),
            (_, true, false) => replacement::draw::<f64, I>(&job, &mut out),
            (_, false, true) => distinct::draw::<f32, I>(&job, &mut out),
            (_, false, false) => distinct::draw::<f64, I>(&job, &mut out),
        }?;
        // SAFETY: on success, every row's draws are written.
        Ok(unsafe { buffer::into_array(out, &shape) })
    }
}

fn require_room<I: DrawIndex>(argument: &'static str, categories: usize) -> Result<()> {
    let problem =
        || format!("has {categories} categories, too many for {} indices", std::any::type_name::<I>());
    if categories.saturating_sub(1) as u64 > I::LARGEST {
        Err(Error::value(argument, problem()))
    } else {
        Ok(())
    }
}

fn seed_or_fresh(seed: Option<u64>) -> Result<u64> {
    seed.map_or_else(|| getrandom::u64().map_err(|error| Error::Entropy(error.to_string())), Ok)
}

/// One checked call.
struct Job<'a> {
    input: Input<'a>,
    count: usize,
    stream: Stream,
    first_row: u64,
}

impl Job<'_> {
    #[inline]
    fn row_number(&self, index: usize) -> u64 {
        self.first_row.wrapping_add(index as u64)
    }

    /// Groups of rows, each with its part of the result.
    fn tasks<'o, I: Send>(
        &self,
        rows: usize,
        out: &'o mut [MaybeUninit<I>],
    ) -> impl Iterator<Item = (Range<usize>, &'o mut [MaybeUninit<I>])> + Send + use<'o, I> {
        ranges(self.input.rows(), rows).zip(out.chunks_mut(rows.saturating_mul(self.count)))
    }
}

/// A type for drawn indices: `i32`, `i64` or `usize`.
///
/// ```
/// # use tercet::*;
/// assert_eq!(Multinomial::new(1).draw::<i64>(&[0, 1])?[0], 1i64);
/// # Ok::<(), tercet::Error>(())
/// ```
pub trait DrawIndex: sealed::DrawIndex {}

mod sealed {
    use super::{ArrayD, Multinomial, Result, View, WeightedSampler};

    pub trait DrawIndex: Copy + Send + 'static {
        const LARGEST: u64;
        fn of(index: usize) -> Self;
        /// Not generic, so that the kernels are compiled with this crate's settings and only once.
        fn draw(options: &Multinomial, input: View) -> Result<ArrayD<Self>>;
        fn draw_from(options: &Multinomial, sampler: &WeightedSampler) -> Result<ArrayD<Self>>;
    }
}

macro_rules! index {
    ($($integer:ty),*) => {$(
        impl DrawIndex for $integer {}
        impl sealed::DrawIndex for $integer {
            const LARGEST: u64 = Self::MAX as u64;

            #[inline(always)]
            fn of(index: usize) -> Self {
                index as Self
            }

            #[inline(never)]
            fn draw(options: &Multinomial, input: View) -> Result<ArrayD<Self>> {
                operation(|| options.draw_as(input))
            }

            #[inline(never)]
            fn draw_from(options: &Multinomial, sampler: &WeightedSampler) -> Result<ArrayD<Self>> {
                operation(|| options.draw_from_as(sampler))
            }
        }
    )*};
}

index!(i32, i64, usize);
