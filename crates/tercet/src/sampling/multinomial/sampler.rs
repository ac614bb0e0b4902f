//! Tables that are built once and drawn from many times.

use std::fmt;
use std::mem::MaybeUninit;
use std::sync::Arc;

use super::blocks::Blocks;
use super::job::{Index, Job};
use super::table::Table;
use super::with_replacement;
use crate::runtime::array::buffer::{self, Scratch};
use crate::runtime::array::layout::Dims;
use crate::runtime::exec::threads::{allowed, ranges, share, try_share};
use crate::runtime::exec::{operation, watch::checkpoint};
use crate::runtime::simd::Real;
use crate::sampling::philox::{Purpose, Stream};
use crate::sampling::rows::{Input, LANES};
use crate::sampling::tuning::{TASK_CYCLES, table};
use crate::{Result, View};

/// Weights, ready for many calls of [`Multinomial::draw_from`](crate::Multinomial::draw_from). It may be
/// shared between threads, and takes 12 bytes for each weight and some 250 for each row, or 4 MB if that is more.
/// A clone shares that memory.
///
/// ```
/// use tercet::{Multinomial, WeightedSampler};
///
/// let (weights, options) = ([1.0, 0.0, 3.0], Multinomial::new(10).seed(5));
/// let sampler = WeightedSampler::new(&weights)?;
/// assert_eq!(options.draw_from::<usize>(&sampler)?, options.draw::<usize>(&weights)?);
/// # Ok::<(), tercet::Error>(())
/// ```
#[derive(Clone)]
pub struct WeightedSampler {
    pub(crate) shape: Dims<usize>,
    stored: Arc<Stored>,
}

enum Stored {
    Tables(Vec<Table>),
    /// The weights of many short rows, in C order. Summing such a row costs less than reading its table.
    Narrow(Vec<f32>),
    Wide(Vec<f64>),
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
            let (shape, input) = (weights.shape.clone(), Input::new(weights, "weights")?);
            let stored = match (
                input.rows() >= LANES && (1..=table::MAX_UNTABLED).contains(&input.categories),
                input.fits_f32(),
            ) {
                (true, true) => Stored::Narrow(checked_copy(&input)?),
                (true, false) => Stored::Wide(checked_copy(&input)?),
                (false, true) => Stored::Tables(tables::<f32>(&input)?),
                (false, false) => Stored::Tables(tables::<f64>(&input)?),
            };
            Ok(Self { shape, stored: Arc::new(stored) })
        })
    }

    /// `out` has `count` places for each row.
    pub(crate) fn fill<I: Index>(
        &self,
        stream: Stream,
        first_row: u64,
        count: usize,
        out: &mut [MaybeUninit<I>],
    ) -> Result<()> {
        let categories = self.shape[self.shape.len() - 1];
        let job = |input| Job { input, count, stream, first_row };
        match &*self.stored {
            _ if count == 0 => Ok(()),
            Stored::Narrow(weights) => {
                with_replacement::draw::<f32, I>(&job(rows_of(weights, categories)?), out)
            }
            Stored::Wide(weights) => {
                with_replacement::draw::<f64, I>(&job(rows_of(weights, categories)?), out)
            }
            Stored::Tables(tables) => {
                draw_from_tables(tables, stream, first_row, count, out);
                Ok(())
            }
        }
    }
}

fn rows_of<T: Real>(weights: &[T], categories: usize) -> Result<Input<'_>> {
    let view =
        View::from_slice(weights, &[weights.len() / categories, categories], &[categories as isize, 1])?;
    Input::new(view, "weights")
}

fn checked_copy<T: Real + bytemuck::Zeroable>(input: &Input) -> Result<Vec<T>> {
    let (categories, mut row) = (input.categories, 0);
    let mut weights = buffer::lazy_zeros::<T>(buffer::checked_len(&input.view.shape, size_of::<T>())?)?;
    while row < input.rows() {
        let run = input.run(row..input.rows().min(row + 1024));
        checkpoint(run.rows() * categories);
        run.copy_to(&mut weights[row * categories..], categories);
        row += run.rows();
    }
    // One draw from each row is the quickest check of them all.
    let stream = Stream::new(0, 0, Purpose::WithReplacement);
    let job = Job { input: rows_of(&weights, categories)?, count: 1, stream, first_row: 0 };
    with_replacement::draw::<T, i32>(&job, &mut buffer::uninit(&[input.rows()])?)?;
    Ok(weights)
}

fn tables<T: Real>(input: &Input) -> Result<Vec<Table>> {
    let mut tables = buffer::collect(input.rows(), (0..input.rows()).map(|_| Table::default()))?;
    let is_small = input.rows().saturating_mul(input.categories) <= table::MAX_FINE_WEIGHTS;
    let (task_rows, cycles) = input.tasks(500.0 + table::CATEGORY_CYCLES * input.categories as f64);
    let tasks = ranges(input.rows(), task_rows).zip(tables.chunks_mut(task_rows));
    try_share(tasks, cycles, |(blocks, band): &mut (Blocks, Scratch<T>), (rows, tables)| {
        input.each_row(rows.clone(), band, |row| {
            blocks.accumulate::<T>(row)?;
            tables[row.index - rows.start].build::<T>(row, blocks, if is_small { usize::MAX } else { 0 })
        })
    })?;
    Ok(tables)
}

fn draw_from_tables<I: Index>(
    tables: &[Table],
    stream: Stream,
    first_row: u64,
    count: usize,
    out: &mut [MaybeUninit<I>],
) {
    let row_cycles = 200.0 + table::DRAW_CYCLES * count as f64;
    let cycles = if tables.len() < 4 * allowed() { 0.0 } else { tables.len() as f64 * row_cycles };
    let task_rows = (TASK_CYCLES / row_cycles) as usize + 1;
    share(out.chunks_mut(task_rows * count).zip(tables.chunks(task_rows)).enumerate(), cycles, |tasks| {
        for (task, (out, tables)) in tasks {
            for (row, (out, table)) in (task * task_rows..).zip(out.chunks_mut(count).zip(tables)) {
                table.draw(stream, first_row.wrapping_add(row as u64), out);
            }
        }
    });
}
