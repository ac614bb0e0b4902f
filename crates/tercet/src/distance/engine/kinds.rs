//! Which zeros, infinities and NaNs among the distances are true. It follows from each row's kind.

use super::k_blocks::each_run;
use super::scale::is_product;
use crate::distance::kernel::Kernel;
use crate::runtime::array::buffer::{Scratch, grow};
use crate::runtime::array::matrix::Matrix;
use crate::runtime::simd::{Real, Vector, dispatch};

/// The kinds of up to 64 rows, with a bit for each. One row's kind fills every bit.
#[derive(Clone, Copy, Default)]
pub struct Kinds {
    pub known: u64,
    /// It has a NaN, which spreads.
    pub nan: u64,
    /// No value is small enough to underflow.
    coarse: u64,
    /// No finite value is large enough to overflow.
    moderate: u64,
}

/// Which of up to 64 distances have each value that may be false.
#[derive(Clone, Copy, Default)]
pub struct Flags {
    pub zero: u64,
    pub infinite: u64,
    pub nan: u64,
}

impl Flags {
    /// Those of these flags that the distances raise.
    #[inline(always)]
    pub fn among<V: Vector>(self, distances: &[V::Scalar]) -> Self {
        let (mut zero, mut infinite, mut nan) = (0, 0, 0);
        for (index, values) in distances.chunks(V::LANES).enumerate() {
            let values = if values.len() == V::LANES { V::load(values) } else { V::load_partial(values) };
            zero |= values.eq(V::zero()).bits() << (index * V::LANES);
            infinite |= values.abs().eq(V::of(f64::INFINITY)).bits() << (index * V::LANES);
            nan |= values.is_nan().bits() << (index * V::LANES);
        }
        zero &= u64::MAX >> (64 - distances.len());
        Self { zero: zero & self.zero, infinite: infinite & self.infinite, nan: nan & self.nan }
    }

    #[inline(always)]
    pub fn any(self) -> u64 {
        self.zero | self.infinite | self.nan
    }
}

#[derive(Clone, Copy)]
pub struct Classifier<T> {
    /// The least size of a coarse value, and the greatest of a moderate one.
    least: T,
    most: T,
    spreads_nan: bool,
    is_ambiguous: bool,
    /// Infinity times a factor that underflowed is NaN.
    may_lose_factors: bool,
}

impl<T: Real> Classifier<T> {
    pub fn new(kernel: &Kernel<T>, scale: T, width: usize) -> Self {
        // `Power` multiplies by the reciprocal of epsilon on its way.
        let term = (T::max_value() * T::epsilon()).wide() / 8.0;
        let growth = width as f64 * kernel.heaviest.max(1.0);
        let most = match kernel.degree {
            1.0 => term / growth,
            ..1.0 => term / growth.powf(kernel.degree.recip()),
            degree => (term / growth).powf(degree.recip()),
        };
        Self {
            least: kernel.min_magnitude / scale,
            most: T::of(most / 2.0 / scale.wide()).min(T::max_value()),
            spreads_nan: kernel.spreads_nan,
            is_ambiguous: kernel.is_ambiguous,
            may_lose_factors: scale < T::one() && is_product(kernel),
        }
    }

    pub fn kind(&self, row: Matrix, scratch: &mut Scratch<T>) -> Kinds {
        #[inline(always)]
        fn look<V: Vector>(values: &[V::Scalar], least: V::Scalar, most: V::Scalar) -> [bool; 3] {
            let (mut nan, mut fine, mut large) = (V::zero(), V::zero(), V::zero());
            for values in values.chunks(V::LANES) {
                let size =
                    if values.len() == V::LANES { V::load(values) } else { V::load_partial(values) }.abs();
                nan = nan | size.is_nan();
                fine = fine | size.lt(V::splat(least)) & V::zero().lt(size);
                large = large | V::splat(most).lt(size) & size.is_finite();
            }
            [nan.bits() != 0, fine.bits() != 0, large.bits() != 0]
        }
        let (mut nan, mut fine, mut large) = (false, false, false);
        each_run(row, scratch, |values| {
            let found = dispatch!(S => look::<T::Vector<S>>(values, self.least, self.most));
            (nan, fine, large) = (nan | found[0], fine | found[1], large | found[2]);
        });
        let [nan, coarse, moderate] =
            [nan && self.spreads_nan, !fine, !(large || fine && self.may_lose_factors)]
                .map(|holds| u64::from(holds).wrapping_neg());
        Kinds { known: u64::MAX, nan, coarse, moderate }
    }

    /// The flags that remain between rows of these kinds. A row that isn't known yet settles none.
    #[inline(always)]
    pub fn unsettled(&self, flags: Flags, x: Kinds, y: Kinds) -> u64 {
        // Without an overflow, infinity and NaN can only have come from the rows.
        let moderate = if self.is_ambiguous { 0 } else { x.moderate & y.moderate };
        let true_nan = x.nan | y.nan | moderate;
        flags.zero & !(x.coarse & y.coarse) | flags.infinite & !moderate | flags.nan & !true_nan
    }
}

/// The kinds of a side's rows, each found when it is first asked for.
#[derive(Default)]
pub struct SideKinds(Vec<Kinds>);

impl SideKinds {
    /// Must be called when the side changes.
    pub fn forget(&mut self) {
        self.0.clear();
    }

    /// What is known so far of the rows from `64 * word` on.
    #[inline(always)]
    pub fn word(&self, word: usize) -> Kinds {
        self.0.get(word).copied().unwrap_or_default()
    }

    #[inline]
    pub fn of<T: Real>(
        &mut self,
        classifier: &Classifier<T>,
        side: Matrix,
        row: usize,
        scratch: &mut Scratch<T>,
    ) -> Kinds {
        if self.0.is_empty() {
            grow(&mut self.0, side.rows().div_ceil(64));
            self.0.resize(side.rows().div_ceil(64), Kinds::default());
        }
        let (word, bit) = (&mut self.0[row / 64], 1 << (row % 64));
        if word.known & bit == 0 {
            let kind = classifier.kind(side.row(row), scratch);
            word.known |= bit;
            word.nan |= kind.nan & bit;
            word.coarse |= kind.coarse & bit;
            word.moderate |= kind.moderate & bit;
        }
        let own = |bits: u64| u64::from(bits & bit != 0).wrapping_neg();
        Kinds { known: u64::MAX, nan: own(word.nan), coarse: own(word.coarse), moderate: own(word.moderate) }
    }
}
