use fastrand::Rng;
use half::{bf16, f16};
use ndarray::{Array2, array};
use tercet::{Logprobs, SampleLogits};

use crate::data::*;
use crate::draws::{self, Uniforms};

fn check_definition<T: Precision>(rng: &mut Rng) {
    let vocabulary = edge(rng, 16_384);
    let (rows, kind) = (edge(rng, (50_000 / vocabulary).clamp(2, 64)), rng.u8(..6));
    let mut logits = Array2::from_shape_fn((rows, vocabulary), |(_, token)| match (kind, rng.f64()) {
        (0, value) => (value * 4.0).round() - 2.0,
        (1, value) if value < 0.9 => f64::NEG_INFINITY,
        (2, value) => value * 1e-3 + 1e3,
        (3, value) => (value - 0.5) * T::LARGEST * 2.0,
        (4, _) => token as f64 * 0.01,
        (_, value) => value.powi(8) * 12.0,
    });
    logits.column_mut(rng.usize(..vocabulary)).fill(-0.0);
    let logits = logits.mapv(T::of);
    let mut each = |choices: &[f64]| (0..rows).map(|_| pick(rng, choices)).collect::<Vec<_>>();
    let (temperature, top_p) =
        (each(&[0.0, 1e-50, 0.3, 1.0, 1.0, 7.0, 1e50]), each(&[0.0, 0.1, 0.5, 0.9, 1.0, 1.0]));
    let min_p = each(&[0.0, 0.0, 0.0, 0.05, 0.9, 1.0]);
    let top_k: Vec<usize> = (0..rows).map(|_| if rng.bool() { 0 } else { edge(rng, vocabulary) }).collect();
    let (seed, step, first_row) = (rng.u64(..), rng.u64(..), rng.u64(..1 << 40));
    let options = SampleLogits::new().temperature(&temperature).top_k(&top_k).top_p(&top_p).min_p(&min_p);
    let (options, input) = (options.seed(seed).step(step).first_row(first_row), relaid(rng, &logits));
    let (got, probabilities) =
        (options.draw(&input).unwrap(), options.filtered_softmax::<T>(&input).unwrap());
    let (count, kind) = (edge(rng, 6), pick(rng, &[Logprobs::Filtered, Logprobs::Raw]));
    let several = options.clone().num_samples(count).draw_with_logprobs::<f64>(&input, kind).unwrap();
    assert_eq!(options.num_samples(count).draw(&input).unwrap(), several.indices);
    for (row, logits) in logits.mapv(Into::<f64>::into).rows().into_iter().enumerate() {
        let (logits, place) = (logits.to_vec(), format!("row {row} of {rows}x{vocabulary}"));
        let [lone, further] =
            [2, 3].map(|purpose| Uniforms::new(seed, step, purpose, first_row + row as u64));
        let want = draws::token(&logits, temperature[row], top_k[row], top_p[row], min_p[row], &lone);
        assert_eq!((got[row], several.indices[[row, 0]]), (want, want), "{place}");
        let survivors = draws::survivors(&logits, temperature[row], top_k[row], top_p[row], min_p[row]);
        for number in 1..count {
            assert_eq!(
                several.indices[[row, number]],
                draws::further_token(&survivors, &further, number),
                "{place}"
            );
        }

        let is_plain = temperature[row] == 0.0 || (1e-30..1e30).contains(&temperature[row]);
        let filtered = log_softmax(&logits, temperature[row].max(1e-300), |token| survivors[token] > 0);
        for (token, want) in filtered.iter().map(|logprob| logprob.exp()).enumerate() {
            let got: f64 = probabilities[[row, token]].into();
            assert_eq!(got > 0.0, survivors[token] > 0, "{place}");
            assert!(!is_plain || (got - want).abs() <= 1e-5 * want + 2f64.powi(-39), "{place}");
        }
        let logprobs = if kind == Logprobs::Raw { log_softmax(&logits, 1.0, |_| true) } else { filtered };
        for number in (0..count).filter(|_| is_plain) {
            let want = logprobs[several.indices[[row, number]]];
            assert!(is_close(several.logprobs[[row, number]], want, 1e-5 * want.abs().max(1.0)), "{place}");
        }
    }
}

fn log_softmax(logits: &[f64], temperature: f64, is_kept: impl Fn(usize) -> bool) -> Vec<f64> {
    let largest = logits.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    let scaled = |token: usize| {
        if is_kept(token) { (logits[token] - largest) / temperature } else { f64::NEG_INFINITY }
    };
    let total: f64 = (0..logits.len()).map(|token| scaled(token).exp()).sum();
    (0..logits.len()).map(|token| scaled(token) - total.ln()).collect()
}

#[test]
fn every_path_follows_the_definition() {
    cases(200, check_definition::<f32>);
    cases(100, check_definition::<f64>);
}

#[test]
fn masses_are_as_exact_as_a_single_precision_softmax() {
    for gap in (0..30_000).map(|step| f64::from(step as f32 / -1000.0)) {
        let want = gap.exp() * 2f64.powi(40);
        assert!((draws::mass(gap, 0.0, 1.0) as f64 - want).abs() <= want * 1.2e-7 * (1.0 - gap) + 0.5);
    }
}

/// `tests/test_logits.py` pins the same tokens.
#[test]
fn tokens_are_pinned_in_every_float_type() {
    let logits = Array2::from_shape_fn((6, 1000), |(_, token)| (token * 37 % 101) as f32 / 16.0);
    let options = SampleLogits::new().temperature(0.7).top_k(300).top_p(0.8).min_p(0.1).seed(2026).step(4);
    let want = Ok(array![794, 199, 90, 352, 161, 715].into_dyn());
    assert_eq!(options.draw(&logits), want);
    assert_eq!(options.draw(&logits.mapv(f64::from)), want);
    assert_eq!(options.draw(&logits.mapv(f16::from_f32)), want);
    assert_eq!(options.draw(&logits.mapv(bf16::from_f32)), want);
    let several = options.num_samples(4).draw(logits.row(0)).unwrap();
    assert_eq!(several, array![794, 573, 30, 704].into_dyn());
}

#[test]
fn an_option_for_each_row_must_fit_the_rows() {
    let error = SampleLogits::new().step(&[1, 2, 3]).draw(&Array2::<f32>::zeros((2, 4))).unwrap_err();
    assert_eq!(error.to_string(), "step must have one value for each of 2 rows, not 3");
}
