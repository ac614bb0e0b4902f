//! Searches for the worst error: each step edits the data, and keeps the edit if the error grew.
//!
//! With `--nocapture`, prints the greatest share of each bound that was reached.

use std::any::type_name;
use std::cell::Cell;

use fastrand::Rng;
use ndarray::{Array1, Array2, ArrayViewMut1, Axis, s};
use tercet::{ComputeMode, Metric, Missing};

use crate::data::*;
use crate::{metrics, rules, trapezoid};

const STEPS: usize = 150;

/// `share` checks the bound.
fn climb<C: Clone>(
    rng: &mut Rng,
    mut case: C,
    edit: impl Fn(&mut Rng, &mut C),
    share: impl Fn(&C) -> f64,
) -> f64 {
    let mut worst = share(&case);
    for _ in 0..STEPS {
        let mut next = case.clone();
        edit(rng, &mut next);
        let reached = share(&next);
        if reached >= worst {
            (case, worst) = (next, reached);
        }
    }
    worst
}

/// Runs of equal values make rounding errors line up, most of all after a large one.
fn edit_run<T: Precision>(rng: &mut Rng, mut values: ArrayViewMut1<T>, model: &Array1<T>, most: f64) {
    let len = values.len();
    let start = if rng.bool() { rng.usize(..len) } else { rng.usize(..len.min(20)) };
    let (end, step) = (pick(rng, &[start + 1, len, len]), pick(rng, &[1, 1, 2, 16]));
    let factor = f64::powf(2.0, pick(rng, &[1e-6, 1e-3, 1.0, 30.0]) * (rng.f64() - 0.5));
    let (kind, first) = (rng.u8(..3), values[start].into());
    values.slice_mut(s![start..end;step]).zip_mut_with(&model.slice(s![start..end;step]), |value, &model| {
        *value = T::of((factor * [first, (*value).into(), model.into()][kind as usize]).clamp(-most, most));
    });
}

fn search<T: Precision>(name: &str, count: u64, run: impl Fn(&mut Rng) -> f64) {
    let worst = Cell::new(0.0);
    cases(count, |rng| worst.set(run(rng).max(worst.get())));
    println!("{name}, {}: {:.2} of the bound", type_name::<T>(), worst.get());
}

fn search_metric<T: Precision>(name: &str) {
    search::<T>(name, 2, |rng| {
        let (rows, width) = (pick(rng, &[1, 9, 33]), edge(rng, if name == "spearman" { 64 } else { 1024 }));
        let case = metrics::Case::<T>::new(rng, name, rows, rows, width);
        let mode = pick(rng, &[ComputeMode::Differences, ComputeMode::Products]);
        // The oracle's own sums must not overflow, and haversine's latitudes must lie between the poles.
        let most = if case.metric == Metric::Haversine { 1.5 } else { T::LARGEST.powf(0.9) };
        let edit = |rng: &mut Rng, case: &mut metrics::Case<T>| {
            let (own, other) = if rng.bool() { (&mut case.x, &case.y) } else { (&mut case.y, &case.x) };
            edit_run(rng, own.row_mut(0), &other.row(0).to_owned(), most);
        };
        climb(rng, case, edit, |case| {
            let got = case.options().compute_mode(mode).cdist::<T>(&case.x, &case.y).unwrap();
            case.assert_close(got[[0, 0]], 0, 0)
        })
    });
}

#[test]
fn no_search_breaks_a_metric() {
    for name in metrics::NAMES.split_whitespace() {
        search_metric::<f32>(name);
        search_metric::<f64>(name);
    }
}

fn search_rule<T: Precision>(is_simpson: bool) {
    search::<T>(if is_simpson { "simpson" } else { "trapezoid" }, 4, |rng| {
        let (samples, lines, axis) = (edge(rng, 4096) + 2, pick(rng, &[1, 1, 9]), rng.usize(..2));
        let shape = if axis == 0 { (samples, lines) } else { (lines, samples) };
        let y = Array2::from_elem(shape, T::of(rng.f64())).into_dyn();
        let x = rng.bool().then(|| Array1::from_shape_fn(samples, |at| T::of(3.0 * at as f64)).into_dyn());
        let (case, ones) =
            (trapezoid::Case { y, x, dx: rng.f64(), axis }, Array1::from_elem(samples, T::of(1.0)));
        let edit = |rng: &mut Rng, case: &mut trapezoid::Case<T>| {
            edit_run(rng, case.y.lanes_mut(Axis(axis)).into_iter().next().unwrap(), &ones, 1e30);
        };
        climb(rng, case, edit, |case| rules::assert_close(case, is_simpson, Missing::Propagate, None))
    });
}

#[test]
fn no_search_breaks_a_rule() {
    for is_simpson in [false, true] {
        search_rule::<f32>(is_simpson);
        search_rule::<f64>(is_simpson);
    }
}
