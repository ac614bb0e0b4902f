//! Every pair within a radius.

use super::request::Request;
use super::sorting::{MAX_RANKED, rank_each};
use crate::runtime::array::buffer;
use crate::runtime::exec::watch::{checkpoint, sort};
use crate::runtime::simd::{Simd, dispatch};

pub struct Radius {
    request: Request,
    /// In the order that they were offered: each pair's slot, index and distance.
    pairs: Vec<(usize, usize, f64)>,
    spare: Vec<(usize, usize, f64)>,
    slots: usize,
}

impl Radius {
    pub fn new(request: Request) -> Self {
        Self { request, pairs: Vec::new(), spare: Vec::new(), slots: 0 }
    }

    pub fn start(&mut self, rows: usize) {
        self.pairs.clear();
        self.slots = rows;
    }

    pub fn fork(&self) -> Self {
        Self { slots: self.slots, ..Self::new(self.request) }
    }

    /// Each pair is a slot, an index and a distance.
    #[inline]
    pub fn offer_all(&mut self, pairs: impl ExactSizeIterator<Item = (usize, usize, f64)>) {
        buffer::grow(&mut self.pairs, pairs.len());
        let (request, before) = (self.request, self.pairs.len());
        self.pairs.extend(pairs);
        // Nearly all that a filter proposes is inside.
        if !self.pairs[before..].iter().fold(true, |all, pair| all & request.is_inside(pair.2)) {
            self.pairs.extract_if(before.., |pair| !request.is_inside(pair.2)).for_each(drop);
        }
    }

    pub fn absorb(&mut self, other: &Self) {
        self.offer_all(other.pairs.iter().copied());
    }

    /// Gives `take` each slot that has pairs and how many, and gives back their indices and distances, by slot and
    /// then by index.
    pub fn sorted(&mut self, mut take: impl FnMut(usize, usize)) -> crate::Result<Vec<(usize, f64)>> {
        if !self.pairs.is_sorted_by_key(|pair| pair.0) {
            self.group()?;
        }
        let mut sorted = buffer::collect(self.pairs.len(), std::iter::empty())?;
        dispatch!(S => for pairs in self.pairs.chunk_by(|a, b| a.0 == b.0) {
            checkpoint(pairs.len());
            take(pairs[0].0, pairs.len());
            let start = sorted.len();
            sorted.extend(pairs.iter().map(|&(_, index, distance)| (index, distance)));
            let own = &mut sorted[start..];
            if (4..=MAX_RANKED).contains(&pairs.len()) && pairs.iter().fold(0, |all, pair| all | pair.1) < 1 << 30 {
                let keys = pairs.iter().map(|pair| pair.1 as u32);
                rank_each::<<S as Simd>::F32>(keys, #[inline(always)] |index, rank| own[rank] = (pairs[index].1, pairs[index].2));
            } else {
                sort(own, |a, b| a.0.cmp(&b.0));
            }
        });
        Ok(sorted)
    }

    /// Brings each slot's pairs together, in the order that they came.
    fn group(&mut self) -> crate::Result<()> {
        let mut ends = vec![0; self.slots + 1];
        self.pairs.iter().for_each(|pair| ends[pair.0 + 1] += 1);
        (0..self.slots).for_each(|slot| ends[slot + 1] += ends[slot]);
        buffer::resize(&mut self.spare, self.pairs.len())?;
        for part in self.pairs.chunks(1 << 16) {
            checkpoint(part.len());
            for &pair in part {
                self.spare[ends[pair.0]] = pair;
                ends[pair.0] += 1;
            }
        }
        std::mem::swap(&mut self.pairs, &mut self.spare);
        Ok(())
    }
}
