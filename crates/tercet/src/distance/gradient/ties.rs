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

/// Adds `share`, with the difference's sign, to both `sums` wherever the difference is `distance`. Adds nothing, and
/// fails, if rounding may have made some of those ties. All are whole vectors.
#[inline(always)]
pub fn add_exact_ties<T: Real, V: Vector<Scalar = T>>(
    [x, y]: [&[T]; 2],
    distance: T,
    share: T,
    sums: [&mut [T]; 2],
) -> bool {
    let (sign, pairs) = (V::of(-0.0), x.chunks_exact(V::LANES).zip(y.chunks_exact(V::LANES)));
    let mut is_rounded = V::zero();
    for (x, y) in pairs.clone().filter(|_| T::IS_F32) {
        is_rounded = is_rounded | V::load(x).two_sum(V::load(y) ^ sign).1;
    }
    if is_rounded.ne(V::zero()).bits() != 0 {
        return false;
    }
    let [x_sums, y_sums] = sums.map(|sums| sums.chunks_exact_mut(V::LANES));
    for ((x, y), (x_sums, y_sums)) in pairs.zip(x_sums.zip(y_sums)) {
        let diff = V::load(x) - V::load(y);
        let shares = (V::splat(share) ^ diff & sign) & diff.abs().eq(V::splat(distance));
        (V::load(x_sums) + shares).store(x_sums);
        (V::load(y_sums) + shares).store(y_sums);
    }
    true
}
