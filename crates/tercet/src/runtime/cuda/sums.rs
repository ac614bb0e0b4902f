//! Plans the sums of `sums.cuh`. The segments' own sums are the terms of another sweep, until one is left.

use super::array::DeviceView;
use super::compiler::{Source, sources};
use super::gpu::{ARRAYS, Gpu, WARP};
use super::packed::{self, ABSENT, Line};
use crate::runtime::array::batch::Batch;
use crate::{ElementType, Result};

sources! {
    pub SUMS = "runtime/cuda/sums.cuh", ARRAYS;
}

/// A number from the host, unless it has an address on the device.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Scalar {
    pub data: u64,
    pub element: u64,
    pub value: [f64; 2],
}

/// Which sums are wanted.
#[derive(Clone, Copy)]
pub enum Wanted {
    Total,
    /// Perhaps from an initial value, which goes just before the first result.
    Running(Option<Scalar>),
}

/// A `Source` of `sums.cuh`.
#[derive(Clone, Copy)]
pub struct Terms<A> {
    pub source: &'static Source,
    pub name: &'static str,
    pub is_complex: bool,
    pub arguments: A,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Values {
    first: Line,
    are_sums: u64,
    factor: f64,
}

impl Terms<Values> {
    pub fn values(first: Line, factor: f64) -> Self {
        let arguments = Values { first, are_sums: 0, factor };
        Self { source: &SUMS, name: "Values<double>", is_complex: false, arguments }
    }
}

/// Lines of `len` terms.
#[derive(Clone)]
pub struct Lines {
    /// Where each starts in the source's three arrays, and in the result.
    pub places: Batch<4>,
    pub len: usize,
    /// Between the terms in the first array.
    pub stride: isize,
}

#[repr(C)]
#[derive(Clone, Copy)]
struct Sweep {
    places: packed::Batch<4>,
    lines: usize,
    len: usize,
    segments: usize,
    segment_len: usize,
    team: usize,
    starts: u64,
    wide_out: u64,
    out: Line,
    has_initial: u64,
    initial: Scalar,
}

#[repr(C)]
struct SweepOf<A>(Sweep, A);

impl Lines {
    /// Cuts by the layout alone, so that every GPU gives the same bits.
    fn plan(&self) -> Result<Sweep> {
        let (lines, len, inner) = (self.places.len(), self.len, self.places.axes.last());
        let are_interleaved = inner
            .is_some_and(|axis| axis.len >= 8 && axis.strides[0].unsigned_abs() < self.stride.unsigned_abs());
        let (team, teams, shortest) =
            if len <= WARP || are_interleaved { (1, 1usize << 18, 32) } else { (WARP, 1 << 16, 512) };
        let segment_len = len.div_ceil(teams.div_ceil(lines)).max(shortest).next_multiple_of(4 * team);
        Ok(Sweep {
            places: packed::Batch::of(&self.places)?,
            lines,
            len,
            segments: len.div_ceil(segment_len).max(1),
            segment_len,
            team,
            starts: 0,
            wide_out: 0,
            out: Line::default(),
            has_initial: 0,
            initial: Scalar::default(),
        })
    }

    /// The same lines, with a sum of `size` bytes for each segment, in C order.
    fn of_segments(&self, segments: usize, size: usize) -> Self {
        let (mut places, mut stride) = (self.places.clone(), segments * size);
        for axis in places.axes.iter_mut().rev() {
            axis.strides[0] = stride as isize;
            stride *= axis.len;
        }
        Self { places, len: segments, stride: size as isize }
    }
}

impl Gpu<'_> {
    /// # Safety
    /// The lines are those of the terms' arrays, and of `out`, which has room for what is wanted.
    pub(crate) unsafe fn sum<A: Copy>(
        &self,
        terms: Terms<A>,
        lines: &Lines,
        wanted: Wanted,
        out: Line,
    ) -> Result<()> {
        // SAFETY: passed on.
        unsafe { self.sweep(terms, lines, wanted, out, 0) }
    }

    /// # Safety
    /// As for [`Self::sum`], but results go to `wide_out` if that isn't null.
    unsafe fn sweep<A: Copy>(
        &self,
        terms: Terms<A>,
        lines: &Lines,
        wanted: Wanted,
        out: Line,
        wide_out: u64,
    ) -> Result<()> {
        if lines.places.len() == 0 {
            return Ok(());
        }
        let mut sweep = Sweep { out, wide_out, ..lines.plan()? };
        let launch = |kernel: &str, sweep: Sweep| {
            let (name, threads) =
                (format!("{kernel}<{}>", terms.name), sweep.lines * sweep.segments * sweep.team);
            // SAFETY: the caller's arrays, or scratch space with a sum for each segment.
            unsafe { self.launch(terms.source.kernel(&name), threads, &SweepOf(sweep, terms.arguments)) }
        };
        if let Wanted::Running(Some(initial)) = wanted {
            (sweep.has_initial, sweep.initial) = (1, initial);
        }
        if sweep.segments == 1 {
            let kernel = if matches!(wanted, Wanted::Total) { "total_sums" } else { "running_sums" };
            return launch(kernel, sweep);
        }

        let (name, words) = if terms.is_complex { ("Values<Complex>", 4) } else { ("Values<double>", 2) };
        let partials = self.scratch(&[sweep.lines, sweep.segments, words], ElementType::F64)?;
        launch("total_sums", Sweep { wide_out: partials.address(), ..sweep })?;
        let segments = lines.of_segments(sweep.segments, words * size_of::<f64>());
        let first = Line::new(partials.address(), ElementType::F64, segments.len, segments.stride);
        let arguments = Values { first, are_sums: 1, factor: 1.0 };
        let sums = Terms { source: &SUMS, name, is_complex: terms.is_complex, arguments };
        if matches!(wanted, Wanted::Total) {
            // SAFETY: the segments' sums, and the caller's room.
            return unsafe { self.sweep(sums, &segments, wanted, out, wide_out) };
        }
        // SAFETY: a thread reads a segment's sum before it replaces it, and no other thread of that launch does.
        unsafe { self.sweep(sums, &segments, Wanted::Running(None), out, partials.address()) }?;
        launch("running_sums", Sweep { starts: partials.address(), ..sweep })
    }

    /// Writes `factor` times the sum of `input` over the axes along which `out` broadcasts to it.
    ///
    /// # Safety
    /// `out` is writable.
    pub(crate) unsafe fn sum_to(&self, input: &DeviceView, factor: f64, out: &DeviceView) -> Result<()> {
        let extra = input.ndim() - out.ndim();
        let is_summed =
            |&axis: &usize| input.shape[axis] != 1 && (axis < extra || out.shape[axis - extra] == 1);
        let mut summed = (0..input.ndim()).filter(is_summed);
        let (axis, mut shape) = (summed.next(), input.shape.clone());
        let first =
            axis.map_or(Line::new(input.address, input.element, 1, 0), |axis| Line::along(input, axis));
        axis.into_iter().for_each(|axis| shape[axis] = 1);
        let sum_into = |out: &DeviceView, factor| {
            let places =
                Batch::new(&shape, [(&shape, &input.strides), ABSENT, ABSENT, (&out.shape, &out.strides)]);
            let lines = Lines { places, len: first.len, stride: first.stride };
            let out = Line::new(out.address, out.element, 1, 0);
            // SAFETY: the batch was built from both arrays' other axes.
            unsafe { self.sum(Terms::values(first, factor), &lines, Wanted::Total, out) }
        };
        if summed.next().is_none() {
            return sum_into(out, factor);
        }
        let partial = self.scratch(&shape, ElementType::F64)?;
        sum_into(&partial.view(), 1.0)?;
        // SAFETY: passed on.
        unsafe { self.sum_to(&partial.view(), factor, out) }
    }
}
