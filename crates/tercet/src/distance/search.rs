//! Takes blocks of queries past all of y, on all threads, without holding their distances.

use std::ops::Range;
use std::sync::Mutex;

use super::ComputeMode;
use super::cells::{self, Cells};
use super::kernel::Kernel;
use super::operands::Operands;
use super::plan::{Plan, Route};
use super::sieve::Sieve;
use super::sums::{Entry, TILE_ROWS};
use super::worker::Worker;
use crate::runtime::array::buffer::Scratch;
use crate::runtime::array::matrix::Matrix;
use crate::runtime::exec::threads::{allowed, lock, ranges, share, try_share_with};
use crate::runtime::exec::watch::{advance, checkpoint};
use crate::runtime::simd::Real;
use crate::{ElementType, Result};

/// What a block of queries keeps of the distances that it is offered.
pub trait Keeper: Default + Send {
    fn start(&mut self, rows: usize, wanted: Wanted);
    /// Offers a pair. Gives the row's new worst distance worth keeping, if that has changed.
    fn offer(&mut self, row: usize, column: usize, distance: f64) -> Option<f64>;
    /// Takes in what another kept of other columns for the same rows.
    fn absorb(&mut self, other: &mut Self);
}

#[derive(Clone, Copy)]
pub struct Wanted {
    /// Zero for all within the radius.
    pub count: usize,
    /// NaN for no limit.
    pub radius: f64,
    pub largest: bool,
    /// Whether y is x, and each row's own index is left out.
    pub skips_own: bool,
    /// Distances are rounded to this type before they are compared.
    pub result: ElementType,
}

pub struct Search<'a, T> {
    kernel: &'a Kernel<T>,
    operands: &'a Operands<'a>,
    items: Range<usize>,
    wanted: Wanted,
    plan: Plan,
    route: Route,
}

impl<'a, T: Real> Search<'a, T> {
    pub fn new(
        kernel: &'a Kernel<T>,
        operands: &'a Operands,
        items: Range<usize>,
        mode: ComputeMode,
        wanted: Wanted,
    ) -> Self {
        let (plan, route) = Plan::for_search(operands.size, items.len(), kernel, mode, wanted, allowed());
        Self { kernel, operands, items, wanted, plan, route }
    }

    /// Each block's item and rows, in order.
    pub fn blocks(&self) -> impl Iterator<Item = (usize, Range<usize>)> + Send + use<T> {
        let rows = ranges(self.operands.size.rows, self.plan.block_rows);
        self.items.clone().flat_map(move |item| rows.clone().map(move |rows| (item, rows)))
    }

    /// Searches each of [`Self::blocks`], and hands what it kept to `deliver`, with the block's `place`.
    pub fn run<K: Keeper, P>(
        &self,
        blocks: impl Iterator<Item = ((usize, Range<usize>), P)> + Send,
        deliver: impl Fn(&mut K, P) -> Result<()> + Sync,
    ) -> Result<()> {
        let size = self.operands.size;
        let row_cycles =
            size.columns as f64 * self.plan.entry_cycles + 100.0 * (1 + self.wanted.count) as f64;
        let cycles = if self.route == Route::SharedY {
            0.0
        } else {
            self.items.len() as f64 * size.rows as f64 * row_cycles
        };
        let columns = || ranges(size.columns, self.plan.block_columns);
        try_share_with(
            blocks,
            cycles,
            || self.searcher::<K>(),
            |own, ((item, rows), place)| {
                match self.route {
                    Route::WholeY => self.scan(own, item, rows, &mut columns()),
                    Route::Cells => self.scan_cells(&mut own.keeper, item, rows),
                    Route::SharedY => {
                        own.keeper.start(rows.len(), self.wanted);
                        let merged = Mutex::new(&mut own.keeper);
                        share(columns(), rows.len() as f64 * row_cycles, |columns| {
                            let mut searcher = self.searcher::<K>();
                            self.scan(&mut searcher, item, rows.clone(), columns);
                            lock(&merged).absorb(&mut searcher.keeper);
                        });
                    }
                }
                deliver(&mut own.keeper, place)
            },
        )
    }

    fn searcher<K: Keeper>(&self) -> Searcher<'a, T, K> {
        let sieve = Sieve::new(self.kernel, self.wanted.result, self.wanted.count, self.wanted.largest);
        Searcher { worker: Worker::new(self.kernel, self.plan.method), sieve, keeper: K::default() }
    }

    fn scan<K: Keeper>(
        &self,
        Searcher { worker, sieve, keeper }: &mut Searcher<'a, T, K>,
        item: usize,
        rows: Range<usize>,
        blocks: &mut dyn Iterator<Item = Range<usize>>,
    ) {
        let (x, y) = self.operands.item(item);
        keeper.start(rows.len(), self.wanted);
        sieve.start(rows.len(), self.wanted.radius);
        for columns in blocks {
            sieve.own_column = self.wanted.skips_own.then(|| rows.start.wrapping_sub(columns.start));
            let (first, pairs) = (columns.start, rows.len() * columns.len());
            checkpoint(pairs);
            let (x, y) = (x.slice_rows(rows.clone()), y.slice_rows(columns));
            self.compare(worker, sieve, x, y, |row, column, distance| {
                keeper.offer(row, first + column, distance)
            });
            advance(pairs);
        }
    }

    /// Takes each small group of queries to y's cells, nearest first, until the rest are too far.
    fn scan_cells(&self, keeper: &mut impl Keeper, item: usize, rows: Range<usize>) {
        let ((x, y), Wanted { count, radius, skips_own, result, .. }) =
            (self.operands.item(item), self.wanted);
        let groups = Cells::<T>::new(x.slice_rows(rows.clone()), 4 * TILE_ROWS);
        // The sieve can't tell which entry is a row's own, so it lets one more through.
        let mut sieve = Sieve::new(self.kernel, result, count + usize::from(skips_own && count > 0), false);
        let (mut worst, mut scratch, mut near) = (vec![radius; rows.len()], Scratch::default(), Vec::new());
        keeper.start(rows.len(), self.wanted);
        for columns in ranges(y.rows(), cells::MAX_ROWS) {
            let cells = Cells::new(y.slice_rows(columns.clone()), self.plan.block_columns);
            let mut worker = Worker::new(self.kernel, self.plan.method);
            for group in 0..groups.len() {
                let x = groups.rows(group);
                sieve.start(x.rows(), radius);
                (0..x.rows()).for_each(|row| sieve.tighten(row, worst[groups.number(group, row)]));
                // An infinite sum may be an overflow on the way, so it says nothing.
                let sums = cells.least_sums(self.kernel, (&groups, group), &mut scratch);
                near.clear();
                near.extend(sums.iter().map(|&sum| if sum.is_finite() { sum } else { T::zero() }).zip(0..));
                while let Some(cell) = take_nearest(&mut near, sieve.highest_limit()) {
                    checkpoint(x.rows() * self.plan.block_columns);
                    self.compare(&mut worker, &mut sieve, x, cells.rows(cell), |row, column, distance| {
                        let (row, column) =
                            (groups.number(group, row), columns.start + cells.number(cell, column));
                        if skips_own && rows.start + row == column {
                            return None;
                        }
                        keeper.offer(row, column, distance).inspect(|&distance| worst[row] = distance)
                    });
                }
                advance(x.rows() * columns.len());
            }
        }
    }

    /// Offers the pairs that pass the sieve, and tightens it by the answers, which are [`Keeper::offer`]'s.
    fn compare<'m>(
        &self,
        worker: &mut Worker<'m, T>,
        sieve: &mut Sieve<T>,
        x: Matrix<'m>,
        y: Matrix<'m>,
        mut offer: impl FnMut(usize, usize, f64) -> Option<f64>,
    ) {
        let is_single = self.wanted.result == ElementType::F32;
        worker.sift(x, y, sieve, &mut |sieve, entries, distances| {
            let mut worst = None;
            for (index, (&Entry { row, column }, distance)) in entries.iter().zip(distances).enumerate() {
                let distance = if is_single { f64::from(distance.wide() as f32) } else { distance.wide() };
                worst = offer(row, column, distance).or(worst);
                if entries.get(index + 1).is_none_or(|next| next.row != row)
                    && let Some(worst) = worst.take()
                {
                    sieve.tighten(row, worst);
                }
            }
        });
    }
}

/// Drops the cells whose least sum is past the limit, and takes out the nearest of the rest.
fn take_nearest<T: Real>(cells: &mut Vec<(T, usize)>, limit: T) -> Option<usize> {
    cells.retain(|&(sum, _)| sum <= limit);
    let nearest =
        (0..cells.len()).reduce(|best, next| if cells[next].0 < cells[best].0 { next } else { best })?;
    Some(cells.swap_remove(nearest).1)
}

struct Searcher<'a, T: Real, K> {
    worker: Worker<'a, T>,
    sieve: Sieve<T>,
    keeper: K,
}
