//! The rows along an array's last axis.

use std::ops::Range;

use super::tuning::{TASK_CYCLES, band};
use crate::runtime::array::{
    batch::Batch,
    buffer::Scratch,
    layout::Layout,
    matrix::{Matrix, Rows},
};
use crate::runtime::exec::threads::{allowed, ranges, try_share};
use crate::runtime::exec::watch::{checkpoint, paced};
use crate::runtime::simd::{CACHE_LINE, Real, Simd, set_bits};
use crate::{Error, Result, View};

/// Short rows are drawn this many at once, one in each lane.
pub const LANES: usize = 16;
/// They are transposed this many at a time: one for each bit of a mask.
pub const TILE: usize = u64::BITS as usize;

/// Checks an input, and gives the length of its rows and its leading dimensions.
#[inline]
pub fn split_rows<'l>(layout: &'l Layout, argument: &'static str) -> Result<(&'l usize, &'l [usize])> {
    layout.require_real(argument)?;
    layout.shape.split_last().ok_or_else(|| Error::value(argument, "must have at least 1 dimension, not 0"))
}

pub struct Input<'a> {
    pub view: View<'a>,
    pub batch: Batch<1>,
    pub argument: &'static str,
    pub categories: usize,
}

impl<'a> Input<'a> {
    pub fn new(view: View<'a>, argument: &'static str) -> Result<Self> {
        let (&categories, leading) = split_rows(&view, argument)?;
        let batch = Batch::new(leading, [(leading, &view.strides)]);
        Ok(Self { view, batch, argument, categories })
    }

    pub fn leading_shape(&self) -> &[usize] {
        &self.view.shape[..self.view.ndim() - 1]
    }

    pub fn rows(&self) -> usize {
        self.batch.len()
    }

    pub fn fits_f32(&self) -> bool {
        self.view.element.fits_f32()
    }

    /// As many of `rows`, from the first, as lie evenly spaced.
    #[inline]
    pub fn run(&self, rows: Range<usize>) -> Matrix<'a> {
        assert!(rows.end <= self.rows());
        let spaced = self.batch.axes.last().map_or((1, 0), |axis| {
            let left = if self.batch.axes.len() == 1 { axis.len } else { axis.len - rows.start % axis.len };
            (rows.len().min(left), axis.strides[0])
        });
        let data = self.view.data.wrapping_offset(self.batch.offsets(rows.start)[0]);
        let columns = (self.categories, self.view.strides[self.view.ndim() - 1]);
        // SAFETY: these rows lie along the innermost leading axis, and end with it at the latest.
        unsafe { Matrix::from_raw_parts(data, self.view.element, spaced, columns) }
    }

    #[inline]
    pub fn row(&self, index: usize) -> Row<'a> {
        Row { values: self.run(index..index + 1), index, argument: self.argument }
    }

    /// Whether neighbouring rows lie closer than a row's neighbouring values, as in Fortran order.
    pub fn is_interleaved(&self) -> bool {
        let stride = self.view.strides[self.view.ndim() - 1].unsigned_abs();
        self.batch.axes.last().is_some_and(|axis| (1..stride).contains(&axis.strides[0].unsigned_abs()))
    }

    /// How many rows [`Self::each_row`] copies at a time. One means no copy.
    fn band_rows(&self) -> usize {
        if !self.is_interleaved() {
            return 1;
        }
        let row_bytes = self.categories.saturating_mul(if self.fits_f32() { 4 } else { 8 }).max(1);
        let rows = (band::BYTES / row_bytes + 1).next_multiple_of(band::MIN_ROWS);
        rows.min(band::MAX_BYTES / row_bytes).min(self.rows().div_ceil(allowed())).max(1)
    }

    /// Visits `rows` in order. Interleaved ones are copied in bands, since each alone would read all their memory.
    #[inline]
    pub fn each_row<T: Real>(
        &self,
        mut rows: Range<usize>,
        band: &mut Scratch<T>,
        mut visit: impl FnMut(Row) -> Result<()>,
    ) -> Result<()> {
        let band_rows = self.band_rows();
        while !rows.is_empty() {
            let mut run = self
                .run(rows.start..if band_rows > 1 { rows.end.min(rows.start + band_rows) } else { rows.end });
            if band_rows > 1 {
                run = copied(run, band).matrix();
            }
            for (own, index) in (0..run.rows()).zip(&mut rows) {
                visit(Row { values: run.row(own), index, argument: self.argument })?;
            }
        }
        Ok(())
    }

    /// Shares all rows among the threads, each with a state of its own, and gives the lowest row's error.
    /// `take_places` gives the places for the results of the next so many rows: see [`in_parts`].
    pub fn share_rows<T: Real, State: Default, Places: Iterator + Send>(
        &self,
        row_cycles: f64,
        mut take_places: impl FnMut(usize) -> Places + Send,
        visit: impl Fn(&mut State, Row, Places::Item) -> Result<()> + Sync,
    ) -> Result<()> {
        let (task_rows, cycles) = self.tasks(row_cycles);
        let tasks = ranges(self.rows(), task_rows).map(move |rows| (take_places(rows.len()), rows));
        try_share(tasks, cycles, |(state, band): &mut (State, Scratch<T>), (mut places, rows)| {
            self.each_row(rows, band, |row| visit(state, row, places.next().expect("one for each row")))
        })
    }

    /// Hands `draw` the short `rows`, a [`Tile`] at a time, with their `count` places each in `out`. It gives a bit
    /// for each row that it can't draw, and those go to `one_row`, in order.
    #[inline]
    pub fn each_tile<T: Real, O>(
        &self,
        mut rows: Range<usize>,
        (mut out, count): (&mut [O], usize),
        tile: &mut Scratch<T>,
        mut draw: impl FnMut(Tile<T, O>) -> u64,
        mut one_row: impl FnMut(Row, &mut [O]) -> Result<()>,
    ) -> Result<()> {
        while !rows.is_empty() {
            let run = self.run(rows.start..rows.end.min(rows.start + TILE));
            let (done, rest) = out.split_at_mut(run.rows() * count);
            let stride = run.rows().next_multiple_of(LANES);
            let tile = tile.take(run.columns() * stride);
            run.transposed().copy_to(tile, stride);
            checkpoint(done.len());
            let first = Group { values: tile, stride, first_row: rows.start };
            let fallback = draw(Tile { first, out: done, count });
            for row in set_bits(fallback & u64::MAX >> (TILE - run.rows())) {
                one_row(self.row(rows.start + row), &mut done[row * count..][..count])?;
            }
            (rows.start, out) = (rows.start + run.rows(), rest);
        }
        Ok(())
    }

    /// How many rows make a task, and how much work the threads can share that way. A few long rows are
    /// taken in turn instead, and each is shared.
    #[inline]
    pub fn tasks(&self, row_cycles: f64) -> (usize, f64) {
        if self.rows() == 1 {
            return (1, 0.0);
        }
        let (rows, threads) = (self.rows(), allowed());
        let is_shared_inside =
            row_cycles > 2e6 && self.band_rows() == 1 && rows < 4 * threads && !rows.is_multiple_of(threads);
        (
            ((TASK_CYCLES / row_cycles) as usize + 1).next_multiple_of(self.band_rows()),
            if is_shared_inside { 0.0 } else { rows as f64 * row_cycles },
        )
    }
}

/// A function that takes the next so many rows off `values`. Unlike chunks, rows may be empty.
pub fn in_parts<'v, O>(mut values: &'v mut [O], row_len: usize) -> impl FnMut(usize) -> Parts<'v, O> {
    move |rows| Parts { values: values.split_off_mut(..rows * row_len).expect("room for every row"), row_len }
}

pub struct Parts<'v, O> {
    values: &'v mut [O],
    row_len: usize,
}

impl<'v, O> Iterator for Parts<'v, O> {
    type Item = &'v mut [O];

    fn next(&mut self) -> Option<Self::Item> {
        self.values.split_off_mut(..self.row_len)
    }
}

/// A contiguous copy of each row. They start in different cache sets, since a transposition writes to all in turn.
pub fn copied<'s, T: Real>(rows: Matrix, scratch: &'s mut Scratch<T>) -> Rows<'s, T> {
    let line = CACHE_LINE / size_of::<T>();
    let stride = (rows.columns().div_ceil(line) | 1) * line;
    let copy = scratch.take(rows.rows() * stride);
    checkpoint(copy.len());
    rows.copy_to(copy, stride);
    Rows::new(copy, rows.rows(), rows.columns(), stride)
}

/// Up to [`TILE`] rows, and the places for their draws.
pub struct Tile<'a, T, O> {
    first: Group<'a, T>,
    out: &'a mut [O],
    count: usize,
}

impl<T, O> Tile<'_, T, O> {
    /// Joins the bits that `draw` gives for each group's rows.
    #[inline(always)]
    pub fn each_group(self, mut draw: impl FnMut(Group<T>, &mut [O]) -> u64) -> u64 {
        let (Group { values, stride, first_row }, mut bits) = (self.first, 0);
        for (group, out) in self.out.chunks_mut(LANES * self.count).enumerate() {
            let skipped = group * LANES;
            bits |= draw(Group { values: &values[skipped..], stride, first_row: first_row + skipped }, out)
                << skipped;
        }
        bits
    }
}

/// Up to [`LANES`] rows, transposed. Lanes past the last row hold leftovers.
#[derive(Clone, Copy)]
pub struct Group<'a, T> {
    values: &'a [T],
    stride: usize,
    /// Counted in C order.
    pub first_row: usize,
}

impl<T: Real> Group<'_, T> {
    /// Each row's value for a category.
    #[inline(always)]
    pub fn load<S: Simd>(&self, category: usize) -> S::F64x16 {
        S::load_sixteen(&self.values[category * self.stride..])
    }
}

#[derive(Clone, Copy)]
pub struct Row<'a> {
    values: Matrix<'a>,
    /// Counted in C order.
    pub index: usize,
    argument: &'static str,
}

impl<'a> Row<'a> {
    #[inline]
    pub fn len(&self) -> usize {
        self.values.columns()
    }

    #[inline]
    pub fn read<'s, T: Real>(&self, part: Range<usize>, scratch: &'s mut Scratch<T>) -> &'s [T]
    where
        'a: 's,
    {
        self.values.slice_columns(part).read(scratch).row(0)
    }

    pub fn read_whole<'s, T: Real>(&self, scratch: &'s mut Scratch<T>) -> Result<&'s [T]>
    where
        'a: 's,
    {
        if let Some(values) = self.values.in_place() {
            return Ok(values.row(0));
        }
        scratch.reserve(self.len())?;
        let copy = scratch.take(self.len());
        for part in paced(self.len()) {
            self.values.slice_columns(part.clone()).copy_to(&mut copy[part.clone()], part.len());
        }
        Ok(copy)
    }

    /// The first value for which `holds`, and its index.
    pub fn find(&self, holds: impl Fn(f64) -> bool) -> Option<(usize, f64)> {
        let mut scratch = Scratch::default();
        ranges(self.len(), 1024).find_map(|part| {
            checkpoint(part.len());
            part.clone().zip(self.read(part, &mut scratch).iter().copied()).find(|&(_, value)| holds(value))
        })
    }

    pub fn error(&self, problem: impl std::fmt::Display) -> Error {
        Error::value(self.argument, format!("row {} {problem}", self.index))
    }

    /// For passes over a row that disagree, which only a writer on another thread can cause.
    #[cold]
    pub fn changed(&self) -> Error {
        self.error("changed while it was being read")
    }

    /// Finds what, if anything, is wrong with a row of weights whose sum looked suspect.
    #[cold]
    pub fn check_weights(&self) -> Result<()> {
        if let Some((index, weight)) = self.find(|weight| !(0.0..f64::INFINITY).contains(&weight)) {
            return Err(self.error(format_args!(
                "has weight {weight:?} at index {index}; weights must be finite and not negative"
            )));
        }
        let positive = self.find(|weight| weight > 0.0);
        positive.map(drop).ok_or_else(|| self.error("has no positive weight; it needs at least one"))
    }
}
