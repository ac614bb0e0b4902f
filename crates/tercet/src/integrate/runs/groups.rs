//! Which rows of a long table belong together.

use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hasher};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};

use super::run::{Run, Runs};
use crate::integrate::tuning::runs::{MIN_MEAN_RUN, TASK, TILE};
use crate::runtime::array::buffer::{self, Scratch};
use crate::runtime::array::matrix::Matrix;
use crate::runtime::exec::operation;
use crate::runtime::exec::threads::{ranges, share};
use crate::runtime::exec::watch::{self, checkpoint, paced};
use crate::runtime::simd::{Lanes, Simd, dispatch, set_bits};
use crate::{ElementType, Error, Result, View};

/// The groups of a long table, from an integer label for each row. A group's rows may be scattered.
///
/// ```
/// # use tercet::*;
/// let subjects = Groups::new(&[7, 3, 7, 3])?;
/// let areas = Integral::of(&[1, 4, 3, 4]).x(&[0, 0, 2, 5]).grouped_trapezoid::<f64>(&subjects)?;
/// assert_eq!((subjects.labels(), areas.as_slice()), (&[3, 7][..], Some(&[20.0, 4.0][..])));
/// # Ok::<(), tercet::Error>(())
/// ```
#[derive(Debug, Clone)]
pub struct Groups<'a> {
    rows: Matrix<'a>,
    labels: Vec<i64>,
    /// Of the rows as they lie, or if they are scattered, in their [`Self::places`].
    runs: Vec<Run>,
    /// If they are scattered, each label's place in `labels`.
    slots: Option<Table>,
}

impl<'a> Groups<'a> {
    /// # Errors
    /// Unless `groups` has one dimension, and integers that `i64` holds.
    pub fn new(groups: impl Into<View<'a>>) -> Result<Self> {
        Self::of_view(groups.into())
    }

    /// The distinct labels, ascending. Results come in this order.
    pub fn labels(&self) -> &[i64] {
        &self.labels
    }

    /// [`Self::labels`], without a copy.
    pub fn into_labels(self) -> Vec<i64> {
        self.labels
    }

    fn of_view(view: View<'a>) -> Result<Self> {
        use ElementType::{Bool, I8, I16, I32, I64, U8, U16, U32, U64};
        if !matches!(view.element, Bool | I8 | I16 | I32 | I64 | U8 | U16 | U32 | U64) {
            return Err(Error::wrong_type("groups", format!("must be integers, not {}", view.element)));
        } else if view.ndim() != 1 {
            return Err(Error::value("groups", format!("must have 1 dimension, not shape {:?}", view.shape)));
        }
        let rows = view.as_matrix();
        let groups = operation(|| Self::together(rows)?.map_or_else(|| Self::scattered(rows), Ok))?;
        if rows.element() == U64 && groups.labels.first().is_some_and(|&label| label < 0) {
            return Err(Error::value("groups", "must be less than 2**63"));
        }
        Ok(groups)
    }

    /// `None` if a group's rows lie apart, or if that is too likely to be worth finding out.
    fn together(rows: Matrix<'a>) -> Result<Option<Self>> {
        let (len, is_scattered) = (rows.columns(), AtomicBool::new(false));
        let mut firsts = buffer::filled(Vec::<(i64, usize)>::new(), len.div_ceil(TASK));
        let tasks = ranges(len, TASK).zip(&mut firsts).take_while(|_| !is_scattered.load(Ordering::Relaxed));
        share(tasks, len as f64, |tasks| {
            let mut reader = Reader::default();
            for (part, firsts) in tasks {
                for tile in ranges(part.len(), TILE) {
                    reader.push_firsts(rows, part.start + tile.start..part.start + tile.end, firsts);
                }
                if firsts.len() > TASK / MIN_MEAN_RUN && !firsts.is_sorted() {
                    is_scattered.store(true, Ordering::Relaxed);
                }
            }
        });
        if is_scattered.into_inner() {
            return Ok(None);
        }
        let count = firsts.iter().map(Vec::len).sum();
        let (mut runs, mut labels) = (Vec::new(), Vec::new());
        buffer::reserve(&mut runs, count)?;
        buffer::reserve(&mut labels, count)?;
        for &(label, start) in firsts.iter().inspect(|firsts| checkpoint(firsts.len())).flatten() {
            runs.last_mut().into_iter().for_each(|before: &mut Run| before.end = start - 1);
            runs.push(Run { start, end: len - 1, is_cut: [false; 2], slot: runs.len() });
            labels.push(label);
        }
        if !labels.is_sorted_by(|a, b| a < b) {
            let mut sorted = buffer::collect(count, labels.iter().copied().zip(0..))?;
            watch::sort(&mut sorted, |a: &(i64, usize), b| a.0.cmp(&b.0));
            for slot in paced(count).flatten() {
                (labels[slot], runs[sorted[slot].1].slot) = (sorted[slot].0, slot);
            }
            if !labels.is_sorted_by(|a, b| a < b) {
                return Ok(None);
            }
        }
        Ok(Some(Self { rows, labels, runs, slots: None }))
    }

    fn scattered(rows: Matrix<'a>) -> Result<Self> {
        let (mut least, mut greatest) = (i64::MAX, i64::MIN);
        each_tile(rows, |labels| {
            (least, greatest) =
                dispatch!(labels.iter().fold((least, greatest), |(a, b), &own| (a.min(own), b.max(own))));
            Some(())
        });
        let mut table = match usize::try_from(greatest.abs_diff(least)) {
            Ok(range) if range <= rows.columns() => {
                Table::Dense { least, values: buffer::lazy_zeros(range + 1)? }
            }
            _ => Table::Hashed(HashMap::default()),
        };
        each_tile(rows, |labels| {
            labels.iter().try_for_each(|&label| table.entry(label).map(|count| *count += 1))
        })
        .ok_or_else(changed)?;

        let labels = table.labels()?;
        let mut start = 0;
        let runs = labels.iter().enumerate().map(|(slot, &label)| {
            let count = std::mem::replace(table.entry(label).expect("one of its labels"), slot);
            start += count;
            Run { start: start - count, end: start - 1, is_cut: [false; 2], slot }
        });
        let runs = buffer::collect(labels.len(), runs)?;
        Ok(Self { rows, labels, runs, slots: Some(table) })
    }

    pub(super) fn rows(&self) -> usize {
        self.rows.columns()
    }

    pub(super) fn runs(&self) -> Runs<'_> {
        Runs { all: &self.runs, edges: None }
    }

    /// If the rows are scattered: each one's place, once they lie group after group. No two have the same.
    pub(super) fn places(&self) -> Result<Option<Vec<usize>>> {
        let Some(slots) = &self.slots else { return Ok(None) };
        let (mut next, mut places) =
            (buffer::collect(self.runs.len(), self.runs.iter().map(|run| run.start))?, Vec::new());
        buffer::reserve(&mut places, self.rows())?;
        let placed = each_tile(self.rows, |labels| {
            for &label in labels {
                let next = next.get_mut(slots.get(label)?)?;
                places.push(std::mem::replace(next, *next + 1));
            }
            Some(())
        });
        let are_full = next.iter().zip(&self.runs).all(|(&next, run)| next == run.end + 1);
        placed.filter(|()| are_full).map(|()| Some(places)).ok_or_else(changed)
    }
}

fn changed() -> Error {
    Error::value("groups", "changed while it was being read")
}

/// Visits all the labels in order, until `visit` gives `None`.
fn each_tile(rows: Matrix, mut visit: impl FnMut(&[i64]) -> Option<()>) -> Option<()> {
    let mut reader = Reader::default();
    ranges(rows.columns(), TILE).try_for_each(|tile| {
        checkpoint(8 * tile.len());
        visit(reader.read(rows, tile))
    })
}

#[derive(Default)]
struct Reader {
    floats: Scratch<f64>,
    integers: Scratch<i64>,
}

impl Reader {
    fn read<'s>(&'s mut self, rows: Matrix<'s>, part: Range<usize>) -> &'s [i64] {
        let rows = rows.slice_columns(part);
        if rows.element().size() == 8 {
            return bytemuck::cast_slice(rows.as_bits().read(&mut self.floats).row(0));
        }
        let (floats, labels) = (rows.read(&mut self.floats).row(0), self.integers.take(rows.columns()));
        dispatch!(labels.iter_mut().zip(floats).for_each(|(label, &float)| *label = float as i64));
        labels
    }

    /// Lists each row of `part` whose label isn't that of the row before it, after that label.
    fn push_firsts(&mut self, rows: Matrix, part: Range<usize>, firsts: &mut Vec<(i64, usize)>) {
        let before = part.start.saturating_sub(1);
        let labels = self.read(rows, before..part.end);
        buffer::grow(firsts, part.len());
        firsts.extend((part.start == 0).then_some((labels[0], 0)));
        let words: &[f64] = bytemuck::cast_slice(labels);
        let mut push = |row: usize| firsts.push((labels[row], before + row));
        let whole = 1 + (labels.len() - 1) / 16 * 16;
        dispatch!(S => for first in (1..whole).step_by(16) {
            let differ = <S as Simd>::F64x16::load(&words[first..]) ^ Lanes::load(&words[first - 1..]);
            // A sign bit alone would pass for zero.
            set_bits((differ | differ.shift_right(1)).ne(Lanes::zero()).bits()).for_each(|bit| push(first + bit));
        });
        (whole..labels.len()).filter(|&row| labels[row] != labels[row - 1]).for_each(push);
    }
}

/// A number for each label: first its count, and then its slot.
#[derive(Debug, Clone)]
enum Table {
    Dense { least: i64, values: Vec<usize> },
    Hashed(HashMap<i64, usize, BuildHasherDefault<FoldHasher>>),
}

impl Table {
    #[inline(always)]
    fn entry(&mut self, label: i64) -> Option<&mut usize> {
        match self {
            Self::Dense { least, values } => values.get_mut(label.wrapping_sub(*least) as usize),
            Self::Hashed(map) => {
                if map.try_reserve(1).is_err() {
                    watch::unwind_with(Error::Memory { shape: vec![map.len()], element_size: 32 });
                }
                Some(map.entry(label).or_default())
            }
        }
    }

    #[inline(always)]
    fn get(&self, label: i64) -> Option<usize> {
        match self {
            Self::Dense { least, values } => values.get(label.wrapping_sub(*least) as usize).copied(),
            Self::Hashed(map) => map.get(&label).copied(),
        }
    }

    /// Those that have been counted, ascending.
    fn labels(&self) -> Result<Vec<i64>> {
        match self {
            Self::Dense { least, values } => {
                let counted = paced(values.len()).flatten().filter(|&offset| values[offset] > 0);
                Ok(buffer::vec_of(counted.map(|offset| least + offset as i64)))
            }
            Self::Hashed(map) => {
                let mut labels = buffer::collect(map.len(), map.keys().copied())?;
                watch::sort(&mut labels, i64::cmp);
                Ok(labels)
            }
        }
    }
}

/// The two halves of a product. The default hasher would take longer than all the rest.
#[derive(Default)]
struct FoldHasher(u64);

impl Hasher for FoldHasher {
    fn write(&mut self, _: &[u8]) {
        unreachable!("labels are `i64`s")
    }

    fn write_i64(&mut self, label: i64) {
        let product = u128::from(label.cast_unsigned()) * 0x9e37_79b9_7f4a_7c15;
        self.0 = product as u64 ^ (product >> 64) as u64;
    }

    fn finish(&self) -> u64 {
        self.0
    }
}
