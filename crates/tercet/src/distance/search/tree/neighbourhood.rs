//! Queries for a radius that lie close together share one walk down the tree.
//!
//! By the triangle inequality, a ball about their centre holds every row that any of them wants. Those rows become
//! offsets from the centre, in units of the ball's radius, which `f32` holds well enough whatever the tree's type.

use super::build::Tree;
use super::space::{MAX_WIDTH, Measure, Space};
use crate::distance::operands::Entry;
use crate::runtime::array::buffer::{self, Scratch};
use crate::runtime::exec::watch::{checkpoint, sort};
use crate::runtime::simd::{Bundle, Lanes, Real, Vector, set_bits};

/// How many queries share a ball.
const QUERIES: std::ops::RangeInclusive<usize> = 4..=64;
/// A ball has at most this many times the volume that one query wants.
const MAX_GROWTH: f64 = 16.0;
/// Far more than `f32` can lose of a length of at most 1.
const ROUNDING: f64 = 1e-5;
/// Rows are tested this many at a time.
const WORD: usize = 64;

/// What all the queries have in common.
pub struct Sharing<'a> {
    space: &'a Space,
    /// The queries' coordinates, by column.
    placed: &'a [f64],
    len: usize,
    /// No wanted pair is longer.
    radius: f64,
    /// How far a query may be from the centre.
    spread: f64,
}

pub struct Ball {
    pub centre: [f64; MAX_WIDTH],
    pub radius: f64,
    /// The slot after its last query.
    pub end: usize,
}

impl<'a> Sharing<'a> {
    /// For queries that want the rows whose sums are within `limit`.
    pub fn new(space: &'a Space, placed: &'a [f64], limit: f64) -> Option<Self> {
        let len = placed.len() / space.width;
        if len < *QUERIES.start() || !matches!(space.measure, Measure::Squares) {
            return None;
        }
        // The margins once more cover the subtraction of the centre.
        let radius = space.limit_of_length(limit.sqrt(), 0.0).sqrt();
        let spread = radius * (MAX_GROWTH.powf(1.0 / space.width as f64) - 1.0);
        // The image of a row that is nearest to the centre must be the one that is nearest to each query.
        let is_roomy = |(side, scale): (&f64, f64)| side.is_infinite() || radius < 0.2 * side * scale;
        let periods = || space.sides.iter().zip(space.scales).take(space.width);
        let narrowest = periods().map(|(side, scale)| side * scale).fold(f64::INFINITY, f64::min);
        let spread = spread.min(0.49 * narrowest - radius);
        (radius + spread < space.ceiling && periods().all(is_roomy)).then_some(Self {
            space,
            placed,
            len,
            radius,
            spread,
        })
    }

    fn query(&self, slot: usize) -> impl Iterator<Item = f64> {
        self.placed[slot..].iter().step_by(self.len).copied()
    }

    /// A ball for as many queries from `first` on as lie close enough, unless they are too few. `U` holds its centre.
    pub fn ball<U: Real>(&self, first: usize) -> Option<Ball> {
        let Space { width, scales, ceiling, .. } = self.space;
        let (mut ends, mut end) = ([[f64::INFINITY, f64::NEG_INFINITY]; MAX_WIDTH], first);
        while end < self.len.min(first + QUERIES.end()) {
            let (mut diagonal, mut is_bounded) = (0.0, true);
            for (([low, high], own), scale) in ends.iter().zip(self.query(end)).zip(scales) {
                diagonal += ((high.max(own) - low.min(own)) * scale).powi(2);
                is_bounded &= own.abs() < *ceiling;
            }
            if !is_bounded || diagonal > 4.0 * self.spread * self.spread {
                break;
            }
            ends.iter_mut()
                .zip(self.query(end))
                .for_each(|(ends, own)| *ends = [ends[0].min(own), ends[1].max(own)]);
            end += 1;
        }
        if end - first < *QUERIES.start() {
            return None;
        }
        let mut centre = [0.0; MAX_WIDTH];
        centre[..*width]
            .iter_mut()
            .zip(ends)
            .for_each(|(own, [low, high])| *own = U::of(0.5 * (low + high)).wide());
        let square = |slot| {
            self.query(slot)
                .zip(centre)
                .zip(scales)
                .map(|((own, centre), scale)| ((own - centre) * scale).powi(2))
                .sum()
        };
        let farthest = (first..end).map(square).fold(0.0, f64::max).sqrt();
        // Rounding may have moved the centre too far.
        (farthest <= 1.01 * self.spread).then_some(Ball { centre, radius: self.radius + farthest, end })
    }
}

/// The rows in a ball, ascending, so that each query's need no sorting.
#[derive(Default)]
pub struct Neighbourhood {
    /// Each one's number in the upper half, and its position in the lower.
    rows: Vec<u64>,
    /// By column, in whole words, padded with infinities.
    offsets: Scratch<f32>,
}

impl Neighbourhood {
    pub fn gather<U: Real>(
        &mut self,
        tree: &Tree<U>,
        ball: &Ball,
        most: usize,
        positions: impl Iterator<Item = usize>,
    ) {
        self.rows.clear();
        buffer::grow(&mut self.rows, most);
        positions
            .for_each(|position| self.rows.push(u64::from(tree.labels[position]) << 32 | position as u64));
        sort(&mut self.rows, u64::cmp);
        let (space, stride) = (&tree.space, self.rows.len().max(1).next_multiple_of(WORD));
        for (axis, offsets) in self.offsets.take(space.width * stride).chunks_exact_mut(stride).enumerate() {
            checkpoint(stride);
            let (column, side, factor) =
                (&tree.columns[axis * tree.stride..], space.sides[axis], space.scales[axis] / ball.radius);
            offsets[self.rows.len()..].fill(f32::INFINITY);
            for (offset, &row) in offsets.iter_mut().zip(&self.rows) {
                let diff = column[row as u32 as usize].wide() - ball.centre[axis];
                let turn = std::hint::select_unpredictable(diff.abs() > 0.5 * side, side.copysign(diff), 0.0);
                *offset = ((diff - turn) * factor) as f32;
            }
        }
    }

    /// Lists the rows that one of the ball's queries may want.
    #[inline(always)]
    pub fn propose<V: Vector<Scalar = f32>>(
        &self,
        (sharing, ball): (&Sharing, &Ball),
        slot: usize,
        own_row: usize,
        candidates: &mut Vec<Entry>,
    ) {
        let (space, stride) = (sharing.space, self.rows.len().max(1).next_multiple_of(WORD));
        let (unit, mut point) = (ball.radius.recip(), [0.0; MAX_WIDTH]);
        for (axis, own) in point[..space.width].iter_mut().enumerate() {
            *own = ((sharing.placed[axis * sharing.len + slot] - ball.centre[axis])
                * (space.scales[axis] * unit)) as f32;
        }
        let limit = Bundle::<V, 4>::of((sharing.radius * unit + ROUNDING).powi(2));
        checkpoint(stride);
        buffer::grow(candidates, self.rows.len());
        let (room, mut len) = (candidates.spare_capacity_mut(), 0);
        for (word, rows) in self.rows.chunks(WORD).enumerate() {
            let mut passed = 0;
            for first in (0..WORD).step_by(4 * V::LANES) {
                let mut sums = Bundle::<V, 4>::zero();
                for (axis, &own) in point[..space.width].iter().enumerate() {
                    let diff = Bundle::load(&self.offsets.get()[axis * stride + word * WORD + first..])
                        - Bundle::splat(own);
                    sums = diff.mul_add(diff, sums);
                }
                for (vector, is_near) in sums.le(limit).0.into_iter().enumerate() {
                    passed |= is_near.bits() << (first + vector * V::LANES);
                }
            }
            for column in set_bits(passed).map(|lane| (rows[lane] >> 32) as usize) {
                room[len].write(Entry { row: slot, column });
                len += usize::from(column != own_row);
            }
        }
        // SAFETY: so many have just been written.
        unsafe { candidates.set_len(candidates.len() + len) };
    }
}
