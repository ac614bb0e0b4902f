//! Sums that subtract first: for a row block of a block, or for listed entries.

use std::ops::Range;

use super::block::Block;
use super::blocking::{Method, row_panel_rows};
use super::k_blocks::{Totals, all_values};
use crate::distance::kernel::{Kernel, Panels, RowStats, TILE_ROWS};
use crate::distance::operands::Entry;
use crate::runtime::array::buffer::Scratch;
use crate::runtime::array::matrix::Matrix;
use crate::runtime::exec::threads::ranges;
use crate::runtime::simd::{MAX_LANES, Prefetch, Real, lanes};

#[derive(Default)]
pub struct Direct<T> {
    totals: Totals<T>,
    x_rows: Scratch<T>,
    y_rows: Scratch<T>,
    panels: Panels<T>,
    packed: Option<Range<usize>>,
    y_is_finite: bool,
}

impl<T: Real> Direct<T> {
    /// Must be called when y's block changes.
    pub fn forget(&mut self) {
        self.packed = None;
    }

    /// The row block's combined sums, padded to whole vectors, and their row stride.
    pub fn row_block(
        &mut self,
        kernel: &Kernel<T>,
        method: Method,
        row_block: &Block<T>,
        ahead: Prefetch,
    ) -> (&mut [T], usize) {
        let (x, y) = (row_block.x.rows, row_block.y.rows);
        if method == Method::Pairs {
            let entries =
                (0..x.rows()).flat_map(|row| (0..y.rows()).map(move |column| Entry { row, column }));
            let plane = (x.rows() * y.rows()).next_multiple_of(MAX_LANES);
            let sums = self.totals.over_k_blocks(
                x.columns(),
                plane * kernel.micro_kernels.len(),
                kernel.micro_kernels[0].is_maximum(),
                |k_block, out| {
                    let weights = kernel.weights_from(k_block.start);
                    let x = x.slice_columns(k_block.clone()).read(&mut self.x_rows);
                    let y = y.slice_columns(k_block).read(&mut self.y_rows);
                    for (sums, out) in kernel.micro_kernels.iter().zip(out.chunks_exact_mut(plane)) {
                        sums.pairs(x, y, weights, out);
                    }
                },
            );
            combine_indexed(kernel, row_block, entries, sums, [&mut self.x_rows, &mut self.y_rows]);
            return (sums, y.rows());
        }
        let stride = y.rows().next_multiple_of(lanes::<T>());
        let sums = self.by_tiles(kernel, x, y, stride, ahead);
        combine_crossed(kernel, row_block, sums, stride);
        (sums, stride)
    }

    fn by_tiles(
        &mut self,
        kernel: &Kernel<T>,
        x: Matrix,
        y: Matrix,
        stride: usize,
        ahead: Prefetch,
    ) -> &mut [T] {
        let plane = (x.rows().next_multiple_of(TILE_ROWS) * stride).next_multiple_of(MAX_LANES);
        let is_finite = |rows: Matrix, scratch: &mut Scratch<T>| all_values(rows, scratch, T::is_finite);
        self.totals.over_k_blocks(
            x.columns(),
            plane * kernel.micro_kernels.len(),
            kernel.micro_kernels[0].is_maximum(),
            |k_block, out| {
                let (x, y) = (x.slice_columns(k_block.clone()), y.slice_columns(k_block.clone()));
                let weights = kernel.weights_from(k_block.start);
                if self.packed.replace(k_block.clone()) != Some(k_block) {
                    self.panels.pack(y, kernel.micro_kernels[0].panel_columns());
                    self.y_is_finite = kernel.finite_micro_kernel.is_some() && is_finite(y, &mut self.y_rows);
                }
                for rows in ranges(x.rows(), row_panel_rows::<T>(stride, x.columns())) {
                    let row_panel = x.slice_rows(rows.clone()).read(&mut self.x_rows);
                    let is_finite = self.y_is_finite && is_finite(row_panel.matrix(), &mut self.y_rows);
                    let terms =
                        if is_finite { kernel.finite_micro_kernel.as_slice() } else { &kernel.micro_kernels };
                    for (sums, out) in terms.iter().zip(out.chunks_exact_mut(plane)) {
                        sums.tiles(
                            row_panel,
                            &self.panels,
                            weights,
                            &mut out[rows.start * stride..],
                            ahead.skip_rows(rows.start),
                        );
                    }
                }
            },
        )
    }

    /// The sums of some entries, a plane of whole vectors for each term. Each depends on its two rows alone.
    pub fn indexed_pairs(&mut self, kernel: &Kernel<T>, x: Matrix, y: Matrix, entries: &[Entry]) -> &mut [T] {
        let plane = entries.len().next_multiple_of(MAX_LANES);
        self.totals.over_k_blocks(
            x.columns(),
            plane * kernel.micro_kernels.len(),
            kernel.micro_kernels[0].is_maximum(),
            |k_block, out| {
                let (x, y) = (x.slice_columns(k_block.clone()), y.slice_columns(k_block.clone()));
                let weights = kernel.weights_from(k_block.start);
                for (sums, out) in kernel.micro_kernels.iter().zip(out.chunks_exact_mut(plane)) {
                    if let Some((x, y)) = x.in_place().zip(y.in_place()) {
                        sums.indexed_pairs(x, y, weights, entries, out);
                        continue;
                    }
                    let mut padded = [T::zero(); MAX_LANES];
                    for (entry, out) in entries.iter().zip(out) {
                        let (x, y) = (
                            x.row(entry.row).read(&mut self.x_rows),
                            y.row(entry.column).read(&mut self.y_rows),
                        );
                        sums.pairs(x, y, weights, &mut padded);
                        *out = padded[0];
                    }
                }
            },
        )
    }
}

/// For rows of `stride` sums, which are whole vectors.
#[inline]
pub fn combine_crossed<T: Real>(kernel: &Kernel<T>, row_block: &Block<T>, sums: &mut [T], stride: usize) {
    if let Some(combiner) = &kernel.combine {
        let row_stats = row_block
            .x
            .row_stats
            .get(..row_block.x.rows.rows())
            .map(|x| RowStats::Crossed(x, &row_block.y.row_stats[..stride]));
        combiner.combine(sums, row_stats.unwrap_or(RowStats::None));
    }
}

/// For one sum after another.
pub fn combine_indexed<T: Real>(
    kernel: &Kernel<T>,
    block: &Block<T>,
    entries: impl Iterator<Item = Entry>,
    sums: &mut [T],
    scratch: [&mut Scratch<T>; 2],
) {
    let Some(combiner) = &kernel.combine else { return };
    if block.x.row_stats.is_empty() {
        return combiner.combine(sums, RowStats::None);
    }
    let [x_stats, y_stats] = scratch.map(|scratch| scratch.take(sums.len() / kernel.micro_kernels.len()));
    for ((x_stat, y_stat), entry) in x_stats.iter_mut().zip(&mut *y_stats).zip(entries) {
        (*x_stat, *y_stat) = (block.x.row_stats[entry.row], block.y.row_stats[entry.column]);
    }
    combiner.combine(sums, RowStats::Paired(x_stats, y_stats));
}
