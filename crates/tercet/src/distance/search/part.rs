//! The rows on the two sides of a search.

use std::ops::Range;

use crate::runtime::array::bits::Live;
use crate::runtime::array::buffer::Scratch;
use crate::runtime::array::matrix::Matrix;

/// Some of the rows that are searched. A search's parts come by ascending number.
#[derive(Clone, Copy)]
pub struct Part<'a> {
    pub rows: Matrix<'a>,
    pub live: Live<'a>,
    /// How many are live.
    pub len: usize,
    pub numbers: Numbers<'a>,
}

impl<'a> Part<'a> {
    pub fn new(rows: Matrix<'a>, live: Live<'a>) -> Self {
        Self { rows, live, len: live.count(rows.rows()), numbers: Numbers { first: 0, offsets: &[] } }
    }

    pub fn with_live(self, live: Live<'a>) -> Self {
        Self { numbers: self.numbers, ..Self::new(self.rows, live) }
    }

    /// Some of the rows, which start at a multiple of 64.
    pub fn slice(self, rows: Range<usize>) -> Self {
        let numbers = match self.numbers {
            Numbers { first, offsets: [] } => Numbers { first: first + rows.start, offsets: &[] },
            Numbers { first, offsets } => Numbers { first, offsets: &offsets[rows.clone()] },
        };
        Self { numbers, ..Self::new(self.rows.slice_rows(rows.clone()), self.live.slice(rows)) }
    }

    pub fn live_rows(&self) -> impl Iterator<Item = usize> + Clone + use<'a> {
        self.live.among(0..self.rows.rows())
    }
}

/// The index that a result gives for each row of a part.
#[derive(Clone, Copy)]
pub struct Numbers<'a> {
    pub first: usize,
    /// Ascending, or none if they count up from zero.
    pub offsets: &'a [u32],
}

impl Numbers<'_> {
    #[inline]
    pub fn get(&self, row: usize) -> usize {
        self.first + self.offsets.get(row).map_or(row, |&offset| offset as usize)
    }
}

/// Some rows, by their place.
#[derive(Clone)]
pub enum Selection<'a> {
    Range(Range<usize>),
    List(&'a [usize]),
}

impl Selection<'_> {
    #[inline]
    pub fn len(&self) -> usize {
        match self {
            Self::Range(rows) => rows.len(),
            Self::List(rows) => rows.len(),
        }
    }

    #[inline]
    pub fn get(&self, index: usize) -> usize {
        match self {
            Self::Range(rows) => rows.start + index,
            Self::List(rows) => rows[index],
        }
    }

    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = usize> + Clone {
        (0..self.len()).map(|index| self.get(index))
    }

    pub fn slice(&self, part: Range<usize>) -> Self {
        match self {
            Self::Range(rows) => Self::Range(rows.start + part.start..rows.start + part.end),
            Self::List(rows) => Self::List(&rows[part]),
        }
    }

    /// Where an ascending selection has `row`, or else something past its end.
    #[inline]
    pub fn position(&self, row: usize) -> usize {
        match self {
            Self::Range(rows) => row.wrapping_sub(rows.start),
            Self::List(rows) => rows.binary_search(&row).unwrap_or(usize::MAX),
        }
    }

    #[inline]
    pub fn of<'s>(&self, all: Matrix<'s>, scratch: &'s mut Scratch<u64>) -> Matrix<'s> {
        match self {
            Self::Range(rows) => all.slice_rows(rows.clone()),
            Self::List(rows) => all.gather(rows, scratch),
        }
    }
}

/// A block of queries. Filters and collectors know each by its place here, its slot.
pub struct Queries<'a> {
    pub rows: Matrix<'a>,
    /// Their rows in x, if x is searched itself and each must leave its own out.
    pub own: Option<Selection<'a>>,
}

impl Queries<'_> {
    /// The row of `part` that a query must leave out, or else something past its end.
    #[inline]
    pub fn own_row(&self, slot: usize, part: &Part) -> usize {
        self.own.as_ref().map_or(usize::MAX, |own| own.get(slot).wrapping_sub(part.numbers.first))
    }
}
