//! One thread's way from a block of queries and a part to the pairs that its collector wants.

use std::ops::Range;
use std::sync::Mutex;

use super::codes::{CodeScan, CodedQueries, Codes, Shortlists};
use super::collector::Collector;
use super::embedding::Unbounded;
use super::filter::Filter;
use super::part::{Part, Queries, Selection};
use super::refine::{Refine, refiner};
use super::request::Context;
use super::tiles::{Scan, scanner};
use super::tree::Walker;
use crate::distance::operands::Entry;
use crate::distance::tuning::{CODE_BLOCK_BYTES, MAX_CANDIDATES, MAX_COLUMNS};
use crate::runtime::exec::threads::lock;
use crate::runtime::exec::threads::{allowed, is_worth_sharing, ranges, share};
use crate::runtime::exec::watch::advance;
use crate::runtime::simd::MAX_LANES;

pub struct Searcher<'k> {
    context: Context<'k>,
    pub collector: Collector,
    // Each is made when it is first needed, since tiny calls would notice.
    refiner: Option<Box<dyn Refine + 'k>>,
    tiles: Option<Box<dyn Scan + 'k>>,
    shortlists: Shortlists,
    walker: Walker,
}

/// A part, and how it is searched.
#[derive(Clone, Copy)]
pub struct Source<'a> {
    pub part: Part<'a>,
    pub filter: Option<&'a Filter>,
    /// The rough cost of a query, if the threads are to divide the rows, and otherwise zero.
    pub shared_cycles: f64,
}

impl<'k> Searcher<'k> {
    pub fn new(context: Context<'k>, collector: Collector) -> Self {
        Self {
            context,
            collector,
            refiner: None,
            tiles: None,
            shortlists: Shortlists::default(),
            walker: Walker::default(),
        }
    }

    pub fn search(&mut self, queries: &Queries, source: &Source) {
        let (part, len, context) = (&source.part, queries.rows.rows(), self.context);
        let unbounded = match source.filter {
            None => return self.scan_part(queries, Selection::Range(0..len), source),
            Some(Filter::Codes(codes)) => self.scan_codes(queries, codes, source),
            Some(Filter::Tree(tree)) => {
                let refiner = restarted(&mut self.refiner, &context);
                let unbounded =
                    self.walker.search(tree, &context, queries, part, refiner, &mut self.collector);
                advance(len * part.rows.rows());
                unbounded
            }
        };
        let aside = source.filter.map(Filter::aside).expect("there is a filter");
        if unbounded.is_empty() && aside.nan.is_empty() && aside.other.is_empty() {
            return;
        }

        let bounded = others(len, &unbounded);
        if !bounded.is_empty() && !aside.other.is_empty() {
            self.scan(
                queries,
                Selection::List(&bounded),
                part,
                &mut std::iter::once(Selection::List(&aside.other)),
            );
        }
        for &slot in &bounded {
            self.offer_nan(
                queries,
                slot,
                part,
                aside.nan.iter().copied().filter(|&row| part.live.contains(row)),
            );
        }
        let mut rest = Vec::new();
        restarted(&mut self.refiner, &context);
        for (slot, kind) in unbounded {
            match kind {
                Unbounded::Nan => self.offer_nan(queries, slot, part, part.live_rows()),
                Unbounded::Infinite if self.offer_first(queries, slot, part) => {}
                _ => rest.push(slot),
            }
        }
        if !rest.is_empty() {
            self.scan(
                queries,
                Selection::List(&rest),
                part,
                &mut std::iter::once(Selection::Range(0..part.rows.rows())),
            );
        }
    }

    /// Has `work` go through `0..len` in ascending blocks: here, or on each thread with a collector of its own.
    fn divide(
        &mut self,
        len: usize,
        step: usize,
        cycles: f64,
        work: impl Fn(&mut Self, &mut dyn Iterator<Item = Range<usize>>) + Sync,
    ) {
        if !is_worth_sharing(cycles) {
            return work(self, &mut ranges(len, step));
        }
        let (context, merged) = (self.context, Mutex::new(&mut self.collector));
        share(ranges(len, step), cycles, |blocks| {
            let fork = lock(&merged).fork();
            let mut searcher = Self::new(context, fork);
            work(&mut searcher, blocks);
            lock(&merged).absorb(&searcher.collector);
        });
    }

    fn scan(
        &mut self,
        queries: &Queries,
        slots: Selection,
        part: &Part,
        rows: &mut dyn Iterator<Item = Selection>,
    ) {
        self.tiles.get_or_insert_with(|| scanner(self.context)).scan(
            queries,
            slots,
            part,
            rows,
            &mut self.collector,
        );
    }

    fn scan_part(
        &mut self,
        queries: &Queries,
        slots: Selection,
        Source { part, shared_cycles, .. }: &Source,
    ) {
        let (len, cycles) = (part.rows.rows(), shared_cycles * slots.len() as f64);
        let step =
            if cycles > 0.0 { len.div_ceil(8 * allowed()).next_multiple_of(MAX_LANES) } else { usize::MAX };
        self.divide(len, step.min(8 * MAX_COLUMNS), cycles, |searcher, blocks| {
            let mut blocks = blocks.inspect(|rows| advance(slots.len() * rows.len())).map(Selection::Range);
            searcher.scan(queries, slots.clone(), part, &mut blocks);
        });
    }

    fn scan_codes(
        &mut self,
        queries: &Queries,
        codes: &Codes,
        Source { part, shared_cycles, .. }: &Source,
    ) -> Vec<(usize, Unbounded)> {
        let (context, len) = (self.context, queries.rows.rows());
        let coded = CodedQueries::new(
            &context,
            context.kernel.geometry().expect("codes have one"),
            codes,
            queries.rows,
        );
        // Whole tiles on every level, and more where most are masked.
        let step = (CODE_BLOCK_BYTES / codes.quantiser.stride).min(codes.rows.len() / 16).clamp(48, 2048)
            * (codes.rows.len() / part.len).clamp(1, 16)
            / 12
            * 12;
        self.divide(codes.rows.len(), step, shared_cycles * len as f64, |searcher, blocks| {
            let mut blocks = blocks.inspect(|rows| advance(len * rows.len()));
            let (refiner, collector) = (restarted(&mut searcher.refiner, &context), &mut searcher.collector);
            searcher
                .shortlists
                .scan(CodeScan { codes, coded: &coded, queries, part, refiner, collector }, &mut blocks);

            // What the codes gave up on is left to the float tiles.
            let mut blocks = blocks.peekable();
            let bounded = if blocks.peek().is_some() { others(len, &coded.unbounded) } else { Vec::new() };
            let mut rows = Vec::new();
            for block in blocks.filter(|_| !bounded.is_empty()) {
                rows.clear();
                rows.extend(
                    block
                        .filter(|&at| !codes.terms[at].rounded.scale.is_nan())
                        .map(|at| codes.rows[at] as usize),
                );
                searcher.scan(
                    queries,
                    Selection::List(&bounded),
                    part,
                    &mut std::iter::once(Selection::List(&rows)),
                );
            }
        });
        coded.unbounded
    }

    /// For ascending rows whose distances are NaN. Only the first few can be wanted.
    fn offer_nan(&mut self, queries: &Queries, slot: usize, part: &Part, rows: impl Iterator<Item = usize>) {
        if self.collector.worst(slot).is_nan() {
            for row in rows.filter(|&row| row != queries.own_row(slot, part)).take(self.context.request.count)
            {
                self.collector.offer(slot, part.numbers.get(row), f64::NAN);
            }
        }
    }

    /// For a query whose distances are all infinite or NaN, so that it wants the first infinite ones. Tells whether
    /// it has dealt with the query.
    fn offer_first(&mut self, queries: &Queries, slot: usize, part: &Part) -> bool {
        let (count, own) = (self.context.request.count, queries.own_row(slot, part));
        let mut rows = part.live_rows().filter(|&row| row != own).map(|column| Entry { row: slot, column });
        let (mut batch, mut len) = (Vec::new(), count);
        if count == 0 || self.context.request.radius.is_finite() {
            return self.context.request.radius.is_finite();
        }
        let refiner = self.refiner.as_mut().expect("`search` has made one");
        while self.collector.last(slot).is_none_or(f64::is_nan) {
            batch.clear();
            batch.extend(rows.by_ref().take(len));
            if batch.is_empty() {
                break;
            }
            refiner.refine(queries.rows, part, &batch, &mut self.collector);
            len = (2 * len).min(MAX_CANDIDATES);
        }
        true
    }
}

fn restarted<'s, 'k>(
    own: &'s mut Option<Box<dyn Refine + 'k>>,
    context: &Context<'k>,
) -> &'s mut (dyn Refine + 'k) {
    let refiner = own.get_or_insert_with(|| refiner(context.kernel));
    refiner.restart();
    &mut **refiner
}

/// The slots that aren't among these ascending ones.
fn others(len: usize, unbounded: &[(usize, Unbounded)]) -> Vec<usize> {
    (0..len).filter(|slot| unbounded.binary_search_by_key(slot, |own| own.0).is_err()).collect()
}
