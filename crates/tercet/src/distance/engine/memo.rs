//! Remembers the fallback's answers, since the rows that need it are mostly copies of a few: padding, empty rows
//! and duplicates.

use super::block::Block;
use super::k_blocks::each_run;
use crate::distance::kernel::{Fallback, Pair};
use crate::distance::operands::Entry;
use crate::runtime::array::buffer::{Scratch, grow};
use crate::runtime::array::matrix::Matrix;
use crate::runtime::simd::{Real, dispatch};

const UNKNOWN: usize = usize::MAX;

#[derive(Default)]
pub struct Memo<T> {
    x: Leaders,
    y: Leaders,
    /// For each leader of y, the last leader of x that it met, and their distance.
    answers: Vec<(usize, T)>,
    scratch: Scratch<T>,
}

impl<T: Real> Memo<T> {
    pub fn forget_x(&mut self) {
        self.x.of_row.clear();
        self.answers.clear();
    }

    pub fn forget_y(&mut self) {
        self.y.of_row.clear();
        self.answers.clear();
    }

    #[inline(always)]
    pub fn distance(&mut self, fallback: &Fallback, block: &Block<T>, entry: Entry) -> T {
        if let (Some(&row), Some(&column)) = (self.x.of_row.get(entry.row), self.y.of_row.get(entry.column))
            && let Some(&(met, distance)) = self.answers.get(column)
            && met == row
            && row != UNKNOWN
        {
            return distance;
        }
        self.learn(fallback, block, entry)
    }

    #[inline(never)]
    fn learn(&mut self, fallback: &Fallback, block: &Block<T>, entry: Entry) -> T {
        let row = self.x.of(block.x.original, entry.row, &mut self.scratch);
        let column = self.y.of(block.y.original, entry.column, &mut self.scratch);
        if self.answers.is_empty() {
            grow(&mut self.answers, block.y.rows.rows());
            self.answers.resize(block.y.rows.rows(), (UNKNOWN, T::zero()));
        }
        if self.answers[column].0 != row {
            self.answers[column] = (row, T::of(fallback(block.pair(row, column))));
        }
        self.answers[column].1
    }
}

/// For each row of a side, a row with the same bits: itself, unless another was seen lately.
#[derive(Default)]
struct Leaders {
    of_row: Vec<usize>,
    /// Some leaders and their hashes, placed by those.
    recent: Vec<(u64, usize)>,
}

impl Leaders {
    fn of<T: Real>(&mut self, side: Matrix, row: usize, scratch: &mut Scratch<T>) -> usize {
        const SLOT_BITS: u32 = 7;
        const MIXER: u64 = 0x9e37_79b9_7f4a_7c15;
        if self.of_row.is_empty() {
            grow(&mut self.of_row, side.rows());
            self.of_row.resize(side.rows(), UNKNOWN);
            self.recent.clear();
            self.recent.resize(1 << SLOT_BITS, (0, UNKNOWN));
        }
        if self.of_row[row] == UNKNOWN {
            let mut hash = 0u64;
            each_run(side.row(row), scratch, |values| {
                let mixed = |(k, value): (usize, &T)| {
                    (value.bits() ^ value.bits() >> 23).wrapping_mul(2 * k as u64 + 1)
                };
                hash = dispatch!(values.iter().enumerate().map(mixed).fold(hash, u64::wrapping_add))
                    .wrapping_mul(MIXER);
            });
            let slot = &mut self.recent[(hash >> (64 - SLOT_BITS)) as usize];
            let same = |all: bool, _, x: &[f64], y: &[f64]| {
                all && bytemuck::cast_slice::<_, u64>(x) == bytemuck::cast_slice::<_, u64>(y)
            };
            let is_copy = slot.0 == hash
                && slot.1 != UNKNOWN
                && Pair { x: side.row(row), y: side.row(slot.1) }.fold_parts(true, same);
            if !is_copy {
                *slot = (hash, row);
            }
            self.of_row[row] = slot.1;
        }
        self.of_row[row]
    }
}
