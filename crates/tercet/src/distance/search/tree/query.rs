//! Takes each query down a tree, nearest box first, and proposes the rows whose sums are within its limit.

use super::build::{AnyTree, Child, FANOUT, Tree, with_tree};
use super::space::{MAX_WIDTH, Measure, Space};
use crate::distance::operands::Entry;
use crate::distance::search::collector::Collector;
use crate::distance::search::embedding::{Embedder, Reach, Unbounded};
use crate::distance::search::part::Part;
use crate::distance::search::part::Queries;
use crate::distance::search::refine::Refine;
use crate::distance::search::request::Context;
use crate::distance::search::smallest;
use crate::distance::tuning::{LEAF_ROWS, MAX_CANDIDATES};
use crate::runtime::array::bits::Live;
use crate::runtime::array::buffer;
use crate::runtime::array::buffer::Scratch;
use crate::runtime::exec::watch::checkpoint;
use crate::runtime::simd::{Lanes, MAX_LANES, Real, Vector, dispatch, set_bits};

const _: () = assert!(LEAF_ROWS <= 64 && LEAF_ROWS.is_multiple_of(MAX_LANES));

/// One thread's memory for that.
#[derive(Default)]
pub struct Walker {
    single: Walk<f32>,
    double: Walk<f64>,
    embedder: Embedder,
    placed: Scratch<f64>,
    candidates: Vec<Entry>,
}

#[derive(Default)]
struct Walk<U> {
    /// The nodes on the way down, each with its children's least sums. A visited child's is infinite.
    path: Vec<([U; FANOUT], usize)>,
    /// The least sums so far, in whole vectors.
    best: Scratch<U>,
    /// Rows that were within the limit when they were met, and their sums.
    found: Vec<(U, u32)>,
}

/// One block's share of a search.
struct Job<'a> {
    queries: &'a Queries<'a>,
    part: &'a Part<'a>,
    reach: Reach,
    /// The queries' coordinates, by column.
    placed: &'a [f64],
    refiner: &'a mut dyn Refine,
    collector: &'a mut Collector,
    candidates: &'a mut Vec<Entry>,
    /// The slots that the tree can't serve.
    unbounded: &'a mut Vec<usize>,
}

impl Walker {
    /// Gives the queries that it can't bound.
    pub fn search(
        &mut self,
        tree: &AnyTree,
        context: &Context,
        queries: &Queries,
        part: &Part,
        refiner: &mut dyn Refine,
        collector: &mut Collector,
    ) -> Vec<(usize, Unbounded)> {
        let (space, geometry) =
            (with_tree!(tree, |tree| &tree.space), context.kernel.geometry().expect("a tree has one"));
        let (embedded, len) = (self.embedder.embed(context.kernel, queries.rows), queries.rows.rows());
        let (placed, mut unbounded) = (self.placed.take(space.width * len), Vec::new());
        space.place(embedded, placed, len);
        let (reach, candidates) =
            (Reach::new(geometry, context.request.result, space.element), &mut self.candidates);
        let job =
            Job { queries, part, reach, placed, refiner, collector, candidates, unbounded: &mut unbounded };
        match tree {
            AnyTree::Single(tree) => self.single.run(tree, job),
            AnyTree::Double(tree) => self.double.run(tree, job),
        }
        unbounded.into_iter().map(|slot| (slot, Unbounded::of(geometry, embedded.row(slot)))).collect()
    }
}

/// A query, and what it still wants.
struct Query<'a, U> {
    point: [U; MAX_WIDTH],
    scales: [U; MAX_WIDTH],
    sides: [U; MAX_WIDTH],
    /// How far rounding has moved the point.
    slack: f64,
    limit: U,
    rank: usize,
    own_row: usize,
    live: Live<'a>,
}

impl<U: Real> Walk<U> {
    fn run(&mut self, tree: &Tree<U>, job: Job) {
        let (space, len, rank) = (&tree.space, job.queries.rows.rows(), job.collector.request.rank());
        let (point, scales, sides) = ([U::zero(); _], space.scales.map(U::of), space.sides.map(U::of));
        let mut query = Query {
            point,
            scales,
            sides,
            slack: 0.0,
            limit: U::zero(),
            rank,
            own_row: 0,
            live: job.part.live,
        };
        job.candidates.clear();
        for slot in 0..len {
            let mut is_bounded = true;
            query.slack = 0.0;
            for (axis, own) in query.point[..space.width].iter_mut().enumerate() {
                let exact = job.placed[axis * len + slot];
                *own = U::of(exact);
                query.slack += space.as_length((exact - own.wide()).abs());
                is_bounded &= exact.abs() < space.ceiling;
            }
            if !is_bounded {
                job.unbounded.push(slot);
            } else if !tree.labels.is_empty() {
                query.own_row = job.queries.own_row(slot, job.part);
                query.limit =
                    U::of(space.limit_of_reach(job.reach.of(job.collector.worst(slot)), query.slack));
                self.found.clear();
                if space.is_plain {
                    dispatch!(S => self.descend::<U::Vector<S>, true>(tree, &mut query, &job.reach));
                } else {
                    dispatch!(S => self.descend::<U::Vector<S>, false>(tree, &mut query, &job.reach));
                }
                checkpoint(64 * self.found.len());
                let mut kept = job.candidates.len();
                buffer::grow(job.candidates, self.found.len());
                job.candidates.resize(kept + self.found.len(), Entry { row: slot, column: 0 });
                for &(sum, row) in &self.found {
                    job.candidates[kept].column = row as usize;
                    kept += usize::from(sum <= query.limit);
                }
                job.candidates.truncate(kept);
            }
            if job.candidates.len() >= MAX_CANDIDATES || slot + 1 == len {
                job.refiner.refine(job.queries.rows, job.part, job.candidates, job.collector);
                job.candidates.clear();
            }
        }
    }

    #[inline(always)]
    fn descend<V: Vector<Scalar = U>, const IS_PLAIN: bool>(
        &mut self,
        tree: &Tree<U>,
        query: &mut Query<U>,
        reach: &Reach,
    ) {
        self.best.take(query.rank.next_multiple_of(V::LANES)).fill(U::infinity());
        self.path.clear();
        self.path.push((query.box_sums::<V, IS_PLAIN>(tree, 0), 0));
        while let Some((sums, node)) = self.path.last_mut() {
            let (limit, mut open, mut least) =
                (V::splat(query.limit).min(V::splat(U::max_value())), 0, V::load(sums));
            for first in (0..FANOUT).step_by(V::LANES) {
                open |= V::load(&sums[first..]).le(limit).bits() << first;
                least = least.min(V::load(&sums[first..]));
            }
            if open == 0 {
                self.path.pop();
                continue;
            }
            if query.rank > 0 {
                let least = V::splat(least.fold(Lanes::min));
                open = 0;
                for first in (0..FANOUT).step_by(V::LANES) {
                    open |= V::load(&sums[first..]).eq(least).bits() << first;
                }
            }
            let place = open.trailing_zeros() as usize % FANOUT;
            sums[place] = U::infinity();
            let Child { start, len } = tree.nodes.children[*node][place];
            if len == Child::NODE {
                self.path.push((query.box_sums::<V, IS_PLAIN>(tree, start as usize), start as usize));
            } else {
                self.leaf::<V, IS_PLAIN>(tree, start as usize, len as usize, query, reach);
            }
        }
    }

    #[inline(always)]
    fn leaf<V: Vector<Scalar = U>, const IS_PLAIN: bool>(
        &mut self,
        tree: &Tree<U>,
        start: usize,
        len: usize,
        query: &mut Query<U>,
        reach: &Reach,
    ) {
        let (space, mut sums, mut passed) = (&tree.space, [U::zero(); LEAF_ROWS], 0);
        for first in (0..len).step_by(V::LANES) {
            let mut sum = V::zero();
            for axis in 0..space.width.min(MAX_WIDTH) {
                let diff = V::load(&tree.columns[axis * tree.stride + start + first..])
                    - V::splat(query.point[axis]);
                sum = query.add::<V, IS_PLAIN>(space, axis, sum, diff.abs(), diff.abs());
            }
            sum.store(&mut sums[first..]);
            passed |= sum.le(V::splat(query.limit)).bits() << first;
        }
        passed &= ((1u128 << len) - 1) as u64;
        if passed == 0 {
            return;
        }
        let best = &mut self.best.get_mut()[..query.rank.next_multiple_of(V::LANES)];
        let (before, most) = (self.found.len(), if query.rank > 0 { query.rank } else { usize::MAX });
        let is_wanted = |row: u32| row as usize != query.own_row && query.live.contains(row as usize);
        if tree.groups.is_none() {
            buffer::grow(&mut self.found, len);
            for lane in set_bits(passed) {
                let row = tree.labels[start + lane];
                if is_wanted(row) {
                    self.found.push((sums[lane], row));
                }
            }
            smallest::insert::<V>(best, self.found[before..].iter().map(|&(sum, _)| sum));
        } else {
            // Equal rows tie, so only a group's first few can be among the best.
            while let Some(lane) = set_bits(passed).reduce(|a, b| if sums[b] < sums[a] { b } else { a })
                && sums[lane] <= query.limit
            {
                passed &= !(1 << lane);
                let (before, rows) = (self.found.len(), tree.rows(start + lane));
                buffer::grow(&mut self.found, rows.len().min(most));
                self.found.extend(
                    rows.iter().filter(|&&row| is_wanted(row)).take(most).map(|&row| (sums[lane], row)),
                );
                smallest::insert::<V>(best, self.found[before..].iter().map(|&(sum, _)| sum));
                if query.rank > 0 {
                    query.limit = query.limit.min(U::of(space.limit_of_sum(
                        best[query.rank - 1].wide(),
                        reach,
                        query.slack,
                    )));
                }
            }
        }
        if query.rank > 0 {
            query.limit =
                query.limit.min(U::of(space.limit_of_sum(best[query.rank - 1].wide(), reach, query.slack)));
        }
    }
}

impl<U: Real> Query<'_, U> {
    /// The least sum in each of a node's boxes. None is infinite.
    #[inline(always)]
    fn box_sums<V: Vector<Scalar = U>, const IS_PLAIN: bool>(
        &self,
        tree: &Tree<U>,
        node: usize,
    ) -> [U; FANOUT] {
        let (width, mut sums) = (tree.space.width.min(MAX_WIDTH), [U::zero(); FANOUT]);
        for first in (0..FANOUT).step_by(V::LANES) {
            let mut sum = V::zero();
            for (axis, [low, high]) in tree.nodes.boxes[node * width..][..width].iter().enumerate() {
                let own = V::splat(self.point[axis]);
                let (below, above) = (V::load(&low[first..]) - own, own - V::load(&high[first..]));
                sum = self.add::<V, IS_PLAIN>(
                    &tree.space,
                    axis,
                    sum,
                    below.max(above).max(V::zero()),
                    V::zero() - below.min(above),
                );
            }
            sum.min(V::splat(U::max_value())).store(&mut sums[first..]);
        }
        sums
    }

    /// Adds the least term of differences whose sizes are from `least` to `most`, before they are wrapped.
    #[inline(always)]
    fn add<V: Vector<Scalar = U>, const IS_PLAIN: bool>(
        &self,
        space: &Space,
        axis: usize,
        sum: V,
        least: V,
        most: V,
    ) -> V {
        if IS_PLAIN {
            return least.mul_add(least, sum);
        }
        let size = least.min(V::splat(self.sides[axis]) - most).min(V::splat(U::max_value()))
            * V::splat(self.scales[axis]);
        match space.measure {
            Measure::Squares => size.mul_add(size, sum),
            Measure::Sizes => sum + size,
            Measure::Largest => sum.max(size),
            Measure::Powers(power) => power.add_power(sum, size),
        }
    }
}
