//! The builder that every distance operation starts from.

use super::metrics::Metric;
use crate::View;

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

/// Which pairs a search gives.
#[derive(Debug, Clone, Default)]
pub struct SearchOptions<'a> {
    pub largest: Option<bool>,
    pub radius: Option<f64>,
    pub x_mask: Option<View<'a>>,
    pub y_mask: Option<View<'a>>,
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
    pub(super) metric: Metric,
    pub(super) p: f64,
    pub(super) w: Option<View<'a>>,
    pub(super) v: Option<View<'a>>,
    pub(super) vi: Option<View<'a>>,
    pub(super) mode: ComputeMode,
    pub(super) boxsize: Option<View<'a>>,
    pub(super) search: SearchOptions<'a>,
    /// Whether x, and y, need no gradient.
    pub(super) is_constant: [bool; 2],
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
            boxsize: None,
            search: SearchOptions::default(),
            is_constant: [false; 2],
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

    /// Makes space periodic, for every `p` and sqeuclidean: each difference is the shortest one round a box. It
    /// takes a side for each coordinate, or one for all. An infinite side leaves its axis open.
    ///
    /// ```
    /// # use {ndarray::array, tercet::*};
    /// assert_eq!(Distances::new().boxsize(&[10.0]).pdist::<f64>(&array![[1], [9]])?[0], 2.0);
    /// # Ok::<(), tercet::Error>(())
    /// ```
    pub fn boxsize(self, sides: impl Into<View<'a>>) -> Self {
        Self { boxsize: Some(sides.into()), ..self }
    }

    /// See [`ComputeMode`].
    pub fn compute_mode(self, mode: ComputeMode) -> Self {
        Self { mode, ..self }
    }

    /// Whether [`Self::nearest`] and [`Self::nearest_others`] give the largest distances, descending. That is the
    /// default for [`Metric::Dot`] alone.
    pub fn largest(mut self, largest: bool) -> Self {
        self.search.largest = Some(largest);
        self
    }

    /// Has [`Self::nearest`] and [`Self::nearest_others`] leave out the pairs that [`Self::within`] would.
    ///
    /// ```
    /// # use {ndarray::array, tercet::*};
    /// let found = Distances::new().radius(2.0).nearest::<f64>(&array![[0]], &array![[5], [1]], 2)?;
    /// assert_eq!(found.indices, array![[1, usize::MAX]].into_dyn());
    /// # Ok::<(), tercet::Error>(())
    /// ```
    pub fn radius(mut self, radius: impl Into<f64>) -> Self {
        self.search.radius = Some(radius.into());
        self
    }

    /// Booleans, `(..., P)`: the rows of `x` that take part in a search. Without `y`, it serves both sides.
    pub fn x_mask(mut self, mask: impl Into<View<'a>>) -> Self {
        self.search.x_mask = Some(mask.into());
        self
    }

    /// Booleans, `(..., R)`: the rows of `y` that a search may find.
    ///
    /// ```
    /// # use {ndarray::array, tercet::*};
    /// let found = Distances::new().y_mask(&[false, true]).nearest::<f64>(&array![[0]], &array![[1], [5]], 1)?;
    /// assert_eq!(found.indices[[0, 0]], 1);
    /// # Ok::<(), tercet::Error>(())
    /// ```
    pub fn y_mask(mut self, mask: impl Into<View<'a>>) -> Self {
        self.search.y_mask = Some(mask.into());
        self
    }
}
