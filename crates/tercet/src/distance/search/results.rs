//! A search's results, gathered from blocks of queries that finish in any order.

use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::Mutex;

use ndarray::ArrayD;

use super::collector::{Collector, Kept};
use super::driver::Deliver;
use super::part::Selection;
use super::request::Request;
use crate::runtime::array::{buffer, layout::wrong_len};
use crate::runtime::exec::threads::{lock, ranges, share};
use crate::runtime::exec::watch::checkpoint;
use crate::runtime::simd::prefetch;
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
pub struct Places<'a, O> {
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

    #[inline]
    fn prefetch(&self, places: Range<usize>) {
        for place in places.step_by(8).take(8) {
            prefetch(self.distances.wrapping_add(place));
            prefetch(self.indices.wrapping_add(place));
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

/// Where the nearest neighbours go.
pub trait Destination<O> {
    type Results;

    /// # Safety
    /// If `write` succeeds, it has written every place.
    unsafe fn fill(
        self,
        shape: &[usize],
        write: impl FnOnce(Places<O>) -> Result<()>,
    ) -> Result<Self::Results>;
}

pub struct NewArrays;

impl<O: Float> Destination<O> for NewArrays {
    type Results = Nearest<O>;

    unsafe fn fill(self, shape: &[usize], write: impl FnOnce(Places<O>) -> Result<()>) -> Result<Nearest<O>> {
        let (mut distances, mut indices) = (buffer::uninit::<O>(shape)?, buffer::uninit(shape)?);
        write(Places::new(&mut distances, &mut indices))?;
        // SAFETY: every place has been written.
        Ok(unsafe {
            Nearest {
                distances: buffer::into_array(distances, shape),
                indices: buffer::into_array(indices, shape),
            }
        })
    }
}

impl<O: Float> Destination<O> for (&mut [O], &mut [usize]) {
    type Results = ();

    unsafe fn fill(self, shape: &[usize], write: impl FnOnce(Places<O>) -> Result<()>) -> Result<()> {
        let (distances, indices) = self;
        let len = shape.iter().fold(1, |len: usize, &own| len.saturating_mul(own));
        for (argument, own) in [("distances", distances.len()), ("indices", indices.len())] {
            if own != len {
                return Err(wrong_len(argument, shape, own));
            }
        }
        let (distances, indices) = (distances.as_mut_ptr().cast(), indices.as_mut_ptr().cast());
        write(Places { distances, indices, len, borrow: std::marker::PhantomData })
    }
}

/// Gathers the best of each query into arrays of `shape`, `(..., k)`. `search` delivers each query at most once, with
/// its item of so many `queries`, and all of them unless it `skips_some`.
pub fn collect_nearest<O: Float, D: Destination<O>>(
    destination: D,
    shape: &[usize],
    queries: usize,
    request: Request,
    skips_some: bool,
    search: impl FnOnce(&(dyn Fn(usize, &Selection, &mut Collector) -> Result<()> + Sync)) -> Result<()>,
) -> Result<D::Results> {
    let k = shape[shape.len() - 1];
    let none =
        std::iter::repeat((usize::MAX, if request.largest { f64::NEG_INFINITY } else { f64::INFINITY }));
    let write = |places: Places<O>| {
        for part in ranges(if skips_some { places.len } else { 0 }, 1 << 16) {
            checkpoint(part.len());
            // SAFETY: no other thread runs yet.
            unsafe { places.write(part, none.clone()) };
        }
        if places.len == 0 {
            return Ok(());
        }
        search(&|item, rows, collector| {
            let Kept::TopK(best) = &mut collector.kept else { unreachable!("k isn't zero") };
            for (slot, row) in rows.iter().enumerate() {
                let (first, later) = (
                    (item * queries + row) * k,
                    (item * queries + rows.get((slot + 8).min(rows.len() - 1))) * k,
                );
                places.prefetch(later..later + k);
                checkpoint(k);
                // SAFETY: each query is in one block.
                unsafe { places.write(first..first + k, best.sorted(slot).chain(none.clone())) };
            }
            Ok(())
        })
    };
    // SAFETY: it writes every query's places.
    unsafe { destination.fill(shape, write) }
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
        let Kept::Radius(close) = &mut collector.kept else { unreachable!("no count was asked for") };
        let mut counts = Vec::new();
        buffer::reserve(&mut counts, rows.len())?;
        let pairs = close.sorted(|slot, count| counts.push((rows.get(slot), count)))?;
        let own_rows = buffer::collect(counts.len(), counts.iter().map(|&(row, _)| row))?;
        let (indptr, blocks) = &mut *lock(&found);
        counts.iter().for_each(|&(row, count)| indptr[row + 1] = count);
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
            let mut left = &pairs[..];
            for (index, &row) in rows.iter().enumerate() {
                // Queries in a tree's order are scattered.
                rows.get(index + 4).inspect(|&&later| places.prefetch(indptr[later]..indptr[later + 1]));
                let own = left.split_off(..indptr[row + 1] - indptr[row]).expect("as many as were counted");
                // SAFETY: each query is in one block.
                unsafe { places.write(indptr[row]..indptr[row + 1], own.iter().copied()) };
            }
        }
    });
    // SAFETY: the blocks cover both.
    let (distances, indices) = unsafe { (buffer::assume_init(distances), buffer::assume_init(indices)) };
    Ok(Within { distances, indices, indptr })
}
