//! Puts a few numbers in order with vectors, where branches would be mispredicted.

use crate::runtime::simd::{Bundle, Lanes, Vector};

/// Puts each value in its place in `sorted`, whose largest drop out. None is NaN.
#[inline(always)]
pub fn insert<V: Vector>(sorted: &mut [V::Scalar], values: impl Iterator<Item = V::Scalar>) {
    let lowest = V::of(f64::NEG_INFINITY);
    if sorted.len() == V::LANES {
        return insert_in_registers::<V, 1>(sorted, values);
    } else if sorted.len() == 2 * V::LANES {
        return insert_in_registers::<V, 2>(sorted, values);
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

#[inline(always)]
fn insert_in_registers<V: Vector, const N: usize>(
    sorted: &mut [V::Scalar],
    values: impl Iterator<Item = V::Scalar>,
) {
    let mut all = Bundle::<V, N>::load(sorted);
    for value in values {
        let mut before = V::of(f64::NEG_INFINITY);
        for own in &mut all.0 {
            (*own, before) = (own.min(own.slide(before).max(V::splat(value))), *own);
        }
    }
    all.store(sorted);
}

/// The most keys that [`rank_each`] takes.
pub const MAX_RANKED: usize = 64;

/// Gives `place` the index and the rank of each key. They are distinct, and below 2³⁰.
#[inline(always)]
pub fn rank_each<V: Vector<Scalar = f32>>(
    keys: impl ExactSizeIterator<Item = u32>,
    mut place: impl FnMut(usize, usize),
) {
    let (len, mut floats, mut ranks) = (keys.len(), [0.0; MAX_RANKED], [0.0; MAX_RANKED]);
    // These are the bit patterns of normal floats, in the same order.
    floats.iter_mut().zip(keys).for_each(|(float, key)| *float = f32::from_bits(key + (1 << 23)));
    for (own, ranks) in floats
        .chunks_exact(2 * V::LANES)
        .zip(ranks.chunks_exact_mut(2 * V::LANES))
        .take(len.div_ceil(2 * V::LANES))
    {
        let (own, mut below) = (Bundle::<V, 2>::load(own), Bundle::<V, 2>::zero());
        for &other in &floats[..len] {
            below = below + (Bundle::splat(other).lt(own) & Bundle::of(1.0));
        }
        // Adding this leaves a whole number in the lowest bits.
        (below + Bundle::of(f64::from(1 << 23))).store(ranks);
    }
    ranks[..len]
        .iter()
        .enumerate()
        .for_each(|(index, rank)| place(index, rank.to_bits() as usize % MAX_RANKED));
}
