//! Gradients of integrals: cuts lines into tasks, and puts each tile of [`Slopes`] in its place.

use std::ops::Range;

use super::Missing;
use super::lines::{Lines, Strip};
use super::running::Keep;
use super::slopes::{Slopes, Wanted};
use super::tile::Tile;
use crate::Result;
use crate::runtime::array::buffer::{self, Scratch};
use crate::runtime::array::matrix::{Matrix, Rows};
use crate::runtime::array::reduce::sum;
use crate::runtime::array::window::Window;
use crate::runtime::exec::threads::{ranges, share, share_in_order};
use crate::runtime::simd::dispatch;

/// The values of a tile, whose several arrays stay in the first two caches.
const TILE: usize = 1024;
/// About this many samples make a task.
const TASK: usize = 1 << 15;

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
    pub missing: Missing,
    pub keep: Keep,
    pub wanted: Wanted,
    pub destination: Destination,
}

/// What one task adds to shared places.
#[derive(Default)]
struct Part {
    strip: usize,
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
        let (strips, segments) = (lines.strips(width), samples.div_ceil(segment));
        let cycles = (strips * width) as f64 * (4.0 * samples as f64 + 10.0);
        let later = self.later_sums(width, segment, cycles)?;

        let mut saw_repeat = false;
        share_in_order(
            0..strips * segments,
            cycles,
            |slopes: &mut Slopes<'a>, task, part: &mut Part| {
                let (strip, first) = (lines.strip(task / segments, width), task % segments * segment);
                let (own, count) = (first..samples.min(first + segment), strip.inputs.y.rows());
                self.start(part, task / segments, &strip, &own);
                for group in ranges(count, if is_across { count } else { 1 }) {
                    let (strip, later) =
                        (strip.lines(group.clone()), later.get(task * width + group.start..));
                    slopes.start(
                        self.keep,
                        &strip,
                        later.map(|later| &later[..group.len().min(later.len())]),
                    );
                    for start in own.clone().step_by(tile_len).rev() {
                        let panels = start..own.end.min(start + tile_len) - 1;
                        let tile = Tile { lines: group.len(), panels, is_across };
                        let values =
                            slopes.tile(lines.rule, self.missing, self.keep, self.wanted, &strip, &tile);
                        self.put(values, &strip, &tile, group.start, part);
                    }
                }
                part.saw_repeat = slopes.saw_repeat();
                Ok(())
            },
            |part| {
                saw_repeat |= part.saw_repeat;
                self.add(part, lines.strip(part.strip, width).out);
            },
        )?;
        Ok(saw_repeat)
    }

    /// For each task and line, what comes from upstream after the task's samples. Empty if that is all zero.
    fn later_sums(&self, width: usize, segment: usize, cycles: f64) -> Result<Vec<f64>> {
        let (strips, segments) = (self.lines.strips(width), self.lines.samples().div_ceil(segment));
        if self.keep == Keep::Last || segments == 1 {
            return Ok(Vec::new());
        }
        let mut sums = buffer::zeros::<f64>(&[strips, segments, width])?;
        share(sums.chunks_exact_mut(width).enumerate(), cycles / 4.0, |tasks| {
            let mut scratch = Scratch::default();
            for (task, sums) in tasks {
                let upstream =
                    self.lines.strip(task / segments, width).inputs.upstream.expect("a backward pass");
                let next = ((task % segments + 1) * segment).min(upstream.columns());
                add_lines(
                    upstream.slice_columns(next..upstream.columns().min(next + segment)),
                    &mut scratch,
                    sums,
                );
            }
        });
        for sums in sums.chunks_exact_mut(segments * width) {
            (0..sums.len() - width).rev().for_each(|index| sums[index] += sums[index + width]);
        }
        Ok(sums)
    }

    fn start(&self, part: &mut Part, index: usize, strip: &Strip, samples: &Range<usize>) {
        let rows = match self.destination {
            Destination::Own => 0,
            Destination::Shared => samples.len(),
            Destination::Summed(_) => 1,
        };
        (part.strip, part.first_sample) = (index, samples.start);
        part.lines = if strip.out.column_stride == 0 { 1 } else { strip.inputs.y.rows() };
        part.values.clear();
        part.values.resize(rows * part.lines, 0.0);
    }

    /// `values` has a row for each sample of the tile, whose lines are the task's from `first_line` on.
    fn put(&self, values: &[f64], strip: &Strip, tile: &Tile, first_line: usize, part: &mut Part) {
        let (first, samples) = (tile.panels.start, tile.panels.len() + 1);
        if self.destination == Destination::Own {
            // SAFETY: these samples of these lines are this task's alone.
            return unsafe {
                if tile.is_across {
                    strip.out.store(first, 0, Rows::new(values, samples, tile.lines, tile.lines));
                } else {
                    strip.out.transposed().store(0, first, Rows::new(values, 1, samples, 0));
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

    fn add(&self, part: &Part, out: Window) {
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
