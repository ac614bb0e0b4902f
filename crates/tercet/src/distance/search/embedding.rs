//! The space that the codes and the tree work in, where a distance follows from the length of a difference.

use super::part::Part;
use crate::ElementType;
use crate::distance::kernel::{AnyKernel, Geometry, Kernel, Workspace, with_kernel};
use crate::runtime::array::buffer;
use crate::runtime::array::buffer::Scratch;
use crate::runtime::array::matrix::{Matrix, Rows};
use crate::runtime::exec::watch::sort;
use crate::runtime::simd::Real;

/// Puts rows through the kernel's transform, if it has one.
#[derive(Default)]
pub struct Embedder {
    single: Scratch<f32>,
    double: Scratch<f64>,
    workspace: Workspace,
}

impl Embedder {
    pub fn embed<'s>(&'s mut self, kernel: &AnyKernel, rows: Matrix<'s>) -> Matrix<'s> {
        fn apply<'s, T: Real>(
            kernel: &Kernel<T>,
            rows: Matrix<'s>,
            out: &'s mut Scratch<T>,
            workspace: &mut Workspace,
        ) -> Matrix<'s> {
            let Some(transform) = &kernel.transform else { return rows };
            let (width, out) = (transform.width(), out.take(rows.rows() * transform.width()));
            transform.apply(rows, out, workspace);
            Rows::new(out, rows.rows(), width, width).matrix()
        }
        match kernel {
            AnyKernel::Single(kernel) => apply(kernel, rows, &mut self.single, &mut self.workspace),
            AnyKernel::Double(kernel) => apply(kernel, rows, &mut self.double, &mut self.workspace),
        }
    }
}

/// The type and the width of embedded rows.
pub fn embedded_shape(kernel: &AnyKernel, rows: Matrix) -> (ElementType, usize) {
    fn of<T: Real>(kernel: &Kernel<T>) -> Option<(ElementType, usize)> {
        kernel.transform.as_ref().map(|transform| (T::TYPE, transform.width()))
    }
    with_kernel!(kernel, |kernel| of(kernel)).unwrap_or((rows.element(), rows.columns()))
}

/// Up to `most` live rows, evenly spread, that are finite once embedded.
pub fn sample(kernel: &AnyKernel, part: &Part, rows: &[u32], most: usize) -> Vec<f64> {
    let chosen: Vec<_> = rows.iter().step_by(rows.len().div_ceil(most)).map(|&row| row as usize).collect();
    let (mut embedder, mut copy, mut values) = (Embedder::default(), Scratch::default(), Scratch::default());
    let embedded = embedder.embed(kernel, part.rows.gather(&chosen, &mut copy)).read::<f64>(&mut values);
    let mut finite = Vec::new();
    buffer::grow(&mut finite, embedded.rows() * embedded.columns());
    for row in (0..embedded.rows()).map(|row| embedded.row(row)) {
        if row.iter().fold(true, |all, value| all & value.is_finite()) {
            finite.extend_from_slice(row);
        }
    }
    finite
}

/// The median of the sizes that aren't zero, or else 1.
pub fn typical_size(sizes: impl Iterator<Item = f64>) -> f64 {
    let mut sizes: Vec<_> = sizes.filter(|&size| size > 0.0).collect();
    let middle = sizes.len() / 2;
    if sizes.is_empty() { 1.0 } else { *sizes.select_nth_unstable_by(middle, f64::total_cmp).1 }
}

/// Why a filter can't bound a row's distances.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Unbounded {
    /// They are all NaN.
    Nan,
    /// Each is infinite or NaN.
    Infinite,
    /// They may be anything.
    Other,
}

impl Unbounded {
    /// For one embedded row.
    #[cold]
    pub fn of(geometry: &Geometry, row: Matrix) -> Self {
        let mut values = vec![0.0f64; row.columns()];
        row.copy_to(&mut values, row.columns());
        let mut kind = if values.iter().any(|value| value.is_nan()) { Self::Nan } else { Self::Other };
        let Some(norm) = geometry.norm().filter(|_| kind == Self::Other) else { return kind };
        for axis in (0..values.len()).filter(|&axis| values[axis].is_infinite()) {
            if norm.sides.get(axis).is_some_and(|side| side.is_finite()) {
                return Self::Nan;
            } else if norm.scales.get(axis) != Some(&0.0) {
                kind = Self::Infinite;
            }
        }
        kind
    }
}

/// The rows that a filter has left out, ascending.
#[derive(Default)]
pub struct SetAside {
    /// These come last for every query.
    pub nan: Vec<usize>,
    pub other: Vec<usize>,
}

impl SetAside {
    pub fn new(mut rows: Vec<(usize, Unbounded)>) -> crate::Result<Self> {
        sort(&mut rows, |a, b| a.0.cmp(&b.0));
        let those = |is_nan| {
            let those = rows.iter().filter(move |(_, kind)| (*kind == Unbounded::Nan) == is_nan);
            buffer::collect(those.clone().count(), those.map(|&(row, _)| row))
        };
        Ok(Self { nan: those(true)?, other: those(false)? })
    }
}

/// Converts a returned distance to the true length of an embedded difference, always to the safe side.
#[derive(Clone, Copy)]
pub struct Reach {
    law: Law,
    /// Relative, and four times a distance's error bound at least.
    margin: f64,
    /// How far two embeddings of a pair, or a distance from whole numbers, may disagree.
    slack: f64,
    /// The range of the result's type. Distances that round to its ends are ties.
    smallest: f64,
    largest: f64,
    /// A pair is surely worse than one of length at most `r` if it is longer than `r * growth + floor`, as long as
    /// `r < ceiling`.
    pub growth: f64,
    pub floor: f64,
    pub ceiling: f64,
}

#[derive(Clone, Copy)]
enum Law {
    Length,
    Square,
    HalfSquare,
    Angle,
}

impl Reach {
    /// `embedded` is the type that the filter's own rows were embedded in.
    pub fn new(geometry: &Geometry, result: ElementType, embedded: ElementType) -> Self {
        let (margin, smallest, largest) = result_range(result);
        let is_single = result == ElementType::F32 || embedded == ElementType::F32;
        let (law, slack) = match geometry {
            Geometry::Norm(norm) if norm.is_squared => (Law::Square, 0.0),
            Geometry::Norm(_) | Geometry::Dot => (Law::Length, 0.0),
            Geometry::Chord { .. } => (Law::HalfSquare, if is_single { 1e-6 } else { 1e-12 }),
            Geometry::Arc => (Law::Angle, if is_single { 3e-7 } else { 1e-15 }),
        };
        let margin = margin / geometry.norm().map_or(1.0, |norm| norm.p.min(1.0));
        let (floor, ceiling) = match law {
            Law::Length => (4.0 * smallest, largest / 2.0),
            _ => (4.0 * smallest.sqrt() + 3.0 * slack, largest.sqrt() / 2.0),
        };
        Self { law, margin, slack, smallest, largest, growth: 1.0 + 3.0 * margin, floor, ceiling }
    }

    /// No longer pair has a distance as good as this. NaN is the worst.
    #[inline]
    pub fn of(&self, distance: f64) -> f64 {
        let widened = distance * (1.0 + self.margin) + self.smallest;
        self.slack
            + match self.law {
                _ if distance.is_nan() || widened >= self.largest => f64::INFINITY,
                Law::Length => widened,
                Law::Square => widened.sqrt(),
                Law::HalfSquare if widened < 2.0 => (2.0 * widened).sqrt(),
                Law::Angle if widened < 3.0 => 2.0 * (widened / 2.0).sin() * (1.0 + self.margin),
                _ => f64::INFINITY,
            }
    }
}

/// A margin for the relative error of a distance of this type, twice its smallest value, and its largest.
pub fn result_range(result: ElementType) -> (f64, f64, f64) {
    match result {
        ElementType::F32 => (4e-5, f32::from_bits(2).into(), f32::MAX.into()),
        _ => (1e-12, f64::from_bits(2), f64::MAX),
    }
}
