//! Squared Euclidean distances as `|x|² + |y|² - 2 x·y`, which takes half the arithmetic of differences.
//!
//! That form cancels when a distance is small beside the norms. So both sides are first shifted by a common
//! centre, which shrinks the norms, and each entry is then held against a worst-case bound on its rounding
//! error. Those that fail are listed, to be recomputed from the original rows.

use std::ops::Range;

use super::block::{Block, Side, Staging};
use super::blocking::row_panel_rows;
use super::k_blocks::Totals;
use crate::distance::kernel::{
    Ahead, CHAIN, Dot, MicroKernel, Panels, TILE_ROWS, Tolerance, choose_centre, k_block_width,
};
use crate::distance::operands::Entry;
use crate::runtime::array::buffer::{Scratch, grow};
use crate::runtime::array::matrix::Rows;
use crate::runtime::exec::threads::ranges;
use crate::runtime::simd::{
    Bundle, Lanes, MAX_LANES, Prefetch, READ_AHEAD, Real, Vector, dispatch, lanes, set_bits,
};

#[derive(Default)]
pub struct Gemm<T> {
    y: CentredBlock<T>,
    totals: Totals<T>,
    x_staging: Staging<T>,
    x_rows: Scratch<T>,
    x_centred: Scratch<T>,
}

/// One k-block of a block of y, shifted and packed.
#[derive(Default)]
struct CentredBlock<T> {
    k_block: Option<Range<usize>>,
    centre: Scratch<T>,
    norms: Scratch<T>,
    panels: Panels<T>,
    staging: Staging<T>,
    rows: Scratch<T>,
    centred: Scratch<T>,
}

/// What an entry must pass. With `n` the sum of its two squared norms, its error is at most `error * n`,
/// and it must be above `floor + share * n + curve * n²`.
#[derive(Clone, Copy)]
pub struct Guard<T> {
    error: T,
    floor: T,
    share: T,
    curve: T,
}

impl<T: Real> Guard<T> {
    /// With `n` additions behind the dot product and `m` behind each norm, the error is at most `n + m + 2`
    /// units of the norms' sum.
    pub fn new(width: usize, tolerance: Tolerance, floor: T) -> Self {
        let k_block = width.min(k_block_width::<T>());
        let dot = k_block.min(CHAIN) + k_block / CHAIN;
        let norm = k_block.div_ceil(4 * lanes::<T>()) + 3 + lanes::<T>().ilog2() as usize + 2;
        let across_k_blocks = if k_block < width { 4 } else { 0 };
        let units = (dot + norm + across_k_blocks + 2) as f64;
        let (share, curve) = match tolerance {
            Tolerance::Relative(allowed) => (units / allowed, 0.0),
            // The share keeps the first-order analysis valid.
            Tolerance::Angular(allowed) => (1e-3, (units / allowed).powi(2) / 2.0),
        };
        // Shifting the rows and taking the bound round too.
        let error = T::of(units + 12.0) * T::epsilon() / T::of(2.0);
        Self {
            error,
            floor: floor.max(T::min_positive_value() / T::epsilon()),
            share: T::of(share),
            curve: T::of(curve),
        }
    }
}

/// A row block's dot products, in rows of `stride`, and the squared norms of its two sides.
struct Dots<'s, T> {
    dots: &'s mut [T],
    stride: usize,
    x_norms: &'s mut [T],
    y_norms: &'s [T],
}

impl<T: Real> Gemm<T> {
    /// Must be called when y's block changes.
    pub fn forget(&mut self) {
        self.y.k_block = None;
    }

    /// The squared distances and their row stride, with those in `failures` still wrong. `None` if more than
    /// `most_failures` are.
    pub fn squares(
        &mut self,
        block: &Block<T>,
        guard: Guard<T>,
        most_failures: usize,
        failures: &mut Vec<Entry>,
        ahead: Prefetch,
    ) -> Option<(&mut [T], usize)> {
        let Dots { dots, stride, x_norms, y_norms } = self.dots(block, ahead);
        let columns = block.y.rows.rows();
        failures.clear();
        dispatch!(S => {
            for (row, (dots, &x_norm)) in dots.chunks_exact_mut(stride).zip(&*x_norms).enumerate() {
                grow(failures, columns);
                guard_row::<T::Vector<S>>(guard, dots, x_norm, &y_norms[..columns], row, failures);
                if failures.len() > most_failures {
                    return None;
                }
            }
            Some(())
        })?;
        Some((dots, stride))
    }

    /// Lower bounds on the squared distances, or upper ones, with their row stride and, for each row, how
    /// far they may be from the truth.
    pub fn bounds(&mut self, block: &Block<T>, guard: Guard<T>, are_upper: bool) -> (&mut [T], usize, &[T]) {
        let Dots { dots, stride, x_norms, y_norms } = self.dots(block, Prefetch::NOTHING);
        let factor = if are_upper { T::one() + guard.error } else { T::one() - guard.error };
        dispatch!(S => {
            let (lanes, splat, load) = (<T::Vector<S>>::LANES, <T::Vector<S>>::splat, <T::Vector<S>>::load);
            let mut farthest = splat(T::zero());
            for norms in y_norms.chunks_exact(lanes).map(load) {
                farthest = farthest.max(norms & norms.is_finite());
            }
            let farthest = farthest.fold(Lanes::max);
            for (dots, x_norm) in dots.chunks_exact_mut(stride).zip(&mut *x_norms) {
                let own = splat(*x_norm * factor);
                for (values, y_norms) in dots.chunks_exact_mut(lanes).zip(y_norms.chunks_exact(lanes)) {
                    load(values).mul_add(Lanes::of(-2.0), load(y_norms).mul_add(splat(factor), own)).store(values);
                }
                *x_norm = (guard.error + guard.error) * (*x_norm + farthest);
            }
        });
        (dots, stride, x_norms)
    }

    fn dots(&mut self, block: &Block<T>, ahead: Prefetch) -> Dots<'_, T> {
        let (x, y) = (block.x.rows, block.y.rows);
        let stride = y.rows().next_multiple_of(lanes::<T>());
        let dots_len = (x.rows().next_multiple_of(TILE_ROWS) * stride).next_multiple_of(MAX_LANES);
        let sums =
            self.totals.over_k_blocks(x.columns(), dots_len + stride + x.rows(), false, |k_block, sums| {
                self.y.pack(&block.y, k_block.clone());
                let x = block.x.k_block(k_block.clone(), &mut self.x_staging);
                let (dots, norms) = sums.split_at_mut(dots_len);
                let (y_norms, x_norms) = norms.split_at_mut(stride);
                y_norms.copy_from_slice(&self.y.norms.get()[..stride]);
                for rows in ranges(x.rows(), row_panel_rows::<T>(stride, k_block.len())) {
                    let row_panel = x.slice_rows(rows.clone()).read(&mut self.x_rows);
                    let row_panel = shift(
                        row_panel,
                        self.y.centre.get(),
                        &mut self.x_centred,
                        &mut x_norms[rows.clone()],
                    );
                    let next = x.prefetcher().map_or(Prefetch::NOTHING, |x| x.skip_rows(rows.end));
                    let ahead = Ahead { places: ahead.skip_rows(rows.start), rows: next };
                    Dot.tiles(row_panel, &self.y.panels, &[], &mut dots[rows.start * stride..], ahead);
                }
            });
        let (dots, norms) = sums.split_at_mut(dots_len);
        let (y_norms, x_norms) = norms.split_at_mut(stride);
        Dots { dots, stride, x_norms: &mut x_norms[..x.rows()], y_norms }
    }
}

/// Turns one row of dot products into squared distances, and lists those that can't be trusted.
#[inline(always)]
fn guard_row<V: Vector>(
    guard: Guard<V::Scalar>,
    dots: &mut [V::Scalar],
    x_norm: V::Scalar,
    y_norms: &[V::Scalar],
    row: usize,
    failures: &mut Vec<Entry>,
) {
    // Failures are gathered in words, since a branch for each vector would often be mispredicted.
    for (word, (dots, y_norms)) in dots.chunks_mut(64).zip(y_norms.chunks(64)).enumerate() {
        let mut passed = 0;
        for (index, values) in dots.chunks_exact_mut(V::LANES).enumerate() {
            let rest = &y_norms[index * V::LANES..];
            let norms =
                V::splat(x_norm) + if rest.len() >= V::LANES { V::load(rest) } else { V::load_partial(rest) };
            let square = V::load(values).mul_add(V::of(-2.0), norms);
            square.store(values);
            let share = norms.mul_add(V::splat(guard.curve), V::splat(guard.share));
            let least = norms.mul_add(share, V::splat(guard.floor));
            passed |= least.lt(square).bits() << (index * V::LANES);
        }
        for bit in set_bits(!passed & u64::MAX >> (64 - y_norms.len())) {
            failures.push(Entry { row, column: 64 * word + bit });
        }
    }
}

impl<T: Real> CentredBlock<T> {
    fn pack(&mut self, y: &Side<T>, k_block: Range<usize>) {
        if self.k_block.replace(k_block.clone()) == Some(k_block.clone()) {
            return;
        }
        let y = y.k_block(k_block, &mut self.staging);
        choose_centre(y, &mut self.rows, self.centre.take(y.columns().next_multiple_of(MAX_LANES)));
        let panel_columns = MicroKernel::<T>::panel_columns(&Dot);
        self.panels.start(y.rows(), y.columns(), panel_columns);
        let norms = self.norms.take(self.panels.padded_columns());
        norms[y.rows()..].fill(T::zero());
        for rows in ranges(y.rows(), panel_columns) {
            let panel = y.slice_rows(rows.clone()).read(&mut self.rows);
            let panel = shift(panel, self.centre.get(), &mut self.centred, &mut norms[rows.clone()]);
            self.panels.pack_panel(rows.start, panel.matrix());
        }
    }
}

/// Subtracts `centre` (padded with zeros) from each row, and gives their squared norms. A norm so large that
/// a product might overflow becomes NaN, which fails the guard.
fn shift<'s, T: Real>(
    rows: Rows<T>,
    centre: &[T],
    scratch: &'s mut Scratch<T>,
    norms: &mut [T],
) -> Rows<'s, T> {
    // The extra cache line keeps rows of 4 KiB from competing for the same cache sets.
    let stride = rows.columns().next_multiple_of(MAX_LANES) + MAX_LANES;
    let shifted = scratch.take(rows.rows() * stride);
    let rows_ahead = READ_AHEAD.div_ceil(rows.columns() * size_of::<T>()).min(rows.rows()).min(8);
    dispatch!(S => {
        for (row, (out, norm)) in shifted.chunks_exact_mut(stride).zip(norms).enumerate() {
            rows.prefetcher().skip_rows(row + rows_ahead).prefetch(1, 0..rows.columns());
            let square = shift_row::<T::Vector<S>>(rows.row(row), centre, out);
            *norm = if square < T::max_value() / T::of(8.0) { square } else { T::nan() };
        }
    });
    Rows::new(shifted, rows.rows(), rows.columns(), stride)
}

#[inline(always)]
fn shift_row<V: Vector>(row: &[V::Scalar], centre: &[V::Scalar], out: &mut [V::Scalar]) -> V::Scalar {
    let (mut sums, step) = (Bundle::<V, 4>::zero(), 4 * V::LANES);
    for ((values, centre), out) in
        row.chunks_exact(step).zip(centre.chunks_exact(step)).zip(out.chunks_exact_mut(step))
    {
        let shifted = Bundle::load(values) - Bundle::load(centre);
        shifted.store(out);
        sums = shifted.mul_add(shifted, sums);
    }
    let [a, b, c, d] = sums.0;
    let mut sum = (a + b) + (c + d);
    for start in (row.len() / step * step..row.len()).step_by(V::LANES) {
        let shifted = V::load_partial(&row[start..]) - V::load(&centre[start..]);
        shifted.store(&mut out[start..]);
        sum = shifted.mul_add(shifted, sum);
    }
    sum.sum()
}
