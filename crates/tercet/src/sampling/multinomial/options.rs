//! The options of a draw from weights, and the checks that the CPU and the GPU share.

use crate::Result;
use crate::runtime::array::layout::{Dims, Layout};
use crate::sampling::{philox::Purpose, rows::Row};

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
    pub(crate) num_samples: usize,
    pub(crate) replacement: bool,
    pub(crate) seed: Option<u64>,
    pub(crate) step: u64,
    pub(crate) first_row: u64,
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

    #[inline]
    pub(crate) fn purpose(&self) -> Purpose {
        if self.replacement { Purpose::WithReplacement } else { Purpose::WithoutReplacement }
    }

    #[inline(always)]
    pub(crate) fn result_shape(&self, input: &Layout) -> Dims<usize> {
        let mut shape = input.shape.clone();
        shape[input.ndim() - 1] = self.num_samples;
        shape
    }

    #[inline]
    pub(crate) fn lacks_categories(&self, rows: usize, categories: usize) -> bool {
        rows > 0 && (categories == 0 || !self.replacement && self.num_samples > categories)
    }

    /// Bad weights in the first row are the earlier fault.
    #[cold]
    pub(crate) fn refuse_categories(&self, first: Row) -> Result<()> {
        first.check_weights()?;
        let (categories, count) = (first.len(), self.num_samples);
        Err(first.error(format!(
            "has {categories} categories, too few for num_samples={count} without replacement"
        )))
    }
}
