//! Each query's best few. A window of the matrix is filled and searched at a time.

use super::measure::{Measure, Tiles};
use crate::distance::Distances;
use crate::distance::operands::{Form, Size};
use crate::distance::search::{Mask, Request};
use crate::runtime::array::batch::c_strides;
use crate::runtime::cuda::Gpu;
use crate::runtime::cuda::array::{DeviceArray, DeviceView, Purpose};
use crate::runtime::cuda::compiler::sources;
use crate::runtime::cuda::packed::{ABSENT, Batch, Line, Matrix, leading};
use crate::runtime::cuda::select::{Plan, SELECT, Selection};
use crate::runtime::exec::threads::ranges;
use crate::{ElementType, Result};

sources! {
    NEAREST = "distance/cuda/nearest.cu", SELECT;
}

/// A window is at least this tall if there are enough queries, so that its tiles are the largest.
const QUERIES: usize = 256;

#[repr(C)]
#[derive(Clone, Copy)]
struct Neighbours {
    window: Matrix,
    first_item: usize,
    first_query: usize,
    queries: usize,
    first_column: usize,
    skips_own: u64,
    flip: u64,
    range: [f64; 2],
    masks: [Line; 2],
    squares: [u64; 2],
    batch: Batch<6>,
    sides: [Matrix; 2],
}

#[repr(C)]
struct Found {
    best: u64,
    distances: Line,
    indices: u64,
    flip: u64,
}

/// See [`Nearest`](crate::Nearest).
#[derive(Debug)]
#[non_exhaustive]
pub struct DeviceNearest {
    /// How far each neighbour is.
    pub distances: DeviceArray,
    /// Its row in `y`, as `I64`.
    pub indices: DeviceArray,
}

impl Gpu<'_> {
    /// See [`Distances::nearest`], or without `y`, [`Distances::nearest_others`].
    pub fn nearest<'v>(
        &self,
        options: &Distances,
        x: impl Into<DeviceView<'v>>,
        y: Option<DeviceView<'v>>,
        k: usize,
        result: ElementType,
    ) -> Result<DeviceNearest> {
        self.masked_nearest(options, x, y, [None, None], k, result)
    }

    /// Like [`Self::nearest`], with the masks of `x` and of `y` on the GPU. Each takes the place of the options' own.
    pub fn masked_nearest<'v>(
        &self,
        options: &Distances,
        x: impl Into<DeviceView<'v>>,
        y: Option<DeviceView<'v>>,
        masks: [Option<DeviceView>; 2],
        k: usize,
        result: ElementType,
    ) -> Result<DeviceNearest> {
        let sides = self.sides(x.into(), y)?;
        let measure = Measure::new(options, &sides, result, &[])?;
        let request =
            Request::new(options.metric, options.search.radius, result)?.best(k, options.search.largest);
        let shape = measure.shapes.nearest_shape(k, sides.len() == 1)?;
        let upload = |side: usize| {
            let on_host = [&options.search.x_mask, &options.search.y_mask][side]
                .as_ref()
                .filter(|_| masks[side].is_none());
            on_host.map(|mask| self.upload_for(mask, Purpose::Scratch)).transpose()
        };
        let (uploaded, Size { rows, columns, .. }) = ([upload(0)?, upload(1)?], measure.shapes.size);
        let checked = |side: usize, argument, len| {
            let mask = masks[side].clone().or_else(|| uploaded[side].as_ref().map(DeviceArray::view));
            mask.map(|mask| {
                Mask::check(argument, &mask, &measure.shapes.batch_shape, len)
                    .and_then(|()| self.input(argument, mask))
            })
            .transpose()
        };
        let masks = [checked(0, "x_mask", rows)?, checked(1, "y_mask", columns)?];
        let found = [self.result(&shape, result)?, self.result(&shape, ElementType::I64)?];
        if found[0].len() > 0 {
            self.search(&measure, request, &masks, &found)?;
        }
        let [distances, indices] = found;
        Ok(DeviceNearest { distances, indices })
    }

    /// x and y, or x alone if it is both.
    pub(super) fn sides<'v>(
        &self,
        x: DeviceView<'v>,
        y: Option<DeviceView<'v>>,
    ) -> Result<Vec<DeviceView<'v>>> {
        [self.input("x", x)].into_iter().chain(y.map(|y| self.input("y", y))).collect()
    }

    fn search(
        &self,
        measure: &Measure,
        request: Request,
        masks: &[Option<DeviceView>; 2],
        [distances, indices]: &[DeviceArray; 2],
    ) -> Result<()> {
        let (k, flip, radius) = (request.count, if request.largest { u64::MAX } else { 0 }, request.radius);
        let range = if request.is_greater_nearer || radius.is_nan() {
            [radius, f64::INFINITY]
        } else {
            [f64::NEG_INFINITY, radius]
        };
        let (Size { rows, columns, .. }, items) = (measure.shapes.size, measure.shapes.items());
        let (plan, element) = (Plan::new(self, items * rows, columns, k), distances.element);
        let entries = self.window_bytes() / element.size();
        let window_columns =
            (entries / rows.min(QUERIES)).max(1).next_multiple_of(plan.segment_len).min(columns);
        let max_rows = (entries / window_columns).min(self.window_bytes() / plan.row_bytes());
        let max_rows = if max_rows < QUERIES { max_rows.max(1) } else { max_rows / QUERIES * QUERIES };
        let (window_items, window_rows) = ((max_rows / rows).clamp(1, items), max_rows.min(rows));
        let window = self.scratch(&[window_items, window_rows, window_columns], element)?;
        let selection = Selection::new(self, plan, window_items * window_rows)?;

        let compared = measure.rows(self, true)?;
        let mut whole = Tiles::whole(measure, &compared, Form::Full, &window)?;
        let [x_mask, y_mask] =
            masks.each_ref().map(|mask| mask.as_ref().map_or(ABSENT, |mask| leading(mask, 1)));
        let masks = masks
            .each_ref()
            .map(|mask| mask.as_ref().map(|mask| Line::along(mask, mask.ndim() - 1)).unwrap_or_default());
        let [x, y] = &compared.views();
        whole.batch =
            Batch::new(&measure.shapes.batch_shape, [leading(x, 2), leading(y, 2), x_mask, y_mask])?;
        let sides = [&measure.sides[0], &measure.sides[measure.sides.len() - 1]];
        let ([x, y], [x_rows, y_rows]) =
            (sides.map(|side| leading(side, 2)), sides.map(|side| c_strides(leading(side, 1).0, 1)));
        let batch =
            Batch::new(&measure.shapes.batch_shape, [x, y, (x.0, &x_rows), (y.0, &y_rows), x_mask, y_mask])?;
        let (all_distances, all_indices) = (Line::flat(distances), Line::flat(indices));
        for (items, queries) in ranges(items, window_items)
            .flat_map(|items| ranges(rows, window_rows).map(move |part| (items.clone(), part)))
        {
            let count = items.len() * queries.len();
            for part in ranges(columns, window_columns) {
                let mut tiles = whole;
                (tiles.first_item, tiles.items) = (items.start, items.len());
                (tiles.x, tiles.y) = (whole.x.slice_rows(&queries), whole.y.slice_rows(&part));
                tiles.masks =
                    [masks[0].part(queries.start, queries.len()), masks[1].part(part.start, part.len())];
                let neighbours = Neighbours {
                    window: Matrix::dense(window.address(), element, count, part.len()),
                    first_item: items.start,
                    first_query: queries.start,
                    queries: queries.len(),
                    first_column: part.start,
                    skips_own: (measure.sides.len() == 1).into(),
                    flip,
                    range,
                    masks,
                    squares: compared.whole_squares(),
                    batch,
                    sides: sides.map(Matrix::last),
                };
                // SAFETY: the window and the selection have room for these rows and columns.
                unsafe {
                    measure.fill(self, &tiles)?;
                    selection.take(NEAREST.kernel("select_runs<Neighbours>"), neighbours, count, part)?;
                }
            }
            let (first, len) = ((items.start * rows + queries.start) * k, count * k);
            let (distances, indices) = (all_distances.part(first, len), all_indices.part(first, len).data);
            // SAFETY: all columns are taken. A window has one item or whole ones, so its results are neighbours.
            unsafe {
                let found = Found { best: selection.merge(count)?, distances, indices, flip };
                self.launch(NEAREST.kernel("unpack_neighbours"), len, &found)?;
            }
        }
        Ok(())
    }
}
