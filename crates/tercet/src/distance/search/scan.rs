//! Takes blocks of queries past all of y, on all threads, without holding their distances.

use std::ops::Range;
use std::sync::Mutex;

use super::collector::{Collector, Request};
use super::leaves::Leaves;
use super::plan::{Route, plan};
use super::thresholds::Thresholds;
use super::{leaves, tiles};
use crate::Result;
use crate::distance::engine::{Engine, Plan};
use crate::distance::kernel::{Kernel, TILE_ROWS};
use crate::distance::operands::Operands;
use crate::distance::options::ComputeMode;
use crate::runtime::array::buffer::Scratch;
use crate::runtime::exec::threads::{allowed, lock, ranges, share, try_share_with};
use crate::runtime::exec::watch::{advance, checkpoint};
use crate::runtime::simd::Real;

pub struct Search<'a, T> {
    kernel: &'a Kernel<T>,
    operands: &'a Operands<'a>,
    items: Range<usize>,
    request: Request,
    plan: Plan,
    route: Route,
}

impl<'a, T: Real> Search<'a, T> {
    pub fn new(
        kernel: &'a Kernel<T>,
        operands: &'a Operands,
        items: Range<usize>,
        mode: ComputeMode,
        request: Request,
    ) -> Self {
        let (plan, route) = plan(operands.size, items.len(), kernel, mode, request, allowed());
        Self { kernel, operands, items, request, plan, route }
    }

    /// Each block's item and rows, in order.
    pub fn blocks(&self) -> impl Iterator<Item = (usize, Range<usize>)> + Send + use<T> {
        let rows = ranges(self.operands.size.rows, self.plan.block_rows);
        self.items.clone().flat_map(move |item| rows.clone().map(move |rows| (item, rows)))
    }

    /// Searches each of [`Self::blocks`], and hands what it kept to `deliver`, with the block's `place`.
    pub fn run<K: Collector, P>(
        &self,
        blocks: impl Iterator<Item = ((usize, Range<usize>), P)> + Send,
        deliver: impl Fn(&mut K, P) -> Result<()> + Sync,
    ) -> Result<()> {
        let size = self.operands.size;
        let row_cycles =
            size.columns as f64 * self.plan.entry_cycles + 100.0 * (1 + self.request.count) as f64;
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
                    Route::Leaves => self.scan_leaves(&mut own.collector, item, rows),
                    Route::SharedY => {
                        own.collector.start(rows.len(), self.request);
                        let merged = Mutex::new(&mut own.collector);
                        share(columns(), rows.len() as f64 * row_cycles, |columns| {
                            let mut searcher = self.searcher::<K>();
                            self.scan(&mut searcher, item, rows.clone(), columns);
                            lock(&merged).absorb(&mut searcher.collector);
                        });
                    }
                }
                deliver(&mut own.collector, place)
            },
        )
    }

    fn searcher<K: Collector>(&self) -> Searcher<'a, T, K> {
        let thresholds =
            Thresholds::new(self.kernel, self.request.result, self.request.count, self.request.largest);
        Searcher { engine: Engine::new(self.kernel, self.plan.method), thresholds, collector: K::default() }
    }

    fn scan<K: Collector>(
        &self,
        Searcher { engine, thresholds, collector }: &mut Searcher<'a, T, K>,
        item: usize,
        rows: Range<usize>,
        blocks: &mut dyn Iterator<Item = Range<usize>>,
    ) {
        let (x, y) = self.operands.item(item);
        collector.start(rows.len(), self.request);
        thresholds.start(rows.len(), self.request.radius);
        for columns in blocks {
            thresholds.own_column = self.request.skips_own.then(|| rows.start.wrapping_sub(columns.start));
            let (first, pairs) = (columns.start, rows.len() * columns.len());
            checkpoint(pairs);
            let (x, y) = (x.slice_rows(rows.clone()), y.slice_rows(columns));
            tiles::search(engine.load(x, y), self.kernel, thresholds, |row, column, distance| {
                collector.offer(row, first + column, distance)
            });
            advance(pairs);
        }
    }

    /// Takes each small group of queries to y's leaves, nearest first, until the rest are too far.
    fn scan_leaves(&self, collector: &mut impl Collector, item: usize, rows: Range<usize>) {
        let ((x, y), Request { count, radius, skips_own, result, .. }) =
            (self.operands.item(item), self.request);
        let groups = Leaves::<T>::new(x.slice_rows(rows.clone()), 4 * TILE_ROWS);
        // The filter can't tell which entry is a row's own, so it lets one more through.
        let mut thresholds =
            Thresholds::new(self.kernel, result, count + usize::from(skips_own && count > 0), false);
        let (mut worst, mut scratch, mut near) = (vec![radius; rows.len()], Scratch::default(), Vec::new());
        collector.start(rows.len(), self.request);
        for columns in ranges(y.rows(), leaves::MAX_ROWS) {
            let leaves = Leaves::new(y.slice_rows(columns.clone()), self.plan.block_columns);
            let mut engine = Engine::new(self.kernel, self.plan.method);
            for group in 0..groups.len() {
                let x = groups.rows(group);
                thresholds.start(x.rows(), radius);
                (0..x.rows()).for_each(|row| thresholds.tighten(row, worst[groups.number(group, row)]));
                // An infinite sum may be an overflow on the way, so it says nothing.
                let sums = leaves.least_sums(self.kernel, (&groups, group), &mut scratch);
                near.clear();
                near.extend(sums.iter().map(|&sum| if sum.is_finite() { sum } else { T::zero() }).zip(0..));
                while let Some(leaf) = take_nearest(&mut near, thresholds.highest_limit()) {
                    checkpoint(x.rows() * self.plan.block_columns);
                    tiles::search(
                        engine.load(x, leaves.rows(leaf)),
                        self.kernel,
                        &mut thresholds,
                        |row, column, distance| {
                            let (row, column) =
                                (groups.number(group, row), columns.start + leaves.number(leaf, column));
                            if skips_own && rows.start + row == column {
                                return None;
                            }
                            collector.offer(row, column, distance).inspect(|&distance| worst[row] = distance)
                        },
                    );
                }
                advance(x.rows() * columns.len());
            }
        }
    }
}

/// Drops the leaves whose least sum is past the limit, and takes out the nearest of the rest.
fn take_nearest<T: Real>(leaves: &mut Vec<(T, usize)>, limit: T) -> Option<usize> {
    leaves.retain(|&(sum, _)| sum <= limit);
    let nearest =
        (0..leaves.len()).reduce(|best, next| if leaves[next].0 < leaves[best].0 { next } else { best })?;
    Some(leaves.swap_remove(nearest).1)
}

struct Searcher<'a, T: Real, K> {
    engine: Engine<'a, T>,
    thresholds: Thresholds<T>,
    collector: K,
}
