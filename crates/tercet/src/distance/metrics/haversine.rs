//! The angle between two points on a sphere, from the chords to one of them and to its antipode. The
//! shorter chord gives the angle without cancellation.

use std::f64::consts::PI;

use super::minkowski::SquaredDiff;
use super::rows::each_row;
use super::setup::Setup;
use crate::Result;
use crate::distance::kernel::{
    AnyKernel, Combine, Geometry, Identity, Kernel, MAX_SUMS, Transform, Workspace, either, term,
};
use crate::runtime::array::matrix::Matrix;
use crate::runtime::simd::{Lanes, Real};

/// `asin(s) / s` in `s²` on [0, 1/2]: a Chebyshev fit, highest degree first, within 2e-08.
const ARCSINE_F32: [f64; 8] = [
    0.10967398323879114,
    -0.09008621671077405,
    0.07553975382221965,
    0.01673138895046739,
    0.046480849462936874,
    0.07488114441822327,
    0.16666954671609344,
    0.9999999887111962,
];
/// The same, within 1e-16.
const ARCSINE_F64: [f64; 18] = [
    0.7052735073244606,
    -2.4213345116985456,
    3.9651660247789384,
    -3.974232006625551,
    2.733327968715509,
    -1.3361380175788322,
    0.4950065878219168,
    -0.12408231204352452,
    0.03675841815436629,
    0.007444628520337835,
    0.014425198539078435,
    0.01731559954431618,
    0.022374245713577247,
    0.03038186720347429,
    0.04464285887635292,
    0.07499999997954958,
    0.166666666666762,
    0.9999999999999999,
];

pub fn build(setup: &Setup) -> Result<AnyKernel> {
    either!(setup.result.fits_f32(), kernel())
}

fn kernel<T: Real>() -> Kernel<T> {
    Kernel { geometry: Some(Geometry::Arc), ..Kernel::new(SquaredDiff, Identity) }
        .and(SquaredSum)
        .combined(Angle)
        .after(OnSphere)
}

term!(SquaredSum {} | sum, x, y | (x + y).mul_add(x + y, sum));

struct OnSphere;

impl<T: Real> Transform<T> for OnSphere {
    fn width(&self) -> usize {
        3
    }

    fn cycles(&self) -> f64 {
        50.0
    }

    fn apply(&self, rows: Matrix, out: &mut [T], scratch: &mut Workspace) {
        each_row(rows, out, &mut scratch.wide, |row, out| {
            let ((height, radius), (sine, cosine)) = (row[0].sin_cos(), row[1].sin_cos());
            out.copy_from_slice(&[radius * cosine, radius * sine, height].map(T::of));
        });
    }
}

#[derive(Clone, Copy)]
struct Angle;

impl Combine for Angle {
    const SUMS: usize = 2;

    #[inline(always)]
    fn combine<V: Lanes>(self, [direct, opposite, ..]: [V; MAX_SUMS], _: V, _: V) -> V {
        let is_far = opposite.lt(direct);
        let squared_chord = is_far.select(opposite, direct);
        let z = squared_chord * V::of(0.25);
        let ratio = if V::Scalar::IS_F32 { z.polynomial(&ARCSINE_F32) } else { z.polynomial(&ARCSINE_F64) };
        let angle = squared_chord.sqrt() * ratio;
        is_far.select(V::of(PI) - angle, angle)
    }
}
