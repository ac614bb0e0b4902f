//! The few smallest of many numbers, held in order in whole vectors.

use crate::runtime::simd::Vector;

/// Puts each value in its place in `sorted`, whose largest drop out. None is NaN.
#[inline(always)]
pub fn insert<V: Vector>(sorted: &mut [V::Scalar], values: impl Iterator<Item = V::Scalar>) {
    let lowest = V::of(f64::NEG_INFINITY);
    if sorted.len() == V::LANES {
        let mut own = V::load(sorted);
        for value in values {
            own = own.min(own.slide(lowest).max(V::splat(value)));
        }
        return own.store(sorted);
    }
    for value in values {
        let mut before = lowest;
        for place in sorted.chunks_exact_mut(V::LANES) {
            let own = V::load(place);
            own.min(own.slide(before).max(V::splat(value))).store(place);
            before = own;
        }
    }
}
