//! The options of a draw from logits, and their checks.

use std::fmt::Debug;

use crate::sampling::philox::seed_or_fresh;
use crate::{Error, Result};

/// An option's value: one for all rows, or a slice with one for each, in C order.
///
/// ```
/// # use {ndarray::array, tercet::*};
/// let tokens = SampleLogits::new().top_k(1).seed(&[7, 8]).draw(&array![[1.0, 3.0], [5.0, 0.0]])?;
/// assert_eq!(tokens, array![1, 0].into_dyn());
/// # Ok::<(), tercet::Error>(())
/// ```
#[derive(Debug, Clone, Copy)]
pub struct PerRow<'a, T>(pub(crate) Values<'a, T>);

#[derive(Debug, Clone, Copy)]
pub enum Values<'a, T> {
    All(T),
    Each(&'a [T]),
}

macro_rules! per_row {
    ($($value:ty),*) => {$(
        impl From<$value> for PerRow<'_, $value> {
            fn from(value: $value) -> Self {
                Self(Values::All(value))
            }
        }
    )*};
}
per_row!(f64, u64, usize);

impl<'a, T> From<&'a [T]> for PerRow<'a, T> {
    fn from(values: &'a [T]) -> Self {
        Self(Values::Each(values))
    }
}

impl<'a, T, const N: usize> From<&'a [T; N]> for PerRow<'a, T> {
    fn from(values: &'a [T; N]) -> Self {
        values.as_slice().into()
    }
}

impl<'a, T> From<&'a Vec<T>> for PerRow<'a, T> {
    fn from(values: &'a Vec<T>) -> Self {
        values.as_slice().into()
    }
}

impl<T: Copy + Debug> PerRow<'_, T> {
    #[inline]
    pub(crate) fn get(&self, row: usize) -> T {
        match self.0 {
            Values::All(value) => value,
            Values::Each(values) => values[row],
        }
    }

    fn check(
        &self,
        argument: &'static str,
        rows: usize,
        expected: &str,
        is_valid: impl Fn(&T) -> bool,
    ) -> Result<()> {
        let problem = match self.0 {
            Values::All(value) => Some(value)
                .filter(|value| !is_valid(value))
                .map(|value| format!("must be {expected}, not {value:?}")),
            Values::Each(values) if values.len() != rows => {
                Some(format!("must have one value for each of {rows} rows, not {}", values.len()))
            }
            Values::Each(values) => (0..rows)
                .find(|&row| !is_valid(&values[row]))
                .map(|row| format!("must be {expected}, not {:?} in row {row}", values[row])),
        };
        problem.map_or(Ok(()), |problem| Err(Error::value(argument, problem)))
    }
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
    seed: Option<PerRow<'a, u64>>,
    pub(crate) step: PerRow<'a, u64>,
    pub(crate) first_row: u64,
}

impl Default for SampleLogits<'_> {
    fn default() -> Self {
        let (temperature, top_k, top_p, min_p) = (1.0.into(), 0.into(), 1.0.into(), 0.0.into());
        Self { temperature, top_k, top_p, min_p, seed: None, step: 0.into(), first_row: 0 }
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

    /// Checks the options, and gives the seed.
    #[inline]
    pub(crate) fn checked_seed(&self, rows: usize) -> Result<PerRow<'a, u64>> {
        let is_share = |share: &f64| (0.0..=1.0).contains(share);
        let seed = self.seed.map_or_else(|| seed_or_fresh(None).map(PerRow::from), Ok)?;
        self.temperature
            .check("temperature", rows, "finite and not negative", |t| (0.0..f64::INFINITY).contains(t))?;
        self.top_p.check("top_p", rows, "from 0 to 1", is_share)?;
        self.min_p.check("min_p", rows, "from 0 to 1", is_share)?;
        self.top_k.check("top_k", rows, "", |_| true)?;
        self.step.check("step", rows, "", |_| true)?;
        seed.check("seed", rows, "", |_| true)?;
        Ok(seed)
    }

    /// Where a row's random numbers lie in its stream.
    #[inline]
    pub(crate) fn row_number(&self, seed: PerRow<u64>, row: usize) -> u64 {
        match seed.0 {
            Values::All(_) => self.first_row.wrapping_add(row as u64),
            Values::Each(_) => 0,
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
