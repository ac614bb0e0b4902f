//! The inner loops, with the coordinates across the lanes: one difference serves both sides' sums.

use super::derivative::{Derivative, Order};
use crate::distance::operands::Entry;
use crate::runtime::exec::threads::ranges;
use crate::runtime::simd::{Bundle, Lanes, Real, Vector, set_bits};

/// Rows of x that stay in registers, with their sums.
pub const TILE_ROWS: usize = 8;
/// One vector of this many rows of y stays in the first cache, with their sums.
const CHAIN: usize = 128;

/// Some rows of x against a block's rows of y. Rows, and their sums, are padded with zeros to `stride` values.
pub struct RowBlock<'a, T> {
    /// A whole number of tiles.
    pub x: &'a [T],
    pub y: &'a [T],
    pub x_sums: &'a mut [T],
    /// These come out negated.
    pub y_sums: &'a mut [T],
    pub stride: usize,
    pub width: usize,
    /// For each pair, in rows of `pitch`: what comes from upstream, and the distance.
    pub factors: &'a mut [T],
    pub distances: &'a mut [T],
    pub pitch: usize,
}

impl<T: Real> RowBlock<'_, T> {
    /// Adds the shares of the pairs whose distances lie within `limits`, and lists the others in `suspects`.
    #[inline(always)]
    pub fn add<K: Derivative, V: Vector<Scalar = T>>(
        &mut self,
        derivative: K,
        order: Order,
        limits: [T; 2],
        suspects: &mut Vec<Entry>,
    ) {
        self.weigh::<K, V>(order, limits, suspects);
        let (rows, columns) = (self.x.len() / self.stride, self.y.len() / self.stride);
        assert!(rows % TILE_ROWS == 0 && self.width.next_multiple_of(V::LANES) <= self.stride);
        assert!(self.x_sums.len() == self.x.len() && self.y_sums.len() == self.y.len());
        assert!(columns <= self.pitch && self.factors.len().min(self.distances.len()) >= rows * self.pitch);
        for chain in ranges(columns, CHAIN) {
            for k in (0..self.width).step_by(V::LANES) {
                // A heavy derivative waits in memory anyway, and needs many steps under way.
                let is_halved = V::HAS_16_REGISTERS && !K::IS_HEAVY;
                for row in (0..rows).step_by(if is_halved { TILE_ROWS / 2 } else { TILE_ROWS }) {
                    // SAFETY: the tile lies within the lengths just checked.
                    unsafe {
                        if is_halved {
                            self.tile::<K, V, { TILE_ROWS / 2 }>(derivative, row, chain.clone(), k);
                        } else {
                            self.tile::<K, V, TILE_ROWS>(derivative, row, chain.clone(), k);
                        }
                    }
                }
            }
        }
    }

    /// Turns upstream gradients into the factors of the derivatives, and distances into their inverses.
    #[inline(always)]
    fn weigh<K: Derivative, V: Vector<Scalar = T>>(
        &mut self,
        order: Order,
        limits: [T; 2],
        suspects: &mut Vec<Entry>,
    ) {
        let (least, most) = (V::splat(limits[0]), V::splat(limits[1]));
        let rows = self.factors.chunks_exact_mut(self.pitch).zip(self.distances.chunks_exact_mut(self.pitch));
        for (row, (factors, distances)) in rows.enumerate() {
            for first in (0..self.pitch).step_by(V::LANES) {
                let (upstream, distance) = (V::load(&factors[first..]), V::load(&distances[first..]));
                let factor = match order {
                    Order::Squares(factor) => upstream * V::of(factor),
                    Order::Norm(2.0) => upstream / distance,
                    Order::Norm(_) => upstream,
                };
                let mut is_plain = factor.is_finite() & V::splat(T::min_positive_value()).le(factor.abs());
                if order.needs_distances() {
                    is_plain = is_plain & least.le(distance) & distance.le(most);
                }
                (factor & is_plain).store(&mut factors[first..]);
                if K::IS_RELATIVE {
                    ((V::of(1.0) / distance) & is_plain).store(&mut distances[first..]);
                }
                for lane in set_bits((upstream.ne(V::zero()) & is_plain.not()).bits()) {
                    suspects.push(Entry { row, column: first + lane });
                }
            }
        }
    }

    /// # Safety
    /// The rows from `row` on, the `columns`, and a vector from coordinate `k` on all exist.
    #[inline(always)]
    unsafe fn tile<K: Derivative, V: Vector<Scalar = T>, const ROWS: usize>(
        &mut self,
        derivative: K,
        row: usize,
        columns: std::ops::Range<usize>,
        k: usize,
    ) {
        let (stride, pitch, mut x) = (self.stride, self.pitch, Bundle::<V, ROWS>::zero());
        let (y, y_sums, mut sums) = (self.y.as_ptr(), self.y_sums.as_mut_ptr(), x);
        let (factors, inverses) =
            (self.factors[row * pitch..].as_ptr(), self.distances[row * pitch..].as_ptr());
        for (offset, x) in x.0.iter_mut().enumerate() {
            *x = V::load(&self.x[(row + offset) * stride + k..]);
        }
        for column in columns {
            // SAFETY: the caller's tile.
            unsafe {
                let mut diffs = x - Bundle([V::read(y.add(column * stride + k)); ROWS]);
                if K::IS_RELATIVE {
                    for (offset, diff) in diffs.0.iter_mut().enumerate() {
                        *diff = *diff * V::splat(inverses.add(offset * pitch + column).read());
                    }
                }
                let (derivatives, place) = (derivative.at(diffs), y_sums.add(column * stride + k));
                let mut y_sum = V::read(place);
                for offset in 0..ROWS {
                    let factor = V::splat(factors.add(offset * pitch + column).read());
                    sums.0[offset] = derivatives.0[offset].mul_add(factor, sums.0[offset]);
                    y_sum = derivatives.0[offset].mul_add(factor, y_sum);
                }
                y_sum.write(place);
            }
        }
        for (offset, sum) in sums.0.into_iter().enumerate() {
            let place = &mut self.x_sums[(row + offset) * stride + k..];
            (V::load(place) + sum).store(place);
        }
    }

    /// For `p = inf`: adds each pair's share at the one coordinate whose difference is the distance, and lists ties.
    #[inline(always)]
    pub fn add_largest<V: Vector<Scalar = T>>(&mut self, suspects: &mut Vec<Entry>) {
        for (row, x) in self.x.chunks_exact(self.stride).enumerate() {
            for (column, y) in self.y.chunks_exact(self.stride).enumerate() {
                let (upstream, distance) =
                    (self.factors[row * self.pitch + column], self.distances[row * self.pitch + column]);
                if upstream == T::zero() {
                    continue;
                }
                let (mut ties, mut at) = (0, 0);
                for (index, (x, y)) in x.chunks_exact(V::LANES).zip(y.chunks_exact(V::LANES)).enumerate() {
                    let bits = (V::load(x) - V::load(y)).abs().eq(V::splat(distance)).bits();
                    ties += bits.count_ones();
                    at = std::hint::select_unpredictable(
                        bits != 0,
                        index * V::LANES + bits.trailing_zeros() as usize,
                        at,
                    );
                }
                if ties != 1 || distance == T::zero() {
                    suspects.push(Entry { row, column });
                    continue;
                }
                let share = upstream * T::one().copysign(x[at] - y[at]);
                for sum in
                    [&mut self.x_sums[row * self.stride + at], &mut self.y_sums[column * self.stride + at]]
                {
                    *sum = *sum + share;
                }
            }
        }
    }
}
