use fastrand::Rng;
use ndarray::array;
use tercet::MultinomialCounts;

use crate::data::*;
use crate::draws::{self, Btrs, Uniforms};
use crate::multinomial::hard_weights;

fn check_definition<T: Precision>(rng: &mut Rng) {
    let categories = edge(rng, 4096);
    let rows = edge(rng, (5000 / categories).clamp(2, 256));
    let weights = hard_weights::<T>(rng, rows, categories);
    let totals: Vec<u64> =
        (0..rows).map(|_| pick(rng, &[0, 1, 1 << 53]).max(rng.u64(..1 << 53) >> rng.u32(..54))).collect();
    let (seed, step, first_row) = (rng.u64(..), rng.u64(..), pick(rng, &[0, 7, u64::MAX - 2]));
    let options = MultinomialCounts::new(&totals).seed(seed).step(step).first_row(first_row);
    let got = options.draw(&relaid(rng, &weights)).unwrap();
    for (row, (got, weights)) in
        got.rows().into_iter().zip(weights.mapv(Into::<f64>::into).rows()).enumerate()
    {
        let uniforms = Uniforms::new(seed, step, 4, first_row.wrapping_add(row as u64));
        assert!(got.to_vec() == draws::counts(&weights.to_vec(), &uniforms, totals[row]), "row {row}");
        assert_eq!(got.sum(), totals[row]);
        assert!(got.iter().zip(weights).all(|(&count, &weight)| count == 0 || weight > 0.0));
    }
}

#[test]
fn every_path_follows_the_definition() {
    cases(100, check_definition::<f32>);
    cases(100, check_definition::<f64>);
}

/// Trials and a chance whose mean is 10 or more, often at an end of that range.
fn for_rejection(rng: &mut Rng) -> (f64, f64) {
    let most = pick(rng, &[6.0, 12.0, 53.0]);
    let n = f64::exp2((most * 1.1 * rng.f64()).min(most)).floor().max(20.0);
    let least = (10.0 / n).next_up().min(0.5);
    (n, least * (0.5 / least).powf((1.4 * rng.f64().powi(3) - 0.01).clamp(0.0, 1.0)))
}

/// If the hat lies above the chances and the squeeze below, a rejection method's law is exact.
#[test]
fn the_hat_and_the_squeeze_hold_the_chances_between_them() {
    cases(400, |rng| {
        let (n, p) = for_rejection(rng);
        let (btrs, start) = (Btrs::new(n, p), rng.f64());
        for u in (0..4000).map(|step| (f64::from(step) + start) / 4000.0) {
            let Some(ln_ratio) = btrs.offset(u).map(|offset| btrs.ln_ratio(offset)) else { continue };
            assert!(btrs.ln_height(u, 1.0) >= ln_ratio, "hat: {n} trials of {p}, at {u}");
            let v = 0.92 - 4.2 / (1.15 + 2.53 * btrs.spread);
            assert!(
                !btrs.is_in_squeeze(u, v) || btrs.ln_height(u, v) <= ln_ratio,
                "squeeze: {n} of {p}, at {u}"
            );
        }
    });
}

/// One rounding of `p` moves a count's chance by `offset` roundings, so no method can do much better.
#[test]
fn the_acceptance_test_does_not_cancel() {
    cases(200, |rng| {
        let (n, p) = for_rejection(rng);
        let btrs = Btrs::new(n, p);
        // From each count to the next, the chance changes by a plain ratio.
        let start = ((12.0 * rng.f64() - 6.0) * btrs.spread).floor().clamp(-btrs.mode, n - btrs.mode);
        let (mut exact, first) = (Exact::default(), btrs.ln_ratio(start));
        for offset in
            (0..2000).map(|step| start + f64::from(step)).take_while(|offset| btrs.mode + offset < n)
        {
            let count = btrs.mode + offset;
            exact = exact.add(((n - count) * p / ((count + 1.0) * (1.0 - p))).ln());
            let (error, size) =
                (btrs.ln_ratio(offset + 1.0) - first - exact.value(), start.abs() + offset.abs());
            assert!(
                error.abs() < 1e-12 * (2.0 + exact.value().abs() + size.min(100.0)) + 1e-15 * size,
                "{n} of {p}, {count}: {error}"
            );
        }
        assert!(btrs.ln_ratio(0.0) == 0.0);
    });
}

#[test]
fn inversion_starts_from_the_right_chance() {
    cases(20_000, |rng| {
        let n = f64::exp2(53.0 * rng.f64().powi(3)).floor();
        let p = (10.0 / n).min(0.5) * f64::exp2(-60.0 * rng.f64().powi(8));
        let exponent = n * (-p).ln_1p();
        assert!(
            (draws::chance_of_none(n, p) / exponent.exp() - 1.0).abs() < 1e-15 - 1e-13 * exponent,
            "{n} of {p}"
        );
    });
}

#[test]
fn threads_change_no_count() {
    let weights = hard_weights::<f32>(&mut Rng::with_seed(3), 1, 100_000);
    assert_same_on_any_threads(|| MultinomialCounts::new(1 << 30).seed(1).draw(&weights));
}

/// `tests/test_counts.py` pins the same.
#[test]
fn counts_are_pinned() {
    let options = MultinomialCounts::new(&[30, 1 << 53]).seed((1 << 63) + 2026).step(3).first_row(10);
    assert_eq!(
        options.draw(&array![[1, 2, 0, 9], [9, 1, 1, 4]]),
        Ok(array![[1, 2, 0, 27], [5404319537516240, 600479949889550, 600479932404182, 2401919834931020]]
            .into_dyn())
    );
}
