//! A tree's coordinates, and the margins between its sums and the returned distances.
//!
//! Embedded rows are wrapped into the periodic box, scaled by a power of two, and clamped so that no difference
//! overflows. A *length* is a sum's `p`-th root, or for `p < 1` the sum itself: both obey the triangle inequality,
//! so whatever moves a point adds to a length as *slack*.

use crate::ElementType;
use crate::distance::kernel::Geometry;
use crate::distance::metrics::{Power, unit_scale};
use crate::distance::search::embedding::{Reach, typical_size};
use crate::runtime::array::matrix::Matrix;
use crate::runtime::simd::{Real, dispatch};

/// Wider rows get no tree.
pub const MAX_WIDTH: usize = 16;
/// Lower orders get none either.
pub const MIN_ORDER: f64 = 0.25;
/// Higher powers would underflow, so the largest difference stands in for them.
const MAX_ORDER: f64 = 8.0;
/// A point that lies more boxes away is set aside, since refinement rounds its differences coarsely.
const MAX_TURNS: f64 = (1 << 20) as f64;

#[derive(Clone, Copy)]
pub enum Measure {
    Squares,
    Sizes,
    Largest,
    Powers(Power),
}

pub struct Space {
    pub width: usize,
    pub measure: Measure,
    /// Whether it is open, unweighted and Euclidean.
    pub is_plain: bool,
    /// For each axis: the factor on its differences, at most 1, and its scaled period.
    pub scales: [f64; MAX_WIDTH],
    pub sides: [f64; MAX_WIDTH],
    /// What the rows were embedded in.
    pub element: ElementType,
    p: f64,
    unit: f64,
    /// What makes a scaled norm of a true one.
    factor: f64,
    /// The `p`-norm is at most this many times the one that is summed.
    ratio: f64,
    /// What wrapping and underflow may add to a length.
    slack: f64,
    /// The relative error of a sum, with room to spare; its absolute one; and the largest length that is trusted.
    margin: f64,
    floor: f64,
    pub ceiling: f64,
    max_coordinate: f64,
}

impl Space {
    /// For a tree of `U`s. `sample` has finite embedded rows.
    pub fn new<U: Real>(geometry: &Geometry, sample: &[f64], (element, width): (ElementType, usize)) -> Self {
        let (p, own_scales, own_sides) =
            geometry.norm().map_or((2.0, &[][..], &[][..]), |norm| (norm.p, &norm.scales, &norm.sides));
        let size = |row: &[f64]| row.iter().fold(0.0, |most, value| value.abs().max(most));
        let unit = unit_scale(typical_size(sample.chunks_exact(width).map(size)));
        let heaviest =
            own_scales.iter().copied().filter(|&scale| scale > 0.0).reduce(f64::max).unwrap_or(1.0);
        let scales = std::array::from_fn(|axis| own_scales.get(axis).map_or(1.0, |scale| scale / heaviest));
        let sides = std::array::from_fn(|axis| own_sides.get(axis).map_or(f64::INFINITY, |side| side * unit));
        let (measure, ratio) = match p {
            1.0 => (Measure::Sizes, 1.0),
            2.0 => (Measure::Squares, 1.0),
            ..=MAX_ORDER => (Measure::Powers(Power::new(p)), 1.0),
            _ => (Measure::Largest, (width as f64).powf(p.recip())),
        };
        let (tiniest, epsilon) = (U::min_positive_value().wide(), U::epsilon().wide());
        let (margin, ceiling) = if U::IS_F32 { (1e-4, 2f64.powi(62)) } else { (1e-11, 2f64.powi(500)) };
        let is_plain = p == 2.0 && own_scales.is_empty() && own_sides.is_empty();
        let (factor, floor, max_coordinate) = (unit / heaviest, 64.0 * tiniest, U::max_value().wide() / 4.0);
        let mut space = Self {
            width,
            measure,
            is_plain,
            scales,
            sides,
            element,
            p,
            unit,
            factor,
            ratio,
            slack: 0.0,
            margin,
            floor,
            ceiling,
            max_coordinate,
        };
        for axis in 0..width {
            let side = own_sides.get(axis).filter(|side| side.is_finite()).map_or(0.0, |side| side * unit);
            space.slack += space.as_length(tiniest + side * (2.0 * epsilon + 4.0 * MAX_TURNS * f64::EPSILON));
        }
        space
    }

    /// The length of a difference along one axis.
    #[inline(always)]
    pub fn as_length(&self, diff: f64) -> f64 {
        if self.p < 1.0 { diff.powf(self.p) } else { diff }
    }

    /// Writes embedded rows by column, `stride` apart. A row that no tree can hold starts with NaN.
    pub fn place(&self, rows: Matrix, out: &mut [f64], stride: usize) {
        rows.transposed().copy_to(out, stride);
        let (first, rest) = out.split_at_mut(stride);
        let first = &mut first[..rows.rows()];
        dispatch!({
            self.place_column(0, first);
            for (axis, column) in (1..self.width).zip(rest.chunks_mut(stride)) {
                self.place_column(axis, &mut column[..first.len()]);
                first.iter_mut().zip(&*column).for_each(|(first, value)| *first += value * 0.0);
            }
        });
    }

    #[inline(always)]
    fn place_column(&self, axis: usize, column: &mut [f64]) {
        let (side, most) = (self.sides[axis], self.max_coordinate);
        if side == f64::INFINITY && self.slack.is_finite() {
            return column.iter_mut().for_each(|value| *value = (*value * self.unit).clamp(-most, most));
        }
        let farthest = if (self.floor..self.ceiling).contains(&side) { side * MAX_TURNS } else { 0.0 };
        for value in column {
            let scaled = *value * self.unit;
            let wrapped = (scaled - (scaled / side).floor() * side).max(0.0).min(side);
            *value = if scaled.abs() < farthest { wrapped } else { f64::NAN };
        }
    }

    /// No pair with a higher sum is as short as `reach`, a true norm. The query may be off by `slack`.
    #[inline(always)]
    pub fn limit_of_reach(&self, reach: f64, slack: f64) -> f64 {
        self.limit_of_length(self.as_length(reach * self.factor), slack)
    }

    /// The same for a length in the tree's units.
    #[inline(always)]
    pub fn limit_of_length(&self, length: f64, slack: f64) -> f64 {
        let length = length + self.slack + slack;
        let sum = match self.measure {
            _ if length.is_nan() || length > self.as_length(self.ceiling) => f64::INFINITY,
            Measure::Squares => length * length,
            Measure::Powers(_) if self.p > 1.0 => length.powf(self.p),
            _ => length,
        };
        sum * (1.0 + self.margin) + self.floor
    }

    /// No pair with a higher sum has a distance as good as a pair with this one may have.
    #[inline(always)]
    pub fn limit_of_sum(&self, sum: f64, reach: &Reach, slack: f64) -> f64 {
        let sum = sum * (1.0 + self.margin) + self.floor;
        let length = match self.measure {
            Measure::Squares => sum.sqrt(),
            Measure::Powers(_) if self.p > 1.0 => sum.powf(self.p.recip()),
            _ => sum,
        };
        let length = (length + self.slack + slack) * self.ratio;
        let is_ordinary = length < self.as_length(reach.ceiling * self.factor);
        let floor = self.as_length(reach.floor * self.factor);
        if is_ordinary { self.limit_of_length(length * reach.growth + floor, slack) } else { f64::INFINITY }
    }
}
