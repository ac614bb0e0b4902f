//! A transform that subtracts a centre rounds away the gaps within a cluster far from it. Those pairs are summed
//! again, about a row of their own cluster: its anchor.

use super::block::{Block, Pending, Side};
use super::direct::{Direct, combine_indexed};
use super::kinds::Flags;
use crate::distance::kernel::{Kernel, Transform, Workspace};
use crate::distance::operands::Entry;
use crate::runtime::array::buffer::{Scratch, grow};
use crate::runtime::array::matrix::{Matrix, Rows};
use crate::runtime::simd::{Real, dispatch, set_bits};

/// A row of x is transformed about at most this many anchors.
const MAX_ANCHORS: usize = 4;

#[derive(Default)]
pub struct Recentre<T> {
    /// For each row of y, its anchor, which is another.
    anchors: Vec<Option<usize>>,
    /// The rows of y that have one, transformed about it, each in its own place.
    y: Scratch<T>,
    /// The rows of each side that are to be transformed, and their anchors.
    wanted: [Vec<(usize, usize)>; 2],
    /// The pairs whose sums are NaN, and the same by their places among the wanted rows of x.
    entries: [Vec<Entry>; 2],
    shifter: Shifter<T>,
    direct: Direct<T>,
    stats: [Scratch<T>; 4],
}

impl<T: Real> Recentre<T> {
    /// Must be called when y's block changes.
    pub fn forget(&mut self) {
        self.anchors.clear();
    }

    /// Replaces NaN among a row block's combined sums, where a nearer centre gives a better answer.
    pub fn refine(&mut self, kernel: &Kernel<T>, block: &Block<T>, sums: &mut [T], stride: usize) {
        let Some(transform) = kernel.after_centring.as_deref() else { return };
        let (x, y, width) = (block.x.original, block.y.original, transform.width());
        self.list(block, sums, stride);
        // The fallback is quicker for a few.
        let count = self.entries[0].len();
        if count < 2 * x.rows() || count * (32 + 2 * x.columns()) < x.rows() * y.rows() {
            return;
        }
        self.anchor(y.rows());

        let Self { y: y_rows, wanted: [x_wanted, y_wanted], entries: [entries, local], shifter, .. } = self;
        let ([x_stats, y_stats, x_paired, y_paired], pitch) = (&mut self.stats, width + 1);
        let (y_rows, y_stats) = (y_rows.take(y.rows() * pitch), y_stats.take(y.rows()));
        for (&(row, _), new) in
            y_wanted.iter().zip(shifter.apply(transform, y, y, y_wanted).chunks_exact(pitch))
        {
            y_rows[row * pitch..][..pitch].copy_from_slice(new);
            y_stats[row] = new[width];
        }
        let (x_rows, x_stats) = (shifter.apply(transform, x, y, x_wanted), x_stats.take(x_wanted.len()));
        x_stats.iter_mut().zip(x_rows.chunks_exact(pitch)).for_each(|(stat, row)| *stat = row[width]);
        let [x, y] = [(x_rows, &*x_stats), (y_rows, y_stats)].map(|(values, row_stats)| {
            let rows = Rows::new(values, row_stats.len(), width, pitch).matrix();
            Side { original: rows, rows, row_stats, pending: Pending::Nothing }
        });
        let refined = self.direct.indexed_pairs(kernel, &Block { x, y }, local);
        combine_indexed(kernel, &Block { x, y }, local.iter().copied(), refined, [x_paired, y_paired]);
        entries.iter().zip(refined).for_each(|(entry, sum)| sums[entry.row * stride + entry.column] = *sum);
    }

    /// Lists the pairs of finite rows whose sums are NaN.
    fn list(&mut self, Block { x, y }: &Block<T>, sums: &[T], stride: usize) {
        let (entries, columns) = (&mut self.entries[0], y.rows.rows());
        let (nan, not_finite) = (
            Flags { nan: u64::MAX, ..Flags::default() },
            Flags { zero: 0, infinite: u64::MAX, nan: u64::MAX },
        );
        entries.clear();
        dispatch!(S => for row in (0..x.rows.rows()).filter(|&row| x.row_stats[row].is_finite()) {
            grow(entries, columns);
            for (word, sums) in sums[row * stride..][..columns].chunks(64).enumerate() {
                let mut bits = nan.among::<T::Vector<S>>(sums).any();
                if bits != 0 {
                    bits &= !not_finite.among::<T::Vector<S>>(&y.row_stats[64 * word..][..sums.len()]).any();
                    entries.extend(set_bits(bits).map(|bit| Entry { row, column: 64 * word + bit }));
                }
            }
        });
    }

    /// Gives each listed row of y an anchor, the same as its neighbours' if it can, and finds the rows to transform.
    fn anchor(&mut self, columns: usize) {
        let Self { anchors, wanted: [x_wanted, y_wanted], entries: [entries, local], .. } = self;
        if anchors.is_empty() {
            grow(anchors, columns);
            anchors.resize(columns, None);
        }
        x_wanted.clear();
        y_wanted.clear();
        local.clear();
        grow(y_wanted, columns);
        grow(local, entries.len());
        let (mut start, mut kept) = (0, 0);
        while let Some(&Entry { row, column }) = entries.get(start) {
            let end = start + entries[start..].partition_point(|entry| entry.row == row);
            let usual = entries[start..end].iter().find_map(|entry| anchors[entry.column]).unwrap_or(column);
            let first = x_wanted.len();
            grow(x_wanted, MAX_ANCHORS);
            for index in start..end {
                let column = entries[index].column;
                let anchor = *anchors[column].get_or_insert_with(|| {
                    y_wanted.push((column, usual));
                    usual
                });
                let known = x_wanted[first..].iter().position(|wanted| wanted.1 == anchor);
                let place = known.unwrap_or(x_wanted.len() - first);
                if place < MAX_ANCHORS {
                    x_wanted.extend(known.is_none().then_some((row, anchor)));
                    local.push(Entry { row: first + place, column });
                    (entries[kept], kept) = (entries[index], kept + 1);
                }
            }
            start = end;
        }
        entries.truncate(kept);
    }
}

#[derive(Default)]
struct Shifter<T> {
    diffs: Scratch<f64>,
    out: Scratch<T>,
    workspace: Workspace,
}

impl<T: Real> Shifter<T> {
    /// Transforms each wanted row of `side`, less its anchor in `y`.
    fn apply(
        &mut self,
        transform: &dyn Transform<T>,
        side: Matrix,
        y: Matrix,
        wanted: &[(usize, usize)],
    ) -> &[T] {
        let (width, out) = (side.columns(), self.out.take(wanted.len() * (transform.width() + 1)));
        let (centre, diffs) = self.diffs.take((wanted.len() + 1) * width).split_at_mut(width);
        for (&(row, anchor), diffs) in wanted.iter().zip(diffs.chunks_exact_mut(width)) {
            side.row(row).copy_to(diffs, width);
            y.row(anchor).copy_to(centre, width);
            diffs.iter_mut().zip(&*centre).for_each(|(value, centre)| *value -= centre);
        }
        if !wanted.is_empty() {
            transform.apply(Rows::new(diffs, wanted.len(), width, width).matrix(), out, &mut self.workspace);
        }
        out
    }
}
