//! One thread's way through a block: from rows to packed panels, to sums, to distances.

use std::ops::Range;

use super::block::{Block, Loader, Pending, Side};
use super::blocking::{Method, row_panel_rows};
use super::direct::{Direct, combine_crossed, combine_indexed};
use super::exact::ExactPairs;
use super::fixup::Fixup;
use super::gemm::{Gemm, Guard};
use super::recentre::Recentre;
use crate::distance::kernel::{Kernel, TILE_ROWS, k_block_width};
use crate::distance::operands::Entry;
use crate::runtime::array::buffer::Scratch;
use crate::runtime::array::matrix::{Matrix, Rows};
use crate::runtime::array::window::RowsMut;
use crate::runtime::exec::threads::ranges;
use crate::runtime::simd::{Prefetch, Real};

/// Takes finished distances: their first row within the block, and the rows from there.
pub type Sink<'s, T> = dyn FnMut(usize, Rows<T>) + 's;

pub struct Engine<'k, T> {
    x: Loader<T>,
    y: Loader<T>,
    scale: T,
    stages: Stages<'k, T>,
}

/// An engine with a block of rows in it.
pub struct Loaded<'e, 'k, T> {
    pub block: Block<'e, T>,
    stages: &'e mut Stages<'k, T>,
}

struct Stages<'a, T> {
    kernel: &'a Kernel<T>,
    method: Method,
    direct: Direct<T>,
    gemm: Option<Box<Gemm<T>>>,
    recentre: Option<Box<Recentre<T>>>,
    fixup: Fixup<T>,
    exact: ExactPairs,
    entries: Vec<Entry>,
    row_stats: [Scratch<T>; 2],
}

impl<'k, T: Real> Engine<'k, T> {
    pub fn new(kernel: &'k Kernel<T>, method: Method) -> Self {
        let stages = Stages {
            kernel,
            method,
            direct: Direct::default(),
            gemm: (method == Method::Gemm).then(Box::default),
            recentre: kernel.after_centring.is_some().then(Box::default),
            fixup: Fixup::default(),
            exact: ExactPairs::default(),
            entries: Vec::new(),
            row_stats: Default::default(),
        };
        Self { x: Loader::default(), y: Loader::default(), scale: T::one(), stages }
    }

    /// Starts afresh on other rows.
    pub fn restart(&mut self, method: Method) {
        self.stages.method = method;
        if method == Method::Gemm {
            self.stages.gemm.get_or_insert_default();
        }
        self.x.forget();
        self.y.forget();
    }

    /// Has later rows multiplied by a power of two from [`choose_scale`](super::choose_scale). Their sums and
    /// bounds are then those of the scaled rows, but their distances are the true ones.
    #[inline]
    pub fn set_scale(&mut self, scale: T) {
        if std::mem::replace(&mut self.scale, scale) != scale {
            self.restart(self.stages.method);
        }
    }

    /// Must be called when other rows of x have been put where the last ones lay.
    pub fn forget_x(&mut self) {
        self.x.forget();
    }

    /// The same for y.
    pub fn forget_y(&mut self) {
        self.y.forget();
    }

    /// Both sides have rows. One that lies where the last block's did is taken to hold the same values.
    #[inline]
    pub fn load<'e>(&'e mut self, x: Matrix<'e>, y: Matrix<'e>) -> Loaded<'e, 'k, T> {
        let stages = &mut self.stages;
        if !self.y.holds(y) {
            stages.direct.forget();
            stages.fixup.forget_y();
            stages.gemm.iter_mut().for_each(|products| products.forget());
            stages.recentre.iter_mut().for_each(|recentre| recentre.forget());
            stages.exact.forget(1);
        }
        if !self.x.holds(x) {
            stages.fixup.forget_x();
            stages.exact.forget(0);
        }
        let (kernel, scale) = (stages.kernel, self.scale);
        let block =
            Block { x: self.x.load_lazily(kernel, x, scale), y: self.y.load_lazily(kernel, y, scale) };
        Loaded { block, stages }
    }
}

impl<'e, T: Real> Loaded<'e, '_, T> {
    fn guard(&self) -> Option<Guard<T>> {
        let stages = &*self.stages;
        let tolerance = stages.kernel.product_tolerance.filter(|_| stages.method == Method::Gemm)?;
        Some(Guard::new(self.block.x.rows.columns(), tolerance, stages.kernel.floor))
    }

    /// The rows of x that go through together. Long rows go whole, so that y is packed once.
    #[inline]
    pub fn row_blocks(&self) -> impl Iterator<Item = Range<usize>> + use<T> {
        let (x, y) = (self.block.x.rows, self.block.y.rows);
        let is_long = x.columns() > k_block_width::<T>();
        ranges(x.rows(), if is_long { x.rows() } else { row_panel_rows::<T>(y.rows(), x.columns()) })
    }

    /// Sends every distance to `sink`. The bits depend on the two sets of rows alone. If the sink only copies
    /// them to `places`, it is called just for those that aren't there yet.
    pub fn all_pairs(self, mut places: Option<RowsMut<T>>, sink: &mut Sink<T>) {
        let (guard, row_blocks, Self { block, stages }) = (self.guard(), self.row_blocks(), self);
        let (kernel, x, y, width) = (stages.kernel, block.x.rows, block.y.rows, block.x.rows.columns());
        // Recomputing an entry costs several entries of a tile, and far more if its rows must be gathered.
        let is_in_place = x.in_place::<T>().is_some() && y.in_place::<T>().is_some() && block.x.is_ready();
        let most_failures = |rows: usize| rows * y.rows() / if is_in_place { 8 } else { 128 } + rows;
        let mut products = guard.zip(stages.gemm.as_deref_mut());

        // One k-block of one tile foretells the failures of long rows.
        if width > k_block_width::<T>()
            && let Some((guard, attempt)) = &mut products
        {
            let (rows, k_block) = (x.rows().min(TILE_ROWS), 0..k_block_width::<T>());
            let [x, y] = [block.x.slice_rows(0..rows), block.y]
                .map(|side| Side { rows: side.rows.slice_columns(k_block.clone()), ..side });
            if attempt
                .squares(&Block { x, y }, *guard, most_failures(rows), &mut stages.entries, Prefetch::NOTHING)
                .is_none()
            {
                products = None;
            }
        }

        for rows in row_blocks {
            let (row_block, places) =
                (block.row_block(rows.clone()), places.as_mut().map(|all| all.split_off(rows.len())));
            // With short rows, the tiles are over before a fetch could be, and roots hide the stores instead.
            let ahead = places.as_ref().filter(|_| width > 8).map_or(Prefetch::NOTHING, RowsMut::prefetcher);
            let squares = products.as_mut().and_then(|(guard, products)| {
                products.squares(&row_block, *guard, most_failures(rows.len()), &mut stages.entries, ahead)
            });
            let (sums, stride) = if let Some((sums, stride)) = squares {
                if !stages.entries.is_empty() {
                    let recomputed = stages.direct.indexed_pairs(kernel, &row_block, &stages.entries);
                    for (entry, sum) in stages.entries.iter().zip(recomputed) {
                        sums[entry.row * stride + entry.column] = *sum;
                    }
                }
                combine_crossed(kernel, &row_block, sums, stride);
                (sums, stride)
            } else {
                // Where products fail once, as on clustered data, they would keep failing.
                products = None;
                stages.direct.row_block(kernel, stages.method, &row_block, ahead)
            };
            if let Some(recentre) = &mut stages.recentre {
                recentre.refine(kernel, &row_block, sums, stride);
            }
            if !stages.fixup.row_block(kernel, &block, rows.clone(), (sums, stride), places) {
                sink(rows.start, Rows::new(sums, rows.len(), y.rows(), stride));
            }
        }
    }

    /// The sums of some rows of x against all of y, and their row stride.
    #[inline]
    pub fn sums(&mut self, rows: Range<usize>) -> (&mut [T], usize) {
        let (Stages { kernel, method, direct, recentre, .. }, block) =
            (&mut *self.stages, self.block.row_block(rows));
        let (sums, stride) = direct.row_block(kernel, *method, &block, Prefetch::NOTHING);
        if let Some(recentre) = recentre {
            recentre.refine(kernel, &block, sums, stride);
        }
        (sums, stride)
    }

    /// Cheaper bounds on those sums, if the engine has products, and how far each row's may be from them.
    #[inline]
    pub fn bounds(&mut self, rows: Range<usize>, are_upper: bool) -> Option<(&mut [T], usize, &[T])> {
        let (guard, block) = (self.guard()?, self.block.row_block(rows));
        let (sums, stride, slacks) = self.stages.gemm.as_mut()?.bounds(&block, guard, are_upper);
        combine_crossed(self.stages.kernel, &block, sums, stride);
        Some((sums, stride, slacks))
    }

    /// Whether a NaN in one of its rows makes this entry's distance NaN.
    #[inline]
    pub fn has_nan(&mut self, entry: Entry) -> bool {
        self.stages.fixup.has_nan(self.stages.kernel, &self.block, entry)
    }

    /// The distances of some entries. Without a scale, each depends on its two rows alone.
    #[inline]
    pub fn indexed_pairs(&mut self, entries: &[Entry]) -> &mut [T] {
        self.stages.indexed_pairs(&self.block, entries, false)
    }

    /// The same as a search returns them: each depends on its two rows alone, and ties are exact where they can be.
    #[inline]
    pub fn refined_pairs(&mut self, entries: &[Entry]) -> &mut [T] {
        let mut block = self.block;
        if let Pending::Scale(_) = block.x.pending {
            (block.x.pending, block.y.pending) = (Pending::Nothing, Pending::Nothing);
        }
        self.stages.indexed_pairs(&block, entries, true)
    }
}

impl<T: Real> Stages<'_, T> {
    fn indexed_pairs(&mut self, block: &Block<T>, entries: &[Entry], has_exact_ties: bool) -> &mut [T] {
        let Self { kernel, direct, fixup, exact, row_stats: [x_stats, y_stats], .. } = self;
        if kernel.is_approximate {
            let distances = x_stats.take(entries.len());
            fixup.by_fallback(kernel, block, entries, distances);
            return distances;
        }
        let known = match kernel.exact.as_deref().filter(|_| has_exact_ties) {
            Some(formula) => exact.distances(formula, [block.x.original, block.y.original], entries),
            None => &[],
        };
        let distances = if known.len() == entries.len() {
            x_stats.take(entries.len())
        } else {
            let distances = direct.indexed_pairs(kernel, block, entries);
            combine_indexed(kernel, block, entries.iter().copied(), distances, [x_stats, y_stats]);
            fixup.indexed_pairs(kernel, block, entries, distances);
            distances
        };
        known.iter().for_each(|&(index, distance)| distances[index] = T::of(distance));
        &mut distances[..entries.len()]
    }
}
