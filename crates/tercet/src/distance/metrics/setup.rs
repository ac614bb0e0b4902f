//! What a metric builds its kernel from.

use crate::ElementType;
use crate::runtime::array::buffer::{copy_of, vec_of};
use crate::runtime::array::matrix::Matrix;
use crate::runtime::array::reduce;
use crate::runtime::simd::dispatch;

#[derive(Clone, Copy)]
pub struct Setup<'a> {
    pub p: f64,
    /// May be 0, though the rows then come as one zero.
    pub width: usize,
    /// `w`, `V` or `VI`, in C order.
    pub given: Option<&'a [f64]>,
    /// What [`estimate`](super::estimate) made of the rows, in place of a missing `V` or `VI`.
    pub estimate: Option<&'a [f64]>,
    /// The periodic box.
    pub sides: Option<&'a [f64]>,
    pub result: ElementType,
    pub inputs: [ElementType; 2],
    /// Some of the rows. y's come last.
    pub sample: &'a [Matrix<'a>],
}

impl Setup<'_> {
    /// Whether `f32` holds the result and the input, and the weights with room to spare.
    pub fn is_single(&self) -> bool {
        let is_moderate = |&weight: &f64| weight == 0.0 || (1e-12..1e12).contains(&weight);
        self.result.fits_f32()
            && self.inputs.iter().all(|input| input.fits_f32())
            && self.given.is_none_or(|weights| weights.iter().all(is_moderate))
    }

    pub fn owned_weights(&self) -> Option<Vec<f64>> {
        self.given.map(copy_of)
    }

    /// For metrics that a common factor doesn't change: weights whose sum can't overflow.
    pub fn relative_weights(&self) -> Option<Vec<f64>> {
        let scale = unit_scale(self.given?.iter().fold(0.0, |most, &weight| weight.max(most)));
        // Where they span many orders, the heaviest moves up, as far as a product of two allows.
        let is_wide = self.given?.iter().any(|&weight| weight > 0.0 && weight * scale < 1e-50);
        let scale = if is_wide { (scale * 2f64.powi(400)).min(2f64.powi(1023)) } else { scale };
        Some(vec_of(self.given?.iter().map(|weight| weight * scale)))
    }
}

pub fn total(weights: &[f64]) -> f64 {
    dispatch!(S => reduce::sum::<S>(weights, None))
}

/// The power of two that brings `size` close to 1.
#[inline]
pub fn unit_scale(size: f64) -> f64 {
    f64::from_bits((2046 - (size.to_bits() >> 52 & 0x7ff).clamp(1, 2045)) << 52)
}

/// `scaled` gives a distance times a factor. One whose terms may have been subnormal is found again, far above them.
pub fn without_underflow(scaled: impl Fn(f64) -> f64) -> f64 {
    let (distance, lift) = (scaled(1.0), 2f64.powi(600));
    let lifted = (distance < 1e-280).then(|| scaled(lift) / lift);
    lifted.filter(|lifted| lifted.is_finite()).unwrap_or(distance)
}
