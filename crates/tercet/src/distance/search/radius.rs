//! Every pair within a radius.

use super::request::Request;
use crate::runtime::array::buffer;
use crate::runtime::exec::watch::checkpoint;
use crate::runtime::simd::{Simd, Vector, dispatch};

/// Up to this many of a query's pairs are put in order by counting, which has no branch.
const MAX_COUNTED: usize = 96;

pub struct Radius {
    request: Request,
    /// In the order that they were offered: each pair's slot, index and distance.
    pairs: Vec<(usize, usize, f64)>,
    /// How many each slot has.
    counts: Vec<usize>,
}

impl Radius {
    pub fn new(request: Request) -> Self {
        Self { request, pairs: Vec::new(), counts: Vec::new() }
    }

    pub fn start(&mut self, rows: usize) {
        self.pairs.clear();
        self.counts.clear();
        self.counts.resize(rows, 0);
    }

    pub fn fork(&self) -> Self {
        Self { counts: vec![0; self.counts.len()], ..Self::new(self.request) }
    }

    #[inline]
    pub fn offer(&mut self, row: usize, index: usize, distance: f64) {
        if self.request.is_inside(distance) {
            buffer::grow(&mut self.pairs, 1);
            self.pairs.push((row, index, distance));
            self.counts[row] += 1;
        }
    }

    pub fn absorb(&mut self, other: &Self) {
        other.pairs.iter().for_each(|&(row, index, distance)| self.offer(row, index, distance));
    }

    /// How many pairs each slot has, and all of them by slot and then by index.
    pub fn sorted(&self) -> crate::Result<(&[usize], Vec<(usize, f64)>)> {
        let mut sorted = Vec::new();
        buffer::resize(&mut sorted, self.pairs.len())?;
        let mut ends: Vec<_> =
            self.counts.iter().scan(0, |end, count| Some(std::mem::replace(end, *end + count))).collect();
        for &(row, index, distance) in &self.pairs {
            sorted[ends[row]] = (index, distance);
            ends[row] += 1;
        }
        let (mut copy, mut keys) = ([(0, 0.0); MAX_COUNTED], [0.0; MAX_COUNTED]);
        dispatch!(S => for (&end, &count) in ends.iter().zip(&self.counts) {
            checkpoint(count);
            sort::<<S as Simd>::F32>(&mut sorted[end - count..end], &mut copy, &mut keys);
        });
        Ok((&self.counts, sorted))
    }
}

#[inline(always)]
fn sort<V: Vector<Scalar = f32>>(pairs: &mut [(usize, f64)], copy: &mut [(usize, f64)], keys: &mut [f32]) {
    // An index this small is the bit pattern of a float, in the same order.
    const ONE: usize = 1f32.to_bits() as usize;
    if pairs.len() > MAX_COUNTED || pairs.iter().fold(0, |all, pair| all | pair.0) >= 1 << 30 {
        return pairs.sort_unstable_by_key(|pair| pair.0);
    }
    let (copy, keys) = (&mut copy[..pairs.len()], &mut keys[..pairs.len().next_multiple_of(V::LANES)]);
    copy.copy_from_slice(pairs);
    keys.fill(f32::INFINITY);
    keys.iter_mut().zip(&*copy).for_each(|(key, pair)| *key = f32::from_bits((ONE + pair.0) as u32));
    for (&pair, &key) in copy.iter().zip(&*keys) {
        let mut rank = 0;
        for keys in keys.chunks_exact(V::LANES) {
            rank += V::load(keys).lt(V::splat(key)).bits().count_ones();
        }
        pairs[rank as usize] = pair;
    }
}
