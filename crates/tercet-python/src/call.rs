//! What an operator sees of its caller, which is Python or a compiled JAX program.

use ndarray::ArrayD;
use num_complex::{Complex32, Complex64};
use tercet::{Metric, PerRow, View, ViewMut};

use crate::errors::Result;

pub type Name = &'static str;

/// One call's arguments by name, and the place for its results. To leave an argument out is to pass `None`.
pub trait Call {
    type Results;

    fn has(&self, name: Name) -> bool;
    fn array(&self, name: Name) -> Result<View<'_>>;
    fn flag(&self, name: Name) -> Result<bool>;
    fn count(&self, name: Name) -> Result<usize>;
    fn real(&self, name: Name) -> Result<f64>;
    /// The value that goes with one of some names.
    fn choice<T: Copy>(&self, name: Name, choices: &[(&str, T)]) -> Result<T>;
    fn metric(&self) -> Result<Metric>;
    /// An axis of the array `of`, which has been read.
    fn axis(&self, name: Name, of: Name) -> Result<isize>;

    // A compiled program may change the next five between runs. Those on a GPU read as zero here.

    /// The number, and whether its type is complex.
    fn number(&self, name: Name) -> Result<(Complex64, bool)>;
    fn counter(&self, name: Name) -> Result<u64>;
    fn reals(&self, name: Name) -> Result<PerRow<'_, f64>>;
    fn counts(&self, name: Name) -> Result<PerRow<'_, usize>>;
    fn counters(&self, name: Name) -> Result<PerRow<'_, u64>>;

    /// Whether an array that has been read is complex.
    fn is_complex(&self, name: Name) -> bool;
    /// Whether results have 32-bit floats. `x` and `y`, or `logits`, must have been read.
    fn is_single(&self) -> bool;
    /// Whether indices into the last axis of the array `of`, which has been read, are int64.
    fn is_wide(&self, of: Name) -> Result<bool>;
    /// Whether the caller has memory for the result, for [`Self::fill`].
    fn has_out(&self) -> bool;

    fn fill(&self, body: impl FnOnce(ViewMut) -> tercet::Result<()> + Send) -> Result<Self::Results>;
    fn compute<R: Outputs>(&self, body: impl FnOnce() -> tercet::Result<R> + Send) -> Result<Self::Results>;

    #[inline(always)]
    fn optional<'a, T>(
        &'a self,
        name: Name,
        read: impl FnOnce(&'a Self, Name) -> Result<T>,
    ) -> Result<Option<T>> {
        if self.has(name) { read(self, name).map(Some) } else { Ok(None) }
    }
}

pub trait Outputs: IntoIterator<Item = Output, IntoIter: ExactSizeIterator> + Send {}

impl<R: IntoIterator<Item = Output, IntoIter: ExactSizeIterator> + Send> Outputs for R {}

macro_rules! outputs {
    ($($variant:ident($element:ty)),*) => {
        /// A result, in C order.
        pub enum Output {
            $($variant(ArrayD<$element>),)*
        }

        $(impl From<ArrayD<$element>> for Output {
            fn from(array: ArrayD<$element>) -> Self {
                Self::$variant(array)
            }
        })*
    };
}
outputs!(F32(f32), F64(f64), C32(Complex32), C64(Complex64), I32(i32), I64(i64), Indices(usize), Counts(u64));

/// Sets an option of one of the library's builders, if it is given.
pub trait With: Sized {
    #[inline]
    fn with<T>(self, value: Option<T>, set: impl FnOnce(Self, T) -> Self) -> Self {
        if let Some(value) = value { set(self, value) } else { self }
    }
}

impl<Builder> With for Builder {}
