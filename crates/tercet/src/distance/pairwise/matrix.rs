//! The full matrix and its condensed triangle: hands their blocks to threads, and stores what they find.

use std::ops::Range;

use super::out::{Out, store_condensed};
use crate::distance::engine::{Engine, Method, Plan, choose_scale};
use crate::distance::kernel::{Kernel, Suspects, k_block_width};
use crate::distance::operands::{Entry, Form, Operands, Run, Size};
use crate::distance::options::ComputeMode;
use crate::distance::tuning::{BLOCK_ROWS, STORED_ROWS, TASK_CYCLES};
use crate::runtime::array::buffer::grow;
use crate::runtime::array::matrix::Rows;
use crate::runtime::exec::threads::{ranges, share};
use crate::runtime::exec::watch::advance;
use crate::runtime::simd::{MAX_LANES, Real};

/// Writes every element of some items of `out`.
pub fn fill<T: Real>(
    kernel: &Kernel<T>,
    mode: ComputeMode,
    operands: &Operands,
    items: Range<usize>,
    out: &mut Out,
) {
    let size = operands.size;
    if items.len() == 1
        && mode != ComputeMode::Products
        && fill_tiny(kernel, operands, items.start, out).is_some()
    {
        return;
    }
    // Tiles have y's rows across their lanes, so a few would leave most lanes idle.
    if size.columns <= 4 && size.rows >= 256 && size.width < 32 {
        fill(kernel, mode, &operands.swapped(), items, out.transpose());
        out.transpose();
        return;
    }
    let plan = Plan::new(size, items.len(), kernel, mode);
    if items.len() >= 4
        && plan.prefers_stacks(size, kernel)
        && items.len() == operands.items()
        && let Some(run) = operands.longest_run().filter(|run| operands.stacked(*run).is_some())
    {
        return fill_stacks(kernel, operands, run, out);
    }
    // Differences are symmetric anyway; products are not. Either way, a large triangle is half the work.
    let may_be_lopsided = plan.method == Method::Gemm || kernel.is_approximate;
    let is_triangle = out.form == Form::Condensed
        || (may_be_lopsided || size.rows > BLOCK_ROWS) && operands.are_equal(items.clone());
    let plan = if is_triangle { plan.squared() } else { plan };

    let (down, across) = (size.rows.div_ceil(plan.block_rows), size.columns.div_ceil(plan.block_columns));
    let blocks = items.len() * across * down;
    // Going down first lets a thread keep its packed rows of y. Short rows cost less to pack than their
    // distances cost to store, so those go across, while the result's fresh pages are in the cache.
    let goes_across = size.width <= 16 && down >= 8;
    let stripe = if goes_across { 1 } else { STORED_ROWS.div_ceil(plan.block_rows) };
    let task_blocks = (TASK_CYCLES / plan.block_cycles()) as usize + 1;
    let tasks = ranges(blocks, if goes_across { task_blocks.max(across.min(16)) } else { task_blocks });
    share(tasks, blocks as f64 * plan.block_cycles(), |tasks| {
        let (mut engine, mut last_item) = (Engine::new(kernel, plan.method), None);
        for block in tasks.flatten() {
            let (item, place) = (items.start + block / (across * down), block % (across * down));
            let first = place / (stripe * across) * stripe;
            let (place, height) = (place - first * across, stripe.min(down - first));
            let (row, column) = (first + place % height, place / height);
            if is_triangle && row > column {
                continue;
            }
            let rows = row * plan.block_rows..size.rows.min((row + 1) * plan.block_rows);
            let columns = column * plan.block_columns..size.columns.min((column + 1) * plan.block_columns);
            let ((x, y), window, pairs) = (operands.item(item), out.window(item), rows.len() * columns.len());
            if last_item.replace(item) != Some(item) {
                engine.set_scale(choose_scale(kernel, x, y));
            }
            let (x, y) = (x.slice_rows(rows.clone()), y.slice_rows(columns.clone()));
            if out.form == Form::Condensed {
                engine.load(x, y).all_pairs(None, &mut |row, distances| {
                    // SAFETY: the block's pairs are this task's alone.
                    unsafe { store_condensed(window, size.rows, rows.start + row, columns.start, distances) };
                });
                advance(if row == column { rows.len() * (rows.len() - 1) / 2 } else { pairs });
                continue;
            }
            // SAFETY: the block lies within the result, and is this task's alone.
            let places = unsafe { window.rows(rows.clone(), columns.clone()) };
            engine.load(x, y).all_pairs(places, &mut |row, distances| {
                // SAFETY: as above.
                unsafe { window.store(rows.start + row, columns.start, distances) };
            });
            if is_triangle {
                // SAFETY: the block was just written, and its mirror image is no other task's.
                unsafe { window.mirror::<T>(rows, columns) };
            }
            advance(if is_triangle && row != column { 2 * pairs } else { pairs });
        }
    });
}

/// A handful of ordinary entries costs less than planning them. Otherwise writes nothing.
fn fill_tiny<T: Real>(kernel: &Kernel<T>, operands: &Operands, item: usize, out: &Out) -> Option<()> {
    let Size { rows, columns, width } = operands.size;
    let is_plain = out.form == Form::Full && kernel.transform.is_none() && kernel.combine.is_none();
    if !is_plain || rows * columns > MAX_LANES || width > k_block_width::<T>() {
        return None;
    }
    let ((x, y), mut sums) = (operands.item(item), [T::one(); MAX_LANES]);
    kernel.micro_kernels[0].pairs(x.in_place()?, y.in_place()?, &kernel.weights, &mut sums);
    sums[rows * columns..].fill(T::one());
    let mut suspects = Suspects { floor: kernel.floor, ..Suspects::default() };
    kernel.finish.finish(&mut sums, MAX_LANES, None, &mut suspects);
    if suspects.has_zeros || suspects.has_infinity || suspects.has_nan || !suspects.list.is_empty() {
        return None;
    }
    // SAFETY: this is the whole item, and no other thread runs.
    unsafe { out.window(item).store(0, 0, Rows::new(&sums, rows, columns, columns)) };
    Some(())
}

/// Takes many small items as one block, of which only each item's own pairs are wanted.
fn fill_stacks<T: Real>(kernel: &Kernel<T>, operands: &Operands, run: Run, out: &Out) {
    let (Size { rows, columns, width }, is_full) = (operands.size, out.form == Form::Full);
    let stack = |run| operands.stacked(run).expect("like the first run");
    let ([x, y], per_stack) =
        (stack(run), (2048 / (rows * columns)).min((1 << 16) / ((rows + columns) * width)).min(run.len));
    let mut entries = Vec::new();
    grow(&mut entries, per_stack * rows * columns);
    for item in 0..per_stack {
        for row in 0..rows {
            let entry = |column| Entry {
                row: (item * rows + row) % x.rows(),
                column: (item * columns + column) % y.rows(),
            };
            entries.extend((if is_full { 0 } else { row + 1 }..columns).map(entry));
        }
    }
    let (per_item, stack_cycles) = (entries.len() / per_stack, entries.len() * (10 + width / 8));
    let (per_run, scale) = (run.len.div_ceil(per_stack), choose_scale(kernel, x, y));
    let stacks = operands.items() / run.len * per_run;
    let tasks = ranges(stacks, 1 + TASK_CYCLES as usize / 4 / stack_cycles);
    share(tasks, stacks as f64 * stack_cycles as f64, |tasks| {
        let mut engine = Engine::new(kernel, Method::Pairs);
        engine.set_scale(scale);
        for index in tasks.flatten() {
            let (line, start) = (index / per_run, index % per_run * per_stack);
            let first = (line / run.step * run.len + start) * run.step + line % run.step;
            let part = Run { first, len: per_stack.min(run.len - start), ..run };
            let [x, y] = stack(part);
            let mut block = engine.load(x, y);
            let distances = block.indexed_pairs(&entries[..part.len * per_item]);
            advance(distances.len());
            // SAFETY: these items are this task's alone.
            unsafe {
                out.store_items(part, if is_full { (rows, columns) } else { (1, per_item) }, distances)
            };
        }
    });
}
