//! Options that may differ from row to row.

use std::fmt::Debug;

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
    /// With the function that widens them.
    Singles(&'a [f32], fn(f32) -> T),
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
per_row!(f32, f64, u64, usize);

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

// As `From`, this would leave the type of a caller's floats ambiguous.
impl<'a> PerRow<'a, f32> {
    pub(crate) fn widened(self) -> PerRow<'a, f64> {
        PerRow(match self.0 {
            Values::All(value) => Values::All(value.into()),
            Values::Each(values) | Values::Singles(values, _) => Values::Singles(values, f64::from),
        })
    }
}

impl<T: Copy + Debug> PerRow<'_, T> {
    #[inline]
    pub(crate) fn get(&self, row: usize) -> T {
        match self.0 {
            Values::All(value) => value,
            Values::Each(values) => values[row],
            Values::Singles(values, widen) => widen(values[row]),
        }
    }

    pub(crate) fn check(
        &self,
        argument: &'static str,
        rows: usize,
        expected: &str,
        is_valid: impl Fn(&T) -> bool,
    ) -> Result<()> {
        let len = match self.0 {
            Values::All(value) if is_valid(&value) => return Ok(()),
            Values::All(value) => {
                return Err(Error::value(argument, format!("must be {expected}, not {value:?}")));
            }
            Values::Each(values) => values.len(),
            Values::Singles(values, _) => values.len(),
        };
        let problem = if len != rows {
            Some(format!("must have one value for each of {rows} rows, not {len}"))
        } else {
            let row = (0..rows).find(|&row| !is_valid(&self.get(row)));
            row.map(|row| format!("must be {expected}, not {:?} in row {row}", self.get(row)))
        };
        problem.map_or(Ok(()), |problem| Err(Error::value(argument, problem)))
    }
}
