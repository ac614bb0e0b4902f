//! Builds the filters that pay, cuts the queries into blocks, and shares the work among the threads.

use smallvec::SmallVec;

use super::codes::code_bytes;
use super::collector::Collector;
use super::duplicates::Groups;
use super::filter::{Choice, Filter, Kind, MAX_PART_ROWS, choose};
use super::part::{Part, Queries, Selection};
use super::request::Context;
use super::searcher::{Searcher, Source};
use super::tiles;
use super::tree::AnyTree;
use crate::Result;
use crate::distance::kernel::TILE_ROWS;
use crate::distance::operands::Size;
use crate::distance::tuning::{BLOCK_ROWS, MAX_CODE_BYTES, MAX_COPIED_BYTES, MAX_TREE_ROWS, TREE_QUERIES};
use crate::runtime::array::bits::{BitSet, Live};
use crate::runtime::array::buffer;
use crate::runtime::array::buffer::Scratch;
use crate::runtime::array::matrix::Matrix;
use crate::runtime::exec::threads::{allowed, is_worth_sharing, ranges, try_share_with};
use crate::runtime::exec::watch::checkpoint;

/// Takes a finished block: its queries' rows in x, and what each has kept.
pub type Deliver<'a> = dyn Fn(&Selection, &mut Collector) -> Result<()> + Sync + 'a;

/// Sorting the queries pays from so many of them, and so many bytes of rows unless they may share their walks.
const MIN_SORTED: (usize, usize) = (512, 256 << 10);
/// While codes are built and dropped in turn, the collectors that wait hold about this many pairs.
const MAX_WAITING: usize = 1 << 19;

/// One thread's memory, which it keeps from one item of a batch to the next.
pub struct Driver<'k> {
    context: Context<'k>,
    searcher: Searcher<'k>,
    copy: Scratch<u64>,
}

/// The queries of one item, in blocks.
struct Blocks<'a> {
    x: Matrix<'a>,
    order: Selection<'a>,
    len: usize,
    /// For each query.
    cycles: f64,
    /// Whether the threads divide the rows rather than the blocks.
    shares_rows: bool,
}

impl<'k> Driver<'k> {
    pub fn new(context: Context<'k>) -> Self {
        Self {
            context,
            searcher: Searcher::new(context, Collector::new(context.request)),
            copy: Scratch::default(),
        }
    }

    /// Searches the parts, each with any filter that it has kept, for the `live` rows of `x`.
    pub fn run(
        &mut self,
        x: Matrix,
        live: Live,
        parts: &[(Part, Option<&Filter>)],
        deliver: &Deliver,
    ) -> Result<()> {
        let (context, queries) = (self.context, Part::new(x, live));
        if queries.len == 0 {
            return Ok(());
        }
        let parts = parts.iter().filter(|(part, _)| part.len > 0);
        let chosen: SmallVec<[_; 4]> = parts
            .map(|&(part, kept)| (part, kept, choose(&context, queries.len, &part, kept.map(Filter::kind))))
            .collect();
        let firsts =
            chosen.iter().map(|(part, _, choice)| without_spare_copies(&context, queries.len, part, choice));
        let firsts = firsts.collect::<Result<SmallVec<[_; 4]>>>()?;
        let mut pieces = SmallVec::<[_; 4]>::new();
        // Each query goes down each tree, so a tree's memory may grow with the result's.
        let tree_rows = queries.len.saturating_mul(64).clamp(MAX_TREE_ROWS, MAX_PART_ROWS);
        for (&(mut part, kept, mut choice), firsts) in chosen.iter().zip(&firsts) {
            if let Some(firsts) = firsts {
                part = part.with_live(firsts.live());
                choice = choose(&context, queries.len, &part, kept.map(Filter::kind));
            }
            let most = match choice.kind.filter(|_| choice.is_built) {
                Some(Kind::Codes) => {
                    (MAX_CODE_BYTES / code_bytes(x.columns()) * (part.rows.rows() / part.len))
                        .clamp(64, MAX_PART_ROWS)
                        / 64
                        * 64
                }
                Some(Kind::Tree) => tree_rows,
                None => usize::MAX,
            };
            for rows in ranges(part.rows.rows(), most) {
                let piece = if most < part.rows.rows() { part.slice(rows) } else { part };
                let choice = Choice { cycles: choice.cycles * piece.len as f64 / part.len as f64, ..choice };
                pieces.extend((piece.len > 0).then_some((
                    piece,
                    choice,
                    kept.filter(|_| choice.kind.is_some() && !choice.is_built),
                )));
            }
        }
        let build = |(part, choice, _): &(Part, Choice, _)| {
            choice
                .kind
                .filter(|_| choice.is_built)
                .map(|kind| Filter::new(kind, context.kernel, part))
                .transpose()
        };
        let main =
            pieces.iter().max_by_key(|(part, ..)| part.len).map(|&(part, choice, _)| (part, choice.kind));
        let (len, shares_rows) =
            main.map_or((1024, false), |(part, kind)| block_len(&context, queries.len, &part, kind));
        let shared_cycles = |choice: Choice| if shares_rows { choice.cycles } else { 0.0 };

        // Filters that are too large together are built and dropped in turn.
        let fresh =
            |kind| pieces.iter().filter(move |(_, choice, _)| choice.is_built && choice.kind == Some(kind));
        let has_large_trees = fresh(Kind::Tree).map(|(part, ..)| part.len).sum::<usize>() > tree_rows;
        let is_streamed = has_large_trees || fresh(Kind::Codes).count() > 1;
        let built = pieces.iter().filter(|_| !is_streamed).map(build).collect::<Result<Vec<_>>>()?;
        let order = match (&built[..], main) {
            ([Some(Filter::Tree(tree))], Some((part, _)))
                if context.request.skips_own && part.len == queries.len && firsts[0].is_none() =>
            {
                Some(tree.order(queries.len)?)
            }
            (_, Some((part, Some(Kind::Tree))))
                if queries.len >= MIN_SORTED.0
                    && (part.len * x.row_bytes() >= MIN_SORTED.1 || context.request.count == 0)
                    && x.rows() <= MAX_PART_ROWS =>
            {
                let geometry = context.kernel.geometry().expect("a tree has one");
                Some(AnyTree::new(context.kernel, geometry, &queries)?.order(queries.len)?)
            }
            _ => (!live.is_all()).then(|| buffer::collect(queries.len, queries.live_rows())).transpose()?,
        };
        let order = order.as_deref().map_or(Selection::Range(0..x.rows()), Selection::List);
        let cycles = 100.0 + pieces.iter().map(|(_, choice, _)| choice.cycles).sum::<f64>();
        let blocks = Blocks { x, order, len, cycles, shares_rows };
        if !is_streamed {
            let sources = pieces.iter().zip(&built).map(|(piece, built)| Source {
                part: piece.0,
                filter: built.as_ref().or(piece.2),
                shared_cycles: shared_cycles(piece.1),
            });
            return self.each_block(&blocks, &sources.collect::<SmallVec<[_; 4]>>(), &mut [], Some(deliver));
        }
        let most_waiting =
            if has_large_trees { queries.len } else { MAX_WAITING / context.request.count.max(16) };
        for group in ranges(queries.len, most_waiting.max(1).next_multiple_of(len)) {
            let blocks = Blocks { order: blocks.order.slice(group), ..blocks };
            let mut waiting: Vec<_> = ranges(blocks.order.len(), len).map(|_| None).collect();
            for (index, piece) in pieces.iter().enumerate() {
                let built = build(piece)?;
                let source = Source {
                    part: piece.0,
                    filter: built.as_ref().or(piece.2),
                    shared_cycles: shared_cycles(piece.1),
                };
                self.each_block(
                    &blocks,
                    &[source],
                    &mut waiting,
                    (index + 1 == pieces.len()).then_some(deliver),
                )?;
            }
        }
        Ok(())
    }

    /// Takes each block through the sources. It goes on from its `waiting` collector, if it has one, and is left
    /// there unless it is delivered.
    fn each_block(
        &mut self,
        blocks: &Blocks,
        sources: &[Source],
        waiting: &mut [Option<Collector>],
        deliver: Option<&Deliver>,
    ) -> Result<()> {
        let context = self.context;
        let run = |Self { searcher, copy, .. }: &mut Self,
                   (block, mut waiting): (_, Option<&mut Option<Collector>>)| {
            let ids = blocks.order.slice(block);
            match waiting.as_mut().and_then(|waiting| waiting.take()) {
                Some(collector) => searcher.collector = collector,
                None => searcher.collector.start(ids.len()),
            }
            let queries =
                Queries { rows: ids.of(blocks.x, copy), own: context.request.skips_own.then(|| ids.clone()) };
            sources.iter().for_each(|source| searcher.search(&queries, source));
            if let Some(waiting) = waiting.filter(|_| deliver.is_none()) {
                *waiting = Some(std::mem::replace(&mut searcher.collector, Collector::new(context.request)));
            }
            deliver.map_or(Ok(()), |deliver| deliver(&ids, &mut searcher.collector))
        };
        let mut waiting = waiting.iter_mut();
        let mut tasks = ranges(blocks.order.len(), blocks.len).map(|block| (block, waiting.next()));
        let cycles = blocks.cycles * blocks.order.len() as f64;
        if blocks.shares_rows || !is_worth_sharing(cycles) {
            return tasks.try_for_each(|task| {
                checkpoint(64 * task.0.len());
                run(self, task)
            });
        }
        try_share_with(tasks, cycles, || Self::new(context), run)
    }
}

/// Where a part has many equal rows, those that are among the first `k` of their kind. A tree sees to that itself.
fn without_spare_copies(
    context: &Context,
    queries: usize,
    part: &Part,
    choice: &Choice,
) -> Result<Option<BitSet>> {
    let (request, row_cycles) = (context.request, 100.0 + part.rows.row_bytes() as f64 / 2.0);
    let is_cheap = 200.0 * (part.len as f64).sqrt() * row_cycles < queries as f64 * choice.cycles;
    let may_pay =
        queries >= 8 && (1..part.len / 16).contains(&request.count) && part.rows.rows() <= MAX_TREE_ROWS;
    if !(is_cheap && may_pay) || choice.kind == Some(Kind::Tree) {
        return Ok(None);
    }
    Groups::find(part, |_| true)?
        .map(|groups| groups.firsts(request.count + usize::from(request.skips_own), part.rows.rows()))
        .transpose()
}

/// How many queries make a block, and whether the threads divide the rows instead.
fn block_len(context: &Context, queries: usize, part: &Part, kind: Option<Kind>) -> (usize, bool) {
    let (k, threads) = (context.request.count, if is_worth_sharing(f64::INFINITY) { allowed() } else { 1 });
    let size = Size { rows: queries, columns: part.len, width: part.rows.columns() };
    let most = ((1 << 16) / k.max(1)).min(MAX_COPIED_BYTES / 8 / size.width).max(1);
    match kind {
        Some(Kind::Tree) => (queries.div_ceil(4 * threads).min(TREE_QUERIES).min(most), false),
        Some(Kind::Codes) if queries <= 64 * threads => (most, true),
        Some(Kind::Codes) => (queries.div_ceil(4 * threads).min(most).min(512).next_multiple_of(64), false),
        None => {
            let (plan, enough) = (tiles::plan(context, size), 8 * threads);
            let rows = plan.block_rows.min((16 * most).max(TILE_ROWS));
            // Dividing the rows makes each thread find k neighbours of its own; dividing the queries makes each pack all.
            let (finding, packing) =
                (500.0 * k as f64 * queries as f64, 8.0 * part.len as f64 * size.width as f64);
            if threads == 1 || queries.div_ceil(rows) >= enough {
                (rows, false)
            } else if finding < packing && part.len >= (enough * plan.block_columns).min(64 * queries) {
                (rows, true)
            } else {
                // Each block packs all the rows, so wide ones take few blocks.
                let least = size.width.clamp(8 * TILE_ROWS, BLOCK_ROWS);
                let blocks = (queries / least / threads).clamp(1, 8) * threads;
                (rows.min(queries.div_ceil(blocks).next_multiple_of(TILE_ROWS)), false)
            }
        }
    }
}
