//! Sums that subtract first: for a band of a block, or for listed entries.

use std::ops::Range;

use super::block::Block;
use super::finish::Tags;
use super::kernel::Kernel;
use super::pack::Panels;
use super::plan::{Method, lanes, strip_rows};
use super::slabs::{Totals, all_values};
use super::sums::{Entry, TILE_ROWS};
use crate::runtime::array::buffer::Scratch;
use crate::runtime::array::matrix::Matrix;
use crate::runtime::exec::threads::ranges;
use crate::runtime::simd::Real;
use crate::runtime::simd::{MAX_LANES, Prefetch};

#[derive(Default)]
pub struct Differences<T> {
    totals: Totals<T>,
    x_rows: Scratch<T>,
    y_rows: Scratch<T>,
    panels: Panels<T>,
    packed: Option<Range<usize>>,
    y_is_finite: bool,
}

impl<T: Real> Differences<T> {
    /// Must be called when y's block changes.
    pub fn forget(&mut self) {
        self.packed = None;
    }

    /// The band's combined sums, padded to whole vectors, and their row stride.
    pub fn band(
        &mut self,
        kernel: &Kernel<T>,
        method: Method,
        band: &Block<T>,
        ahead: Prefetch,
    ) -> (&mut [T], usize) {
        let (x, y) = (band.x.rows, band.y.rows);
        if method == Method::Pairs {
            let entries =
                (0..x.rows()).flat_map(|row| (0..y.rows()).map(move |column| Entry { row, column }));
            let plane = (x.rows() * y.rows()).next_multiple_of(MAX_LANES);
            let sums = self.totals.over_slabs(
                x.columns(),
                plane * kernel.sums.len(),
                kernel.sums[0].is_maximum(),
                |slab, out| {
                    let weights = kernel.weights_from(slab.start);
                    let x = x.slice_columns(slab.clone()).read(&mut self.x_rows);
                    let y = y.slice_columns(slab).read(&mut self.y_rows);
                    for (sums, out) in kernel.sums.iter().zip(out.chunks_exact_mut(plane)) {
                        sums.pairs(x, y, weights, out);
                    }
                },
            );
            combine_listed(kernel, band, entries, sums, [&mut self.x_rows, &mut self.y_rows]);
            return (sums, y.rows());
        }
        let stride = y.rows().next_multiple_of(lanes::<T>());
        let sums = self.by_tiles(kernel, x, y, stride, ahead);
        combine_crossed(kernel, band, sums, stride);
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
        self.totals.over_slabs(
            x.columns(),
            plane * kernel.sums.len(),
            kernel.sums[0].is_maximum(),
            |slab, out| {
                let (x, y) = (x.slice_columns(slab.clone()), y.slice_columns(slab.clone()));
                let weights = kernel.weights_from(slab.start);
                if self.packed.replace(slab.clone()) != Some(slab) {
                    self.panels.pack(y, kernel.sums[0].panel_columns());
                    self.y_is_finite = kernel.finite_sums.is_some() && is_finite(y, &mut self.y_rows);
                }
                for rows in ranges(x.rows(), strip_rows::<T>(stride, x.columns())) {
                    let strip = x.slice_rows(rows.clone()).read(&mut self.x_rows);
                    let is_finite = self.y_is_finite && is_finite(strip.matrix(), &mut self.y_rows);
                    let terms = if is_finite { kernel.finite_sums.as_slice() } else { &kernel.sums };
                    for (sums, out) in terms.iter().zip(out.chunks_exact_mut(plane)) {
                        sums.tiles(
                            strip,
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
    pub fn listed(&mut self, kernel: &Kernel<T>, x: Matrix, y: Matrix, entries: &[Entry]) -> &mut [T] {
        let plane = entries.len().next_multiple_of(MAX_LANES);
        self.totals.over_slabs(
            x.columns(),
            plane * kernel.sums.len(),
            kernel.sums[0].is_maximum(),
            |slab, out| {
                let (x, y) = (x.slice_columns(slab.clone()), y.slice_columns(slab.clone()));
                let weights = kernel.weights_from(slab.start);
                for (sums, out) in kernel.sums.iter().zip(out.chunks_exact_mut(plane)) {
                    if let Some((x, y)) = x.in_place().zip(y.in_place()) {
                        sums.listed(x, y, weights, entries, out);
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
pub fn combine_crossed<T: Real>(kernel: &Kernel<T>, band: &Block<T>, sums: &mut [T], stride: usize) {
    if let Some(combiner) = &kernel.combine {
        let tags = band.x.tags.get(..band.x.rows.rows()).map(|x| Tags::Crossed(x, &band.y.tags[..stride]));
        combiner.combine(sums, tags.unwrap_or(Tags::None));
    }
}

/// For one sum after another.
pub fn combine_listed<T: Real>(
    kernel: &Kernel<T>,
    block: &Block<T>,
    entries: impl Iterator<Item = Entry>,
    sums: &mut [T],
    scratch: [&mut Scratch<T>; 2],
) {
    let Some(combiner) = &kernel.combine else { return };
    if block.x.tags.is_empty() {
        return combiner.combine(sums, Tags::None);
    }
    let [x_tags, y_tags] = scratch.map(|scratch| scratch.take(sums.len() / kernel.sums.len()));
    for ((x_tag, y_tag), entry) in x_tags.iter_mut().zip(&mut *y_tags).zip(entries) {
        (*x_tag, *y_tag) = (block.x.tags[entry.row], block.y.tags[entry.column]);
    }
    combiner.combine(sums, Tags::Paired(x_tags, y_tags));
}
