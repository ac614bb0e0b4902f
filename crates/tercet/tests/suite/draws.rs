//! `docs/draws.md`, line by line, in scalar code. Released draws never change, so neither may this file's.

pub struct Uniforms {
    key: u64,
    row: u64,
}

pub fn philox(key: u64, counter: [u64; 2]) -> [u64; 2] {
    let halves = |word: u64| [word as u32, (word >> 32) as u32];
    let ([mut k0, mut k1], [mut c0, mut c1], [mut c2, mut c3]) =
        (halves(key), halves(counter[0]), halves(counter[1]));
    for _ in 0..10 {
        let ([low0, high0], [low1, high1]) =
            (halves(0xd251_1f53 * u64::from(c0)), halves(0xcd9e_8d57 * u64::from(c2)));
        [c0, c1, c2, c3] = [high1 ^ c1 ^ k0, low1, high0 ^ c3 ^ k1, low0];
        (k0, k1) = (k0.wrapping_add(0x9e37_79b9), k1.wrapping_add(0xbb67_ae85));
    }
    [u64::from(c0) | u64::from(c1) << 32, u64::from(c2) | u64::from(c3) << 32]
}

impl Uniforms {
    pub fn new(seed: u64, step: u64, purpose: u64, row: u64) -> Self {
        let [key, mask] = philox(seed, [step, purpose]);
        Self { key, row: row ^ mask }
    }

    pub fn get(&self, index: usize) -> f64 {
        (philox(self.key, [index as u64 / 2, self.row])[index % 2] >> 12) as f64 * 2f64.powi(-52)
    }
}

fn block_mass(block: &[f64]) -> f64 {
    let mut partials = [0.0; 16];
    block.iter().enumerate().for_each(|(index, weight)| partials[index % 16] += weight);
    for half in [8, 4, 2, 1] {
        (0..half).for_each(|index| partials[index] += partials[index + half]);
    }
    partials[0]
}

fn block_starts(weights: &[f64]) -> Vec<f64> {
    let mut starts = vec![0.0];
    weights.chunks(256).for_each(|block| starts.push(starts[starts.len() - 1] + block_mass(block)));
    starts
}

fn rescaled(weights: &[f64]) -> Vec<f64> {
    let scale = match *block_starts(weights).last().unwrap() {
        f64::INFINITY => 2f64.powi(-512),
        total if total < 2f64.powi(-512) => 2f64.powi(512),
        _ => 1.0,
    };
    weights.iter().map(|weight| weight * scale).collect()
}

pub fn with_replacement(weights: &[f64], uniforms: &Uniforms, count: usize) -> Vec<usize> {
    let weights = rescaled(weights);
    let starts = block_starts(&weights);
    let draw = |index| {
        let target = uniforms.get(index) * starts[starts.len() - 1];
        let block = starts[1..].iter().position(|&end| end > target).unwrap();
        let (mut prefix, mut last_positive) = (0.0, 0);
        for (category, &weight) in weights.iter().enumerate().skip(256 * block).take(256) {
            prefix += weight;
            if starts[block] + prefix > target {
                return category;
            }
            last_positive = if weight > 0.0 { category } else { last_positive };
        }
        last_positive
    };
    (0..count).map(draw).collect()
}

/// `(m, e)` with `value = m * 2^e` and `1 <= m < 2`.
fn split(value: f64) -> (f64, i64) {
    let (normal, shift) = if value.is_normal() { (value, 0) } else { (value * 2f64.powi(64), 64) };
    (
        f64::from_bits(normal.to_bits() << 12 >> 12 | 1023 << 52),
        (normal.to_bits() >> 52) as i64 - 1023 - shift,
    )
}

fn series(s: f64) -> f64 {
    s * [13.0, 11.0, 9.0, 7.0, 5.0, 3.0, 1.0].iter().fold(2.0 / 15.0, |sum, odd| sum * (s * s) + 2.0 / odd)
}

fn minus_ln(value: f64) -> f64 {
    let (m, e) = split(value);
    let (m, e) = if m >= std::f64::consts::SQRT_2 { (m / 2.0, e + 1) } else { (m, e) };
    series((1.0 - m) / (1.0 + m)) - e as f64 * std::f64::consts::LN_2
}

pub fn exponential(uniform: f64) -> f64 {
    minus_ln(uniform + 2f64.powi(-53))
}

pub fn without_replacement(weights: &[f64], uniforms: &Uniforms, count: usize) -> Vec<usize> {
    let mut order: Vec<usize> = (0..weights.len()).filter(|&category| weights[category] > 0.0).collect();
    order.sort_by_cached_key(|&category| {
        let (m, e) = split(weights[category]);
        let (quotient_m, quotient_e) = split(exponential(uniforms.get(category)) / m);
        (quotient_e - e, quotient_m.to_bits() >> 1, category)
    });
    order[..count].to_vec()
}

pub fn mass(logit: f64, largest: f64, temperature: f64) -> u64 {
    let rate = ((std::f64::consts::LOG2_E / temperature) as f32).clamp(f32::MIN_POSITIVE, f32::MAX);
    let z = ((logit - largest) as f32 * rate).max(-64.0);
    let (n, coefficients) = (
        z.round_ties_even(),
        [0x3922_09c5, 0x3aaf_8448, 0x3c1d_952a, 0x3d63_57b6, 0x3e75_fdf0, 0x3f31_7218, 0x3f80_0000],
    );
    let power = coefficients.into_iter().fold(0.0, |sum, bits| sum * (z - n) + f32::from_bits(bits));
    (f64::from(power) * 2f64.powi(40 + n as i32)).round_ties_even() as u64
}

pub fn token(
    logits: &[f64],
    temperature: f64,
    top_k: usize,
    top_p: f64,
    min_p: f64,
    uniforms: &Uniforms,
) -> usize {
    let mut order: Vec<usize> = (0..logits.len()).collect();
    order.sort_by(|&a, &b| logits[b].partial_cmp(&logits[a]).unwrap());
    let (first, mut candidates) =
        (order[0], &order[..if top_k == 0 { order.len() } else { top_k.min(order.len()) }]);
    if temperature == 0.0 {
        return first;
    }
    let mass = |token: usize| u128::from(mass(logits[token], logits[first], temperature));
    let total = |tokens: &[usize]| tokens.iter().map(|&token| mass(token)).sum::<u128>();
    let whole = total(candidates);
    for round in 0.. {
        let target = ((uniforms.get(round) * 2f64.powi(52)) as u128 * total(candidates)) >> 52;
        let (mut by_index, mut sum) = (candidates.to_vec(), 0);
        by_index.sort_unstable();
        let token = by_index.into_iter().find(|&token| (sum += mass(token), sum > target).1).unwrap();
        candidates = &candidates[..candidates.iter().position(|&other| other == token).unwrap()];
        let is_in_nucleus = top_p == 1.0 || (total(candidates) as f64) < top_p * whole as f64;
        if total(candidates) == 0 || is_in_nucleus && mass(token) as f64 >= min_p * 2f64.powi(40) {
            return token;
        }
    }
    unreachable!()
}

/// Each token's mass, or 0 unless it survives.
pub fn survivors(logits: &[f64], temperature: f64, top_k: usize, top_p: f64, min_p: f64) -> Vec<u128> {
    let mut order: Vec<usize> = (0..logits.len()).collect();
    order.sort_by(|&a, &b| logits[b].partial_cmp(&logits[a]).unwrap());
    order.truncate(if temperature == 0.0 {
        1
    } else if top_k == 0 {
        logits.len()
    } else {
        top_k
    });
    let mass = |token: usize| u128::from(mass(logits[token], logits[order[0]], temperature));
    let whole: u128 = order.iter().map(|&token| mass(token)).sum();
    let (mut masses, mut before) = (vec![0; logits.len()], 0);
    for &token in &order {
        let is_in_nucleus = top_p == 1.0 || (before as f64) < top_p * whole as f64;
        if before == 0 || is_in_nucleus && mass(token) as f64 >= min_p * 2f64.powi(40) {
            masses[token] = mass(token);
        }
        before += mass(token);
    }
    masses
}

/// Draw `number` of a row, from 1 on.
pub fn further_token(survivors: &[u128], uniforms: &Uniforms, number: usize) -> usize {
    let bits = (uniforms.get(number - 1) * 2f64.powi(52)) as u128;
    let (target, mut sum) = ((bits * survivors.iter().sum::<u128>()) >> 52, 0);
    survivors.iter().position(|mass| (sum += mass, sum > target).1).unwrap()
}

pub fn resampled(weights: &[f64], uniforms: &Uniforms, count: usize, is_stratified: bool) -> Vec<usize> {
    let weights = rescaled(weights);
    let (starts, mut thresholds) = (block_starts(&weights), Vec::new());
    for (block, weights) in weights.chunks(256).enumerate() {
        let mut sum = 0.0;
        for (index, weight) in weights.iter().enumerate() {
            sum += weight;
            let is_last = weights[index + 1..].iter().all(|&later| later == 0.0);
            thresholds.push(if is_last {
                starts[block + 1]
            } else {
                starts[block + 1].min(starts[block] + sum)
            });
        }
    }
    let total = starts[starts.len() - 1];
    let draw = |j: usize| {
        let u = uniforms.get(if is_stratified { 2 * j } else { 0 });
        let is_past = |x: f64| x.floor() > j as f64 || x.floor() == j as f64 && x.fract() > u;
        thresholds
            .partition_point(|&threshold| threshold < total && !is_past(threshold * (count as f64 / total)))
    };
    (0..count).map(draw).collect()
}

fn minus_ln_ratio(a: f64, b: f64, difference: f64) -> f64 {
    let s = difference / (a + b);
    if s.abs() < 0.125 { series(s) } else { minus_ln(a / b) }
}

/// The chance of no success, for a mean below 10.
pub fn chance_of_none(n: f64, p: f64) -> f64 {
    let x = n * minus_ln_ratio(1.0 - p, 1.0, p);
    let h = (x * std::f64::consts::LOG2_E + 0.5).floor();
    let factorial = |degree: u64| (1..=degree).product::<u64>() as f64;
    let r = h * std::f64::consts::LN_2 - x;
    ((1..=12).rev().fold(0.0, |sum, degree| (sum + 1.0 / factorial(degree)) * r) + 1.0) * 2f64.powi(-h as i32)
}

fn stirling_tail(k: f64) -> f64 {
    const SMALL: [u64; 10] = [
        0x3fb4_c071_bcda_0a5b,
        0x3fa5_2a9b_923e_a649,
        0x3f9c_579a_268d_80b3,
        0x3f95_4a26_62fd_78a9,
        0x3f91_0b4e_513f_cbed,
        0x3f8c_6b16_7beb_df36,
        0x3f88_5d4d_612e_4a86,
        0x3f85_5280_5e7b_3076,
        0x3f82_f487_1b12_ab64,
        0x3f81_0f9d_4c07_43a7,
    ];
    let r = 1.0 / (k + 1.0);
    let series =
        [1260.0, 360.0, 12.0].iter().fold(1.0 / 1680.0, |sum, divisor| 1.0 / divisor - sum * (r * r)) * r;
    if k < 10.0 { f64::from_bits(SMALL[k as usize]) } else { series }
}

/// The transformed rejection of a mean from 10 on.
pub struct Btrs {
    n: f64,
    p: f64,
    pub mode: f64,
    pub spread: f64,
    a: f64,
    b: f64,
}

impl Btrs {
    pub fn new(n: f64, p: f64) -> Self {
        let spread = (n * p * (1.0 - p)).sqrt();
        let b = 1.15 + 2.53 * spread;
        Self { n, p, mode: (n * p + p).floor(), spread, a: -0.0873 + 0.0248 * b + 0.01 * p, b }
    }

    /// The count that `u` proposes less the mode, unless it is out of range.
    pub fn offset(&self, u: f64) -> Option<f64> {
        let edge = 0.5 - (u - 0.5).abs();
        let d = ((2.0 * self.a / edge + self.b) * (u - 0.5) + (self.n * self.p - self.mode + 0.5)).floor();
        (-self.mode..=self.n - self.mode).contains(&d).then_some(d)
    }

    pub fn is_in_squeeze(&self, u: f64, v: f64) -> bool {
        0.5 - (u - 0.5).abs() >= 0.07 && v <= 0.92 - 4.2 / self.b
    }

    pub fn ln_height(&self, u: f64, v: f64) -> f64 {
        let edge = 0.5 - (u - 0.5).abs();
        let (height, hat) =
            ((v + 2f64.powi(-53)) * ((2.83 + 5.1 / self.b) * self.spread), self.a / (edge * edge) + self.b);
        -minus_ln_ratio(height, hat, hat - height)
    }

    /// The logarithm of the count's chance over the mode's.
    pub fn ln_ratio(&self, d: f64) -> f64 {
        let (&Self { n, p, mode: m, .. }, q) = (self, 1.0 - self.p);
        let (k, w, l) = (m + d, m + 1.0, n - m + 1.0);
        (k + 0.5) * minus_ln_ratio(k + 1.0, w, -d) + (n - k + 0.5) * minus_ln_ratio(n - k + 1.0, l, d)
            - d * minus_ln_ratio(p * l, q * w, q * w - p * l)
            + ((stirling_tail(m) + stirling_tail(n - m)) - (stirling_tail(k) + stirling_tail(n - k)))
    }
}

fn binomial(n: f64, p: f64, uniforms: &Uniforms, number: usize) -> f64 {
    let attempt = |attempt: usize| {
        let [mut u, v] = [0, 1].map(|word| uniforms.get(2 * (number + (attempt << 48)) + word));
        if n * p >= 10.0 {
            let btrs = Btrs::new(n, p);
            let is_accepted = |d: &f64| btrs.is_in_squeeze(u, v) || btrs.ln_height(u, v) <= btrs.ln_ratio(*d);
            return btrs.offset(u).filter(is_accepted).map(|d| btrs.mode + d);
        } else if u < 1.0 - n * p {
            return Some(0.0);
        }
        let mut chance = chance_of_none(n, p);
        (0..=n.min(100.0) as u32).map(f64::from).find(|k| {
            let is_reached = u < chance;
            u -= chance;
            chance *= p / (1.0 - p) * (n - k) / (k + 1.0);
            is_reached
        })
    };
    (0..).find_map(attempt).unwrap()
}

fn dealt(mut n: f64, weights: &[f64], uniforms: &Uniforms, first: usize) -> Vec<f64> {
    let share = |(index, &weight): (usize, &f64)| {
        let later = weights[index + 1..].iter().rev().fold(0.0, |sum, weight| sum + weight);
        let p = weight.min(later) / (weight + later);
        let fewer = if n > 0.0 && p > 0.0 { binomial(n, p, uniforms, first + index) } else { 0.0 };
        let count = if weight > later { n - fewer } else { fewer };
        n -= count;
        count
    };
    weights.iter().enumerate().map(share).collect()
}

pub fn counts(weights: &[f64], uniforms: &Uniforms, n: u64) -> Vec<u64> {
    let weights: Vec<f64> = rescaled(weights).iter().map(|weight| weight / 2.0).collect();
    let masses: Vec<f64> = weights.chunks(256).map(block_mass).collect();
    let blocks = dealt(n as f64, &masses, uniforms, 1 << 47).into_iter().zip(weights.chunks(256)).enumerate();
    blocks
        .flat_map(|(block, (n, weights))| dealt(n, weights, uniforms, 256 * block))
        .map(|n| n as u64)
        .collect()
}
