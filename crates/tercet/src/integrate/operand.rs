//! An array with its integrated axis set apart from the others.

use std::marker::PhantomData;

use super::curve::Interpolation;
use crate::runtime::array::batch::{Batch, c_strides};
use crate::runtime::array::buffer;
use crate::runtime::array::layout::{Dims, Layout};
use crate::runtime::array::matrix::Matrix;
use crate::runtime::exec::watch::checkpoint;
use crate::{ElementType, Result, View};

/// `data` is the first element: of an input on the host by default, which alone can be read; a `*mut u8` of a
/// result; or a `u64` on a GPU.
#[derive(Clone)]
pub struct Operand<'a, P = *const u8> {
    pub data: P,
    pub element: ElementType,
    pub shape: Dims<usize>,
    pub strides: Dims<isize>,
    pub samples: usize,
    pub sample_stride: isize,
    borrow: PhantomData<&'a [u8]>,
}

// SAFETY: an input is a shared borrow of plain numbers.
unsafe impl Sync for Operand<'_> {}

/// The layout alone.
pub type Axes = Operand<'static, ()>;

impl Axes {
    #[inline]
    pub fn of(layout: &Layout, axis: usize) -> Self {
        let (element, shape, strides) =
            (layout.element, layout.shape.without(axis), layout.strides.without(axis));
        let (samples, sample_stride) = (layout.shape[axis], layout.strides[axis]);
        Self { data: (), element, shape, strides, samples, sample_stride, borrow: PhantomData }
    }

    /// # Safety
    /// `data` has this layout for `'a`.
    #[inline]
    pub unsafe fn at<'a, P>(self, data: P) -> Operand<'a, P> {
        let Self { element, shape, strides, samples, sample_stride, .. } = self;
        Operand { data, element, shape, strides, samples, sample_stride, borrow: PhantomData }
    }
}

impl<P> Operand<'_, P> {
    /// The lengths and strides of the other axes.
    pub fn lines(&self) -> (&[usize], &[isize]) {
        (&self.shape, &self.strides)
    }

    pub fn is_complex(&self) -> bool {
        self.element.part().is_some()
    }

    pub fn push_axis(&mut self, len: usize, stride: isize) {
        self.shape.push(len);
        self.strides.push(stride);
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
}

impl<'a> Operand<'a> {
    pub fn along(view: &View<'a>, axis: usize) -> Self {
        // SAFETY: the view's own layout.
        unsafe { Axes::of(view, axis).at(view.data) }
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
    pub fn mean_of_two<'m>(
        &self,
        samples: usize,
        curve: Interpolation,
        means: &'m mut Vec<f64>,
    ) -> Result<Operand<'m>> {
        buffer::resize(means, self.shape.iter().product())?;
        for (mean, line) in means.iter_mut().zip(self.each_line()) {
            checkpoint(2);
            *mean = curve.mean_height(line.get(0, 0), line.get(0, 1));
        }
        let (shape, strides) = (self.shape.clone(), c_strides(&self.shape, size_of::<f64>()));
        let (data, element) = (means.as_ptr().cast(), ElementType::F64);
        Ok(Operand { data, element, shape, strides, samples, sample_stride: 0, borrow: PhantomData })
    }

    /// In C order.
    pub fn each_line(&self) -> impl Iterator<Item = Matrix<'a>> {
        let batch = Batch::new(&self.shape, [self.lines()]);
        // SAFETY: the batch was built from these axes.
        (0..batch.len()).map(move |line| unsafe { self.matrix(batch.offsets(line)[0], (1, 0)) })
    }

    /// # Safety
    /// `lines`, a count and a stride, start at `offset` and are lines of this array.
    #[inline]
    pub unsafe fn matrix(&self, offset: isize, lines: (usize, isize)) -> Matrix<'a> {
        let samples = (self.samples, self.sample_stride);
        // SAFETY: passed on.
        unsafe { Matrix::from_raw_parts(self.data.wrapping_offset(offset), self.element, lines, samples) }
    }
}
