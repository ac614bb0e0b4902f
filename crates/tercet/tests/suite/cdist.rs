use fastrand::Rng;
use ndarray::{Array2, Array3, ArrayView1, Axis, array, s};
use tercet::{ComputeMode, Distances, Error, View, ViewMut};

use crate::data::*;

const MODES: [ComputeMode; 3] = [ComputeMode::Auto, ComputeMode::Products, ComputeMode::Differences];

/// The p-norm of non-negative values, through logarithms where ratios would underflow.
pub fn true_norm(gaps: &[f64], p: f64) -> f64 {
    let largest = gaps.iter().fold(0.0, |largest: f64, &gap| largest.max(gap));
    if gaps.iter().any(|gap| gap.is_nan()) {
        f64::NAN
    } else if p == 0.0 {
        gaps.iter().filter(|&&gap| gap != 0.0).count() as f64
    } else if p.is_infinite() || largest == 0.0 || largest.is_infinite() {
        largest
    } else {
        let term = |gap: &f64| if p < 1.0 { gap.powf(p) / largest.powf(p) } else { (gap / largest).powf(p) };
        let half_root = exact_sum(gaps.iter().map(term)).powf(0.5 / p);
        if half_root < 1e100 { largest * (half_root * half_root) } else { largest * half_root * half_root }
    }
}

fn true_distance<T: Precision>(x: ArrayView1<T>, y: ArrayView1<T>, p: f64) -> f64 {
    true_norm(&x.iter().zip(y).map(|(&x, &y)| (x.into() - y.into()).abs()).collect::<Vec<f64>>(), p)
}

fn check_bound<T: Precision>(rng: &mut Rng, p: f64) {
    let width = edge(rng, 2048);
    let rows = edge(rng, (30_000 / width).clamp(8, 256));
    let columns = edge(rng, (1_000_000 / width / rows).clamp(8, 1024));
    let both = hard_rows::<T>(rng, rows + columns, width);
    let (x, y) = both.view().split_at(Axis(0), rows);
    let mode = pick(rng, &MODES);
    let (x_laid, y_laid) = (relaid(rng, &x.to_owned()), relaid(rng, &y.to_owned()));
    let got = Distances::new().p(p).compute_mode(mode).cdist::<T>(&x_laid, &y_laid).unwrap();
    let tolerance = T::DISTANCE_TOLERANCE / if p > 0.0 { p.min(1.0) } else { 1.0 };
    for (row, column) in ndarray::indices((rows, columns)) {
        let (got, want) = (got[[row, column]], true_distance(x.row(row), y.row(column), p));
        assert!(
            is_close(got, want, tolerance * want),
            "p={p} {mode:?} {rows}x{columns}x{width}: {got:?} for {want:?}"
        );
    }
}

#[test]
fn euclidean_keeps_its_bound() {
    cases(250, |rng| check_bound::<f32>(rng, 2.0));
    cases(250, |rng| check_bound::<f64>(rng, 2.0));
}

#[test]
fn every_order_keeps_its_bound() {
    let orders = [0.0, 1e-4, 0.01, 0.3, 0.5, 1.0, 1.7, 3.0, 4.0, 7.9, 50.0, 999.0, 1e6, f64::INFINITY];
    for p in orders {
        cases(25, |rng| {
            rng.seed(rng.get_seed() ^ p.to_bits());
            check_bound::<f32>(rng, p);
            check_bound::<f64>(rng, p);
        });
    }
}

#[test]
fn a_copy_gives_a_symmetric_matrix_with_a_zero_diagonal() {
    cases(60, |rng| {
        let (rows, width) = (edge(rng, 512), edge(rng, 128));
        let x = hard_rows::<f32>(rng, rows, width).mapv(|value| if value.is_finite() { value } else { 0.0 });
        let options = Distances::new().p(pick(rng, &[1.0, 2.0, 2.0, 2.5])).compute_mode(pick(rng, &MODES));
        let got = options.cdist::<f32>(&x, &relaid(rng, &x)).unwrap();
        assert_eq!(got, got.t());
        assert!(got.diag().iter().all(|&distance| distance == 0.0));
    });
}

#[test]
fn any_output_layout_gets_the_same_bits() {
    cases(80, |rng| {
        let (rows, columns, width) = (edge(rng, 256), edge(rng, 512), edge(rng, 32));
        let x = hard_rows::<f32>(rng, rows, width);
        let y = if rng.bool() { x.clone() } else { hard_rows(rng, columns, width) };
        let mut out = relaid(rng, &Array2::from_elem((rows, y.nrows()), -1.0f32));
        Distances::new().cdist_into(&x, &y, &mut out).unwrap();
        assert_eq!(out.mapv(f32::to_bits), Distances::new().cdist::<f32>(&x, &y).unwrap().mapv(f32::to_bits));
    });
}

#[test]
fn batches_broadcast() {
    let mut rng = Rng::with_seed(0);
    let x = Array3::from_shape_simple_fn((3, 7, 5), || rng.f64()).insert_axis(Axis(1));
    let y = Array3::from_shape_simple_fn((4, 9, 5), || rng.f64());
    let got = Distances::new().cdist::<f64>(&x, &y).unwrap();
    assert_eq!(got.shape(), [3, 4, 7, 9]);
    for (a, b) in ndarray::indices((3, 4)) {
        let alone =
            Distances::new().cdist::<f64>(x.slice(s![a, 0, .., ..]), y.index_axis(Axis(0), b)).unwrap();
        assert_eq!(got.slice(s![a, b, .., ..]).into_dyn(), alone);
    }
}

#[test]
fn many_small_items_keep_their_bound() {
    cases(150, |rng| {
        let (items, rows, columns, width) = (edge(rng, 256), edge(rng, 8), edge(rng, 8), edge(rng, 64));
        let mut side = |rows| {
            let items = if rng.u8(..4) == 0 { 1 } else { items };
            let values =
                hard_rows::<f32>(rng, items * rows, width).into_shape_with_order((items, rows, width));
            relaid(rng, &values.unwrap()).into_dimensionality::<ndarray::Ix3>().unwrap()
        };
        let (x, y) = (side(rows), side(columns));
        let mut got = relaid(rng, &Array3::from_elem((x.dim().0.max(y.dim().0), rows, columns), -1.0f32));
        Distances::new().cdist_into(&x, &y, &mut got).unwrap();
        let check = |got: f32, x: ArrayView1<f32>, y: ArrayView1<f32>| {
            assert!(is_close(got, true_distance(x, y, 2.0), 1e-5 * true_distance(x, y, 2.0)));
        };
        for (at, &got) in got.indexed_iter() {
            check(got, x.slice(s![at[0] % x.dim().0, at[1], ..]), y.slice(s![at[0] % y.dim().0, at[2], ..]));
        }
        let pairs = ndarray::indices((x.dim().0, rows, rows)).into_iter().filter(|(_, a, b)| a < b);
        for ((item, a, b), got) in pairs.zip(Distances::new().pdist::<f32>(&x).unwrap()) {
            check(got, x.slice(s![item, a, ..]), x.slice(s![item, b, ..]));
        }
    });
}

#[test]
fn integers_are_not_narrowed_before_they_are_subtracted() {
    let got = Distances::new().cdist::<f32>(&array![[(1i64 << 53) - 3]], &array![[(1i64 << 53)]]).unwrap();
    assert_eq!(got[[0, 0]], 3.0);
}

#[test]
fn slices_work_like_views() {
    let x = View::from_slice(&[0u8, 3, 0, 4], &[2, 2], &[1, 2]).unwrap();
    let mut out = [-1.0f64; 4];
    Distances::new()
        .cdist_into(x.clone(), x, ViewMut::from_slice(&mut out, &[2, 2], &[2, 1]).unwrap())
        .unwrap();
    assert_eq!(out, [0.0, 5.0, 5.0, 0.0]);
    assert!(View::from_slice(&[1.0; 3], &[2, 2], &[2, 1]).is_err());
    assert!(ViewMut::from_slice(&mut out, &[2, 2], &[1, 1]).is_err());
}

#[test]
fn a_refused_call_writes_nothing() {
    let (x, mut out) = (Array2::<f32>::eye(3), Array2::from_elem((3, 2), 7.0f32));
    let refusal = Distances::new().cdist_into(&x, &x, &mut out);
    assert!(matches!(refusal, Err(Error::Value { argument: "out", .. })));
    assert!(out.iter().all(|&value| value == 7.0));
}

#[test]
fn threads_change_no_bit() {
    let mut rng = Rng::with_seed(1);
    let x =
        Array2::from_shape_fn((900, 100), |(row, _)| rng.f32() + if row % 300 < 100 { 50.0 } else { 0.0 });
    assert_same_on_any_threads(|| Distances::new().cdist::<f32>(&x, x.slice(s![..;-1, ..])).unwrap());
}

#[test]
fn borrowed_arrays_are_input_and_output() {
    let (x, mut out) = (ndarray::array![[0, 0], [3, 4]], ndarray::array![0.0f32]);
    Distances::new().pdist_into(&*x, &mut *out).unwrap();
    assert_eq!(out[0], 5.0);
}
