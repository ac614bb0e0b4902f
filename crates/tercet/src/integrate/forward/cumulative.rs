//! Cumulative integrals, and whole ones with gaps: panel areas, summed in order without drift.
//!
//! A block of panels is summed from zero, and then added to a compensated base. Each value is rounded the
//! way the next block's base is, so a running integral stays level where areas are zero, and never falls
//! where they are positive.

use std::mem::MaybeUninit;
use std::slice::Iter;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use super::areas::Areas;
use crate::integrate::lines::{LineBatch, Lines};
use crate::integrate::tuning::cumulative::{ENOUGH_BATCHES, TILE};
use crate::integrate::{
    options::{Missing, Mode, Rule},
    tile::Tile,
};
use crate::runtime::array::{
    buffer::{Scratch, grow},
    matrix::Rows,
    window::RowsMut,
};
use crate::runtime::exec::threads::{lock, ranges, share};
use crate::runtime::exec::watch::checkpoint;
use crate::runtime::simd::{Lanes, Real, Simd, dispatch, two_sum};

/// The panels in a block are a rule's [chain](Rule::chain), and at most these.
const BLOCK: usize = Rule::Trapezoid.chain();
const SHORT_BLOCK: usize = Rule::Simpson.chain();
const _: () = assert!(BLOCK.is_multiple_of(16) && SHORT_BLOCK.is_multiple_of(16), "as `add_along` needs");

/// Writes every line's values. Lines have two samples or more. Tells whether Simpson's rule met a repeated x.
pub fn fill(lines: &Lines) -> bool {
    let (panels, is_across) = (lines.samples() - 1, lines.go_across(BLOCK));
    let width = lines.width(match (is_across, lines.have_adjacent_results()) {
        (true, true) => 1024,
        (true, false) => 128.max(TILE / 2 / panels),
        (false, _) => (TILE / panels).max(8),
    });
    let tile_panels = (TILE / width).next_multiple_of(if is_across { 2 } else { BLOCK });
    let (batches, tiles) = (lines.batches(width), panels.div_ceil(tile_panels));
    let tile = |batch: &LineBatch, index: usize| {
        let panels = index * tile_panels..panels.min((index + 1) * tile_panels);
        Tile { lines: batch.inputs.y.rows(), panels, is_across }
    };
    let (cycles, saw_repeat) = (3.0 * (batches * width) as f64 * panels as f64, AtomicBool::new(false));
    let is_bridged = lines.problem.options.missing == Missing::Bridge;

    if batches >= ENOUGH_BATCHES || tiles == 1 {
        share(ranges(batches, (4 * TILE).div_ceil(width * panels)), cycles, |tasks| {
            let (mut scan, mut carry, mut last_present) = (TileScan::default(), Carry::default(), Vec::new());
            for batch in tasks.flatten().map(|index| lines.batch(index, width)) {
                for tile in (0..tiles).map(|index| tile(&batch, index)) {
                    checkpoint(tile.len());
                    scan.areas.fill(false, &batch, &tile, scan.values.take(tile.len()));
                    if is_bridged {
                        scan.areas.find_starts(&tile, &mut last_present);
                    }
                    scan.sum_blocks(&batch, &tile);
                    scan.take_bases(&batch, &tile, &mut carry);
                    scan.store(&batch, &tile);
                }
            }
            saw_repeat.fetch_or(scan.areas.saw_repeat(), Ordering::Relaxed);
        });
        return saw_repeat.into_inner();
    }
    let relays: Vec<(Relay<Carry>, Relay<_>)> = (0..batches).map(|_| Default::default()).collect();
    share(0..batches * tiles, cycles, |tasks| {
        let mut scan = TileScan::default();
        for task in tasks {
            let ((carries, last_present), number) = (&relays[task % batches], task / batches);
            let turn = Turn { relay: carries, number };
            let bridges_turn = is_bridged.then(|| Turn { relay: last_present, number });
            let batch = lines.batch(task % batches, width);
            let tile = tile(&batch, task / batches);
            scan.areas.fill(false, &batch, &tile, scan.values.take(tile.len()));
            if let Some(turn) = bridges_turn {
                turn.take(|last_present| scan.areas.find_starts(&tile, last_present));
            }
            scan.sum_blocks(&batch, &tile);
            turn.take(|carry| scan.take_bases(&batch, &tile, carry));
            scan.store(&batch, &tile);
        }
        saw_repeat.fetch_or(scan.areas.saw_repeat(), Ordering::Relaxed);
    });
    saw_repeat.into_inner()
}

/// Each line's sum so far, and then each one's rounding error.
#[derive(Default)]
struct Carry(Vec<f64>);

/// Hands a value from tile to tile. Tiles are claimed in order, so the wait is short.
#[derive(Default)]
struct Relay<T> {
    next: AtomicUsize,
    value: Mutex<T>,
}

struct Turn<'r, T> {
    relay: &'r Relay<T>,
    number: usize,
}

impl<T> Turn<'_, T> {
    fn take(self, advance: impl FnOnce(&mut T)) {
        self.wait();
        advance(&mut lock(&self.relay.value));
    }

    fn wait(&self) {
        for spins in 0u64.. {
            match self.relay.next.load(Ordering::Acquire) {
                next if next == self.number => return,
                _ if spins < 200 => std::hint::spin_loop(),
                _ => std::thread::yield_now(),
            }
        }
    }
}

/// Also on a panic, which would otherwise leave the later tiles waiting.
impl<T> Drop for Turn<'_, T> {
    fn drop(&mut self) {
        self.wait();
        self.relay.next.store(self.number + 1, Ordering::Release);
    }
}

#[derive(Default)]
struct TileScan<'a> {
    areas: Areas<'a>,
    values: Scratch<f64>,
    copy: Scratch<f64>,
    /// For each block of each run: the carry's sums before it, and then its errors.
    bases: Scratch<f64>,
}

impl<'a> TileScan<'a> {
    /// Turns the tile's areas into each block's running sums from zero.
    fn sum_blocks(&mut self, batch: &LineBatch<'a>, tile: &Tile) {
        let (values, pitch) = (self.values.take(tile.len()), tile.pitch());
        let block = batch.rule.chain();
        for may_overflow in [false, true] {
            if may_overflow {
                self.areas.fill(true, batch, tile, values);
            }
            self.areas.close_bridges(batch, values);
            let run_len = tile.len() / tile.runs();
            match (pitch, block) {
                (1, BLOCK) => sum_along::<BLOCK>(values, run_len),
                (1, _) => sum_along::<SHORT_BLOCK>(values, run_len),
                _ => sum_across(values, pitch, block),
            }
            let are_finite = dispatch!(values.chunks_exact(run_len).fold(true, |all, run| {
                let totals = run.chunks(block * pitch).map(|block| &block[block.len() - pitch..]);
                totals.flatten().fold(all, |all, total| all & total.is_finite())
            }));
            if are_finite {
                return;
            }
        }
    }

    fn take_bases(&mut self, batch: &LineBatch, tile: &Tile, Carry(carry): &mut Carry) {
        if tile.panels.start == 0 {
            carry.clear();
            grow(carry, 2 * tile.lines);
            carry.resize(2 * tile.lines, 0.0);
            batch
                .inputs
                .initial
                .iter()
                .for_each(|initial| initial.transposed().copy_to(&mut carry[..tile.lines], tile.lines));
        }
        let (sums, errors) = carry.split_at_mut(tile.lines);
        let (pitch, block) = (tile.pitch(), batch.rule.chain());
        let blocks = tile.panels.len().div_ceil(block);
        let bases = self.bases.take(2 * blocks * tile.lines);
        let (values, len) = (&*self.values.take(tile.len()), tile.panels.len());
        let lasts = ranges(len, block).map(|panels| panels.end - 1);
        if tile.lines == 1 {
            let mut carry = (sums[0], errors[0]);
            for (last, base) in lasts.zip(bases.as_chunks_mut().0) {
                *base = carry.into();
                carry = two_sum(carry.0, carry.1 + values[last]);
            }
            (sums[0], errors[0]) = carry;
        } else if tile.is_across {
            dispatch!(for (last, bases) in lasts.zip(bases.chunks_exact_mut(2 * pitch)) {
                let (totals, (sums, errors)) =
                    (&values[last * pitch..][..pitch], (&mut sums[..pitch], &mut errors[..pitch]));
                let (base_sums, base_errors) = bases.split_at_mut(pitch);
                base_sums.copy_from_slice(sums);
                base_errors.copy_from_slice(errors);
                if tile.panels.start + last + 1 == batch.grid.panels {
                    break;
                }
                for line in 0..pitch {
                    (sums[line], errors[line]) = two_sum(sums[line], errors[line] + totals[line]);
                }
            });
        } else {
            // Lines take turns, since each addition waits for the one before.
            let bases = bases.as_chunks_mut().0;
            for (index, last) in lasts.enumerate() {
                for (line, (sum, error)) in sums.iter_mut().zip(&mut *errors).enumerate() {
                    bases[line * blocks + index] = [*sum, *error];
                    (*sum, *error) = two_sum(*sum, *error + values[line * len + last]);
                }
            }
        }
    }

    fn store(&mut self, batch: &LineBatch, tile: &Tile) {
        let len = tile.panels.len();
        let (skipped, first) = match batch.mode {
            Mode::Cumulative => (0, tile.panels.start + usize::from(batch.inputs.initial.is_some())),
            Mode::Total if tile.panels.end == batch.grid.panels => (len - 1, 0),
            Mode::Total | Mode::Runs(_) => return,
        };
        let (panels, lines) = (first..first + len - skipped, 0..tile.lines);
        let (out, rows, columns) =
            if tile.is_across { (batch.out, panels, lines) } else { (batch.out.transposed(), lines, panels) };
        let (values, row_len) =
            (&self.values.get()[..tile.len()], if tile.is_across { tile.lines } else { len });
        // SAFETY: the result has a value for each of these lines and panels, and they are this tile's alone.
        unsafe {
            if skipped == 0
                && let Some(places) = out.rows::<f64>(rows.clone(), columns.clone())
            {
                add_bases(values, self.bases.get(), batch.rule.chain(), tile, places);
            } else if skipped == 0
                && let Some(places) = out.rows::<f32>(rows.clone(), columns.clone())
            {
                add_bases(values, self.bases.get(), batch.rule.chain(), tile, places);
            } else {
                let copy = self.copy.take(tile.len());
                add_bases(values, self.bases.get(), batch.rule.chain(), tile, RowsMut::over(copy, row_len));
                let kept = Rows::new(&copy[skipped * tile.pitch()..], rows.len(), columns.len(), row_len);
                out.store(rows.start, columns.start, kept);
            }
        }
        if let Some(initial) = batch.inputs.initial.filter(|_| tile.panels.start == 0) {
            // SAFETY: with an initial value, the result has a place for it on each line.
            unsafe { batch.out.store(0, 0, initial.transposed().read(&mut self.values)) };
        }
    }
}

fn add_bases<O: Real>(values: &[f64], bases: &[f64], block: usize, tile: &Tile, mut places: RowsMut<O>) {
    dispatch!(S => {
        if tile.is_across {
            for (panel, row) in values.chunks_exact(tile.lines).enumerate() {
                let (sums, errors) = bases[panel / block * 2 * tile.lines..].split_at(tile.lines);
                for (((place, value), sum), error) in
                    places.row(panel).iter_mut().zip(row).zip(sums).zip(errors)
                {
                    place.write(O::of(sum + (error + value)));
                }
            }
            return;
        }
        let mut bases = bases.as_chunks().0.iter();
        for (line, values) in values.chunks_exact(tile.panels.len()).enumerate() {
            let places = places.row(line);
            if block == BLOCK {
                add_along::<S, O, BLOCK>(values, &mut bases, places);
            } else {
                add_along::<S, O, SHORT_BLOCK>(values, &mut bases, places);
            }
        }
    });
}

#[inline(always)]
fn add_along<S: Simd, O: Real, const LEN: usize>(
    line: &[f64],
    bases: &mut Iter<[f64; 2]>,
    places: &mut [MaybeUninit<O>],
) {
    let ((blocks, rest), (places, last_places)) = (line.as_chunks::<LEN>(), places.as_chunks_mut::<LEN>());
    for ((block, places), &[sum, error]) in blocks.iter().zip(places).zip(&mut *bases) {
        // Given scalars, the compiler makes vectors across the blocks, with gathers and scatters.
        let (sum, error, mut totals) = (S::F64x16::splat(sum), S::F64x16::splat(error), [0.0; 16]);
        for (values, places) in block.as_chunks::<16>().0.iter().zip(places.as_chunks_mut().0) {
            (sum + (error + S::F64x16::load(values))).store(&mut totals);
            *places = totals.map(|total| MaybeUninit::new(O::of(total)));
        }
    }
    if !rest.is_empty() {
        let [sum, error] = *bases.next().expect("a base for each block");
        for (place, value) in last_places.iter_mut().zip(rest) {
            place.write(O::of(sum + (error + value)));
        }
    }
}

fn sum_across(values: &mut [f64], lines: usize, block: usize) {
    dispatch!({
        for block in values.chunks_mut(block * lines) {
            let (mut before, rest) = block.split_at_mut(lines);
            for row in rest.chunks_exact_mut(lines) {
                row.iter_mut().zip(&*before).for_each(|(value, before)| *value += before);
                before = row;
            }
        }
    });
}

/// Sums four blocks side by side, since each addition waits for the one before: of four lines, or else of one.
fn sum_along<const LEN: usize>(values: &mut [f64], line_len: usize) {
    #[inline(always)]
    fn sum_four(values: &mut [f64], apart: usize, len: usize) {
        let blocks = [0, 1, 2, 3].map(|block| block * apart..block * apart + len);
        let ([a, b, c, d], mut sums) = (values.get_disjoint_mut(blocks).expect("apart"), [0.0; 4]);
        for (((a, b), c), d) in a.iter_mut().zip(b).zip(c).zip(d) {
            for (value, sum) in [a, b, c, d].into_iter().zip(&mut sums) {
                *sum += *value;
                *value = *sum;
            }
        }
    }
    let grouped = line_len / (4 * LEN) * (4 * LEN);
    for line in values.chunks_exact_mut(line_len) {
        line[..grouped].chunks_exact_mut(4 * LEN).for_each(|group| sum_four(group, LEN, LEN));
    }
    let mut fours = values.chunks_exact_mut(4 * line_len);
    for four in &mut fours {
        for start in (grouped..line_len).step_by(LEN) {
            sum_four(&mut four[start..], line_len, LEN.min(line_len - start));
        }
    }
    let last_lines = fours.into_remainder().chunks_exact_mut(line_len);
    for block in last_lines.flat_map(|line| line[grouped..].chunks_mut(LEN)) {
        let mut sum = 0.0;
        for value in block {
            sum += *value;
            *value = sum;
        }
    }
}
