//! Bins, groups, and the curves and gaps that they share with the trapezoidal rules.

use fastrand::Rng;
use ndarray::{Array1, Array2, ArrayD, Axis};
use tercet::{Groups, Integral, Interpolation, Missing, Variable};

use crate::data::*;

const EMPTY: f64 = -77.0;

struct Case {
    /// A line in each row.
    y: Array2<f64>,
    x: Vec<f64>,
    mask: Option<Array2<bool>>,
    missing: Missing,
    curve: Interpolation,
    max_gap: f64,
}

/// An area, the linear integral of `|y|` over the panels that it touches, and each sample's weight in it.
#[derive(Default)]
struct Want {
    area: Exact,
    size: f64,
    weights: Vec<(usize, f64)>,
    has_panel: bool,
}

impl Case {
    fn new(rng: &mut Rng) -> Self {
        let samples = edge(rng, 70_000);
        let (lines, gaps) =
            (edge(rng, (20_000 / samples).clamp(2, 64)), pick(rng, &[0.0, 0.001, 0.3, 0.999]));
        let (mut is_lost, scale) = (false, pick(rng, &[1.0, 1e-20, 1e20]));
        let mut lose = |rng: &mut Rng| {
            is_lost = if rng.u8(..3) == 0 { is_lost } else { rng.f64() < gaps };
            is_lost
        };
        let sample =
            |_| if lose(rng) { f64::NAN } else { f64::from(((rng.f64() - 0.2).powi(5) * scale) as f32) };
        let y = Array2::from_shape_fn((lines, samples), sample);
        let mask = (rng.u8(..4) == 0).then(|| Array2::from_shape_fn((lines, samples), |_| lose(rng)));
        let step =
            |at: &mut f64, _| Some(std::mem::replace(at, *at + pick(rng, &[1.0, 2.0, 3.0, 8.0, 40.0])));
        let x = (0..samples).scan(-50.0, step).collect();
        let missing = pick(rng, &[Missing::Propagate, Missing::Drop, Missing::Bridge, Missing::Bridge]);
        let curves =
            [Interpolation::Linear, Interpolation::Previous, Interpolation::Next, Interpolation::LogDown];
        Self {
            y,
            x,
            mask,
            missing,
            curve: pick(rng, &curves),
            max_gap: pick(rng, &[f64::INFINITY, f64::INFINITY, 8.0, 40.0]),
        }
    }

    fn with_options<'a>(&self, integral: Integral<'a>, mask: &'a Option<ArrayD<bool>>) -> Integral<'a> {
        let integral = integral.missing(self.missing).interpolation(self.curve).max_gap(self.max_gap);
        mask.iter().fold(integral, Integral::mask)
    }

    /// The panels and bridges among these samples that aren't dropped.
    fn spans(&self, line: usize, samples: &[usize]) -> Vec<[usize; 2]> {
        let is_present = |at: &usize| {
            !self.mask.as_ref().is_some_and(|mask| mask[[line, *at]])
                && (self.missing == Missing::Propagate || !self.y[[line, *at]].is_nan())
        };
        let kept: Vec<usize> =
            samples.iter().copied().filter(|at| self.missing != Missing::Bridge || is_present(at)).collect();
        let counts = |&[a, b]: &[usize; 2]| {
            is_present(&a)
                && is_present(&b)
                && (self.missing == Missing::Propagate || self.x[b] - self.x[a] <= self.max_gap)
        };
        kept.windows(2).map(|pair| [pair[0], pair[1]]).filter(counts).collect()
    }

    fn want(&self, line: usize, spans: &[[usize; 2]], low: f64, high: f64) -> Want {
        let (mut want, first) = (Want::default(), spans.partition_point(|&[_, b]| self.x[b] <= low));
        for &[a, b] in spans[first..].iter().take_while(|&&[a, _]| self.x[a] < high && low < high) {
            let (left, right, whole) = (self.y[[line, a]], self.y[[line, b]], self.x[b] - self.x[a]);
            let (start, end) = (low.max(self.x[a]) - self.x[a], high.min(self.x[b]) - self.x[a]);
            let share = match self.curve {
                Interpolation::Previous => 0.0,
                Interpolation::Next => 1.0,
                _ => (start + end) / 2.0 / whole,
            };
            let weights = [(end - start) * (1.0 - share), (end - start) * share];
            let mut area = weights[0] * left + weights[1] * right;
            if self.curve == Interpolation::LogDown && left > right && right > 0.0 {
                let rate = ((left - right) / right).ln_1p() / whole;
                area = left * (-rate * start).exp() * -(-rate * (end - start)).exp_m1() / rate;
            }
            let is_wide = whole > self.max_gap;
            want.area = want.area.add(if is_wide { f64::NAN } else { area });
            want.weights.extend([(a, weights[0]), (b, weights[1])].into_iter().filter(|_| !is_wide));
            (want.size, want.has_panel) = (want.size + whole * (left.abs() + right.abs()) / 2.0, true);
        }
        want
    }

    /// `got` has a line in each row, and `gradient` is that of its values times their numbers.
    fn check<T: Precision>(
        &self,
        got: ArrayD<T>,
        gradient: tercet::Result<ArrayD<f64>>,
        wants: impl Fn(usize) -> Vec<Want>,
    ) {
        assert_eq!(gradient.is_err(), self.curve == Interpolation::LogDown);
        for (line, got) in got.axis_iter(Axis(0)).enumerate() {
            let (wants, mut weights) = (wants(line), vec![0.0; self.x.len()]);
            assert_eq!(got.len(), wants.len());
            for (number, (&got, want)) in got.iter().zip(wants).enumerate() {
                let area = if want.has_panel { want.area.value() } else { EMPTY };
                assert!(
                    is_close(got, area, T::AREA_TOLERANCE * want.size),
                    "line {line}, {number}: {got:?} for {area}"
                );
                want.weights
                    .iter()
                    .for_each(|&(sample, weight)| weights[sample] += weight * (number + 1) as f64);
            }
            for (sample, want) in weights.into_iter().enumerate() {
                let got = gradient.as_ref().map_or(want, |gradient| gradient[[line, sample]]);
                assert!((got - want).abs() <= 1e-12 * want, "line {line}, sample {sample}: {got} for {want}");
            }
        }
    }
}

fn numbered(lines: usize, count: usize) -> Array2<f64> {
    Array2::from_shape_fn((lines, count), |(_, number)| (number + 1) as f64)
}

fn check_whole<T: Precision>(rng: &mut Rng) {
    let case = Case::new(rng);
    let (y, mask) = (relaid(rng, &case.y.mapv(T::of)), case.mask.as_ref().map(|mask| relaid(rng, mask)));
    let (integral, all) =
        (case.with_options(Integral::of(&y).x(&case.x), &mask), Vec::from_iter(0..case.x.len()));
    let (lines, running) = (case.y.nrows(), integral.cumulative_trapezoid::<T>().unwrap());
    let whole = |line| case.want(line, &case.spans(line, &all), f64::NEG_INFINITY, f64::INFINITY);
    let gradient = integral.trapezoid_backward(Variable::Y, &Array1::from_elem(lines, 1.0));
    case.check(integral.empty(EMPTY).trapezoid::<T>().unwrap().insert_axis(Axis(1)), gradient, |line| {
        vec![whole(line)]
    });
    for (line, last) in
        running.rows().into_iter().enumerate().filter_map(|(line, row)| Some((line, *row.last()?)))
    {
        assert!(is_close(last, whole(line).area.value(), T::AREA_TOLERANCE * whole(line).size));
    }
}

fn check_bins<T: Precision>(rng: &mut Rng) {
    let case = Case::new(rng);
    let (y, mask) = (relaid(rng, &case.y.mapv(T::of)), case.mask.as_ref().map(|mask| relaid(rng, mask)));
    let (reach, count) = (case.x[case.x.len() - 1] + 70.0, edge(rng, 16_384 / case.y.nrows()));
    let mut edges: Vec<f64> = (0..count).map(|_| (rng.f64() * reach * 2.0).round() / 2.0 - 60.0).collect();
    edges.extend([f64::NEG_INFINITY, f64::INFINITY, f64::INFINITY].into_iter().filter(|_| rng.u8(..4) == 0));
    edges.sort_by(f64::total_cmp);
    let whole: Vec<i64> = case.x.iter().map(|&x| x as i64).collect();
    let integral = if rng.bool() { Integral::of(&y).x(&case.x) } else { Integral::of(&y).x(&whole) };
    let (integral, all) = (case.with_options(integral, &mask).empty(EMPTY), Vec::from_iter(0..case.x.len()));
    let gradient = integral.binned_trapezoid_backward(&edges, &numbered(case.y.nrows(), edges.len() - 1));
    case.check(integral.binned_trapezoid::<T>(&edges).unwrap(), gradient, |line| {
        let spans = case.spans(line, &all);
        edges.windows(2).map(|bin| case.want(line, &spans, bin[0], bin[1])).collect()
    });
}

fn check_groups<T: Precision>(rng: &mut Rng) {
    let mut case = Case::new(rng);
    let (count, spread) = (edge(rng, 4096) as i64, pick(rng, &[1, -1, 1 << 40]));
    let mut labels: Vec<i64> = case.x.iter().map(|_| rng.i64(0..count) - 3).collect();
    if rng.bool() {
        // Each group is together, and starts its x afresh.
        labels.sort_unstable();
        let firsts = labels.iter().map(|&label| case.x[labels.partition_point(|&other| other < label)]);
        case.x = case.x.iter().zip(firsts).map(|(x, first)| x - first).collect();
    }
    labels.iter_mut().for_each(|label| *label *= spread);
    let (y, mask) = (relaid(rng, &case.y.mapv(T::of)), case.mask.as_ref().map(|mask| relaid(rng, mask)));
    let (groups, each_x) =
        (Groups::new(&labels).unwrap(), Array2::from_shape_fn(case.y.dim(), |(_, at)| case.x[at]));
    let integral = if rng.bool() { Integral::of(&y).x(&case.x) } else { Integral::of(&y).x(&each_x) };
    let integral = case.with_options(integral, &mask).empty(EMPTY);
    let mut members = std::collections::BTreeMap::<i64, Vec<usize>>::new();
    labels.iter().enumerate().for_each(|(row, &label)| members.entry(label).or_default().push(row));
    assert!(groups.labels().iter().eq(members.keys()));
    let gradient = integral.grouped_trapezoid_backward(&groups, &numbered(case.y.nrows(), members.len()));
    case.check(integral.grouped_trapezoid::<T>(&groups).unwrap(), gradient, |line| {
        members
            .values()
            .map(|rows| case.want(line, &case.spans(line, rows), f64::NEG_INFINITY, f64::INFINITY))
            .collect()
    });
}

#[test]
fn curves_and_wide_gaps_keep_the_bound() {
    cases(100, check_whole::<f32>);
    cases(200, check_whole::<f64>);
}

#[test]
fn bins_keep_the_bound_of_the_panels_that_they_touch() {
    cases(100, check_bins::<f32>);
    cases(300, check_bins::<f64>);
}

#[test]
fn groups_keep_the_bound_together_or_scattered() {
    cases(100, check_groups::<f32>);
    cases(300, check_groups::<f64>);
}

#[test]
fn threads_change_no_bit() {
    let mut rng = Rng::with_seed(1);
    let y: Vec<f64> =
        (0..400_000).map(|at| if (100_000..300_000).contains(&at) { f64::NAN } else { rng.f64() }).collect();
    let (x, labels) = (Vec::from_iter(0..400_000), Vec::from_iter(y.iter().map(|_| rng.u8(..3))));
    let integral = Integral::of(&y).x(&x).missing(Missing::Bridge);
    assert_same_on_any_threads(|| {
        let bins = integral.binned_trapezoid::<f64>(&[0.5, 150_000.5, 200_000.0, 399_000.5]).unwrap();
        (bins, integral.grouped_trapezoid::<f64>(&Groups::new(&labels).unwrap()).unwrap())
    });
}
