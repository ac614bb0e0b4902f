//! For `p = inf`: the coordinates that share a pair's largest difference.

use crate::runtime::simd::{Real, Vector};

/// Fills `shares`, which is padded to whole vectors, with `upstream` times the gradient with respect to `x`. Fails
/// if no difference is `distance`, which is positive.
#[inline(always)]
pub fn share_ties<T: Real, V: Vector<Scalar = T>, const IS_PADDED: bool>(
    [x, y]: [&[T]; 2],
    distance: T,
    upstream: T,
    shares: &mut [T],
) -> bool {
    #[inline(always)]
    fn load<V: Vector, const IS_PADDED: bool>(values: &[V::Scalar]) -> V {
        if IS_PADDED { V::load(values) } else { V::load_partial(values) }
    }
    let (sign, nowhere, shares) =
        (V::of(-0.0), V::of(f64::NEG_INFINITY), &mut shares[..x.len().next_multiple_of(V::LANES)]);
    let (y, mut top) = (&y[..x.len()], nowhere);
    for (shares, k) in shares.chunks_exact_mut(V::LANES).zip((0..).step_by(V::LANES)) {
        let (x, y) = (load::<V, IS_PADDED>(&x[k..]), load::<V, IS_PADDED>(&y[k..]));
        let (diff, lost) = x.two_sum(y ^ sign);
        // Differences that `f32` rounds alike are told apart, as in a pair that is taken alone.
        let excess = if T::IS_F32 { lost ^ diff & sign } else { V::zero() };
        let excess = diff.abs().eq(V::splat(distance)).select(excess, nowhere);
        excess.store(shares);
        top = top.max(excess);
    }
    let top = top.fold(
        #[inline(always)]
        |a, b| a.max(b),
    );
    if top == T::neg_infinity() {
        return false;
    }
    let mut ties = 0;
    for excess in shares.chunks_exact(V::LANES) {
        ties += V::load(excess).eq(V::splat(top)).bits().count_ones();
    }
    let share = V::splat(upstream / T::of(ties.into()));
    for (shares, k) in shares.chunks_exact_mut(V::LANES).zip((0..).step_by(V::LANES)) {
        let signed = share ^ (load::<V, IS_PADDED>(&x[k..]) - load::<V, IS_PADDED>(&y[k..])) & sign;
        (signed & V::load(shares).eq(V::splat(top))).store(shares);
    }
    true
}
