//! Tables that are built once and drawn from many times.

use std::fmt;
use std::mem::MaybeUninit;

use super::blocks::Blocks;
use super::job::Index;
use super::table::Table;
use crate::runtime::array::buffer;
use crate::runtime::array::layout::Dims;
use crate::runtime::exec::operation;
use crate::runtime::exec::threads::{allowed, share, try_share};
use crate::runtime::simd::Real;
use crate::sampling::tuning::{TASK_CYCLES, table};
use crate::sampling::{philox::Stream, rows::Input};
use crate::{Result, View};

/// Weights, ready for many calls of [`Multinomial::draw_from`](crate::Multinomial::draw_from). It may be
/// shared between threads, and takes 12 bytes for each category; in short rows, 56 and some 250 more.
///
/// ```
/// use tercet::{Multinomial, WeightedSampler};
///
/// let (weights, options) = ([1.0, 0.0, 3.0], Multinomial::new(10).seed(5));
/// let sampler = WeightedSampler::new(&weights)?;
/// assert_eq!(options.draw_from::<usize>(&sampler)?, options.draw(&weights)?);
/// # Ok::<(), tercet::Error>(())
/// ```
pub struct WeightedSampler {
    pub(crate) shape: Dims<usize>,
    tables: Vec<Table>,
}

impl fmt::Debug for WeightedSampler {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("WeightedSampler").field("shape", &self.shape).finish_non_exhaustive()
    }
}

impl WeightedSampler {
    /// Builds a table for each row along the last axis.
    ///
    /// # Errors
    /// If a row has a negative, NaN or infinite weight, or no positive one.
    pub fn new<'a>(weights: impl Into<View<'a>>) -> Result<Self> {
        Self::of_view(weights.into())
    }

    fn of_view(weights: View) -> Result<Self> {
        operation(|| {
            let (shape, input, mut tables) =
                (weights.shape.clone(), Input::new(weights, "weights")?, Vec::new());
            buffer::reserve(&mut tables, input.rows())?;
            tables.resize_with(input.rows(), Table::default);
            let build = if input.fits_f32() { build::<f32> } else { build::<f64> };
            build(&input, &mut tables)?;
            Ok(Self { shape, tables })
        })
    }

    /// `out` has `count` places for each row.
    pub(crate) fn fill<I: Index>(
        &self,
        stream: Stream,
        first_row: u64,
        count: usize,
        out: &mut [MaybeUninit<I>],
    ) {
        let row_cycles = 200.0 + table::DRAW_CYCLES * count as f64;
        let cycles =
            if self.tables.len() < 4 * allowed() { 0.0 } else { self.tables.len() as f64 * row_cycles };
        let (count, task_rows) = (count.max(1), (TASK_CYCLES / row_cycles) as usize + 1);
        let tasks = out.chunks_mut(task_rows * count).zip(self.tables.chunks(task_rows));
        share(tasks.enumerate(), cycles, |tasks| {
            for (task, (out, tables)) in tasks {
                for (row, (out, table)) in (task * task_rows..).zip(out.chunks_mut(count).zip(tables)) {
                    table.draw(stream, first_row.wrapping_add(row as u64), out);
                }
            }
        });
    }
}

fn build<T: Real>(input: &Input, tables: &mut [Table]) -> Result<()> {
    let (task_rows, cycles) = input.tasks(500.0 + table::CATEGORY_CYCLES * input.categories as f64);
    try_share(tables.chunks_mut(task_rows).enumerate(), cycles, |blocks: &mut Blocks, (task, tables)| {
        (task * task_rows..).zip(tables).try_for_each(|(row, table)| {
            blocks.accumulate::<T>(input.row(row))?;
            table.build::<T>(input.row(row), blocks, usize::MAX)
        })
    })
}
