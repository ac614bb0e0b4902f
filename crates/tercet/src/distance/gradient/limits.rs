//! Which pairs whole vectors of the arithmetic's own type can take without overflow or underflow.

use super::derivative::{Derivative, LARGEST_PLAIN_ORDER, Order, Rule};
use crate::ElementType;
use crate::runtime::array::buffer::vec_of;
use crate::runtime::simd::{Lanes, MAX_LANES, Real, set_bits};

pub struct Limits<T> {
    order: Order,
    /// The least and the greatest size of a value that isn't zero, and of a distance.
    sizes: [T; 2],
    distances: [T; 2],
    /// Whether only equal rows have a distance of zero.
    trusts_zero: bool,
    /// Shares are found as if each coordinate had the heaviest weight, and then multiplied by these, which are
    /// padded, or empty. So nothing underflows too early.
    pub weights: Vec<T>,
    heaviest: f64,
}

impl<T: Real> Limits<T> {
    /// `None` if they can take no pair. `stored` is the distances' type.
    pub fn new(rule: Rule, stored: ElementType) -> Option<Self> {
        let p = if let Order::Norm(p) = rule.order { p } else { 2.0 };
        let weights = rule.weights.unwrap_or_default();
        let weights =
            || weights.iter().map(|&weight| if p.is_finite() { weight } else { f64::from(weight > 0.0) });
        let is_moderate = |weight: f64| {
            weight == 0.0 || [weight, weight.powf(p.recip())].iter().all(|w| (1e-8..1e8).contains(w))
        };
        if rule.sides.is_some() || p > LARGEST_PLAIN_ORDER && p.is_finite() || !weights().all(is_moderate) {
            return None;
        }
        let heaviest = weights().reduce(f64::max).filter(|&weight| weight > 0.0).unwrap_or(1.0);
        let padding = [0.0; MAX_LANES].into_iter().filter(|_| rule.weights.is_some());

        let (tiniest, huge) = (T::min_positive_value(), T::max_value() / T::of(4.0));
        let least = if stored == ElementType::F32 { T::of(f32::MIN_POSITIVE.into()) } else { tiniest };
        // Below order 2, a difference counts even where its ratio to the distance would underflow.
        let (least_size, most) = if p < 2.0 && p != 1.0 {
            (tiniest.sqrt(), T::epsilon() / tiniest.sqrt())
        } else {
            (T::zero(), huge)
        };
        Some(Self {
            order: rule.order,
            sizes: [least_size, huge],
            distances: [least, most],
            trusts_zero: stored == T::TYPE && rule.weights.is_none(),
            weights: vec_of(weights().chain(padding).map(|weight| T::of(weight / heaviest))),
            heaviest,
        })
    }

    /// A mask of the values that lie beyond them.
    #[inline(always)]
    pub fn excludes<V: Lanes<Scalar = T>>(&self, values: V) -> V {
        let size = values.abs();
        size.le(V::splat(self.sizes[1])).not() | size.lt(V::splat(self.sizes[0])) & size.ne(V::zero())
    }

    /// Whether a pair with this distance is known to add nothing.
    #[inline(always)]
    pub fn is_idle(&self, distance: T) -> bool {
        self.trusts_zero && distance == T::zero()
    }

    /// Turns whole vectors of upstream gradients into the factors of the derivatives, and distances into their
    /// inverses. A pair beyond the limits gets zeros, and `suspect` its index.
    #[inline(always)]
    pub fn weigh<K: Derivative, V: Lanes<Scalar = T>>(
        &self,
        factors: &mut [T],
        distances: &mut [T],
        mut suspect: impl FnMut(usize),
    ) {
        let ([least, most], scale) = (self.distances.map(V::splat), V::of(self.heaviest));
        for first in (0..factors.len()).step_by(V::LANES) {
            let (upstream, distance) = (V::load(&factors[first..]), V::load(&distances[first..]));
            let factor = match self.order {
                Order::Squares(factor) => upstream * V::of(factor * self.heaviest),
                Order::Norm(2.0) => upstream / distance,
                Order::Norm(_) | Order::Dot => upstream,
            };
            let mut is_plain = V::splat(T::min_positive_value()).le(factor.abs());
            let factor = if matches!(self.order, Order::Squares(_)) { factor } else { factor * scale };
            is_plain = is_plain & factor.is_finite() & V::splat(T::min_positive_value()).le(factor.abs());
            let mut counts = upstream.ne(V::zero());
            if self.order.needs_distances() {
                is_plain = is_plain & least.le(distance) & distance.le(most);
                if self.trusts_zero {
                    counts = counts & distance.ne(V::zero());
                }
            }
            (factor & is_plain).store(&mut factors[first..]);
            if K::IS_RELATIVE {
                ((V::of(1.0) / distance) & is_plain).store(&mut distances[first..]);
            }
            for lane in set_bits((counts & is_plain.not()).bits()) {
                suspect(first + lane);
            }
        }
    }
}
