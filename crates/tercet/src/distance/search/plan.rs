//! Chooses a search's filter and how its threads divide the work.

use super::collector::Request;
use super::leaves;
use crate::distance::engine::{Method, Plan, even_parts, summed_width};
use crate::distance::kernel::{Kernel, TILE_ROWS, k_block_width};
use crate::distance::operands::Size;
use crate::distance::options::ComputeMode;
use crate::distance::tuning::{BLOCK_ROWS, LEAF_ROWS, MIN_SORTING_ROWS};
use crate::runtime::simd::{MAX_LANES, Real};

/// How a block of queries meets y.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Route {
    /// One thread takes it past all the rows.
    WholeY,
    /// The threads divide the rows.
    SharedY,
    /// One thread sorts both sides into leaves, and compares those that are near.
    Leaves,
}

/// A search's results don't depend on its plan, so this may depend on the threads.
pub fn plan<T: Real>(
    size: Size,
    items: usize,
    kernel: &Kernel<T>,
    mode: ComputeMode,
    request: Request,
    threads: usize,
) -> (Plan, Route) {
    let k = request.count;
    // Each block sorts all of y for itself, so there should be few.
    let (own_rows, most_rows) = (items.saturating_mul(size.rows).div_ceil(threads), (1 << 18) / k.max(8));
    if kernel.geometry.as_ref().and_then(|geometry| geometry.norm()).is_some_and(|norm| norm.sides.is_empty())
        && !request.largest
        && (1..=leaves::MAX_WIDTH).contains(&size.width)
        && size.columns >= (2 * LEAF_ROWS) << size.width
        && size.rows.min(own_rows).min(most_rows) >= MIN_SORTING_ROWS
    {
        let block_rows = even_parts(size.rows, own_rows.min(most_rows), 1);
        return (
            Plan { method: Method::Tiles, block_rows, block_columns: LEAF_ROWS, entry_cycles: 0.3 },
            Route::Leaves,
        );
    }

    let suits_products = size.rows >= 32 && size.columns >= 64 && size.width >= 8;
    let is_long = summed_width(size, kernel) > k_block_width::<T>();
    let most_rows = if is_long { BLOCK_ROWS } else { ((1 << 16) / k.max(1)).clamp(TILE_ROWS, 1024) };
    let mut plan = Plan::with_rows(size, kernel, mode, suits_products, most_rows);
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
