//! Cuts a backward pass into tasks, and finds each one's part.

use std::ops::Range;

use super::derivative::{LARGEST_PLAIN_ORDER, Order, with_derivative};
use super::pair::Share;
use super::pairs::Pairs;
use super::tiles::{RowBlock, TILE_ROWS};
use super::totals::{Part, Run, Total};
use crate::distance::operands::{Entry, Form, Operands, Size, condensed_place};
use crate::runtime::array::batch::{Batch, c_strides};
use crate::runtime::array::buffer::Scratch;
use crate::runtime::array::matrix::Matrix;
use crate::runtime::exec::threads::{ranges, share_in_order};
use crate::runtime::simd::{CACHE_LINE, MAX_LANES, Real, dispatch, lanes};
use crate::{ElementType, Error, Result, View};

/// A block's most rows on each side. That many additions are made without compensation.
const SIDE: usize = 256;
/// The most values of one side of a block, unless a tile has more.
const SIDE_VALUES: usize = 1 << 17;
/// The factors of this many rows stay in the second cache.
const ROW_BLOCK: usize = 64;
/// A rough cost of a pair that is taken alone, apart from its coordinates.
const PAIR_CYCLES: f64 = 150.0;

pub struct Pass<'a> {
    order: Order,
    weights: Option<&'a [f64]>,
    sides: &'a [View<'a>],
    operands: Operands<'a>,
    pairs: &'a Pairs<'a>,
    /// Each item's offsets in `found` and `upstream`, and its first row in each side's gradient.
    batch: Batch<4>,
}

/// Some rows of x in one item, against some rows of y or some of their neighbours.
struct Task {
    item: usize,
    rows: Range<usize>,
    columns: Range<usize>,
}

#[derive(Default)]
struct PassScratch<T> {
    share: Share,
    rows: Scratch<T>,
    pairs: Scratch<T>,
    suspects: Vec<Entry>,
}

impl<'a> Pass<'a> {
    pub fn new(
        order: Order,
        weights: Option<&'a [f64]>,
        sides: &'a [View],
        pairs: &'a Pairs,
    ) -> Result<Self> {
        let operands = Operands::new(sides[0].clone(), sides[sides.len() - 1].clone())?;
        let (shape, both) = (&operands.batch_shape, [&sides[0], &sides[sides.len() - 1]]);
        let [x_shape, y_shape] = both.map(|side| &side.shape[..side.ndim() - 2]);
        let [x_rows, y_rows] = both.map(|side| c_strides(&side.shape[..side.ndim() - 1], 1));
        let (found, upstream) = (&pairs.found.strides, &pairs.upstream.strides);
        let batch =
            Batch::new(shape, [(shape, found), (shape, upstream), (x_shape, &x_rows), (y_shape, &y_rows)]);
        Ok(Self { order, weights, sides, operands, pairs, batch })
    }

    pub fn run<T: Real>(&self) -> Result<[Vec<T>; 2]> {
        let (Size { rows, mut columns, width }, items) = (self.operands.size, self.operands.items());
        let vectors = width.div_ceil(lanes::<T>()) as f64;
        let (mut pair_cycles, mut side) = (vectors * self.order.cycles() + 1.0, SIDE);
        if self.pairs.form.is_none() || !self.has_tiles() {
            pair_cycles = PAIR_CYCLES + 8.0 * pair_cycles;
        }
        if self.pairs.form.is_none() {
            columns = self.pairs.found.shape[self.pairs.found.ndim() - 1];
        }
        let cycles = items as f64 * (rows as f64 * columns as f64 * pair_cycles + 500.0);
        while side > TILE_ROWS
            && (side * width > SIDE_VALUES || (side * side) as f64 * pair_cycles > (cycles / 16.0).max(2e5))
        {
            side /= 2;
        }
        let (block_rows, block_columns, additions) = if self.pairs.form.is_some() {
            (side, side, rows.div_ceil(side).saturating_add(columns.div_ceil(side)))
        } else {
            let most = (SIDE_VALUES / 8 / width).clamp(1, SIDE);
            ((most / columns.max(1)).max(1), most, rows.saturating_mul(columns))
        };

        let mut totals = [Total::default(), Total::default()];
        for (total, side) in totals.iter_mut().zip(self.sides) {
            let own_items = side.shape[..side.ndim() - 2].iter().product::<usize>().max(1);
            *total = Total::new(&side.shape, additions.saturating_mul(items / own_items))?;
        }
        if self.operands.width > 0 && self.order != Order::Norm(0.0) && !self.pairs.found.shape.contains(&0) {
            let is_triangle = self.pairs.form == Some(Form::Condensed);
            let tasks = (0..items).flat_map(|item| {
                ranges(rows, block_rows).flat_map(move |rows| {
                    let skipped = if is_triangle { rows.start / block_rows } else { 0 };
                    ranges(columns, block_columns).skip(skipped).map(move |columns| Task {
                        item,
                        rows: rows.clone(),
                        columns,
                    })
                })
            });
            share_in_order(
                tasks,
                cycles,
                |scratch, task, part: &mut Part<T>| {
                    part.runs.clear();
                    if self.pairs.form.is_some() {
                        self.block(scratch, &task, part)
                    } else {
                        self.neighbours(scratch, &task, part)
                    }
                },
                |part| {
                    part.runs.iter().for_each(|run| totals[run.side % self.sides.len()].add(part, run, width))
                },
            )?;
        }
        Ok(totals.map(|total| total.sums))
    }

    fn has_tiles(&self) -> bool {
        let is_steep = matches!(self.order, Order::Norm(p) if p > LARGEST_PLAIN_ORDER && p.is_finite());
        self.weights.is_none() && !is_steep
    }

    /// An item's `found` and `upstream`, each in one row if they are condensed, and its first rows.
    fn item(&self, item: usize) -> ([Matrix<'a>; 2], [usize; 2]) {
        let [found, upstream, x_row, y_row] = self.batch.offsets(item);
        let last = if self.pairs.form == Some(Form::Condensed) { View::last_row } else { View::last_matrix };
        // SAFETY: the batch was built from these views' leading axes.
        let matrices = unsafe { [last(&self.pairs.found, found), last(&self.pairs.upstream, upstream)] };
        (matrices, [x_row as usize, y_row as usize])
    }

    fn neighbours<T: Real>(
        &self,
        scratch: &mut PassScratch<T>,
        task: &Task,
        part: &mut Part<T>,
    ) -> Result<()> {
        let (([indices, upstream], first_rows), (x, y)) =
            (self.item(task.item), self.operands.item(task.item));
        part.stride = x.columns();
        part.values.reserve(task.rows.len() * task.columns.len() * part.stride)?;
        let mut places = part
            .values
            .take(task.rows.len() * task.columns.len() * part.stride)
            .chunks_mut(part.stride)
            .enumerate();
        for (row, rank) in task.rows.clone().flat_map(|row| task.columns.clone().map(move |rank| (row, rank)))
        {
            let (index, upstream) = (indices.get(row, rank), upstream.get(row, rank));
            let column = index as usize;
            if column as f64 != index || column >= y.rows() {
                return Err(Error::value(
                    "indices",
                    format!("must count the {} rows searched, but has {index}", y.rows()),
                ));
            } else if upstream == 0.0 {
                continue;
            }
            let share = scratch.share.of(self.order, self.weights, x.row(row), y.row(column), upstream);
            let (place, values) = places.next().expect("a row for each pair");
            values.iter_mut().zip(share).for_each(|(value, &share)| *value = T::of(share));
            for (side, row) in [row, column].into_iter().enumerate() {
                part.runs.push(Run {
                    side,
                    first_value: place * part.stride,
                    first_row: first_rows[side] + row,
                    rows: 1,
                });
            }
        }
        Ok(())
    }

    fn block<T: Real>(&self, scratch: &mut PassScratch<T>, task: &Task, part: &mut Part<T>) -> Result<()> {
        let (([distances, upstream], first_rows), (x, y)) =
            (self.item(task.item), self.operands.item(task.item));
        let (x, y, width) =
            (x.slice_rows(task.rows.clone()), y.slice_rows(task.columns.clone()), x.columns());
        let (stride, pitch) = (spread_stride::<T>(width), y.rows().next_multiple_of(MAX_LANES));
        let x_len = x.rows().next_multiple_of(TILE_ROWS).saturating_mul(stride);
        let len = x_len.saturating_add(y.rows().saturating_mul(stride));
        for values in [&mut scratch.rows, &mut part.values] {
            values.reserve(len)?;
            values.take(len).fill(T::zero());
        }
        let (packed, (x_sums, y_sums)) = (scratch.rows.take(len), part.values.take(len).split_at_mut(x_len));
        x.copy_to(packed, stride);
        y.copy_to(&mut packed[x_len..], stride);
        let limits = self.limits(packed).filter(|_| self.has_tiles());

        for rows in ranges(x.rows(), ROW_BLOCK) {
            let values = rows.start * stride..rows.end.next_multiple_of(TILE_ROWS) * stride;
            let pairs = values.len() / stride * pitch;
            let (factors, inverses) = scratch.pairs.take(2 * pairs).split_at_mut(pairs);
            let own = Task {
                item: task.item,
                rows: task.rows.start + rows.start..task.rows.start + rows.end,
                columns: task.columns.clone(),
            };
            scratch.suspects.clear();
            if let Some(limits) = limits {
                self.copy_pairs(upstream, &own, factors, pitch);
                if self.order.needs_distances() {
                    self.copy_pairs(distances, &own, inverses, pitch);
                }
                let (x, y, x_sums) = (&packed[values.clone()], &packed[x_len..], &mut x_sums[values]);
                let mut row_block =
                    RowBlock { x, y, x_sums, y_sums, stride, width, factors, distances: inverses, pitch };
                if self.order == Order::Norm(f64::INFINITY) {
                    dispatch!(S => row_block.add_largest::<T::Vector<S>>(&mut scratch.suspects));
                } else {
                    with_derivative!(self.order, |derivative| {
                        dispatch!(S => row_block.add::<_, T::Vector<S>>(derivative, self.order, limits, &mut scratch.suspects))
                    });
                }
            } else {
                scratch.suspects.extend(
                    (0..rows.len()).flat_map(|row| (0..y.rows()).map(move |column| Entry { row, column })),
                );
            }

            for &Entry { row, column } in &scratch.suspects {
                let upstream = self.pair(upstream, own.rows.start + row, own.columns.start + column);
                if upstream == 0.0 {
                    continue;
                }
                let row = rows.start + row;
                let share = scratch.share.of(self.order, self.weights, x.row(row), y.row(column), upstream);
                for sums in [&mut x_sums[row * stride..], &mut y_sums[column * stride..]] {
                    dispatch!(
                        sums.iter_mut().zip(share).for_each(|(sum, &share)| *sum = *sum + T::of(share))
                    );
                }
            }
        }
        part.stride = stride;
        for (side, (rows, first_value)) in [(&task.rows, 0), (&task.columns, x_len)].into_iter().enumerate() {
            part.runs.push(Run {
                side,
                first_value,
                first_row: first_rows[side] + rows.start,
                rows: rows.len(),
            });
        }
        Ok(())
    }

    /// The distances that tiles can rely on, unless a difference of these values might not be finite.
    fn limits<T: Real>(&self, values: &[T]) -> Option<[T; 2]> {
        let (tiniest, huge) = (T::min_positive_value(), T::max_value() / T::of(4.0));
        let stored = if self.pairs.found.element == ElementType::F32 {
            T::of(f32::MIN_POSITIVE.into())
        } else {
            tiniest
        };
        let mut most = huge;
        // Below order 2, a difference counts even where its ratio to the distance would underflow.
        if matches!(self.order, Order::Norm(p) if p < 2.0 && p != 1.0) {
            let least_value = tiniest.sqrt();
            most = if all(values, |size| (size >= least_value) | (size == T::zero())) {
                T::epsilon() / least_value
            } else {
                T::zero()
            };
        }
        all(values, |size| size <= huge).then_some([stored, most])
    }

    fn pair(&self, values: Matrix, row: usize, column: usize) -> f64 {
        match self.pairs.form {
            Some(Form::Condensed) if column <= row => 0.0,
            Some(Form::Condensed) => values.get(0, condensed_place(self.operands.size.rows, row, column)),
            _ => values.get(row, column),
        }
    }

    /// A task's values, with zeros around them and where there is no pair.
    fn copy_pairs<T: Real>(&self, values: Matrix, task: &Task, out: &mut [T], pitch: usize) {
        let is_full = self.pairs.form == Some(Form::Full);
        if !is_full || out.len() > task.rows.len() * task.columns.len() {
            out.fill(T::zero());
        }
        if is_full {
            return values
                .slice_rows(task.rows.clone())
                .slice_columns(task.columns.clone())
                .copy_to(out, pitch);
        }
        for (row, out) in task.rows.clone().zip(out.chunks_exact_mut(pitch)) {
            let columns = task.columns.start.max(row + 1)..task.columns.end;
            if !columns.is_empty() {
                let place = condensed_place(self.operands.size.rows, row, columns.start);
                let out = &mut out[columns.start - task.columns.start..];
                values.slice_columns(place..place + columns.len()).copy_to(out, pitch);
            }
        }
    }
}

/// An odd number of cache lines, so that the same vector of many rows doesn't crowd one set of the cache.
fn spread_stride<T>(width: usize) -> usize {
    let line = CACHE_LINE / size_of::<T>();
    (width.div_ceil(line) | 1) * line
}

/// Whether `holds` of each value's size.
#[inline]
fn all<T: Real>(values: &[T], holds: impl Fn(T) -> bool) -> bool {
    dispatch!(values.iter().fold(
        true,
        #[inline(always)]
        |all, value| all & holds(value.abs())
    ))
}
