//! The inner loops: products of codes, and the test that rules most of them out.

use super::build::{Codes, RowTerms};
use super::queries::{CodedQueries, tile_vectors};
use crate::runtime::simd::bytes::{ByteKernel, Bytes};
use crate::runtime::simd::{Bundle, Lanes, MAX_LANES, READ_AHEAD, prefetch, set_bits};

/// The most rows of any level's tile.
const MAX_TILE_ROWS: usize = 6;
/// A kernel stops when it has this many hits, so that they can tighten its tests.
const ENOUGH_HITS: usize = 24;

/// A pair that has passed its query's test.
#[derive(Clone, Copy)]
pub struct Hit {
    pub slot: u32,
    pub position: u32,
    pub product: i32,
}

/// Takes one query, or a tile's worth side by side, past some rows. Gives how many it has passed.
pub struct Sweep<'a> {
    pub codes: &'a Codes,
    pub positions: &'a [u32],
    pub queries: &'a CodedQueries,
    pub first_slot: usize,
    /// The three numbers of each query's test, padded to whole tiles.
    pub tests: &'a [Vec<f32>; 3],
    pub hits: &'a mut Vec<Hit>,
}

impl ByteKernel for Sweep<'_> {
    type Output = usize;

    #[inline(always)]
    fn run<B: Bytes>(self) -> usize {
        match tile_vectors(self.queries.bounds.len() - self.first_slot, &self.codes.level) {
            _ if self.queries.are_lone => self.lone::<B>(),
            1 => self.tiles::<B, 1>(),
            4 if const { B::TILE.1 == 4 } => self.tiles::<B, 4>(),
            _ => self.tiles::<B, 2>(),
        }
    }
}

impl Sweep<'_> {
    /// Queries lie across the lanes, and each row's codes are broadcast where they lie.
    #[inline(always)]
    fn tiles<B: Bytes, const VECTORS: usize>(self) -> usize {
        let Self { codes, positions, queries, first_slot, tests, hits } = self;
        let (lanes, height, stride) = (B::V::LANES, B::TILE.0, codes.quantiser.stride);
        let words = queries.words.get()[first_slot * stride / 4..][..VECTORS * lanes * stride / 4].as_ptr();
        let slots = first_slot..first_slot + VECTORS * lanes;
        let [a, b, c] = [0, 1, 2].map(
            #[inline(always)]
            |n| &tests[n][slots.clone()],
        );
        for (tile, group) in positions.chunks(height).enumerate() {
            let mut rows = [std::ptr::null::<f32>(); MAX_TILE_ROWS];
            prefetch(codes.terms.as_ptr().wrapping_add(group[0] as usize + 2 * height));
            for row in 0..height {
                rows[row] = codes.row(group[row.min(group.len() - 1)] as usize).as_ptr().cast();
            }
            let later = rows[0].wrapping_byte_add(READ_AHEAD.max(2 * height * stride));
            // These are indexed, so they are in memory, and the sums stay in registers.
            let mut products = [[B::V::zero(); VECTORS]; MAX_TILE_ROWS];
            let (mut start, mut biases) = (0usize, &queries.biases[first_slot..]);
            loop {
                let (end, own) = (start.saturating_add(B::CHAIN).min(stride / 4), &biases[..VECTORS * lanes]);
                let mut sums = [Bundle::<B::V, VECTORS>::load(own).0; MAX_TILE_ROWS];
                // Four steps at a time spare most of the pointers' updates.
                for first in (start / 4..end / 4).map(|four| 4 * four) {
                    prefetch(later.wrapping_add(first * height));
                    prefetch(later.wrapping_add((first + 2) * height));
                    // SAFETY: the rows and the queries have `stride` codes each.
                    unsafe {
                        step::<B, VECTORS>(&mut sums, &rows, words, first);
                        step::<B, VECTORS>(&mut sums, &rows, words, first + 1);
                        step::<B, VECTORS>(&mut sums, &rows, words, first + 2);
                        step::<B, VECTORS>(&mut sums, &rows, words, first + 3);
                    }
                }
                for last in end / 4 * 4..end {
                    // SAFETY: as above.
                    unsafe { step::<B, VECTORS>(&mut sums, &rows, words, last) };
                }
                for row in 0..height {
                    for vector in 0..VECTORS {
                        products[row][vector] = B::widen(products[row][vector], sums[row][vector]);
                    }
                }
                if end == stride / 4 {
                    break;
                }
                (start, biases) = (end, &biases[queries.padded..]);
            }

            // Most rows pass no query's test, so they are told apart without a branch.
            let (mut passed, mut own) = (0, [[B::V::zero(); 3]; VECTORS]);
            for (vector, own) in own.iter_mut().enumerate() {
                *own = [
                    B::V::load(&a[vector * lanes..]),
                    B::V::load(&b[vector * lanes..]),
                    B::V::load(&c[vector * lanes..]),
                ];
            }
            for (row, (&position, products)) in group.iter().zip(&products).enumerate() {
                let terms = &codes.terms[position as usize];
                let mut most = test::<B>(terms, products[0], own[0]);
                for vector in 1..VECTORS {
                    most = most.max(test::<B>(terms, products[vector], own[vector]));
                }
                passed |= u64::from(B::V::zero().le(most).bits() != 0) << row;
            }
            for row in set_bits(passed) {
                let (position, products, mut bits) = (group[row], &products[row], 0);
                for vector in 0..VECTORS {
                    let own = test::<B>(&codes.terms[position as usize], products[vector], own[vector]);
                    bits |= B::V::zero().le(own).bits() << (vector * lanes);
                }
                for lane in set_bits(bits) {
                    // SAFETY: these vectors have that lane, and lie end to end.
                    let product = unsafe { products.as_ptr().cast::<i32>().add(lane).read() };
                    hits.push(Hit { slot: (first_slot + lane) as u32, position, product });
                }
            }
            if hits.len() >= ENOUGH_HITS {
                return tile * height + group.len();
            }
        }
        positions.len()
    }

    /// A row's codes lie across the lanes. Past their end, the query's are zero.
    #[inline(always)]
    fn lone<B: Bytes>(self) -> usize {
        let Self { codes, positions, queries, first_slot: slot, tests, hits } = self;
        let (lanes, stride, [a, b, c]) =
            (B::V::LANES, codes.quantiser.stride, [0, 1, 2].map(|n| tests[n][slot]));
        let words = &queries.words.get()[slot * (stride / 4).next_multiple_of(MAX_LANES)..]
            [..(stride / 4).next_multiple_of(lanes)];
        let (later, bias) = (READ_AHEAD.div_ceil(stride), bytemuck::cast::<_, i32>(queries.biases[slot]));
        for (index, &position) in positions.iter().enumerate() {
            let row = codes.row(position as usize).as_ptr().cast::<f32>();
            let next = positions.get(index + later).map_or(position as usize + later, |&next| next as usize);
            let next = row.wrapping_byte_add((next - position as usize) * stride);
            let mut sums = B::V::zero();
            for (step, words) in words.chunks_exact(lanes).enumerate() {
                prefetch(next.wrapping_add(step * lanes));
                // SAFETY: a cache line follows each row's codes.
                let (row, query) = (unsafe { B::V::read(row.add(step * lanes)) }, B::V::load(words));
                sums = match B::CHAIN {
                    usize::MAX => B::dot(sums, row, query),
                    _ => B::widen(sums, B::dot(B::V::zero(), row, query)),
                };
            }
            let mut parts = [0.0; MAX_LANES];
            sums.store(&mut parts);
            let product =
                parts[..lanes].iter().fold(bias, |sum, &part| sum.wrapping_add(bytemuck::cast(part)));
            let RowTerms { rounded, term } = codes.terms[position as usize];
            if rounded.scale * product as f32 + (a * rounded.error + (b * term + c)) >= 0.0 {
                hits.push(Hit { slot: slot as u32, position, product });
                if hits.len() >= ENOUGH_HITS {
                    return index + 1;
                }
            }
        }
        positions.len()
    }
}

/// Adds the products of four codes of each row and query.
///
/// # Safety
/// Each row has a word at `step`, and `words` has that step's vectors.
#[inline(always)]
#[expect(clippy::needless_range_loop, reason = "constant indices keep a tile in registers")]
unsafe fn step<B: Bytes, const VECTORS: usize>(
    sums: &mut [[B::V; VECTORS]; MAX_TILE_ROWS],
    rows: &[*const f32; MAX_TILE_ROWS],
    words: *const f32,
    step: usize,
) {
    // SAFETY: passed on.
    let queries = unsafe { Bundle::<B::V, VECTORS>::read(words.add(step * VECTORS * B::V::LANES)) };
    for row in 0..B::TILE.0 {
        // SAFETY: passed on.
        let four = B::V::splat(unsafe { rows[row].add(step).read_unaligned() });
        for vector in 0..VECTORS {
            sums[row][vector] = B::dot(sums[row][vector], four, queries.0[vector]);
        }
    }
}

/// The tests of one vector of queries. Those that pass aren't negative.
#[inline(always)]
fn test<B: Bytes>(row: &RowTerms, products: B::V, [a, b, c]: [B::V; 3]) -> B::V {
    let rest = a.mul_add(B::V::splat(row.rounded.error), b.mul_add(B::V::splat(row.term), c));
    B::to_floats(products).mul_add(B::V::splat(row.rounded.scale), rest)
}
