//! Sets of rows, as bits.

use std::ops::Range;

use super::buffer::{self, Scratch};
use super::matrix::Matrix;
use crate::Result;
use crate::runtime::exec::threads::ranges;
use crate::runtime::exec::watch::checkpoint;
use crate::runtime::simd::{Simd, Vector, dispatch, set_bits};

/// No bit past its length is set.
#[derive(Clone)]
pub struct BitSet(Vec<u64>);

impl BitSet {
    pub fn empty(len: usize) -> Result<Self> {
        let mut words = Vec::new();
        buffer::resize(&mut words, len.div_ceil(64)).map(|()| Self(words))
    }

    pub fn full(len: usize) -> Result<Self> {
        let mut set = Self::empty(len)?;
        set.0.iter_mut().zip(ranges(len, 64)).for_each(|(word, rows)| *word = u64::MAX >> (64 - rows.len()));
        Ok(set)
    }

    /// Where a row of values isn't zero.
    pub fn of(mask: Matrix) -> Result<Self> {
        let (mut set, mut scratch) = (Self::empty(mask.columns())?, Scratch::<f32>::default());
        for (part, words) in ranges(mask.columns(), 64 * 64).zip(set.0.chunks_mut(64)) {
            checkpoint(part.len());
            let values = mask.slice_columns(part).read(&mut scratch).row(0);
            dispatch!(S => for (word, values) in words.iter_mut().zip(values.chunks(64)) {
                *word = non_zeros::<<S as Simd>::F32>(values);
            });
        }
        Ok(set)
    }

    /// The positions in `members` of those that this set has.
    pub fn select(&self, members: &[u32]) -> Result<Self> {
        let mut set = Self::empty(members.len())?;
        for (word, members) in set.0.iter_mut().zip(members.chunks(64)) {
            *word = members
                .iter()
                .rfold(0, |word, &member| word << 1 | u64::from(self.live().contains(member as usize)));
        }
        Ok(set)
    }

    pub fn intersect(&mut self, other: &Self) {
        self.0.iter_mut().zip(&other.0).for_each(|(word, other)| *word &= other);
    }

    pub fn insert(&mut self, row: usize) {
        self.0[row / 64] |= 1 << (row % 64);
    }

    pub fn remove(&mut self, row: usize) {
        self.0[row / 64] &= !(1 << (row % 64));
    }

    pub fn live(&self) -> Live<'_> {
        Live(Some(&self.0))
    }
}

/// A bit for each of up to 64 values.
#[inline(always)]
pub fn non_zeros<V: Vector>(values: &[V::Scalar]) -> u64 {
    let mut bits = 0;
    for (index, values) in values.chunks(V::LANES).enumerate() {
        let vector = if values.len() == V::LANES { V::load(values) } else { V::load_partial(values) };
        bits |= vector.ne(V::zero()).bits() << (index * V::LANES);
    }
    bits
}

/// The rows that take part: those of a set, or by default all.
#[derive(Clone, Copy, Default)]
pub struct Live<'a>(Option<&'a [u64]>);

impl<'a> Live<'a> {
    #[inline(always)]
    pub fn is_all(self) -> bool {
        self.0.is_none()
    }

    #[inline(always)]
    pub fn contains(self, row: usize) -> bool {
        self.0.is_none_or(|words| words[row / 64] >> (row % 64) & 1 == 1)
    }

    /// How many of all `len` rows.
    pub fn count(self, len: usize) -> usize {
        self.0.map_or(len, |words| dispatch!(words.iter().map(|word| word.count_ones() as usize).sum()))
    }

    /// Some of the rows, counted from the first. Each end is a multiple of 64, or the last.
    pub fn slice(self, rows: Range<usize>) -> Self {
        Self(self.0.map(|words| &words[rows.start / 64..rows.end.div_ceil(64)]))
    }

    /// Those among `rows`, ascending.
    pub fn among(self, rows: Range<usize>) -> impl Iterator<Item = usize> + Clone + use<'a> {
        (rows.start / 64..rows.end.div_ceil(64)).flat_map(move |index| {
            let (first, word) = (64 * index, self.0.map_or(u64::MAX, |words| words[index]));
            let inside = u64::MAX << rows.start.saturating_sub(first)
                & u64::MAX >> (first + 64).saturating_sub(rows.end);
            set_bits(word & inside).map(move |bit| first + bit)
        })
    }
}
