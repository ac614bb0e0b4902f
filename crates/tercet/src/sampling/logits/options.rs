//! The options of a draw from logits, and their checks.

use crate::Result;
use crate::sampling::per_row::{PerRow, Values};
use crate::sampling::philox::seed_or_fresh;

/// The distribution that a drawn token's log-probability refers to.
///
/// ```
/// # use tercet::*;
/// let (greedy, logits) = (SampleLogits::new().top_k(1), [0.0, 0.0]);
/// assert_eq!(greedy.draw_with_logprobs::<f32>(&logits, Logprobs::Filtered)?.logprobs[[]], 0.0);
/// assert_eq!(greedy.draw_with_logprobs::<f32>(&logits, Logprobs::Raw)?.logprobs[[]], 0.5f32.ln());
/// # Ok::<(), tercet::Error>(())
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Logprobs {
    /// The softmax of the tokens that survive the filters, at the temperature: the one that was drawn from.
    Filtered,
    /// The plain softmax of the logits.
    Raw,
}

/// Draws one token from each row of logits: after temperature, then top-k, top-p and min-p.
///
/// Ties go to the lower index, and `-inf` masks a token. The draws are the same on every machine and any
/// number of threads. With one seed for each row, a row gets the token that it would get alone.
///
/// ```
/// let logits = ndarray::array![[1.0f32, 3.0, 2.0], [5.0, 0.0, 5.0]];
/// let tokens = tercet::SampleLogits::new().temperature(&[0.8, 0.0]).top_p(0.5).seed(1).draw(&logits)?;
/// assert_eq!(tokens.as_slice(), Some(&[1, 0][..]));
/// # Ok::<(), tercet::Error>(())
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct SampleLogits<'a> {
    pub(crate) temperature: PerRow<'a, f64>,
    pub(crate) top_k: PerRow<'a, usize>,
    pub(crate) top_p: PerRow<'a, f64>,
    pub(crate) min_p: PerRow<'a, f64>,
    pub(crate) seed: Option<PerRow<'a, u64>>,
    pub(crate) step: PerRow<'a, u64>,
    pub(crate) first_row: u64,
    pub(crate) num_samples: Option<usize>,
}

impl Default for SampleLogits<'_> {
    fn default() -> Self {
        let (temperature, top_k, top_p, min_p) = (1.0.into(), 0.into(), 1.0.into(), 0.0.into());
        Self { temperature, top_k, top_p, min_p, seed: None, step: 0.into(), first_row: 0, num_samples: None }
    }
}

impl<'a> SampleLogits<'a> {
    /// The plain softmax, with a fresh seed for each call.
    pub fn new() -> Self {
        Self::default()
    }

    /// Divides the logits. Zero gives the first maximum.
    pub fn temperature(self, temperature: impl Into<PerRow<'a, f64>>) -> Self {
        Self { temperature: temperature.into(), ..self }
    }

    /// Keeps this many of the most likely tokens. Zero keeps all.
    pub fn top_k(self, top_k: impl Into<PerRow<'a, usize>>) -> Self {
        Self { top_k: top_k.into(), ..self }
    }

    /// Of those, keeps the fewest most likely whose renormalised probability reaches this, and at least one.
    pub fn top_p(self, top_p: impl Into<PerRow<'a, f64>>) -> Self {
        Self { top_p: top_p.into(), ..self }
    }

    /// Of those, keeps the ones with at least this share of the greatest probability.
    pub fn min_p(self, min_p: impl Into<PerRow<'a, f64>>) -> Self {
        Self { min_p: min_p.into(), ..self }
    }

    /// [`Self::temperature`], from `f32`.
    pub fn temperature_f32(self, temperature: impl Into<PerRow<'a, f32>>) -> Self {
        self.temperature(temperature.into().widened())
    }

    /// [`Self::top_p`], from `f32`.
    pub fn top_p_f32(self, top_p: impl Into<PerRow<'a, f32>>) -> Self {
        self.top_p(top_p.into().widened())
    }

    /// [`Self::min_p`], from `f32`.
    pub fn min_p_f32(self, min_p: impl Into<PerRow<'a, f32>>) -> Self {
        self.min_p(min_p.into().widened())
    }

    /// With one for each row, row numbers play no part.
    pub fn seed(self, seed: impl Into<PerRow<'a, u64>>) -> Self {
        Self { seed: Some(seed.into()), ..self }
    }

    /// Each `(seed, step)` is an independent stream: pass the position in the sequence.
    pub fn step(self, step: impl Into<PerRow<'a, u64>>) -> Self {
        Self { step: step.into(), ..self }
    }

    /// The number of the first row, so that a slice of rows gets the tokens it would get in the whole.
    pub fn first_row(self, first_row: u64) -> Self {
        Self { first_row, ..self }
    }

    /// Gives the tokens a last axis of so many independent draws. The first is the token that is drawn without
    /// this, and fewer are a prefix of more.
    pub fn num_samples(self, num_samples: usize) -> Self {
        Self { num_samples: Some(num_samples), ..self }
    }

    /// Checks the options, and gives the seed.
    #[inline]
    pub(crate) fn checked_seed(&self, rows: usize) -> Result<PerRow<'a, u64>> {
        let seed = self.seed.map_or_else(|| seed_or_fresh(None).map(PerRow::from), Ok)?;
        self.check_filters(rows)?;
        self.step.check("step", rows, "", |_| true)?;
        seed.check("seed", rows, "", |_| true)?;
        Ok(seed)
    }

    #[inline]
    pub(crate) fn check_filters(&self, rows: usize) -> Result<()> {
        let is_share = |share: &f64| (0.0..=1.0).contains(share);
        self.temperature
            .check("temperature", rows, "finite and not negative", |t| (0.0..f64::INFINITY).contains(t))?;
        self.top_p.check("top_p", rows, "from 0 to 1", is_share)?;
        self.min_p.check("min_p", rows, "from 0 to 1", is_share)?;
        self.top_k.check("top_k", rows, "", |_| true)
    }

    /// Where a row's random numbers lie in its stream.
    #[inline]
    pub(crate) fn row_number(&self, seed: PerRow<u64>, row: usize) -> u64 {
        match seed.0 {
            Values::All(_) => self.first_row.wrapping_add(row as u64),
            _ => 0,
        }
    }

    #[inline]
    pub(crate) fn filters(&self, row: usize) -> Filters {
        let (temperature, top_k) = (self.temperature.get(row), self.top_k.get(row));
        Filters { temperature, top_k, top_p: self.top_p.get(row), min_p: self.min_p.get(row) }
    }
}

/// One row's options.
#[derive(Clone, Copy)]
pub struct Filters {
    pub temperature: f64,
    pub top_k: usize,
    pub top_p: f64,
    pub min_p: f64,
}

impl Filters {
    #[inline]
    pub fn is_greedy(&self) -> bool {
        self.temperature == 0.0 || self.top_k == 1
    }

    /// Whether top-p keeps a token that has this much of the candidates' `whole` mass ranked before it.
    #[inline]
    pub fn is_in_nucleus(&self, before: u128, whole: u128) -> bool {
        before == 0 || self.top_p == 1.0 || (before as f64) < self.top_p * whole as f64
    }
}
