//! Goes through all that counts for each run, a tile at a time.

use std::ops::Range;

use super::run::Runs;
use crate::integrate::curve::Part;
use crate::integrate::gaps::Search;
use crate::integrate::lines::{LineBatch, Lines};
use crate::integrate::options::Missing;
use crate::integrate::tile::Tile;
use crate::integrate::tuning::runs::TILE;
use crate::runtime::exec::{threads::ranges, watch::checkpoint};
use crate::runtime::simd::{Lanes, Simd, dispatch, set_bits};

/// Takes what a run has of one line.
pub trait Visitor {
    /// Whole panels of the tile, of which some may be missing or too wide.
    fn panels<S: Simd>(&mut self, line: usize, run: usize, panels: Range<usize>);
    /// Some of the panel or bridge between two samples that are present.
    fn part(&mut self, line: usize, run: usize, samples: [usize; 2], part: Part);
}

/// The lines in a batch. Each is walked alone, so interleaved ones are transposed a tile at a time.
pub fn width(lines: &Lines) -> usize {
    lines.width((TILE / lines.samples()).clamp(if lines.go_across(0) { 32 } else { 8 }, 256))
}

pub fn tiles(lines: usize, panels: Range<usize>) -> impl Iterator<Item = Tile> {
    ranges(panels.len(), (TILE / lines).max(128)).map(move |part| {
        checkpoint(lines * part.len());
        Tile { lines, panels: panels.start + part.start..panels.start + part.end, is_across: false }
    })
}

#[derive(Clone, Copy)]
pub struct Walk<'w, 'a> {
    pub runs: Runs<'w>,
    pub batch: &'w LineBatch<'a>,
    pub tile: &'w Tile,
    /// If the batch has gaps: 1 for each missing sample of each line, followed by a vector of leftovers.
    pub flags: Option<&'w [f64]>,
}

impl Walk<'_, '_> {
    #[inline(always)]
    pub fn is_missing(&self, line: usize, panel: usize) -> bool {
        let at = line * (self.tile.panels.len() + 1) + panel - self.tile.panels.start;
        self.flags.is_some_and(|flags| flags[at] + flags[at + 1] != 0.0)
    }

    pub fn visit(&self, search: &mut Search, visitor: &mut impl Visitor) {
        let (Self { runs, tile, .. }, own) = (*self, &self.tile.panels);
        let numbers = runs.meeting(own.clone());
        dispatch!(S => for number in numbers.clone() {
            let run = runs.all[number];
            let whole = run.whole_panels();
            let whole = whole.start.max(own.start)..whole.end.min(own.end);
            for line in (0..tile.lines).take_while(|_| whole.start < whole.end) {
                visitor.panels::<S>(line, number, whole.clone());
            }
            if run.is_cut[0] && own.contains(&run.start) {
                self.visit_cut(number, run.start, visitor);
            }
            if run.is_cut[1] && own.contains(&(run.end - 1)) && !(run.is_cut[0] && run.start == run.end - 1) {
                self.visit_cut(number, run.end - 1, visitor);
            }
        });
        if let Some(flags) = self.flags.filter(|_| self.batch.missing == Missing::Bridge) {
            for line in 0..tile.lines {
                self.visit_bridges(line, &flags[line * (own.len() + 1)..], numbers.start, search, visitor);
            }
        }
    }

    /// Only bins cut panels, and their lines share x.
    #[inline(never)]
    fn visit_cut(&self, run: usize, panel: usize, visitor: &mut impl Visitor) {
        checkpoint(32 * self.tile.lines);
        let Some(part) = self.runs.part(run, self.batch.grid, panel, panel + 1) else { return };
        for line in (0..self.tile.lines).filter(|&line| !self.is_missing(line, panel)) {
            visitor.part(line, run, [panel, panel + 1], part);
        }
    }

    /// A bridge belongs to the tile that has its far side, or to the last, so each gap is searched once.
    fn visit_bridges(
        &self,
        line: usize,
        flags: &[f64],
        mut run: usize,
        search: &mut Search,
        visitor: &mut impl Visitor,
    ) {
        let (Self { runs, batch, .. }, first, len) = (*self, self.tile.panels.start, self.tile.panels.len());
        let mut bridge = |search: &mut Search, last_missing: usize, end: usize| {
            let inside =
                flags[..last_missing].iter().rposition(|&flag| flag == 0.0).map(|offset| first + offset);
            let Some(start) = inside.or_else(|| search.next_present(batch, line, first, false)) else {
                return;
            };
            while run > 0 && runs.all[run - 1].end > start {
                run -= 1;
            }
            while runs.all.get(run).is_some_and(|run| run.end <= start) {
                run += 1;
            }
            for number in (run..runs.all.len()).take_while(|&number| runs.all[number].start < end) {
                if number > run {
                    checkpoint(32);
                }
                if let Some(part) = runs.part(number, batch.grid.line(line), start, end) {
                    visitor.part(line, number, [start, end], part);
                }
            }
        };
        for start in (0..len).step_by(16) {
            let ends_gap = dispatch!(S => {
                let load = <S as Simd>::F64x16::load;
                load(&flags[start + 1..]).lt(load(&flags[start..])).bits()
            });
            for offset in set_bits(ends_gap).map(|bit| start + bit).filter(|&offset| offset < len) {
                bridge(search, offset, first + offset + 1);
            }
        }
        if flags[len] != 0.0
            && first + len == runs.panels().end
            && let Some(end) = search.next_present(batch, line, first + len, true)
        {
            bridge(search, len, end);
        }
    }
}
