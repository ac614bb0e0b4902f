//! Every pair within a radius, in compressed sparse rows.

use super::Within;
use super::search::{Keeper, Search, Wanted};
use crate::runtime::array::buffer;
use crate::runtime::exec::threads::share;
use crate::runtime::simd::Real;
use crate::{Error, Float, Result};

/// The result of a search of one item.
pub fn fill<T: Real, O: Float>(search: &Search<T>) -> Result<Within<O>> {
    let mut parts: Vec<Within<O>> = search.blocks().map(|_| Within::empty()).collect();
    search.run(search.blocks().zip(&mut parts), |close: &mut Close, part| close.move_to(part))?;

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
struct Close {
    /// For each row: columns and distances.
    rows: Vec<Vec<(usize, f64)>>,
    radius: f64,
    is_out_of_memory: bool,
}

impl Close {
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

impl Keeper for Close {
    fn start(&mut self, rows: usize, wanted: Wanted) {
        self.rows.iter_mut().for_each(Vec::clear);
        self.rows.resize_with(rows, Vec::new);
        self.radius = wanted.radius;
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
