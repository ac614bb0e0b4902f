//! `nearest` and `within`.

use super::collector::Request;
use super::radius::Within;
use super::scan::Search;
use super::top_k::Nearest;
use super::{radius, top_k};
use crate::distance::call::{Call, Sample};
use crate::distance::kernel::with_kernel;
use crate::distance::options::Distances;
use crate::runtime::array::buffer;
use crate::runtime::exec::{operation, watch};
use crate::{ElementType, Error, Float, Result, View};

impl Distances<'_> {
    /// The `k` rows of `y` closest to each row of `x`, exactly. Ties go to the lower index, and NaN comes
    /// last. `k` may be at most the number of rows in `y`.
    pub fn nearest<'v, T: Float>(
        &self,
        x: impl Into<View<'v>>,
        y: impl Into<View<'v>>,
        k: usize,
    ) -> Result<Nearest<T>> {
        self.top_k(x.into(), Some(y.into()), k)
    }

    /// Like [`Self::nearest`] among the rows of `x`, without each row's own index.
    ///
    /// ```
    /// # use {ndarray::array, tercet::*};
    /// let farthest = Distances::new().largest(true).nearest_others::<f64>(&array![[0], [1], [5]], 1)?;
    /// assert_eq!(farthest.indices, array![[2], [2], [0]].into_dyn());
    /// # Ok::<(), tercet::Error>(())
    /// ```
    pub fn nearest_others<'v, T: Float>(&self, x: impl Into<View<'v>>, k: usize) -> Result<Nearest<T>> {
        self.top_k(x.into(), None, k)
    }

    /// The pairs of a row of `x` and a row of `y` whose distance is at most `radius`, rounded to `T`.
    /// Both have two dimensions.
    pub fn within<'v, T: Float>(
        &self,
        x: impl Into<View<'v>>,
        y: impl Into<View<'v>>,
        radius: f64,
    ) -> Result<Within<T>> {
        self.in_radius(x.into(), Some(y.into()), radius)
    }

    /// Like [`Self::within`] among the rows of `x`, without each row's own index.
    ///
    /// ```
    /// # use {ndarray::array, tercet::*};
    /// assert_eq!(Distances::new().within_others::<f64>(&array![[0], [0], [5]], 1.0)?.indices, [1, 0]);
    /// # Ok::<(), tercet::Error>(())
    /// ```
    pub fn within_others<'v, T: Float>(&self, x: impl Into<View<'v>>, radius: f64) -> Result<Within<T>> {
        self.in_radius(x.into(), None, radius)
    }

    fn search<'v>(
        &self,
        x: View<'v>,
        y: Option<View<'v>>,
        result: ElementType,
    ) -> Result<(Call<'v>, Request)> {
        let request = Request { count: 0, radius: f64::NAN, largest: false, skips_own: y.is_none(), result };
        let call = Call::new(self, x.clone(), y.unwrap_or(x))?;
        watch::expect(&[call.operands.items(), call.operands.size.rows, call.operands.size.columns]);
        Ok((call, request))
    }

    fn top_k<T: Float>(&self, x: View, y: Option<View>, k: usize) -> Result<Nearest<T>> {
        operation(|| {
            let (call, request) = self.search(x, y, T::TYPE)?;
            let shape = call.operands.nearest_shape(k, request.skips_own)?;
            let (mut distances, mut indices) = (buffer::uninit::<T>(&shape)?, buffer::uninit(&shape)?);
            let request = Request { count: k, largest: self.wants_largest(), ..request };
            if !distances.is_empty() {
                call.each_kernel(T::TYPE, Sample::OnlyY, |kernel, items| {
                    let first = items.start * call.operands.size.rows * k;
                    with_kernel!(kernel, |kernel| {
                        let search = Search::new(kernel, &call.operands, items, self.mode, request);
                        top_k::fill(&search, k, &mut distances[first..], &mut indices[first..])
                    })
                })?;
            }
            // SAFETY: `fill` writes every element of both.
            Ok(unsafe {
                Nearest {
                    distances: buffer::into_array(distances, &shape),
                    indices: buffer::into_array(indices, &shape),
                }
            })
        })
    }

    fn in_radius<T: Float>(&self, x: View, y: Option<View>, radius: f64) -> Result<Within<T>> {
        operation(|| {
            for (argument, view) in [("x", &x), ("y", y.as_ref().unwrap_or(&x))] {
                if view.ndim() != 2 {
                    return Err(Error::value(
                        argument,
                        format!("must have 2 dimensions, not shape {:?}", view.shape),
                    ));
                }
            }
            if radius.is_nan() || radius < 0.0 {
                return Err(Error::value("radius", format!("must be from 0 to inf, not {radius}")));
            }
            let (call, request) = self.search(x, y, T::TYPE)?;
            let rounded = f64::from(radius as f32);
            let radius = if T::TYPE == ElementType::F32 && rounded.is_finite() { rounded } else { radius };
            let (size, mut found) = (call.operands.size, Within::empty());
            buffer::resize(&mut found.indptr, size.rows.saturating_add(1))?;
            if size.rows > 0 && size.columns > 0 {
                let request = Request { radius, ..request };
                call.each_kernel(T::TYPE, Sample::OnlyY, |kernel, items| {
                    found = with_kernel!(kernel, |kernel| {
                        radius::fill(&Search::new(kernel, &call.operands, items, self.mode, request))
                    })?;
                    Ok(())
                })?;
            }
            Ok(found)
        })
    }
}
