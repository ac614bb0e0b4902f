//! Rows prepared for an exact distance, each once for all its pairs.

use crate::distance::kernel::{Exact, Workspace};
use crate::distance::tuning::MAX_COPIED_BYTES;
use crate::runtime::array::buffer::{Scratch, grow};
use crate::runtime::array::matrix::Matrix;
use crate::runtime::exec::watch::checkpoint;

/// One side's. Where they don't all fit, rows share slots.
#[derive(Default)]
pub struct ExactRows {
    /// The row that each slot holds, and whether it allows an exact distance.
    slots: Vec<Option<(usize, bool)>>,
    values: Scratch<f64>,
    workspace: Workspace,
}

impl ExactRows {
    /// Must be called when the side changes.
    pub fn forget(&mut self) {
        self.slots.clear();
    }

    #[inline]
    pub fn get(&mut self, exact: &dyn Exact, side: Matrix, row: usize) -> Option<&[f64]> {
        let width = exact.width();
        if self.slots.is_empty() {
            let slots = (MAX_COPIED_BYTES / size_of::<f64>() / width).clamp(1, side.rows());
            grow(&mut self.slots, slots);
            self.slots.resize(slots, None);
        }
        let slot = if row < self.slots.len() { row } else { row % self.slots.len() };
        let values = &mut self.values.take(self.slots.len() * width)[slot * width..][..width];
        if self.slots[slot].is_none_or(|(held, _)| held != row) {
            checkpoint(width);
            let suits =
                exact.may_suit(side.row(row)) && exact.prepare(side.row(row), values, &mut self.workspace);
            self.slots[slot] = Some((row, suits));
        }
        (self.slots[slot] == Some((row, true))).then_some(values)
    }
}
