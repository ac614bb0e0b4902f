//! What row transforms share.

use crate::runtime::array::buffer::Scratch;
use crate::runtime::array::matrix::Matrix;
use crate::runtime::exec::threads::ranges;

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
        let copy = scratch.take(part.len() * width);
        rows.slice_rows(part).copy_to(copy, width);
        for (row, out) in copy.chunks_exact_mut(width).zip(out.chunks_exact_mut(new_width)) {
            transform(row, out);
        }
    }
}
