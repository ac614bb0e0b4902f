//! Where each distance of a matrix or a triangle is stored.

use std::marker::PhantomData;

use crate::ViewMut;
use crate::distance::kernel::TILE_ROWS;
use crate::distance::operands::{Form, Run, condensed_place};
use crate::runtime::array::batch::Batch;
use crate::runtime::array::matrix::Rows;
use crate::runtime::array::window::Window;
use crate::runtime::simd::Real;

/// # Safety
/// `window` is the condensed form of `side` rows, and nothing else uses these pairs' places.
pub unsafe fn store_condensed<T: Real>(
    window: Window,
    side: usize,
    first_row: usize,
    first_column: usize,
    distances: Rows<T>,
) {
    for (offset, row) in (first_row..).take(distances.rows()).enumerate() {
        let column = first_column.max(row + 1);
        if let Some(above @ [_, ..]) = distances.row(offset).get(column - first_column..) {
            let place = condensed_place(side, row, column);
            // The same columns of a row in the next row block.
            let later = place + TILE_ROWS * (side - row).saturating_sub(5);
            window.prefetcher(later).prefetch(1, 0..above.len());
            // SAFETY: passed on.
            unsafe { window.store(0, place, Rows::new(above, 1, above.len(), 0)) };
        }
    }
}

pub struct Out<'a> {
    view: ViewMut<'a>,
    batch: Batch<1>,
    pub form: Form,
}

impl<'a> Out<'a> {
    /// `view` has the result's shape.
    pub fn new(view: ViewMut<'a>, form: Form) -> Self {
        let leading = &view.layout.shape[..view.layout.ndim() - if form == Form::Full { 2 } else { 1 }];
        Self { batch: Batch::new(leading, [(leading, &view.layout.strides)]), view, form }
    }

    pub fn transpose(&mut self) -> &mut Self {
        let last = self.view.layout.ndim() - 1;
        self.view.layout.shape.swap(last - 1, last);
        self.view.layout.strides.swap(last - 1, last);
        self
    }

    /// # Safety
    /// Each item has this shape, and nothing else uses these.
    pub unsafe fn store_items<T: Real>(&self, items: Run, (rows, columns): (usize, usize), distances: &[T]) {
        let (first, len) = (self.window(items.first), rows * columns);
        let is_flat = rows == 1 || first.row_stride == columns as isize * first.column_stride;
        if let [axis] = self.batch.axes.as_slice()
            && is_flat
        {
            let window = Window { row_stride: axis.strides[0] * items.step as isize, ..first };
            // SAFETY: each item is one row of that window.
            return unsafe { window.store(0, 0, Rows::new(distances, items.len, len, len)) };
        }
        for (item, distances) in (items.first..).step_by(items.step).zip(distances.chunks_exact(len)) {
            // SAFETY: passed on.
            unsafe { self.window(item).store(0, 0, Rows::new(distances, rows, columns, columns)) };
        }
    }

    #[inline]
    pub fn window(&self, item: usize) -> Window<'_> {
        let view = &self.view.layout;
        Window {
            data: self.view.data.wrapping_offset(self.batch.offsets(item)[0]),
            borrow: PhantomData,
            element: view.element,
            row_stride: if self.form == Form::Full { view.strides[view.ndim() - 2] } else { 0 },
            column_stride: view.strides[view.ndim() - 1],
        }
    }
}
