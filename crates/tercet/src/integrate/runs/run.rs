//! The panels that each result covers, and where edges cut them.

use std::ops::Range;

use crate::ElementType;
use crate::integrate::curve::{Part, WHOLE};
use crate::integrate::steps::{Grid, OVERFLOW_SCALE};
use crate::runtime::array::matrix::Matrix;

#[derive(Debug, Clone, Copy, Default)]
pub struct Run {
    /// The first and last samples of the panels that it has some of.
    pub start: usize,
    pub end: usize,
    /// Whether it lacks a part of its first panel, and of its last.
    pub is_cut: [bool; 2],
    /// Its place along the result's axis.
    pub slot: usize,
}

impl Run {
    #[inline(always)]
    pub fn whole_panels(&self) -> Range<usize> {
        self.start + usize::from(self.is_cut[0])..self.end - usize::from(self.is_cut[1])
    }
}

/// Neither the starts nor the ends ever fall.
#[derive(Clone, Copy)]
pub struct Runs<'a> {
    pub all: &'a [Run],
    /// If they are bins.
    pub edges: Option<Matrix<'a>>,
}

impl Runs<'_> {
    /// The panels from the first run to the last.
    pub fn panels(&self) -> Range<usize> {
        self.all.first().map_or(0, |run| run.start)..self.all.last().map_or(0, |run| run.end)
    }

    /// The runs that have some of these panels, and the empty ones among them.
    pub fn meeting(&self, panels: Range<usize>) -> Range<usize> {
        let first = self.all.partition_point(|run| run.end <= panels.start);
        first..first + self.all[first..].partition_point(|run| run.start < panels.end)
    }

    /// What a run has of the panel or bridge between two samples of one line, if anything.
    #[inline]
    pub fn part(&self, number: usize, grid: Grid, start: usize, end: usize) -> Option<Part> {
        let (run, at_scale) = (self.all[number], |scale| Grid { scale, ..grid });
        let (mut scale, mut whole) = (1.0, grid.between(start, end));
        if whole.is_infinite() {
            (scale, whole) = (OVERFLOW_SCALE, at_scale(OVERFLOW_SCALE).between(start, end));
        }
        let inside = run.whole_panels();
        if inside.start <= start && end <= inside.end {
            return (whole != 0.0 || self.edges.is_none()).then_some(Part {
                width: whole,
                scale,
                shares: WHOLE,
            });
        }
        // No bridge leaves its group.
        let edges = self.edges?;
        let (left, right) = (Position::of(grid.x, start), Position::of(grid.x, end));
        let (low, high) = (Position::of(edges, number), Position::of(edges, number + 1));
        let (low, high) = (if low > left { low } else { left }, if high < right { high } else { right });
        let (all, own) = (left.to(right, scale), low.to(high, scale));
        let shares = [left.to(low, scale) / all, own / all, high.to(right, scale) / all];
        (low < high).then_some(Part { width: at_scale(scale).in_units(own), scale, shares })
    }
}

/// A value of x or an edge, exactly, whatever their types: the nearest float, and what that lacks.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub struct Position(pub f64, f64);

impl Position {
    #[inline(always)]
    pub fn of(line: Matrix, index: usize) -> Self {
        let bits = || line.as_bits().get(0, index).to_bits();
        let (high, low) = match line.element() {
            ElementType::I64 => ((bits().cast_signed() >> 32) as f64, bits() as u32),
            ElementType::U64 => (f64::from((bits() >> 32) as u32), bits() as u32),
            _ => return Self(line.get(0, index), 0.0),
        };
        let (high, low) = (high * (1u64 << 32) as f64, f64::from(low));
        Self(high + low, low - ((high + low) - high))
    }

    #[inline(always)]
    fn to(self, other: Self, scale: f64) -> f64 {
        (other.0 * scale - self.0 * scale) + (other.1 - self.1) * scale
    }
}
