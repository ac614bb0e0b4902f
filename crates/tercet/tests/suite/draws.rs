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

fn block_starts(weights: &[f64]) -> Vec<f64> {
    let mut starts = vec![0.0];
    for block in weights.chunks(256) {
        let mut partials = [0.0; 16];
        block.iter().enumerate().for_each(|(index, weight)| partials[index % 16] += weight);
        for half in [8, 4, 2, 1] {
            (0..half).for_each(|index| partials[index] += partials[index + half]);
        }
        starts.push(starts[starts.len() - 1] + partials[0]);
    }
    starts
}

pub fn with_replacement(weights: &[f64], uniforms: &Uniforms, count: usize) -> Vec<usize> {
    let scale = match *block_starts(weights).last().unwrap() {
        f64::INFINITY => 2f64.powi(-512),
        total if total < 2f64.powi(-512) => 2f64.powi(512),
        _ => 1.0,
    };
    let weights: Vec<f64> = weights.iter().map(|weight| weight * scale).collect();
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

pub fn exponential(uniform: f64) -> f64 {
    let (m, e) = split(uniform + 2f64.powi(-53));
    let (m, e) = if m >= std::f64::consts::SQRT_2 { (m / 2.0, e + 1) } else { (m, e) };
    let s = (1.0 - m) / (1.0 + m);
    let series =
        [13.0, 11.0, 9.0, 7.0, 5.0, 3.0, 1.0].iter().fold(2.0 / 15.0, |sum, odd| sum * (s * s) + 2.0 / odd);
    s * series - e as f64 * std::f64::consts::LN_2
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
