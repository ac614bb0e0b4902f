//! Results whose number of dimensions the caller knows.

use ndarray::{Array, Array0, Array1, Array2, ArrayD, Dimension};

use crate::{Error, Result};

/// Turns a result into a number, a vector or a matrix, without a copy. Each is an error if the result has another
/// number of dimensions.
///
/// ```
/// # use tercet::*;
/// let points = [[0.0, 0.0], [3.0, 4.0]];
/// let distances = Distances::new().cdist::<f64>(&points, &points)?.into_matrix()?;
/// assert_eq!(Integral::of(distances.row(0)).trapezoid::<f64>()?.into_scalar()?, 2.5);
/// # Ok::<(), tercet::Error>(())
/// ```
pub trait FixedDimensions<T> {
    /// Of no dimensions.
    fn into_scalar(self) -> Result<T>;
    /// Of one.
    fn into_vector(self) -> Result<Array1<T>>;
    /// Of two.
    fn into_matrix(self) -> Result<Array2<T>>;
}

impl<T> FixedDimensions<T> for ArrayD<T> {
    fn into_scalar(self) -> Result<T> {
        fixed(self).map(Array0::into_scalar)
    }

    fn into_vector(self) -> Result<Array1<T>> {
        fixed(self)
    }

    fn into_matrix(self) -> Result<Array2<T>> {
        fixed(self)
    }
}

fn fixed<T, D: Dimension>(array: ArrayD<T>) -> Result<Array<T, D>> {
    let (shape, ndim) = (array.raw_dim(), D::default().ndim());
    let problem = |_| format!("has shape {:?}, not {ndim} dimensions", shape.slice());
    array.into_dimensionality().map_err(|error| Error::value("the result", problem(error)))
}
