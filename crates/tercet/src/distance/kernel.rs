//! Everything that a worker needs to know about a metric.
//!
//! Rows go through an optional [`Transform`]. Terms are summed over their coordinates, an optional
//! [`Combine`] makes one sum of several, and a [`Finish`] makes it a distance. Where overflow or underflow
//! leaves that in doubt, `careful` starts again from the original rows.

use smallvec::{SmallVec, smallvec};

use super::finish::{Combine, Combiner, Finish, Finisher};
use super::product::Tolerance;
use super::sums::{Sums, Term, Weighted};
use crate::runtime::array::buffer::Scratch;
use crate::runtime::array::matrix::Matrix;
use crate::runtime::exec::threads::ranges;
use crate::runtime::exec::watch::checkpoint;
use crate::runtime::simd::Real;

pub const MAX_SUMS: usize = 4;
/// The zeros after the weights: enough for the widest load.
const WEIGHT_PADDING: usize = 64;

pub type Careful = dyn Fn(Pair) -> f64 + Sync;
pub type Exact = dyn Fn(Pair) -> Option<f64> + Sync;

pub struct Kernel<T> {
    pub transform: Option<Box<dyn Transform<T>>>,
    pub sums: SmallVec<[Box<dyn Sums<T>>; MAX_SUMS]>,
    /// A cheaper way to the one sum, right only for rows without NaN or infinity.
    pub finite_sums: Option<Box<dyn Sums<T>>>,
    /// Padded, or empty.
    pub weights: Vec<T>,
    pub combine: Option<Box<dyn Combiner<T>>>,
    pub finish: Box<dyn Finisher<T>>,
    pub careful: Option<Box<Careful>>,
    /// For searches: a distance whose ties are exact, for the pairs that allow one.
    pub exact: Option<Box<Exact>>,
    /// A smaller sum may have lost terms to underflow.
    pub floor: T,
    /// A sum of zero is true if both rows have only zeros and values at least this large.
    pub grain: T,
    /// Whether NaN may stand for an overflow on the way.
    pub doubts_nan: bool,
    /// Whether the transform depends on other rows, so that only `careful` depends on the pair alone.
    pub is_approximate: bool,
    /// Whether the one sum depends on the differences alone, and never falls as one grows.
    pub grows_with_gaps: bool,
    /// Present if the sum is a squared Euclidean distance.
    pub product_tolerance: Option<Tolerance>,
}

pub enum AnyKernel {
    Single(Kernel<f32>),
    Double(Kernel<f64>),
}

/// `kernel::<f32>(...)` if `is_single`, else `kernel::<f64>(...)`.
macro_rules! either {
    ($is_single:expr, $kernel:ident $arguments:tt) => {
        Ok(if $is_single { AnyKernel::Single($kernel $arguments) } else { AnyKernel::Double($kernel $arguments) })
    };
}
pub(super) use either;

impl<T: Real> Kernel<T> {
    pub fn new(term: impl Term, finish: impl Finish) -> Self {
        Self::of_sums(Box::new(term), Box::new(finish))
    }

    /// With each coordinate's term multiplied by its weight, if there are any.
    pub fn weighted(term: impl Term, weights: Option<&[f64]>, finish: impl Finish) -> Self {
        let Some(weights) = weights else { return Self::new(term, finish) };
        Self::new(Weighted(term), finish).with_weights(weights)
    }

    fn of_sums(sums: Box<dyn Sums<T>>, finish: Box<dyn Finisher<T>>) -> Self {
        Self {
            transform: None,
            sums: smallvec![sums],
            finite_sums: None,
            weights: Vec::new(),
            combine: None,
            finish,
            careful: None,
            exact: None,
            floor: T::zero(),
            grain: T::zero(),
            doubts_nan: false,
            is_approximate: false,
            grows_with_gaps: false,
            product_tolerance: None,
        }
    }

    /// For [`Weighted`] terms.
    pub fn with_weights(self, weights: &[f64]) -> Self {
        let weights = weights.iter().chain(&[0.0; WEIGHT_PADDING]).map(|&weight| T::of(weight)).collect();
        Self { weights, doubts_nan: true, ..self }
    }

    /// A further sum over the same coordinates. Its tiles must be as wide as the first's.
    pub fn and(mut self, term: impl Term) -> Self {
        self.sums.push(Box::new(term));
        self
    }

    pub fn after(self, transform: impl Transform<T> + 'static) -> Self {
        Self { transform: Some(Box::new(transform)), ..self }
    }

    pub fn combined(self, combine: impl Combine) -> Self {
        Self { combine: Some(Box::new(combine)), ..self }
    }

    pub fn or_carefully(self, careful: impl Fn(Pair) -> f64 + Sync + 'static) -> Self {
        Self { careful: Some(Box::new(careful)), ..self }
    }

    /// The weights from coordinate `first` on.
    #[inline]
    pub fn weights_from(&self, first: usize) -> &[T] {
        self.weights.get(first..).unwrap_or_default()
    }
}

/// Replaces each row by another.
pub trait Transform<T>: Sync {
    /// The coordinates of a new row.
    fn width(&self) -> usize;

    /// Whether a value for [`Combine`] follows them.
    fn has_tag(&self) -> bool {
        false
    }

    /// A rough cost for each original coordinate.
    fn cycles(&self) -> f64 {
        1.0
    }

    /// Fills `out` with the new rows, tags included. Each original row comes as it is stored.
    fn apply(&self, rows: Matrix, out: &mut [T], scratch: &mut Scratches);
}

#[derive(Default)]
pub struct Scratches {
    pub narrow: Scratch<f32>,
    pub wide: Scratch<f64>,
}

/// Two rows, each a matrix of one row.
#[derive(Clone, Copy)]
pub struct Pair<'a> {
    pub x: Matrix<'a>,
    pub y: Matrix<'a>,
}

impl Pair<'_> {
    /// Folds the coordinates, in order: `step` gets each one's index and its two values.
    pub fn fold<A>(self, mut state: A, mut step: impl FnMut(A, usize, f64, f64) -> A) -> A {
        const PART: usize = 64;
        let (mut x, mut y) = ([0.0; PART], [0.0; PART]);
        for part in ranges(self.x.columns(), PART) {
            checkpoint(part.len());
            self.x.slice_columns(part.clone()).copy_to(&mut x, PART);
            self.y.slice_columns(part.clone()).copy_to(&mut y, PART);
            state = part.zip(x.iter().zip(&y)).fold(state, |state, (k, (&x, &y))| step(state, k, x, y));
        }
        state
    }

    /// Adds terms without drift (Kahan's summation).
    pub fn sum(self, mut term: impl FnMut(usize, f64, f64) -> f64) -> f64 {
        let add = |(sum, excess): (f64, f64), k, x, y| {
            let term = term(k, x, y) - excess;
            let next = sum + term;
            (next, if next.is_finite() { (next - sum) - term } else { 0.0 })
        };
        self.fold((0.0, 0.0), add).0
    }
}
