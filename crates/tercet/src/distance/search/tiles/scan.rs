//! Takes some queries past blocks of rows.

use super::screen::Screen;
use super::thresholds::Thresholds;
use crate::ElementType;
use crate::distance::engine::{Engine, Method, Plan, choose_scale, summed_width};
use crate::distance::kernel::{Geometry, Kernel, TILE_ROWS, k_block_width, with_kernel};
use crate::distance::operands::{Entry, Size};
use crate::distance::search::collector::Collector;
use crate::distance::search::embedding::result_range;
use crate::distance::search::part::{Part, Queries, Selection};
use crate::distance::search::refine::refine;
use crate::distance::search::request::Context;
use crate::distance::tuning::{BLOCK_ROWS, CACHED_BYTES, MAX_CANDIDATES, MAX_COPIED_BYTES};
use crate::runtime::array::buffer::{Scratch, grow};
use crate::runtime::array::matrix::Matrix;
use crate::runtime::exec::threads::ranges;
use crate::runtime::exec::watch::checkpoint;
use crate::runtime::simd::{Lanes, MAX_LANES, Real, Vector, dispatch};

/// The method and the block sizes for a search of this size.
pub fn plan(context: &Context, size: Size) -> Plan {
    fn typed<T: Real>(kernel: &Kernel<T>, context: &Context, size: Size) -> Plan {
        let suits_products = size.rows >= 32 && size.columns >= 64 && size.width >= 8;
        let is_long = summed_width(size, kernel) > k_block_width::<T>();
        let rows = if is_long {
            BLOCK_ROWS
        } else {
            ((1 << 16) / context.request.count.max(1)).clamp(TILE_ROWS, 1024)
        };
        let mut plan = Plan::with_rows(size, kernel, context.mode, suits_products, rows);
        // A few queries don't pay for transformed rows that have left the first cache.
        if plan.method == Method::Pairs && kernel.transform.is_some() {
            plan.block_columns =
                plan.block_columns.min((CACHED_BYTES / 4 / size_of::<T>() / size.width).max(MAX_LANES));
        }
        plan
    }
    with_kernel!(context.kernel, |kernel| typed(kernel, context, size))
}

pub trait Scan {
    /// Offers `collector` what some `slots` of the queries may want of the live rows among `rows`, which ascend.
    fn scan(
        &mut self,
        queries: &Queries,
        slots: Selection,
        part: &Part,
        rows: &mut dyn Iterator<Item = Selection>,
        collector: &mut Collector,
    );
}

pub fn scanner<'k>(context: Context<'k>) -> Box<dyn Scan + 'k> {
    with_kernel!(context.kernel, |kernel| {
        let (engine, thresholds) =
            (Engine::new(kernel, Method::Pairs), Thresholds::new(kernel, context.request));
        let filter = Filter {
            kernel,
            engine,
            thresholds,
            candidates: Vec::new(),
            are_nan: Vec::new(),
            nans: Vec::new(),
            slacks: Vec::new(),
            values: Scratch::default(),
        };
        Box::new(Scanner { context, filter, copies: Default::default(), pending: Vec::new() })
    })
}

struct Scanner<'k, T> {
    context: Context<'k>,
    filter: Filter<'k, T>,
    copies: [Scratch<u64>; 2],
    /// Scattered rows wait here until they fill a block.
    pending: Vec<usize>,
}

impl<T: Real> Scan for Scanner<'_, T> {
    fn scan(
        &mut self,
        queries: &Queries,
        slots: Selection,
        part: &Part,
        rows: &mut dyn Iterator<Item = Selection>,
        collector: &mut Collector,
    ) {
        let Self { context, filter, copies: [x_copy, y_copy], pending } = self;
        let plan = plan(context, Size { rows: slots.len(), columns: part.len, width: part.rows.columns() });
        let x = slots.of(queries.rows, x_copy);
        filter.engine.restart(plan.method);
        // Inner products that leave the range are ties in any units.
        if !matches!(filter.kernel.geometry, Some(Geometry::Dot)) {
            let scale = choose_scale(filter.kernel, x, part.rows);
            filter.engine.set_scale(scale);
            filter.thresholds.set_scale(filter.kernel, scale.wide());
        }
        filter.thresholds.start(slots.iter().map(|slot| collector.worst(slot)));
        filter.nans.clear();
        filter
            .nans
            .resize(slots.len(), if context.request.radius.is_nan() { context.request.count } else { 0 });
        let (screen, mut passed) = (Screen::new(filter.kernel, x, part.rows, &context.request), Vec::new());
        let mut scan = |rows: Selection| {
            checkpoint(slots.len() * rows.len());
            passed.clear();
            let rows = screen.as_ref().map_or(rows.clone(), |screen| {
                screen.pass(part.rows, &rows, &filter.thresholds.limits, &mut passed);
                Selection::List(&passed)
            });
            if rows.len() == 0 {
                return;
            }
            if queries.own.is_some() {
                filter.thresholds.own_columns.clear();
                filter
                    .thresholds
                    .own_columns
                    .extend(slots.iter().map(|slot| rows.position(queries.own_row(slot, part))));
            }
            filter.block(
                x,
                rows.of(part.rows, y_copy),
                plan.method,
                context.request.result,
                |row, column, distance| {
                    collector.offer(slots.get(row), part.numbers.get(rows.get(column)), distance)
                },
            );
        };
        let most_copied = plan.block_columns.min(1 + MAX_COPIED_BYTES / part.rows.row_bytes());
        pending.clear();
        for rows in rows {
            for block in ranges(rows.len(), plan.block_columns).map(|block| rows.slice(block)) {
                match block {
                    Selection::Range(_) if part.live.is_all() => scan(block),
                    Selection::Range(rows) => pending.extend(part.live.among(rows)),
                    Selection::List(rows) => {
                        pending.extend(rows.iter().filter(|&&row| part.live.contains(row)))
                    }
                }
                while pending.len() >= most_copied {
                    scan(Selection::List(&pending[..most_copied]));
                    pending.drain(..most_copied);
                }
            }
        }
        if !pending.is_empty() {
            scan(Selection::List(pending));
        }
    }
}

struct Filter<'k, T> {
    kernel: &'k Kernel<T>,
    engine: Engine<'k, T>,
    thresholds: Thresholds<T>,
    candidates: Vec<Entry>,
    /// For the newest candidates' sums.
    are_nan: Vec<bool>,
    /// For each row of x, how many more distances of NaN it may want. Later ones would tie, and lose.
    nans: Vec<usize>,
    slacks: Vec<T>,
    values: Scratch<T>,
}

impl<T: Real> Filter<'_, T> {
    /// Offers the pairs that the thresholds can't rule out, and tightens them by the answers.
    fn block(
        &mut self,
        x: Matrix,
        y: Matrix,
        method: Method,
        result: ElementType,
        mut offer: impl FnMut(usize, usize, f64) -> Option<f64>,
    ) {
        let Self { kernel, engine, thresholds, candidates, are_nan, nans, slacks, values } = self;
        engine.forget_y();
        let (mut block, mut has_bounds, columns) = (engine.load(x, y), true, y.rows());
        // A tile adds an inner product's terms in another order than refinement does, and they may cancel.
        let may_cancel = matches!(kernel.geometry, Some(Geometry::Dot)) && method != Method::Pairs;
        let y_error = may_cancel.then(|| longest(y, values) * T::of(result_range(T::TYPE).0));
        for rows in block.row_blocks() {
            let before = candidates.len();
            let bounds = has_bounds.then(|| block.bounds(rows.clone(), thresholds.wants_largest())).flatten();
            has_bounds = bounds.is_some_and(|(sums, stride, slacks)| {
                thresholds.filter(sums, stride, columns, rows.clone(), slacks, candidates);
                // Within a tight cluster far from the centre, the bounds rule nothing out.
                candidates.len() - before <= rows.len() * (columns / 8 + 2 * thresholds.count())
            });
            if !has_bounds {
                candidates.truncate(before);
                slacks.clear();
                let (sums, stride) = block.sums(rows.clone());
                if let Some(y_error) = y_error {
                    for (row, sums) in rows.clone().zip(sums.chunks_mut(stride)) {
                        let error = longest(x.row(row), values) * y_error;
                        let shift = if thresholds.wants_largest() { error } else { -error };
                        dispatch!(sums.iter_mut().for_each(|sum| *sum = *sum + shift));
                        slacks.push(error + error);
                    }
                }
                thresholds.filter(sums, stride, columns, rows.clone(), slacks, candidates);
                are_nan.clear();
                grow(are_nan, candidates.len() - before);
                let sum = |entry: &Entry| sums[(entry.row - rows.start) * stride + entry.column];
                are_nan.extend(candidates[before..].iter().map(|entry| sum(entry).is_nan()));
                let (mut kept, believes_nan) = (before, thresholds.believes_nan());
                for (index, &is_nan) in (before..).zip(&*are_nan) {
                    let entry @ Entry { row, .. } = candidates[index];
                    let is_nan = is_nan && (believes_nan || block.has_nan(entry));
                    (candidates[kept], kept) = (entry, kept + usize::from(!is_nan || nans[row] > 0));
                    nans[row] = nans[row].saturating_sub(is_nan.into());
                }
                candidates.truncate(kept);
            }
            if candidates.len() >= MAX_CANDIDATES || rows.end == x.rows() && !candidates.is_empty() {
                let (distances, mut worst) = (refine(&mut block, candidates, result), None);
                for (index, (&Entry { row, column }, distance)) in
                    candidates.iter().zip(distances).enumerate()
                {
                    worst = offer(row, column, distance.wide()).or(worst);
                    if candidates.get(index + 1).is_none_or(|next| next.row != row)
                        && let Some(worst) = worst.take()
                    {
                        thresholds.tighten(row, worst);
                    }
                }
                candidates.clear();
            }
        }
    }
}

/// At least about the greatest length of a row. What isn't finite is left out, since its sums pass anyway.
fn longest<T: Real>(rows: Matrix, scratch: &mut Scratch<T>) -> T {
    let squares = ranges(rows.columns(), k_block_width::<T>()).map(|k_block| {
        let rows = rows.slice_columns(k_block).read(scratch);
        dispatch!(S => {
            let mut most = T::zero();
            for row in 0..rows.rows() {
                let mut sum = <T::Vector<S>>::zero();
                for values in rows.row(row).chunks(<T::Vector<S>>::LANES) {
                    let values = <T::Vector<S>>::load_partial(values);
                    sum = (values & values.is_finite()).mul_add(values & values.is_finite(), sum);
                }
                most = most.max(sum.sum());
            }
            most
        })
    });
    // The first term stands for the squares that underflow.
    squares.fold(T::min_positive_value() * T::of(rows.columns() as f64), |sum, square| sum + square).sqrt()
}
