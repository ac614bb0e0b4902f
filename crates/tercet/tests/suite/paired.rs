//! Row with row, and the inner product.

use fastrand::Rng;
use ndarray::{Array2, ArrayD, Axis, Dimension, array, concatenate};
use tercet::{Distances, Metric};

use crate::cdist::true_norm;
use crate::data::*;
use crate::metrics::{Case, each_metric};

/// Leading dimensions that broadcast: along each axis, either side or both may vary.
pub fn leading_shapes(rng: &mut Rng, most_pairs: usize) -> [Vec<usize>; 2] {
    let (mut shapes, mut left) = ([Vec::new(), Vec::new()], most_pairs);
    for _ in 0..rng.usize(..5) {
        let (len, varies) = (edge(rng, left.max(1)), rng.usize(..4));
        left /= len;
        for (side, shape) in
            shapes.iter_mut().enumerate().filter(|(side, shape)| *side != varies || !shape.is_empty())
        {
            shape.push(if side == varies { 1 } else { len });
        }
    }
    shapes
}

/// The rows of x and of y that each entry of a result pairs, in C order.
pub fn row_pairs(shapes: &[Vec<usize>; 2], result: &[usize]) -> Vec<(usize, usize)> {
    let row = |shape: &[usize], index: &[usize]| {
        shape.iter().zip(&index[index.len() - shape.len()..]).fold(0, |row, (len, at)| row * len + at % len)
    };
    ndarray::indices(result)
        .into_iter()
        .map(|at| (row(&shapes[0], at.slice()), row(&shapes[1], at.slice())))
        .collect()
}

/// The rows, with these leading dimensions, in a random layout.
pub fn shaped<T: Copy>(rng: &mut Rng, rows: &Array2<T>, leading: &[usize]) -> ArrayD<T> {
    relaid(rng, &rows.to_shape([leading, &[rows.ncols()]].concat()).unwrap().into_owned())
}

fn check_bound<T: Precision>(rng: &mut Rng, name: &str) {
    let width = edge(rng, if name == "spearman" { 128 } else { 2048 });
    let shapes = leading_shapes(rng, (60_000 / width).min(3000));
    let [rows, columns] = shapes.each_ref().map(|shape| shape.iter().product());
    let case = Case::<T>::new(rng, name, rows, columns, width);
    let (x, y) = (shaped(rng, &case.x, &shapes[0]), shaped(rng, &case.y, &shapes[1]));
    let got = case.options().paired::<T>(&x, &y).unwrap();
    for (&got, (row, column)) in got.iter().zip(row_pairs(&shapes, got.shape())).step_by(1 + got.len() / 60) {
        case.assert_close(got, row, column);
    }
}

#[test]
fn each_metric_keeps_its_bound_on_any_broadcast() {
    each_metric(20, check_bound::<f32>);
    each_metric(20, check_bound::<f64>);
}

#[test]
fn a_default_estimate_is_of_all_rows_of_both() {
    cases(40, |rng| {
        let (shapes, metric) =
            (leading_shapes(rng, 300), pick(rng, &[Metric::Seuclidean, Metric::Mahalanobis]));
        let [x, y] = shapes
            .each_ref()
            .map(|shape| Array2::from_shape_simple_fn((shape.iter().product(), 2), || rng.f64()));
        let options = Distances::new().metric(metric);
        let got = options.paired::<f64>(&shaped(rng, &x, &shapes[0]), &shaped(rng, &y, &shapes[1]));
        let Ok(want) = options.cdist::<f64>(&x, &y) else { return assert!(got.is_err()) };
        let got = got.unwrap();
        for (got, (row, column)) in got.iter().zip(row_pairs(&shapes, got.shape())) {
            assert!((got - want[[row, column]]).abs() < 1e-9, "{metric} {shapes:?}");
        }
    });
}

#[test]
fn threads_change_no_bit() {
    let mut rng = Rng::with_seed(0);
    let [x, y] =
        [&[3, 30_000, 5][..], &[30_000, 5]].map(|shape| ArrayD::from_shape_simple_fn(shape, || rng.f32()));
    assert_same_on_any_threads(|| {
        let distances = Distances::new().paired::<f32>(&x, &y).unwrap();
        (Distances::new().paired_backward::<f32>(&x, &y, &distances, &distances).unwrap(), distances)
    });
}

#[test]
fn empty_input_and_refusals() {
    let (options, zeros) = (Distances::new(), |shape: &[usize]| ArrayD::<f64>::zeros(shape));
    for (x, y, want) in
        [(&[0, 3][..], &[3][..], &[0][..]), (&[2, 0], &[2, 0], &[2]), (&[2, 1, 3], &[0, 3], &[2, 0])]
    {
        let (x, y, want) = (zeros(x), zeros(y), zeros(want));
        assert_eq!(options.paired::<f64>(&x, &y).unwrap(), want);
        let gradients = options.paired_backward::<f64>(&x, &y, &want, &want).unwrap();
        assert_eq!([gradients.x, gradients.y], [x, y]);
    }
    for (x, y, cause) in [
        (&[][..], &[1][..], "x must have at least 1 dimension"),
        (&[2], &[3], "y must have as many columns as x"),
        (&[2, 3], &[4, 3], "don't broadcast"),
    ] {
        assert!(
            options.paired::<f64>(&zeros(x), &zeros(y)).unwrap_err().to_string().contains(cause),
            "{cause}"
        );
    }
}

fn check_dot<T: Precision>(rng: &mut Rng) {
    let (rows, width) = (edge(rng, 48), edge(rng, 2048));
    let both = hard_rows::<T>(rng, 2 * rows, width);
    let ((x, y), dot) = (both.view().split_at(Axis(0), rows), Distances::new().metric(Metric::Dot));
    let (matrix, diagonal) = (dot.cdist::<T>(x, y).unwrap(), dot.paired::<T>(x, y).unwrap());
    let matrix = (0..40).map(|_| (rng.usize(..rows), rng.usize(..rows))).map(|(i, j)| (i, j, matrix[[i, j]]));
    for (row, column, got) in matrix.chain((0..rows).map(|row| (row, row, diagonal[row]))) {
        let [a, b] = [x.row(row), y.row(column)].map(|row| row.mapv(Into::<f64>::into));
        if a.iter().chain(&b).any(|value| !value.is_finite()) {
            let specials = a.iter().zip(&b).filter(|(a, b)| !a.is_finite() || !b.is_finite());
            assert!(is_close(got, specials.map(|(a, b)| a * b).sum(), 0.0));
            continue;
        }
        let [a_size, b_size] =
            [&a, &b].map(|row| row.fold(f64::MIN_POSITIVE, |most, value| value.abs().max(most)));
        let (a, b) = (a / a_size, b / b_size);
        let [a_norm, b_norm] = [&a, &b].map(|row| true_norm(&row.abs().to_vec(), 2.0));
        let restore = |value: f64| value * a_size.max(b_size) * a_size.min(b_size);
        let (want, bound) = (restore(exact_sum(&a * &b)), restore(T::DISTANCE_TOLERANCE * a_norm * b_norm));
        assert!(bound.is_infinite() || is_close(got, want, bound), "{width}: {got:?} for {want:e}");
    }
}

#[test]
fn dot_keeps_its_bound() {
    cases(150, check_dot::<f32>);
    cases(150, check_dot::<f64>);
}

#[test]
fn dot_survives_products_that_overflow_and_cancel() {
    let (x, y) = (array![[1e30f32, 1e30, 3.0]], array![[1e30f32, -1e30, 0.0], [0.0, 0.0, -2.0]]);
    let dot = Distances::new().metric(Metric::Dot);
    assert_eq!(dot.cdist::<f32>(&x, &y).unwrap(), array![[0.0, -6.0]].into_dyn());
    assert_eq!(dot.pdist::<f32>(&concatenate![Axis(0), x, y]).unwrap(), array![0.0, -6.0, 0.0].into_dyn());
}
