//! Cosine and correlation are half the squared distance between unit rows, so the gradient is theirs, projected and scaled.

use std::ops::Range;

use crate::distance::kernel::{Transform, Workspace};
use crate::distance::metrics::Formula;
use crate::distance::parameters::Parameters;
use crate::runtime::array::batch::{Batch, c_strides};
use crate::runtime::array::buffer::{self, Scratch};
use crate::runtime::array::matrix::Matrix;
use crate::runtime::array::reduce::sum;
use crate::runtime::exec::threads::share;
use crate::runtime::simd::{Real, dispatch};
use crate::{Result, View};

/// `of_units` gets the sides with unit rows where they are `wanted`, since the others needn't be held whole.
pub fn gradients<T: Real>(
    unit: &dyn Transform<T>,
    parameters: &Parameters,
    (sides, wanted): (&[View], [bool; 2]),
    of_units: impl FnOnce(&[View]) -> Result<[Vec<T>; 2]>,
) -> Result<[Vec<T>; 2]> {
    let (mut units, mut views) = ([Vec::new(), Vec::new()], sides.to_vec());
    for ((side, values), _) in
        views.iter_mut().zip(&mut units).zip(wanted).filter(|(_, is_wanted)| *is_wanted)
    {
        *values = buffer::zeros(&side.shape)?;
        each_group(side, values, |scratch: &mut Workspace, rows, _, out| unit.apply(rows, out, scratch));
        let (shape, strides) = (&side.shape, c_strides(&side.shape, size_of::<T>()));
        // SAFETY: the values are an array of this shape, in C order, and outlive the view.
        *side = unsafe { View::from_raw_parts(values.as_ptr().cast(), T::TYPE, shape, &strides) };
    }
    let mut gradients = of_units(&views)?;

    let projection = Projection::new(parameters);
    for ((side, units), gradient) in sides.iter().zip(&units).zip(&mut gradients) {
        each_group(side, gradient, |scratch: &mut Scratch<f64>, rows, place, gradient| {
            let width = rows.columns();
            let groups = units[place].chunks_exact(width).zip(gradient.chunks_exact_mut(width));
            for (index, (unit, gradient)) in groups.enumerate() {
                projection.apply(rows.row(index), unit, gradient, scratch.take(3 * width));
            }
        });
    }
    Ok(gradients)
}

/// Turns the gradient with respect to a unit row into that with respect to the row. Taking the mean away adds no
/// step here, since every unit row has lost its own.
struct Projection {
    /// Those of the weights, if there are any.
    roots: Vec<f64>,
    /// For correlation: each coordinate's part in the mean.
    parts: Option<Vec<f64>>,
}

impl Projection {
    fn new(parameters: &Parameters) -> Self {
        let parts = (parameters.formula() == Some(Formula::Correlation)).then(|| {
            let weights =
                parameters.given().map_or_else(|| buffer::filled(1.0, parameters.width), buffer::copy_of);
            let heaviest = weights.iter().copied().fold(0.0, f64::max);
            let relative = buffer::vec_of(weights.iter().map(|weight| weight / heaviest));
            let total = dispatch!(S => sum::<S>(&relative, None));
            buffer::vec_of(relative.iter().map(|weight| weight / total))
        });
        Self {
            roots: buffer::vec_of(parameters.given().unwrap_or_default().iter().map(|weight| weight.sqrt())),
            parts,
        }
    }

    fn apply<T: Real>(&self, row: Matrix, unit: &[T], gradient: &mut [T], scratch: &mut [f64]) {
        // A row without a direction has no gradient, unless nothing depends on it.
        if gradient.iter().all(|value| *value == T::zero()) {
            return;
        }
        let (values, rest) = scratch.split_at_mut(unit.len());
        let (direction, change) = rest.split_at_mut(unit.len());
        row.copy_to(values, unit.len());
        dispatch!(S => {
            let mut shrink = 1.0;
            if let Some(parts) = &self.parts {
                // Halves can't overflow when they are subtracted.
                shrink = 0.5;
                let mean = sum::<S>(values, Some(parts));
                values.iter_mut().for_each(|value| *value = *value * shrink - mean * shrink);
            }
            values.iter_mut().zip(&self.roots).for_each(|(value, root)| *value *= root);
            direction.iter_mut().zip(unit).for_each(|(wide, value)| *wide = value.wide());
            change.iter_mut().zip(&*gradient).for_each(|(wide, value)| *wide = value.wide());
            let (mut length, along) = (sum::<S>(values, Some(direction)), sum::<S>(change, Some(direction)));
            if length.is_infinite() {
                values.iter_mut().for_each(|value| *value *= f64::EPSILON);
                (length, shrink) = (sum::<S>(values, Some(direction)), shrink * f64::EPSILON);
            }
            change.iter_mut().zip(&*direction).for_each(|(change, direction)| *change = (*change - along * direction) / length);
            change.iter_mut().zip(&self.roots).for_each(|(change, root)| *change *= root);
            gradient.iter_mut().zip(&*change).for_each(|(value, &wide)| *value = T::of(wide * shrink));
        });
    }
}

/// Calls `visit` with groups of a side's rows, their place in `values`, which has its shape, and the values there.
fn each_group<T: Real, S: Default>(
    side: &View,
    mut values: &mut [T],
    visit: impl Fn(&mut S, Matrix, Range<usize>, &mut [T]) + Sync,
) {
    let (last, len) = (side.ndim() - 1, values.len());
    let (width, mut batch) =
        (side.shape[last], Batch::new(&side.shape[..last], [(&side.shape[..last], &side.strides)]));
    let (rows, row_stride) = batch.axes.pop().map_or((1, 0), |axis| (axis.len, axis.strides[0]));
    if len == 0 {
        return;
    }
    let group_len = (1 + 16_384 / width).min(256);
    let groups_per_item = rows.div_ceil(group_len);
    let groups = (0..batch.len() * groups_per_item).map(|group| {
        let (item, start) = (group / groups_per_item, group % groups_per_item * group_len);
        let (rows, first) = (start..rows.min(start + group_len), len - values.len());
        let own = values.split_off_mut(..rows.len() * width).expect("a value for each coordinate");
        let data = side.data.wrapping_offset(batch.offsets(item)[0] + rows.start as isize * row_stride);
        let (rows, columns) = ((rows.len(), row_stride), (width, side.strides[last]));
        // SAFETY: the items, the rows and the columns are the side's own axes.
        (unsafe { Matrix::from_raw_parts(data, side.element, rows, columns) }, first..first + own.len(), own)
    });
    share(groups, 3.0 * len as f64, |groups| {
        let mut scratch = S::default();
        groups.for_each(|(rows, place, values)| visit(&mut scratch, rows, place, values));
    });
}
