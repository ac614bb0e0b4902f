//! What row transforms share.

use crate::runtime::array::buffer::Scratch;
use crate::runtime::array::matrix::Matrix;
use crate::runtime::exec::threads::ranges;
use crate::runtime::exec::watch::{checkpoint, paced, sort};

/// Calls `transform` with a copy of each row in `f64`, and its share of `out`.
#[inline(always)]
pub fn each_row<T>(
    rows: Matrix,
    out: &mut [T],
    scratch: &mut Scratch<f64>,
    mut transform: impl FnMut(&mut [f64], &mut [T]),
) {
    let (width, new_width) = (rows.columns(), out.len() / rows.rows());
    // Transposed input needs many rows at a time to use its cache lines.
    let group = (2048 / width).max(if width <= 1 << 14 { 16 } else { 1 });
    for (part, out) in ranges(rows.rows(), group).zip(out.chunks_mut(group * new_width)) {
        checkpoint(8 * part.len() * width);
        let copy = scratch.take(part.len() * width);
        rows.slice_rows(part).copy_to(copy, width);
        for (row, out) in copy.chunks_exact_mut(width).zip(out.chunks_exact_mut(new_width)) {
            transform(row, out);
        }
    }
}

/// What a row's angles are measured about.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    Zero,
    Mean,
    MeanRank,
}

/// Replaces values by twice their ranks. Ties share their mean rank, and a row with NaN stays as it is.
pub fn rank(row: &mut [f64], order: &mut Scratch<(i64, usize)>) {
    if row.iter().any(|value| value.is_nan()) {
        return;
    }
    let key = |value: f64| value.abs().to_bits().cast_signed() * if value < 0.0 { -1 } else { 1 };
    let order = order.take(row.len());
    paced(row.len()).for_each(|part| part.for_each(|index| order[index] = (key(row[index]), index)));
    sort(order, |a, b| a.0.cmp(&b.0));
    let mut before = 0;
    for tied in order.chunk_by(|a, b| a.0 == b.0) {
        tied.iter().for_each(|&(_, index)| row[index] = (2 * before + tied.len()) as f64);
        if (before ^ (before + tied.len())) >> 16 != 0 {
            checkpoint(16 << 16);
        }
        before += tied.len();
    }
}
