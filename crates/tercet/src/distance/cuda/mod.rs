//! Distances on a GPU. A [`measure`] chooses the tiles of the matrix, a search ([`nearest`]) takes a window of it
//! at a time, and the backward passes are in [`gradient`].

mod gradient;
mod measure;
mod nearest;
mod units;

use self::measure::{Measure, Tiles};
use super::Distances;
use super::operands::Form;
use crate::runtime::cuda::Gpu;
use crate::runtime::cuda::array::{DeviceArray, DeviceView};
use crate::{ElementType, Result};

pub use self::{gradient::DeviceGradients, nearest::DeviceNearest};

/// Distances, for Minkowski's of every order, its names, sqeuclidean, cosine and dot, without weights or a box.
/// They always subtract first, whatever the [`ComputeMode`](crate::ComputeMode).
/// `result` is `F32` or `F64`.
impl Gpu<'_> {
    /// See [`Distances::cdist`].
    pub fn cdist<'v>(
        &self,
        options: &Distances,
        x: impl Into<DeviceView<'v>>,
        y: impl Into<DeviceView<'v>>,
        result: ElementType,
    ) -> Result<DeviceArray> {
        self.matrix(options, &[self.input("x", x)?, self.input("y", y)?], Form::Full, result)
    }

    /// See [`Distances::pdist`].
    pub fn pdist<'v>(
        &self,
        options: &Distances,
        x: impl Into<DeviceView<'v>>,
        result: ElementType,
    ) -> Result<DeviceArray> {
        self.matrix(options, &[self.input("x", x)?], Form::Condensed, result)
    }

    /// `sides` are x and y, or x alone if it is both.
    fn matrix(
        &self,
        options: &Distances,
        sides: &[DeviceView],
        form: Form,
        result: ElementType,
    ) -> Result<DeviceArray> {
        let measure = Measure::new(options, sides, result, &[])?;
        let out = self.result(&measure.shapes.result_shape(form), result)?;
        if out.len() > 0 {
            let rows = measure.rows(self, false)?;
            // SAFETY: `out` has the result's shape.
            unsafe { measure.fill(self, &Tiles::whole(&measure, &rows, form, &out)?) }?;
        }
        Ok(out)
    }
}
