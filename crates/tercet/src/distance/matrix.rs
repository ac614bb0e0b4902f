//! The full matrix and its condensed triangle: hands their blocks to threads, and stores what they find.

use std::ops::Range;

use super::ComputeMode;
use super::finish::Doubts;
use super::kernel::Kernel;
use super::operands::{Operands, Size};
use super::plan::{BLOCK_ROWS, Method, Plan, slab_width};
use super::sums::{Entry, TILE_ROWS};
use super::worker::Worker;
use crate::ViewMut;
use crate::runtime::array::batch::Batch;
use crate::runtime::array::matrix::Rows;
use crate::runtime::array::window::Window;
use crate::runtime::exec::threads::{ranges, share};
use crate::runtime::exec::watch::advance;
use crate::runtime::simd::MAX_LANES;
use crate::runtime::simd::Real;

/// Small blocks are claimed several at a time, about this much work.
const TASK_CYCLES: f64 = 50_000.0;
/// The result is finished one band of about this many rows at a time, so that a file's pages are written once.
const BAND_ROWS: usize = 2048;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    Full,
    /// The entries above the diagonal, row after row. Both operands are the same.
    Condensed,
}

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
    if items.len() >= 4 && plan.prefers_stacks(size, kernel) && operands.stacked(items.clone()).is_some() {
        return fill_stacks(kernel, operands, items, out);
    }
    // Differences are symmetric anyway; products are not. Either way, a large triangle is half the work.
    let may_be_lopsided = plan.method == Method::Products || kernel.is_approximate;
    let is_triangle = out.form == Form::Condensed
        || (may_be_lopsided || size.rows > BLOCK_ROWS) && operands.are_equal(items.clone());
    let plan = if is_triangle { plan.squared() } else { plan };

    let (down, across) = (size.rows.div_ceil(plan.block_rows), size.columns.div_ceil(plan.block_columns));
    let blocks = items.len() * across * down;
    // Going down first lets a worker keep its packed rows of y. Short rows cost less to pack than their
    // distances cost to store, so those go across, while the result's fresh pages are in the cache.
    let goes_across = size.width <= 16 && down >= 8;
    let band = if goes_across { 1 } else { BAND_ROWS.div_ceil(plan.block_rows) };
    let task_blocks = (TASK_CYCLES / plan.block_cycles()) as usize + 1;
    let tasks = ranges(blocks, if goes_across { task_blocks.max(across.min(16)) } else { task_blocks });
    share(tasks, blocks as f64 * plan.block_cycles(), |tasks| {
        let mut worker = Worker::new(kernel, plan.method);
        for block in tasks.flatten() {
            let (item, place) = (items.start + block / (across * down), block % (across * down));
            let first = place / (band * across) * band;
            let (place, height) = (place - first * across, band.min(down - first));
            let (row, column) = (first + place % height, place / height);
            if is_triangle && row > column {
                continue;
            }
            let rows = row * plan.block_rows..size.rows.min((row + 1) * plan.block_rows);
            let columns = column * plan.block_columns..size.columns.min((column + 1) * plan.block_columns);
            let ((x, y), window, pairs) = (operands.item(item), out.window(item), rows.len() * columns.len());
            let (x, y) = (x.slice_rows(rows.clone()), y.slice_rows(columns.clone()));
            if out.form == Form::Condensed {
                worker.every(x, y, None, &mut |row, distances| {
                    // SAFETY: the block's pairs are this task's alone.
                    unsafe { store_condensed(window, size.rows, rows.start + row, columns.start, distances) };
                });
                advance(if row == column { rows.len() * (rows.len() - 1) / 2 } else { pairs });
                continue;
            }
            // SAFETY: the block lies within the result, and is this task's alone.
            let places = unsafe { window.rows(rows.clone(), columns.clone()) };
            worker.every(x, y, places, &mut |row, distances| {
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
    if !is_plain || rows * columns > MAX_LANES || width > slab_width::<T>() {
        return None;
    }
    let ((x, y), mut sums) = (operands.item(item), [T::one(); MAX_LANES]);
    kernel.sums[0].pairs(x.in_place()?, y.in_place()?, &kernel.weights, &mut sums);
    sums[rows * columns..].fill(T::one());
    let mut doubts = Doubts { floor: kernel.floor, lists_nan: true, ..Doubts::default() };
    kernel.finish.finish(&mut sums, MAX_LANES, None, &mut doubts);
    if doubts.has_zeros || !doubts.list.is_empty() {
        return None;
    }
    // SAFETY: this is the whole item, and no other thread runs.
    unsafe { out.window(item).store(0, 0, Rows::new(&sums, rows, columns, columns)) };
    Some(())
}

/// Takes many small items as one block, of which only each item's own pairs are wanted.
fn fill_stacks<T: Real>(kernel: &Kernel<T>, operands: &Operands, items: Range<usize>, out: &Out) {
    let (Size { rows, columns, width }, is_full) = (operands.size, out.form == Form::Full);
    let stack = |items| operands.stacked(items).expect("part of a stack");
    let ([x, y], per_stack) =
        (stack(items.clone()), (2048 / (rows * columns)).min((1 << 16) / ((rows + columns) * width)));
    let mut entries = Vec::new();
    for item in 0..per_stack.min(items.len()) {
        for row in 0..rows {
            let entry = |column| Entry {
                row: (item * rows + row) % x.rows(),
                column: (item * columns + column) % y.rows(),
            };
            entries.extend((if is_full { 0 } else { row + 1 }..columns).map(entry));
        }
    }
    let (per_item, stack_cycles) =
        (entries.len() / per_stack.min(items.len()), entries.len() * (10 + width / 8));
    let stacks = ranges(items.len(), per_stack).map(|part| items.start + part.start..items.start + part.end);
    share(stacks.clone(), stacks.len() as f64 * stack_cycles as f64, |stacks| {
        let mut worker = Worker::new(kernel, Method::Pairs);
        for items in stacks {
            let [x, y] = stack(items.clone());
            let distances = worker.listed(x, y, &entries[..items.len() * per_item]);
            advance(distances.len());
            // SAFETY: these items are this task's alone.
            unsafe {
                out.store_items(items, if is_full { (rows, columns) } else { (1, per_item) }, distances)
            };
        }
    });
}

/// Where the pair of `row` and a later `column` lies in the condensed form of `side` rows.
#[inline]
pub fn condensed_place(side: usize, row: usize, column: usize) -> usize {
    row * (2 * side - row - 1) / 2 + (column - row - 1)
}

/// # Safety
/// `window` is the condensed form of `side` rows, and nothing else uses these pairs' places.
unsafe fn store_condensed<T: Real>(
    window: Window,
    side: usize,
    first_row: usize,
    first_column: usize,
    distances: Rows<T>,
) {
    for (offset, row) in (first_row..).take(distances.rows()).enumerate() {
        let column = first_column.max(row + 1);
        if let Some(above @ [_, ..]) = distances.row(offset).get(column - first_column..) {
            let place = condensed_place(side, row, column);
            // The same columns of a row in the next band.
            let later = place + TILE_ROWS * (side - row).saturating_sub(5);
            window.prefetcher(later).prefetch(1, 0..above.len());
            // SAFETY: passed on.
            unsafe { window.store(0, place, Rows::new(above, 1, above.len(), 0)) };
        }
    }
}

pub struct Out<'a> {
    view: ViewMut<'a>,
    batch: Batch<1>,
    form: Form,
}

impl<'a> Out<'a> {
    /// `view` has the result's shape.
    pub fn new(view: ViewMut<'a>, form: Form) -> Self {
        let leading = &view.layout.shape[..view.layout.ndim() - if form == Form::Full { 2 } else { 1 }];
        Self { batch: Batch::new(leading, [(leading, &view.layout.strides)]), view, form }
    }

    fn transpose(&mut self) -> &mut Self {
        let last = self.view.layout.ndim() - 1;
        self.view.layout.shape.swap(last - 1, last);
        self.view.layout.strides.swap(last - 1, last);
        self
    }

    /// # Safety
    /// Each item has this shape, and nothing else uses these.
    unsafe fn store_items<T: Real>(
        &self,
        items: Range<usize>,
        (rows, columns): (usize, usize),
        distances: &[T],
    ) {
        let (first, len) = (self.window(items.start), rows * columns);
        let is_flat = rows == 1 || first.row_stride == columns as isize * first.column_stride;
        if let [axis] = self.batch.axes.as_slice()
            && is_flat
        {
            let window = Window { row_stride: axis.strides[0], ..first };
            // SAFETY: each item is one row of that window.
            return unsafe { window.store(0, 0, Rows::new(distances, items.len(), len, len)) };
        }
        for (item, distances) in items.zip(distances.chunks_exact(len)) {
            // SAFETY: passed on.
            unsafe { self.window(item).store(0, 0, Rows::new(distances, rows, columns, columns)) };
        }
    }

    #[inline]
    fn window(&self, item: usize) -> Window<'_> {
        let view = &self.view.layout;
        Window {
            data: self.view.data.wrapping_offset(self.batch.offsets(item)[0]),
            borrow: std::marker::PhantomData,
            element: view.element,
            row_stride: if self.form == Form::Full { view.strides[view.ndim() - 2] } else { 0 },
            column_stride: view.strides[view.ndim() - 1],
        }
    }
}
