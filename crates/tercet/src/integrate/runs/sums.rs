//! The forward pass: each run's area, without drift, and never as a difference of running sums.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};

use super::order::descent_in;
use super::run::Runs;
use super::walk::{Visitor, Walk, tiles, width};
use crate::Result;
use crate::integrate::curve::Part;
use crate::integrate::forward::Areas;
use crate::integrate::gaps::Search;
use crate::integrate::lines::{LineBatch, Lines};
use crate::integrate::options::Missing;
use crate::integrate::tuning::runs::TASK;
use crate::runtime::array::buffer::{self, Scratch};
use crate::runtime::array::{matrix::Rows, reduce::sum};
use crate::runtime::exec::{threads::share_in_order, watch::paced};
use crate::runtime::simd::{Simd, dispatch, two_sum};

#[derive(Clone, Copy, Default)]
struct Total {
    sum: f64,
    error: f64,
    has_panel: bool,
}

impl Total {
    #[inline(always)]
    fn add(&mut self, area: f64, has_panel: bool) {
        let (sum, lost) = two_sum(self.sum, area);
        *self = Self { sum, error: self.error + lost, has_panel: self.has_panel | has_panel };
    }
}

/// What one segment of a batch adds to its runs.
#[derive(Default)]
struct PartialSums {
    task: usize,
    runs: Range<usize>,
    /// For each of them, one for each line.
    totals: Vec<Total>,
    /// The place and area of each part of a bridge that reaches back to an earlier run.
    earlier: Vec<(usize, f64)>,
}

#[derive(Default)]
struct Scratches<'a> {
    areas: Areas<'a>,
    values: Scratch<f64>,
    search: Search,
}

/// Writes every line's results. A line's `initial` is its value of `empty`. With `saw_descent`, there is one line,
/// and the order of its x is checked on the way.
pub fn fill<'a>(lines: &Lines<'a>, runs: Runs, saw_descent: Option<&AtomicBool>) -> Result<()> {
    let (width, panels, count) = (width(lines), runs.panels(), runs.all.len());
    let (batches, segment) = (lines.batches(width), TASK / width);
    let segments = panels.len().div_ceil(segment).max(1);
    let cycles = (batches * width) as f64 * (3.0 * panels.len() as f64 + 50.0 * count as f64);
    let (mut totals, mut values) = (Vec::<Total>::new(), Scratch::default());
    if segments > 1 {
        buffer::resize(&mut totals, count * width)?;
        values.reserve(count * width)?;
    }
    let run_task = |scratches: &mut Scratches<'a>, task: usize, part: &mut PartialSums| {
        let (batch, start) = (lines.batch(task / segments, width), panels.start + task % segments * segment);
        let own = start..panels.end.min(start + segment);
        (part.task, part.runs) = (task, if segments == 1 { 0..count } else { runs.meeting(own.clone()) });
        part.totals.clear();
        part.earlier.clear();
        buffer::resize(&mut part.totals, part.runs.len() * batch.inputs.y.rows())?;
        scratches.add_segment(&batch, runs, own, saw_descent, part);
        if segments == 1 {
            store(&batch, runs, &mut part.totals, &mut scratches.values);
        }
        Ok(())
    };
    share_in_order(0..batches * segments, cycles, run_task, |part| {
        if segments == 1 {
            return;
        }
        let batch = lines.batch(part.task / segments, width);
        for (total, own) in totals[part.runs.start * batch.inputs.y.rows()..].iter_mut().zip(&part.totals) {
            total.add(own.sum, own.has_panel);
            total.error += own.error;
        }
        part.earlier.iter().for_each(|&(place, area)| totals[place].add(area, true));
        if part.task % segments == segments - 1 {
            store(&batch, runs, &mut totals, &mut values);
        }
    })
}

/// Leaves the totals cleared.
fn store(batch: &LineBatch, runs: Runs, totals: &mut [Total], values: &mut Scratch<f64>) {
    let (lines, empty) = (batch.inputs.y.rows(), batch.inputs.initial.expect("the value of `empty`"));
    let values = values.take(runs.all.len() * lines);
    for line in 0..lines {
        let empty = empty.get(line, 0);
        for number in paced(runs.all.len()).flatten() {
            let Total { sum, error, has_panel } = std::mem::take(&mut totals[number * lines + line]);
            values[runs.all[number].slot * lines + line] = if has_panel { sum + error } else { empty };
        }
    }
    for part in paced(runs.all.len()) {
        // SAFETY: the result has a place for each run of each line, and a batch is stored once.
        unsafe {
            batch.out.store(part.start, 0, Rows::new(&values[part.start * lines..], part.len(), lines, lines))
        };
    }
}

impl<'a> Scratches<'a> {
    fn add_segment(
        &mut self,
        batch: &LineBatch<'a>,
        runs: Runs,
        panels: Range<usize>,
        saw_descent: Option<&AtomicBool>,
        sums: &mut PartialSums,
    ) {
        // The walk finds the bridges, since they may be cut.
        let missing = if batch.missing == Missing::Bridge { Missing::Drop } else { batch.missing };
        let (unbridged, empty) = (LineBatch { missing, ..*batch }, batch.inputs.initial.expect("`empty`"));
        let has_empty = (0..empty.rows()).any(|line| empty.get(line, 0).to_bits() != 0);
        for tile in tiles(batch.inputs.y.rows(), panels) {
            let areas = self.values.take(tile.len());
            self.areas.fill(false, &unbridged, &tile, areas);
            if let Some(saw_descent) = saw_descent
                && descent_in(
                    self.areas.steps(tile.len()),
                    tile.panels.start,
                    runs.edges.is_none().then_some(runs),
                )
                .is_some()
            {
                return saw_descent.store(true, Ordering::Relaxed);
            }
            let later =
                [batch.inputs.y, batch.grid.x].map(|line| line.prefetcher().filter(|_| tile.lines == 1));
            let is_suspect = |area: &f64| u64::from(area.is_infinite() | area.is_nan());
            let mut suspects = 0;
            // This pass stays in the cache, so the next tile can be on its way meanwhile.
            dispatch!(for (first, areas) in (tile.panels.end..).step_by(32).zip(areas.chunks(32)) {
                later.iter().flatten().for_each(|line| line.prefetch(1, first..first + 32));
                suspects += areas.iter().map(is_suspect).sum::<u64>();
            });
            if suspects > 0 {
                self.areas.fill(true, &unbridged, &tile, areas);
            }
            let walk = Walk { runs, batch, tile: &tile, flags: batch.has_gaps().then(|| self.areas.flags()) };
            walk.visit(&mut self.search, &mut Adder { walk, areas, has_empty, sums });
        }
    }
}

struct Adder<'w, 'a> {
    walk: Walk<'w, 'a>,
    areas: &'w [f64],
    /// Whether it matters if a run has no panel.
    has_empty: bool,
    sums: &'w mut PartialSums,
}

impl Adder<'_, '_> {
    /// For a sum of zero.
    #[cold]
    fn has_panel(&self, line: usize, mut panels: Range<usize>) -> bool {
        let Walk { runs, batch, .. } = self.walk;
        let has_width = |panel: usize| runs.edges.is_none() || batch.grid.between(panel, panel + 1) > 0.0;
        panels.any(|at| {
            !self.walk.is_missing(line, at) && has_width(at) && !batch.is_dropped_as_wide(line, at, at + 1)
        })
    }
}

impl Visitor for Adder<'_, '_> {
    #[inline(always)]
    fn panels<S: Simd>(&mut self, line: usize, run: usize, panels: Range<usize>) {
        let tile = self.walk.tile;
        let areas =
            &self.areas[line * tile.panels.len() + panels.start - tile.panels.start..][..panels.len()];
        let area = if areas.len() < 8 { areas.iter().sum() } else { sum::<S>(areas, None) };
        let has_panel = !self.has_empty || area != 0.0 || self.has_panel(line, panels);
        self.sums.totals[(run - self.sums.runs.start) * tile.lines + line].add(area, has_panel);
    }

    #[inline]
    fn part(&mut self, line: usize, run: usize, [start, end]: [usize; 2], part: Part) {
        let (batch, lines) = (self.walk.batch, self.walk.tile.lines);
        let (left, right) = (batch.inputs.y.get(line, start), batch.inputs.y.get(line, end));
        let area = match batch.is_too_wide(line, start, end) {
            false => batch.interpolation.part_area(left, right, part),
            true if batch.missing == Missing::Propagate => f64::NAN,
            true => return,
        };
        if self.sums.runs.contains(&run) {
            self.sums.totals[(run - self.sums.runs.start) * lines + line].add(area, true);
        } else {
            buffer::grow(&mut self.sums.earlier, 1);
            self.sums.earlier.push((run * lines + line, area));
        }
    }
}
