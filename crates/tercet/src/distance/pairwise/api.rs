//! `cdist`, `pdist` and `paired`.

use ndarray::ArrayD;

use super::out::Out;
use super::{matrix, paired};
use crate::distance::call::{Call, Sample};
use crate::distance::kernel::with_kernel;
use crate::distance::operands::Form;
use crate::distance::options::Distances;
use crate::distance::pairing::paired_shape;
use crate::distance::parameters::Parameters;
use crate::runtime::array::batch::c_strides;
use crate::runtime::array::buffer;
use crate::runtime::exec::operation;
use crate::runtime::exec::watch::expect;
use crate::{Float, Result, View, ViewMut};

impl Distances<'_> {
    /// The distance from each row of `x`, `(..., P, M)`, to each row of `y`, `(..., R, M)`, as `(..., P, R)`.
    /// The leading dimensions broadcast.
    ///
    /// For every `p`, each entry's relative error is at most `1e-5` for `f32` and `1e-13` for `f64` (`1/p`
    /// times that for `p < 1`), plus the smallest subnormal. A NaN in either row gives NaN.
    pub fn cdist<'v, T: Float>(&self, x: impl Into<View<'v>>, y: impl Into<View<'v>>) -> Result<ArrayD<T>> {
        self.matrix(x.into(), y.into(), Form::Full)
    }

    /// Like [`Self::cdist`], into an array of the result's shape.
    ///
    /// ```
    /// # use {ndarray::array, tercet::*};
    /// let mut out = ndarray::Array2::<f32>::zeros((1, 2));
    /// Distances::new().cdist_into(&array![[0, 0]], &array![[3, 4], [0, 1]], &mut out)?;
    /// assert_eq!(out, array![[5.0, 1.0]]);
    /// # Ok::<(), tercet::Error>(())
    /// ```
    pub fn cdist_into<'v>(
        &self,
        x: impl Into<View<'v>>,
        y: impl Into<View<'v>>,
        out: impl Into<ViewMut<'v>>,
    ) -> Result<()> {
        self.matrix_into(x.into(), y.into(), out.into(), Form::Full)
    }

    /// The distances between the rows of `x`, `(..., P, M)`, as `(..., P(P-1)/2)`: row 0 to each later row,
    /// then row 1, and so on.
    ///
    /// ```
    /// # use {ndarray::array, tercet::*};
    /// assert_eq!(Distances::new().pdist::<f64>(&array![[0], [1], [5]])?, array![1.0, 5.0, 4.0].into_dyn());
    /// # Ok::<(), tercet::Error>(())
    /// ```
    pub fn pdist<'v, T: Float>(&self, x: impl Into<View<'v>>) -> Result<ArrayD<T>> {
        let x = x.into();
        self.matrix(x.clone(), x, Form::Condensed)
    }

    /// Like [`Self::pdist`], into an array of the result's shape.
    pub fn pdist_into<'v>(&self, x: impl Into<View<'v>>, out: impl Into<ViewMut<'v>>) -> Result<()> {
        let x = x.into();
        self.matrix_into(x.clone(), x, out.into(), Form::Condensed)
    }

    /// The distance from each row of `x`, `(..., M)`, to the same row of `y`, `(..., M)`, as `(...)`. The leading
    /// dimensions broadcast, and the bounds are those of [`Self::cdist`]. A default `V` or `VI` is estimated once,
    /// from all the rows of both.
    ///
    /// ```
    /// # use {ndarray::array, tercet::*};
    /// let (x, y) = (array![[0, 0], [1, 1]], array![[3, 4], [1, 2]]);
    /// assert_eq!(Distances::new().paired::<f64>(&x, &y)?, array![5.0, 1.0].into_dyn());
    /// # Ok::<(), tercet::Error>(())
    /// ```
    pub fn paired<'v, T: Float>(&self, x: impl Into<View<'v>>, y: impl Into<View<'v>>) -> Result<ArrayD<T>> {
        let (x, y) = (x.into(), y.into());
        operation(|| {
            let shape = paired_shape(&x, &y)?;
            let parameters = Parameters::new(self, x.shape[x.ndim() - 1])?;
            expect(&shape);
            let fill = |out: ViewMut| match shape.contains(&0) {
                true => Ok(()),
                false => paired::fill(&parameters, self.mode, [&x, &y], out),
            };
            // SAFETY: it writes every element.
            unsafe { filled(&shape, fill) }
        })
    }

    fn matrix<T: Float>(&self, x: View, y: View, form: Form) -> Result<ArrayD<T>> {
        operation(|| {
            let call = Call::new(self, x, y)?;
            // SAFETY: `fill` writes every element.
            unsafe { filled(&call.operands.result_shape(form), |out| fill(&call, out, form)) }
        })
    }

    fn matrix_into(&self, x: View, y: View, out: ViewMut, form: Form) -> Result<()> {
        operation(|| {
            let call = Call::new(self, x, y)?;
            out.layout.require_shape("out", &call.operands.result_shape(form))?;
            fill(&call, out, form)
        })
    }
}

/// # Safety
/// `fill` writes every element, unless it fails.
unsafe fn filled<T: Float>(shape: &[usize], fill: impl FnOnce(ViewMut) -> Result<()>) -> Result<ArrayD<T>> {
    let (mut values, strides) = (buffer::uninit::<T>(shape)?, c_strides(shape, size_of::<T>()));
    // SAFETY: `values` has room for this layout, and nothing else uses it yet.
    fill(unsafe { ViewMut::from_raw_parts(values.as_mut_ptr().cast::<T>(), shape, &strides) })?;
    // SAFETY: passed on.
    Ok(unsafe { buffer::into_array(values, shape) })
}

/// Writes every element of `out`, which has the result's shape.
fn fill(call: &Call, out: ViewMut, form: Form) -> Result<()> {
    expect(&out.layout.shape);
    if out.layout.shape.contains(&0) {
        return Ok(());
    }
    let (result, sample) =
        (out.layout.element, if form == Form::Full { Sample::Both } else { Sample::OnlyY });
    if call.parameters.are_estimated() && call.operands.items() > 1 {
        // A refused call writes nothing, and holding every item's kernel could outgrow the result.
        call.each_kernel(result, sample, |_, _| Ok(()))?;
    }
    let mut out = Out::new(out, form);
    call.each_kernel(result, sample, |kernel, items| {
        with_kernel!(kernel, |kernel| matrix::fill(kernel, call.mode, &call.operands, items, &mut out));
        Ok(())
    })
}
