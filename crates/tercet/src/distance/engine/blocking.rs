//! Chooses the method and the block sizes, from the shapes alone.

use crate::distance::kernel::{Kernel, Piecewise, TILE_ROWS, k_block_width};
use crate::distance::operands::Size;
use crate::distance::options::ComputeMode;
use crate::distance::tuning::{
    BLOCK_ROWS, CACHED_BYTES, ITEM_CYCLES, MAX_COLUMNS, MAX_COPIED_BYTES, ROW_PANEL_BYTES,
};
use crate::runtime::simd::{Real, lanes};

/// Every panel width divides this.
const COLUMN_STEP: usize = 64;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Method {
    /// One pair of rows at a time, with the coordinates across the lanes. Needs no packing.
    Pairs,
    /// Register tiles, with y's rows across the lanes.
    Tiles,
    /// Tiles of dot products, which give squared Euclidean distances where they don't cancel.
    Gemm,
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
        let suits_products =
            size.rows.min(size.columns) >= 96 && size.rows.max(size.columns) > 128 && size.width >= 24;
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

    /// With blocks of about `rows` rows of x.
    pub fn with_rows<T: Real>(
        size: Size,
        kernel: &Kernel<T>,
        mode: ComputeMode,
        suits_products: bool,
        rows: usize,
    ) -> Self {
        let width = summed_width(size, kernel);
        let wants_products = mode == ComputeMode::Products || mode == ComputeMode::Auto && suits_products;
        let (method, mut entry_cycles) = choose_method(Size { width, ..size }, kernel, wants_products);
        // Long rows of y are packed again for each block, k-block by k-block, so taller blocks pay. Narrower
        // ones keep a k-block in the second cache.
        let (rows, columns) =
            if width > k_block_width::<T>() { (4 * rows, MAX_COLUMNS / 4) } else { (rows, MAX_COLUMNS) };
        let mut block_columns = even_parts(size.columns, columns, COLUMN_STEP);
        let row_bytes = (width.min(k_block_width::<T>()) + block_columns) * size_of::<T>();
        let mut block_rows = even_parts(size.rows, rows.max(4 * ROW_PANEL_BYTES / row_bytes), TILE_ROWS);
        if let Some(transform) = &kernel.transform {
            if piecewise(kernel, size.width).is_none() {
                // Transformed rows are held whole.
                let most = (MAX_COPIED_BYTES / size_of::<T>() / width).max(1);
                (block_rows, block_columns) = (block_rows.min(most), block_columns.min(most));
            }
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
            && self.method != Method::Gemm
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

/// The kernel's transform in pieces, if too few whole rows could be held to pay for it.
#[inline]
pub fn piecewise<T>(kernel: &Kernel<T>, width: usize) -> Option<&dyn Piecewise<T>> {
    kernel.transform.as_ref().filter(|_| width > MAX_COPIED_BYTES / size_of::<T>() / 128)?.piecewise()
}

pub fn summed_width<T>(size: Size, kernel: &Kernel<T>) -> usize {
    kernel.transform.as_ref().map_or(size.width, |transform| transform.width())
}

fn step_cycles<T: Real>(kernel: &Kernel<T>) -> f64 {
    kernel.micro_kernels.iter().map(|sums| sums.step_cycles()).sum()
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
        (Method::Gemm, by_tiles)
    } else if by_pairs <= by_tiles {
        (Method::Pairs, by_pairs)
    } else {
        (Method::Tiles, by_tiles)
    }
}

/// How many of x's rows go through a kernel at a time.
pub fn row_panel_rows<T>(columns: usize, width: usize) -> usize {
    let row_bytes = (columns + width.min(k_block_width::<T>())) * size_of::<T>();
    // A block of long rows may outgrow the second cache, so more tiles share each pass over it.
    let least = (columns * width.min(k_block_width::<T>()) * size_of::<T>()).div_ceil(CACHED_BYTES).min(4);
    (ROW_PANEL_BYTES / row_bytes / TILE_ROWS).max(least.max(1)) * TILE_ROWS
}
