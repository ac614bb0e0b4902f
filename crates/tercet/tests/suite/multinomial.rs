use fastrand::Rng;
use ndarray::{Array2, array};
use tercet::{Error, Multinomial, View, WeightedSampler};

use crate::data::*;
use crate::draws::{self, Uniforms};

/// Flat, skewed, sparse, sorted, tiny or huge weights, with a positive one in each row.
pub fn hard_weights<T: Precision>(rng: &mut Rng, rows: usize, categories: usize) -> Array2<T> {
    let kind = rng.u8(..8);
    let mut weights = Array2::from_shape_fn((rows, categories), |(row, category)| match (kind, rng.f64()) {
        (0, value) => value.powi(40),
        (1, value) => f64::from(value < 0.05),
        (2, _) => (category + 1) as f64,
        (3, value) => (value * 5.0).floor() * T::SMALLEST,
        (4, value) => value * T::LARGEST,
        (5, value) => T::SMALLEST.powf(1.8 * value - 0.8),
        (6, value) if row % 5 == 0 => value * T::SMALLEST.powf(0.8),
        (_, value) => value,
    });
    for mut row in weights.rows_mut() {
        row[rng.usize(..categories)] += T::SMALLEST;
    }
    weights.mapv(T::of)
}

fn check_definition<T: Precision>(rng: &mut Rng, replacement: bool) {
    // Many short rows, with few draws each, go one in each lane.
    let (most_categories, most_draws) = pick(rng, &[(70_000, 70_000), (70_000, 70_000), (64, 1024)]);
    let categories = edge(rng, most_categories);
    let rows = edge(rng, (100_000 / categories).clamp(2, 256));
    let weights = hard_weights::<T>(rng, rows, categories);
    let wide = weights.mapv(Into::<f64>::into);
    let positives =
        wide.rows().into_iter().map(|row| row.iter().filter(|&&weight| weight > 0.0).count()).min();
    let count = edge(rng, most_draws / rows).min(if replacement { usize::MAX } else { positives.unwrap() });
    let (seed, step, first_row) = (rng.u64(..), rng.u64(..), pick(rng, &[0, 7, (1 << 32) - 3, u64::MAX - 2]));
    let options = Multinomial::new(count).replacement(replacement).seed(seed).step(step).first_row(first_row);
    let got = options.draw::<usize>(&relaid(rng, &weights)).unwrap();
    if replacement {
        assert_eq!(options.draw_from(&WeightedSampler::new(&weights).unwrap()).as_ref(), Ok(&got));
    }
    for (row, (got, weights)) in got.rows().into_iter().zip(wide.rows()).enumerate() {
        let uniforms = Uniforms::new(seed, step, (!replacement).into(), first_row.wrapping_add(row as u64));
        let reference = if replacement { draws::with_replacement } else { draws::without_replacement };
        let want = reference(weights.as_slice().unwrap(), &uniforms, count);
        assert!(got.to_vec() == want, "row {row} of {rows}x{categories}, {count} draws");
        assert!(want.iter().all(|&category| weights[category] > 0.0));
    }
}

#[test]
fn every_path_with_replacement_follows_the_definition() {
    cases(200, |rng| check_definition::<f32>(rng, true));
    cases(200, |rng| check_definition::<f64>(rng, true));
}

#[test]
fn every_path_without_replacement_follows_the_definition() {
    cases(200, |rng| check_definition::<f32>(rng, false));
    cases(200, |rng| check_definition::<f64>(rng, false));
}

#[test]
fn the_definitions_parts_are_right() {
    assert_eq!(draws::philox(0, [0, 0]), [0xe169_c58d_6627_e8d5, 0x9b00_dbd8_bc57_ac4c]);
    let uniforms = Uniforms::new(0, 0, 0, 0);
    for uniform in (0..10_000).map(|index| uniforms.get(index)).chain([0.0, 1.0 - f64::EPSILON]) {
        let want = -(uniform + f64::EPSILON / 2.0).ln();
        assert!((draws::exponential(uniform) / want - 1.0).abs() < 1e-13);
    }
}

/// `tests/test_multinomial.py` pins the same draws.
#[test]
fn draws_are_pinned_through_views_and_slices() {
    let weights = array![[1u8, 2, 0, 3, 4, 5], [9, 1, 1, 1, 0, 9]];
    let slice =
        View::from_slice(&[1.0f32, 9., 2., 1., 0., 1., 3., 1., 4., 0., 5., 9.], &[2, 6], &[1, 2]).unwrap();
    for input in [View::from(&weights), slice] {
        let options = Multinomial::new(5).seed((1 << 63) + 2026).step(3).first_row(10);
        assert_eq!(
            options.draw::<i32>(input.clone()).unwrap(),
            array![[4, 3, 5, 5, 4], [0, 5, 0, 5, 0]].into_dyn()
        );
        assert_eq!(
            options.replacement(false).draw::<i64>(input).unwrap(),
            array![[4, 1, 3, 5, 0], [5, 3, 0, 2, 1]].into_dyn()
        );
    }
}

#[test]
fn the_lowest_faulty_row_is_named() {
    for (categories, replacement, count) in [(3, true, 1), (3, false, 1), (5000, true, 0), (5000, false, 2)] {
        for fault in [-1.0, f32::NAN, f32::INFINITY] {
            let mut weights = Array2::from_elem((1000, categories), 1.0);
            (weights[[613, 2]], weights[[614, 0]], weights[[999, 1]]) = (fault, fault, fault);
            let error = Multinomial::new(count).replacement(replacement).draw::<i32>(&weights).unwrap_err();
            assert!(error.to_string().starts_with(&format!("input row 613 has weight {fault:?} at index 2")));
        }
    }
}

#[test]
fn indices_must_fit_their_type() {
    let weights = View::from_slice(&[1.0f32], &[(1 << 31) + 1], &[0]).unwrap();
    assert!(matches!(Multinomial::new(1).draw::<i32>(weights), Err(Error::Value { argument: "input", .. })));
}

#[test]
fn threads_change_no_draw() {
    let weights = hard_weights::<f32>(&mut Rng::with_seed(3), 1, 1_000_000).mapv(|weight| weight + 1e-9);
    for (count, replacement) in [(3, true), (300_000, true), (100, false), (300_000, false)] {
        assert_same_on_any_threads(|| {
            Multinomial::new(count).replacement(replacement).seed(1).draw::<i32>(&weights)
        });
    }
}
