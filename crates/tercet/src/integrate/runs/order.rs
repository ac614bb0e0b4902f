//! Finds where x is out of order.

use std::ops::Range;
use std::sync::Mutex;

use super::run::{Position, Runs};
use crate::integrate::operand::Operand;
use crate::integrate::steps::{Grid, Steps};
use crate::integrate::tuning::runs::{TASK, TILE};
use crate::runtime::exec::threads::{lock, ranges, share};
use crate::runtime::exec::watch::checkpoint;
use crate::runtime::simd::dispatch;

/// The first line and sample among these `panels` that is less than the one before it. See [`descent_in`].
pub fn first_descent(x: &Operand, panels: Range<usize>, groups: Option<Runs>) -> Option<(usize, usize)> {
    let (lines, first) = (x.shape.iter().product::<usize>(), Mutex::new(None));
    let parts = ranges(panels.len(), TASK).map(|part| panels.start + part.start..panels.start + part.end);
    let tasks = x.each_line().enumerate().flat_map(|line| parts.clone().map(move |part| (line, part)));
    // Short lines are too little work to hand out one by one.
    let cycles = if panels.len() < TILE { 0.0 } else { lines as f64 * panels.len() as f64 };
    share(tasks, cycles, |tasks| {
        let mut steps = Steps::default();
        for ((line, x), part) in tasks {
            let grid = Grid { x, other_x: None, panels: x.columns() - 1, scale: 1.0, unit: [1.0; 2] };
            let found = part.clone().step_by(TILE).find_map(|start| {
                descent_in(steps.tile(grid, start..part.end.min(start + TILE), 0), start, groups)
            });
            if let Some(sample) = found {
                let mut first = lock(&first);
                *first = Some(first.map_or((line, sample), |other| (line, sample).min(other)));
                return;
            }
        }
    });
    *lock(&first)
}

/// Like [`first_descent`], but it looks past a NaN, to the last number of the group.
pub fn descent_in_groups(x: &Operand, panels: usize, groups: Runs) -> Option<(usize, usize)> {
    let (first, _) = first_descent(x, 0..panels, Some(groups))?;
    x.each_line().enumerate().skip(first).find_map(|(line, x)| {
        groups.all.iter().find_map(|run| {
            let mut last = None;
            let descends = |&sample: &usize| {
                checkpoint(16);
                let own = Position::of(x, sample);
                !own.0.is_nan() && last.replace(own).is_some_and(|before| own < before)
            };
            (run.start..=run.end).find(descends).map(|sample| (line, sample))
        })
    })
}

/// The sample after the first step that is negative or NaN, from the panel `first` on. Each of the `groups` starts
/// afresh.
pub fn descent_in(steps: &mut [f64], first: usize, groups: Option<Runs>) -> Option<usize> {
    let is_descent = |step: f64| (step < 0.0) | step.is_nan();
    let has_any =
        |steps: &[f64]| dispatch!(steps.iter().map(|&step| u64::from(is_descent(step))).sum::<u64>() > 0);
    if !has_any(steps) {
        return None;
    }
    if let Some(Runs { all, .. }) = groups {
        let (ends, end) = (all[all.partition_point(|run| run.end < first)..].iter(), first + steps.len());
        ends.take_while(|run| run.end < end).for_each(|run| steps[run.end - first] = 0.0);
    }
    has_any(steps).then(|| steps.iter().position(|&step| is_descent(step)))?.map(|at| first + at + 1)
}
