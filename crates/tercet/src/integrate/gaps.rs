//! Missing samples: drops the panels that touch them, and bridges each gap at its far side.

use super::Missing;
use super::areas::trapezoid;
use super::lines::{Inputs, Strip};
use super::tile::Tile;
use crate::runtime::array::buffer::Scratch;
use crate::runtime::array::matrix::Matrix;
use crate::runtime::exec::watch::checkpoint;
use crate::runtime::simd::{Lanes, MAX_LANES, Simd, dispatch, kept_if, set_bits};

#[derive(Default)]
pub struct Gaps {
    /// 1 for each missing sample of the tile.
    flags: Scratch<f64>,
    copy: Scratch<f64>,
}

impl Gaps {
    /// `samples` are the tile's, without a margin.
    pub fn mend(&mut self, missing: Missing, strip: &Strip, tile: &Tile, samples: &[f64], areas: &mut [f64]) {
        let flags = self.flags.take(samples.len() + MAX_LANES);
        flag_missing(missing, strip, tile, 0, samples, flags, &mut self.copy);

        let (pitch, run_len) = (tile.pitch(), samples.len() / tile.runs());
        for (run, areas) in areas.chunks_exact_mut(run_len - pitch).enumerate() {
            let (starts, ends) = (&flags[run * run_len..], &flags[run * run_len + pitch..]);
            dispatch!({
                for ((area, start), end) in areas.iter_mut().zip(starts).zip(ends) {
                    *area = kept_if(start + end == 0.0, *area);
                }
            });
            if missing != Missing::Bridge {
                continue;
            }
            dispatch!(S => {
                for first in (0..areas.len()).step_by(16) {
                    let load = <S as Simd>::F64x16::load;
                    let last_of_gap = load(&ends[first..]).lt(load(&starts[first..])).bits();
                    for index in set_bits(last_of_gap).map(|bit| first + bit).filter(|&index| index < run_len - pitch) {
                        let (line, offset) = if tile.is_across { (index % pitch, index / pitch) } else { (run, index) };
                        areas[index] = bridge(strip, line, tile.panels.start + offset + 1);
                    }
                }
            });
        }
    }
}

/// Sets 1 for each missing one of the tile's `samples`, which have this `margin`, and 0 for the others.
pub fn flag_missing(
    missing: Missing,
    strip: &Strip,
    tile: &Tile,
    margin: usize,
    samples: &[f64],
    flags: &mut [f64],
    copy: &mut Scratch<f64>,
) {
    let nan_is_missing = missing != Missing::Propagate;
    dispatch!(
        flags.iter_mut().zip(samples).for_each(|(flag, y)| *flag = f64::from(y.is_nan() & nan_is_missing))
    );
    let other_y = strip.inputs.other_y.filter(|_| nan_is_missing);
    for (source, is_mask) in [(strip.inputs.mask, true), (other_y, false)] {
        let Some(source) = source else { continue };
        let copy = copy.take(samples.len());
        tile.copy_samples(source, margin, copy);
        dispatch!({
            for (flag, &value) in flags.iter_mut().zip(&*copy) {
                *flag = f64::from((*flag != 0.0) | value.is_nan() | is_mask & (value != 0.0));
            }
        });
    }
}

pub fn is_present(strip: &Strip, line: usize, sample: usize) -> bool {
    let Inputs { y, other_y, mask, .. } = strip.inputs;
    checkpoint(1);
    let at = |values: Option<Matrix>| values.map_or(0.0, |values| values.get(line, sample));
    !y.get(line, sample).is_nan() && !at(other_y).is_nan() && at(mask) == 0.0
}

/// The area from a line's last sample before a gap, if it has one, to the sample `end` after it.
fn bridge(strip: &Strip, line: usize, end: usize) -> f64 {
    let y = strip.inputs.y;
    let Some(start) = (0..end - 1).rfind(|&sample| is_present(strip, line, sample)) else { return 0.0 };
    trapezoid(y.get(line, start), y.get(line, end), strip.grid.line(line).between(start, end))
}
