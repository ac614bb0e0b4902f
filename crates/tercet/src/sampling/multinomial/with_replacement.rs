//! Draws with replacement: chooses among several ways to the same indices.

use std::mem::MaybeUninit;

use super::across_rows::draw_rows;
use super::blocks::{BLOCK, Blocks, block_masses};
use super::job::{Index, Job};
use super::table::Table;
use crate::Result;
use crate::runtime::array::buffer::{self, Scratch};
use crate::runtime::array::matrix::Matrix;
use crate::runtime::exec::threads::{allowed, ranges, share, try_share};
use crate::runtime::simd::{Real, dispatch};
use crate::sampling::philox::BATCH;
use crate::sampling::rows::{Input, Row, copied};
use crate::sampling::tuning::{band, table};

pub fn draw<T: Real, I: Index>(job: &Job, out: &mut [MaybeUninit<I>]) -> Result<()> {
    let Job { input, count, .. } = job;
    if input.is_interleaved() && *count <= input.categories / (BLOCK * band::SCATTER_COST) {
        return draw_interleaved::<T, I>(job, out);
    }
    let (categories, draws) = (input.categories as f64, *count as f64);
    let by_scans = 200.0 + 0.5 * categories + draws * (60.0 + 0.3 * categories.min(BLOCK as f64));
    let by_table = 1000.0 + table::CATEGORY_CYCLES * categories + table::DRAW_CYCLES * draws;
    let across = 20.0 + categories + draws * (4.0 + 0.15 * categories);
    draw_rows::<T, I, (Blocks, Table), true>(job, out, across, by_scans.min(by_table), |state, row, out| {
        let (blocks, table) = state;
        blocks.accumulate::<T>(row)?;
        if by_table < by_scans {
            table.build::<T>(row, blocks, out.len())?;
            table.draw(job.stream, job.row_number(row.index), out);
        } else {
            scan::<T, I>(job, row, blocks, out);
        }
        Ok(())
    })
}

/// Each draw reads one block of the row.
fn scan<T: Real, I: Index>(job: &Job, row: Row, blocks: &Blocks, out: &mut [MaybeUninit<I>]) {
    let cycles = (2 * BLOCK) as f64 * out.len() as f64;
    share(out.chunks_mut(BATCH).enumerate(), cycles, |tasks| {
        let (mut uniforms, mut scratch) = ([0.0; BATCH], Scratch::<T>::default());
        for (batch, out) in tasks {
            job.stream.fill(job.row_number(row.index), batch * BATCH, &mut uniforms);
            for (out, &uniform) in out.iter_mut().zip(&uniforms) {
                out.write(I::of(blocks.invert(row, uniform, &mut scratch)));
            }
        }
    });
}

/// A few draws from long rows that lie interleaved. Many rows are summed in one pass, in the order of memory.
fn draw_interleaved<T: Real, I: Index>(job: &Job, out: &mut [MaybeUninit<I>]) -> Result<()> {
    let &Job { ref input, count, .. } = job;
    let tasks = ranges(input.rows(), band::SUMMED_ROWS).zip(out.chunks_mut(band::SUMMED_ROWS * count));
    // A few bands are taken in turn, and each is shared.
    let cycles =
        if tasks.len() < 2 * allowed() { 0.0 } else { input.rows() as f64 * input.categories as f64 };
    try_share(tasks, cycles, |(blocks, masses): &mut (Blocks, Vec<f64>), (mut rows, out)| {
        let mut places = out.chunks_exact_mut(count);
        while !rows.is_empty() {
            let run = input.run(rows.clone());
            masses_by_block::<T>(run, masses)?;
            for ((own, index), out) in (0..run.rows()).zip(&mut rows).zip(&mut places) {
                let row = input.row(index);
                blocks.accumulate_masses::<T>(row, masses[own..].iter().step_by(run.rows()).copied())?;
                scan::<T, I>(job, row, blocks, out);
            }
        }
        Ok(())
    })
}

/// Every row's mass for the first block, then for the next. It is NaN where a weight is negative.
fn masses_by_block<T: Real>(rows: Matrix, masses: &mut Vec<f64>) -> Result<()> {
    let (count, blocks) = (rows.rows(), band::SUMMED_ROWS.div_ceil(rows.rows()));
    buffer::resize(masses, rows.columns().div_ceil(BLOCK) * count)?;
    let tasks = masses.chunks_mut(blocks * count).zip(ranges(rows.columns(), blocks * BLOCK));
    share(tasks, count as f64 * rows.columns() as f64, |tasks| {
        let mut scratch = Scratch::<T>::default();
        for (masses, part) in tasks {
            let tile = copied(rows.slice_columns(part), &mut scratch);
            dispatch!(S => {
                for (masses, block) in masses.chunks_exact_mut(count).zip(ranges(tile.columns(), BLOCK)) {
                    for (row, mass) in masses.iter_mut().enumerate() {
                        if block_masses::<S, T>(&tile.row(row)[block.clone()], 1.0, std::slice::from_mut(mass)) {
                            *mass = f64::NAN;
                        }
                    }
                }
            });
        }
    });
    Ok(())
}

/// Checks every row, for a call that draws nothing.
pub fn check<T: Real>(input: &Input) -> Result<()> {
    let (task_rows, cycles) = input.tasks(200.0 + 0.5 * input.categories as f64);
    try_share(ranges(input.rows(), task_rows), cycles, |(blocks, band): &mut (Blocks, Scratch<T>), rows| {
        input.each_row(rows, band, |row| blocks.accumulate::<T>(row))
    })
}
