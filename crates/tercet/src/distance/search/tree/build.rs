//! Builds a tree, on all threads.

use std::sync::Mutex;

use ndarray::{ArrayViewMut2, Axis, s};

use super::space::Space;
use super::split::{Cell, Splitter};
use crate::Result;
use crate::distance::kernel::{AnyKernel, Geometry};
use crate::distance::search::duplicates::Groups;
use crate::distance::search::embedding::{Embedder, SetAside, Unbounded, embedded_shape, sample};
use crate::distance::search::part::Part;
use crate::distance::tuning::LEAF_ROWS;
use crate::runtime::array::buffer;
use crate::runtime::array::buffer::Scratch;
use crate::runtime::exec::threads::{lock, share};
use crate::runtime::exec::watch::checkpoint;
use crate::runtime::simd::{Real, dispatch};

/// The most children of a node.
pub const FANOUT: usize = 16;
/// Cells are split until they are this many times smaller, which uneven splits turn into about fourteen children.
const SHRINKAGE: usize = 9;

/// A leaf's positions, or else a node's number.
#[derive(Clone, Copy, Default)]
pub struct Child {
    pub start: u32,
    /// [`Self::NODE`] for a node.
    pub len: u32,
}

impl Child {
    pub const NODE: u32 = u32::MAX;
}

/// The root comes first.
#[derive(Default)]
pub struct Nodes<U> {
    pub children: Vec<[Child; FANOUT]>,
    /// For each node and axis, where its children's boxes start and end. A missing child's is inside out.
    pub boxes: Vec<[[U; FANOUT]; 2]>,
}

pub struct Tree<U> {
    pub space: Space,
    pub nodes: Nodes<U>,
    /// Each axis in turn, `stride` apart, by position. A whole leaf may be read from any position.
    pub columns: Vec<U>,
    pub stride: usize,
    /// What is at each position: a row of the part, or if there are groups, one of those.
    pub labels: Vec<u32>,
    pub groups: Option<Groups>,
    pub aside: SetAside,
}

pub enum AnyTree {
    Single(Tree<f32>),
    Double(Tree<f64>),
}

/// Evaluates an expression with the tree, whichever its type.
macro_rules! with_tree {
    ($any:expr, |$tree:ident| $body:expr) => {
        match $any {
            AnyTree::Single($tree) => $body,
            AnyTree::Double($tree) => $body,
        }
    };
}
pub(super) use with_tree;

impl AnyTree {
    /// The part has live rows, fewer than 2³¹.
    pub fn new(kernel: &AnyKernel, geometry: &Geometry, part: &Part) -> Result<Self> {
        Ok(match embedded_shape(kernel, part.rows).0.fits_f32() {
            true => Self::Single(Tree::new(kernel, geometry, part)?),
            false => Self::Double(Tree::new(kernel, geometry, part)?),
        })
    }

    pub fn aside(&self) -> &SetAside {
        with_tree!(self, |tree| &tree.aside)
    }

    /// All `len` rows that it was built from, so that neighbours come close together.
    pub fn order(&self, len: usize) -> Result<Vec<usize>> {
        with_tree!(self, |tree| {
            let placed =
                (0..tree.labels.len()).flat_map(|position| tree.rows(position)).map(|&row| row as usize);
            buffer::collect(len, placed.chain(tree.aside.nan.iter().chain(&tree.aside.other).copied()))
        })
    }
}

impl<U: Real> Tree<U> {
    fn new(kernel: &AnyKernel, geometry: &Geometry, part: &Part) -> Result<Self> {
        let mut rows = buffer::collect(part.len, part.live_rows().map(|row| row as u32))?;
        let space =
            Space::new::<U>(geometry, &sample(kernel, part, &rows, 32), embedded_shape(kernel, part.rows));
        // Rows with NaN are set aside, and cost a query nothing.
        let groups = Groups::find(part, |row| (0..row.columns()).all(|column| !row.get(0, column).is_nan()))?;
        if let Some(Groups { members, starts }) = &groups {
            rows.truncate(starts.len() - 1);
            rows.iter_mut().zip(starts).for_each(|(row, &start)| *row = members[start as usize]);
        }

        // Each point's label moves with it, as the bits of a last coordinate.
        let (width, stride) = (space.width, rows.len() + LEAF_ROWS);
        let mut columns = buffer::lazy_zeros::<U>((width + 1) * stride)?;
        let mut all = ArrayViewMut2::from_shape((width + 1, stride), &mut columns).expect("its shape");
        let mut points = all.slice_mut(s![.., ..rows.len()]);
        const GROUP: usize = 512;
        share(
            points.axis_chunks_iter_mut(Axis(1), GROUP).zip(rows.chunks(GROUP)).enumerate(),
            (8 * width * rows.len()) as f64,
            |tasks| {
                let (mut embedder, mut copy, mut placed) =
                    (Embedder::default(), Scratch::default(), Scratch::default());
                for (task, (mut points, rows)) in tasks {
                    let (chosen, placed) = (
                        rows.iter().map(|&row| row as usize).collect::<Vec<_>>(),
                        placed.take(width * GROUP),
                    );
                    space.place(embedder.embed(kernel, part.rows.gather(&chosen, &mut copy)), placed, GROUP);
                    for (axis, column) in points.outer_iter_mut().enumerate() {
                        let column = column.into_slice().expect("a column is contiguous").iter_mut();
                        match placed.chunks_exact(GROUP).nth(axis) {
                            Some(placed) => dispatch!(
                                column.zip(placed).for_each(|(value, &placed)| *value = U::of(placed))
                            ),
                            None if groups.is_some() => column
                                .zip(task * GROUP..)
                                .for_each(|(label, group)| *label = U::with_bits(group as u64)),
                            None => {
                                column.zip(rows).for_each(|(label, &row)| *label = U::with_bits(row.into()))
                            }
                        }
                    }
                }
            },
        );

        let (mut splitter, mut nodes) = (Splitter::default(), Nodes::default());
        let len = dispatch!(S => {
            let len = splitter.mark::<U::Vector<S>>(points.row(0).to_slice().expect("contiguous"), U::infinity(), false);
            for column in points.outer_iter_mut().filter(|_| len < rows.len()) {
                splitter.partition::<U::Vector<S>>(column.into_slice().expect("contiguous"));
            }
            len
        });
        drop(splitter);
        if len > 0 {
            nodes = Nodes::root(
                dispatch!(S => Cell::new::<U::Vector<S>>(points.slice_mut(s![.., ..len]), 0)),
                &space,
            );
        }
        let mut labels = rows;
        labels
            .iter_mut()
            .zip(&columns[width * stride..])
            .for_each(|(label, &bits)| *label = bits.bits() as u32);
        columns.truncate(width * stride);
        columns.shrink_to_fit();

        let mut tree = Self { space, nodes, columns, stride, labels, groups, aside: SetAside::default() };
        let (mut embedder, mut aside) = (Embedder::default(), Vec::new());
        for rows in (len..tree.labels.len()).map(|position| tree.rows(position)) {
            checkpoint(64);
            let kind = Unbounded::of(geometry, embedder.embed(kernel, part.rows.row(rows[0] as usize)));
            buffer::grow(&mut aside, rows.len());
            aside.extend(rows.iter().map(|&row| (row as usize, kind)));
        }
        tree.labels.truncate(len);
        Ok(Self { aside: SetAside::new(aside)?, ..tree })
    }

    /// The part's rows at a position, ascending.
    #[inline(always)]
    pub fn rows(&self, position: usize) -> &[u32] {
        let label = &self.labels[position];
        self.groups.as_ref().map_or(std::slice::from_ref(label), |groups| groups.get(*label as usize))
    }
}

impl<U: Real> Nodes<U> {
    /// The root is split in rounds, so that the threads share each one, and then its children.
    fn root(all: Cell<U>, space: &Space) -> Self {
        let (cycles, mut cells) = ((all.len() * space.width) as f64, vec![all]);
        for _ in 0..FANOUT.ilog2() {
            let halves = Mutex::new(Vec::new());
            share(cells.into_iter(), cycles, |cells| {
                let mut splitter = Splitter::default();
                for cell in cells {
                    if cell.len() > LEAF_ROWS {
                        let both = cell.split(&space.scales, &mut splitter);
                        lock(&halves).extend(both);
                    } else {
                        lock(&halves).push(cell);
                    }
                }
            });
            cells = std::mem::take(&mut *lock(&halves));
        }
        cells.sort_unstable_by_key(|cell| std::cmp::Reverse(cell.len()));
        let mut root = Self::default();
        root.push(&cells, space.width);
        let root = Mutex::new(root);
        share(
            cells.into_iter().enumerate().filter(|(_, cell)| cell.len() > LEAF_ROWS),
            20.0 * cycles,
            |cells| {
                let (mut splitter, mut stack) = (Splitter::default(), Vec::new());
                for (place, cell) in cells {
                    let mut nodes = Self::default();
                    nodes.grow(cell, space, &mut splitter, &mut stack);
                    lock(&root).graft(place, nodes);
                }
            },
        );
        let mut root = std::mem::take(&mut *lock(&root));
        root.children.shrink_to_fit();
        root.boxes.shrink_to_fit();
        root
    }

    /// Adds a node whose children are leaves so far, and gives its number.
    fn push(&mut self, cells: &[Cell<U>], width: usize) -> usize {
        let (mut children, first) = ([Child::default(); FANOUT], self.boxes.len());
        buffer::grow(&mut self.children, 1);
        buffer::grow(&mut self.boxes, width);
        self.boxes.resize(first + width, [[U::infinity(); FANOUT], [U::neg_infinity(); FANOUT]]);
        for (place, cell) in cells.iter().enumerate() {
            children[place] = Child { start: cell.start as u32, len: cell.len() as u32 };
            for (axis, [low, high]) in self.boxes[first..].iter_mut().enumerate() {
                (low[place], high[place]) = (cell.low[axis], cell.high[axis]);
            }
        }
        self.children.push(children);
        self.children.len() - 1
    }

    /// Adds a cell's node and all below it. Nodes are full at the bottom, where most of them are.
    fn grow<'a>(
        &mut self,
        cell: Cell<'a, U>,
        space: &Space,
        splitter: &mut Splitter<U>,
        stack: &mut Vec<Cell<'a, U>>,
    ) -> usize {
        let (first, mut goal) = (stack.len(), LEAF_ROWS);
        while goal * (SHRINKAGE + 1) < cell.len() {
            goal *= SHRINKAGE;
        }
        stack.push(cell);
        while let Some(largest) = (first..stack.len()).max_by_key(|&index| stack[index].len())
            && stack[largest].len() > goal
            && stack.len() < first + FANOUT
        {
            let halves = stack.swap_remove(largest).split(&space.scales, splitter);
            stack.extend(halves);
        }
        let node = self.push(&stack[first..], space.width);
        for place in (0..stack.len() - first).rev() {
            if let Some(cell) = stack.pop().filter(|cell| cell.len() > LEAF_ROWS) {
                let start = self.grow(cell, space, splitter, stack) as u32;
                self.children[node][place] = Child { start, len: Child::NODE };
            }
        }
        node
    }

    /// Makes another tree a child of the root.
    fn graft(&mut self, place: usize, mut other: Self) {
        let start = self.children.len() as u32;
        self.children[0][place] = Child { start, len: Child::NODE };
        other
            .children
            .as_flattened_mut()
            .iter_mut()
            .filter(|child| child.len == Child::NODE)
            .for_each(|child| child.start += start);
        buffer::grow(&mut self.children, other.children.len());
        buffer::grow(&mut self.boxes, other.boxes.len());
        self.children.extend(other.children);
        self.boxes.extend(other.boxes);
    }
}
