//! Cosine is half the squared distance between unit rows, so its gradient is theirs, projected and scaled.

use std::ops::Range;

use crate::distance::kernel::{Transform, Workspace};
use crate::runtime::array::batch::{Batch, c_strides};
use crate::runtime::array::buffer::{self, Scratch};
use crate::runtime::array::matrix::Matrix;
use crate::runtime::array::reduce::sum;
use crate::runtime::exec::threads::{ranges, share};
use crate::runtime::simd::{Real, dispatch};
use crate::{Result, View};

pub fn gradients<T: Real>(
    unit: &dyn Transform<T>,
    weights: Option<&[f64]>,
    sides: &[View],
    of_units: impl FnOnce(&[View]) -> Result<[Vec<T>; 2]>,
) -> Result<[Vec<T>; 2]> {
    let mut units = Vec::new();
    for side in sides {
        let mut values = buffer::zeros(&side.shape)?;
        each_group(side, &mut values, |scratch: &mut Workspace, rows, _, out| unit.apply(rows, out, scratch));
        units.push(values);
    }
    let views = sides.iter().zip(&units).map(|(side, values)| {
        // SAFETY: the values are an array of this shape, in C order.
        unsafe {
            View::from_raw_parts(
                values.as_ptr().cast(),
                T::TYPE,
                &side.shape,
                &c_strides(&side.shape, size_of::<T>()),
            )
        }
    });
    let mut gradients = of_units(&views.collect::<Vec<_>>())?;

    let roots: Vec<_> = weights.unwrap_or_default().iter().map(|weight| weight.sqrt()).collect();
    for ((side, units), gradient) in sides.iter().zip(&units).zip(&mut gradients) {
        each_group(side, gradient, |scratch: &mut Scratch<f64>, rows, place, gradient| {
            let width = rows.columns();
            let groups = units[place].chunks_exact(width).zip(gradient.chunks_exact_mut(width));
            for (index, (unit, gradient)) in groups.enumerate() {
                project(rows.row(index), unit, &roots, gradient, scratch.take(3 * width));
            }
        });
    }
    Ok(gradients)
}

/// Turns the gradient with respect to a unit row into that with respect to the row.
fn project<T: Real>(row: Matrix, unit: &[T], roots: &[f64], gradient: &mut [T], scratch: &mut [f64]) {
    // A row without a direction has no gradient, unless nothing depends on it.
    if gradient.iter().all(|value| *value == T::zero()) {
        return;
    }
    let (values, rest) = scratch.split_at_mut(unit.len());
    let (direction, change) = rest.split_at_mut(unit.len());
    row.copy_to(values, unit.len());
    dispatch!(S => {
        values.iter_mut().zip(roots).for_each(|(value, root)| *value *= root);
        direction.iter_mut().zip(unit).for_each(|(wide, value)| *wide = value.wide());
        change.iter_mut().zip(&*gradient).for_each(|(wide, value)| *wide = value.wide());
        let (length, along) = (sum::<S>(values, Some(direction)), sum::<S>(change, Some(direction)));
        change.iter_mut().zip(&*direction).for_each(|(change, direction)| *change = (*change - along * direction) / length);
        change.iter_mut().zip(roots).for_each(|(change, root)| *change *= root);
        gradient.iter_mut().zip(&*change).for_each(|(value, &wide)| *value = T::of(wide));
    });
}

/// Calls `visit` with groups of a side's rows, their place in `values`, which has its shape, and the values there.
fn each_group<T: Real, S: Default>(
    side: &View,
    mut values: &mut [T],
    visit: impl Fn(&mut S, Matrix, Range<usize>, &mut [T]) + Sync,
) {
    let [ref leading @ .., rows, width] = side.shape[..] else { unreachable!("the shapes are checked") };
    let (batch, len) = (Batch::new(leading, [(leading, &side.strides)]), values.len());
    if len == 0 {
        return;
    }
    let groups = (0..batch.len())
        .flat_map(|item| ranges(rows, (1 + 16_384 / width).min(256)).map(move |rows| (item, rows)));
    let groups = groups.map(|(item, rows)| {
        let first = len - values.len();
        let own = values.split_off_mut(..rows.len() * width).expect("a value for each coordinate");
        // SAFETY: the batch was built from the side's leading axes.
        (unsafe { side.last_matrix(batch.offsets(item)[0]) }.slice_rows(rows), first..first + own.len(), own)
    });
    share(groups, 3.0 * len as f64, |groups| {
        let mut scratch = S::default();
        groups.for_each(|(rows, place, values)| visit(&mut scratch, rows, place, values));
    });
}
