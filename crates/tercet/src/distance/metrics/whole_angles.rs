//! For rows of small whole numbers, the distance as a function of the exact squared cosine, so that equal angles tie.

use super::rows::{Origin, rank};
use super::setup::total;
use crate::distance::kernel::{Exact, Workspace};
use crate::runtime::array::bits::non_zeros;
use crate::runtime::array::matrix::Matrix;
use crate::runtime::array::reduce::sum;
use crate::runtime::simd::{Simd, dispatch};

/// A prepared row is followed by its sum, unless that isn't needed, its product with itself, and a bit for each value
/// that isn't zero.
pub struct WholeAngles {
    pub width: usize,
    pub origin: Origin,
}

#[inline(always)]
fn is_whole(value: f64) -> bool {
    // The cast would keep a loop from vectorising.
    value == value.round_ties_even() && value.abs() <= i64::MAX as f64
}

impl WholeAngles {
    /// The product of two rows about their origins, in whole numbers, and a bound on those numbers.
    fn product(&self, x: &[f64], y: &[f64], totals: f64) -> (f64, f64) {
        let count = if self.origin == Origin::Zero { 1.0 } else { self.width as f64 };
        let products = count * dispatch!(S => sum::<S>(&x[..self.width], Some(&y[..self.width])));
        (if self.origin == Origin::Zero { products } else { products - totals }, products)
    }
}

impl Exact for WholeAngles {
    fn width(&self) -> usize {
        self.width + 2 + self.width.div_ceil(64)
    }

    fn may_suit(&self, row: Matrix) -> bool {
        self.origin == Origin::MeanRank
            || (0..self.width.min(4)).map(|k| row.get(0, k)).all(|value| value == value as i64 as f64)
    }

    fn prepare(&self, original: Matrix, out: &mut [f64], scratch: &mut Workspace) -> bool {
        let (row, rest) = out.split_at_mut(self.width);
        original.copy_to(row, self.width);
        if self.origin == Origin::MeanRank {
            rank(row, &mut scratch.order);
        }
        if !dispatch!(row.iter().fold(true, |all, &value| all & is_whole(value))) {
            return false;
        }
        rest[0] = 0.0;
        if self.origin != Origin::Zero {
            let start = row[0];
            row.iter_mut().for_each(|value| *value -= start);
            rest[0] = total(row);
        }
        let (square, size) = self.product(row, row, rest[0] * rest[0]);
        rest[1] = square;
        dispatch!(S => {
            for (word, values) in rest[2..].iter_mut().zip(row.chunks(64)) {
                *word = f64::from_bits(non_zeros::<<S as Simd>::F64>(values));
            }
        });
        size < (1u64 << 53) as f64
    }

    fn distance(&self, x: &[f64], y: &[f64]) -> f64 {
        // Most pairs of sparse counts share no column, and a search meets them all while they tie.
        let ([_, xx, x_bits @ ..], [_, yy, y_bits @ ..]) = (&x[self.width..], &y[self.width..]) else {
            unreachable!("both are prepared")
        };
        let are_disjoint = || x_bits.iter().zip(y_bits).all(|(x, y)| x.to_bits() & y.to_bits() == 0);
        if self.origin == Origin::Zero && xx * yy > 0.0 && are_disjoint() {
            return 1.0;
        }
        let (xy, _) = self.product(x, y, x[self.width] * y[self.width]);
        let (whole, along, across) = if xx * yy < (1u64 << 53) as f64 {
            (xx * yy, xy * xy, xx * yy - xy * xy)
        } else {
            let [xx, yy, size] = [*xx, *yy, xy.abs()].map(|value| u128::from(value as u64));
            ((xx * yy) as f64, (size * size) as f64, (xx * yy - size * size) as f64)
        };
        let (cosine, squared_sine) = ((along / whole).sqrt(), across / whole);
        if xy > 0.0 { squared_sine / (1.0 + cosine) } else { 1.0 + cosine }
    }
}
