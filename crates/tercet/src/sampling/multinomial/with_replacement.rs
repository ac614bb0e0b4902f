//! Draws with replacement: chooses among three ways to the same indices.

use std::mem::MaybeUninit;

use super::across_rows::draw_rows;
use super::blocks::{BLOCK, Blocks};
use super::job::{Index, Job};
use super::table::Table;
use crate::Result;
use crate::runtime::array::buffer::Scratch;
use crate::runtime::exec::threads::{ranges, share, try_share};
use crate::runtime::simd::Real;
use crate::sampling::{philox::BATCH, rows::Input, tuning::table};

pub fn draw<T: Real, I: Index>(job: &Job, out: &mut [MaybeUninit<I>]) -> Result<()> {
    let Job { input, count, .. } = job;
    let (categories, draws) = (input.categories as f64, *count as f64);
    let by_scans = 200.0 + 0.5 * categories + draws * (60.0 + 0.3 * categories.min(BLOCK as f64));
    let by_table = 1000.0 + table::CATEGORY_CYCLES * categories + table::DRAW_CYCLES * draws;
    let across = 20.0 + categories + draws * (4.0 + 0.15 * categories);
    draw_rows::<T, I, (Blocks, Table), true>(job, out, across, by_scans.min(by_table), |state, row, out| {
        let (blocks, table) = state;
        blocks.accumulate::<T>(row)?;
        let (stream, number) = (job.stream, job.row_number(row.index));
        if by_table < by_scans {
            table.build::<T>(row, blocks, out.len())?;
            table.draw(stream, number, out);
            return Ok(());
        }
        let cycles = (2 * BLOCK) as f64 * out.len() as f64;
        share(out.chunks_mut(BATCH).enumerate(), cycles, |tasks| {
            let (mut uniforms, mut scratch) = ([0.0; BATCH], Scratch::<T>::default());
            for (batch, out) in tasks {
                stream.fill(number, batch * BATCH, &mut uniforms);
                for (out, &uniform) in out.iter_mut().zip(&uniforms) {
                    out.write(I::of(blocks.invert(row, uniform, &mut scratch)));
                }
            }
        });
        Ok(())
    })
}

/// Checks every row, for a call that draws nothing.
pub fn check<T: Real>(input: &Input) -> Result<()> {
    let (task_rows, cycles) = input.tasks(200.0 + 0.5 * input.categories as f64);
    try_share(ranges(input.rows(), task_rows), cycles, |blocks: &mut Blocks, mut rows| {
        rows.try_for_each(|row| blocks.accumulate::<T>(input.row(row)))
    })
}
