//! Each query's best few.

use std::mem::MaybeUninit;

use ndarray::ArrayD;

use super::collector::{Collector, Request};
use super::scan::Search;
use crate::runtime::array::buffer;
use crate::runtime::simd::Real;
use crate::{Error, Float, Result};

/// Each query's neighbours, best first. Both arrays have shape `(..., P, k)`.
///
/// ```
/// # use {ndarray::array, tercet::*};
/// let Nearest { distances, indices, .. } = Distances::new().nearest::<f64>(&array![[4]], &array![[0], [3], [9]], 2)?;
/// assert_eq!((distances, indices), (array![[1.0, 4.0]].into_dyn(), array![[1, 0]].into_dyn()));
/// # Ok::<(), tercet::Error>(())
/// ```
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Nearest<T> {
    /// How far each is.
    pub distances: ArrayD<T>,
    /// Its row in `y`.
    pub indices: ArrayD<usize>,
}

/// Writes `k` distances and indices for each query of `search`.
pub fn fill<T: Real, O: Float>(
    search: &Search<T>,
    k: usize,
    mut distances: &mut [MaybeUninit<O>],
    mut indices: &mut [MaybeUninit<usize>],
) -> Result<()> {
    let blocks = search.blocks().map(|block| {
        let len = block.1.len() * k;
        (
            block,
            distances.split_off_mut(..len).zip(indices.split_off_mut(..len)).expect("a place for each query"),
        )
    });
    search.run(blocks, |best: &mut TopK, (distances, indices)| {
        if best.is_out_of_memory {
            return Err(Error::Memory {
                shape: vec![best.rows.len(), best.capacity],
                element_size: size_of::<Ranked>(),
            });
        }
        let places = distances.chunks_exact_mut(k).zip(indices.chunks_exact_mut(k));
        for ((row, ranked), (distances, indices)) in
            best.rows.iter().zip(best.entries.chunks_exact_mut(best.capacity)).zip(places)
        {
            assert!(row.len >= k, "the filter let the best through");
            if k > MAX_SORTED {
                ranked[..row.len].select_nth_unstable(k - 1).0.sort_unstable();
            }
            for ((distance, index), &entry) in distances.iter_mut().zip(indices).zip(&*ranked) {
                distance.write(O::rounded_from(self::distance(entry, best.flip)));
                index.write(entry as usize);
            }
        }
        Ok(())
    })
}

/// This many are kept in order. More are gathered, and culled when their room is full.
const MAX_SORTED: usize = 64;

/// A distance's bits above its index, so that lower is better and ties go to the lower index.
type Ranked = u128;

#[derive(Default)]
struct TopK {
    rows: Vec<Row>,
    /// `capacity` for each row.
    entries: Vec<Ranked>,
    capacity: usize,
    k: usize,
    /// Reverses the order of distances, if the largest are wanted.
    flip: u64,
    is_out_of_memory: bool,
}

#[derive(Clone, Copy)]
struct Row {
    len: usize,
    /// Only what is better than this can be among the best.
    threshold: Ranked,
}

fn distance(entry: Ranked, flip: u64) -> f64 {
    let key = (entry >> 64) as u64;
    if key == u64::MAX { f64::NAN } else { f64::from_bits(key ^ flip) }
}

impl TopK {
    /// Gives the row's threshold, if that has changed.
    #[inline]
    fn insert(&mut self, index: usize, entry: Ranked) -> Option<Ranked> {
        let (row, k) = (&mut self.rows[index], self.k);
        if entry >= row.threshold {
            return None;
        }
        let entries = &mut self.entries[index * self.capacity..][..self.capacity];
        if k <= MAX_SORTED {
            let mut place = row.len.min(k - 1);
            row.len = place + 1;
            while place > 0 && entry < entries[place - 1] {
                entries[place] = entries[place - 1];
                place -= 1;
            }
            entries[place] = entry;
        } else {
            entries[row.len] = entry;
            row.len += 1;
            if row.len == entries.len() {
                entries.select_nth_unstable(k - 1);
                row.len = k;
            } else {
                return None;
            }
        }
        (row.len == k).then(|| {
            row.threshold = entries[k - 1];
            row.threshold
        })
    }
}

impl Collector for TopK {
    fn start(&mut self, rows: usize, request: Request) {
        (self.k, self.flip) = (request.count, if request.largest { u64::MAX >> 1 } else { 0 });
        self.capacity = if self.k <= MAX_SORTED { self.k } else { self.k + self.k / 2 };
        self.is_out_of_memory |=
            buffer::resize(&mut self.entries, rows.saturating_mul(self.capacity)).is_err();
        self.rows.clear();
        self.rows
            .resize(rows, Row { len: 0, threshold: if self.is_out_of_memory { 0 } else { Ranked::MAX } });
    }

    #[inline]
    fn offer(&mut self, row: usize, column: usize, distance: f64) -> Option<f64> {
        let key = if distance.is_nan() { u64::MAX } else { distance.abs().to_bits() ^ self.flip };
        let threshold = self.insert(row, Ranked::from(key) << 64 | column as Ranked)?;
        Some(self::distance(threshold, self.flip))
    }

    fn absorb(&mut self, other: &mut Self) {
        self.is_out_of_memory |= other.is_out_of_memory;
        for (index, (row, entries)) in
            other.rows.iter().zip(other.entries.chunks_exact(other.capacity)).enumerate()
        {
            for &entry in &entries[..row.len] {
                self.insert(index, entry);
            }
        }
    }
}
