//! Row with row. Where broadcasting meets every row with every other, it is a matrix.

use super::matrix;
use super::out::Out;
use crate::distance::engine::{Engine, Method, summed_width};
use crate::distance::kernel::{Kernel, with_kernel};
use crate::distance::operands::{Entry, Form, Operands};
use crate::distance::options::ComputeMode;
use crate::distance::pairing::Pairing;
use crate::distance::parameters::Parameters;
use crate::distance::tuning::{ITEM_CYCLES, PAIRED_VALUES, TASK_CYCLES};
use crate::runtime::array::batch::Batch;
use crate::runtime::array::matrix::{Matrix, Rows};
use crate::runtime::exec::threads::{ranges, share};
use crate::runtime::exec::watch::advance;
use crate::runtime::simd::Real;
use crate::{Result, View, ViewMut};

/// Writes every element of `out`, which has the result's shape and isn't empty.
pub fn fill(parameters: &Parameters, mode: ComputeMode, sides: [&View; 2], out: ViewMut) -> Result<()> {
    let pairing = Pairing::new(&out.layout.shape, sides, [&out.layout.strides; 2], 1);
    // SAFETY: the same sides.
    let mut operands = unsafe { pairing.operands(sides) }?;
    let sample = if parameters.are_estimated() {
        sides.into_iter().flat_map(all_rows).collect()
    } else {
        vec![operands.item(0).1]
    };
    let kernel = parameters.kernel(out.layout.element, sides.map(|side| side.element), &sample)?;

    let (mut view, (shape, strides)) = (out, pairing.result(0));
    let [.., down, across] = strides[..] else { unreachable!("each item is a matrix") };
    (view.layout.shape, view.layout.strides) = (shape, strides);
    let mut out = Out::new(view, Form::Full);
    if pairing.is_diagonal {
        with_kernel!(&kernel, |kernel| fill_diagonals(kernel, &operands, &out));
        return Ok(());
    }
    // Every metric is symmetric, and rows are stored faster than columns.
    if across == 0 || (1..across).contains(&down) {
        operands = operands.swapped();
        out.transpose();
    }
    with_kernel!(&kernel, |kernel| matrix::fill(kernel, mode, &operands, 0..operands.items(), &mut out));
    Ok(())
}

/// Each of a side's rows once, in few matrices.
fn all_rows<'a>(side: &View<'a>) -> impl Iterator<Item = Matrix<'a>> {
    let last = side.ndim() - 1;
    let mut items = Batch::new(&side.shape[..last], [(&side.shape[..last], &side.strides)]);
    let longest = (0..items.axes.len()).max_by_key(|&index| items.axes[index].len);
    let rows =
        longest.map(|index| items.axes.remove(index)).map_or((1, 0), |axis| (axis.len, axis.strides[0]));
    (0..items.len()).map(move |item| {
        let data = side.data.wrapping_offset(items.offsets(item)[0]);
        // SAFETY: the items, the rows and the columns are the side's own axes.
        unsafe { Matrix::from_raw_parts(data, side.element, rows, (side.shape[last], side.strides[last])) }
    })
}

fn fill_diagonals<T: Real>(kernel: &Kernel<T>, operands: &Operands, out: &Out) {
    let (size, items) = (operands.size, operands.items());
    let block_rows = (PAIRED_VALUES / summed_width(size, kernel).max(size.width).max(16)).clamp(1, size.rows);
    let transforms = kernel.transform.as_ref().map_or(0.0, |transform| 2.0 * transform.cycles());
    let block_cycles = block_rows as f64 * (8.0 + size.width as f64 * (0.5 + transforms)) + ITEM_CYCLES;
    let blocks = size.rows.div_ceil(block_rows) * items;
    let entries: Vec<_> = (0..block_rows).map(|row| Entry { row, column: row }).collect();
    share(ranges(blocks, (TASK_CYCLES / block_cycles) as usize + 1), blocks as f64 * block_cycles, |tasks| {
        let mut engine = Engine::new(kernel, Method::Pairs);
        for block in tasks.flatten() {
            // The items of a block may share a side, or cache lines.
            let (first, item) = (block / items * block_rows, block % items);
            let ((x, y), rows) = (operands.item(item), first..size.rows.min(first + block_rows));
            let mut loaded = engine.load(x.slice_rows(rows.clone()), y.slice_rows(rows.clone()));
            let distances = loaded.indexed_pairs(&entries[..rows.len()]);
            // SAFETY: these places of the item's one row are this task's alone.
            unsafe { out.window(item).store(0, first, Rows::new(distances, 1, rows.len(), rows.len())) };
            advance(rows.len());
        }
    });
}
