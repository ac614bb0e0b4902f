//! The inner loops: products of codes, and the test that rules most of them out.

use super::build::{Codes, RowTerms};
use super::queries::CodedQueries;
use crate::runtime::simd::bytes::{ByteKernel, Bytes};
use crate::runtime::simd::{Lanes, MAX_LANES, READ_AHEAD, prefetch, set_bits};

/// The most rows and vectors of any level's tile.
const MAX_TILE: (usize, usize) = (6, 4);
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
        match (self.queries.bounds.len() - self.first_slot).div_ceil(B::V::LANES) {
            _ if self.queries.are_lone => self.lone::<B>(),
            1 => self.tiles::<B, 1>(),
            3.. if const { B::TILE.1 == 4 } => self.tiles::<B, 4>(),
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
        let (biases, [a, b, c]) = (
            &queries.biases[slots.clone()],
            [0, 1, 2].map(
                #[inline(always)]
                |n| &tests[n][slots.clone()],
            ),
        );
        let mut products = [[0.0; MAX_TILE.1 * MAX_LANES]; MAX_TILE.0];
        for (tile, group) in positions.chunks(height).enumerate() {
            let (mut rows, mut sums) =
                ([std::ptr::null::<f32>(); MAX_TILE.0], [[B::V::zero(); VECTORS]; MAX_TILE.0]);
            for row in 0..height {
                rows[row] = codes.row(group[row.min(group.len() - 1)] as usize).as_ptr().cast();
                for vector in 0..VECTORS {
                    sums[row][vector] = B::V::load(&biases[vector * lanes..]);
                }
            }
            let later = rows[0].wrapping_byte_add(READ_AHEAD.max(2 * height * stride));
            for step in 0..stride / 4 {
                prefetch(later.wrapping_add(step * height));
                let mut own = [B::V::zero(); VECTORS];
                for (vector, own) in own.iter_mut().enumerate() {
                    // SAFETY: `words` has a vector for each step of each of these groups of queries.
                    *own = unsafe { B::V::read(words.add((vector * (stride / 4) + step) * lanes)) };
                }
                for row in 0..height {
                    // SAFETY: a row has `stride` codes.
                    let four = B::V::splat(unsafe { rows[row].add(step).read_unaligned() });
                    for vector in 0..VECTORS {
                        sums[row][vector] = B::dot(sums[row][vector], four, own[vector]);
                    }
                }
            }
            for row in 0..height {
                for vector in 0..VECTORS {
                    sums[row][vector].store(&mut products[row][vector * lanes..]);
                }
            }

            // Most rows pass no query's test, so they are told apart without a branch.
            let mut passed = 0;
            for (row, (&position, products)) in group.iter().zip(&products).enumerate() {
                let (terms, mut most) = (&codes.terms[position as usize], B::V::zero());
                for vector in 0..VECTORS {
                    let own = test::<B>(terms, products, [a, b, c], vector * lanes);
                    most = if vector == 0 { own } else { most.max(own) };
                }
                passed |= u64::from(B::V::zero().le(most).bits() != 0) << row;
            }
            for row in set_bits(passed) {
                let (position, products, mut bits) = (group[row], &products[row], 0);
                for first in (0..VECTORS).map(|vector| vector * lanes) {
                    bits |= B::V::zero()
                        .le(test::<B>(&codes.terms[position as usize], products, [a, b, c], first))
                        .bits()
                        << first;
                }
                for lane in set_bits(bits) {
                    hits.push(Hit {
                        slot: (first_slot + lane) as u32,
                        position,
                        product: bytemuck::cast(products[lane]),
                    });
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
                sums = B::dot(sums, unsafe { B::V::read(row.add(step * lanes)) }, B::V::load(words));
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

/// The tests of one vector of queries, from `first` on. Those that pass aren't negative.
#[inline(always)]
fn test<B: Bytes>(row: &RowTerms, products: &[f32], [a, b, c]: [&[f32]; 3], first: usize) -> B::V {
    let rest = B::V::load(&b[first..]).mul_add(B::V::splat(row.term), B::V::load(&c[first..]));
    let rest = B::V::load(&a[first..]).mul_add(B::V::splat(row.rounded.error), rest);
    B::to_floats(B::V::load(&products[first..])).mul_add(B::V::splat(row.rounded.scale), rest)
}
