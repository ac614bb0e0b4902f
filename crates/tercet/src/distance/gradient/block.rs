//! A block of a matrix or of its condensed form: packs its rows for the tiles, and sets the hard pairs aside.

use std::ops::Range;

use super::derivative::{Order, with_derivative};
use super::limits::Limits;
use super::task::{Buffers, Task};
use super::tiles::{RowBlock, TILE_ROWS};
use super::totals::Part;
use crate::Result;
use crate::distance::operands::{Entry, Form, condensed_place};
use crate::runtime::array::{buffer, matrix::Matrix};
use crate::runtime::exec::threads::ranges;
use crate::runtime::exec::watch::checkpoint;
use crate::runtime::simd::{CACHE_LINE, Lanes, MAX_LANES, Real, dispatch};

/// A block's most rows on each side. That many additions are made without compensation.
pub const SIDE: usize = 256;
/// The factors of this many rows stay in the second cache.
const ROW_BLOCK: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Grade {
    Plain,
    /// Beyond the limits, so that its pairs are taken alone.
    Hard,
    /// It makes every share NaN.
    Nan,
}

pub fn fill<T: Real>(task: &Task<T>, form: Form, buffers: &mut Buffers<T>, part: &mut Part<T>) -> Result<()> {
    let rows = [task.rows.clone(), task.columns.clone()];
    let Buffers { loaders, share, rows: [packed, row_shares], pairs, suspects } = buffers;
    let ([x, y], block) = (task.load(rows.clone(), loaders), Block { task, form });
    let (rule, width) = (task.setting.rule, x.columns());
    let (stride, pitch) = (spread_stride::<T>(width), y.rows().next_multiple_of(MAX_LANES));
    let x_len = x.rows().next_multiple_of(TILE_ROWS).saturating_mul(stride);
    let len = x_len.saturating_add(y.rows().saturating_mul(stride));
    for values in [&mut *packed, &mut part.values] {
        values.reserve(len)?;
        values.take(len).fill(T::zero());
    }
    buffer::reserve(suspects, x.rows() * y.rows())?;
    part.stride = stride;
    part.runs.extend(task.runs(rows, [0, x_len]));
    let (sums, mut is_spoiled) = (part.values.take(len), [[false; SIDE]; 2]);

    let mut has_tiles = false;
    if let Some(limits) = &task.setting.limits {
        let (x_packed, y_packed) = packed.take(len).split_at_mut(x_len);
        let grades = [pack(x, x_packed, limits, rule.order), pack(y, y_packed, limits, rule.order)];
        let hard_columns: Vec<_> =
            (0..y.rows()).filter(|&column| grades[1][column] != Grade::Plain).collect();
        let (x_sums, y_sums) = sums.split_at_mut(x_len);
        for rows in ranges(x.rows(), ROW_BLOCK) {
            checkpoint(len);
            let values = rows.start * stride..rows.end.next_multiple_of(TILE_ROWS) * stride;
            let count = values.len() / stride * pitch;
            let (factors, distances) = pairs.take(2 * count).split_at_mut(count);
            block.copy_pairs(task.upstream, rows.clone(), factors, pitch);
            if rule.order.needs_distances() {
                block.copy_pairs(task.found, rows.clone(), distances, pitch);
            }
            for (row, factors) in rows.clone().zip(factors.chunks_exact_mut(pitch)) {
                let set_aside = |column: usize| match grades[0][row].max(grades[1][column]) {
                    _ if std::mem::take(&mut factors[column]) == T::zero() => {}
                    Grade::Nan => (is_spoiled[0][row], is_spoiled[1][column]) = (true, true),
                    _ => suspects.push(Entry { row, column }),
                };
                match grades[0][row] {
                    Grade::Plain => hard_columns.iter().copied().for_each(set_aside),
                    _ => (0..y.rows()).for_each(set_aside),
                }
            }

            let (x, y, x_sums, earlier) =
                (&x_packed[values.clone()], &*y_packed, &mut x_sums[values], suspects.len());
            let wanted = task.setting.wanted;
            let mut row_block =
                RowBlock { x, y, x_sums, y_sums, stride, width, factors, distances, pitch, wanted };
            if rule.order == Order::Norm(f64::INFINITY) {
                let shares = row_shares.take(stride);
                dispatch!(S => row_block.add_largest::<T::Vector<S>>(limits, shares, suspects));
            } else {
                with_derivative!(rule.order, |derivative| {
                    dispatch!(S => row_block.add::<_, T::Vector<S>>(derivative, limits, suspects))
                });
            }
            suspects[earlier..].iter_mut().for_each(|entry| entry.row += rows.start);
        }
        has_tiles = limits.weights.is_empty() || weigh_sums(sums, stride, &limits.weights[..width]);
    }
    if !has_tiles {
        sums.fill(T::zero());
        suspects.clear();
        suspects.extend((0..x.rows()).flat_map(|row| (0..y.rows()).map(move |column| Entry { row, column })));
    }

    for &Entry { row, column } in &*suspects {
        let upstream = block.upstream(row, column);
        if upstream == 0.0 {
            continue;
        }
        checkpoint(width);
        let shares = share.of(rule, x.row(row), y.row(column), upstream);
        for (first, share) in [row * stride, x_len + column * stride].into_iter().zip(shares) {
            dispatch!(
                sums[first..].iter_mut().zip(share).for_each(|(sum, &share)| *sum = *sum + T::of(share))
            );
        }
    }
    for (first, is_spoiled) in [0, x_len].into_iter().zip(&is_spoiled) {
        let rows = sums[first..].chunks_exact_mut(stride).zip(is_spoiled);
        rows.filter(|(_, is_spoiled)| **is_spoiled).for_each(|(row, _)| row.fill(T::nan()));
    }
    Ok(())
}

/// Copies rows to `packed`, which holds zeros, and grades them. Hard rows and weightless coordinates stay zeros.
fn pack<T: Real>(rows: Matrix, packed: &mut [T], limits: &Limits<T>, order: Order) -> [Grade; SIDE] {
    let (stride, mut grades) = (spread_stride::<T>(rows.columns()), [Grade::Plain; SIDE]);
    rows.copy_to(packed, stride);
    dispatch!(S => for (row, grade) in packed.chunks_exact_mut(stride).zip(&mut grades) {
        let mut is_hard = <T::Vector<S>>::zero();
        for values in row.chunks_exact(<T::Vector<S>>::LANES) {
            is_hard = is_hard | limits.excludes(Lanes::load(values));
        }
        if is_hard.bits() != 0 {
            // In a product, NaN keeps to its own coordinate.
            let is_nan = order != Order::Dot && row.iter().any(|value| value.is_nan());
            *grade = if is_nan { Grade::Nan } else { Grade::Hard };
            row.fill(T::zero());
        }
        for (value, weight) in row.iter_mut().zip(&limits.weights) {
            *value = *value * if weight.is_zero() { T::zero() } else { T::one() };
        }
    });
    grades
}

/// Tells whether all were finite, since a weight might have prevented an overflow.
fn weigh_sums<T: Real>(sums: &mut [T], stride: usize, weights: &[T]) -> bool {
    let mut is_finite = true;
    dispatch!(for row in sums.chunks_exact_mut(stride) {
        for (sum, &weight) in row.iter_mut().zip(weights) {
            is_finite &= sum.is_finite();
            *sum = *sum * weight;
        }
    });
    is_finite
}

/// Rows and columns count from the task's first.
struct Block<'a, T> {
    task: &'a Task<'a, T>,
    form: Form,
}

impl<T: Real> Block<'_, T> {
    fn upstream(&self, row: usize, column: usize) -> f64 {
        let task = self.task;
        let (row, column) = (task.rows.start + row, task.columns.start + column);
        match self.form {
            Form::Condensed if column <= row => 0.0,
            Form::Condensed => task.upstream.get(0, condensed_place(task.sides[0].rows(), row, column)),
            Form::Full => task.upstream.get(row, column),
        }
    }

    /// Some rows' values, with zeros around them and where there is no pair.
    fn copy_pairs(&self, values: Matrix, rows: Range<usize>, out: &mut [T], pitch: usize) {
        let (task, is_full) = (self.task, self.form == Form::Full);
        let rows = task.rows.start + rows.start..task.rows.start + rows.end;
        if !is_full || out.len() > rows.len() * task.columns.len() {
            out.fill(T::zero());
        }
        if is_full {
            return values.slice_rows(rows).slice_columns(task.columns.clone()).copy_to(out, pitch);
        }
        for (row, out) in rows.zip(out.chunks_exact_mut(pitch)) {
            let columns = task.columns.start.max(row + 1)..task.columns.end;
            if !columns.is_empty() {
                let place = condensed_place(task.sides[0].rows(), row, columns.start);
                let out = &mut out[columns.start - task.columns.start..];
                values.slice_columns(place..place + columns.len()).copy_to(out, pitch);
            }
        }
    }
}

/// An odd number of cache lines, so that the same vector of many rows doesn't crowd one set of the cache.
fn spread_stride<T>(width: usize) -> usize {
    let line = CACHE_LINE / size_of::<T>();
    (width.div_ceil(line) | 1) * line
}
