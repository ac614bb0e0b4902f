//! Which samples are missing.

use super::lines::{Inputs, LineBatch};
use super::options::Missing;
use super::tile::Tile;
use crate::runtime::array::{buffer::Scratch, matrix::Matrix};
use crate::runtime::exec::watch::checkpoint;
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

pub fn is_present(batch: &LineBatch, line: usize, sample: usize) -> bool {
    let Inputs { y, other_y, mask, .. } = batch.inputs;
    checkpoint(1);
    let at = |values: Option<Matrix>| values.map_or(0.0, |values| values.get(line, sample));
    !y.get(line, sample).is_nan() && !at(other_y).is_nan() && at(mask) == 0.0
}
