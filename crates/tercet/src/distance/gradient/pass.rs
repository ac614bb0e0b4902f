//! Cuts a backward pass into tasks, and adds up their parts.

use super::block::SIDE;
use super::derivative::Order;
use super::pairs::Pairs;
use super::task::{Buffers, Setting, Task};
use super::tiles::TILE_ROWS;
use super::totals::{Part, Total};
use super::{block, diagonal, neighbours};
use crate::distance::operands::{Form, Operands, Size};
use crate::distance::pairing::Pairing;
use crate::distance::tuning::PAIRED_VALUES;
use crate::runtime::array::batch::{Batch, c_strides};
use crate::runtime::array::layout::Dims;
use crate::runtime::exec::threads::{ranges, share_in_order};
use crate::runtime::exec::watch::checkpoint;
use crate::runtime::simd::{Real, lanes};
use crate::{Result, View};

/// The most values of one side of a block, unless a tile has more.
const SIDE_VALUES: usize = 1 << 17;
/// A rough cost of a pair that is taken alone, apart from its coordinates.
const PAIR_CYCLES: f64 = 150.0;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Matrix(Form),
    Neighbours,
    Diagonal,
}

pub struct Pass<'a> {
    kind: Kind,
    /// x and y, or x alone if it is both.
    sides: &'a [View<'a>],
    operands: Operands<'a>,
    found: View<'a>,
    upstream: View<'a>,
    /// For each side: how the rows of its gradient are numbered, along its items and then its rows.
    row_numbers: [(Dims<usize>, Dims<isize>); 2],
}

impl<'a> Pass<'a> {
    /// The shapes are checked. With `is_paired`, they are those of [`Distances::paired`](crate::Distances::paired).
    pub fn new(sides: &'a [View], pairs: &'a Pairs<View>, is_paired: bool) -> Result<Self> {
        let both = [&sides[0], &sides[sides.len() - 1]];
        let (kind, Pairs { found, upstream, .. }) =
            (pairs.form.map_or(Kind::Neighbours, Kind::Matrix), pairs);
        if !is_paired {
            let operands = Operands::new(both[0].clone(), both[1].clone())?;
            let row_numbers = both
                .map(|side| &side.shape[..side.ndim() - 1])
                .map(|rows| (Dims::from_slice(&rows[..rows.len() - 1]), c_strides(rows, 1)));
            return Ok(Self {
                kind,
                sides,
                operands,
                found: found.clone(),
                upstream: upstream.clone(),
                row_numbers,
            });
        }
        let pairing = Pairing::new(&found.shape, both, [&found.strides, &upstream.strides], TILE_ROWS / 2);
        // SAFETY: the same sides.
        let operands = unsafe { pairing.operands(both) }?;
        let [found, upstream] = [(0, found), (1, upstream)].map(|(index, view)| {
            let (shape, strides) = pairing.result(index);
            // SAFETY: these are the array's own axes, merged and put in another order.
            unsafe { View::from_raw_parts(view.data, view.element, &shape, &strides) }
        });
        let row_numbers = [0, 1].map(|side| (operands.batch_shape.clone(), pairing.row_numbers(side)));
        let kind = if pairing.is_diagonal { Kind::Diagonal } else { kind };
        Ok(Self { kind, sides, operands, found, upstream, row_numbers })
    }

    /// A gradient that isn't wanted is empty, and so is the second of one side.
    pub fn run<T: Real>(&self, setting: &Setting<T>) -> Result<[Vec<T>; 2]> {
        let (size, items, shape) = (self.operands.size, self.operands.items(), &self.operands.batch_shape);
        let (columns, [block_rows, block_columns], additions, cycles) = self.plan(setting);
        let mut totals = [Total::default(), Total::default()];
        for (index, side) in self.sides.iter().enumerate().filter(|&(index, _)| setting.wanted[index]) {
            let own_rows = side.shape[..side.ndim() - 1].iter().product::<usize>().max(1);
            let sharing = items.saturating_mul([size.rows, size.columns][index]) / own_rows;
            totals[index] = Total::new(&side.shape, additions.saturating_mul(sharing))?;
        }
        let is_idle = setting.rule.order == Order::Norm(0.0) || setting.wanted == [false; 2];
        if is_idle || self.operands.width == 0 || self.found.shape.contains(&0) {
            return Ok(totals.map(|total| total.sums));
        }

        let [(x_items, x_numbers), (y_items, y_numbers)] = &self.row_numbers;
        let results = [(&shape[..], &self.found.strides[..]), (shape, &self.upstream.strides)];
        let batch = Batch::new(shape, [results[0], results[1], (x_items, x_numbers), (y_items, y_numbers)]);
        let row_steps = [x_numbers, y_numbers].map(|numbers| numbers[numbers.len() - 1] as usize);
        let is_triangle = self.kind == Kind::Matrix(Form::Condensed);
        // Going down first lets a thread keep y's transformed rows.
        let goes_down = setting.pending[1].is_some() && matches!(self.kind, Kind::Matrix(_));
        let (down, across) = (ranges(size.rows, block_rows), ranges(columns, block_columns));
        let (outer, inner) = if goes_down { (across, down) } else { (down, across) };
        let blocks = outer.enumerate().flat_map(move |(index, outer)| {
            let inner = inner.clone().skip(if is_triangle { index } else { 0 });
            inner.map(move |inner| if goes_down { (inner, outer.clone()) } else { (outer.clone(), inner) })
        });
        // A diagonal's items may share cache lines, so all take their turn on each block.
        let turns = if self.kind == Kind::Diagonal { items } else { 1 };
        let blocks = blocks.flat_map(|block| (0..turns).map(move |turn| (turn, block.clone())));
        share_in_order(
            (0..items / turns).flat_map(|item| blocks.clone().map(move |(turn, block)| (item + turn, block))),
            cycles,
            |buffers: &mut Buffers<T>, (item, (rows, columns)), part: &mut Part<T>| {
                // With very wide rows, even the smallest task is long.
                checkpoint((rows.len() + columns.len()).saturating_mul(size.width));
                let ([found, upstream, x_row, y_row], (x, y)) =
                    (batch.offsets(item), self.operands.item(item));
                let last = if is_triangle { View::last_row } else { View::last_matrix };
                // SAFETY: the batch was built from these views' leading axes.
                let (found, upstream) = unsafe { (last(&self.found, found), last(&self.upstream, upstream)) };
                let (sides, first_rows) = ([x, y], [x_row as usize, y_row as usize]);
                let task = Task { setting, rows, columns, sides, found, upstream, first_rows, row_steps };
                part.runs.clear();
                buffers.suspects.clear();
                match self.kind {
                    Kind::Matrix(form) => block::fill(&task, form, buffers, part),
                    Kind::Neighbours => neighbours::fill(&task, buffers, part),
                    Kind::Diagonal => diagonal::fill(&task, buffers, part),
                }
            },
            |part| {
                part.runs
                    .iter()
                    .for_each(|run| totals[run.side % self.sides.len()].add(part, run, size.width))
            },
        )?;
        Ok(totals.map(|total| total.sums))
    }

    /// The pairs of each row of x, a task's rows and columns, the most parts that an item adds to one row, and a
    /// rough cost of all the tasks.
    fn plan<T: Real>(&self, setting: &Setting<T>) -> (usize, [usize; 2], usize, f64) {
        let Size { rows, columns, width } = self.operands.size;
        let mut pair_cycles = width.div_ceil(lanes::<T>()) as f64 * setting.rule.order.cycles() + 1.0;
        if self.kind == Kind::Neighbours || setting.limits.is_none() {
            pair_cycles = PAIR_CYCLES + 8.0 * pair_cycles;
        }
        let cycles = |columns: usize, pair_cycles: f64| {
            self.operands.items() as f64 * (rows as f64 * columns as f64 * pair_cycles + 500.0)
        };
        match self.kind {
            Kind::Matrix(_) => {
                let (mut side, cycles) = (SIDE, cycles(columns, pair_cycles));
                while side > TILE_ROWS
                    && (side.saturating_mul(width) > SIDE_VALUES
                        || (side * side) as f64 * pair_cycles > (cycles / 16.0).max(2e5))
                {
                    side /= 2;
                }
                (columns, [side; 2], rows.div_ceil(side).saturating_add(columns.div_ceil(side)), cycles)
            }
            Kind::Neighbours => {
                let (k, most) =
                    (self.found.shape[self.found.ndim() - 1], (SIDE_VALUES / 8 / width).clamp(1, SIDE));
                (k, [(most / k.max(1)).max(1), most], rows.saturating_mul(k), cycles(k, pair_cycles))
            }
            Kind::Diagonal => {
                let block_rows = (2 * PAIRED_VALUES / width.max(8)).max(1);
                (1, [block_rows, 1], 1, cycles(1, pair_cycles + 10.0 + width as f64))
            }
        }
    }
}
