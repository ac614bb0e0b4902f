//! Lays y's rows across the lanes, in the order that a tile reads them.

use crate::runtime::array::buffer::Scratch;
use crate::runtime::array::matrix::Matrix;
use crate::runtime::exec::threads::ranges;
use crate::runtime::simd::{Real, lanes};

/// Groups of rows, each transposed: coordinate `k` of all its rows, then coordinate `k + 1`. The last group
/// is only as wide as it must be, and is padded with zeros to whole vectors.
#[derive(Default)]
pub struct Panels<T> {
    values: Scratch<T>,
    panel_columns: usize,
    padded_columns: usize,
    width: usize,
}

impl<T: Real> Panels<T> {
    pub fn pack(&mut self, y: Matrix, panel_columns: usize) {
        self.start(y.rows(), y.columns(), panel_columns);
        for rows in ranges(y.rows(), panel_columns) {
            self.pack_panel(rows.start, y.slice_rows(rows));
        }
    }

    /// Makes room for `columns` rows, which [`Self::pack_panel`] must then fill.
    pub fn start(&mut self, columns: usize, width: usize, panel_columns: usize) {
        (self.panel_columns, self.width) = (panel_columns, width);
        self.padded_columns = columns.next_multiple_of(lanes::<T>());
    }

    pub fn pack_panel(&mut self, first: usize, rows: Matrix) {
        let columns = self.panel_columns.min(self.padded_columns - first);
        let all = self.values.take(self.padded_columns * self.width);
        let panel = &mut all[first * self.width..][..columns * self.width];
        if rows.rows() < columns {
            panel.fill(T::zero());
        }
        rows.transposed().copy_to(panel, columns);
    }

    /// Takes another's shape. `fill` gets each coordinate's index, and its values there and here, panel by panel.
    #[inline(always)]
    pub fn map_from(&mut self, other: &Self, mut fill: impl FnMut(usize, &[T], &mut [T])) {
        (self.panel_columns, self.padded_columns, self.width) =
            (other.panel_columns, other.padded_columns, other.width);
        let panels =
            self.values.take(self.padded_columns * self.width).chunks_mut(self.panel_columns * self.width);
        for (index, own) in panels.enumerate() {
            let (panel, columns) = other.panel(index * self.panel_columns);
            for (k, (from, to)) in panel.chunks_exact(columns).zip(own.chunks_exact_mut(columns)).enumerate()
            {
                fill(k, from, to);
            }
        }
    }

    #[inline(always)]
    pub fn padded_columns(&self) -> usize {
        self.padded_columns
    }

    /// The panel that starts at column `first`, and its number of columns.
    #[inline(always)]
    pub fn panel(&self, first: usize) -> (&[T], usize) {
        let columns = self.panel_columns.min(self.padded_columns - first);
        (&self.values.get()[first * self.width..][..columns * self.width], columns)
    }
}
