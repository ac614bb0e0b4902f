//! A point amid some rows, to subtract from them so that their products cancel less.

use crate::runtime::array::buffer::Scratch;
use crate::runtime::array::matrix::Matrix;
use crate::runtime::simd::{Lanes, Real, dispatch};

/// Each coordinate's median of medians over 27 evenly spread rows. Unlike a mean, it ignores outliers, and
/// it is one of the data's values, so whole numbers stay whole.
pub fn choose_centre<T: Real>(y: Matrix, scratch: &mut Scratch<T>, centre: &mut [T]) {
    const SAMPLES: usize = 27;
    let stride = centre.len();
    let samples = scratch.take(SAMPLES * stride);
    for (index, sample) in samples.chunks_exact_mut(stride).enumerate() {
        // Each triple spans the block, in case its rows are sorted.
        let spread = index % 3 * 9 + index / 3;
        y.row(spread * y.rows() / SAMPLES).copy_to(sample, stride);
        sample[y.columns()..].fill(T::zero());
    }
    dispatch!(S => {
        for start in (0..stride).step_by(<T::Vector<S>>::LANES) {
            let mut values = [<T::Vector<S>>::zero(); SAMPLES];
            for (index, value) in values.iter_mut().enumerate() {
                *value = Lanes::load(&samples[index * stride + start..]);
            }
            for medians in [9, 3, 1] {
                for index in 0..medians {
                    let [a, b, c] = [values[3 * index], values[3 * index + 1], values[3 * index + 2]];
                    values[index] = a.min(b).max(a.max(b).min(c));
                }
            }
            (values[0] & values[0].is_finite()).store(&mut centre[start..]);
        }
    });
}
