//! The area of each panel in a tile.

use crate::integrate::curve::Interpolation::{Linear, LogDown, Next, Previous};
use crate::integrate::curve::{Interpolation, unless_overflowed};
use crate::integrate::gaps::flag_missing;
use crate::integrate::lines::LineBatch;
use crate::integrate::options::{Missing, Rule};
use crate::integrate::simpson::{Coefficients, Parabolas};
use crate::integrate::steps::{Grid, OVERFLOW_SCALE, Steps};
use crate::integrate::tile::Tile;
use crate::runtime::array::{
    buffer::{Scratch, grow},
    matrix::Rows,
};
use crate::runtime::simd::{Lanes, MAX_LANES, Simd, dispatch, kept_if, set_bits};

#[derive(Default)]
pub struct Areas<'a> {
    samples: Scratch<f64>,
    steps: Steps,
    parabolas: Parabolas<'a>,
    gaps: Gaps,
    starts: Vec<Option<usize>>,
    rescaled: Scratch<f64>,
}

impl<'a> Areas<'a> {
    pub fn saw_repeat(&self) -> bool {
        self.parabolas.saw_repeat
    }

    /// If `may_overflow`, those that aren't finite are taken again at a smaller scale.
    pub fn fill(&mut self, may_overflow: bool, batch: &LineBatch<'a>, tile: &Tile, out: &mut [f64]) {
        self.fill_at(1.0, batch, tile, out);
        if may_overflow {
            let mut rescaled = std::mem::take(&mut self.rescaled);
            self.fill_at(OVERFLOW_SCALE, batch, tile, rescaled.take(out.len()));
            for (area, rescaled) in out.iter_mut().zip(rescaled.get()) {
                *area = unless_overflowed(*area, *rescaled);
            }
            self.rescaled = rescaled;
        }
        if batch.has_max_gap() {
            self.mark_wide(batch, tile, out);
        }
    }

    /// Those of the last tile, if it had one line of so many panels and no overflow.
    pub fn steps(&mut self, panels: usize) -> &mut [f64] {
        self.steps.last(panels)
    }

    /// If the batch has gaps: 1 for each missing sample of the last tile, followed by a vector of leftovers.
    pub fn flags(&self) -> &[f64] {
        self.gaps.flags.get()
    }

    /// The panels that are wider than `max_gap`, unless they are missing already: a bridge may lie in their place.
    fn mark_wide(&mut self, batch: &LineBatch, tile: &Tile, out: &mut [f64]) {
        let (pitch, run_len, max_step) = (tile.pitch(), out.len() / tile.runs(), batch.max_step());
        let (mark, mut has_wide) = (if batch.missing == Missing::Propagate { f64::NAN } else { 0.0 }, false);
        let mut steps: &[f64] = &[];
        for (run, out) in out.chunks_exact_mut(run_len).enumerate() {
            if run == 0 || batch.grid.lines() > 1 {
                let grid = if tile.is_across { batch.grid } else { batch.grid.line(run) };
                steps = self.steps.tile(grid, tile.panels.clone(), 0);
                has_wide =
                    dispatch!(steps.iter().map(|step| u64::from(step.abs() > max_step)).sum::<u64>() > 0);
            }
            if !has_wide {
                continue;
            }
            let flags = batch.has_gaps().then(|| &self.gaps.flags.get()[run * (run_len + pitch)..]);
            let sharing = run_len / steps.len();
            for first in (0..steps.len()).filter(|&at| steps[at].abs() > max_step).map(|at| at * sharing) {
                for index in first..first + sharing {
                    if flags.is_none_or(|flags| flags[index] + flags[index + pitch] == 0.0) {
                        out[index] = mark;
                    }
                }
            }
        }
    }

    /// Takes each line's last present sample before the tile, and leaves that before the next tile.
    pub fn find_starts(&mut self, tile: &Tile, last_present: &mut Vec<Option<usize>>) {
        if tile.panels.start == 0 {
            last_present.clear();
            grow(last_present, tile.lines);
            last_present.resize(tile.lines, None);
        }
        self.starts.clear();
        grow(&mut self.starts, last_present.len());
        self.starts.extend_from_slice(last_present);
        for (last, own) in last_present.iter_mut().zip(&self.gaps.last_present) {
            *last = own.or(*last);
        }
    }

    /// Bridges the gaps that began before the tile, once [`Self::find_starts`] has found where.
    pub fn close_bridges(&self, batch: &LineBatch, out: &mut [f64]) {
        for &Open { index, line, end } in &self.gaps.open {
            let Some(start) = self.starts[line].filter(|&start| !batch.is_too_wide(line, start, end)) else {
                continue;
            };
            let y = [start, end].map(|sample| batch.inputs.y.get(line, sample));
            let area = |scale| {
                batch.interpolation.area(
                    y[0],
                    y[1],
                    Grid { scale, ..batch.grid.line(line) }.between(start, end),
                )
            };
            out[index] = area(1.0);
            if !out[index].is_finite() {
                out[index] = unless_overflowed(out[index], area(OVERFLOW_SCALE));
            }
        }
    }

    fn fill_at(&mut self, scale: f64, batch: &LineBatch<'a>, tile: &Tile, out: &mut [f64]) {
        let (grid, margin, pitch) =
            (Grid { scale, ..batch.grid }, usize::from(batch.rule == Rule::Simpson), tile.pitch());
        let samples = self.samples.take(tile.samples_len(margin));
        let in_place = tile.samples_in_place(batch.inputs.y, margin).filter(|_| !batch.has_gaps());
        if in_place.is_none() {
            tile.copy_samples(batch.inputs.y, margin, samples);
        }
        let run_len = samples.len() / tile.runs();
        let runs = in_place.unwrap_or(Rows::new(samples, tile.runs(), run_len, run_len));
        let mut steps: &[f64] = &[];
        for (run, out) in out.chunks_exact_mut(out.len() / tile.runs()).enumerate() {
            let y = runs.row(run);
            let own = if tile.is_across { grid } else { grid.line(run) };
            let is_broadcast = own.lines() < pitch;
            if batch.rule == Rule::Simpson {
                let coefficients = self.parabolas.tile(own, tile.panels.clone(), 0);
                dispatch!(under_parabolas(y, pitch, coefficients, is_broadcast, out));
                continue;
            }
            if run == 0 || grid.lines() > 1 {
                steps = self.steps.tile(own, tile.panels.clone(), 0);
            }
            // Each loop is compiled for its own curve.
            match batch.interpolation {
                Linear => dispatch!(under_curve(Linear, y, pitch, steps, is_broadcast, out)),
                Previous => dispatch!(under_curve(Previous, y, pitch, steps, is_broadcast, out)),
                Next => dispatch!(under_curve(Next, y, pitch, steps, is_broadcast, out)),
                LogDown => under_curve(LogDown, y, pitch, steps, is_broadcast, out),
            }
        }
        if batch.has_gaps() {
            self.gaps.fixup(&LineBatch { grid, ..*batch }, tile, samples, out);
        }
    }
}

/// If `is_broadcast`, each step serves `pitch` lines.
#[inline(always)]
fn under_curve(
    curve: Interpolation,
    y: &[f64],
    pitch: usize,
    steps: &[f64],
    is_broadcast: bool,
    out: &mut [f64],
) {
    #[inline(always)]
    fn run(curve: Interpolation, y: &[f64], pitch: usize, step: impl Fn(usize) -> f64, out: &mut [f64]) {
        let (left, right) = (&y[..out.len()], &y[pitch..][..out.len()]);
        for (index, area) in out.iter_mut().enumerate() {
            *area = curve.area(left[index], right[index], step(index));
        }
    }
    if is_broadcast {
        for (panel, (out, &step)) in out.chunks_exact_mut(pitch).zip(steps).enumerate() {
            run(curve, &y[panel * pitch..], pitch, |_| step, out);
        }
    } else {
        let steps = &steps[..out.len()];
        run(curve, y, pitch, |index| steps[index], out);
    }
}

/// `y` has one more sample on each side. If `is_broadcast`, each coefficient serves `pitch` lines.
#[inline(always)]
fn under_parabolas(y: &[f64], pitch: usize, coefficients: Coefficients, is_broadcast: bool, out: &mut [f64]) {
    #[inline(always)]
    fn run(y: &[f64], pitch: usize, coefficients: impl Fn(usize) -> [f64; 4], out: &mut [f64]) {
        let len = out.len();
        let (before, start) = (&y[..len], &y[pitch..][..len]);
        let (end, after) = (&y[2 * pitch..][..len], &y[3 * pitch..][..len]);
        for (index, area) in out.iter_mut().enumerate() {
            let ([left, right, far, is_ahead], before, after) =
                (coefficients(index), before[index], after[index]);
            let third = if is_ahead != 0.0 { after } else { before };
            *area =
                (left * start[index] + right * end[index] + far * third) * (1.0 / Rule::Simpson.divisor());
        }
    }
    let len = if is_broadcast { out.len() / pitch } else { out.len() };
    let (left, right) = (&coefficients.left[..len], &coefficients.right[..len]);
    let (far, is_ahead) = (&coefficients.far[..len], &coefficients.is_ahead[..len]);
    let at = |index: usize| [left[index], right[index], far[index], is_ahead[index]];
    if is_broadcast {
        for (panel, out) in out.chunks_exact_mut(pitch).enumerate() {
            let coefficients = at(panel);
            run(&y[panel * pitch..], pitch, |_| coefficients, out);
        }
    } else {
        run(y, pitch, at, out);
    }
}

/// Drops the panels that touch missing samples, and bridges each gap at its far side.
#[derive(Default)]
struct Gaps {
    /// 1 for each missing sample of the tile.
    flags: Scratch<f64>,
    copy: Scratch<f64>,
    open: Vec<Open>,
    /// Each line's last present sample in the tile, if another tile follows.
    last_present: Vec<Option<usize>>,
}

/// A gap that ends in the tile, at the sample `end`, but began before it.
struct Open {
    /// The place of its area.
    index: usize,
    line: usize,
    end: usize,
}

impl Gaps {
    /// `samples` are the tile's, without a margin.
    fn fixup(&mut self, batch: &LineBatch, tile: &Tile, samples: &[f64], areas: &mut [f64]) {
        let flags = self.flags.take(samples.len() + MAX_LANES);
        flag_missing(batch, tile, 0, samples, flags, &mut self.copy);

        let (pitch, run_len) = (tile.pitch(), samples.len() / tile.runs());
        let even_step = (batch.grid.is_even() && batch.grid.lines() == 1).then(|| batch.grid.between(0, 1));
        self.open.clear();
        grow(&mut self.open, tile.lines);
        for (run, areas) in areas.chunks_exact_mut(run_len - pitch).enumerate() {
            let (starts, ends) = (&flags[run * run_len..], &flags[run * run_len + pitch..]);
            dispatch!({
                for ((area, start), end) in areas.iter_mut().zip(starts).zip(ends) {
                    *area = kept_if(start + end == 0.0, *area);
                }
            });
            if batch.missing != Missing::Bridge {
                continue;
            }
            dispatch!(S => {
                for first in (0..areas.len()).step_by(16) {
                    let load = <S as Simd>::F64x16::load;
                    let last_of_gap = load(&ends[first..]).lt(load(&starts[first..])).bits();
                    for index in set_bits(last_of_gap).map(|bit| first + bit).filter(|&index| index < run_len - pitch) {
                        let (line, offset) = if tile.is_across { (index % pitch, index / pitch) } else { (run, index) };
                        let end = tile.panels.start + offset + 1;
                        let Some(back) = (1..=offset).find(|back| starts[index - back * pitch] == 0.0) else {
                            self.open.push(Open { index: run * areas.len() + index, line, end });
                            continue;
                        };
                        if batch.is_too_wide(line, end - 1 - back, end) {
                            continue;
                        }
                        let y = &samples[run * run_len..];
                        let width = match even_step {
                            Some(step) => step * (back + 1) as f64,
                            None => batch.grid.line(line).between(end - 1 - back, end),
                        };
                        areas[index] = batch.interpolation.area(y[index - back * pitch], y[index + pitch], width);
                    }
                }
            });
        }
        self.last_present.clear();
        if batch.missing == Missing::Bridge && tile.panels.end < batch.grid.panels {
            grow(&mut self.last_present, tile.lines);
            self.last_present.extend((0..tile.lines).map(|line| {
                let flags = &flags[if tile.is_across { line } else { line * run_len }..];
                let offset = (0..tile.panels.len() + 1).rfind(|offset| flags[offset * pitch] == 0.0);
                offset.map(|offset| tile.panels.start + offset)
            }));
        }
    }
}
