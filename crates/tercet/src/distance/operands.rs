//! The two sides of a distance computation, with their shapes checked.

use std::ops::{Deref, Range};

use crate::runtime::array::batch::{Batch, broadcast};
use crate::runtime::array::buffer::Scratch;
use crate::runtime::array::layout::{Dims, Layout};
use crate::runtime::array::matrix::{Matrix, Rows};
use crate::runtime::exec::threads::ranges;
use crate::runtime::exec::watch::checkpoint;
use crate::{Error, Result, View};

/// One batch item's size: `rows` of x against `columns` rows of y, each of `width` coordinates.
#[derive(Debug, Clone, Copy)]
pub struct Size {
    pub rows: usize,
    pub columns: usize,
    pub width: usize,
}

/// A row of x and a row of y.
#[derive(Debug, Clone, Copy)]
pub struct Entry {
    pub row: usize,
    pub column: usize,
}

/// Batch items that follow one another along one axis, and so are numbered `step` apart.
#[derive(Clone, Copy)]
pub struct Run {
    pub axis: usize,
    pub first: usize,
    pub len: usize,
    pub step: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    Full,
    /// The entries above the diagonal, row after row. Both operands are the same.
    Condensed,
}

/// Where the pair of `row` and a later `column` lies in the condensed form of `side` rows.
#[inline]
pub fn condensed_place(side: usize, row: usize, column: usize) -> usize {
    row * (2 * side - row - 1) / 2 + (column - row - 1)
}

/// The checked shapes of x and y, wherever they lie.
#[derive(Clone)]
pub struct Shapes {
    batch: Batch<2>,
    pub batch_shape: Dims<usize>,
    /// Rows of no coordinates come as one zero, so the width here is at least 1.
    pub size: Size,
    pub width: usize,
}

impl Shapes {
    #[inline]
    pub fn new(x: &Layout, y: &Layout) -> Result<Self> {
        let (x_batch, rows, width) = split_shape("x", x)?;
        let (y_batch, columns, y_width) = split_shape("y", y)?;
        if width != y_width {
            let problem = format!("must have as many columns as x, which has {width}, not {y_width}");
            return Err(Error::value("y", problem));
        }
        let batch_shape = broadcast(x_batch, y_batch).ok_or_else(|| {
            Error::value(
                "y",
                format!("has leading dimensions {y_batch:?}, which don't broadcast with x's {x_batch:?}"),
            )
        })?;
        let size = batch_shape.iter().try_fold(1usize, |items, &len| items.checked_mul(len.max(1)));
        size.ok_or_else(|| Error::Memory { shape: batch_shape.to_vec(), element_size: 4 })?;
        let batch = Batch::new(&batch_shape, [(x_batch, &x.strides), (y_batch, &y.strides)]);
        Ok(Self { batch, batch_shape, size: Size { rows, columns, width: width.max(1) }, width })
    }

    pub fn result_shape(&self, form: Form) -> Dims<usize> {
        let mut shape = self.batch_shape.clone();
        let Size { rows, columns, .. } = self.size;
        match form {
            Form::Full => shape.extend_from_slice(&[rows, columns]),
            Form::Condensed => shape.push(rows.saturating_mul(rows.saturating_sub(1)) / 2),
        }
        shape
    }

    /// The shape of a search's results, if there are `k` rows to choose from.
    #[inline]
    pub fn nearest_shape(&self, k: usize, skips_own: bool) -> Result<Dims<usize>> {
        let choices = self.size.columns.saturating_sub(skips_own.into());
        if k > choices {
            let rows = if skips_own { "other rows of x" } else { "rows of y" };
            return Err(Error::value("k", format!("must be at most the {choices} {rows}, not {k}")));
        }
        let mut shape = self.batch_shape.clone();
        shape.extend_from_slice(&[self.size.rows, k]);
        Ok(shape)
    }

    pub fn items(&self) -> usize {
        self.batch.len()
    }
}

#[derive(Clone)]
pub struct Operands<'a> {
    x: View<'a>,
    y: View<'a>,
    shapes: Shapes,
}

impl Deref for Operands<'_> {
    type Target = Shapes;

    #[inline]
    fn deref(&self) -> &Shapes {
        &self.shapes
    }
}

impl<'a> Operands<'a> {
    pub fn new(x: View<'a>, y: View<'a>) -> Result<Self> {
        Ok(Self { shapes: Shapes::new(&x, &y)?, x, y })
    }

    /// Batch item `index` of x and of y.
    #[inline]
    pub fn item(&self, index: usize) -> (Matrix<'a>, Matrix<'a>) {
        assert!(index < self.items());
        if self.width == 0 {
            let zeros = |rows| Rows::new(&[0.0f32], rows, 1, 0).matrix();
            return (zeros(self.size.rows), zeros(self.size.columns));
        }
        let [x, y] = self.batch.offsets(index);
        // SAFETY: the batch was built from these views' leading axes.
        unsafe { (self.x.last_matrix(x), self.y.last_matrix(y)) }
    }

    /// With x and y exchanged.
    pub fn swapped(&self) -> Self {
        let (mut swapped, Size { rows, columns, width }) = (self.clone(), self.size);
        std::mem::swap(&mut swapped.x, &mut swapped.y);
        swapped.shapes.batch.axes.iter_mut().for_each(|axis| axis.strides.reverse());
        swapped.shapes.size = Size { rows: columns, columns: rows, width };
        swapped
    }

    /// The first whole run along the last batch axis, or along a longer one if that is short.
    pub fn longest_run(&self) -> Option<Run> {
        let axes = &self.batch.axes;
        let axis = (0..axes.len()).max_by_key(|&axis| axes[axis].len.min(64))?;
        Some(Run {
            axis,
            first: 0,
            len: axes[axis].len,
            step: axes[axis + 1..].iter().map(|axis| axis.len).product(),
        })
    }

    /// The rows of several items as one matrix for each side, where they are evenly spaced. A side that
    /// all items share comes once.
    pub fn stacked(&self, items: Run) -> Option<[Matrix<'a>; 2]> {
        let axis = &self.batch.axes[items.axis];
        if self.width == 0 {
            return None;
        }
        let (x, y) = self.item(items.first);
        assert!(items.first / items.step % axis.len + items.len <= axis.len);
        let stack = |side: Matrix<'a>, stride| match stride {
            0 => Some(side),
            // SAFETY: these items lie along that batch axis.
            _ => unsafe { side.stacked(items.len, stride) },
        };
        Some([stack(x, axis.strides[0])?, stack(y, axis.strides[1])?])
    }

    /// Whether both sides hold the same values. Unequal sides are told apart at once.
    pub fn are_equal(&self, items: Range<usize>) -> bool {
        let Size { rows, columns, width } = self.size;
        let (mut x_values, mut y_values) = (Scratch::<f64>::default(), Scratch::<f64>::default());
        let mut equal_rows = |x: Matrix, y: Matrix| {
            ranges(width, 256).all(|part| {
                checkpoint(part.len());
                let x = x.slice_columns(part.clone()).read(&mut x_values).row(0);
                let y = y.slice_columns(part).read(&mut y_values).row(0);
                x.iter().zip(y).fold(true, |all, (a, b)| all & ((a == b) | (a.is_nan() & b.is_nan())))
            })
        };
        rows == columns
            && items
                .map(|index| self.item(index))
                .all(|(x, y)| x == y || (0..rows).all(|row| equal_rows(x.row(row), y.row(row))))
    }
}

/// The leading dimensions, the rows and the columns.
fn split_shape<'v>(argument: &'static str, view: &'v Layout) -> Result<(&'v [usize], usize, usize)> {
    view.require_real(argument)?;
    match view.shape[..] {
        [ref batch @ .., rows, width] => Ok((batch, rows, width)),
        _ => Err(Error::value(
            argument,
            format!("must have at least 2 dimensions, (..., rows, columns), not shape {:?}", view.shape),
        )),
    }
}
