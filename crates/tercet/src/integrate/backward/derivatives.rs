//! How a loss changes with each sample of a tile, or with its x.
//!
//! A panel's *adjoint* is the gradient with respect to its area: all that comes from upstream at or after it.
//! So a line's tiles are taken from its end.

use crate::integrate::curve::{Interpolation, WHOLE};
use crate::integrate::gaps::{Search, flag_missing};
use crate::integrate::lines::LineBatch;
use crate::integrate::options::{Missing, Mode, Rule};
use crate::integrate::simpson::{Coefficients, Parabolas, ratios};
use crate::integrate::{steps::Steps, tile::Tile};
use crate::runtime::array::buffer::{Scratch, grow};
use crate::runtime::exec::watch::paced;
use crate::runtime::simd::{MAX_LANES, dispatch, kept_if};

/// A sample counts in the two panels before it and the two after.
const MARGIN: usize = 2;

/// What the derivatives are with respect to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Wrt {
    Y,
    X,
    /// Each sample's share of the gradient with respect to an even step. The grid's step is then 1.
    Step,
}

#[derive(Default)]
pub struct Derivatives<'a> {
    /// For each line, the adjoint of the panel that follows the next tile's samples.
    later: Vec<f64>,
    adjoints: Scratch<f64>,
    samples: Scratch<f64>,
    flags: Scratch<f64>,
    broadcast: Scratch<f64>,
    panels: Scratch<f64>,
    values: Scratch<f64>,
    search: Search,
    steps: Steps,
    parabolas: Parabolas<'a>,
}

impl<'a> Derivatives<'a> {
    pub fn saw_repeat(&self) -> bool {
        self.parabolas.saw_repeat
    }

    /// `later` is what a running integral gets from upstream after the first tile, if it gets anything.
    pub fn start(&mut self, batch: &LineBatch, later: Option<&[f64]>) {
        self.later.clear();
        self.later.extend(later.unwrap_or_default());
        self.later.resize(batch.inputs.y.rows(), 0.0);
        if batch.mode == Mode::Total {
            batch.inputs.upstream.expect("a backward pass").copy_to(&mut self.later, 1);
        }
    }

    /// A value for each of the tile's samples.
    pub fn tile(&mut self, wrt: Wrt, batch: &LineBatch<'a>, tile: &Tile) -> &[f64] {
        let (pitch, len) = (tile.lines, tile.samples_len(0));
        self.fill_adjoints(batch, tile);
        if wrt != Wrt::Y || batch.has_gaps() {
            tile.copy_samples(batch.inputs.y, MARGIN + 1, self.samples.take(tile.samples_len(MARGIN + 1)));
        }
        let mut bridges = Vec::new();
        if batch.has_gaps() {
            self.drop_gaps(wrt, batch, tile, &mut bridges);
        }
        if batch.has_max_gap() {
            self.drop_wide(batch, tile);
        }
        match (wrt, batch.rule) {
            (Wrt::X, _) => self.of_x(batch, tile),
            (_, Rule::Trapezoid) => self.of_trapezoid_y(batch, tile),
            (_, Rule::Simpson) => self.of_simpson_y(batch, tile),
        }
        let values = self.values.take(len);
        bridges.into_iter().for_each(|(index, share)| values[index] += share);
        if wrt == Wrt::Step {
            let y = &self.samples.get()[(MARGIN + 1) * pitch..];
            dispatch!(values.iter_mut().zip(y).for_each(|(value, y)| *value *= y));
        }
        values
    }

    /// The adjoints of the tile's panels and their margins, which are 0 beyond the ends of the line.
    fn fill_adjoints(&mut self, batch: &LineBatch, tile: &Tile) {
        let (pitch, panels) = (tile.lines, tile.panels.len() + 2 * MARGIN);
        let adjoints = self.adjoints.take(tile.samples_len(MARGIN));
        if batch.mode == Mode::Total {
            broadcast_each(&self.later, &mut adjoints[..panels * pitch]);
        } else {
            tile.copy_samples(batch.inputs.upstream.expect("a backward pass"), MARGIN, adjoints);
            adjoints[(panels - 1) * pitch..][..pitch].copy_from_slice(&self.later);
            if let [mut adjoint] = self.later[..] {
                for value in adjoints[..panels - 1].iter_mut().rev() {
                    adjoint += *value;
                    *value = adjoint;
                }
            } else {
                dispatch!(for panel in (1..panels).rev() {
                    let (before, own) = adjoints[(panel - 1) * pitch..][..2 * pitch].split_at_mut(pitch);
                    before.iter_mut().zip(own).for_each(|(before, own)| *before += *own);
                });
            }
            self.later.copy_from_slice(&adjoints[MARGIN * pitch..][..pitch]);
        }
        adjoints[..MARGIN.saturating_sub(tile.panels.start) * pitch].fill(0.0);
        adjoints[(batch.grid.panels + MARGIN - tile.panels.start).min(panels) * pitch..].fill(0.0);
    }

    /// Clears the missing samples and the adjoints of their panels. Lists what bridges add to the samples beside them.
    fn drop_gaps(&mut self, wrt: Wrt, batch: &LineBatch, tile: &Tile, bridges: &mut Vec<(usize, f64)>) {
        let (pitch, len) = (tile.lines, tile.samples_len(MARGIN + 1));
        let (samples, flags) = (self.samples.take(len), self.flags.take(len + MAX_LANES));
        flag_missing(batch, tile, MARGIN + 1, samples, flags, &mut self.broadcast);
        let adjoints = self.adjoints.take(tile.samples_len(MARGIN));
        for index in (0..tile.samples_len(0)).take_while(|_| batch.missing == Missing::Bridge) {
            let flag = |offset: usize| flags[index + (MARGIN + offset) * pitch] != 0.0;
            for (is_ahead, is_gap) in [(false, flag(0)), (true, flag(2))] {
                if is_gap && !flag(1) {
                    let (line, sample) = (index % pitch, tile.panels.start + index / pitch);
                    let adjoint = adjoints[index + (MARGIN - usize::from(!is_ahead)) * pitch];
                    grow(bridges, 1);
                    bridges.extend(
                        bridge(&mut self.search, wrt, batch, line, sample, is_ahead, adjoint)
                            .map(|share| (index, share)),
                    );
                }
            }
        }
        dispatch!({
            samples.iter_mut().zip(&*flags).for_each(|(y, &flag)| *y = kept_if(flag == 0.0, *y));
            for ((adjoint, start), end) in adjoints.iter_mut().zip(&flags[pitch..]).zip(&flags[2 * pitch..]) {
                *adjoint = kept_if(start + end == 0.0, *adjoint);
            }
        });
    }

    fn drop_wide(&mut self, batch: &LineBatch, tile: &Tile) {
        let steps = self.steps.tile(batch.gap_grid(), tile.panels.clone(), MARGIN);
        let steps = broadcast(steps, self.broadcast.take(tile.len() + 2 * MARGIN * tile.lines));
        let (adjoints, max_step) = (self.adjoints.take(steps.len()), batch.max_step());
        dispatch!(for (adjoint, step) in adjoints.iter_mut().zip(steps) {
            *adjoint = kept_if(step.abs() <= max_step || step.is_nan(), *adjoint);
        });
    }

    fn of_trapezoid_y(&mut self, batch: &LineBatch, tile: &Tile) {
        let (pitch, len) = (tile.lines, tile.samples_len(0));
        let steps = self.steps.tile(batch.grid, tile.panels.clone(), 1);
        let steps = broadcast(steps, self.broadcast.take(len + pitch));
        let (adjoints, values) =
            (&self.adjoints.get()[(MARGIN - 1) * pitch..][..len + pitch], self.values.take(len));
        dispatch!({
            // A dropped panel's step may be anything.
            let area = |adjoint: f64, step: f64| if adjoint == 0.0 { 0.0 } else { adjoint * step };
            let [as_start, as_end] = batch.interpolation.weights(WHOLE).map(|weight| 2.0 * weight);
            let (before, after) = (adjoints.iter().zip(steps), adjoints[pitch..].iter().zip(&steps[pitch..]));
            for ((value, before), after) in values.iter_mut().zip(before).zip(after) {
                *value = (area(before.0 * as_end, *before.1) + area(after.0 * as_start, *after.1)) * 0.5;
            }
        });
    }

    fn of_simpson_y(&mut self, batch: &LineBatch<'a>, tile: &Tile) {
        let (pitch, len) = (tile.lines, tile.samples_len(0) + 3 * tile.lines);
        let Coefficients { left, right, far, is_ahead } =
            self.parabolas.tile(batch.grid, tile.panels.clone(), MARGIN);
        let (adjoints, mut parts) = (self.adjoints.get(), self.panels.take(4 * len).chunks_exact_mut(len));
        let [left, right, far] =
            [left, right, far].map(|coefficients| {
                let (coefficients, scaled) =
                    (broadcast(coefficients, self.broadcast.take(len)), parts.next().expect("four parts"));
                dispatch!(scaled.iter_mut().zip(coefficients).zip(adjoints).for_each(
                    |((out, share), adjoint)| *out = share * adjoint * (1.0 / Rule::Simpson.divisor())
                ));
                &*scaled
            });
        let is_ahead = broadcast(is_ahead, self.broadcast.take(len));
        Coefficients { left, right, far, is_ahead }
            .add_by_sample(pitch, self.values.take(tile.samples_len(0)));
    }

    fn of_x(&mut self, batch: &LineBatch<'a>, tile: &Tile) {
        let (pitch, len) = (tile.lines, tile.samples_len(0) + 3 * tile.lines);
        let (adjoints, y) = (&self.adjoints.get()[..len], &self.samples.get()[..len + 3 * pitch]);
        let (own, rest) = self.panels.take(4 * len).split_at_mut(len);
        let (start, end) = (&y[pitch..][..len], &y[2 * pitch..][..len]);
        let (start, end) = match batch.interpolation {
            Interpolation::Previous => (start, start),
            Interpolation::Next => (end, end),
            _ => (start, end),
        };
        dispatch!((0..len).for_each(|at| own[at] = adjoints[at] * (start[at] * 0.5 + end[at] * 0.5)));
        if batch.rule == Rule::Simpson {
            let (is_ahead, partners) = rest.split_at_mut(len);
            let is_ahead =
                broadcast(self.parabolas.tile(batch.grid, tile.panels.clone(), MARGIN).is_ahead, is_ahead);
            let steps = self.steps.tile(batch.grid, tile.panels.clone(), MARGIN + 1);
            let steps = broadcast(steps, self.broadcast.take(len + 2 * pitch));
            dispatch!(add_curvature(y, steps, is_ahead, adjoints, own, partners));
        }
        let (values, unit) = (self.values.take(len - 3 * pitch), batch.grid.unit[0] / batch.grid.unit[1]);
        let (before, after) = (&own[pitch..], &own[2 * pitch..]);
        dispatch!(
            values
                .iter_mut()
                .zip(before)
                .zip(after)
                .for_each(|((value, before), after)| *value = (before - after) * unit)
        );
    }
}

/// Adds to the gradient of each panel's step what parabolas change, in that panel and in its partner.
///
/// With the ratios `r` and `s` of [`ratios`], and the rises `a` over a panel and `b` over its partner, the
/// panel's area is its trapezoid's less `step * s * (r * b - a) / 6`.
#[inline(always)]
fn add_curvature(
    y: &[f64],
    steps: &[f64],
    is_ahead: &[f64],
    adjoints: &[f64],
    own: &mut [f64],
    partners: &mut [f64],
) {
    let (len, pitch) = (own.len(), (steps.len() - own.len()) / 2);
    let (y, steps) =
        ([0, 1, 2, 3].map(|at| &y[at * pitch..][..len]), [0, 1, 2].map(|at| &steps[at * pitch..][..len]));
    let (is_ahead, adjoints, partners) = (&is_ahead[..len], &adjoints[..len], &mut partners[..len]);
    for at in 0..len {
        let (ahead, behind) =
            ([y[1][at], y[2][at], y[3][at], steps[2][at]], [y[2][at], y[1][at], y[0][at], steps[0][at]]);
        let [outer, middle, far, partner] = if is_ahead[at] != 0.0 { ahead } else { behind };
        let ([r, s], a, b) = (ratios(steps[1][at], partner), middle - outer, far - middle);
        let adjoint = adjoints[at] * (1.0 / 6.0) * s;
        own[at] -= adjoint * (b * r * (3.0 - s) - a * (2.0 - s));
        partners[at] = adjoint * (b * r * (r + s) - a * s);
    }
    let inner = len - 2 * pitch;
    let (from_before, from_after) = (
        (&partners[..inner], &is_ahead[..inner]),
        (&partners[2 * pitch..][..inner], &is_ahead[2 * pitch..][..inner]),
    );
    for (at, own) in own[pitch..][..inner].iter_mut().enumerate() {
        let (before, after) = (from_before.0[at], from_after.0[at]);
        *own += if from_before.1[at] != 0.0 { before } else { 0.0 }
            + if from_after.1[at] != 0.0 { 0.0 } else { after };
    }
}

/// What a bridge from `sample` adds to its value, if the gap has a far side. `adjoint` is that of the panel
/// beside the sample.
fn bridge(
    search: &mut Search,
    wrt: Wrt,
    batch: &LineBatch,
    line: usize,
    sample: usize,
    is_ahead: bool,
    mut adjoint: f64,
) -> Option<f64> {
    let other = search.next_present(batch, line, sample, is_ahead)?;
    let (start, end) = (sample.min(other), sample.max(other));
    if batch.is_too_wide(line, start, end) {
        return None;
    }
    if let Some(upstream) = batch.inputs.upstream.filter(|_| is_ahead && batch.mode == Mode::Cumulative) {
        // The running value waits until the far side.
        let waiting = upstream.slice_columns(start..end - 1);
        let panels = paced(waiting.columns()).flatten();
        adjoint -= panels.map(|panel| waiting.get(line, panel)).sum::<f64>();
    }
    let (y, [numerator, denominator]) = (batch.inputs.y, batch.grid.unit);
    Some(match wrt {
        Wrt::X => {
            batch.interpolation.mean_height(y.get(line, start), y.get(line, end)) * numerator / denominator
                * if is_ahead { -adjoint } else { adjoint }
        }
        _ => {
            batch.grid.line(line).between(start, end)
                * adjoint
                * batch.interpolation.weights(WHOLE)[usize::from(!is_ahead)]
        }
    })
}

/// The values of a tile, where `values` may have one line for all of them.
fn broadcast<'s>(values: &'s [f64], tile: &'s mut [f64]) -> &'s [f64] {
    if values.len() == tile.len() {
        return values;
    }
    let lines = tile.len() / values.len();
    dispatch!(tile.chunks_exact_mut(lines).zip(values).for_each(|(row, &value)| row.fill(value)));
    tile
}

/// Gives every row of a tile the same value for each line.
fn broadcast_each(lines: &[f64], tile: &mut [f64]) {
    match lines {
        [value] => dispatch!(tile.fill(*value)),
        _ => tile.chunks_exact_mut(lines.len()).for_each(|row| row.copy_from_slice(lines)),
    }
}
