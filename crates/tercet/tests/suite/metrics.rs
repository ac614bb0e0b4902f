use fastrand::Rng;
use ndarray::{Array1, Array2, ArrayD, Axis, array};
use tercet::{ComputeMode, Distances, Metric};

use crate::cdist::true_norm;
use crate::data::*;

pub const NAMES: &str = "minkowski euclidean sqeuclidean cityblock chebyshev seuclidean mahalanobis canberra \
    braycurtis hamming nan_euclidean cosine correlation spearman jensenshannon haversine jaccard dice \
    rogerstanimoto russellrao sokalsneath yule sokalmichener kulsinski kulczynski1";

/// A metric with parameters, and rows that suit it.
#[derive(Clone)]
pub struct Case<T> {
    pub metric: Metric,
    p: f64,
    /// `w`, or the inverse of `V`, or the diagonal of `VI`.
    weights: Option<Array1<f64>>,
    given: Option<ArrayD<f64>>,
    pub x: Array2<T>,
    pub y: Array2<T>,
}

impl<T: Precision> Case<T> {
    pub fn new(rng: &mut Rng, name: &str, rows: usize, columns: usize, width: usize) -> Self {
        use Metric::*;
        let metric = name.parse().unwrap();
        let width = if metric == Haversine {
            2
        } else if metric == Mahalanobis {
            width.min(40)
        } else {
            width
        };
        let mut both = hard_rows::<T>(rng, rows + columns, width);
        match metric {
            Jensenshannon => both.mapv_inplace(|value| T::of(value.into().abs())),
            Haversine => both.mapv_inplace(|value| T::of(value.into() * 3.0 % 1.5)),
            NanEuclidean => both.mapv_inplace(|value| if rng.u8(..5) == 0 { T::of(f64::NAN) } else { value }),
            Hamming | Jaccard | Dice | Rogerstanimoto | Russellrao | Sokalsneath | Yule | Sokalmichener
            | Kulsinski | Kulczynski1 => {
                both.mapv_inplace(|value| if rng.bool() { T::of(0.0) } else { value });
            }
            _ => {}
        }
        let is_scaled = matches!(metric, Seuclidean | Mahalanobis);
        let has_weights =
            is_scaled || rng.bool() && !matches!(metric, NanEuclidean | Spearman | Jensenshannon | Haversine);
        let (spread, zeros) = (pick(rng, &[1.0, 1e3, 1e30]), if is_scaled { 0 } else { rng.u8(..3) });
        let mut weight =
            || if rng.u8(..8) < zeros { 0.0 } else { (0.5 + rng.f64()) * f64::powf(spread, rng.f64() - 0.5) };
        let weights = has_weights.then(|| Array1::from_shape_simple_fn(width, &mut weight));
        let given = weights.as_ref().map(|weights| match metric {
            Seuclidean => weights.mapv(f64::recip).into_dyn(),
            Mahalanobis => Array2::from_diag(weights).into_dyn(),
            _ => weights.clone().into_dyn(),
        });
        let p =
            if metric == Minkowski { pick(rng, &[0.0, 0.5, 1.5, 3.0, 4.0, 7.0, 20.0, 2000.0]) } else { 2.0 };
        let (x, y) = both.view().split_at(Axis(0), rows);
        Self { metric, p, weights, given, x: x.to_owned(), y: y.to_owned() }
    }

    pub fn options(&self) -> Distances<'_> {
        let with = match self.metric {
            Metric::Seuclidean => Distances::variances,
            Metric::Mahalanobis => Distances::inverse_covariance,
            _ => Distances::weights,
        };
        self.given.iter().fold(Distances::new().metric(self.metric).p(self.p), with)
    }

    fn bound(&self, want: f64) -> f64 {
        let tol = T::DISTANCE_TOLERANCE;
        match self.metric {
            Metric::Cosine | Metric::Correlation | Metric::Spearman => tol * want.sqrt() + tol * tol,
            Metric::Jensenshannon | Metric::Haversine => tol,
            _ => tol * want / if self.p > 0.0 { self.p.min(1.0) } else { 1.0 },
        }
    }

    fn oracle(&self, row: usize, column: usize) -> f64 {
        use Metric::*;
        let [x, y] = [self.x.row(row), self.y.row(column)].map(|row| row.mapv(Into::<f64>::into).to_vec());
        let w = self.weights.as_ref().map_or(vec![1.0; x.len()], |weights| weights.to_vec());
        let sum = |term: &dyn Fn(f64, f64) -> f64| exact_sum((0..x.len()).map(|k| w[k] * term(x[k], y[k])));
        let norm = |p: f64| {
            let gap = |k: usize| match (x[k] - y[k]).abs() {
                gap if w[k] == 0.0 && !gap.is_nan() => 0.0,
                gap => gap,
            };
            // Weighing subnormal gaps would round each of them.
            let scale = scale_of((0..x.len()).map(gap)).max(1.0);
            let weighed = |k: usize| gap(k) * scale * w[k].powf(p.recip());
            true_norm(&(0..x.len()).map(weighed).collect::<Vec<_>>(), p) / scale
        };
        let count = |in_x, in_y| sum(&|x, y| f64::from((x != 0.0) == in_x && (y != 0.0) == in_y));
        let (a, b, c, d) = (count(true, true), count(true, false), count(false, true), count(false, false));
        let (r, n) = (b + c, a + b + c + d);
        match self.metric {
            Minkowski if self.p == 0.0 => {
                sum(&|x, y| if (x - y).is_nan() { f64::NAN } else { f64::from(x != y) })
            }
            Minkowski | Euclidean | Seuclidean | Mahalanobis => norm(self.p),
            Sqeuclidean => norm(2.0).powi(2),
            Cityblock => norm(1.0),
            Chebyshev => norm(f64::INFINITY),
            Canberra => {
                sum(&|x, y| if x == 0.0 && y == 0.0 { 0.0 } else { (x - y).abs() / (x.abs() + y.abs()) })
            }
            Braycurtis => {
                let scale =
                    scale_of(x.iter().chain(&y).zip(w.iter().cycle()).map(|(v, &w)| v * f64::from(w > 0.0)))
                        .sqrt();
                let scale = 2f64.powf(scale.log2().round());
                sum(&|x, y| (x - y).abs() * scale) / sum(&|x, y| (x + y).abs() * scale)
            }
            Hamming => sum(&|x, y| f64::from(x != y)) / n,
            NanEuclidean => {
                let present = x.iter().zip(&y).filter(|(x, y)| !x.is_nan() && !y.is_nan());
                let gaps: Vec<_> = present.map(|(x, y)| (x - y).abs()).collect();
                let scale = scale_of(gaps.iter().copied()).max(1.0);
                let scaled: Vec<_> = gaps.iter().map(|gap| gap * scale).collect();
                true_norm(&scaled, 2.0) * (n / gaps.len() as f64).sqrt() / scale
            }
            Cosine | Correlation | Spearman => {
                let [u, v] = [&x, &y].map(|row| unit(self.metric, row, &w));
                exact_sum(u.iter().zip(v).map(|(u, v)| (u - v).powi(2))) / 2.0
            }
            Jensenshannon => {
                let [p, q] = [&x, &y].map(|row| {
                    let scale = scale_of(row.iter().copied());
                    let total = exact_sum(row.iter().map(|value| value * scale));
                    row.iter().map(|value| value * scale / total).collect::<Vec<_>>()
                });
                let term = |(p, q): (&f64, f64)| match (p - q).abs() / (p + q) {
                    _ if p + q == 0.0 => 0.0,
                    t if t < 0.5 => (p + q) * ((-t * t).ln_1p() + 2.0 * t * t.atanh()),
                    t => (p + q) * ((1.0 + t) * t.ln_1p() + (1.0 - t) * (1.0 - t).max(1e-300).ln()),
                };
                (exact_sum(p.iter().zip(q).map(term)) / 4.0).sqrt()
            }
            Haversine => {
                let ((sine, cosine), both) = (((x[1] - y[1]) / 2.0).sin_cos(), x[0].cos() * y[0].cos());
                let near = ((x[0] - y[0]) / 2.0).sin().powi(2) + both * sine * sine;
                // This is `1 - near`, which would cancel close to the antipode.
                let far = ((x[0] + y[0]) / 2.0).sin().powi(2) + both * cosine * cosine;
                2.0 * near.sqrt().atan2(far.sqrt())
            }
            Jaccard | Yule if r == 0.0 || self.metric == Yule && b * c == 0.0 => 0.0,
            Jaccard => r / (a + r),
            Dice => r / (2.0 * a + r),
            Rogerstanimoto | Sokalmichener => 2.0 * r / (n + r),
            Russellrao => (r + d) / n,
            Sokalsneath => 2.0 * r / (a + 2.0 * r),
            Yule => 2.0 * b * c / (a * d + b * c),
            Kulsinski => (2.0 * r + d) / (r + n),
            Kulczynski1 => a / r,
            _ => unreachable!("{} has no oracle", self.metric),
        }
    }

    /// Returns the error's share of its bound.
    pub fn assert_close(&self, got: T, row: usize, column: usize) -> f64 {
        let want = self.oracle(row, column);
        // Infinite coordinates of a whitened row meet with opposite signs, or with zeros.
        let is_undefined = self.metric == Metric::Mahalanobis && !want.is_finite() && !got.into().is_finite();
        let (p, shape, is_weighted) = (self.p, (self.x.dim(), self.y.nrows()), self.given.is_some());
        assert!(
            is_undefined || is_close(got, want, self.bound(want)),
            "{} p={p} {shape:?} weighted={is_weighted}: {got:?} for {want:?}",
            self.metric
        );
        if is_undefined { 0.0 } else { share_of_bound(got, want, self.bound(want)) }
    }
}

/// A power of two that brings the largest value close to 1.
fn scale_of(values: impl Iterator<Item = f64>) -> f64 {
    2f64.powf(-values.fold(0.0, |most, value| value.abs().max(most)).log2().floor().clamp(-1000.0, 1000.0))
}

fn unit(metric: Metric, row: &[f64], w: &[f64]) -> Vec<f64> {
    let rank = |value: &f64| {
        row.iter().map(|other| value.partial_cmp(other).map_or(f64::NAN, |order| order as i8 as f64)).sum()
    };
    let mut row: Vec<f64> =
        if metric == Metric::Spearman { row.iter().map(rank).collect() } else { row.to_vec() };
    row.iter_mut().zip(w).for_each(|(value, &w)| *value *= f64::from(w > 0.0));
    let scale = scale_of(row.iter().copied());
    row.iter_mut().for_each(|value| *value *= scale);
    let counted = || row.iter().zip(w).filter(|(_, w)| **w > 0.0).map(|(value, _)| *value);
    if metric != Metric::Cosine && counted().all(|value| Some(value) == counted().next()) {
        return vec![f64::NAN; row.len()];
    }
    for _ in 0..if metric == Metric::Cosine { 0 } else { 3 } {
        let mean = exact_sum(row.iter().zip(w).map(|(value, w)| value * w)) / exact_sum(w.iter().copied());
        row.iter_mut().for_each(|value| *value -= mean);
    }
    row.iter_mut().zip(w).for_each(|(value, w)| *value *= w.sqrt());
    let length = true_norm(&row.iter().map(|value| value.abs()).collect::<Vec<_>>(), 2.0);
    row.iter().map(|value| value / length).collect()
}

/// Runs `check` on cases of each metric.
pub fn each_metric(count: u64, check: impl Fn(&mut Rng, &str)) {
    for (index, name) in NAMES.split_whitespace().enumerate() {
        cases(count, |rng| {
            rng.seed(rng.get_seed() ^ (index as u64) << 32);
            check(rng, name);
        });
    }
}

fn check_bound<T: Precision>(rng: &mut Rng, name: &str) {
    let width = edge(rng, if name == "spearman" { 128 } else { 2048 });
    let (rows, columns) = (edge(rng, (20_000 / width).min(128)), edge(rng, (40_000 / width).min(512)));
    let case = Case::<T>::new(rng, name, rows, columns, width);
    let options = case.options().compute_mode(pick(rng, &[ComputeMode::Auto, ComputeMode::Products]));
    let got = options.cdist::<T>(&relaid(rng, &case.x), &relaid(rng, &case.y)).unwrap();
    for _ in 0..60 {
        let (row, column) = (rng.usize(..rows), rng.usize(..columns));
        case.assert_close(got[[row, column]], row, column);
    }
}

#[test]
fn each_metric_keeps_its_bound() {
    each_metric(40, check_bound::<f32>);
    each_metric(40, check_bound::<f64>);
}

#[test]
fn each_metric_obeys_its_laws() {
    let true_metrics = "euclidean cityblock chebyshev seuclidean mahalanobis canberra hamming jensenshannon \
        haversine jaccard rogerstanimoto sokalsneath";
    each_metric(2, |rng, name| {
        let mut x =
            Array2::from_shape_simple_fn((110, if name == "haversine" { 2 } else { 30 }), || rng.f64());
        x.slice_mut(ndarray::s![.., 1..]).mapv_inplace(|value| if value < 0.4 { 0.0 } else { value });
        let d = Distances::new().metric(name.parse().unwrap()).cdist::<f64>(&x, &x.clone()).unwrap();
        assert_eq!(d, d.t(), "{name}");
        let has_zero_diagonal = !["russellrao", "kulsinski", "kulczynski1"].contains(&name);
        assert_eq!(d.diag().iter().all(|&own| own == 0.0), has_zero_diagonal, "{name}");
        if true_metrics.split_whitespace().any(|metric| metric == name) {
            let holds = |(a, b, c)| d[[a, c]] <= (d[[a, b]] + d[[b, c]]) * (1.0 + 1e-12);
            assert!(ndarray::indices((40, 40, 40)).into_iter().all(holds), "{name}");
        }
    });
}

#[test]
fn pdist_is_the_upper_triangle() {
    each_metric(4, |rng, name| {
        let (rows, width) = (edge(rng, 512), edge(rng, 64));
        let mut case = Case::<f32>::new(rng, name, rows, 1, width);
        case.y = case.x.clone();
        let mut got = relaid(rng, &Array1::from_elem(rows * (rows - 1) / 2, -1.0f32));
        case.options().pdist_into(&case.x, &mut got).unwrap();
        assert!(got.iter().all(|&distance| distance != -1.0));
        let pairs = (0..rows).flat_map(|row| (row + 1..rows).map(move |column| (row, column)));
        for ((row, column), got) in pairs.zip(got).step_by(1 + rows) {
            case.assert_close(got, row, column);
        }
    });
}

#[test]
fn mahalanobis_keeps_close_rows_apart_far_from_the_centre() {
    let (x, vi) =
        (array![[0.0, 0.0], [1.0, 0.0], [1.7e9, 1.7e9], [1.7e9 + 0.25, 1.7e9 - 0.5]], array![[2, 1], [1, 3]]);
    let d = Distances::new().metric(Metric::Mahalanobis).inverse_covariance(&vi).pdist::<f64>(&x).unwrap();
    assert!((d[0] / 2f64.sqrt() - 1.0).abs() < 1e-13 && (d[5] / 0.625f64.sqrt() - 1.0).abs() < 1e-13);
}
