//! Lays out two arrays of rows that broadcast as a batch of matrices, or of their diagonals.

use super::operands::Operands;
use crate::runtime::array::batch::{Axis, Batch, broadcast, c_strides};
use crate::runtime::array::buffer::checked_len;
use crate::runtime::array::layout::{Dims, Layout};
use crate::{Error, Result, View};

/// So many pairs pay for starting on an item.
const ENOUGH_PAIRS: usize = 64;

/// Strides in x and y, in their rows' numbers, and in two arrays of the result's shape.
type Strided = Axis<6>;
const ROW_NUMBERS: usize = 2;
const RESULTS: usize = 4;

/// The result's shape, for `(..., M)` and `(..., M)`.
pub fn paired_shape(x: &Layout, y: &Layout) -> Result<Dims<usize>> {
    let ((width, x_rows), (y_width, y_rows)) = (split_shape("x", x)?, split_shape("y", y)?);
    if width != y_width {
        let problem = format!("must have as many columns as x, which has {width}, not {y_width}");
        return Err(Error::value("y", problem));
    }
    let shape = broadcast(x_rows, y_rows).ok_or_else(|| {
        Error::value(
            "y",
            format!("has leading dimensions {y_rows:?}, which don't broadcast with x's {x_rows:?}"),
        )
    })?;
    checked_len(&shape, 4).map(|_| shape)
}

fn split_shape<'v>(argument: &'static str, side: &'v Layout) -> Result<(usize, &'v [usize])> {
    side.require_real(argument)?;
    let refusal = || Error::value(argument, "must have at least 1 dimension, (..., columns), not shape []");
    side.shape.split_last().map(|(&width, rows)| (width, rows)).ok_or_else(refusal)
}

/// The axes of a result, in another order.
pub struct Pairing {
    items: Dims<Strided>,
    /// Those that x's rows, and y's, lie along within an item.
    rows: [Strided; 2],
    /// Whether that is the same axis, so that row goes with row, though a side may repeat one. Otherwise each
    /// goes with all the other side's.
    pub is_diagonal: bool,
}

impl Pairing {
    /// `shape` is the sides' [`paired_shape`], and `results` are the strides of two arrays of that shape. An
    /// item is a matrix only if it has `least_side` rows on each side.
    pub fn new(shape: &[usize], sides: [&View; 2], results: [&[isize]; 2], least_side: usize) -> Self {
        let [x, y] = sides.map(|side| (&side.shape[..side.ndim() - 1], &side.strides[..]));
        let numbers = [x.0, y.0].map(|rows| c_strides(rows, 1));
        let arrays = [x, y, (x.0, &numbers[0]), (y.0, &numbers[1]), (shape, results[0]), (shape, results[1])];
        let mut items = Batch::new(shape, arrays).axes;

        // The innermost axis that is long enough, else the longest, along which just these sides vary, or any do.
        let choose = |sides: Option<[bool; 2]>| {
            let varies = |index: usize| [0, 1].map(|side| items[index].strides[ROW_NUMBERS + side] != 0);
            let suited = (0..items.len()).filter(|&index| sides.is_none_or(|sides| sides == varies(index)));
            suited.max_by_key(|&index| items[index].len.min(ENOUGH_PAIRS))
        };
        let [of_x, of_y, of_any] = [Some([true, false]), Some([false, true]), None].map(choose);
        let axis =
            |index: Option<usize>| index.map_or(Axis { len: 1, strides: [0; 6] }, |index| items[index]);
        let [down, across, along] = [of_x, of_y, of_any].map(|index| axis(index).len);
        let is_diagonal = down.min(across) < least_side || down * across < along.min(ENOUGH_PAIRS);
        let chosen = if is_diagonal { [of_any; 2] } else { [of_x, of_y] };
        let rows = chosen.map(axis);
        items = (0..items.len())
            .filter(|&index| !chosen.contains(&Some(index)))
            .map(|index| items[index])
            .collect();
        Self { items, rows, is_diagonal }
    }

    /// # Safety
    /// These are the sides that it was made from.
    pub unsafe fn operands<'a>(&self, sides: [&View<'a>; 2]) -> Result<Operands<'a>> {
        let [x, y] = [0, 1].map(|side| {
            let ((mut shape, mut strides), view) = (self.layout(side, &[self.rows[side]]), sides[side]);
            shape.push(view.shape[view.ndim() - 1]);
            strides.push(view.strides[view.ndim() - 1]);
            // SAFETY: these are the side's own axes, merged, broadcast and put in another order.
            unsafe { View::from_raw_parts(view.data, view.element, &shape, &strides) }
        });
        Operands::new(x, y)
    }

    /// How a side's row numbers, in C order, change along the items and then the rows.
    pub fn row_numbers(&self, side: usize) -> Dims<isize> {
        self.layout(ROW_NUMBERS + side, &[self.rows[side]]).1
    }

    /// The shape and strides of one of the `results`, with a matrix for each item. A diagonal is one row.
    pub fn result(&self, index: usize) -> (Dims<usize>, Dims<isize>) {
        let down = if self.is_diagonal { Axis { len: 1, strides: [0; 6] } } else { self.rows[0] };
        self.layout(RESULTS + index, &[down, self.rows[1]])
    }

    fn layout(&self, array: usize, last: &[Strided]) -> (Dims<usize>, Dims<isize>) {
        let axes = || self.items.iter().chain(last);
        (axes().map(|axis| axis.len).collect(), axes().map(|axis| axis.strides[array]).collect())
    }
}
