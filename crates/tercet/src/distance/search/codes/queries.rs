//! A block of queries as codes, and the bounds that follow from a product of codes.
//!
//! A pair's *key* is the length of its difference, or its negated inner product, in the quantiser's units. Lower
//! is better, and a query wants no pair whose key is above its *limit*.

use super::build::{Codes, RowTerms};
use super::quantiser::{Buffers, CodeRange, MAX_SIZE, ROUNDING, Rounded};
use crate::ElementType;
use crate::distance::kernel::Geometry;
use crate::distance::search::embedding::{Embedder, Reach, Unbounded, result_range};
use crate::distance::search::request::Context;
use crate::distance::tuning::MAX_LONE_QUERIES;
use crate::runtime::array::buffer::{Scratch, filled};
use crate::runtime::array::matrix::Matrix;
use crate::runtime::array::reduce::sum;
use crate::runtime::simd::bytes::{ByteLevel, SHORT_CHAIN};
use crate::runtime::simd::{MAX_LANES, Simd, dispatch};

/// No bounded pair's length is as great.
const MAX_LENGTH: f64 = 1024.0 * MAX_SIZE as f64;

pub struct CodedQueries {
    /// Whether each query's codes lie in a row of their own. Otherwise a tile's vectors have four codes of each of
    /// its queries, and are followed by their next four.
    pub are_lone: bool,
    /// Four codes in each, as a bit pattern.
    pub words: Scratch<f32>,
    /// What takes the rows' offset out of each query's products, as bit patterns: `padded` for each chain.
    pub biases: Vec<f32>,
    /// The slots in whole tiles.
    pub padded: usize,
    /// One for each slot.
    pub bounds: Vec<Option<Bounds>>,
    pub unbounded: Vec<(usize, Unbounded)>,
    reach: Reach,
    unit: f64,
    /// For inner products: what makes a key of one.
    dot_factor: Option<f64>,
}

/// One query's side of the bounds.
#[derive(Clone, Copy)]
pub struct Bounds {
    scale: f64,
    inverse: f64,
    error: f64,
    /// Its squared length, or for inner products its length.
    term: f64,
    /// For inner products: what the centre takes from a key, and how far refinement may be from that.
    shift: f64,
    slack: f64,
}

/// The vectors in the tile that takes the first of so many queries.
pub fn tile_vectors(queries: usize, level: &ByteLevel) -> usize {
    queries.div_ceil(level.lanes).next_power_of_two().min(level.vectors)
}

impl CodedQueries {
    pub fn new(context: &Context, geometry: &Geometry, codes: &Codes, queries: Matrix) -> Self {
        let (Codes { level, quantiser, .. }, request) = (codes, context.request);
        let (unit, len, steps) = (quantiser.unit, queries.rows(), quantiser.stride / 4);
        let (is_dot, are_lone) = (matches!(geometry, Geometry::Dot), len <= MAX_LONE_QUERIES);
        let (sign, padded) = (
            if is_dot && !request.largest { -1 } else { 1 },
            len.next_multiple_of(level.lanes * level.vectors),
        );
        let is_chained = level.is_chained && !are_lone;
        let chains = if is_chained { steps.div_ceil(SHORT_CHAIN) } else { 1 };
        let (mut words, mut biases) = (Scratch::<f32>::default(), filled(0.0, chains * padded));
        let all = words.take(if are_lone { len * steps.next_multiple_of(MAX_LANES) } else { padded * steps });
        let (mut embedder, mut bounds, mut unbounded) = (Embedder::default(), filled(None, len), Vec::new());
        let (embedded, mut bytes) = (embedder.embed(context.kernel, queries), filled(0i8, quantiser.stride));
        dispatch!(S => quantiser.round::<<S as Simd>::F32>(embedded, !is_dot, CodeRange::of_queries(level), &mut Buffers::default(), #[inline(always)] |slot, rounded, codes| {
            let Some(Rounded { scale, error, square }) = rounded else { return };
            bytes.iter_mut().zip(codes).for_each(|(byte, code)| *byte = (code.to_bits() as i8).wrapping_mul(sign));
            let (first, step) = match are_lone {
                true => (slot * steps.next_multiple_of(MAX_LANES), 1),
                false => {
                    let tile = slot - slot % (level.lanes * level.vectors);
                    (tile * steps + slot - tile, tile_vectors(len - tile, level) * level.lanes)
                }
            };
            for (index, &four) in bytes.as_chunks::<4>().0.iter().enumerate() {
                all[first + index * step] = bytemuck::cast(four);
            }
            if is_chained {
                for (chain, bytes) in bytes.as_chunks::<4>().0.chunks(SHORT_CHAIN).enumerate() {
                    let sums = bytes.iter().fold([0; 4], |sums, four| [0, 1, 2, 3].map(|n| sums[n] + i32::from(four[n])));
                    let halves = [sums[0] + sums[1], sums[2] + sums[3]].map(|sum| (-level.offset * sum) as i16);
                    biases[chain * padded + slot] = bytemuck::cast(halves);
                }
            } else {
                biases[slot] = bytemuck::cast(-level.offset * bytes.iter().map(|&byte| i32::from(byte)).sum::<i32>());
            }
            let (scale, error, term) = (scale.into(), error.into(), square.into());
            bounds[slot] = Some(Bounds { scale, inverse: 1.0 / scale, error, term, shift: 0.0, slack: 0.0 });
        }));

        let dot_factor = is_dot.then_some(-f64::from(sign) * unit * unit);
        if is_dot {
            let (margin, smallest, largest) = result_range(request.result);
            let (centre, mut row) =
                (quantiser.centre.iter().map(|value| value * unit).collect::<Vec<_>>(), Scratch::default());
            let centre_length = dispatch!(S => sum::<S>(&centre, Some(&centre))).sqrt();
            for (slot, own) in bounds.iter_mut().enumerate() {
                *own = own.and_then(|own| {
                    let (length, row) =
                        (own.term.sqrt() * (1.0 + ROUNDING), embedded.row(slot).read::<f64>(&mut row).row(0));
                    // Refinement is off by a share of the two whole lengths, the centre's included.
                    let (whole, along) =
                        (length + own.error, dispatch!(S => sum::<S>(row, Some(&centre))) * unit);
                    let slack = margin * whole * centre_length + 2.0 * smallest * unit * unit;
                    let is_in_range = (1e-120..1e120).contains(&unit)
                        && whole * (MAX_LENGTH + centre_length) / unit / unit < largest;
                    let error = own.error + result_range(ElementType::F32).0 * whole;
                    is_in_range.then_some(Bounds {
                        term: length,
                        error,
                        shift: f64::from(sign) * along,
                        slack,
                        ..own
                    })
                });
            }
        }
        for slot in (0..len).filter(|&slot| bounds[slot].is_none()) {
            unbounded.push((slot, Unbounded::of(geometry, embedded.row(slot))));
        }
        let reach = Reach::new(geometry, request.result, codes.element);
        Self { are_lone, words, biases, padded, bounds, unbounded, reach, unit, dot_factor }
    }

    /// The least and the most that a pair's key can be, given the product of its codes.
    #[inline(always)]
    pub fn keys(&self, query: &Bounds, row: &RowTerms, product: i32) -> (f32, f32) {
        let Rounded { scale, error, square } = row.rounded;
        let product = query.scale * f64::from(scale) * f64::from(product);
        if self.dot_factor.is_some() {
            let error = query.error * f64::from(row.term) + query.term * f64::from(error);
            return ((-product - error) as f32, (error - product) as f32);
        }
        let squares = query.term + f64::from(square);
        let (square, slack, error) =
            (squares - 2.0 * product, ROUNDING * squares, (query.error + f64::from(error)) as f32);
        (((square - slack).max(0.0) as f32).sqrt() - error, ((square + slack) as f32).sqrt() + error)
    }

    /// The limit of a query that wants no worse distance than this. NaN is the worst.
    pub fn limit_of_distance(&self, query: &Bounds, distance: f64) -> f64 {
        match self.dot_factor {
            Some(_) if distance.is_nan() => f64::INFINITY,
            Some(factor) => distance * factor + query.shift + query.slack,
            None => self.reach.of(distance) * self.unit,
        }
    }

    /// The limit of a query that has enough pairs whose keys are at most this.
    #[inline(always)]
    pub fn limit_of_key(&self, query: &Bounds, key: f64) -> f64 {
        match self.dot_factor {
            Some(_) => key + 2.0 * query.slack,
            None if key < self.reach.ceiling * self.unit => {
                key * self.reach.growth + self.reach.floor * self.unit
            }
            None => f64::INFINITY,
        }
    }

    /// The `[a, b, c]` with which `scale * product + a * error + b * term + c` is negative for a row only if its
    /// key is above the limit.
    #[inline(always)]
    pub fn test(&self, query: &Bounds, limit: f64) -> [f32; 3] {
        let [a, b, c] = if self.dot_factor.is_some() {
            let limit = limit.clamp(-MAX_LENGTH * MAX_LENGTH, MAX_LENGTH * MAX_LENGTH);
            [query.term, query.error, limit + ROUNDING * limit.abs()]
        } else {
            let length = (limit.min(MAX_LENGTH) + query.error) * (1.0 + ROUNDING);
            [length, -0.5, 0.5 * (length * length - query.term * (1.0 - ROUNDING))]
        };
        [(a * query.inverse) as f32, (b * query.inverse) as f32, (c * query.inverse) as f32]
    }
}
