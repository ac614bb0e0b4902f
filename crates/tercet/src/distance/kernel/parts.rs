//! Everything that the engine needs to know about a metric.
//!
//! Rows go through an optional [`Transform`]. Terms are summed over their coordinates, an optional
//! [`Combine`] makes one sum of several, and a [`Finish`] makes it a distance. Where overflow or underflow
//! leaves that in doubt, `fallback` starts again from the original rows.

use smallvec::{SmallVec, smallvec};

use super::finish::{Combine, Combiner, Finish, Finisher, MAX_SUMS};
use super::geometry::Geometry;
use super::micro::MicroKernel;
use super::pair::Pair;
use super::rounding::Tolerance;
use super::term::{Term, Weighted};
use crate::runtime::array::buffer::{Scratch, vec_of};
use crate::runtime::array::matrix::Matrix;
use crate::runtime::simd::Real;

/// The zeros after the weights: enough for the widest load.
const WEIGHT_PADDING: usize = 64;

pub type Fallback = dyn Fn(Pair) -> f64 + Send + Sync;

pub struct Kernel<T> {
    pub transform: Option<Box<dyn Transform<T>>>,
    pub micro_kernels: SmallVec<[Box<dyn MicroKernel<T>>; MAX_SUMS]>,
    /// A cheaper way to the one sum, right only for rows without NaN or infinity.
    pub finite_micro_kernel: Option<Box<dyn MicroKernel<T>>>,
    /// Padded, or empty.
    pub weights: Vec<T>,
    pub combine: Option<Box<dyn Combiner<T>>>,
    pub finish: Box<dyn Finisher<T>>,
    pub fallback: Option<Box<Fallback>>,
    /// For searches: a distance whose ties are exact, for the pairs that allow one.
    pub exact: Option<Box<dyn Exact>>,
    /// A smaller sum may have lost terms to underflow.
    pub floor: T,
    /// A sum of zero is true if both rows have only zeros and values at least this large.
    pub min_magnitude: T,
    /// Whether NaN may stand for an overflow on the way.
    pub suspects_nan: bool,
    /// Whether NaN and infinity may also stand for something else, such as an infinity that has no weight.
    pub is_ambiguous: bool,
    /// Whether a NaN in a row makes all its distances NaN.
    pub spreads_nan: bool,
    /// A term grows at most as this power of the values.
    pub degree: f64,
    /// Whether it grows exactly so, which lets rows be measured in other units.
    pub is_homogeneous: bool,
    /// The greatest weight.
    pub heaviest: f64,
    /// Present if the transform first subtracts a centre: the rest of it.
    pub after_centring: Option<Box<dyn Transform<T>>>,
    /// Whether the transform depends on other rows, so that only `fallback` depends on the pair alone.
    pub is_approximate: bool,
    /// Present if a search can bound distances without their sums.
    pub geometry: Option<Geometry>,
    /// Present if the sum is a squared Euclidean distance.
    pub product_tolerance: Option<Tolerance>,
}

pub enum AnyKernel {
    Single(Kernel<f32>),
    Double(Kernel<f64>),
}

impl AnyKernel {
    pub fn geometry(&self) -> Option<&Geometry> {
        match self {
            Self::Single(kernel) => kernel.geometry.as_ref(),
            Self::Double(kernel) => kernel.geometry.as_ref(),
        }
    }
}

/// Evaluates an expression with the kernel, whichever its type.
macro_rules! with_kernel {
    ($any:expr, |$kernel:ident| $body:expr) => {
        match $any {
            $crate::distance::kernel::AnyKernel::Single($kernel) => $body,
            $crate::distance::kernel::AnyKernel::Double($kernel) => $body,
        }
    };
}
pub(crate) use with_kernel;

/// `kernel::<f32>(...)` if `is_single`, else `kernel::<f64>(...)`.
macro_rules! either {
    ($is_single:expr, $kernel:ident $arguments:tt) => {
        Ok(if $is_single { AnyKernel::Single($kernel $arguments) } else { AnyKernel::Double($kernel $arguments) })
    };
}
pub(crate) use either;

impl<T: Real> Kernel<T> {
    pub fn new(term: impl Term, finish: impl Finish) -> Self {
        Self::of_sums(Box::new(term), Box::new(finish))
    }

    /// With each coordinate's term multiplied by its weight, if there are any.
    pub fn weighted(term: impl Term, weights: Option<&[f64]>, finish: impl Finish) -> Self {
        let Some(weights) = weights else { return Self::new(term, finish) };
        Self::new(Weighted(term), finish).with_weights(weights)
    }

    fn of_sums(sums: Box<dyn MicroKernel<T>>, finish: Box<dyn Finisher<T>>) -> Self {
        Self {
            transform: None,
            micro_kernels: smallvec![sums],
            finite_micro_kernel: None,
            weights: Vec::new(),
            combine: None,
            finish,
            fallback: None,
            exact: None,
            floor: T::zero(),
            min_magnitude: T::zero(),
            suspects_nan: false,
            is_ambiguous: false,
            spreads_nan: true,
            degree: 1.0,
            is_homogeneous: false,
            heaviest: 1.0,
            after_centring: None,
            is_approximate: false,
            geometry: None,
            product_tolerance: None,
        }
    }

    /// For [`Weighted`] terms.
    pub fn with_weights(self, weights: &[f64]) -> Self {
        // Zero times a term that overflowed is NaN.
        let (has_zero, heaviest) = (weights.contains(&0.0), weights.iter().fold(0.0, |most, w| w.max(most)));
        let weights = vec_of(weights.iter().chain(&[0.0; WEIGHT_PADDING]).map(|&weight| T::of(weight)));
        Self { weights, heaviest, suspects_nan: has_zero, is_ambiguous: has_zero, ..self }
    }

    /// A further sum over the same coordinates. Its tiles must be as wide as the first's.
    pub fn and(mut self, term: impl Term) -> Self {
        self.micro_kernels.push(Box::new(term));
        self
    }

    pub fn after(self, transform: impl Transform<T> + 'static) -> Self {
        Self { transform: Some(Box::new(transform)), ..self }
    }

    pub fn combined(self, combine: impl Combine) -> Self {
        Self { combine: Some(Box::new(combine)), ..self }
    }

    pub fn with_fallback(self, fallback: impl Fn(Pair) -> f64 + Send + Sync + 'static) -> Self {
        Self { fallback: Some(Box::new(fallback)), ..self }
    }

    /// The weights from coordinate `first` on.
    #[inline]
    pub fn weights_from(&self, first: usize) -> &[T] {
        self.weights.get(first..).unwrap_or_default()
    }
}

/// Replaces each row by another.
pub trait Transform<T>: Send + Sync {
    /// The coordinates of a new row.
    fn width(&self) -> usize;

    /// Whether a value for [`Combine`] follows them.
    fn has_stat(&self) -> bool {
        false
    }

    /// A rough cost for each original coordinate.
    fn cycles(&self) -> f64 {
        1.0
    }

    /// Fills `out` with the new rows, statistics included. Each original row comes as it is stored.
    fn apply(&self, rows: Matrix, out: &mut [T], scratch: &mut Workspace);

    /// Present if a few coordinates can be transformed at a time, once their row has been read.
    fn piecewise(&self) -> Option<&dyn Piecewise<T>> {
        None
    }
}

/// What a [`Piecewise`] transform must know of a whole row.
#[derive(Clone, Copy, Default)]
pub struct Summary {
    pub shifts: [f64; 3],
    pub factors: [f64; 3],
}

/// A [`Transform`] in two passes, with the same bits, for rows that are too long to be held.
pub trait Piecewise<T> {
    fn summarise(&self, row: Matrix, scratch: &mut Workspace) -> Summary;
    /// Fills `out` with the new coordinates from `first` on, of which `piece` has the original ones.
    fn apply_to(&self, piece: Matrix, first: usize, rows: &[Summary], out: &mut [T], scratch: &mut Workspace);
}

/// A distance whose ties are exact, for the rows that allow one.
pub trait Exact: Send + Sync {
    /// The length of a prepared row.
    fn width(&self) -> usize;
    /// Rules most rows out at a glance.
    fn may_suit(&self, row: Matrix) -> bool;
    /// Tells whether the row allows one.
    fn prepare(&self, row: Matrix, out: &mut [f64], scratch: &mut Workspace) -> bool;
    fn distance(&self, x: &[f64], y: &[f64]) -> f64;
}

#[derive(Default)]
pub struct Workspace {
    pub narrow: Scratch<f32>,
    pub wide: Scratch<f64>,
    pub order: Scratch<(i64, usize)>,
}
