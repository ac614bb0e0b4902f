//! Sums that subtract first: for a row block of a block, or for listed entries.

use std::ops::Range;

use super::block::{Block, Staging};
use super::blocking::{Method, row_panel_rows};
use super::k_blocks::{Totals, all_values};
use crate::distance::kernel::{Ahead, Kernel, Panels, RowStats, TILE_ROWS};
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
    staging: [Staging<T>; 2],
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
                    let [x_staging, y_staging] = &mut self.staging;
                    let x = row_block.x.k_block(k_block.clone(), x_staging).read(&mut self.x_rows);
                    let y = row_block.y.k_block(k_block, y_staging).read(&mut self.y_rows);
                    for (sums, out) in kernel.micro_kernels.iter().zip(out.chunks_exact_mut(plane)) {
                        sums.pairs(x, y, weights, out);
                    }
                },
            );
            combine_indexed(kernel, row_block, entries, sums, [&mut self.x_rows, &mut self.y_rows]);
            return (sums, y.rows());
        }
        let stride = y.rows().next_multiple_of(lanes::<T>());
        let sums = self.by_tiles(kernel, row_block, stride, ahead);
        combine_crossed(kernel, row_block, sums, stride);
        (sums, stride)
    }

    fn by_tiles(
        &mut self,
        kernel: &Kernel<T>,
        Block { x, y }: &Block<T>,
        stride: usize,
        ahead: Prefetch,
    ) -> &mut [T] {
        let plane = (x.rows.rows().next_multiple_of(TILE_ROWS) * stride).next_multiple_of(MAX_LANES);
        let is_finite = |rows: Matrix, scratch: &mut Scratch<T>| all_values(rows, scratch, T::is_finite);
        self.totals.over_k_blocks(
            x.rows.columns(),
            plane * kernel.micro_kernels.len(),
            kernel.micro_kernels[0].is_maximum(),
            |k_block, out| {
                let [x_staging, y_staging] = &mut self.staging;
                let (x, weights) =
                    (x.k_block(k_block.clone(), x_staging), kernel.weights_from(k_block.start));
                if self.packed.replace(k_block.clone()) != Some(k_block.clone()) {
                    let y = y.k_block(k_block, y_staging);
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
                            Ahead { places: ahead.skip_rows(rows.start), ..Ahead::NOTHING },
                        );
                    }
                }
            },
        )
    }

    /// The sums of some entries, a plane of whole vectors for each term. Each depends on its two rows alone.
    pub fn indexed_pairs(&mut self, kernel: &Kernel<T>, block: &Block<T>, entries: &[Entry]) -> &mut [T] {
        let (plane, Block { x, y }) = (entries.len().next_multiple_of(MAX_LANES), block);
        // What is pending is done to all the rows only if most are wanted.
        let is_whole = x.is_ready() || x.rows.rows() + y.rows.rows() <= 2 * entries.len();
        self.totals.over_k_blocks(
            x.rows.columns(),
            plane * kernel.micro_kernels.len(),
            kernel.micro_kernels[0].is_maximum(),
            |k_block, out| {
                let (weights, [x_staging, y_staging]) =
                    (kernel.weights_from(k_block.start), &mut self.staging);
                let terms = kernel.micro_kernels.iter().zip(out.chunks_exact_mut(plane));
                if is_whole
                    && let Some(x) = x.k_block(k_block.clone(), x_staging).in_place()
                    && let Some(y) = y.k_block(k_block.clone(), y_staging).in_place()
                {
                    return terms.for_each(|(sums, out)| sums.indexed_pairs(x, y, weights, entries, out));
                }
                let [x_part, y_part] = [x, y].map(|side| side.rows.slice_columns(k_block.clone()));
                let mut padded = [T::zero(); MAX_LANES];
                for (sums, out) in terms {
                    for (&Entry { row, column }, out) in entries.iter().zip(out) {
                        let (x, y) = if x.is_ready() {
                            (x_part.row(row), y_part.row(column))
                        } else {
                            let (x, y) = (x.slice_rows(row..row + 1), y.slice_rows(column..column + 1));
                            (x.k_block(k_block.clone(), x_staging), y.k_block(k_block.clone(), y_staging))
                        };
                        sums.pairs(x.read(&mut self.x_rows), y.read(&mut self.y_rows), weights, &mut padded);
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
