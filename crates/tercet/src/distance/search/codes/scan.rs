//! Takes coded queries past the codes, and refines as few rows as it can.
//!
//! Refining a row costs as much as filtering hundreds. So a hit is only put on its query's shortlist, while the
//! upper bounds tighten the query's limit. Most of a list is past the limit by the time that it is refined.

use std::ops::Range;

use super::build::Codes;
use super::kernel::{Hit, Sweep};
use super::queries::CodedQueries;
use crate::distance::operands::Entry;
use crate::distance::search::collector::Collector;
use crate::distance::search::part::Part;
use crate::distance::search::part::Queries;
use crate::distance::search::refine::Refine;
use crate::distance::search::sorting;
use crate::runtime::array::buffer;
use crate::runtime::array::buffer::Scratch;
use crate::runtime::exec::threads::ranges;
use crate::runtime::exec::watch::checkpoint;
use crate::runtime::simd::{Simd, Vector, dispatch, lanes};

/// Rough costs, in cycles: of a hit, and of a refinement apart from its columns.
const HIT_CYCLES: f64 = 40.0;
const REFINE_CYCLES: f64 = 100.0;

#[derive(Default)]
pub struct Shortlists {
    lists: Vec<Shortlist>,
    /// Each query's least upper bounds, in whole vectors.
    uppers: Scratch<f32>,
    tests: [Vec<f32>; 3],
    hits: Vec<Hit>,
    positions: Vec<u32>,
    candidates: Vec<Entry>,
}

#[derive(Default)]
struct Shortlist {
    limit: f64,
    /// Each one's lower bound, and its row.
    rows: Vec<(f32, u32)>,
    /// It is pruned when it has this many.
    capacity: usize,
}

/// One scan's share of a search.
pub struct Scan<'a> {
    pub codes: &'a Codes,
    pub coded: &'a CodedQueries,
    pub queries: &'a Queries<'a>,
    pub part: &'a Part<'a>,
    pub refiner: &'a mut dyn Refine,
    pub collector: &'a mut Collector,
}

impl Shortlists {
    /// Goes through `blocks` of positions, and stops early if the codes rule out too little to pay.
    pub fn scan(&mut self, mut scan: Scan, blocks: &mut dyn Iterator<Item = Range<usize>>) {
        let Scan { codes, coded, part, .. } = scan;
        let (len, rank, width) =
            (coded.bounds.len(), scan.collector.request.rank(), part.rows.columns() as f64);
        self.lists.resize_with(len, Shortlist::default);
        self.uppers.take(len * rank.next_multiple_of(lanes::<f32>())).fill(f32::INFINITY);
        for (test, never) in self.tests.iter_mut().zip([0.0, 0.0, f32::MIN]) {
            test.clear();
            test.resize(coded.padded, never);
        }
        for slot in 0..len {
            (self.lists[slot].limit, self.lists[slot].capacity) = (f64::INFINITY, 64 + 4 * rank);
            self.follow_collector(&mut scan, slot);
        }

        // What the float tiles would take for a row, and what the codes may still lose against them.
        let row_cycles = width + len as f64 * (1.0 + width / (2 * lanes::<f32>()) as f64);
        let mut credit = row_cycles * part.len as f64 / 8.0 + (len * (100 + 50 * rank)) as f64 * HIT_CYCLES;
        let (mut crowded, step) =
            (Vec::new(), if coded.are_lone { 1 } else { codes.level.lanes * codes.level.vectors });
        for block in blocks {
            self.positions.clear();
            let positions = block.start as u32..block.end as u32;
            if part.live.is_all() || part.len == codes.rows.len() {
                self.positions.extend(positions);
            } else if codes.rows.len() == part.rows.rows() {
                self.positions.extend(part.live.among(block).map(|row| row as u32));
            } else {
                self.positions.extend(
                    positions.filter(|&position| part.live.contains(codes.rows[position as usize] as usize)),
                );
            }
            credit += row_cycles * self.positions.len() as f64;
            for first_slot in (0..len).step_by(step) {
                checkpoint(self.positions.len() * codes.quantiser.stride);
                let mut passed = 0;
                while passed < self.positions.len() {
                    self.hits.clear();
                    let (positions, tests, hits) = (&self.positions[passed..], &self.tests, &mut self.hits);
                    passed +=
                        codes.level.run(Sweep { codes, positions, queries: coded, first_slot, tests, hits });
                    credit -= self.hits.len() as f64 * HIT_CYCLES;
                    dispatch!(S => self.list::<<S as Simd>::F32>(&scan, rank, &mut crowded));
                    for slot in crowded.drain(..) {
                        credit -= self.relieve(&mut scan, slot, rank) as f64 * (REFINE_CYCLES + width);
                    }
                }
            }
            if credit < 0.0 {
                break;
            }
        }
        for slots in ranges(len, 16) {
            self.refine(&mut scan, slots.clone(), rank);
            self.refine(&mut scan, slots, usize::MAX);
        }
    }

    /// Puts the hits on their lists, and names those that have become full.
    #[inline(always)]
    fn list<V: Vector<Scalar = f32>>(&mut self, scan: &Scan, rank: usize, crowded: &mut Vec<usize>) {
        let (coded, stride) = (scan.coded, rank.next_multiple_of(V::LANES));
        for &Hit { slot, position, product } in &self.hits {
            let (slot, row) = (slot as usize, scan.codes.rows[position as usize]);
            let Some(query) = &coded.bounds[slot] else { continue };
            let (list, (lower, upper)) =
                (&mut self.lists[slot], coded.keys(query, &scan.codes.terms[position as usize], product));
            if f64::from(lower) > list.limit || row as usize == scan.queries.own_row(slot, scan.part) {
                continue;
            }
            buffer::grow(&mut list.rows, 1);
            list.rows.push((lower, row));
            if list.rows.len() == list.capacity {
                crowded.push(slot);
            }
            let uppers = &mut self.uppers.get_mut()[slot * stride..][..stride];
            if rank > 0 && upper < uppers[rank - 1] {
                sorting::insert::<V>(uppers, std::iter::once(upper));
                list.limit = list.limit.min(coded.limit_of_key(query, uppers[rank - 1].into()));
                self.tests
                    .iter_mut()
                    .zip(coded.test(query, list.limit))
                    .for_each(|(test, own)| test[slot] = own);
            }
        }
    }

    fn follow_collector(&mut self, scan: &mut Scan, slot: usize) {
        let (Some(query), list) = (&scan.coded.bounds[slot], &mut self.lists[slot]) else { return };
        list.limit = list.limit.min(scan.coded.limit_of_distance(query, scan.collector.worst(slot)));
        self.tests
            .iter_mut()
            .zip(scan.coded.test(query, list.limit))
            .for_each(|(test, own)| test[slot] = own);
    }

    /// Makes room on a full list. Gives how many rows it had to refine for want of a tighter limit.
    fn relieve(&mut self, scan: &mut Scan, slot: usize, rank: usize) -> usize {
        if self.lists[slot].prune() > 64 + 8 * rank {
            self.refine(scan, slot..slot + 1, rank);
        }
        let left = self.lists[slot].prune();
        let refined = if left > 256 + 32 * rank { left } else { 0 };
        self.refine(scan, slot..slot + 1, refined);
        self.lists[slot].capacity = 2 * (left - refined) + 64 + 4 * rank;
        refined
    }

    /// Refines the `most` likeliest rows on each of some lists, and takes them off.
    fn refine(&mut self, scan: &mut Scan, slots: Range<usize>, most: usize) {
        self.candidates.clear();
        for slot in slots.clone().filter(|_| most > 0) {
            let list = &mut self.lists[slot];
            let kept = list.prune().saturating_sub(most);
            if kept > 0 {
                list.rows.select_nth_unstable_by(kept, |a, b| b.0.total_cmp(&a.0));
            }
            buffer::grow(&mut self.candidates, list.rows.len() - kept);
            self.candidates
                .extend(list.rows.drain(kept..).map(|(_, row)| Entry { row: slot, column: row as usize }));
        }
        scan.refiner.refine(scan.queries.rows, scan.part, &self.candidates, scan.collector);
        slots.for_each(|slot| self.follow_collector(scan, slot));
    }
}

impl Shortlist {
    /// Drops the rows that are past the limit, without a branch, and counts the rest.
    fn prune(&mut self) -> usize {
        let mut len = 0;
        for index in 0..self.rows.len() {
            self.rows[len] = self.rows[index];
            len += usize::from(f64::from(self.rows[index].0) <= self.limit);
        }
        self.rows.truncate(len);
        len
    }
}
