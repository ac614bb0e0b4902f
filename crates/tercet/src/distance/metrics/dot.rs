//! The inner product, the one metric where greater is nearer.

use super::setup::{Setup, unit_scale};
use crate::Result;
use crate::distance::kernel::{AnyKernel, Dot, Finish, Geometry, Kernel, Pair, PowerLaw, either};
use crate::runtime::simd::{Lanes, Real};

pub fn build(setup: &Setup) -> Result<AnyKernel> {
    either!(setup.is_single(), kernel(setup.width))
}

fn kernel<T: Real>(width: usize) -> Kernel<T> {
    let tiniest = T::min_positive_value();
    let (floor, min_magnitude) = (tiniest * T::of(width as f64), tiniest.sqrt());
    Kernel {
        floor,
        min_magnitude,
        suspects_nan: true,
        degree: 2.0,
        is_homogeneous: true,
        geometry: Some(Geometry::Dot),
        ..Kernel::new(Dot, Signed)
    }
    .with_fallback(scaled_dot)
}

#[derive(Clone, Copy)]
struct Signed;

impl Finish for Signed {
    const IS_SIGNED: bool = true;

    #[inline(always)]
    fn distance<V: Lanes>(self, sum: V) -> V {
        sum
    }

    fn law(self) -> PowerLaw {
        PowerLaw { factor: 1.0, order: 1.0 }
    }
}

/// Brings both rows close to 1 first, so that no product leaves the range.
fn scaled_dot(pair: Pair) -> f64 {
    let (x_size, y_size, special) = pair.fold((0.0, 0.0, 0.0), |(x_size, y_size, special), _, x, y| {
        let term = if x.is_finite() && y.is_finite() { 0.0 } else { x * y };
        (x.abs().max(x_size), y.abs().max(y_size), special + term)
    });
    if special != 0.0 {
        return special;
    }
    let (x_scale, y_scale) = (unit_scale(x_size), unit_scale(y_size));
    let sum = pair.sum(|_, x, y| (x * x_scale) * (y * y_scale));
    if (x_scale > 1.0) == (y_scale > 1.0) { sum / x_scale / y_scale } else { sum / (x_scale * y_scale) }
}
