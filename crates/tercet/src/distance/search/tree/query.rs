//! Takes each query down a tree, nearest box first, and proposes the rows whose sums are within its limit.

use super::build::{AnyTree, Child, FANOUT, Tree, with_tree};
use super::neighbourhood::{Ball, Neighbourhood, Sharing};
use super::space::{MAX_WIDTH, Measure, Space};
use crate::distance::operands::Entry;
use crate::distance::search::collector::Collector;
use crate::distance::search::embedding::{Embedder, Reach, Unbounded};
use crate::distance::search::part::{Part, Queries};
use crate::distance::search::refine::Refine;
use crate::distance::search::request::Context;
use crate::distance::search::sorting;
use crate::distance::search::sorting::{MAX_RANKED, rank_each};
use crate::distance::tuning::{LEAF_ROWS, MAX_CANDIDATES};
use crate::runtime::array::bits::Live;
use crate::runtime::array::buffer;
use crate::runtime::array::buffer::Scratch;
use crate::runtime::exec::watch::checkpoint;
use crate::runtime::simd::{Lanes, MAX_LANES, Real, Simd, Vector, dispatch, prefetch, set_bits};

const _: () = assert!(LEAF_ROWS < 64 && LEAF_ROWS.is_multiple_of(MAX_LANES));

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
    path: Vec<Frame<U>>,
    /// The least sums so far, in whole vectors.
    best: Scratch<U>,
    /// The leaves that had rows within the limit when they were met.
    leaves: Vec<Leaf<U>>,
    /// Those rows that are within it at the end, and their sums.
    found: Vec<(U, u32)>,
    neighbourhood: Neighbourhood,
}

/// A node on the way down.
struct Frame<U> {
    /// Its children's least sums, each with the child's place in its lowest bits, which the margin covers.
    keys: [U; FANOUT],
    /// The key of the last child that was visited, and the children that haven't been.
    last: U,
    open: u64,
    node: usize,
}

struct Leaf<U> {
    sums: [U; LEAF_ROWS],
    start: usize,
    passed: u64,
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
        // Most queries start from the same limit.
        let mut known = (f64::NAN, 0, U::zero());
        let is_radius = job.collector.request.count == 0 && tree.groups.is_none() && !tree.labels.is_empty();
        let limit = is_radius.then(|| space.limit_of_reach(job.reach.of(job.collector.worst(0)), 0.0));
        let (sharing, mut ball) =
            (limit.and_then(|limit| Sharing::new(space, job.placed, limit)), None::<Ball>);
        job.candidates.clear();
        for slot in 0..len {
            query.own_row = job.queries.own_row(slot, job.part);
            if let Some(sharing) =
                sharing.as_ref().filter(|_| ball.as_ref().is_none_or(|ball| ball.end == slot))
            {
                ball =
                    sharing.ball::<U>(slot).inspect(|ball| self.gather(tree, ball, &mut query, &job.reach));
            }
            if let Some(shared) = sharing.as_ref().zip(ball.as_ref()) {
                dispatch!(S => self.neighbourhood.propose::<<S as Simd>::F32>(shared, slot, query.own_row, job.candidates));
            } else if !query.place(space, job.placed[slot..].iter().step_by(len)) {
                job.unbounded.push(slot);
            } else if !tree.labels.is_empty() {
                let worst = job.collector.worst(slot);
                if query.slack != known.0 || worst.to_bits() != known.1 {
                    known = (
                        query.slack,
                        worst.to_bits(),
                        U::of(space.limit_of_reach(job.reach.of(worst), query.slack)),
                    );
                }
                query.limit = known.2;
                self.walk(tree, &mut query, &job.reach);
                dispatch!(S => self.propose::<S>(tree, &query, slot, job.candidates));
            }
            if job.candidates.len() >= MAX_CANDIDATES || slot + 1 == len {
                job.refiner.refine(job.queries.rows, job.part, job.candidates, job.collector);
                job.candidates.clear();
            }
        }
    }

    /// Makes the live rows in a ball the neighbourhood.
    fn gather(&mut self, tree: &Tree<U>, ball: &Ball, query: &mut Query<U>, reach: &Reach) {
        (query.point, query.limit) =
            (ball.centre.map(U::of), U::of(tree.space.limit_of_length(ball.radius, 0.0)));
        self.walk(tree, query, reach);
        let positions =
            self.leaves.iter().flat_map(|leaf| set_bits(leaf.passed).map(|lane| leaf.start + lane));
        let live = positions.filter(|&position| query.live.contains(tree.labels[position] as usize));
        self.neighbourhood.gather(tree, ball, self.leaves.len() * LEAF_ROWS, live);
    }

    fn walk(&mut self, tree: &Tree<U>, query: &mut Query<U>, reach: &Reach) {
        if tree.space.is_plain {
            dispatch!(S => self.descend::<U::Vector<S>, true>(tree, query, reach));
        } else {
            dispatch!(S => self.descend::<U::Vector<S>, false>(tree, query, reach));
        }
    }

    #[inline(always)]
    fn descend<V: Vector<Scalar = U>, const IS_PLAIN: bool>(
        &mut self,
        tree: &Tree<U>,
        query: &mut Query<U>,
        reach: &Reach,
    ) {
        self.best.take(query.rank.next_multiple_of(V::LANES)).chunks_exact_mut(V::LANES).for_each(
            #[inline(always)]
            |best| V::of(f64::INFINITY).store(best),
        );
        self.leaves.clear();
        let mut frame = query.enter::<V, IS_PLAIN>(tree, 0);
        loop {
            frame.open &= within::<V>(&frame.keys, query.limit);
            if frame.open == 0 {
                let Some(parent) = self.path.pop() else { return };
                frame = parent;
                continue;
            }
            let mut place = frame.open.trailing_zeros() as usize;
            // On the way down, the query usually lies in a box, whose key is then just its place.
            if let inside @ 1.. = frame.open & within::<V>(&frame.keys, U::with_bits(FANOUT as u64 - 1)) {
                place = inside.trailing_zeros() as usize;
                frame.last = U::with_bits(place as u64);
            } else if query.rank > 0 {
                let mut least = V::of(f64::INFINITY);
                for keys in frame.keys.chunks_exact(V::LANES) {
                    least = V::splat(frame.last).lt(V::load(keys)).select(least.min(V::load(keys)), least);
                }
                frame.last = least.fold(Lanes::min);
                place = frame.last.bits() as usize;
            }
            frame.open &= !(1 << (place % FANOUT));
            let Child { start, len } = tree.nodes.children[frame.node][place % FANOUT];
            if len == Child::NODE {
                self.path
                    .push(std::mem::replace(&mut frame, query.enter::<V, IS_PLAIN>(tree, start as usize)));
            } else {
                self.leaf::<V, IS_PLAIN>(tree, start as usize, len, query, reach);
            }
        }
    }

    #[inline(always)]
    fn leaf<V: Vector<Scalar = U>, const IS_PLAIN: bool>(
        &mut self,
        tree: &Tree<U>,
        start: usize,
        len: u32,
        query: &mut Query<U>,
        reach: &Reach,
    ) {
        let (space, mut sums) = (&tree.space, [U::zero(); LEAF_ROWS]);
        for (axis, &own) in query.point[..space.width].iter().enumerate() {
            let column = &tree.columns[axis * tree.stride + start..][..LEAF_ROWS];
            for (sums, values) in sums.chunks_exact_mut(V::LANES).zip(column.chunks_exact(V::LANES)) {
                let size = (V::load(values) - V::splat(own)).abs();
                query.add::<V, IS_PLAIN>(space, axis, V::load(sums), size, size).store(sums);
            }
        }
        let mut passed = within::<V>(&sums, query.limit) & ((1 << len) - 1);
        if passed == 0 {
            return;
        }
        prefetch(tree.labels.as_ptr().wrapping_add(start));
        prefetch(tree.labels.as_ptr().wrapping_add(start + len as usize));
        buffer::grow(&mut self.leaves, 1);
        self.leaves.push(Leaf { sums, start, passed });
        if query.rank == 0 {
            return;
        }
        let (best, sums) = (
            &mut self.best.get_mut()[..query.rank.next_multiple_of(V::LANES)],
            &self.leaves[self.leaves.len() - 1].sums,
        );
        if tree.groups.is_some() {
            while let Some(lane) = set_bits(passed).reduce(|a, b| if sums[b] < sums[a] { b } else { a })
                && sums[lane] < best[query.rank - 1]
            {
                passed &= !(1 << lane);
                sorting::insert::<V>(best, query.wanted(tree, start + lane).map(|_| sums[lane]));
            }
        } else {
            if !query.live.is_all() || query.own_row != usize::MAX {
                passed = set_bits(passed)
                    .fold(0, |kept, lane| kept | u64::from(query.wants(tree.labels[start + lane])) << lane);
            }
            if query.rank == 1 {
                // No sum is negative, so their bits have their order.
                best[0] = U::with_bits(
                    set_bits(passed)
                        .fold(best[0].bits(), |least, lane| least.min(sums[lane % LEAF_ROWS].bits())),
                );
            } else {
                sorting::insert::<V>(best, set_bits(passed).map(|lane| sums[lane % LEAF_ROWS]));
            }
        }
        let limit = U::of(space.limit_of_sum(best[query.rank - 1].wide(), reach, query.slack));
        query.limit = if limit < query.limit { limit } else { query.limit };
    }

    /// Lists the rows that are within the final limit, best first if they are few, as a collector likes them.
    #[inline(always)]
    fn propose<S: Simd>(
        &mut self,
        tree: &Tree<U>,
        query: &Query<U>,
        slot: usize,
        candidates: &mut Vec<Entry>,
    ) {
        if query.rank == 0 && tree.groups.is_none() {
            checkpoint(64 * self.leaves.len());
            buffer::grow(candidates, self.leaves.len() * LEAF_ROWS);
            let (room, mut len) = (candidates.spare_capacity_mut(), 0);
            for Leaf { start, passed, .. } in &self.leaves {
                for row in set_bits(*passed).map(|lane| tree.labels[start + lane]) {
                    room[len].write(Entry { row: slot, column: row as usize });
                    len += usize::from(query.wants(row));
                }
            }
            // SAFETY: so many have just been written.
            return unsafe { candidates.set_len(candidates.len() + len) };
        }
        self.found.clear();
        for Leaf { sums, start, passed } in &self.leaves {
            let passed = within::<U::Vector<S>>(sums, query.limit) & passed;
            buffer::grow(&mut self.found, LEAF_ROWS);
            if tree.groups.is_none() {
                let rows = set_bits(passed).map(|lane| (sums[lane % LEAF_ROWS], tree.labels[start + lane]));
                rows.filter(|&(_, row)| query.wants(row)).for_each(|pair| self.found.push(pair));
                continue;
            }
            for (lane, row) in
                set_bits(passed).flat_map(|lane| query.wanted(tree, start + lane).map(move |row| (lane, row)))
            {
                buffer::grow(&mut self.found, 1);
                self.found.push((sums[lane], row));
            }
        }
        checkpoint(64 * (self.leaves.len() + self.found.len()));
        let (first, found) = (candidates.len(), &self.found[..]);
        buffer::grow(candidates, found.len());
        candidates.extend(found.iter().map(|&(_, row)| Entry { row: slot, column: row as usize }));
        if query.rank > 2 && found.len() <= MAX_RANKED {
            let keys = found
                .iter()
                .enumerate()
                .map(|(index, (sum, _))| (sum.wide() as f32).abs().to_bits() >> 7 << 6 | index as u32);
            rank_each::<S::F32>(
                keys,
                #[inline(always)]
                |index, rank| candidates[first + rank].column = found[index].1 as usize,
            );
        }
    }
}

/// A bit for each sum that is at most the limit.
#[inline(always)]
fn within<V: Vector>(sums: &[V::Scalar], limit: V::Scalar) -> u64 {
    let mut bits = 0;
    for (index, sums) in sums.chunks_exact(V::LANES).enumerate() {
        bits |= V::load(sums).le(V::splat(limit)).bits() << (index * V::LANES);
    }
    bits
}

impl<U: Real> Query<'_, U> {
    /// Moves to a point, and tells whether the tree can bound its distances.
    #[inline]
    fn place<'p>(&mut self, space: &Space, point: impl Iterator<Item = &'p f64>) -> bool {
        let mut is_bounded = true;
        self.slack = 0.0;
        for (own, &exact) in self.point.iter_mut().zip(point) {
            *own = U::of(exact);
            self.slack += space.as_length((exact - own.wide()).abs());
            is_bounded &= exact.abs() < space.ceiling;
        }
        is_bounded
    }

    #[inline(always)]
    fn wants(&self, row: u32) -> bool {
        row as usize != self.own_row && self.live.contains(row as usize)
    }

    /// Equal rows tie, so only the first few at a position can be among the best.
    #[inline(always)]
    fn wanted(&self, tree: &Tree<U>, position: usize) -> impl Iterator<Item = u32> {
        tree.rows(position).iter().copied().filter(|&row| self.wants(row)).take(if self.rank > 0 {
            self.rank
        } else {
            usize::MAX
        })
    }

    /// Finds the least sum in each of a node's boxes.
    #[inline(always)]
    fn enter<V: Vector<Scalar = U>, const IS_PLAIN: bool>(&self, tree: &Tree<U>, node: usize) -> Frame<U> {
        let (width, mut keys) = (tree.space.width, [U::zero(); FANOUT]);
        for (axis, ([low, high], &own)) in
            tree.nodes.boxes[node * width..][..width].iter().zip(&self.point).enumerate()
        {
            for first in (0..FANOUT).step_by(V::LANES) {
                let (below, above) =
                    (V::load(&low[first..]) - V::splat(own), V::splat(own) - V::load(&high[first..]));
                let (least, most) = (below.max(above).max(V::zero()), V::zero() - below.min(above));
                self.add::<V, IS_PLAIN>(&tree.space, axis, V::load(&keys[first..]), least, most)
                    .store(&mut keys[first..]);
            }
        }
        let places: [U; FANOUT] = std::array::from_fn(
            #[inline(always)]
            |place| U::with_bits(place as u64),
        );
        for (keys, places) in keys.chunks_exact_mut(V::LANES).zip(places.chunks_exact(V::LANES)) {
            (V::load(keys).min(V::splat(U::max_value())) & V::with_bits(!(FANOUT as u64 - 1))
                | V::load(places))
            .store(keys);
        }
        Frame { keys, last: -U::one(), open: u64::MAX, node }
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
