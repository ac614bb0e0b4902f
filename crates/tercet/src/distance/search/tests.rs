//! Tries to break the filters' margins. Each filter is forced, on every byte level that the CPU has, and must give
//! what refining every pair gives.

use fastrand::Rng;
use ndarray::Array2;

use super::codes::{Codes, MAX_WIDTH};
use super::collector::{Collector, Kept};
use super::filter::{Filter, Kind};
use super::part::{Part, Queries, Selection};
use super::refine::refiner;
use super::request::{Context, Request};
use super::searcher::{Searcher, Source};
use crate::distance::operands::Entry;
use crate::distance::parameters::Parameters;
use crate::runtime::array::bits::BitSet;
use crate::runtime::simd::bytes::ByteLevel;
use crate::{ComputeMode, Distances, ElementType, Metric, View};

type Pairs = Vec<(usize, usize, u64)>;

fn rounds(usual: usize) -> u64 {
    let factor = std::env::var("TERCET_TEST_ROUNDS").map_or(1.0, |text| text.parse().expect("a number"));
    (usual as f64 * factor).ceil() as u64
}

fn kept(collector: &mut Collector, queries: usize) -> Pairs {
    let bits = |distance: f64| if distance.is_nan() { u64::MAX } else { (distance + 0.0).to_bits() };
    let (slots, pairs): (Vec<_>, Vec<_>) = match &mut collector.kept {
        Kept::TopK(best) => (0..queries)
            .flat_map(|slot| best.sorted(slot).map(|pair| (slot, pair)).collect::<Vec<_>>())
            .unzip(),
        Kept::Radius(close) => {
            let mut slots = Vec::new();
            let pairs = close.sorted(|slot, count| slots.extend(std::iter::repeat_n(slot, count))).unwrap();
            (slots, pairs)
        }
    };
    slots.into_iter().zip(pairs).map(|(slot, (index, distance))| (slot, index, bits(distance))).collect()
}

/// One search, with every filter that its metric admits.
struct Case<'a> {
    options: Distances<'a>,
    /// `None` to search y itself.
    x: Option<&'a Array2<f64>>,
    y: &'a Array2<f64>,
    /// Whether x and y are rounded to `f32`.
    are_single: [bool; 2],
    mask: Option<Vec<bool>>,
}

impl Case<'_> {
    fn check(&self, rng: &mut Rng, label: &str) {
        let sides = [self.x.unwrap_or(self.y), self.y];
        let singles = sides.map(|side| side.mapv(|value| value as f32));
        let view =
            |side: usize| if self.are_single[side] { View::from(&singles[side]) } else { sides[side].into() };
        let (x, y) = (view(usize::from(self.x.is_none())).as_matrix(), view(1).as_matrix());
        let result = |elements: &[ElementType]| {
            if elements.iter().all(|element| element.fits_f32()) {
                ElementType::F32
            } else {
                ElementType::F64
            }
        };
        let (parameters, elements) =
            (Parameters::new(&self.options, y.columns()).unwrap(), [x.element(), y.element()]);
        // As in an index, the filters are built with the rows' own kernel.
        let own_kernel = parameters.kernel(result(&elements[1..]), [y.element(); 2], &[y]).unwrap();
        let kernel = &parameters.kernel(result(&elements), elements, &[y]).unwrap();

        let set = self.mask.as_ref().map(|mask| BitSet::of(View::from(mask).as_matrix()).unwrap());
        let (whole, part) = (
            Part::new(y, Default::default()),
            Part::new(y, set.as_ref().map(BitSet::live).unwrap_or_default()),
        );
        let (built_on, width) =
            (if rng.bool() { whole } else { part }, super::embedding::embedded_shape(kernel, y).1);
        let mut filters = vec![("tiles".to_owned(), None)];
        if Kind::Tree.admits(kernel, width) {
            filters.push(("tree".into(), Some(Filter::new(Kind::Tree, &own_kernel, &built_on).unwrap())));
        }
        for (_, level) in ByteLevel::all().into_iter().filter(|_| Kind::Codes.admits(kernel, width)) {
            let codes = Codes::new(&own_kernel, kernel.geometry().unwrap(), &built_on, level).unwrap();
            filters.push((format!("{level:?}"), Some(Filter::Codes(codes))));
        }

        let queries = Queries { rows: x, own: self.x.is_none().then_some(Selection::Range(0..x.rows())) };
        let pairs = (0..x.rows()).flat_map(|row| part.live_rows().map(move |column| Entry { row, column }));
        let pairs: Vec<_> = pairs.filter(|pair| self.x.is_some() || pair.row != pair.column).collect();
        let compare = |radius: Option<f64>, count, largest| {
            let request =
                Request::new(parameters.metric, radius, result(&elements)).unwrap().best(count, largest);
            let context = Context { kernel, mode: ComputeMode::Auto, request };
            let started = || {
                let mut collector = Collector::new(request);
                collector.start(x.rows());
                collector
            };
            let mut plain = started();
            refiner(kernel).refine(x, &part, &pairs, &mut plain);
            let want = kept(&mut plain, x.rows());
            for (name, filter) in
                filters.iter().filter(|(_, filter)| filter.is_none() || !request.is_opposed())
            {
                let mut searcher = Searcher::new(context, started());
                searcher.search(&queries, &Source { part, filter: filter.as_ref(), shared_cycles: 0.0 });
                let got = kept(&mut searcher.collector, x.rows());
                let first = got.iter().zip(&want).find(|(got, want)| got != want);
                assert!(
                    got == want,
                    "{label}: {name}, k = {count}, radius {radius:?}: {} for {} pairs, {first:?}",
                    got.len(),
                    want.len()
                );
            }
            want
        };
        let largest = (parameters.metric == Metric::Dot).then(|| rng.bool());
        compare(None, 1, largest);
        let best = compare(None, [2, 5, 17, 70][rng.usize(..4)], None);
        // A radius that is a pair's own distance leaves no room at all.
        let distances: Vec<_> =
            best.iter().map(|pair| f64::from_bits(pair.2)).filter(|distance| !distance.is_nan()).collect();
        for count in [0, 0, 3] {
            if let Some(&radius) = rng.choice(&distances) {
                compare(Some(radius), count, largest.filter(|_| count > 0));
            }
        }
    }
}

fn normal(rng: &mut Rng) -> f64 {
    (0..4).map(|_| rng.f64() - 0.5).sum::<f64>() * 1.7
}

const KINDS: usize = 11;

fn rows(rng: &mut Rng, kind: usize, len: usize, width: usize) -> Array2<f64> {
    let mut rows = Array2::from_shape_simple_fn((len, width), || normal(rng));
    let (unit, first) =
        (10f64.powi([-300, -160, -42, -30, -20, 15, 19, 37, 150, 307][rng.usize(..10)]), rows.clone());
    for mut row in rows.rows_mut() {
        let (twin, draw) = (first.row(rng.usize(..len.min(12))), rng.f64());
        match kind {
            0 => {}
            1 => row += 1e4,
            // Near ties, real ties, and copies.
            2 => row.zip_mut_with(&twin, |own, twin| *own = twin + *own * 10f64.powf(-8.0 * draw)),
            3 => row.mapv_inplace(f64::round),
            4 if draw < 0.7 => row.assign(&twin),
            5 => row *= unit,
            6 => row *= 10f64.powf(60.0 * draw - 30.0),
            7 if draw < 0.2 => {
                row[rng.usize(..width)] =
                    [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, 3e38, 1e308][rng.usize(..5)]
            }
            8 if draw < 0.98 => row.fill([f64::NAN, f64::INFINITY, 0.0][rng.usize(..3)]),
            9 => row[0] *= 30.0,
            10 => row.mapv_inplace(|value| value / (normal(rng) + 1e-3)),
            _ => {}
        }
    }
    rows
}

#[test]
fn filters_agree_with_refining_every_pair() {
    for seed in 0..rounds(600) {
        let mut rng = Rng::with_seed(seed);
        let (choice, kind) = (rng.usize(..14), rng.usize(..KINDS));
        let width = if choice == 0 { 2 } else { [1, 2, 3, 5, 9, 16, 21, 70][rng.usize(..8)] };
        let (queries, len) =
            ([1, 2, 7, 20, 40, 75][rng.usize(..6)], rng.usize(1..if seed % 8 == 0 { 2500 } else { 300 }));
        let both = rows(&mut rng, kind, queries + len, width);
        let (x, y) = (
            both.slice(ndarray::s![..queries, ..]).to_owned(),
            both.slice(ndarray::s![queries.., ..]).to_owned(),
        );
        let weights: Vec<_> = (0..width).map(|_| [0.0, 1e-3, 1.0, 2.5][rng.usize(..4)]).collect();
        let sides: Vec<_> = (0..width).map(|_| [0.7, 3.0, 1e4, f64::INFINITY][rng.usize(..4)]).collect();
        let named = [
            Metric::Haversine,
            Metric::Cosine,
            Metric::Correlation,
            Metric::Spearman,
            Metric::Dot,
            Metric::Dot,
            Metric::Sqeuclidean,
        ];
        let mut options = match named.get(choice) {
            Some(&metric) => Distances::new().metric(metric),
            None => {
                Distances::new().p([2.0, 2.0, 2.0, 1.0, f64::INFINITY, 0.5, 1.7, 3.0, 12.0][rng.usize(..9)])
            }
        };
        if choice >= 6 && rng.usize(..3) == 0 {
            options = options.boxsize(&sides);
        }
        if (choice >= 6 || choice == 1) && rng.usize(..3) == 0 {
            options = options.weights(&weights);
        }
        let mask = (rng.usize(..3) == 0).then(|| (0..len).map(|row| row == 0 || rng.f64() < 0.4).collect());
        let are_single = [[true; 2], [true; 2], [false; 2], [false, true], [true, false]][rng.usize(..5)];
        let x = Some(&x).filter(|_| len > 120 || rng.bool());
        Case { options, x, y: &y, are_single, mask }.check(&mut rng, &format!("seed {seed}, kind {kind}"));
    }
}

/// Consecutive queries lie close together, so that they share a walk, and on a lattice many rows are just at the radius.
#[test]
fn margins_hold_for_queries_that_share_a_walk() {
    for seed in 0..rounds(200) {
        let mut rng = Rng::with_seed(seed);
        let (width, unit) = (rng.usize(1..5), [1.0, 0.1, 1e-20, 1e17][rng.usize(..4)]);
        let (side, noise) = ([600, 30, 10, 6][width - 1], [0.0, 1e-7, 0.3][rng.usize(..3)]);
        let offset = [0.0, 1e3][rng.usize(..2)];
        let y = Array2::from_shape_fn((usize::pow(side, width as u32), width), |(row, axis)| {
            ((row / side.pow(axis as u32) % side) as f64 + offset + noise * rng.f64()) * unit
        });
        let (start, spread) = (y.row(rng.usize(..2) * rng.usize(..y.nrows())), [1, 2, 3][rng.usize(..3)]);
        let x = Array2::from_shape_fn((24, width), |(_, axis)| {
            start[axis] + f64::from(rng.i32(0..=spread)) * unit / 2.0
        });
        let sides: Vec<_> =
            (0..width).map(|_| [side as f64 * unit, f64::INFINITY][rng.usize(..4) / 3]).collect();
        let weights: Vec<_> = (0..width).map(|_| [0.5, 1.0, 4.0][rng.usize(..3)]).collect();
        let mut options = Distances::new();
        if rng.bool() {
            options = options.boxsize(&sides);
        }
        if rng.usize(..3) == 0 {
            options = options.weights(&weights);
        }
        let mask = (rng.usize(..3) == 0).then(|| (0..y.nrows()).map(|row| row == 0 || rng.bool()).collect());
        let are_single = [[true; 2], [false; 2], [false, true]][rng.usize(..3)];
        Case { options, x: Some(&x), y: &y, are_single, mask }.check(&mut rng, &format!("seed {seed}"));
    }
}

/// Each coordinate but the first lies almost halfway between two codes, all on the same side, so that the rounding
/// errors are as long as can be and point along the differences. Most rows are zero, and so is their centre.
#[test]
fn margins_hold_where_rounding_errors_line_up() {
    for seed in 0..rounds(64) {
        let mut rng = Rng::with_seed(seed);
        let is_widest = seed % 16 < 2;
        let (width, metric) = (
            if is_widest { MAX_WIDTH } else { rng.usize(30..300) },
            [Metric::Euclidean, Metric::Dot][seed as usize % 2],
        );
        let mut lined_up = |codes: std::ops::Range<i32>, max_code: f64, is_whole: bool| {
            let offset = if is_whole {
                0.0
            } else {
                (0.499 - 0.004 * rng.f64()) * if rng.bool() { 1.0 } else { -1.0 }
            };
            let value = (f64::from(rng.i32(codes)) + offset) * 127.0 / max_code;
            ndarray::Array1::from_shape_fn(width, |column| if column == 0 { 127.0 } else { value })
        };
        let (mut x, mut y) = (
            Array2::zeros((if seed % 3 == 0 || is_widest { 1 } else { 5 }, width)),
            Array2::zeros((108, width)),
        );
        // Sums in 16 bits take only the smaller codes as they are, and the larger would overflow them.
        let (max_code, codes, query_codes) =
            if seed / 2 % 2 == 0 { (127.0, 110..112, 118..121) } else { (63.0, 10..12, 27..30) };
        x.rows_mut()
            .into_iter()
            .for_each(|mut row| row.assign(&lined_up(query_codes.clone(), 127.0, seed % 5 < 2)));
        // The sample takes every fourth row.
        (1..108).step_by(8).for_each(|row| y.row_mut(row).assign(&lined_up(codes.clone(), max_code, false)));
        let case = Case {
            options: Distances::new().metric(metric),
            x: Some(&x),
            y: &y,
            are_single: [seed % 7 > 1; 2],
            mask: None,
        };
        case.check(&mut rng, &format!("seed {seed}"));
    }
}
