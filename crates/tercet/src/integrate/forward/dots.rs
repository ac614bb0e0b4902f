//! The inner loops of whole integrals: samples times weights, added to compensated sums.

use std::ops::Range;

use crate::integrate::options::Rule;
use crate::integrate::simpson;
use crate::runtime::array::{buffer::Scratch, matrix::Rows};
use crate::runtime::exec::threads::ranges;
use crate::runtime::simd::{
    CACHE_LINE, Lanes, MAX_LANES, READ_AHEAD, Real, Simd, Vector, dispatch, fold_each, prefetch, two_sum,
};

/// Along a line, sixteen sums take at most this many samples between compensated additions.
pub const CHAIN: usize = 16 * Rule::Trapezoid.chain();
/// Across lines, this many rows of samples are read side by side.
pub const STREAMS: usize = 8;
const _: () = assert!(STREAMS.is_multiple_of(2), "segments are multiples of it, and split no pair of panels");

/// A running sum for each line, with its rounding error.
#[derive(Default)]
pub struct Sums {
    values: Scratch<f64>,
    padded: usize,
}

impl Sums {
    pub fn clear(&mut self, lines: usize) {
        self.padded = lines.next_multiple_of(MAX_LANES);
        self.values.take(2 * self.padded).fill(0.0);
    }

    #[inline(always)]
    pub fn parts(&mut self) -> (&mut [f64], &mut [f64]) {
        self.values.take(2 * self.padded).split_at_mut(self.padded)
    }

    /// The quotients, and whether all are finite.
    pub fn finish(&mut self, lines: usize, divisor: f64) -> (&mut [f64], bool) {
        #[inline(always)]
        fn divide(sums: &mut [f64], errors: &[f64], quotient: impl Fn(f64) -> f64) -> bool {
            sums.iter_mut().zip(errors).fold(true, |all, (sum, error)| {
                *sum = quotient(*sum + error);
                all & sum.is_finite()
            })
        }
        let (sums, errors) = self.parts();
        let sums = &mut sums[..lines];
        // Short lines would spend much of their time dividing.
        let are_finite = if divisor == 2.0 {
            dispatch!(divide(sums, errors, |sum| sum * 0.5))
        } else {
            dispatch!(divide(sums, errors, |sum| sum / divisor))
        };
        (sums, are_finite)
    }
}

/// Each row of `y` is a line.
#[inline(always)]
pub fn add_along<S: Simd, T: Real>(y: Rows<T>, weights: &[f64], sums: &mut [f64], errors: &mut [f64]) {
    let lanes = S::F64::LANES;
    let grouped = y.rows() / lanes * lanes;
    for first in (0..grouped).step_by(lanes) {
        // Either rule may use the shorter chain.
        for chain in ranges(y.columns(), Rule::Simpson.chain() * lanes) {
            add_part(dots::<S, T>(y, first, chain, weights), &mut sums[first..], &mut errors[first..]);
        }
    }
    // `dot` has two sets of sums, which halves its chains.
    for (line, (sum, error)) in sums.iter_mut().zip(errors).enumerate().skip(grouped) {
        for (y, weights) in y.row(line).chunks(CHAIN).zip(weights.chunks(CHAIN)) {
            add_one(dot::<S, T, f64, false>(y, weights, weights), sum, error);
        }
    }
}

/// Like [`add_along`], where each sample weighs two steps, and one if it is among the line's `ends`. If `is_f32_result`,
/// groups of four `f32`s are added as such: two roundings, of the three that an `f32` result is allowed.
/// The samples' sum may overflow where their areas' doesn't.
#[inline(always)]
pub fn add_even<S: Simd, T: Real>(
    y: Rows<T>,
    step: f64,
    ends: [bool; 2],
    is_f32_result: bool,
    sums: &mut [f64],
    errors: &mut [f64],
) {
    let (last, weight) = (y.columns() - 1, step + step);
    for (line, (sum, error)) in sums.iter_mut().zip(errors).enumerate() {
        let (y, [first_weight, last_weight]) =
            (y.row(line), ends.map(|is_end| if is_end { step } else { weight }));
        add_one(y[0].wide() * first_weight + y[last].wide() * last_weight, sum, error);
        let (area, lost) = even_area::<S, T>(&y[1..last], weight, T::IS_F32 && is_f32_result);
        *error += lost;
        add_one(area, sum, error);
    }
}

/// `weight` times the sum of `y`, and its rounding error.
#[inline(always)]
fn even_area<S: Simd, T: Real>(y: &[T], weight: f64, is_f32_result: bool) -> (f64, f64) {
    let (sixteens, rest) = y.as_chunks::<16>();
    let (quarter, mut area, mut error) = (sixteens.len() / 4, 0.0, 0.0);
    // Memory serves four distant streams faster than one.
    let (stream_stride, stride) = if quarter >= 128 { (quarter, 1) } else { (1, 4) };
    let mut sums = S::load_sixteen_partial(rest);
    for sixteen in &sixteens[4 * quarter..] {
        sums = sums + S::load_sixteen(sixteen);
    }
    for first in (0..quarter.max(1)).step_by(CHAIN / 16) {
        for index in first..quarter.min(first + CHAIN / 16) {
            let at = |stream: usize| &sixteens[stream * stream_stride + index * stride];
            let four = [at(0), at(1), at(2), at(3)];
            for sixteen in four {
                prefetch_past(sixteen, READ_AHEAD / 4 * stride);
            }
            sums = sums + add_four::<S, T>(four, is_f32_result);
        }
        add_one(S::sum_sixteen(sums) * weight, &mut area, &mut error);
        sums = Lanes::zero();
    }
    (area, error)
}

#[inline(always)]
fn add_four<S: Simd, T: Real>([a, b, c, d]: [&[T; 16]; 4], is_f32_result: bool) -> S::F64x16 {
    if !is_f32_result {
        let load = S::load_sixteen::<T>;
        return (load(a) + load(b)) + (load(c) + load(d));
    }
    let (mut sums, load) = ([T::zero(); 16], <T::Vector<S>>::load);
    for lane in (0..16).step_by(<T::Vector<S>>::LANES) {
        ((load(&a[lane..]) + load(&b[lane..])) + (load(&c[lane..]) + load(&d[lane..])))
            .store(&mut sums[lane..]);
    }
    S::load_sixteen(&sums)
}

/// Simpson's rule for lines with an x of their own, times `scale`. Tells whether an x may repeat.
#[inline(always)]
pub fn add_own_parabolas<S: Simd, T: Real>(
    y: Rows<T>,
    (x, scale): (Rows<T>, f64),
    samples: Range<usize>,
    sums: &mut [f64],
    errors: &mut [f64],
) -> bool {
    const PANELS: usize = 16 * Rule::Simpson.chain();
    let (end, mut may_repeat) = (samples.end.min(y.columns() - 1), false);
    for (line, (sum, error)) in sums.iter_mut().zip(errors).take(y.rows()).enumerate() {
        let (y, x) = (y.row(line), x.row(line));
        for panels in (samples.start..end).step_by(PANELS).map(|start| start..end.min(start + PANELS)) {
            if scale != 1.0 {
                add_one(simpson::area::<S, T>(y, x, scale, panels), sum, error);
                continue;
            }
            let area = simpson::area::<S, T>(y, x, 1.0, panels.clone());
            if !area.is_finite() {
                may_repeat |= simpson::may_repeat(&x[panels.start.saturating_sub(1)..=panels.end]);
            }
            add_one(area, sum, error);
        }
    }
    may_repeat
}

/// For lines with an x of their own. Reading both at once is twice as fast as reading them in turn.
#[inline(always)]
pub fn add_own_trapezoids<S: Simd, T: Real>(
    y: Rows<T>,
    x: Rows<T>,
    samples: Range<usize>,
    sums: &mut [f64],
    errors: &mut [f64],
) {
    let last = y.columns() - 1;
    for (line, (sum, error)) in sums.iter_mut().zip(errors).take(y.rows()).enumerate() {
        let (y, x) = (y.row(line), x.row(line));
        for (end, from, to) in [(0, 0, 1), (last, last - 1, last)] {
            if samples.contains(&end) {
                add_one(y[end].wide() * (x[to].wide() - x[from].wide()), sum, error);
            }
        }
        for start in (samples.start.max(1)..samples.end.min(last)).step_by(CHAIN) {
            let end = samples.end.min(last).min(start + CHAIN);
            let area = dot::<S, T, T, true>(&y[start..end], &x[start + 1..=end], &x[start - 1..end - 1]);
            add_one(area, sum, error);
        }
    }
}

/// Asks for the sixteen values that lie so many `bytes` after these.
#[inline(always)]
fn prefetch_past<T>(sixteen: &[T; 16], bytes: usize) {
    for line in (0..size_of_val(sixteen)).step_by(CACHE_LINE) {
        prefetch(sixteen.as_ptr().wrapping_byte_add(line + bytes));
    }
}

#[inline(always)]
fn add_one(part: f64, sum: &mut f64, error: &mut f64) {
    let (total, lost) = two_sum(*sum, part);
    (*sum, *error) = (total, *error + lost);
}

#[inline(always)]
fn add_part<V: Lanes>(part: V, sums: &mut [V::Scalar], errors: &mut [V::Scalar]) {
    let (total, lost) = V::load(sums).two_sum(part);
    total.store(sums);
    (V::load(errors) + lost).store(errors);
}

/// One line in each lane, from `first` on.
#[inline(always)]
fn dots<S: Simd, T: Real>(y: Rows<T>, first: usize, samples: Range<usize>, weights: &[f64]) -> S::F64 {
    let (lanes, weights) = (S::F64::LANES, &weights[samples.clone()]);
    let (mut sums, mut lines) = ([S::F64::zero(); MAX_LANES], [&y.row(first)[..0]; MAX_LANES]);
    for (lane, line) in lines[..lanes].iter_mut().enumerate() {
        *line = &y.row(first + lane)[samples.clone()];
        if y.columns() <= 64 {
            y.prefetcher().skip_rows(first + lane + 8 * lanes).prefetch(1, samples.clone());
        }
    }
    let mut start = 0;
    while start + lanes <= weights.len() {
        let weights = S::F64::load(&weights[start..]);
        for lane in 0..lanes {
            sums[lane] = T::load_wide::<S>(&lines[lane][start..]).mul_add(weights, sums[lane]);
        }
        start += lanes;
    }
    if start < weights.len() {
        let weights = S::F64::load_partial(&weights[start..]);
        for lane in 0..lanes {
            sums[lane] = T::load_wide_partial::<S>(&lines[lane][start..]).mul_add(weights, sums[lane]);
        }
    }
    fold_each(sums, std::ops::Add::add)
}

/// The sum of `y * weights`, or if `LESS`, of `y * (weights - less)`.
#[inline(always)]
fn dot<S: Simd, T: Real, W: Real, const LESS: bool>(y: &[T], weights: &[W], less: &[W]) -> f64 {
    let (y, weights, less) = (y.as_chunks::<16>(), weights.as_chunks::<16>(), less.as_chunks::<16>());
    let mut sums = S::F64x16::zero();
    if !y.1.is_empty() {
        let less = if LESS { S::load_sixteen_partial(less.1) } else { Lanes::zero() };
        sums = S::load_sixteen_partial(y.1) * (S::load_sixteen_partial(weights.1) - less);
    }
    // Two sums take turns, since each addition waits for the one before.
    let mut others = S::F64x16::zero();
    for ((y, weights), less) in y.0.iter().zip(weights.0).zip(less.0) {
        prefetch_past(y, READ_AHEAD);
        let less = if LESS { S::load_sixteen(less) } else { Lanes::zero() };
        (sums, others) = (others, S::load_sixteen(y).mul_add(S::load_sixteen(weights) - less, sums));
    }
    S::sum_sixteen(sums + others)
}

/// Each column of `y` is a line. `weights` has one for each row if `SHARED`, else for each value.
#[inline(always)]
pub fn add_across<S: Simd, T: Real, const SHARED: bool>(y: Rows<T>, weights: &[f64], sums: &mut Sums) {
    let (sums, errors) = sums.parts();
    let mut row = 0;
    while row < y.rows() {
        row += match y.rows() - row {
            STREAMS.. => add_rows::<S, T, SHARED, STREAMS>(y, row, weights, sums, errors),
            4.. => add_rows::<S, T, SHARED, 4>(y, row, weights, sums, errors),
            3 => add_rows::<S, T, SHARED, 3>(y, row, weights, sums, errors),
            2 => add_rows::<S, T, SHARED, 2>(y, row, weights, sums, errors),
            _ => add_rows::<S, T, SHARED, 1>(y, row, weights, sums, errors),
        };
    }
}

/// Returns `ROWS`.
#[inline(always)]
fn add_rows<S: Simd, T: Real, const SHARED: bool, const ROWS: usize>(
    y: Rows<T>,
    first: usize,
    weights: &[f64],
    sums: &mut [f64],
    errors: &mut [f64],
) -> usize {
    let (lines, lanes) = (y.columns(), S::F64::LANES);
    let pitch = if SHARED { 1 } else { lines };
    let weights = &weights[first * pitch..][..ROWS * pitch + if SHARED { 0 } else { lanes }];
    let (mut rows, mut shared) = ([y.row(first); ROWS], [S::F64::zero(); ROWS]);
    for row in 0..ROWS {
        (rows[row], shared[row]) = (y.row(first + row), S::F64::splat(weights[row * pitch]));
    }
    let vectors = sums.chunks_exact_mut(lanes).zip(errors.chunks_exact_mut(lanes));
    for (line, (sum, error)) in (0..lines).step_by(lanes).zip(vectors) {
        let mut part = S::F64::zero();
        for row in 0..ROWS {
            let y = &rows[row][line..];
            let y = if line + lanes <= lines { T::load_wide::<S>(y) } else { T::load_wide_partial::<S>(y) };
            let weight = if SHARED {
                shared[row]
            } else {
                // SAFETY: `line < pitch`, and a vector of leftovers follows the weights.
                unsafe { S::F64::read(weights.as_ptr().add(row * pitch + line)) }
            };
            part = y.mul_add(weight, part);
        }
        add_part(part, sum, error);
    }
    ROWS
}
