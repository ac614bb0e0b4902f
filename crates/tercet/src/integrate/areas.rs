//! The area of each panel in a tile.

use super::gaps::Gaps;
use super::lines::Strip;
use super::simpson::{Parabolas, Shares};
use super::steps::{Grid, RESCUE, Steps};
use super::tile::Tile;
use super::{Missing, Rule};
use crate::runtime::array::buffer::Scratch;
use crate::runtime::array::matrix::Rows;
use crate::runtime::simd::dispatch;

#[derive(Default)]
pub struct Areas<'a> {
    samples: Scratch<f64>,
    steps: Steps,
    parabolas: Parabolas<'a>,
    gaps: Gaps,
    rescued: Vec<f64>,
}

impl<'a> Areas<'a> {
    pub fn saw_repeat(&self) -> bool {
        self.parabolas.saw_repeat
    }

    /// If `may_overflow`, those that aren't finite are taken again at a smaller scale.
    pub fn fill(
        &mut self,
        rule: Rule,
        missing: Missing,
        may_overflow: bool,
        strip: &Strip<'a>,
        tile: &Tile,
        out: &mut [f64],
    ) {
        self.fill_at(1.0, rule, missing, strip, tile, out);
        if may_overflow {
            let mut rescued = std::mem::take(&mut self.rescued);
            rescued.resize(out.len(), 0.0);
            self.fill_at(RESCUE, rule, missing, strip, tile, &mut rescued);
            for (area, rescued) in out.iter_mut().zip(&rescued) {
                if !area.is_finite() && !rescued.is_nan() {
                    *area = rescued / RESCUE;
                }
            }
            self.rescued = rescued;
        }
    }

    fn fill_at(
        &mut self,
        scale: f64,
        rule: Rule,
        missing: Missing,
        strip: &Strip<'a>,
        tile: &Tile,
        out: &mut [f64],
    ) {
        let (grid, margin, pitch) =
            (Grid { scale, ..strip.grid }, usize::from(rule == Rule::Simpson), tile.pitch());
        let has_gaps = missing != Missing::Propagate || strip.inputs.mask.is_some();
        let samples = self.samples.take(tile.samples_len(margin));
        let in_place = tile.samples_in_place(strip.inputs.y, margin).filter(|_| !has_gaps);
        if in_place.is_none() {
            tile.copy_samples(strip.inputs.y, margin, samples);
        }
        let run_len = samples.len() / tile.runs();
        let runs = in_place.unwrap_or(Rows::new(samples, tile.runs(), run_len, run_len));
        let mut steps: &[f64] = &[];
        for (run, out) in out.chunks_exact_mut(out.len() / tile.runs()).enumerate() {
            let y = runs.row(run);
            let own = if tile.is_across { grid } else { grid.line(run) };
            let is_spread = own.lines() < pitch;
            if rule == Rule::Simpson {
                let shares = self.parabolas.tile(own, tile.panels.clone(), 0);
                dispatch!(under_parabolas(y, pitch, shares, is_spread, out));
                continue;
            }
            if run == 0 || grid.lines() > 1 {
                steps = self.steps.tile(own, tile.panels.clone(), 0);
            }
            dispatch!(trapezoids(y, pitch, steps, is_spread, out));
        }
        if has_gaps {
            self.gaps.mend(missing, &Strip { grid, ..*strip }, tile, samples, out);
        }
    }
}

/// If `is_spread`, each step serves `pitch` lines.
#[inline(always)]
fn trapezoids(y: &[f64], pitch: usize, steps: &[f64], is_spread: bool, out: &mut [f64]) {
    #[inline(always)]
    fn run(y: &[f64], pitch: usize, step: impl Fn(usize) -> f64, out: &mut [f64]) {
        let (left, right) = (&y[..out.len()], &y[pitch..][..out.len()]);
        for (index, area) in out.iter_mut().enumerate() {
            *area = trapezoid(left[index], right[index], step(index));
        }
    }
    if is_spread {
        for (panel, (out, &step)) in out.chunks_exact_mut(pitch).zip(steps).enumerate() {
            run(&y[panel * pitch..], pitch, |_| step, out);
        }
    } else {
        let steps = &steps[..out.len()];
        run(y, pitch, |index| steps[index], out);
    }
}

/// Adding the heights first could overflow, and halving the step first could round it.
#[inline(always)]
pub fn trapezoid(left: f64, right: f64, step: f64) -> f64 {
    (left * step + right * step) * 0.5
}

/// `y` has one more sample on each side. If `is_spread`, each share serves `pitch` lines.
#[inline(always)]
fn under_parabolas(y: &[f64], pitch: usize, shares: Shares, is_spread: bool, out: &mut [f64]) {
    #[inline(always)]
    fn run(y: &[f64], pitch: usize, shares: impl Fn(usize) -> [f64; 4], out: &mut [f64]) {
        let len = out.len();
        let (before, start) = (&y[..len], &y[pitch..][..len]);
        let (end, after) = (&y[2 * pitch..][..len], &y[3 * pitch..][..len]);
        for (index, area) in out.iter_mut().enumerate() {
            let ([left, right, far, is_ahead], before, after) = (shares(index), before[index], after[index]);
            let third = if is_ahead != 0.0 { after } else { before };
            *area = (left * start[index] + right * end[index] + far * third) * (1.0 / 6.0);
        }
    }
    let len = if is_spread { out.len() / pitch } else { out.len() };
    let (left, right) = (&shares.left[..len], &shares.right[..len]);
    let (far, is_ahead) = (&shares.far[..len], &shares.is_ahead[..len]);
    let at = |index: usize| [left[index], right[index], far[index], is_ahead[index]];
    if is_spread {
        for (panel, out) in out.chunks_exact_mut(pitch).enumerate() {
            let shares = at(panel);
            run(&y[panel * pitch..], pitch, |_| shares, out);
        }
    } else {
        run(y, pitch, at, out);
    }
}
