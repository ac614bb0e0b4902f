//! One thread's way through a block: to every distance, or to those that a search may want.

use super::block::{Block, Loader};
use super::differences::{Differences, combine_crossed, combine_listed};
use super::kernel::Kernel;
use super::mend::Mender;
use super::plan::{Method, slab_width, strip_rows};
use super::product::{Guard, Products};
use super::sieve::Sieve;
use super::sums::{Entry, TILE_ROWS};
use crate::runtime::array::buffer::Scratch;
use crate::runtime::array::matrix::{Matrix, Rows};
use crate::runtime::array::window::RowsMut;
use crate::runtime::exec::threads::ranges;
use crate::runtime::simd::Prefetch;
use crate::runtime::simd::Real;

/// A search rescores its candidates when it has this many, and at the end of a block.
const MAX_CANDIDATES: usize = 2048;

/// Takes finished distances: their first row within the block, and the rows from there.
pub type Sink<'s, T> = dyn FnMut(usize, Rows<T>) + 's;
/// Takes some entries of the block, by ascending row and column, and their distances.
pub type Collector<'s, T> = dyn FnMut(&mut Sieve<T>, &[Entry], &[T]) + 's;

pub struct Worker<'a, T: Real> {
    x: Loader<'a, T>,
    y: Loader<'a, T>,
    stages: Stages<'a, T>,
}

struct Stages<'a, T> {
    kernel: &'a Kernel<T>,
    method: Method,
    differences: Differences<T>,
    products: Option<Box<Products<T>>>,
    mender: Mender<T>,
    entries: Vec<Entry>,
    tags: [Scratch<T>; 2],
}

impl<'a, T: Real> Worker<'a, T> {
    pub fn new(kernel: &'a Kernel<T>, method: Method) -> Self {
        let stages = Stages {
            kernel,
            method,
            differences: Differences::default(),
            products: (method == Method::Products).then(Box::default),
            mender: Mender::default(),
            entries: Vec::new(),
            tags: Default::default(),
        };
        Self { x: Loader::default(), y: Loader::default(), stages }
    }

    #[inline]
    fn load(&mut self, x: Matrix<'a>, y: Matrix<'a>) -> (Block<'_, T>, &mut Stages<'a, T>) {
        let stages = &mut self.stages;
        if !self.y.holds(y) {
            stages.differences.forget();
            stages.mender.forget();
            stages.products.iter_mut().for_each(|products| products.forget());
        }
        (Block { x: self.x.load(stages.kernel, x), y: self.y.load(stages.kernel, y) }, stages)
    }

    /// Sends every distance between two non-empty sets of rows to `sink`. The bits depend on the two sets
    /// alone. If the sink only copies them to `places`, it is called just for those that aren't there yet.
    pub fn every(&mut self, x: Matrix<'a>, y: Matrix<'a>, places: Option<RowsMut<T>>, sink: &mut Sink<T>) {
        let (block, stages) = self.load(x, y);
        stages.every(block, places, sink);
    }

    /// The distances of some entries. Each depends on its two rows alone.
    pub fn listed(&mut self, x: Matrix<'a>, y: Matrix<'a>, entries: &[Entry]) -> &[T] {
        let (block, stages) = self.load(x, y);
        stages.listed(&block, entries)
    }

    /// Sends `collect` the distances that `sieve` can't rule out. Each depends on its two rows alone.
    pub fn sift(&mut self, x: Matrix<'a>, y: Matrix<'a>, sieve: &mut Sieve<T>, collect: &mut Collector<T>) {
        let (block, stages) = self.load(x, y);
        stages.sift(block, sieve, collect);
    }
}

/// Long rows go through whole, so that y is packed once.
fn band_rows<T>(x: Matrix, y: Matrix) -> usize {
    if x.columns() > slab_width::<T>() { x.rows() } else { strip_rows::<T>(y.rows(), x.columns()) }
}

impl<T: Real> Stages<'_, T> {
    fn guard(&self, width: usize) -> Option<Guard<T>> {
        let tolerance = self.kernel.product_tolerance.filter(|_| self.method == Method::Products)?;
        Some(Guard::new(width, tolerance, self.kernel.floor))
    }

    fn every(&mut self, block: Block<T>, mut places: Option<RowsMut<T>>, sink: &mut Sink<T>) {
        let (kernel, x, y, width) = (self.kernel, block.x.rows, block.y.rows, block.x.rows.columns());
        // Recomputing an entry costs several entries of a tile, and far more if its rows must be gathered.
        let is_in_place = x.in_place::<T>().is_some() && y.in_place::<T>().is_some();
        let most_failures = |rows: usize| rows * y.rows() / if is_in_place { 8 } else { 128 } + rows;
        let mut products = self.guard(width).zip(self.products.as_deref_mut());

        // One slab of one tile foretells the failures of long rows.
        if width > slab_width::<T>()
            && let Some((guard, attempt)) = &mut products
        {
            let (rows, slab) = (x.rows().min(TILE_ROWS), 0..slab_width::<T>());
            let (x, y) = (x.slice_rows(0..rows).slice_columns(slab.clone()), y.slice_columns(slab));
            if attempt
                .squares(x, y, *guard, most_failures(rows), &mut self.entries, Prefetch::NOTHING)
                .is_none()
            {
                products = None;
            }
        }

        for rows in ranges(x.rows(), band_rows::<T>(x, y)) {
            let (band, places) =
                (block.band(rows.clone()), places.as_mut().map(|all| all.split_off(rows.len())));
            // With short rows, the tiles are over before a fetch could be, and roots hide the stores instead.
            let ahead = places.as_ref().filter(|_| width > 8).map_or(Prefetch::NOTHING, RowsMut::prefetcher);
            let squares = products.as_mut().and_then(|(guard, products)| {
                products.squares(band.x.rows, y, *guard, most_failures(rows.len()), &mut self.entries, ahead)
            });
            let (sums, stride) = if let Some((sums, stride)) = squares {
                if !self.entries.is_empty() {
                    let recomputed = self.differences.listed(kernel, band.x.rows, y, &self.entries);
                    for (entry, sum) in self.entries.iter().zip(recomputed) {
                        sums[entry.row * stride + entry.column] = *sum;
                    }
                }
                combine_crossed(kernel, &band, sums, stride);
                (sums, stride)
            } else {
                // Where products fail once, as on clustered data, they would keep failing.
                products = None;
                self.differences.band(kernel, self.method, &band, ahead)
            };
            if !self.mender.band(kernel, &band, (sums, stride), places) {
                sink(rows.start, Rows::new(sums, rows.len(), y.rows(), stride));
            }
        }
    }

    fn sift(&mut self, block: Block<T>, sieve: &mut Sieve<T>, collect: &mut Collector<T>) {
        let (kernel, x, y) = (self.kernel, block.x.rows, block.y.rows);
        let mut guard = self.guard(x.columns());
        self.entries.clear();
        for rows in ranges(x.rows(), band_rows::<T>(x, y)) {
            let (band, listed) = (block.band(rows.clone()), self.entries.len());
            if let Some((bound, products)) = guard.zip(self.products.as_deref_mut()) {
                let (sums, stride, slacks) = products.bounds(band.x.rows, y, bound, sieve.wants_largest());
                combine_crossed(kernel, &band, sums, stride);
                sieve.sift(sums, stride, y.rows(), rows.clone(), slacks, &mut self.entries);
                // Within a tight cluster far from the centre, the bounds rule nothing out.
                if self.entries.len() - listed > rows.len() * (y.rows() / 8 + 2 * sieve.wanted()) {
                    self.entries.truncate(listed);
                    guard = None;
                }
            }
            if guard.is_none() {
                let (sums, stride) = self.differences.band(kernel, self.method, &band, Prefetch::NOTHING);
                sieve.sift(sums, stride, y.rows(), rows.clone(), &[], &mut self.entries);
            }
            if self.entries.len() >= MAX_CANDIDATES || rows.end == x.rows() && !self.entries.is_empty() {
                let mut entries = std::mem::take(&mut self.entries);
                let distances = self.listed(&block, &entries);
                if let Some(exact) = &kernel.exact {
                    for (distance, entry) in distances.iter_mut().zip(&entries) {
                        *distance = exact(block.pair(entry.row, entry.column)).map_or(*distance, T::of);
                    }
                }
                collect(sieve, &entries, distances);
                entries.clear();
                self.entries = entries;
            }
        }
    }

    fn listed(&mut self, block: &Block<T>, entries: &[Entry]) -> &mut [T] {
        let (kernel, [x_tags, y_tags]) = (self.kernel, &mut self.tags);
        let distances = if let Some(careful) = kernel.careful.as_ref().filter(|_| kernel.is_approximate) {
            let distances = x_tags.take(entries.len());
            for (distance, entry) in distances.iter_mut().zip(entries) {
                *distance = T::of(careful(block.pair(entry.row, entry.column)));
            }
            distances
        } else {
            let sums = self.differences.listed(kernel, block.x.rows, block.y.rows, entries);
            combine_listed(kernel, block, entries.iter().copied(), sums, [x_tags, y_tags]);
            self.mender.listed(kernel, block, entries, sums);
            sums
        };
        &mut distances[..entries.len()]
    }
}
