//! Chooses the method and the block sizes, from the shapes alone.

use super::ComputeMode;
use super::block::MAX_COPIED_BYTES;
use super::cells;
use super::kernel::Kernel;
use super::operands::Size;
use super::search::Wanted;
use super::sums::TILE_ROWS;
use crate::runtime::simd::Real;
use crate::runtime::simd::{Lanes, MAX_LANES, dispatch};

/// The bytes of each row that are summed at a time. Longer rows are cut into such slabs.
const SLAB_BYTES: usize = 4096;
/// A strip of x's rows stays in the first-level cache, with its sums.
const STRIP_BYTES: usize = 12 << 10;
/// This much of y streams from the second-level cache as fast as a tile needs it.
const CACHED_BYTES: usize = 256 << 10;
/// Every panel width divides this.
const COLUMN_STEP: usize = 64;
/// Rows of x are read, and for products shifted, once for each block of this many.
const MAX_COLUMNS: usize = 512;
/// What it costs to start on a block, however small.
const ITEM_CYCLES: f64 = 800.0;
/// Enough rows to pay for packing y, in whole tiles and whole panels.
pub const BLOCK_ROWS: usize = 192;
/// Smaller cells of y would spare more pairs, but each visit has its price.
const CELL_ROWS: usize = 192;
/// Sorting y takes as long as comparing it with this many queries.
const MIN_SORTING_ROWS: usize = 600;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Method {
    /// One pair of rows at a time, with the coordinates across the lanes. Needs no packing.
    Pairs,
    /// Register tiles, with y's rows across the lanes.
    Tiles,
    /// Tiles of dot products, which give squared Euclidean distances where they don't cancel.
    Products,
}

/// How a block of queries meets y.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Route {
    /// One thread takes it past all the rows.
    WholeY,
    /// The threads divide the rows.
    SharedY,
    /// One thread sorts both sides into cells, and compares those that are near.
    Cells,
}

#[derive(Debug, Clone, Copy)]
pub struct Plan {
    pub method: Method,
    pub block_rows: usize,
    pub block_columns: usize,
    /// A rough cost of one entry.
    pub entry_cycles: f64,
}

impl Plan {
    pub fn new<T: Real>(size: Size, items: usize, kernel: &Kernel<T>, mode: ComputeMode) -> Self {
        // Centring and guarding pay only when they are spread over many multiplications.
        let suits_products = size.rows.min(size.columns) >= 96 && size.width >= 24;
        let Self { method, mut block_rows, mut block_columns, entry_cycles } =
            Self::with_rows(size, kernel, mode, suits_products, BLOCK_ROWS);

        // A few costly blocks would leave threads idle, but small ones spend much of their time packing.
        let (row_step, column_step) =
            if method == Method::Pairs { (1, 1) } else { (4 * TILE_ROWS, COLUMN_STEP) };
        let is_packing_costly = method != Method::Pairs && step_cycles(kernel) <= 2.0;
        while (block_rows * block_columns) as f64 * entry_cycles > 1e6
            && items * size.rows.div_ceil(block_rows) * size.columns.div_ceil(block_columns)
                < if is_packing_costly && block_rows * block_columns < 2 * 128 * 128 { 4 } else { 16 }
        {
            if block_rows > row_step && (block_rows > block_columns || block_columns <= column_step) {
                block_rows = (block_rows / 2).next_multiple_of(row_step);
            } else if block_columns > column_step {
                block_columns = (block_columns / 2).next_multiple_of(column_step);
            } else {
                break;
            }
        }
        Self { method, block_rows, block_columns, entry_cycles }
    }

    /// A search's results don't depend on its plan, so this may depend on the threads.
    pub fn for_search<T: Real>(
        size: Size,
        items: usize,
        kernel: &Kernel<T>,
        mode: ComputeMode,
        wanted: Wanted,
        threads: usize,
    ) -> (Self, Route) {
        let k = wanted.count;
        // Each block sorts all of y for itself, so there should be few.
        let (own_rows, most_rows) = (items.saturating_mul(size.rows).div_ceil(threads), (1 << 18) / k.max(8));
        if kernel.grows_with_gaps
            && !wanted.largest
            && (1..=cells::MAX_WIDTH).contains(&size.width)
            && size.columns >= (2 * CELL_ROWS) << size.width
            && size.rows.min(own_rows).min(most_rows) >= MIN_SORTING_ROWS
        {
            let block_rows = even_parts(size.rows, own_rows.min(most_rows), 1);
            return (
                Self { method: Method::Tiles, block_rows, block_columns: CELL_ROWS, entry_cycles: 0.3 },
                Route::Cells,
            );
        }

        let suits_products = size.rows >= 32 && size.columns >= 64 && size.width >= 8;
        let is_long = summed_width(size, kernel) > slab_width::<T>();
        let most_rows = if is_long { BLOCK_ROWS } else { ((1 << 16) / k.max(1)).clamp(TILE_ROWS, 1024) };
        let mut plan = Self::with_rows(size, kernel, mode, suits_products, most_rows);
        let (enough, blocks) = (8 * threads, items * size.rows.div_ceil(plan.block_rows));
        // Dividing y makes each thread find k neighbours of its own; dividing the queries makes each pack all y.
        let (finding, packing) =
            (500.0 * k as f64 * size.rows as f64, 8.0 * size.columns as f64 * size.width as f64);
        let divides_y = blocks < enough
            && finding < packing
            && size.columns >= (enough * plan.block_columns).min(64 * size.rows);
        if divides_y && size.columns < enough * plan.block_columns {
            plan.block_columns =
                size.columns.div_ceil(enough).next_multiple_of(MAX_LANES).min(plan.block_columns);
        } else if blocks < enough && !divides_y {
            let rows = (items * size.rows).div_ceil(enough).next_multiple_of(8 * TILE_ROWS);
            plan.block_rows = plan.block_rows.min(rows);
        }
        (plan, if divides_y { Route::SharedY } else { Route::WholeY })
    }

    fn with_rows<T: Real>(
        size: Size,
        kernel: &Kernel<T>,
        mode: ComputeMode,
        suits_products: bool,
        rows: usize,
    ) -> Self {
        let width = summed_width(size, kernel);
        let wants_products = mode == ComputeMode::Products || mode == ComputeMode::Auto && suits_products;
        let (method, mut entry_cycles) = choose_method(Size { width, ..size }, kernel, wants_products);
        // Long rows of y are packed again for each block, slab by slab, so taller blocks pay.
        let (rows, columns) =
            if width > slab_width::<T>() { (2 * rows, MAX_COLUMNS / 2) } else { (rows, MAX_COLUMNS) };
        let mut block_columns = even_parts(size.columns, columns, COLUMN_STEP);
        let row_bytes = (width.min(slab_width::<T>()) + block_columns) * size_of::<T>();
        let mut block_rows = even_parts(size.rows, rows.max(4 * STRIP_BYTES / row_bytes), TILE_ROWS);
        if let Some(transform) = &kernel.transform {
            // Transformed rows are held whole.
            let most = (MAX_COPIED_BYTES / size_of::<T>() / width).max(1);
            (block_rows, block_columns) = (block_rows.min(most), block_columns.min(most));
            let shares = 1.0 / block_rows as f64 + 1.0 / block_columns as f64;
            entry_cycles += transform.cycles() * size.width as f64 * shares;
        }
        Self { method, block_rows, block_columns, entry_cycles }
    }

    /// Whether small items are better taken many at a time, pair by pair.
    pub fn prefers_stacks<T: Real>(&self, size: Size, kernel: &Kernel<T>) -> bool {
        let (entries, values) =
            (size.rows as f64 * size.columns as f64, (size.rows + size.columns).saturating_mul(size.width));
        let by_pairs = pair_cycles(summed_width(size, kernel), kernel) + 2.0;
        values <= 1 << 14
            && self.method != Method::Products
            && !kernel.is_approximate
            && entries <= 1024.0
            && by_pairs < self.entry_cycles + ITEM_CYCLES / entries
    }

    /// With square blocks, so that each lies on one side of the diagonal, or is symmetric about it.
    pub fn squared(self) -> Self {
        let side = self.block_columns.min(BLOCK_ROWS);
        Self { block_rows: side, block_columns: side, ..self }
    }

    pub fn block_cycles(&self) -> f64 {
        (self.block_rows * self.block_columns) as f64 * self.entry_cycles + ITEM_CYCLES
    }
}

/// The size, at most about `most` and rounded up to `step`, that cuts `len` most evenly.
fn even_parts(len: usize, most: usize, step: usize) -> usize {
    if len <= most { len } else { len.div_ceil(len.div_ceil(most)).next_multiple_of(step) }
}

fn summed_width<T>(size: Size, kernel: &Kernel<T>) -> usize {
    kernel.transform.as_ref().map_or(size.width, |transform| transform.width())
}

fn step_cycles<T: Real>(kernel: &Kernel<T>) -> f64 {
    kernel.sums.iter().map(|sums| sums.step_cycles()).sum()
}

fn pair_cycles<T: Real>(width: usize, kernel: &Kernel<T>) -> f64 {
    width.div_ceil(lanes::<T>()) as f64 * (step_cycles(kernel) + 0.5) + 6.0
}

fn choose_method<T: Real>(size: Size, kernel: &Kernel<T>, wants_products: bool) -> (Method, f64) {
    let Size { rows, columns, width } = size;
    let (lanes, step) = (lanes::<T>(), step_cycles(kernel));
    let by_pairs = pair_cycles(width, kernel);
    let packing = 0.6 * width as f64 * columns as f64 + 400.0;
    let tiles = rows.max(2) as f64 * columns.div_ceil(lanes) as f64 * (width as f64 * step + 4.0);
    let by_tiles = (packing + tiles) / (rows as f64 * columns as f64);
    if wants_products && kernel.product_tolerance.is_some() {
        (Method::Products, by_tiles)
    } else if by_pairs <= by_tiles {
        (Method::Pairs, by_pairs)
    } else {
        (Method::Tiles, by_tiles)
    }
}

#[inline]
pub fn lanes<T: Real>() -> usize {
    dispatch!(S => <T::Vector<S>>::LANES)
}

pub const fn slab_width<T>() -> usize {
    SLAB_BYTES / size_of::<T>()
}

/// How many of x's rows go through a kernel at a time.
pub fn strip_rows<T>(columns: usize, width: usize) -> usize {
    let row_bytes = (columns + width.min(slab_width::<T>())) * size_of::<T>();
    // A block of long rows may outgrow the second cache, so more tiles share each pass over it.
    let least = (columns * width.min(slab_width::<T>()) * size_of::<T>()).div_ceil(CACHED_BYTES).min(4);
    (STRIP_BYTES / row_bytes / TILE_ROWS).max(least.max(1)) * TILE_ROWS
}
