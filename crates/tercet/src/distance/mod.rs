//! Pairwise distances.
//!
//! One of the [`metrics`] builds a [`kernel`], and a [`plan`] cuts the matrix into blocks. A [`worker`] takes
//! a block from rows to sums to distances, and either [`matrix`] stores them or a [`search`] keeps the best,
//! passing over far [`cells`] where rows are narrow.
//! The backward passes are in [`gradient`].

mod block;
mod cells;
#[cfg(feature = "cuda")]
pub mod cuda;
mod differences;
mod finish;
mod gradient;
mod job;
mod kernel;
mod matrix;
mod mend;
mod metrics;
mod nearest;
mod operands;
mod pack;
mod plan;
mod product;
mod search;
mod sieve;
mod slabs;
mod sums;
mod within;
mod worker;

use ndarray::ArrayD;

pub use self::gradient::Gradients;
use self::job::Job;
use self::matrix::Form;
pub use self::metrics::Metric;
use self::search::Wanted;
use crate::runtime::array::batch::c_strides;
use crate::runtime::array::buffer;
use crate::runtime::exec::{operation, watch};
use crate::{ElementType, Error, Float, Result, View, ViewMut};

/// How Euclidean distances are computed. The error bound is the same in every mode.
///
/// ```
/// # use {ndarray::array, tercet::*};
/// let x = array![[10_000.0f32], [10_001.0]];
/// assert_eq!(Distances::new().compute_mode(ComputeMode::Products).pdist::<f32>(&x)?[0], 1.0);
/// # Ok::<(), tercet::Error>(())
/// ```
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum ComputeMode {
    /// Differences when neither side has more than 25 rows; otherwise whichever suits the shapes.
    #[default]
    Auto,
    /// The matrix-product form wherever it is safe, and differences elsewhere.
    Products,
    /// Always subtract first.
    Differences,
}

/// Each query's neighbours, best first. Both arrays have shape `(..., P, k)`.
///
/// ```
/// # use {ndarray::array, tercet::*};
/// let Nearest { distances, indices, .. } = Distances::new().nearest::<f64>(&array![[4]], &array![[0], [3], [9]], 2)?;
/// assert_eq!((distances, indices), (array![[1.0, 4.0]].into_dyn(), array![[1, 0]].into_dyn()));
/// # Ok::<(), tercet::Error>(())
/// ```
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Nearest<T> {
    /// How far each is.
    pub distances: ArrayD<T>,
    /// Its row in `y`.
    pub indices: ArrayD<usize>,
}

/// Pairs of rows, as a matrix in compressed sparse rows.
///
/// ```
/// # use {ndarray::array, tercet::*};
/// let close = Distances::new().within::<f64>(&array![[4], [9]], &array![[0], [3], [5]], 1.0)?;
/// assert_eq!((close.indices, close.indptr), (vec![1, 2], vec![0, 2, 2]));
/// # Ok::<(), tercet::Error>(())
/// ```
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Within<T> {
    /// Each pair's distance.
    pub distances: Vec<T>,
    /// Its row in `y`, ascending for each query.
    pub indices: Vec<usize>,
    /// Query `i` has the pairs `indptr[i]..indptr[i + 1]`.
    pub indptr: Vec<usize>,
}

impl<T> Within<T> {
    fn empty() -> Self {
        Self { distances: Vec::new(), indices: Vec::new(), indptr: Vec::new() }
    }
}

/// A distance between rows, and the operations that use it. The default is Euclidean.
///
/// Every operation refuses complex input, shapes that don't fit, a `p` that is negative or NaN, a parameter
/// that is wrong or isn't the metric's own, and a result too large to allocate.
///
/// ```
/// use ndarray::array;
/// use tercet::{Distances, Metric};
///
/// let (x, y) = (array![[0.0f32, 2.0], [1.0, 0.0]], array![[3.0f32, 0.0]]);
/// assert_eq!(Distances::new().p(1.0).cdist::<f32>(&x, &y)?, array![[5.0], [2.0]].into_dyn());
/// let closest = Distances::new().metric(Metric::Cosine).nearest::<f32>(&y, &x, 1)?;
/// assert_eq!(closest.indices[[0, 0]], 1);
/// # Ok::<(), tercet::Error>(())
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct Distances<'a> {
    metric: Metric,
    p: f64,
    w: Option<View<'a>>,
    v: Option<View<'a>>,
    vi: Option<View<'a>>,
    mode: ComputeMode,
    largest: bool,
}

impl Default for Distances<'_> {
    fn default() -> Self {
        Self {
            metric: Metric::Minkowski,
            p: 2.0,
            w: None,
            v: None,
            vi: None,
            mode: ComputeMode::Auto,
            largest: false,
        }
    }
}

impl<'a> Distances<'a> {
    /// Euclidean distance: [`Metric::Minkowski`] with `p = 2`.
    pub fn new() -> Self {
        Self::default()
    }

    /// A named metric.
    pub fn metric(self, metric: Metric) -> Self {
        Self { metric, ..self }
    }

    /// Minkowski's order, from 0 (the number of differing coordinates) to infinity (the largest difference).
    pub fn p(self, p: f64) -> Self {
        Self { p, ..self }
    }

    /// SciPy's `w`: a weight for each coordinate, finite and not negative.
    ///
    /// ```
    /// # use {ndarray::array, tercet::*};
    /// let weighted = Distances::new().p(1.0).weights(&[2.0, 0.5]);
    /// assert_eq!(weighted.pdist::<f64>(&array![[0, 0], [3, 4]])?[0], 8.0);
    /// # Ok::<(), tercet::Error>(())
    /// ```
    pub fn weights(self, w: impl Into<View<'a>>) -> Self {
        Self { w: Some(w.into()), ..self }
    }

    /// SciPy's `V`, for [`Metric::Seuclidean`]. The default is estimated from the rows (in a search, from `y`'s).
    ///
    /// ```
    /// # use {ndarray::array, tercet::*};
    /// let standardised = Distances::new().metric(Metric::Seuclidean).variances(&[1.0, 4.0]);
    /// assert_eq!(standardised.pdist::<f64>(&array![[0, 0], [3, 8]])?[0], 5.0);
    /// # Ok::<(), tercet::Error>(())
    /// ```
    pub fn variances(self, v: impl Into<View<'a>>) -> Self {
        Self { v: Some(v.into()), ..self }
    }

    /// SciPy's `VI`, for [`Metric::Mahalanobis`]. The default is estimated like [`Self::variances`].
    ///
    /// ```
    /// # use {ndarray::array, tercet::*};
    /// let vi = array![[2, 1], [1, 5]];
    /// let whitened = Distances::new().metric(Metric::Mahalanobis).inverse_covariance(&vi);
    /// assert_eq!(whitened.pdist::<f32>(&array![[0, 0], [1, 1]])?[0], 3.0);
    /// # Ok::<(), tercet::Error>(())
    /// ```
    pub fn inverse_covariance(self, vi: impl Into<View<'a>>) -> Self {
        Self { vi: Some(vi.into()), ..self }
    }

    /// See [`ComputeMode`].
    pub fn compute_mode(self, mode: ComputeMode) -> Self {
        Self { mode, ..self }
    }

    /// Whether [`Self::nearest`] and [`Self::nearest_others`] give the largest distances, descending.
    pub fn largest(self, largest: bool) -> Self {
        Self { largest, ..self }
    }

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

    /// The `k` rows of `y` closest to each row of `x`, exactly. Ties go to the lower index, and NaN comes
    /// last. `k` may be at most the number of rows in `y`.
    pub fn nearest<'v, T: Float>(
        &self,
        x: impl Into<View<'v>>,
        y: impl Into<View<'v>>,
        k: usize,
    ) -> Result<Nearest<T>> {
        self.best(x.into(), Some(y.into()), k)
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
        self.best(x.into(), None, k)
    }

    /// The pairs of a row of `x` and a row of `y` whose distance is at most `radius`, rounded to `T`.
    /// Both have two dimensions.
    pub fn within<'v, T: Float>(
        &self,
        x: impl Into<View<'v>>,
        y: impl Into<View<'v>>,
        radius: f64,
    ) -> Result<Within<T>> {
        self.close(x.into(), Some(y.into()), radius)
    }

    /// Like [`Self::within`] among the rows of `x`, without each row's own index.
    ///
    /// ```
    /// # use {ndarray::array, tercet::*};
    /// assert_eq!(Distances::new().within_others::<f64>(&array![[0], [0], [5]], 1.0)?.indices, [1, 0]);
    /// # Ok::<(), tercet::Error>(())
    /// ```
    pub fn within_others<'v, T: Float>(&self, x: impl Into<View<'v>>, radius: f64) -> Result<Within<T>> {
        self.close(x.into(), None, radius)
    }

    fn matrix<T: Float>(&self, x: View, y: View, form: Form) -> Result<ArrayD<T>> {
        operation(|| {
            let job = Job::new(self, x, y)?;
            let shape = job.operands.result_shape(form);
            let mut values = buffer::uninit::<T>(&shape)?;
            let strides = c_strides(&shape, size_of::<T>());
            // SAFETY: `values` has room for this layout, and nothing else uses it yet.
            let out = unsafe { ViewMut::from_raw_parts(values.as_mut_ptr().cast::<T>(), &shape, &strides) };
            job.fill(out, form)?;
            // SAFETY: `fill` writes every element.
            Ok(unsafe { buffer::into_array(values, &shape) })
        })
    }

    fn matrix_into(&self, x: View, y: View, out: ViewMut, form: Form) -> Result<()> {
        operation(|| {
            let job = Job::new(self, x, y)?;
            out.layout.require_shape("out", &job.operands.result_shape(form))?;
            job.fill(out, form)
        })
    }

    fn search<'v>(&self, x: View<'v>, y: Option<View<'v>>, result: ElementType) -> Result<(Job<'v>, Wanted)> {
        let wanted = Wanted { count: 0, radius: f64::NAN, largest: false, skips_own: y.is_none(), result };
        let job = Job::new(self, x.clone(), y.unwrap_or(x))?;
        watch::expect(&[job.operands.items(), job.operands.size.rows, job.operands.size.columns]);
        Ok((job, wanted))
    }

    fn best<T: Float>(&self, x: View, y: Option<View>, k: usize) -> Result<Nearest<T>> {
        operation(|| {
            let (job, wanted) = self.search(x, y, T::TYPE)?;
            let shape = job.operands.nearest_shape(k, wanted.skips_own)?;
            let (mut distances, mut indices) = (buffer::uninit::<T>(&shape)?, buffer::uninit(&shape)?);
            job.nearest(Wanted { count: k, largest: self.largest, ..wanted }, &mut distances, &mut indices)?;
            // SAFETY: `nearest` writes every element of both.
            Ok(unsafe {
                Nearest {
                    distances: buffer::into_array(distances, &shape),
                    indices: buffer::into_array(indices, &shape),
                }
            })
        })
    }

    fn close<T: Float>(&self, x: View, y: Option<View>, radius: f64) -> Result<Within<T>> {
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
            let (job, wanted) = self.search(x, y, T::TYPE)?;
            let rounded = f64::from(radius as f32);
            let radius = if T::TYPE == ElementType::F32 && rounded.is_finite() { rounded } else { radius };
            let (size, mut none) = (job.operands.size, Within::empty());
            buffer::resize(&mut none.indptr, size.rows.saturating_add(1))?;
            if size.rows == 0 || size.columns == 0 {
                Ok(none)
            } else {
                job.within(Wanted { radius, ..wanted })
            }
        })
    }
}
