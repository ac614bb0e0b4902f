//! Every pair within a radius, in compressed sparse rows.

use super::collector::{Collector, Request};
use super::scan::Search;
use crate::runtime::array::buffer;
use crate::runtime::exec::threads::share;
use crate::runtime::simd::Real;
use crate::{Error, Float, Result};

/// Pairs of rows, as a matrix in compressed sparse rows.
///
/// ```
/// # use {ndarray::array, tercet::*};
/// let close = Distances::new().within::<f64>(&array![[4], [9]], &array![[0], [3], [5]], 1.0)?;
/// assert_eq!((close.indices, close.indptr), (vec![1, 2], vec![0, 2, 2]));
/// # Ok::<(), tercet::Error>(())
/// ```
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Within<T> {
    /// Each pair's distance.
    pub distances: Vec<T>,
    /// Its row in `y`, ascending for each query.
    pub indices: Vec<usize>,
    /// Query `i` has the pairs `indptr[i]..indptr[i + 1]`.
    pub indptr: Vec<usize>,
}

impl<T> Within<T> {
    pub(super) fn empty() -> Self {
        Self { distances: Vec::new(), indices: Vec::new(), indptr: Vec::new() }
    }
}

/// The result of a search of one item.
pub fn fill<T: Real, O: Float>(search: &Search<T>) -> Result<Within<O>> {
    let mut parts: Vec<Within<O>> = search.blocks().map(|_| Within::empty()).collect();
    search.run(search.blocks().zip(&mut parts), |close: &mut Radius, part| close.move_to(part))?;

    let (mut all, len) = (Within::empty(), parts.iter().map(|part| part.indices.len()).sum());
    all.indptr.push(0);
    for part in &parts {
        let before = all.indptr[all.indptr.len() - 1];
        all.indptr.extend(part.indptr.iter().map(|end| before + end));
    }
    let (mut distances, mut indices) = (buffer::uninit(&[len])?, buffer::uninit(&[len])?);
    let (mut distances_left, mut indices_left) = (distances.as_mut_slice(), indices.as_mut_slice());
    let places = parts.into_iter().map(|part| {
        let len = part.indices.len();
        (
            part,
            distances_left
                .split_off_mut(..len)
                .zip(indices_left.split_off_mut(..len))
                .expect("room for each part"),
        )
    });
    share(places, 4.0 * len as f64, |places| {
        for (part, (distances, indices)) in places {
            distances.write_copy_of_slice(&part.distances);
            indices.write_copy_of_slice(&part.indices);
        }
    });
    // SAFETY: the parts cover both.
    (all.distances, all.indices) = unsafe { (buffer::assume_init(distances), buffer::assume_init(indices)) };
    Ok(all)
}

#[derive(Default)]
struct Radius {
    /// For each row: columns and distances.
    rows: Vec<Vec<(usize, f64)>>,
    radius: f64,
    is_out_of_memory: bool,
}

impl Radius {
    /// `part.indptr` gets the end of each row.
    fn move_to<O: Float>(&mut self, part: &mut Within<O>) -> Result<()> {
        let len = self.rows.iter().map(Vec::len).sum();
        if self.is_out_of_memory {
            return Err(Error::Memory { shape: vec![len], element_size: size_of::<(usize, f64)>() });
        }
        buffer::reserve(&mut part.distances, len)?;
        buffer::reserve(&mut part.indices, len)?;
        for row in &mut self.rows {
            row.sort_by_key(|&(column, _)| column);
            part.indices.extend(row.iter().map(|&(column, _)| column));
            part.distances.extend(row.iter().map(|&(_, distance)| O::rounded_from(distance)));
            part.indptr.push(part.indices.len());
        }
        Ok(())
    }

    #[inline]
    fn extend(&mut self, row: usize, pairs: &[(usize, f64)]) {
        self.is_out_of_memory |= self.rows[row].try_reserve(pairs.len()).is_err();
        if !self.is_out_of_memory {
            self.rows[row].extend_from_slice(pairs);
        }
    }
}

impl Collector for Radius {
    fn start(&mut self, rows: usize, request: Request) {
        self.rows.iter_mut().for_each(Vec::clear);
        self.rows.resize_with(rows, Vec::new);
        self.radius = request.radius;
    }

    #[inline]
    fn offer(&mut self, row: usize, column: usize, distance: f64) -> Option<f64> {
        if distance <= self.radius {
            self.extend(row, &[(column, distance)]);
        }
        None
    }

    fn absorb(&mut self, other: &mut Self) {
        self.is_out_of_memory |= other.is_out_of_memory;
        for (row, pairs) in other.rows.iter().enumerate() {
            self.extend(row, pairs);
        }
    }
}
