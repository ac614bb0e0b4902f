//! Checks x and the edges, and finds each bin's run of panels.

use std::ops::Range;

use super::order::first_descent;
use super::run::{Position, Run, Runs};
use crate::integrate::operand::Operand;
use crate::runtime::array::{buffer, matrix::Matrix};
use crate::runtime::exec::threads::share;
use crate::{Error, Result, View};

/// Gives the number of bins.
pub fn check_shapes(x: &View, edges: &View) -> Result<usize> {
    for (argument, view) in [("x", x), ("edges", edges)] {
        view.require_real(argument)?;
        if view.ndim() != 1 {
            return Err(Error::value(argument, format!("must have 1 dimension, not shape {:?}", view.shape)));
        }
    }
    edges.shape[0].checked_sub(1).ok_or_else(|| Error::value("edges", "must have at least one value"))
}

/// The shapes have been checked. Unless it `checks_all` of x, the runs' own panels are left to the caller.
pub fn find_runs(points: &View, edges: &View, checks_all: bool) -> Result<Vec<Run>> {
    const TASK: usize = 4096;
    require_order(edges, "edges", |edge| !edge.is_nan(), "a number")?;
    let (x, edges, mut runs) = (points.as_matrix(), edges.as_matrix(), Vec::<Run>::new());
    buffer::resize(&mut runs, edges.columns() - 1)?;
    let (panels, cycles) = (x.columns().saturating_sub(1), 100.0 * runs.len() as f64);
    share(runs.chunks_mut(TASK).enumerate(), cycles, |tasks| {
        for (task, runs) in tasks {
            let (mut low, mut below) = (Position::of(edges, task * TASK), 0);
            for (slot, run) in (task * TASK..).zip(runs) {
                let (high, up_to) =
                    (Position::of(edges, slot + 1), count_from(x, below, |point| point <= low));
                below = count_from(x, below, |point| point < high);
                let start = up_to.saturating_sub(1);
                let end = below.clamp(start, panels);
                let is_cut = if start < end {
                    [Position::of(x, start) < low, high < Position::of(x, end)]
                } else {
                    [false; 2]
                };
                (*run, low) = (Run { start, end, is_cut, slot }, high);
            }
        }
    });
    let (own, is_sorted) = (
        Runs { all: &runs, edges: None }.panels(),
        runs.is_sorted_by(|a, b| a.start <= b.start && a.end <= b.end),
    );
    let is_suspect = |(end, others): (usize, Range<usize>)| {
        !x.get(0, end).is_finite() || first_descent(&Operand::along(points, 0), others, None).is_some()
    };
    if checks_all || !is_sorted || [(0, 0..own.start), (panels, own.end..panels)].into_iter().any(is_suspect)
    {
        require_order(points, "x", f64::is_finite, "finite")?;
    }
    if !is_sorted {
        return Err(Error::value("x", "or edges changed while they were being read"));
    }
    Ok(runs)
}

/// How many points are `is_before`, given that the first `known` are. The nearer the answer is, the less it costs.
#[inline(always)]
fn count_from(x: Matrix, mut known: usize, is_before: impl Fn(Position) -> bool) -> usize {
    let (holds, mut step) = (|count: usize| count <= x.columns() && is_before(Position::of(x, count - 1)), 1);
    while holds(known + step) {
        (known, step) = (known + step, 2 * step);
    }
    while step > 1 {
        step /= 2;
        known += if holds(known + step) { step } else { 0 };
    }
    known
}

fn require_order(view: &View, argument: &'static str, is_valid: fn(f64) -> bool, valid: &str) -> Result<()> {
    let (line, mut first) = (view.as_matrix(), 0);
    let Some(mut last) = line.columns().checked_sub(1) else { return Ok(()) };
    let refusal = |index: usize| {
        let value = line.get(0, index);
        let problem = if is_valid(value) {
            format!("descends at index {index}; sort it first")
        } else {
            format!("has {value} at index {index}; each value must be {valid}")
        };
        Err(Error::value(argument, problem))
    };
    if let Some(index) = [0, last].into_iter().find(|&index| !is_valid(line.get(0, index))) {
        return refusal(index);
    }
    // Equal infinities have no step between them.
    while first < last
        && line.get(0, first) == f64::NEG_INFINITY
        && line.get(0, first + 1) == f64::NEG_INFINITY
    {
        first += 1;
    }
    while first < last && line.get(0, last) == f64::INFINITY && line.get(0, last - 1) == f64::INFINITY {
        last -= 1;
    }
    first_descent(&Operand::along(view, 0), first..last, None).map_or(Ok(()), |(_, index)| refusal(index))
}
