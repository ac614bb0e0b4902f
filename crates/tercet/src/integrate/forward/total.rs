//! Whole integrals: each line's samples times their weights, summed without drift.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};

use super::dots::{
    CHAIN, STREAMS, Sums, add_across, add_along, add_even, add_own_parabolas, add_own_trapezoids,
};
use super::weights::Weights;
use crate::integrate::lines::{LineBatch, Lines};
use crate::integrate::options::Rule;
use crate::integrate::steps::Grid;
use crate::integrate::tuning::total::{ENOUGH_TASKS, MIN_EVEN_SAMPLES, TASK};
use crate::runtime::array::buffer::{self, Scratch};
use crate::runtime::array::matrix::{Matrix, Rows};
use crate::runtime::exec::threads::{ranges, share};
use crate::runtime::exec::watch::checkpoint;
use crate::runtime::simd::{Real, dispatch};
use crate::{ElementType, Result};

/// Writes every line's integral. Lines have two samples or more. Tells whether Simpson's rule met a repeated x.
pub fn fill(lines: &Lines) -> Result<bool> {
    let (samples, is_across) = (lines.samples(), lines.go_across(if lines.share_x() { 7 } else { 48 }));
    let width = lines.width(match (is_across, lines.share_x()) {
        // Long runs suit the prefetcher, but the sums of short lines should stay in the first cache.
        (true, true) => (128 * samples.min(32)).max(512),
        (true, false) => 256,
        (false, _) => (TASK / samples).clamp(8, 1024),
    });
    let saw_repeat = AtomicBool::new(false);
    let batches = lines.batches(width);
    let min_segment = (TASK / width).max(16 * STREAMS);
    let segment = samples.div_ceil(ENOUGH_TASKS.div_ceil(batches)).max(min_segment).next_multiple_of(STREAMS);
    let segments = samples.div_ceil(segment);
    let cycles = (batches * width) as f64
        * (samples as f64 * if lines.share_x() && width > 1 { 0.6 } else { 1.2 } + 8.0);

    if segments == 1 {
        share(ranges(batches, TASK.div_ceil(width * samples)), cycles, |tasks| {
            let mut totals = Totals::default();
            for batch in tasks.flatten().map(|index| lines.batch(index, width)) {
                store(&batch, totals.areas(&batch, 0..samples, is_across));
            }
            saw_repeat.fetch_or(totals.weights.saw_repeat(), Ordering::Relaxed);
        });
        return Ok(saw_repeat.into_inner());
    }
    let mut parts = Vec::new();
    buffer::resize(&mut parts, batches * segments * width)?;
    share(parts.chunks_exact_mut(width).enumerate(), cycles, |tasks| {
        let mut totals = Totals::default();
        for (task, part) in tasks {
            let (batch, start) = (lines.batch(task / segments, width), task % segments * segment);
            let areas = totals.areas(&batch, start..samples.min(start + segment), is_across);
            part[..areas.len()].copy_from_slice(areas);
        }
        saw_repeat.fetch_or(totals.weights.saw_repeat(), Ordering::Relaxed);
    });
    let mut sums = Sums::default();
    for (index, parts) in parts.chunks_exact(segments * width).enumerate() {
        let (batch, parts) = (lines.batch(index, width), Rows::new(parts, segments, width, width));
        let ones = [1.0; ENOUGH_TASKS];
        sums.clear(width);
        dispatch!(S => add_across::<S, f64, true>(parts, &ones, &mut sums));
        store(&batch, &sums.finish(width, 1.0).0[..batch.inputs.y.rows()]);
    }
    Ok(saw_repeat.into_inner())
}

fn store(batch: &LineBatch, areas: &[f64]) {
    // SAFETY: there is one area for each of the batch's lines, and one task stores them.
    unsafe { batch.out.store(0, 0, Rows::new(areas, 1, batch.inputs.y.rows(), 0)) };
}

#[derive(Default)]
struct Totals<'a> {
    weights: Weights<'a>,
    narrow: Scratch<f32>,
    wide: Scratch<f64>,
    sums: Sums,
    rescaled: Sums,
}

impl<'a> Totals<'a> {
    /// What `samples` add to each line's integral.
    fn areas(&mut self, batch: &LineBatch<'a>, samples: Range<usize>, is_across: bool) -> &[f64] {
        let (lines, rule) = (batch.inputs.y.rows(), batch.rule);
        let mut sum = |scale, is_retry, sums: &mut Sums| {
            let (y, grid) = (batch.inputs.y, Grid { scale, ..batch.grid });
            let is_f32_result = batch.out.element == ElementType::F32;
            let segment = Segment { rule, y, grid, samples: samples.clone(), is_f32_result, is_retry };
            sums.clear(lines);
            match (is_across, batch.inputs.y.element().fits_f32()) {
                (true, true) => segment.across(&mut self.weights, &mut self.narrow, sums),
                (true, false) => segment.across(&mut self.weights, &mut self.wide, sums),
                (false, true) => segment.along(&mut self.weights, &mut self.narrow, sums),
                (false, false) => segment.along(&mut self.weights, &mut self.wide, sums),
            }
        };
        sum(1.0, false, &mut self.sums);
        let (areas, are_finite) = self.sums.finish(lines, rule.divisor());
        if !are_finite {
            let scale = batch.grid.safe_scale();
            sum(scale, true, &mut self.rescaled);
            let rescaled = &*self.rescaled.finish(lines, rule.divisor() * scale).0;
            for (area, &rescaled) in areas.iter_mut().zip(rescaled) {
                if !area.is_finite() && !rescaled.is_nan() {
                    *area = rescaled;
                }
            }
        }
        areas
    }
}

struct Segment<'a> {
    rule: Rule,
    y: Matrix<'a>,
    grid: Grid<'a>,
    samples: Range<usize>,
    is_f32_result: bool,
    /// Whether a first sum wasn't finite.
    is_retry: bool,
}

impl<'a> Segment<'a> {
    fn tiles(&self, len: usize) -> impl Iterator<Item = Range<usize>> {
        let (start, lines) = (self.samples.start, self.y.rows());
        let tiles = ranges(self.samples.len(), len).map(move |part| start + part.start..start + part.end);
        tiles.inspect(move |tile| checkpoint(lines * tile.len()))
    }

    fn along<T: Real>(&self, weights: &mut Weights<'a>, scratch: &mut Scratch<T>, sums: &mut Sums) {
        let (y, (sums, errors)) = (self.y, sums.parts());
        let group_len = if self.grid.lines() == 1 { y.rows() } else { 1 };
        if group_len == 1
            && self.grid.is_plain()
            && (self.rule == Rule::Simpson || !self.is_retry)
            && let Some((y, x)) = y.in_place::<T>().zip(self.grid.x.in_place::<T>())
        {
            // Simpson's segments end at panels here, and at samples below, so a retry can't change ways.
            return self.tiles(TASK).for_each(|tile| match self.rule {
                Rule::Trapezoid => dispatch!(S => add_own_trapezoids::<S, T>(y, x, tile, sums, errors)),
                Rule::Simpson => {
                    let x = (x, self.grid.scale);
                    weights.may_repeat |= dispatch!(S => add_own_parabolas::<S, T>(y, x, tile, sums, errors));
                }
            });
        }
        // Long runs suit the prefetcher, but weights that are used once should stay in the first cache.
        let is_even_trapezoid =
            self.rule == Rule::Trapezoid && self.grid.is_even() && self.grid.lines() == 1 && !self.is_retry;
        let tile_len = match y.in_place::<T>() {
            Some(_) if is_even_trapezoid => TASK,
            Some(_) if group_len > 1 => 4 * CHAIN,
            _ => CHAIN,
        };
        for (group, lines) in ranges(y.rows(), group_len).enumerate() {
            let grid = self.grid.line(group);
            for tile in self.tiles(tile_len) {
                let y = y.slice_rows(lines.clone()).slice_columns(tile.clone()).read(scratch);
                let (sums, errors) = (&mut sums[lines.clone()], &mut errors[lines.clone()]);
                if is_even_trapezoid && y.columns() >= MIN_EVEN_SAMPLES {
                    let (step, ends) = (grid.between(0, 1), [tile.start == 0, tile.end > grid.panels]);
                    dispatch!(S => add_even::<S, T>(y, step, ends, self.is_f32_result, sums, errors));
                } else {
                    let weights = &weights.tile(self.rule, grid, tile.clone())[..tile.len()];
                    dispatch!(S => add_along::<S, T>(y, weights, sums, errors));
                }
            }
        }
    }

    fn across<T: Real>(&self, weights: &mut Weights<'a>, scratch: &mut Scratch<T>, sums: &mut Sums) {
        let (y, is_shared) = (self.y.transposed(), self.grid.lines() == 1);
        let values = if is_shared { 1 << 14 } else { 1 << 11 };
        for tile in self.tiles((values / y.columns()).clamp(1, CHAIN).next_multiple_of(STREAMS)) {
            let (weights, y) =
                (weights.tile(self.rule, self.grid, tile.clone()), y.slice_rows(tile).read(scratch));
            if is_shared {
                dispatch!(S => add_across::<S, T, true>(y, weights, sums));
            } else {
                dispatch!(S => add_across::<S, T, false>(y, weights, sums));
            }
        }
    }
}
