//! The backward passes' methods.

use ndarray::ArrayD;

use super::cosine;
use super::derivative::Order;
use super::pairs::Pairs;
use super::task::Pass;
use crate::distance::kernel::{AnyKernel, Kernel};
use crate::distance::metrics::Formula;
use crate::distance::operands::{Form, Shapes};
use crate::distance::options::Distances;
use crate::distance::parameters::Parameters;
use crate::runtime::array::buffer;
use crate::runtime::exec::operation;
use crate::runtime::simd::Real;
use crate::{ElementType, Float, Result, View};

/// The gradients of a loss with respect to `x` and `y`, each of that side's own shape.
///
/// ```
/// # use {ndarray::array, tercet::*};
/// let (x, y, euclidean) = (array![[4.0]], array![[0.0], [5.0]], Distances::new());
/// let found = euclidean.nearest::<f64>(&x, &y, 1)?;
/// let gradients: Gradients<f64> = euclidean.nearest_backward(&x, &y, &found.indices, &array![[1.0]])?;
/// assert_eq!(gradients.y, array![[0.0], [1.0]].into_dyn());
/// # Ok::<(), tercet::Error>(())
/// ```
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Gradients<T> {
    /// With respect to `x`.
    pub x: ArrayD<T>,
    /// With respect to `y`.
    pub y: ArrayD<T>,
}

/// Backward passes, for Minkowski's distance of every order, its names, sqeuclidean and cosine. Each takes what
/// its forward pass took and gave, and `upstream`, the gradient of a loss with respect to the distances.
///
/// A pair adds nothing at zero distance, where `upstream` is zero, in a coordinate with no difference, or for
/// `p = 0`. At `p = inf`, tied coordinates share equally. For `p >= 1` and sqeuclidean, a row's gradient is off
/// by at most `1e-4` (`f32`) or `1e-12` (`f64`) of the summed sizes of its pairs' shares.
///
/// ```
/// use ndarray::array;
///
/// let (x, y) = (array![[10_003.0f32, 10_004.0]], array![[10_000.0f32, 10_000.0]]);
/// let euclidean = tercet::Distances::new();
/// let distances = euclidean.cdist::<f32>(&x, &y)?;
/// let gradients = euclidean.cdist_backward::<f32>(&x, &y, &distances, &array![[5.0]])?;
/// assert_eq!(gradients.x, array![[3.0, 4.0]].into_dyn());
/// # Ok::<(), tercet::Error>(())
/// ```
impl Distances<'_> {
    /// The backward pass of [`Self::cdist`]. `distances` are of type `T`.
    pub fn cdist_backward<'v, T: Float>(
        &self,
        x: impl Into<View<'v>>,
        y: impl Into<View<'v>>,
        distances: impl Into<View<'v>>,
        upstream: impl Into<View<'v>>,
    ) -> Result<Gradients<T>> {
        let pairs = Pairs { form: Some(Form::Full), found: distances.into(), upstream: upstream.into() };
        self.of_both(x.into(), y.into(), pairs)
    }

    /// The backward pass of [`Self::pdist`]. `distances` are of type `T`.
    pub fn pdist_backward<'v, T: Float>(
        &self,
        x: impl Into<View<'v>>,
        distances: impl Into<View<'v>>,
        upstream: impl Into<View<'v>>,
    ) -> Result<ArrayD<T>> {
        let pairs = Pairs { form: Some(Form::Condensed), found: distances.into(), upstream: upstream.into() };
        self.of_one(x.into(), pairs)
    }

    /// The backward pass of [`Self::nearest`].
    pub fn nearest_backward<'v, T: Float>(
        &self,
        x: impl Into<View<'v>>,
        y: impl Into<View<'v>>,
        indices: impl Into<View<'v>>,
        upstream: impl Into<View<'v>>,
    ) -> Result<Gradients<T>> {
        self.of_both(
            x.into(),
            y.into(),
            Pairs { form: None, found: indices.into(), upstream: upstream.into() },
        )
    }

    /// The backward pass of [`Self::nearest_others`].
    pub fn nearest_others_backward<'v, T: Float>(
        &self,
        x: impl Into<View<'v>>,
        indices: impl Into<View<'v>>,
        upstream: impl Into<View<'v>>,
    ) -> Result<ArrayD<T>> {
        self.of_one(x.into(), Pairs { form: None, found: indices.into(), upstream: upstream.into() })
    }

    fn of_both<T: Float>(&self, x: View, y: View, pairs: Pairs) -> Result<Gradients<T>> {
        operation(|| {
            let [of_x, of_y] = backward(self, &[x.clone(), y.clone()], &pairs, T::TYPE)?;
            Ok(Gradients { x: of_x.into_array(&x.shape), y: of_y.into_array(&y.shape) })
        })
    }

    fn of_one<T: Float>(&self, x: View, pairs: Pairs) -> Result<ArrayD<T>> {
        operation(|| {
            let [of_x, _] = backward(self, std::slice::from_ref(&x), &pairs, T::TYPE)?;
            Ok(of_x.into_array(&x.shape))
        })
    }
}

/// A gradient in the type that the arithmetic ran in, so that no kernel is compiled for the caller's type.
enum Values {
    Single(Vec<f32>),
    Double(Vec<f64>),
}

impl Values {
    fn into_array<T: Float>(self, shape: &[usize]) -> ArrayD<T> {
        match self {
            Self::Single(values) => buffer::rounded_array(values, shape),
            Self::Double(values) => buffer::rounded_array(values, shape),
        }
    }
}

/// `sides` are x and y, or x alone if it is both. Then the second gradient is empty.
fn backward(options: &Distances, sides: &[View], pairs: &Pairs, result: ElementType) -> Result<[Values; 2]> {
    let shapes = Shapes::new(&sides[0], &sides[sides.len() - 1])?;
    let parameters = Parameters::new(options, shapes.width)?;
    let order = Order::of(&parameters)?;
    pairs.check(&shapes, result)?;
    let elements = [sides[0].element, sides[sides.len() - 1].element];
    Ok(match parameters.kernel(result, elements, &[])? {
        AnyKernel::Single(kernel) => run(&kernel, order, &parameters, sides, pairs)?.map(Values::Single),
        AnyKernel::Double(kernel) => run(&kernel, order, &parameters, sides, pairs)?.map(Values::Double),
    })
}

fn run<T: Real>(
    kernel: &Kernel<T>,
    order: Order,
    parameters: &Parameters,
    sides: &[View],
    pairs: &Pairs,
) -> Result<[Vec<T>; 2]> {
    let weights = parameters.given();
    match kernel.transform.as_ref().filter(|_| parameters.formula() == Some(Formula::Cosine)) {
        Some(unit) => {
            cosine::gradients(&**unit, weights, sides, |units| Pass::new(order, None, units, pairs)?.run())
        }
        None => Pass::new(order, weights, sides, pairs)?.run(),
    }
}
