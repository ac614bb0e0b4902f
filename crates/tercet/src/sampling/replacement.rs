//! Draws with replacement: chooses among three ways to the same indices.

use std::mem::MaybeUninit;

use super::abreast::draw_rows;
use super::blocks::{BLOCK, Blocks};
use super::philox::BATCH;
use super::rows::{Input, Row};
use super::table::{self, Table};
use super::{DrawIndex, Job};
use crate::Result;
use crate::runtime::array::buffer::Scratch;
use crate::runtime::exec::threads::{ranges, share, try_share};
use crate::runtime::simd::Real;

#[derive(Default)]
struct Worker {
    blocks: Blocks,
    table: Table,
}

pub fn draw<T: Real, I: DrawIndex>(job: &Job, out: &mut [MaybeUninit<I>]) -> Result<()> {
    let Job { input, count, .. } = job;
    let (categories, draws) = (input.categories as f64, *count as f64);
    let by_scans = 200.0 + 0.5 * categories + draws * (60.0 + 0.3 * categories.min(BLOCK as f64));
    let by_table = 1000.0 + table::CATEGORY_CYCLES * categories + table::DRAW_CYCLES * draws;
    let abreast = 20.0 + categories + draws * (4.0 + 0.15 * categories);
    draw_rows::<T, I, Worker, true>(job, out, abreast, by_scans.min(by_table), |worker, row, out| {
        worker.one_row::<T, I>(job, row, by_table < by_scans, out)
    })
}

/// Checks every row, for a call that draws nothing.
pub fn check<T: Real>(input: &Input) -> Result<()> {
    let (task_rows, cycles) = input.tasks(200.0 + 0.5 * input.categories as f64);
    try_share(ranges(input.rows(), task_rows), cycles, |blocks: &mut Blocks, mut rows| {
        rows.try_for_each(|row| blocks.measure::<T>(input.row(row)))
    })
}

impl Worker {
    fn one_row<T: Real, I: DrawIndex>(
        &mut self,
        job: &Job,
        row: Row,
        by_table: bool,
        out: &mut [MaybeUninit<I>],
    ) -> Result<()> {
        self.blocks.measure::<T>(row)?;
        let (stream, number) = (job.stream, job.row_number(row.index));
        if by_table {
            self.table.build::<T>(row, &self.blocks, out.len())?;
            self.table.draw(stream, number, out);
            return Ok(());
        }
        let cycles = (2 * BLOCK) as f64 * out.len() as f64;
        share(out.chunks_mut(BATCH).enumerate(), cycles, |tasks| {
            let (mut uniforms, mut scratch) = ([0.0; BATCH], Scratch::<T>::default());
            for (batch, out) in tasks {
                stream.fill(number, batch * BATCH, &mut uniforms);
                for (out, &uniform) in out.iter_mut().zip(&uniforms) {
                    out.write(I::of(self.blocks.invert(row, uniform, &mut scratch)));
                }
            }
        });
        Ok(())
    }
}
