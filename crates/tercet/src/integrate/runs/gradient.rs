//! The backward pass, with respect to y: what each sample counts for in each run, times what comes from upstream.

use std::ops::Range;

use super::run::Runs;
use super::walk::{Visitor, Walk, tiles, width};
use crate::integrate::curve::{Part, WHOLE};
use crate::integrate::gaps::{Search, flag_missing};
use crate::integrate::lines::Lines;
use crate::integrate::steps::Steps;
use crate::runtime::array::buffer::Scratch;
use crate::runtime::exec::threads::share;
use crate::runtime::simd::{MAX_LANES, Simd};

/// Adds to the lines' places, which hold `f64`s. Unless they `are_apart`, one thread does it all.
pub fn fill(lines: &Lines, runs: Runs, are_apart: bool) {
    let width = width(lines);
    let cycles = if are_apart {
        6.0 * (lines.batches(width) * width) as f64 * runs.panels().len() as f64
    } else {
        0.0
    };
    share(0..lines.batches(width), cycles, |tasks| {
        let (mut search, mut steps) = (Search::default(), Steps::default());
        let [mut samples, mut flags, mut copy] = <[Scratch<f64>; 3]>::default();
        for batch in tasks.map(|index| lines.batch(index, width)) {
            for tile in tiles(batch.inputs.y.rows(), runs.panels()) {
                let flags = batch.has_gaps().then(|| {
                    let samples = samples.take(tile.samples_len(0));
                    let flags = flags.take(samples.len() + MAX_LANES);
                    tile.copy_samples(batch.inputs.y, 0, samples);
                    flag_missing(&batch, &tile, 0, samples, flags, &mut copy);
                    &*flags
                });
                let walk = Walk { runs, batch: &batch, tile: &tile, flags };
                walk.visit(&mut search, &mut Spreader { walk, steps: &mut steps });
            }
        }
    });
}

struct Spreader<'w, 'a> {
    walk: Walk<'w, 'a>,
    steps: &'w mut Steps,
}

#[inline(always)]
fn upstream(walk: &Walk, line: usize, run: usize) -> f64 {
    walk.batch.inputs.upstream.expect("a backward pass").get(line, walk.runs.all[run].slot)
}

#[inline(always)]
fn add(walk: &Walk, line: usize, samples: [usize; 2], amount: f64, weights: [f64; 2]) {
    for (sample, weight) in samples.into_iter().zip(weights).filter(|&(_, weight)| weight != 0.0) {
        // SAFETY: each sample of the batch has an initialised place, which no other thread uses.
        unsafe { *walk.batch.out.at::<f64>(sample, line) += amount * weight };
    }
}

impl Visitor for Spreader<'_, '_> {
    #[inline(always)]
    fn panels<S: Simd>(&mut self, line: usize, run: usize, panels: Range<usize>) {
        let (walk, batch) = (&self.walk, self.walk.batch);
        let (upstream, weights) = (upstream(walk, line, run), batch.interpolation.weights(WHOLE));
        if upstream == 0.0 {
            return;
        }
        let max_step = batch.max_step();
        for (panel, &mut step) in panels.clone().zip(self.steps.tile(batch.grid.line(line), panels, 0)) {
            if !(walk.is_missing(line, panel) || step > max_step) {
                add(walk, line, [panel, panel + 1], upstream * step, weights);
            }
        }
    }

    fn part(&mut self, line: usize, run: usize, samples: [usize; 2], part: Part) {
        let (walk, batch) = (&self.walk, self.walk.batch);
        let upstream = upstream(walk, line, run);
        if upstream != 0.0 && !batch.is_too_wide(line, samples[0], samples[1]) {
            let weights = batch.interpolation.weights(part.shares).map(|weight| weight / part.scale);
            add(walk, line, samples, upstream * part.width, weights);
        }
    }
}
