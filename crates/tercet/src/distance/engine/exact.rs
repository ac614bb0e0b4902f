//! Rows prepared for an exact distance, each once for all its pairs.

use crate::distance::kernel::{Exact, Workspace};
use crate::distance::operands::Entry;
use crate::distance::tuning::MAX_COPIED_BYTES;
use crate::runtime::array::buffer::{Scratch, grow};
use crate::runtime::array::matrix::Matrix;
use crate::runtime::exec::watch::checkpoint;

#[derive(Default)]
pub struct ExactPairs {
    sides: Option<Box<[ExactRows; 2]>>,
    known: Vec<(usize, f64)>,
}

impl ExactPairs {
    /// Must be called when a side changes: 0 is x.
    #[inline]
    pub fn forget(&mut self, side: usize) {
        self.sides.iter_mut().for_each(|sides| sides[side].slots.clear());
    }

    /// The place and the distance of each entry that has an exact one.
    pub fn distances(
        &mut self,
        exact: &dyn Exact,
        [x, y]: [Matrix; 2],
        entries: &[Entry],
    ) -> &[(usize, f64)] {
        self.known.clear();
        let mut end = 0;
        for own in entries.chunk_by(|a, b| a.row == b.row) {
            end += own.len();
            if exact.may_suit(x.row(own[0].row))
                && let [x_rows, y_rows] = &mut **self.sides.get_or_insert_default()
                && let Some(x) = x_rows.get(exact, x, own[0].row)
            {
                grow(&mut self.known, own.len());
                for (index, entry) in (end - own.len()..).zip(own) {
                    self.known
                        .extend(y_rows.get(exact, y, entry.column).map(|y| (index, exact.distance(x, y))));
                }
            }
        }
        &self.known
    }
}

/// One side's. Where they don't all fit, rows share slots.
#[derive(Default)]
struct ExactRows {
    width: usize,
    /// The row that each slot holds, and whether it allows an exact distance.
    slots: Vec<Option<(usize, bool)>>,
    values: Scratch<f64>,
    workspace: Workspace,
}

impl ExactRows {
    #[inline(always)]
    fn get(&mut self, exact: &dyn Exact, side: Matrix, row: usize) -> Option<&[f64]> {
        if self.slots.is_empty() {
            self.width = exact.width();
            let slots = (MAX_COPIED_BYTES / size_of::<f64>() / self.width).clamp(1, side.rows());
            self.values.take(slots * self.width);
            grow(&mut self.slots, slots);
            self.slots.resize(slots, None);
        }
        let slot = if row < self.slots.len() { row } else { row % self.slots.len() };
        let values = &mut self.values.get_mut()[slot * self.width..][..self.width];
        if self.slots[slot].is_none_or(|(held, _)| held != row) {
            checkpoint(self.width);
            let suits =
                exact.may_suit(side.row(row)) && exact.prepare(side.row(row), values, &mut self.workspace);
            self.slots[slot] = Some((row, suits));
        }
        (self.slots[slot] == Some((row, true))).then_some(values)
    }
}
