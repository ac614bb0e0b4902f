//! The lines of samples in a problem's arrays, and their grouping into strips.

use std::marker::PhantomData;

use super::Rule;
use super::steps::Grid;
use crate::runtime::array::batch::{Axis, Batch, c_strides};
use crate::runtime::array::buffer;
use crate::runtime::array::layout::Dims;
use crate::runtime::array::matrix::Matrix;
use crate::runtime::array::window::Window;
use crate::{ElementType, Result, View};

/// An array with its integrated axis set apart from the others.
#[derive(Clone)]
pub struct Operand<'a> {
    pub data: *const u8,
    pub element: ElementType,
    pub shape: Dims<usize>,
    pub strides: Dims<isize>,
    pub samples: usize,
    pub sample_stride: isize,
    borrow: PhantomData<&'a [u8]>,
}

impl<'a> Operand<'a> {
    pub fn along(view: &View<'a>, axis: usize) -> Self {
        let (mut shape, mut strides) = (view.shape.clone(), view.strides.clone());
        let (samples, sample_stride) = (shape.remove(axis), strides.remove(axis));
        Self {
            data: view.data,
            element: view.element,
            shape,
            strides,
            samples,
            sample_stride,
            borrow: PhantomData,
        }
    }

    pub fn is_complex(&self) -> bool {
        self.element.part().is_some()
    }

    pub fn push_axis(&mut self, len: usize, stride: isize) {
        self.shape.push(len);
        self.strides.push(stride);
    }

    pub fn without_first(self) -> Self {
        Self { data: self.data.wrapping_offset(self.sample_stride), samples: self.samples - 1, ..self }
    }

    pub fn broadcast_to(self, shape: &[usize]) -> Self {
        let mut strides: Dims<isize> = shape.iter().map(|_| 0).collect();
        for (stride, (&len, &own)) in
            strides.iter_mut().rev().zip(self.shape.iter().zip(&*self.strides).rev())
        {
            *stride = if len == 1 { 0 } else { own };
        }
        Self { shape: Dims::from_slice(shape), strides, ..self }
    }

    /// Makes real and imaginary parts a last axis. Gives the same array with the two exchanged.
    pub fn split_parts(&mut self) -> Option<Self> {
        self.element = self.element.part()?;
        let size = self.element.size() as isize;
        let mut other = Self { data: self.data.wrapping_offset(size), ..self.clone() };
        self.push_axis(2, size);
        other.push_axis(2, -size);
        Some(other)
    }

    /// Where one panel of y broadcasts against many of x: its mean height, as `samples` equal samples.
    pub fn mean_of_two<'m>(&self, samples: usize, means: &'m mut Vec<f64>) -> Result<Operand<'m>> {
        buffer::resize(means, self.shape.iter().product())?;
        for (mean, line) in means.iter_mut().zip(self.each_line()) {
            *mean = f64::midpoint(line.get(0, 0), line.get(0, 1));
        }
        let (shape, strides) = (self.shape.clone(), c_strides(&self.shape, size_of::<f64>()));
        let (data, element) = (means.as_ptr().cast(), ElementType::F64);
        Ok(Operand { data, element, shape, strides, samples, sample_stride: 0, borrow: PhantomData })
    }

    /// In C order.
    pub fn each_line(&self) -> impl Iterator<Item = Matrix<'a>> {
        let batch = Batch::new(&self.shape, [(&self.shape, &self.strides)]);
        // SAFETY: the batch was built from these axes.
        (0..batch.len()).map(move |line| unsafe { self.matrix(batch.offsets(line)[0], (1, 0)) })
    }

    /// # Safety
    /// `lines`, a count and a stride, start at `offset` and are lines of this array.
    #[inline]
    unsafe fn matrix(&self, offset: isize, lines: (usize, isize)) -> Matrix<'a> {
        let samples = (self.samples, self.sample_stride);
        // SAFETY: passed on.
        unsafe { Matrix::from_raw_parts(self.data.wrapping_offset(offset), self.element, lines, samples) }
    }
}

/// What a real problem reads: whole arrays, or a strip of each with a line in each row.
#[derive(Clone, Copy)]
pub struct Inputs<A> {
    pub y: A,
    /// As long as y, or two points whose step serves every panel.
    pub x: A,
    /// The other part of a complex y or x, where it matters.
    pub other_y: Option<A>,
    pub other_x: Option<A>,
    pub mask: Option<A>,
    /// One sample long.
    pub initial: Option<A>,
    /// In a backward pass, which has no `initial`: one value for each panel, or for each line.
    pub upstream: Option<A>,
}

const ARRAYS: usize = 7;

impl<A> Inputs<A> {
    pub fn each_mut(&mut self) -> impl Iterator<Item = &mut A> {
        let optional =
            [&mut self.other_y, &mut self.other_x, &mut self.mask, &mut self.initial, &mut self.upstream];
        [&mut self.y, &mut self.x].into_iter().chain(optional.into_iter().flatten())
    }
}

/// Evenly spaced lines.
#[derive(Clone, Copy)]
pub struct Strip<'a> {
    pub inputs: Inputs<Matrix<'a>>,
    /// Has one line if all have the same.
    pub grid: Grid<'a>,
    /// One column for each line.
    pub out: Window<'a>,
}

impl Strip<'_> {
    /// Either one of the lines, or all of them.
    pub fn lines(mut self, lines: std::ops::Range<usize>) -> Self {
        if lines.len() == 1 {
            self.inputs.each_mut().for_each(|input| *input = input.row(lines.start));
            (self.grid, self.out.data) = (self.grid.line(lines.start), self.out.at(0, lines.start));
        }
        self
    }
}

/// Every line of a real problem, with its place in the result.
pub struct Lines<'a> {
    inputs: &'a Inputs<Operand<'a>>,
    out: &'a Operand<'a>,
    pub rule: Rule,
    unit: [f64; 2],
    /// Strips run along this axis. Strides are in the order of [`Inputs`], and then the result's.
    inner: Axis<ARRAYS>,
    outer: Batch<ARRAYS>,
    /// Whether neighbouring lines lie closer than neighbouring samples.
    are_interleaved: bool,
}

// SAFETY: the inputs are shared borrows of plain numbers, and strips write to separate places.
unsafe impl Sync for Lines<'_> {}

impl<'a> Lines<'a> {
    /// # Safety
    /// The inputs broadcast to the shape of `out`, which is writable for `'a`.
    pub unsafe fn new(inputs: &'a Inputs<Operand<'a>>, out: &'a Operand, rule: Rule, unit: [f64; 2]) -> Self {
        let Inputs { y, x, other_y, other_x, mask, initial, upstream } = inputs;
        debug_assert!(initial.is_none() || upstream.is_none());
        let arrays = [
            Some(y),
            Some(x),
            other_y.as_ref(),
            other_x.as_ref(),
            mask.as_ref(),
            initial.as_ref().or(upstream.as_ref()),
            Some(out),
        ];
        let layouts =
            arrays.map(|array| array.map_or((&[][..], &[][..]), |array| (&array.shape, &array.strides)));
        let mut outer = Batch::new(&out.shape, layouts);
        // The closest lines, unless they would make too small a strip.
        let distance = |axis: &Axis<ARRAYS>| axis.strides[usize::from(axis.strides[0] == 0)].unsigned_abs();
        let shortfall = |axis: &Axis<ARRAYS>| 512usize.saturating_sub(axis.len.saturating_mul(y.samples));
        let closest =
            (0..outer.axes.len()).min_by_key(|&a| (shortfall(&outer.axes[a]), distance(&outer.axes[a])));
        let inner = closest.map_or(Axis { len: 1, strides: [0; ARRAYS] }, |axis| outer.axes.remove(axis));
        let are_interleaved = distance(&inner) < y.sample_stride.unsigned_abs();
        Self { inputs, out, rule, unit, inner, outer, are_interleaved }
    }

    pub fn samples(&self) -> usize {
        self.inputs.y.samples
    }

    /// Whether to step through many lines at once, rather than along each. Lines of up to `short` samples
    /// wouldn't pay for their own loop.
    pub fn go_across(&self, short: usize) -> bool {
        self.inner.len >= 8 && (self.are_interleaved || self.samples() <= short)
    }

    /// Whether the lines of a strip have the same x.
    pub fn share_x(&self) -> bool {
        self.inner.strides[1] == 0
    }

    pub fn have_adjacent_results(&self) -> bool {
        self.inner.strides[ARRAYS - 1] == self.out.element.size() as isize
    }

    /// An even width of strip, of about `most` lines at most.
    pub fn width(&self, most: usize) -> usize {
        self.inner.len.div_ceil(self.inner.len.div_ceil(most)).next_multiple_of(8).min(self.inner.len)
    }

    pub fn strips(&self, width: usize) -> usize {
        self.outer.len() * self.inner.len.div_ceil(width)
    }

    #[inline]
    pub fn strip(&self, index: usize, width: usize) -> Strip<'a> {
        assert!(index < self.strips(width));
        let per_run = self.inner.len.div_ceil(width);
        let first = index % per_run * width;
        let lines = width.min(self.inner.len - first);
        let (run, strides) = (self.outer.offsets(index / per_run), self.inner.strides);
        let offset = |array: usize| run[array] + first as isize * strides[array];
        // SAFETY: the axes were built from these arrays, and the strip ends with its run.
        let matrix = |array: usize, operand: &Operand<'a>| unsafe {
            operand.matrix(offset(array), (lines, strides[array]))
        };
        let optional =
            |array, operand: &Option<Operand<'a>>| operand.as_ref().map(|operand| matrix(array, operand));
        let inputs = Inputs {
            y: matrix(0, &self.inputs.y),
            x: matrix(1, &self.inputs.x),
            other_y: optional(2, &self.inputs.other_y),
            other_x: optional(3, &self.inputs.other_x),
            mask: optional(4, &self.inputs.mask),
            initial: optional(5, &self.inputs.initial),
            upstream: optional(5, &self.inputs.upstream),
        };
        let grid = Grid {
            x: inputs.x,
            other_x: inputs.other_x,
            panels: self.samples() - 1,
            scale: 1.0,
            unit: self.unit,
        };
        let out = Window {
            data: self.out.data.wrapping_offset(offset(ARRAYS - 1)).cast_mut(),
            element: self.out.element,
            row_stride: self.out.sample_stride,
            column_stride: strides[ARRAYS - 1],
            borrow: std::marker::PhantomData,
        };
        Strip { inputs, grid: if self.share_x() { grid.line(0) } else { grid }, out }
    }
}
