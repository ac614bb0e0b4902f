use fastrand::Rng;
use tercet::{Resample, Resampling};

use crate::data::*;
use crate::draws::{self, Uniforms};
use crate::multinomial::hard_weights;

fn check_definition<T: Precision>(rng: &mut Rng) {
    let categories = edge(rng, 70_000);
    let rows = edge(rng, (20_000 / categories).clamp(2, 64));
    let (weights, count) = (hard_weights::<T>(rng, rows, categories), edge(rng, 140_000 / rows));
    let (seed, step, first_row) = (rng.u64(..), rng.u64(..), pick(rng, &[0, 7, u64::MAX - 2]));
    let method = pick(rng, &[Resampling::Systematic, Resampling::Stratified]);
    let options = Resample::new(count).method(method).seed(seed).step(step).first_row(first_row);
    let got = options.draw(&relaid(rng, &weights)).unwrap();
    for (row, (got, weights)) in
        got.rows().into_iter().zip(weights.mapv(Into::<f64>::into).rows()).enumerate()
    {
        let uniforms = Uniforms::new(seed, step, 5, first_row.wrapping_add(row as u64));
        let want = draws::resampled(&weights.to_vec(), &uniforms, count, method == Resampling::Stratified);
        assert!(got.to_vec() == want, "row {row} of {rows}x{categories}, {count} draws");
        assert!(want.is_sorted() && want.iter().all(|&category| weights[category] > 0.0));
    }
}

#[test]
fn every_path_follows_the_definition() {
    cases(60, check_definition::<f32>);
    cases(60, check_definition::<f64>);
}

#[test]
fn threads_change_no_draw() {
    let weights = hard_weights::<f32>(&mut Rng::with_seed(3), 1, 300_000);
    assert_same_on_any_threads(|| {
        Resample::new(200_000).method(Resampling::Stratified).seed(1).draw(&weights)
    });
}

/// `tests/test_resample.py` pins the same.
#[test]
fn draws_are_pinned() {
    let (weights, options) =
        (Vec::from_iter(1..=300), Resample::new(4).seed((1 << 63) + 2026).step(3).first_row(10));
    assert_eq!(options.draw(&weights).unwrap().as_slice(), Some(&[126, 196, 246, 288][..]));
    assert_eq!(
        options.method(Resampling::Stratified).draw(&weights).unwrap().as_slice(),
        Some(&[126, 180, 232, 271][..])
    );
}
