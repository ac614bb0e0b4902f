//! Distances round a box, and their gradients, against those of differences that were wrapped beforehand.

use fastrand::Rng;
use ndarray::{Array1, Array2, Array3, ArrayD, Axis, Zip, array};
use tercet::{Distances, Metric};

use crate::data::*;

fn assert_near(got: &ArrayD<f64>, want: &ArrayD<f64>, tolerance: f64) {
    let scale = want.fold(0.0, |most, value| value.abs().max(most));
    assert_eq!(got.shape(), want.shape());
    assert!(
        Zip::from(got).and(want).all(|got, want| (got - want).abs() <= tolerance * scale),
        "{got} for {want}"
    );
}

fn check(rng: &mut Rng) {
    let width = edge(rng, 1024);
    let (rows, columns) = (edge(rng, (2000 / width).min(64)), edge(rng, (4000 / width).min(128)));
    // In 64ths, the differences are exact. An odd side leaves none exactly half-way.
    let sides =
        Array1::from_shape_simple_fn(width, || pick(rng, &[65.0, 321.0, 9001.0, f64::INFINITY]) / 64.0);
    let [x, y] = [rows, columns]
        .map(|len| Array2::from_shape_simple_fn((len, width), || f64::from(rng.i16(..)) / 64.0));
    let wrapped = Array3::from_shape_fn((rows, columns, width), |(row, column, k)| {
        let (diff, side) = (x[[row, k]] - y[[column, k]], sides[k]);
        if side.is_infinite() { diff } else { diff - (diff / side).round() * side }
    });
    let (w, origin) =
        (Array1::from_shape_simple_fn(width, || pick(rng, &[0.0, 0.5, 3.0])), Array1::<f64>::zeros(width));
    let open = match pick(rng, &[0.0, 0.5, 1.0, 2.0, 3.0, 4.5, 2000.0, f64::INFINITY, -1.0]) {
        -1.0 => Distances::new().metric(Metric::Sqeuclidean),
        p => Distances::new().p(p),
    };
    let open = if rng.bool() { open.weights(&w) } else { open };
    let (periodic, want) = (open.clone().boxsize(&sides), open.paired::<f64>(&wrapped, &origin).unwrap());

    let got = periodic.cdist::<f64>(&relaid(rng, &x), &relaid(rng, &y)).unwrap();
    assert_near(&got, &want, 1e-12);
    let single = periodic.cdist::<f32>(&x.mapv(|value| value as f32), &y.mapv(|value| value as f32)).unwrap();
    assert_near(&single.mapv(f64::from), &want, 1e-6);
    let [every_x, every_y] = [x.view().insert_axis(Axis(1)), y.view().insert_axis(Axis(0))]
        .map(|side| side.broadcast((rows, columns, width)).unwrap().to_owned());
    assert_near(&periodic.paired(&every_x, &every_y).unwrap(), &want, 1e-12);

    let upstream = want.mapv(|_| rng.f64());
    let shares = open.paired_backward::<f64>(&wrapped, &origin, &want, &upstream).unwrap().x;
    let gradients = periodic.cdist_backward::<f64>(&x, &y, &got, &upstream).unwrap();
    assert_near(&gradients.x, &shares.sum_axis(Axis(1)), 1e-9);
    assert_near(&gradients.y, &-shares.sum_axis(Axis(0)), 1e-9);
    assert_near(&periodic.paired_backward(&every_x, &every_y, &got, &upstream).unwrap().x, &shares, 1e-9);
}

#[test]
fn each_difference_is_the_shortest() {
    cases(150, check);
}

#[test]
fn the_ends_of_the_range() {
    let between = |x: f64, y: f64, side: f64| {
        Distances::new().boxsize(&[side]).pdist::<f64>(&array![[x], [y]]).unwrap()[0]
    };
    let (tiny, huge) = (f64::from_bits(1), 2f64.powi(1021));
    assert_eq!(between(tiny, 9.0 * tiny, 10.0 * tiny), 2.0 * tiny);
    assert_eq!(between(-6.0 * huge, 7.0 * huge, 6.0 * huge), huge);
    assert_eq!(between(0.0, 1e-200, 1.0), 1e-200);
    assert!(between(1e300, 0.0, 3e-300) <= 1.5e-300);
    assert!(between(f64::INFINITY, 0.0, 1.0).is_nan() && between(f64::NAN, 0.0, 1.0).is_nan());
    assert_eq!(between(f64::INFINITY, 0.0, f64::INFINITY), f64::INFINITY);
}

#[test]
fn refusals_name_the_cause() {
    for (options, cause) in [
        (Distances::new().boxsize(&[1.0, 0.0]), "boxsize must be positive, but has 0.0 at index 1"),
        (Distances::new().boxsize(&[f64::NAN]), "boxsize must be positive"),
        (Distances::new().boxsize(&[1.0, 1.0, 1.0]), "one for each of x's 2 columns"),
        (Distances::new().metric(Metric::Cosine).boxsize(&[1.0]), "boxsize is not a parameter of cosine"),
    ] {
        assert!(
            options.pdist::<f64>(&array![[0, 1], [2, 3]]).unwrap_err().to_string().contains(cause),
            "{cause}"
        );
    }
}
