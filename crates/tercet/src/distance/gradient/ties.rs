//! For `p = inf`: the coordinates that share a pair's largest difference.

use crate::runtime::simd::{Real, Vector};

/// Fills `shares`, which is padded to whole vectors, with `upstream` times the gradient with respect to `x`. Fails
/// if no difference is `distance`, which is positive.
#[inline(always)]
pub fn share_ties<T: Real, V: Vector<Scalar = T>>(
    [x, y]: [&[T]; 2],
    distance: T,
    upstream: T,
    shares: &mut [T],
) -> bool {
    let (sign, nowhere) = (V::of(-0.0), V::of(f64::NEG_INFINITY));
    let mut top = nowhere;
    for k in (0..x.len()).step_by(V::LANES) {
        let (diff, lost) = V::load_partial(&x[k..]).two_sum(V::load_partial(&y[k..]) ^ sign);
        // Differences that `f32` rounds alike are told apart, as in a pair that is taken alone.
        let excess = if T::IS_F32 { lost ^ diff & sign } else { V::zero() };
        let excess = diff.abs().eq(V::splat(distance)).select(excess, nowhere);
        excess.store(&mut shares[k..]);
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
    for k in (0..x.len()).step_by(V::LANES) {
        ties += V::load(&shares[k..]).eq(V::splat(top)).bits().count_ones();
    }
    let share = V::splat(upstream / T::of(ties.into()));
    for k in (0..x.len()).step_by(V::LANES) {
        let signed = share ^ (V::load_partial(&x[k..]) - V::load_partial(&y[k..])) & sign;
        (signed & V::load(&shares[k..]).eq(V::splat(top))).store(&mut shares[k..]);
    }
    true
}
