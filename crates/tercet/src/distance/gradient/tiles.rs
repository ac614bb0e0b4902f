//! The inner loops, with the coordinates across the lanes: one difference serves both sides' sums.

use std::ops::Range;

use super::derivative::Derivative;
use super::limits::Limits;
use super::ties::{add_exact_ties, share_ties};
use crate::distance::operands::Entry;
use crate::runtime::exec::threads::ranges;
use crate::runtime::simd::{Bundle, Lanes, Real, Vector};

/// Rows of x that stay in registers, with their sums.
pub const TILE_ROWS: usize = 8;
/// A tile's coordinates of this many rows of y stay in the first cache, with their sums.
const CHAIN: usize = 64;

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
    /// The other side's sums mean nothing.
    pub wanted: [bool; 2],
}

impl<T: Real> RowBlock<'_, T> {
    /// Adds the shares of the pairs that lie within `limits`, and lists the others in `suspects`.
    #[inline(always)]
    pub fn add<K: Derivative, V: Vector<Scalar = T>>(
        &mut self,
        derivative: K,
        limits: &Limits<T>,
        suspects: &mut Vec<Entry>,
    ) {
        let pitch = self.pitch;
        limits.weigh::<K, V>(self.factors, self.distances, |at| {
            suspects.push(Entry { row: at / pitch, column: at % pitch })
        });
        // A heavy derivative leaves little to spare.
        match self.wanted {
            [true, false] if !K::IS_HEAVY => self.add_tiles::<K, V, true, false>(derivative),
            [false, true] if !K::IS_HEAVY => self.add_tiles::<K, V, false, true>(derivative),
            _ => self.add_tiles::<K, V, true, true>(derivative),
        }
    }

    #[inline(always)]
    fn add_tiles<K: Derivative, V: Vector<Scalar = T>, const X: bool, const Y: bool>(
        &mut self,
        derivative: K,
    ) {
        let (rows, columns) = (self.x.len() / self.stride, self.y.len() / self.stride);
        assert!(rows % TILE_ROWS == 0 && self.width.next_multiple_of(V::LANES) <= self.stride);
        assert!(self.x_sums.len() == self.x.len() && self.y_sums.len() == self.y.len());
        assert!(columns <= self.pitch && self.factors.len().min(self.distances.len()) >= rows * self.pitch);
        // With more registers, each factor serves two vectors. A heavy derivative waits in memory anyway, and
        // needs many steps under way.
        let is_wide = !V::HAS_16_REGISTERS && !K::IS_HEAVY;
        let paired = if is_wide { self.width.div_ceil(V::LANES) / 2 * 2 * V::LANES } else { 0 };
        for chain in ranges(columns, if is_wide { CHAIN } else { 2 * CHAIN }) {
            // SAFETY: the tiles lie within the lengths just checked.
            unsafe {
                if const { !V::HAS_16_REGISTERS && !K::IS_HEAVY } {
                    self.strip::<K, Bundle<V, 2>, { TILE_ROWS / 2 }, X, Y>(derivative, &chain, 0..paired);
                }
                if const { V::HAS_16_REGISTERS && !K::IS_HEAVY } {
                    self.strip::<K, V, { TILE_ROWS / 2 }, X, Y>(derivative, &chain, 0..self.width);
                } else {
                    self.strip::<K, V, TILE_ROWS, X, Y>(derivative, &chain, paired..self.width);
                }
            }
        }
    }

    /// Covers some coordinates of all the rows with tiles.
    ///
    /// # Safety
    /// The `columns` exist, and so do the vectors that cover the `coordinates`.
    #[inline(always)]
    unsafe fn strip<K: Derivative, V: Lanes<Scalar = T>, const ROWS: usize, const X: bool, const Y: bool>(
        &mut self,
        derivative: K,
        columns: &Range<usize>,
        coordinates: Range<usize>,
    ) {
        let rows = self.x.len() / self.stride;
        for k in coordinates.step_by(V::LANES) {
            for row in (0..rows).step_by(ROWS) {
                // SAFETY: passed on, and the rows are whole tiles.
                unsafe { self.tile::<K, V, ROWS, X, Y>(derivative, row, columns.clone(), k) };
            }
        }
    }

    /// # Safety
    /// The rows from `row` on, the `columns`, and a vector from coordinate `k` on all exist.
    #[inline(always)]
    unsafe fn tile<K: Derivative, V: Lanes<Scalar = T>, const ROWS: usize, const X: bool, const Y: bool>(
        &mut self,
        derivative: K,
        row: usize,
        columns: Range<usize>,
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
                let y = Bundle([V::read(y.add(column * stride + k)); ROWS]);
                let mut diffs = x - y;
                if K::IS_RELATIVE {
                    for (offset, diff) in diffs.0.iter_mut().enumerate() {
                        *diff = *diff * V::splat(inverses.add(offset * pitch + column).read());
                    }
                }
                let (derivatives, place) = (derivative.at(diffs), y_sums.add(column * stride + k));
                let [of_x, of_y] = if K::IS_PRODUCT { [y, x ^ Lanes::of(-0.0)] } else { [derivatives; 2] };
                let mut y_sum = V::read(place);
                for offset in 0..ROWS {
                    let factor = V::splat(factors.add(offset * pitch + column).read());
                    if X {
                        sums.0[offset] = of_x.0[offset].mul_add(factor, sums.0[offset]);
                    }
                    y_sum = of_y.0[offset].mul_add(factor, y_sum);
                }
                if Y {
                    y_sum.write(place);
                }
            }
        }
        for (offset, sum) in sums.0.into_iter().enumerate() {
            let place = &mut self.x_sums[(row + offset) * stride + k..];
            (V::load(place) + sum).store(place);
        }
    }

    /// For `p = inf`: adds each pair's share at the coordinates whose difference is the distance, and lists the
    /// pairs that have none. `shares` has room for a row.
    #[inline(always)]
    pub fn add_largest<V: Vector<Scalar = T>>(
        &mut self,
        limits: &Limits<T>,
        shares: &mut [T],
        suspects: &mut Vec<Entry>,
    ) {
        let padded = self.width.next_multiple_of(V::LANES);
        for (row, x) in self.x.chunks_exact(self.stride).enumerate() {
            for (column, y) in self.y.chunks_exact(self.stride).enumerate() {
                let (upstream, distance) =
                    (self.factors[row * self.pitch + column], self.distances[row * self.pitch + column]);
                if upstream == T::zero() || limits.is_idle(distance) {
                    continue;
                }
                let ((x, y), mut ties, mut at) = ((&x[..padded], &y[..padded]), 0, 0);
                for (index, (x, y)) in x.chunks_exact(V::LANES).zip(y.chunks_exact(V::LANES)).enumerate() {
                    let bits = (V::load(x) - V::load(y)).abs().eq(V::splat(distance)).bits();
                    ties += bits.count_ones();
                    at = std::hint::select_unpredictable(
                        bits != 0,
                        index * V::LANES + bits.trailing_zeros() as usize,
                        at,
                    );
                }
                if ties == 0 || distance == T::zero() {
                    suspects.push(Entry { row, column });
                    continue;
                } else if ties > 1 {
                    let x_sums = &mut self.x_sums[row * self.stride..];
                    let y_sums = &mut self.y_sums[column * self.stride..];
                    if add_exact_ties::<T, V>(
                        [x, y],
                        distance,
                        upstream / T::of(ties.into()),
                        [x_sums, y_sums],
                    ) {
                        continue;
                    }
                    share_ties::<T, V, true>([x, y], distance, upstream, shares);
                    for sums in [x_sums, y_sums] {
                        for (sums, shares) in
                            sums[..padded].chunks_exact_mut(V::LANES).zip(shares.chunks_exact(V::LANES))
                        {
                            (V::load(sums) + V::load(shares)).store(sums);
                        }
                    }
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
