//! What a metric adds up over the coordinates.

use crate::runtime::simd::Lanes;

/// What one coordinate contributes. Two zeros must contribute nothing, since rows are padded with them.
pub trait Term: Copy + Send + Sync + 'static {
    /// A rough cost of one vector's step.
    const CYCLES: f64 = 1.0;
    /// Whether terms combine by their maximum rather than their sum.
    const IS_MAXIMUM: bool = false;
    const IS_WEIGHTED: bool = false;
    /// Whether a step needs at most one spare register, so that a whole tile fits in sixteen.
    const NEEDS_FEW_REGISTERS: bool = false;

    fn add_to<V: Lanes>(self, sum: V, x: V, y: V) -> V;

    /// Makes a float of what [`Self::add_to`] keeps in another form.
    #[inline(always)]
    fn to_float<V: Lanes>(sum: V) -> V {
        sum
    }
}

/// Defines a [`Term`] without parameters.
macro_rules! term {
    ($name:ident { $($constant:item)* } |$sum:ident, $x:ident, $y:ident| $body:expr) => {
        #[derive(Clone, Copy)]
        pub struct $name;

        impl $crate::distance::kernel::Term for $name {
            $($constant)*

            #[inline(always)]
            fn add_to<V: Lanes>(self, $sum: V, $x: V, $y: V) -> V {
                $body
            }
        }
    };
}
pub(crate) use term;

/// A term that is multiplied by its coordinate's weight.
#[derive(Clone, Copy)]
pub struct Weighted<K>(pub K);

impl<K: Term> Term for Weighted<K> {
    const CYCLES: f64 = K::CYCLES + 0.5;
    const IS_MAXIMUM: bool = K::IS_MAXIMUM;
    const IS_WEIGHTED: bool = true;

    #[inline(always)]
    fn add_to<V: Lanes>(self, sum: V, x: V, y: V) -> V {
        self.0.add_to(sum, x, y)
    }
}

/// Adds a term, times `weight` if it is weighted.
#[inline(always)]
pub fn step<K: Term, V: Lanes>(term: K, sum: V, x: V, y: V, weight: V) -> V {
    match (K::IS_WEIGHTED, K::IS_MAXIMUM) {
        (false, _) => term.add_to(sum, x, y),
        // Adding to a negative zero changes nothing, so the compiler leaves it out.
        (true, false) => term.add_to(V::of(-0.0), x, y).mul_add(weight, sum),
        (true, true) => spreading_max(sum, term.add_to(V::zero(), x, y) * weight),
    }
}

/// The larger of two non-negative numbers, or NaN if either is.
#[inline(always)]
pub fn spreading_max<V: Lanes>(a: V, b: V) -> V {
    a.max(b) | (a + b).is_nan()
}

#[inline(always)]
pub fn merge<K: Term, V: Lanes>(a: V, b: V) -> V {
    if K::IS_MAXIMUM { spreading_max(a, b) } else { a + b }
}

term!(Dot { const NEEDS_FEW_REGISTERS: bool = true; } |sum, x, y| x.mul_add(y, sum));
