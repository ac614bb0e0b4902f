//! Gradients of integrals: cuts lines into tasks, and puts each tile of [`Derivatives`] in its place.

use std::ops::Range;

use super::derivatives::{Derivatives, Wrt};
use crate::Result;
use crate::integrate::lines::{LineBatch, Lines};
use crate::integrate::tuning::backward::{TASK, TILE};
use crate::integrate::{options::Mode, tile::Tile};
use crate::runtime::array::buffer::{self, Scratch};
use crate::runtime::array::matrix::{Matrix, Rows};
use crate::runtime::array::{reduce::sum, window::Window};
use crate::runtime::exec::threads::{ranges, share, share_in_order};
use crate::runtime::simd::dispatch;

/// How the values of a line make up the gradient.
#[derive(Clone, Copy, PartialEq)]
pub enum Destination {
    /// Each has a place of its own.
    Own,
    /// Lines share places, which hold `f64` zeros at first.
    Shared,
    /// Like `Shared`, but a line's sum goes to each of its places, times these factors.
    Summed(&'static [f64]),
}

pub struct Pass<'a> {
    pub lines: &'a Lines<'a>,
    pub wrt: Wrt,
    pub destination: Destination,
}

/// What one task adds to shared places.
#[derive(Default)]
struct PartialSums {
    batch: usize,
    first_sample: usize,
    /// Each sample has a row of this many.
    lines: usize,
    values: Vec<f64>,
    saw_repeat: bool,
}

impl<'a> Pass<'a> {
    /// Writes the whole gradient. Tells whether Simpson's rule met a repeated x.
    pub fn fill(&self) -> Result<bool> {
        let (lines, samples) = (self.lines, self.lines.samples());
        let is_across = lines.go_across(48);
        let width = lines.width(if is_across { 128 } else { (TASK / samples).clamp(8, 256) });
        let tile_len = if is_across { (TILE / width).max(32) } else { TILE };
        let segment = (TASK / width).max(1).next_multiple_of(tile_len);
        let (batches, segments) = (lines.batches(width), samples.div_ceil(segment));
        let cycles = (batches * width) as f64 * (4.0 * samples as f64 + 10.0);
        let later = self.suffix_sums(width, segment, cycles)?;

        let mut saw_repeat = false;
        share_in_order(
            0..batches * segments,
            cycles,
            |derivatives: &mut Derivatives<'a>, task, part: &mut PartialSums| {
                let (batch, first) = (lines.batch(task / segments, width), task % segments * segment);
                let (own, count) = (first..samples.min(first + segment), batch.inputs.y.rows());
                self.start(part, task / segments, &batch, &own);
                for group in ranges(count, if is_across { count } else { 1 }) {
                    let (batch, later) =
                        (batch.lines(group.clone()), later.get(task * width + group.start..));
                    derivatives.start(&batch, later.map(|later| &later[..group.len().min(later.len())]));
                    for start in own.clone().step_by(tile_len).rev() {
                        let panels = start..own.end.min(start + tile_len) - 1;
                        let tile = Tile { lines: group.len(), panels, is_across };
                        let values = derivatives.tile(self.wrt, &batch, &tile);
                        self.put(values, &batch, &tile, group.start, part);
                    }
                }
                part.saw_repeat = derivatives.saw_repeat();
                Ok(())
            },
            |part| {
                saw_repeat |= part.saw_repeat;
                self.add(part, lines.batch(part.batch, width).out);
            },
        )?;
        Ok(saw_repeat)
    }

    /// For each task and line, what comes from upstream after the task's samples. Empty if that is all zero.
    fn suffix_sums(&self, width: usize, segment: usize, cycles: f64) -> Result<Vec<f64>> {
        let (batches, segments) = (self.lines.batches(width), self.lines.samples().div_ceil(segment));
        if self.lines.problem.mode == Mode::Total || segments == 1 {
            return Ok(Vec::new());
        }
        let mut sums = buffer::zeros::<f64>(&[batches, segments, width])?;
        share(sums.chunks_exact_mut(width).enumerate(), cycles / 4.0, |tasks| {
            let mut scratch = Scratch::default();
            for (task, sums) in tasks {
                let upstream =
                    self.lines.batch(task / segments, width).inputs.upstream.expect("a backward pass");
                let next = ((task % segments + 1) * segment).min(upstream.columns());
                let following = upstream.slice_columns(next..upstream.columns().min(next + segment));
                add_lines(following, &mut scratch, sums);
            }
        });
        for sums in sums.chunks_exact_mut(segments * width) {
            (0..sums.len() - width).rev().for_each(|index| sums[index] += sums[index + width]);
        }
        Ok(sums)
    }

    fn start(&self, part: &mut PartialSums, index: usize, batch: &LineBatch, samples: &Range<usize>) {
        let rows = match self.destination {
            Destination::Own => 0,
            Destination::Shared => samples.len(),
            Destination::Summed(_) => 1,
        };
        (part.batch, part.first_sample) = (index, samples.start);
        part.lines = if batch.out.column_stride == 0 { 1 } else { batch.inputs.y.rows() };
        part.values.clear();
        buffer::grow(&mut part.values, rows * part.lines);
        part.values.resize(rows * part.lines, 0.0);
    }

    /// `values` has a row for each sample of the tile, whose lines are the task's from `first_line` on.
    fn put(&self, values: &[f64], batch: &LineBatch, tile: &Tile, first_line: usize, part: &mut PartialSums) {
        let (first, samples) = (tile.panels.start, tile.panels.len() + 1);
        if self.destination == Destination::Own {
            // SAFETY: these samples of these lines are this task's alone.
            return unsafe {
                if tile.is_across {
                    batch.out.store(first, 0, Rows::new(values, samples, tile.lines, tile.lines));
                } else {
                    batch.out.transposed().store(0, first, Rows::new(values, 1, samples, 0));
                }
            };
        }
        let sample_step = if self.destination == Destination::Shared { part.lines } else { 0 };
        let start = (first - part.first_sample) * sample_step + first_line % part.lines;
        let sums = &mut part.values[start..];
        dispatch!(S => {
            if sample_step == 0 && (part.lines == 1 || tile.lines == 1) {
                sums[0] += sum::<S>(values, None);
            } else if sample_step == tile.lines {
                sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += value);
            } else {
                for (sample, values) in values.chunks_exact(tile.lines).enumerate() {
                    let sums = &mut sums[sample * sample_step..];
                    if part.lines == 1 {
                        sums[0] += sum::<S>(values, None);
                    } else {
                        sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += value);
                    }
                }
            }
        });
    }

    fn add(&self, part: &PartialSums, out: Window) {
        let add = |sample: usize, values: &[f64], factor: f64| {
            for (line, value) in values.iter().enumerate() {
                // SAFETY: shared places are initialised `f64`s, and one part is added at a time.
                unsafe { *out.at::<f64>(sample, line) += value * factor };
            }
        };
        if let Destination::Summed(factors) = self.destination {
            factors.iter().enumerate().for_each(|(sample, &factor)| add(sample, &part.values, factor));
        } else {
            (part.first_sample..)
                .zip(part.values.chunks_exact(part.lines))
                .for_each(|(sample, values)| add(sample, values, 1.0));
        }
    }
}

/// Adds each row's sum to its place in `sums`.
fn add_lines(lines: Matrix, scratch: &mut Scratch<f64>, sums: &mut [f64]) {
    for part in ranges(lines.columns(), (4 * TILE / lines.rows()).max(32)) {
        let values = lines.slice_columns(part).read(scratch);
        dispatch!(S => (0..values.rows()).for_each(#[inline(always)] |line| sums[line] += sum::<S>(values.row(line), None)));
    }
}
