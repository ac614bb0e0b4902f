use fastrand::Rng;
use ndarray::{Array1, Array2, ArrayD, ArrayView1, Axis, array, s};
use tercet::{Distances, Metric};

use crate::data::*;
use crate::paired::{leading_shapes, row_pairs, shaped};

const ORDERS: [f64; 12] = [0.0, 0.5, 1.0, 1.01, 1.7, 2.0, 2.0, 3.0, 6.0, 20.0, 300.0, f64::INFINITY];

/// The gradient of one distance with respect to x. `None` is sqeuclidean.
fn share(p: Option<f64>, w: &Array1<f64>, x: ArrayView1<f64>, y: ArrayView1<f64>) -> Array1<f64> {
    let gaps = (&x - &y) * w.mapv(|weight| f64::from(weight > 0.0));
    let most = gaps.fold(0.0, |most, gap| gap.abs().max(most));
    let Some(p) = p else { return 2.0 * gaps * w };
    let power = |gap: f64, p: f64| match gap.abs() / most {
        ratio if ratio > 1e-300 => ratio.powf(p),
        _ => (p * (gap.abs().ln() - most.ln())).exp(),
    };
    let slopes =
        |slope: &dyn Fn(f64) -> f64| gaps.mapv(|gap| if gap == 0.0 { 0.0 } else { slope(gap).copysign(gap) });
    if p == 0.0 || most == 0.0 {
        gaps * 0.0
    } else if p.is_infinite() {
        let ties = slopes(&|gap| f64::from(gap.abs() == most));
        &ties / ties.abs().sum()
    } else {
        let powers = exact_sum(gaps.iter().zip(w).map(|(&gap, weight)| weight * power(gap, p)));
        slopes(&|gap| power(gap, p - 1.0)) * w * powers.powf(p.recip() - 1.0)
    }
}

/// Each row's gradient, and the summed sizes of its pairs' shares.
struct Expected(Array2<Exact>, Vec<f64>);

impl Expected {
    fn like(rows: &Array2<f64>) -> Self {
        Self(Array2::default(rows.dim()), vec![0.0; rows.nrows()])
    }

    fn add(&mut self, row: usize, share: &Array1<f64>) {
        self.0.row_mut(row).zip_mut_with(share, |sum, &term| *sum = sum.add(term));
        self.1[row] += share.fold(0.0, |most, term| term.abs().max(most));
    }

    fn check<T: Precision>(&self, got: &ArrayD<T>, what: &str) {
        assert_eq!(got.shape(), self.0.shape());
        for (((row, k), want), &got) in self.0.indexed_iter().zip(got) {
            let bound = 10.0 * T::DISTANCE_TOLERANCE * self.1[row] + 1e3 * T::SMALLEST;
            let is_right = is_close(got, want.value(), bound) || self.1[row] > T::LARGEST;
            assert!(is_right, "{what}: ({row}, {k}) is {got:?}, not {:e}", want.value());
        }
    }
}

fn check<T: Precision>(rng: &mut Rng) {
    let (kind, shapes) = (rng.u8(..6), leading_shapes(rng, 1000));
    let [rows, columns] =
        shapes.each_ref().map(|shape| if kind > 3 { shape.iter().product() } else { edge(rng, 256) });
    let width = edge(rng, (200_000 / if kind > 3 { 1000 } else { rows * columns }).min(4096));
    let both = hard_rows::<T>(rng, rows + columns, width)
        .mapv(|v| if v.into().is_finite() { v } else { T::of(0.0) });
    let (x, y) = (both.slice(s![..rows, ..]).to_owned(), both.slice(s![rows.., ..]).to_owned());
    let (p, is_weighted) = (Some(pick(rng, &ORDERS)).filter(|_| rng.u8(..8) > 0), rng.u8(..3) == 0);
    let w =
        Array1::from_shape_simple_fn(width, || if is_weighted { pick(rng, &[0.0, 0.3, 5.0]) } else { 1.0 });
    let options = p.map_or(Distances::new().metric(Metric::Sqeuclidean), |p| Distances::new().p(p));
    let options = if is_weighted { options.weights(&w) } else { options };
    let (wide_x, wide_y, size) =
        (x.mapv(Into::into), y.mapv(Into::into), pick(rng, &[1.0, 1.0, 1e-20, 1e20]));
    let [x, y] = [(&x, &shapes[0]), (&y, &shapes[1])]
        .map(|(rows, shape)| if kind > 3 { shaped(rng, rows, shape) } else { relaid(rng, rows) });
    let mut upstream =
        |shape: &[usize]| ArrayD::from_shape_simple_fn(shape, || T::of(size * f64::from(rng.i8(-3..5))));
    let every = |columns| (0..rows).flat_map(move |row| (0..columns).map(move |column| (row, column)));

    let (pairs, upstream, of_x, of_y): (Vec<_>, _, _, _) = match kind {
        0 => {
            let distances = options.pdist::<T>(&x).unwrap();
            let upstream = upstream(distances.shape());
            let got = options.pdist_backward::<T>(&x, &distances, &upstream).unwrap();
            (every(rows).filter(|(row, column)| row < column).collect(), upstream, got, None)
        }
        1 => {
            let (k, is_own) = (columns.min(rows - 1).min(3), rows % 2 == 0);
            let found =
                if is_own { options.nearest_others::<T>(&x, k) } else { options.nearest::<T>(&x, &y, k) };
            let (indices, upstream) = (found.unwrap().indices, upstream(&[rows, k]));
            let pairs = every(k).map(|(row, rank)| (row, indices[[row, rank]])).collect();
            if is_own {
                (
                    pairs,
                    upstream.clone(),
                    options.nearest_others_backward(&x, &indices, &upstream).unwrap(),
                    None,
                )
            } else {
                let got = options.nearest_backward::<T>(&x, &y, &indices, &upstream).unwrap();
                (pairs, upstream, got.x, Some(got.y))
            }
        }
        4.. => {
            let distances = options.paired::<T>(&x, &y).unwrap();
            let upstream = upstream(distances.shape());
            let got = options.paired_backward::<T>(&x, &y, &distances, &upstream).unwrap();
            assert_eq!([got.x.shape(), got.y.shape()], [x.shape(), y.shape()]);
            let flat = |side: ArrayD<T>, rows| side.into_shape_with_order(vec![rows, width]).unwrap();
            (row_pairs(&shapes, distances.shape()), upstream, flat(got.x, rows), Some(flat(got.y, columns)))
        }
        _ => {
            let (distances, upstream) = (options.cdist::<T>(&x, &y).unwrap(), upstream(&[rows, columns]));
            let got = options.cdist_backward::<T>(&x, &y, &distances, &relaid(rng, &upstream)).unwrap();
            (every(columns).collect(), upstream, got.x, Some(got.y))
        }
    };
    let (mut want, other) = ([Expected::like(&wide_x), Expected::like(&wide_y)], usize::from(of_y.is_some()));
    for ((row, column), &upstream) in pairs.into_iter().zip(&upstream).filter(|(_, u)| (**u).into() != 0.0) {
        let share = share(p, &w, wide_x.row(row), [&wide_x, &wide_y][other].row(column)) * upstream.into();
        want[0].add(row, &share);
        want[other].add(column, &-share);
    }
    for (want, got) in want.iter().zip([Some(of_x), of_y].iter().flatten()) {
        want.check(got, &format!("kind {kind}, p {p:?}, {rows} × {columns} × {width}"));
    }
}

#[test]
fn gradients_keep_the_bound() {
    cases(400, check::<f32>);
    cases(400, check::<f64>);
}

/// The two terms of the gradient of one distance with respect to `a`.
fn terms(metric: Metric, w: &Array1<f64>, a: ArrayView1<f64>, b: ArrayView1<f64>) -> [Array1<f64>; 2] {
    let centred = |row: ArrayView1<f64>| {
        if metric == Metric::Correlation { &row - row.dot(w) / w.sum() } else { row.to_owned() }
    };
    let (a, b) = (centred(a), centred(b));
    let [aa, bb, ab] = [(&a, &a), (&b, &b), (&a, &b)].map(|(u, v)| (u * v * w).sum());
    if metric == Metric::Dot {
        [a * 0.0, b]
    } else {
        [a * w * (ab / aa / (aa * bb).sqrt()), b * w / -(aa * bb).sqrt()]
    }
}

fn check_products<T: Precision>(rng: &mut Rng) {
    let (metric, kind) = (pick(rng, &[Metric::Cosine, Metric::Correlation, Metric::Dot]), rng.u8(..4));
    let (rows, width) = (edge(rng, 256), 2 + edge(rng, 32));
    let columns = if kind == 0 { edge(rng, 64) } else { rows };
    let offset = if metric == Metric::Correlation && T::SMALLEST > 1e-50 { 1e4 } else { -0.3 };
    let mut random = |rows| Array2::from_shape_simple_fn((rows, width), || T::of(rng.f64() + offset));
    let (x, y, is_weighted) = (random(rows), random(columns), metric != Metric::Dot && rng.bool());
    let w = Array1::from_shape_simple_fn(width, || if is_weighted { rng.f64() + 0.1 } else { 1.0 });
    let options = Distances::new().metric(metric);
    let options = if is_weighted { options.weights(&w) } else { options };
    let every = |columns| (0..rows).flat_map(move |row| (0..columns).map(move |column| (row, column)));
    let found = options.nearest::<T>(&x, &y, columns.min(3)).unwrap();
    let (pairs, distances): (Vec<_>, _) = match kind {
        0 => (every(columns).collect(), options.cdist::<T>(&x, &y).unwrap()),
        1 => ((0..rows).map(|row| (row, row)).collect(), options.paired(&x, &y).unwrap()),
        2 => (
            every(columns.min(3)).map(|(row, rank)| (row, found.indices[[row, rank]])).collect(),
            found.distances,
        ),
        _ => (every(rows).filter(|(row, column)| row < column).collect(), options.pdist(&x).unwrap()),
    };
    let upstream = distances.mapv(|_| T::of(rng.f64() - 0.3));

    let (sides, other) = ([&x, &y].map(|side| side.mapv(Into::<f64>::into)), usize::from(kind < 3));
    let mut want = sides.each_ref().map(Expected::like);
    for ((row, column), &upstream) in pairs.into_iter().zip(&upstream) {
        let (a, b) = (sides[0].row(row), sides[other].row(column));
        terms(metric, &w, a, b).into_iter().for_each(|term| want[0].add(row, &(term * upstream.into())));
        terms(metric, &w, b, a)
            .into_iter()
            .for_each(|term| want[other].add(column, &(term * upstream.into())));
    }
    if kind == 3 {
        return want[0]
            .check(&options.pdist_backward::<T>(&x, &distances, &upstream).unwrap(), &metric.to_string());
    }
    for is_constant in [[false, false], [true, false], [false, true], [true, true]] {
        let options = options.clone().constant_x(is_constant[0]).constant_y(is_constant[1]);
        let got = match kind {
            0 => options.cdist_backward::<T>(&x, &y, &distances, &upstream),
            1 => options.paired_backward(&x, &y, &distances, &upstream),
            _ => options.nearest_backward(&x, &y, &found.indices, &upstream),
        };
        for (side, got) in got.map(|got| [got.x, got.y]).unwrap().iter().enumerate() {
            if is_constant[side] {
                assert!(got.is_empty())
            } else {
                want[side].check(got, &format!("{metric}, kind {kind}"))
            }
        }
    }
}

#[test]
fn angles_and_dot_match_their_formulas_for_either_side() {
    cases(60, check_products::<f32>);
    cases(60, check_products::<f64>);
}

#[test]
fn a_constant_side_changes_no_bit_of_the_other() {
    cases(40, |rng| {
        let (rows, columns, width) = (edge(rng, 512), edge(rng, 512), edge(rng, 32));
        let mut random = |rows, columns| Array2::from_shape_simple_fn((rows, columns), || rng.f32());
        let (x, y, upstream) = (random(rows, width), random(columns, width), random(rows, columns));
        let options = Distances::new().p(pick(rng, &ORDERS));
        let distances = options.cdist::<f32>(&x, &y).unwrap();
        let backward =
            |options: Distances| options.cdist_backward::<f32>(&x, &y, &distances, &upstream).unwrap();
        let both = backward(options.clone());
        assert_eq!(
            [both.x, both.y],
            [backward(options.clone().constant_y(true)).x, backward(options.constant_x(true)).y]
        );
    });
}

#[test]
fn empty_slots_add_nothing() {
    let (x, y) =
        (array![[f64::NAN, 0.0, 1.0], [1.0, 2.0, 4.0]], array![[3.0, 0.0, 1.0], [f64::NAN, 0.0, 1.0]]);
    let upstream = array![[f64::NAN, f64::INFINITY], [2.0, f64::NAN]];
    for metric in [Metric::Euclidean, Metric::Cosine, Metric::Correlation, Metric::Dot] {
        let options = Distances::new().metric(metric);
        let mut want = options
            .nearest_backward::<f64>(x.slice(s![1.., ..]), y.slice(s![..1, ..]), &array![[0]], &array![[2]])
            .unwrap();
        want.x = ndarray::concatenate![Axis(0), ArrayD::zeros(vec![1, 3]), want.x];
        want.y = ndarray::concatenate![Axis(0), want.y, ArrayD::zeros(vec![1, 3])];
        let indices = array![[-1, -1], [0, -1]];
        assert_eq!(options.nearest_backward(&x, &y, &indices, &upstream).unwrap(), want);
        assert_eq!(
            options.nearest_backward(&x, &y, &indices.mapv(|index: i64| index as usize), &upstream).unwrap(),
            want
        );
    }
}

#[test]
fn a_nan_row_spoils_just_the_pairs_that_count() {
    let (x, y) = (array![[f32::NAN, 0.0], [3.0, 4.0]], array![[0.0f32, 0.0], [3.0, 0.0]]);
    let (options, upstream) = (Distances::new(), array![[0.0, 1.0], [5.0, 1.0]]);
    let got =
        options.cdist_backward::<f32>(&x, &y, &options.cdist::<f32>(&x, &y).unwrap(), &upstream).unwrap();
    let marked = |side: ArrayD<f32>| side.mapv(|value| if value.is_nan() { 99.0 } else { value });
    assert_eq!(marked(got.x), array![[99.0, 99.0], [3.0, 5.0]].into_dyn());
    assert_eq!(marked(got.y), array![[-3.0, -4.0], [99.0, 99.0]].into_dyn());
}

#[test]
fn differences_that_only_round_alike_are_no_tie() {
    let (x, y) = (array![[1f32, 1.0, -1.0], [1.0, 0.0, 1.0]], array![[0f32, -1e-9, 1e-9], [0.0, 0.0, 0.0]]);
    let (options, want) =
        (Distances::new().p(f64::INFINITY), array![[0.0, 1.0, -1.0], [1.0, 0.0, 1.0]].into_dyn());
    let (matrix, diagonal) = (options.cdist::<f32>(&x, &y).unwrap(), options.paired::<f32>(&x, &y).unwrap());
    assert_eq!(options.cdist_backward::<f32>(&x, &y, &matrix, &array![[2, 0], [0, 2]]).unwrap().x, want);
    assert_eq!(options.paired_backward::<f32>(&x, &y, &diagonal, &[2, 2]).unwrap().x, want);
}

#[test]
fn a_light_weight_keeps_a_large_gradient_in_range() {
    let (x, y, upstream) = (array![[1e30f32, 0.0]], array![[0f32, 0.0]], array![[1e10f32]]);
    let options = Distances::new().metric(Metric::Sqeuclidean).weights(&[1e-6, 1.0]);
    let got =
        options.cdist_backward::<f32>(&x, &y, &options.cdist::<f32>(&x, &y).unwrap(), &upstream).unwrap();
    assert!((got.x[[0, 0]] / 2e34 - 1.0).abs() < 1e-6);
}

#[test]
fn a_shared_side_sums_its_items_on_any_threads() {
    let mut rng = Rng::with_seed(1);
    let mut random = |shape: &[usize]| ArrayD::from_shape_simple_fn(shape, || rng.f32());
    let (x, y, upstream) = (random(&[3, 1, 300, 40]), random(&[2, 270, 40]), random(&[3, 2, 300, 270]));
    let options = Distances::new();
    let backward = |x: &ArrayD<f32>, y: &ArrayD<f32>| {
        options.cdist_backward::<f32>(x, y, &options.cdist::<f32>(x, y).unwrap(), &upstream).unwrap()
    };
    let whole = |side: &ArrayD<f32>| {
        side.broadcast(&[3, 2, side.shape()[side.ndim() - 2], 40][..]).unwrap().to_owned()
    };
    let (got, each) = (backward(&x, &y), backward(&whole(&x), &whole(&y)));
    assert!((got.x - each.x.sum_axis(Axis(1)).insert_axis(Axis(1))).iter().all(|gap| gap.abs() < 1e-3));
    assert!((got.y - each.y.sum_axis(Axis(0))).iter().all(|gap| gap.abs() < 1e-3));
    assert_same_on_any_threads(|| backward(&x, &y));
}

#[test]
fn a_million_equal_shares_do_not_drift() {
    let (row, y, upstream) = (array![[0.3f32]], array![[0.0f32]], array![[0.1f32]]);
    let [x, upstream] = [&row, &upstream].map(|one| one.broadcast((1_000_000, 1)).unwrap());
    let (options, indices) = (Distances::new(), Array2::<usize>::zeros((1_000_000, 1)));
    let dense = options.cdist_backward::<f32>(x, &y, x, upstream).unwrap();
    let sparse = options.nearest_backward::<f32>(x, &y, &indices, upstream).unwrap();
    assert!([dense, sparse].iter().all(|got| (got.y[[0, 0]] + 1e5).abs() < 1.0));
}

#[test]
fn idle_pairs_add_nothing() {
    let x = array![[1.0, 2.0], [f64::NAN, 0.0], [f64::INFINITY, 0.0], [4.0, 2.0], [f64::MAX, 2.0]];
    let (y, upstream) = (array![[1.0, 2.0]], array![[f64::INFINITY], [0.0], [0.0], [2.0], [0.0]]);
    for p in &ORDERS[1..] {
        let options = Distances::new().p(*p);
        let got = options.cdist_backward::<f64>(&x, &y, &options.cdist::<f64>(&x, &y).unwrap(), &upstream);
        let want = array![[0.0, 0.0], [0.0, 0.0], [0.0, 0.0], [2.0, 0.0], [0.0, 0.0]];
        assert!((got.unwrap().x - want).iter().all(|gap| gap.abs() < 1e-12), "{p}");
    }
}

#[test]
fn a_huge_order_tells_gaps_apart_that_round_alike() {
    let (x, y, options) = (array![[1.0, 1.0]], array![[0.0, -1e-17]], Distances::new().p(1e17));
    let got = options.cdist_backward::<f64>(&x, &y, &array![[1.0]], &array![[1.0]]).unwrap().x;
    assert!((got[[0, 0]] - 1.0 / (1.0 + std::f64::consts::E)).abs() < 1e-12);
}

#[test]
fn refusals_name_the_cause() {
    let (x, one, options) = (array![[1.0, 2.0]], array![[1.0]], Distances::new());
    let jaccard = options.clone().metric(Metric::Jaccard);
    for (result, cause) in [
        (jaccard.cdist_backward::<f64>(&x, &x, &one, &one), "jaccard has no gradient"),
        (options.cdist_backward(&x, &x, &one, &x), "upstream must have shape [1, 1]"),
        (options.cdist_backward(&x, &x, &array![[1f32]], &one), "distances must be float64"),
        (options.nearest_backward(&x, &x, &array![[1]], &one), "indices must count the 1 rows"),
        (options.nearest_backward(&x, &x, &array![[-2]], &one), "but has -2"),
    ] {
        assert!(result.unwrap_err().to_string().contains(cause), "{cause}");
    }
}

#[test]
fn whole_numbers_share_their_ties_beside_rows_that_round() {
    let mut rng = Rng::with_seed(0);
    let [x, y] = [(); 2].map(|()| {
        Array2::from_shape_fn(
            (20, 37),
            |(row, k)| if (row + k) % 50 == 0 { 1e-9 } else { f32::from(rng.u8(..3)) },
        )
    });
    let (options, upstream) = (Distances::new().p(f64::INFINITY), Array2::<f32>::ones((20, 20)));
    let got =
        options.cdist_backward::<f32>(&x, &y, &options.cdist::<f32>(&x, &y).unwrap(), &upstream).unwrap();
    let [x, y] = [x, y].map(|side| side.mapv(f64::from));
    let mut want = [Expected::like(&x), Expected::like(&y)];
    for (row, column) in ndarray::indices((20, 20)) {
        let share = share(Some(f64::INFINITY), &Array1::ones(37), x.row(row), y.row(column));
        want[0].add(row, &share);
        want[1].add(column, &-share);
    }
    want[0].check(&got.x, "x");
    want[1].check(&got.y, "y");
}
