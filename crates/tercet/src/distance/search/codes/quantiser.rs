//! Rounds rows to bytes, and measures what that loses.
//!
//! A row is first shifted by a common centre and scaled by a common power of two. A column that would dominate is
//! spread over several, as `n` copies of `1/√n` times its value, which keeps every length and product.

use crate::distance::kernel::{Geometry, choose_centre};
use crate::distance::metrics::unit_scale;
use crate::distance::search::embedding::typical_size;
use crate::runtime::array::buffer::{Scratch, filled};
use crate::runtime::array::matrix::{Matrix, Rows};
use crate::runtime::simd::bytes::{ByteLevel, SHORT_CHAIN};
use crate::runtime::simd::{Lanes, MAX_LANES, READ_AHEAD, Real, Vector, fold_halves, prefetch};

/// Wider rows get no codes.
pub const MAX_WIDTH: usize = 15_000;
const MAX_CODES: usize = MAX_WIDTH + MAX_WIDTH / 16 + 16;
// A product of codes fits 32 bits, and each of sixteen `f32` sums of their squares is exact.
const _: () = assert!(MAX_CODES * 255 * 127 < 1 << 31 && MAX_CODES.div_ceil(16) * 127 * 127 < 1 << 24);

/// Covers a few roundings in `f32`: it is 32 of them.
pub const ROUNDING: f64 = 1.0 / (1 << 19) as f64;
/// A row whose largest value is past this is set aside, and one below its inverse is scaled as if it were there.
/// That keeps every term of a test within `f32`'s normal range.
pub const MAX_SIZE: f32 = (1 << 30) as f32;

/// What a level allows one side's codes.
#[derive(Clone, Copy)]
pub struct CodeRange {
    max_code: f32,
    offset: f32,
    /// The greatest length of the codes that go into one 16-bit sum, on a level that has such.
    max_length: Option<f32>,
}

/// By Cauchy and Schwarz, a row's and a query's codes of these lengths have a product that fits 16 bits.
const MAX_LENGTHS: [i32; 2] = [151, 217];
const _: () = assert!(MAX_LENGTHS[0] * MAX_LENGTHS[1] < 1 << 15);
/// More than rounding can add to such a length, which is half the root of the number of codes.
const LENGTH_ROUNDING: i32 = 3;
const _: () = assert!(2 * SHORT_CHAIN < (2 * LENGTH_ROUNDING).pow(2) as usize);

impl CodeRange {
    pub fn of_rows(level: &ByteLevel) -> Self {
        let max_length = level.is_chained.then_some(MAX_LENGTHS[0] as f32);
        Self { max_code: level.max_code as f32, offset: level.offset as f32, max_length }
    }

    pub fn of_queries(level: &ByteLevel) -> Self {
        Self { max_code: 127.0, offset: 0.0, max_length: level.is_chained.then_some(MAX_LENGTHS[1] as f32) }
    }
}

/// About how many bytes a row's codes and statistics take.
pub fn code_bytes(width: usize) -> usize {
    width + width / 16 + 24
}

/// A row `v` that has become `v' = scale * codes`.
#[derive(Clone, Copy)]
pub struct Rounded {
    pub scale: f32,
    /// At least `|v - v'|`.
    pub error: f32,
    /// `|v'|²`, to a few roundings.
    pub square: f32,
}

pub struct Quantiser {
    pub centre: Vec<f64>,
    /// The common power of two.
    pub unit: f64,
    /// That, times each column's weight and share.
    factors: Vec<f64>,
    /// The centre and the factors, if `f32` holds them.
    single: Option<[Scratch<f32>; 2]>,
    /// The column that each further one copies.
    copies: Vec<usize>,
    /// The codes in a row, a multiple of four.
    pub stride: usize,
}

#[derive(Default)]
pub struct Buffers {
    single: Scratch<f32>,
    double: Scratch<f64>,
    row: Scratch<f32>,
}

impl Quantiser {
    /// `sample` has finite embedded rows, which came as `f32` if `is_single`.
    pub fn new(geometry: &Geometry, sample: &[f64], width: usize, is_single: bool) -> Self {
        let scales = geometry.norm().map_or(&[][..], |norm| &norm.scales);
        let mut factors: Vec<_> =
            (0..width).map(|column| scales.get(column).copied().unwrap_or(1.0)).collect();
        let mut centre = filled(0.0, width.next_multiple_of(MAX_LANES));
        if !sample.is_empty() {
            choose_centre(
                Rows::new(sample, sample.len() / width, width, width).matrix(),
                &mut Scratch::default(),
                &mut centre,
            );
        }
        centre.truncate(width);

        // The mean and the spread of the rows that are no outliers.
        let size = |row: &[f64]| {
            row.iter().zip(&centre).zip(&factors).fold(0.0, |most, ((v, c), f)| ((v - c) * f).abs().max(most))
        };
        let sizes: Vec<_> = sample.chunks_exact(width).map(size).collect();
        let typical = typical_size(sizes.iter().copied());
        let (unit, mut sums, mut squares, mut count) =
            (unit_scale(typical), filled(0.0, width), filled(0.0, width), 1.0);
        for (row, _) in sample.chunks_exact(width).zip(sizes).filter(|&(_, size)| size / 8.0 <= typical) {
            for (((value, centre), sum), square) in row.iter().zip(&centre).zip(&mut sums).zip(&mut squares) {
                let diff = (value - centre) * unit;
                (*sum, *square) = (*sum + diff, *square + diff * diff);
            }
            count += 1.0;
        }
        for column in 0..width {
            let (mean, is_dot) = (sums[column] / count, matches!(geometry, Geometry::Dot));
            let own = centre[column] + mean / unit;
            let own = if is_single { f64::from(own as f32) } else { own };
            centre[column] = if own.is_finite() { own } else { 0.0 };
            // An inner product's queries aren't shifted.
            let offset = if is_dot { (centre[column] * unit).powi(2) } else { 0.0 };
            squares[column] = (squares[column] / count - mean * mean + offset) * factors[column].powi(2);
        }

        let shares = spread(&squares, (width + width / 16).next_multiple_of(4) - width);
        let copies: Vec<_> =
            (0..width).flat_map(|column| std::iter::repeat_n(column, shares[column] - 1)).collect();
        factors.iter_mut().zip(shares).for_each(|(factor, share)| *factor *= unit / (share as f64).sqrt());
        let fits = is_single && (1e-25..1e25).contains(&unit);
        let narrowed = |values: &Vec<f64>| {
            let mut aligned = Scratch::default();
            aligned.take(width).iter_mut().zip(values).for_each(|(own, &value)| *own = value as f32);
            aligned
        };
        let single = fits.then(|| [&centre, &factors].map(narrowed));
        Self { stride: (width + copies.len()).next_multiple_of(4), centre, unit, factors, single, copies }
    }

    /// Rounds embedded rows to codes in a `range`, and gives `take` each one's place, its measures unless
    /// it can't be bounded, and floats whose lowest bytes are its codes plus the offset.
    #[inline(always)]
    pub fn round<V: Vector<Scalar = f32>>(
        &self,
        rows: Matrix,
        is_shifted: bool,
        range: CodeRange,
        buffers: &mut Buffers,
        mut take: impl FnMut(usize, Option<Rounded>, &[f32]),
    ) {
        let (width, row) = (self.centre.len(), buffers.row.take(self.stride.next_multiple_of(16)));
        let single = self.single.as_ref().filter(|_| rows.element().fits_f32());
        let narrow = single.map(|constants| (rows.read::<f32>(&mut buffers.single), constants));
        let wide = narrow.is_none().then(|| rows.read::<f64>(&mut buffers.double));
        for index in 0..rows.rows() {
            row[width..].fill(0.0);
            if let Some((rows, [centre, factors])) = narrow {
                shift(rows, index, &centre.get()[..width], factors.get(), is_shifted, row);
            } else if let Some(rows) = wide {
                shift(rows, index, &self.centre, &self.factors, is_shifted, row);
            }
            for (place, &column) in (width..).zip(&self.copies) {
                row[place] = row[column];
            }
            let rounded = round_row::<V>(row, range);
            take(index, rounded, &row[..self.stride]);
        }
    }
}

/// How many copies each column gets, of `spare` further ones, so that none has over twice the usual spread.
fn spread(variances: &[f64], spare: usize) -> Vec<usize> {
    let mut limit = 4.0 * typical_size(variances.iter().copied());
    loop {
        // NaN, and a ratio of infinities, give one.
        let shares =
            variances.iter().map(|variance| ((variance / limit).ceil() as usize).clamp(1, spare + 2));
        if shares.clone().sum::<usize>() <= variances.len() + spare {
            return shares.collect();
        }
        limit = (1.25 * limit).max(1e-9);
    }
}

#[inline(always)]
fn shift<T: Real>(
    rows: Rows<T>,
    index: usize,
    centre: &[T],
    factors: &[T],
    is_shifted: bool,
    out: &mut [f32],
) {
    let later =
        rows.prefetcher().skip_rows(index + READ_AHEAD.div_ceil(size_of_val(centre))).start.cast::<T>();
    let share = if is_shifted { T::one() } else { T::zero() };
    let shifted = |value: T, centre: T, factor: T| ((value - centre * share) * factor).wide() as f32;
    let (values, (centres, factors)) =
        (rows.row(index), (centre.as_chunks::<16>().0, &factors[..centre.len()]));
    let groups = values.as_chunks::<16>().0.iter().zip(centres).zip(factors.as_chunks::<16>().0);
    for (group, (out, ((values, centre), factors))) in
        out.as_chunks_mut::<16>().0.iter_mut().zip(groups).enumerate()
    {
        prefetch(later.wrapping_add(16 * group));
        *out = std::array::from_fn(
            #[inline(always)]
            |lane| shifted(values[lane], centre[lane], factors[lane]),
        );
    }
    for column in 16 * centres.len()..centre.len() {
        out[column] = shifted(values[column], centre[column], factors[column]);
    }
}

/// The greatest length of the values whose codes go into one 16-bit sum: the first two of each four in a chain, or
/// the last two.
#[inline(always)]
fn longest_chain<V: Vector<Scalar = f32>>(row: &[f32]) -> f32 {
    let (mut most, mut lanes) = ([0.0; 2], [0.0; MAX_LANES]);
    for chain in row.chunks(4 * SHORT_CHAIN) {
        let mut squares = V::zero();
        for values in chain.chunks_exact(V::LANES) {
            squares = V::load(values).mul_add(V::load(values), squares);
        }
        squares.store(&mut lanes);
        let mut sums = [0.0; 4];
        for four in lanes[..V::LANES].as_chunks::<4>().0 {
            sums = [sums[0] + four[0], sums[1] + four[1], sums[2] + four[2], sums[3] + four[3]];
        }
        for (most, square) in most.iter_mut().zip([sums[0] + sums[1], sums[2] + sums[3]]) {
            *most = if square > *most { square } else { *most };
        }
    }
    most[0].max(most[1]).sqrt()
}

#[inline(always)]
fn round_row<V: Vector<Scalar = f32>>(row: &mut [f32], range: CodeRange) -> Option<Rounded> {
    let CodeRange { max_code, offset, max_length } = range;
    let least_size = match max_length {
        Some(length) => longest_chain::<V>(row) * (max_code / (length - LENGTH_ROUNDING as f32)),
        None => 0.0,
    };
    let (groups, vectors) = (row.as_chunks_mut::<16>().0, 16 / V::LANES);
    let mut sizes = [V::splat(MAX_SIZE.recip()); 4];
    for group in &*groups {
        for (size, values) in sizes.iter_mut().zip(group.chunks_exact(V::LANES)) {
            *size = size.max_abs(V::load(values));
        }
    }
    let mut size = sizes[0];
    sizes[1..vectors].iter().for_each(
        #[inline(always)]
        |&other| size = size.max(other),
    );
    let size = size.fold(Lanes::max).max(least_size);

    // Adding this leaves a whole number in the lowest bits.
    let (rounder, inverse) = (V::splat(1.5 * (1 << 23) as f32 + offset), max_code / size);
    let (mut squares, mut errors) = ([V::zero(); 4], [V::zero(); 4]);
    for group in groups {
        for (index, values) in group.chunks_exact_mut(V::LANES).enumerate() {
            let scaled = V::load(values) * V::splat(inverse);
            let rounded = scaled + rounder;
            let (code, lost) = (rounded - rounder, scaled - (rounded - rounder));
            (squares[index], errors[index]) =
                (code.mul_add(code, squares[index]), lost.mul_add(lost, errors[index]));
            rounded.store(values);
        }
    }
    let (square, lost) =
        (fold_halves(&mut squares[..vectors]).sum(), fold_halves(&mut errors[..vectors]).sum().sqrt());
    // The sum of `errors` is within 1e-4, and five roundings came before. NaN anywhere has reached `lost`.
    let (scale, error) = (inverse.recip(), 1.0001 * lost + ROUNDING as f32 * (square.sqrt() + 1.0));
    (size <= MAX_SIZE && !lost.is_nan()).then_some(Rounded {
        scale,
        error: scale * error,
        square: scale * scale * square,
    })
}
