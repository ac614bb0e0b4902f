//! A search's results, gathered from blocks of queries that finish in any order.

use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::Mutex;

use ndarray::ArrayD;

use super::collector::{Collector, Kept};
use super::driver::Deliver;
use super::part::Selection;
use super::request::Request;
use crate::runtime::array::buffer;
use crate::runtime::exec::threads::lock;
use crate::runtime::exec::threads::{ranges, share};
use crate::runtime::exec::watch::checkpoint;
use crate::{Float, Result};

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
    /// Its row in `y`. A slot with no neighbour has `usize::MAX`, and the worst infinity as its distance.
    pub indices: ArrayD<usize>,
}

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

/// Two arrays that threads fill, each in places of its own.
struct Places<'a, O> {
    distances: *mut MaybeUninit<O>,
    indices: *mut MaybeUninit<usize>,
    len: usize,
    borrow: std::marker::PhantomData<&'a mut O>,
}

// SAFETY: `write` hands each place to one thread only.
unsafe impl<O: Send> Sync for Places<'_, O> {}

impl<'a, O: Float> Places<'a, O> {
    fn new(distances: &'a mut [MaybeUninit<O>], indices: &'a mut [MaybeUninit<usize>]) -> Self {
        let len = distances.len().min(indices.len());
        Self {
            distances: distances.as_mut_ptr(),
            indices: indices.as_mut_ptr(),
            len,
            borrow: std::marker::PhantomData,
        }
    }

    /// # Safety
    /// No other thread writes to these places meanwhile.
    #[inline]
    unsafe fn write(&self, places: Range<usize>, pairs: impl Iterator<Item = (usize, f64)>) {
        assert!(places.end <= self.len);
        for (place, (index, distance)) in places.zip(pairs) {
            // SAFETY: the place exists, and is this thread's.
            unsafe {
                self.distances.add(place).write(MaybeUninit::new(O::rounded_from(distance)));
                self.indices.add(place).write(MaybeUninit::new(index));
            }
        }
    }
}

/// Gathers the best of each query into arrays of `shape`, `(..., k)`. `search` delivers each query at most once, with
/// its item of so many `queries`, and all of them unless it `skips_some`.
pub fn collect_nearest<O: Float>(
    shape: &[usize],
    queries: usize,
    request: Request,
    skips_some: bool,
    search: impl FnOnce(&(dyn Fn(usize, &Selection, &mut Collector) -> Result<()> + Sync)) -> Result<()>,
) -> Result<Nearest<O>> {
    let (mut distances, mut indices) = (buffer::uninit::<O>(shape)?, buffer::uninit(shape)?);
    let (places, k) = (Places::new(&mut distances, &mut indices), shape[shape.len() - 1]);
    let none =
        std::iter::repeat((usize::MAX, if request.largest { f64::NEG_INFINITY } else { f64::INFINITY }));
    for part in ranges(if skips_some { places.len } else { 0 }, 1 << 16) {
        checkpoint(part.len());
        // SAFETY: no other thread runs yet.
        unsafe { places.write(part, none.clone()) };
    }
    if places.len > 0 {
        search(&|item, rows, collector| {
            let Kept::TopK(best) = &mut collector.kept else { unreachable!("k isn't zero") };
            for (slot, row) in rows.iter().enumerate() {
                let first = (item * queries + row) * k;
                checkpoint(k);
                // SAFETY: each query is in one block.
                unsafe { places.write(first..first + k, best.sorted(slot).chain(none.clone())) };
            }
            Ok(())
        })?;
    }
    // SAFETY: every query's places have been written.
    Ok(unsafe {
        Nearest {
            distances: buffer::into_array(distances, shape),
            indices: buffer::into_array(indices, shape),
        }
    })
}

/// Gathers the pairs of so many queries. `search` delivers each at most once.
pub fn collect_within<O: Float>(
    queries: usize,
    search: impl FnOnce(&Deliver) -> Result<()>,
) -> Result<Within<O>> {
    let mut indptr = Vec::new();
    buffer::resize(&mut indptr, queries.saturating_add(1))?;
    let found = Mutex::new((indptr, Vec::new()));
    search(&|rows, collector| {
        let Kept::Radius(close) = &collector.kept else { unreachable!("no count was asked for") };
        let (counts, pairs) = close.sorted()?;
        let filled = rows.iter().zip(counts).filter(|&(_, &count)| count > 0);
        let own_rows = buffer::collect(filled.clone().count(), filled.clone().map(|(row, _)| row))?;
        let (indptr, blocks) = &mut *lock(&found);
        filled.for_each(|(row, &count)| indptr[row + 1] = count);
        buffer::grow(blocks, 1);
        blocks.push((own_rows, pairs));
        Ok(())
    })?;
    let (mut indptr, blocks) = std::mem::take(&mut *lock(&found));
    (0..queries).for_each(|row| indptr[row + 1] += indptr[row]);
    let (mut distances, mut indices) =
        (buffer::uninit(&[indptr[queries]])?, buffer::uninit(&[indptr[queries]])?);
    let places = Places::new(&mut distances, &mut indices);
    share(blocks.into_iter(), 4.0 * places.len as f64, |blocks| {
        for (rows, pairs) in blocks {
            let mut pairs = pairs.into_iter();
            // SAFETY: each query is in one block.
            rows.iter().for_each(|&row| unsafe { places.write(indptr[row]..indptr[row + 1], &mut pairs) });
        }
    });
    // SAFETY: the blocks cover both.
    let (distances, indices) = unsafe { (buffer::assume_init(distances), buffer::assume_init(indices)) };
    Ok(Within { distances, indices, indptr })
}
