//! Which samples are missing.

use super::lines::{Inputs, LineBatch};
use super::options::Missing;
use super::tile::Tile;
use crate::runtime::array::{buffer::Scratch, matrix::Matrix};
use crate::runtime::exec::{threads::ranges, watch::checkpoint};
use crate::runtime::simd::dispatch;

/// Sets 1 for each missing one of the tile's `samples`, which have this `margin`, and 0 for the others.
pub fn flag_missing(
    batch: &LineBatch,
    tile: &Tile,
    margin: usize,
    samples: &[f64],
    flags: &mut [f64],
    copy: &mut Scratch<f64>,
) {
    let nan_is_missing = batch.missing != Missing::Propagate;
    dispatch!(
        flags.iter_mut().zip(samples).for_each(|(flag, y)| *flag = f64::from(y.is_nan() & nan_is_missing))
    );
    let other_y = batch.inputs.other_y.filter(|_| nan_is_missing);
    for (source, is_mask) in [(batch.inputs.mask, true), (other_y, false)] {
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

/// Looks along one line for the far side of a gap.
#[derive(Default)]
pub struct Search {
    samples: Scratch<f64>,
    flags: Scratch<f64>,
    copy: Scratch<f64>,
}

impl Search {
    /// The nearest sample that is present, after `sample` or before it.
    pub fn next_present(
        &mut self,
        batch: &LineBatch,
        line: usize,
        sample: usize,
        is_ahead: bool,
    ) -> Option<usize> {
        /// Most gaps end within so many samples. Longer ones are searched a tile at a time.
        const NEAR: usize = 16;
        const TILE: usize = 1024;
        let count = if is_ahead { batch.grid.panels - sample } else { sample };
        let at = |offset: usize| if is_ahead { sample + 1 + offset } else { sample - 1 - offset };
        let near = (0..count.min(NEAR)).map(at).find(|&other| is_present(batch, line, other));
        near.or_else(|| {
            let batch = batch.lines(line..line + 1);
            ranges(count, TILE).find_map(|offsets| {
                checkpoint(offsets.len());
                let (near, far) = (at(offsets.start), at(offsets.end - 1));
                let tile = Tile { lines: 1, panels: near.min(far)..near.max(far), is_across: false };
                let (samples, flags) = (self.samples.take(offsets.len()), self.flags.take(offsets.len()));
                tile.copy_samples(batch.inputs.y, 0, samples);
                flag_missing(&batch, &tile, 0, samples, flags, &mut self.copy);
                let has_any = dispatch!(flags.iter().fold(false, |any, &flag| any | (flag == 0.0)));
                has_any.then(|| offsets.map(at).find(|other| flags[other - tile.panels.start] == 0.0))?
            })
        })
    }
}

pub fn is_present(batch: &LineBatch, line: usize, sample: usize) -> bool {
    let Inputs { y, other_y, mask, .. } = batch.inputs;
    let at = |values: Option<Matrix>| values.map_or(0.0, |values| values.get(line, sample));
    let has_nan = y.get(line, sample).is_nan() || at(other_y).is_nan();
    at(mask) == 0.0 && (!has_nan || batch.missing == Missing::Propagate)
}
