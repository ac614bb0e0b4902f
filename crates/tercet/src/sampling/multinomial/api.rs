//! The public draws from weights on the CPU: each checks its arguments, and picks the type that its kernels read.

use ndarray::ArrayD;

use super::job::{Index, Job, require_room};
use super::{options::Multinomial, sampler::WeightedSampler, with_replacement, without_replacement};
use crate::runtime::{array::buffer, exec::operation};
use crate::sampling::philox::{Purpose, Stream, seed_or_fresh};
use crate::sampling::rows::Input;
use crate::{Error, Result, View};

impl Multinomial {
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

    fn draw_from_as<I: Index>(&self, sampler: &WeightedSampler) -> Result<ArrayD<I>> {
        if !self.replacement {
            return Err(Error::value("replacement", "must be true for a WeightedSampler"));
        }
        let mut shape = sampler.shape.clone();
        require_room::<I>("weights", shape.pop().unwrap_or(0))?;
        shape.push(self.num_samples);
        let stream = Stream::new(seed_or_fresh(self.seed)?, self.step, Purpose::WithReplacement);
        let mut out = buffer::uninit::<I>(&shape)?;
        sampler.fill(stream, self.first_row, self.num_samples, &mut out)?;
        // SAFETY: every row's draws are written.
        Ok(unsafe { buffer::into_array(out, &shape) })
    }

    fn draw_as<I: Index>(&self, input: View) -> Result<ArrayD<I>> {
        let input = Input::new(input, "input")?;
        require_room::<I>("input", input.categories)?;
        let (count, shape) = (self.num_samples, self.result_shape(&input.view));
        let stream = Stream::new(seed_or_fresh(self.seed)?, self.step, self.purpose());
        let job = Job { input, count, stream, first_row: self.first_row };
        if self.lacks_categories(job.input.rows(), job.input.categories) {
            self.refuse_categories(job.input.row(0))?;
        }

        let mut out = buffer::uninit::<I>(&shape)?;
        match (count, self.replacement, job.input.fits_f32()) {
            (0, _, true) => with_replacement::check::<f32>(&job.input),
            (0, _, false) => with_replacement::check::<f64>(&job.input),
            (_, true, true) => with_replacement::draw::<f32, I>(&job, &mut out),
            (_, true, false) => with_replacement::draw::<f64, I>(&job, &mut out),
            (_, false, true) => without_replacement::draw::<f32, I>(&job, &mut out),
            (_, false, false) => without_replacement::draw::<f64, I>(&job, &mut out),
        }?;
        // SAFETY: on success, every row's draws are written.
        Ok(unsafe { buffer::into_array(out, &shape) })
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
    use super::{ArrayD, Index, Multinomial, Result, View, WeightedSampler};

    pub trait DrawIndex: Index {
        /// Not generic, so that the kernels are compiled with this crate's settings and only once.
        fn draw(options: &Multinomial, input: View) -> Result<ArrayD<Self>>;
        fn draw_from(options: &Multinomial, sampler: &WeightedSampler) -> Result<ArrayD<Self>>;
    }
}

macro_rules! index {
    ($($integer:ty),*) => {$(
        impl DrawIndex for $integer {}
        impl Index for $integer {
            const MAX_INDEX: u64 = Self::MAX as u64;

            #[inline(always)]
            fn of(index: usize) -> Self {
                index as Self
            }
        }
        impl sealed::DrawIndex for $integer {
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
