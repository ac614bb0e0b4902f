//! The backward passes' methods.

use ndarray::ArrayD;

use super::cosine;
use super::derivative::{Order, Rule};
use super::limits::Limits;
use super::pairs::Pairs;
use super::pass::Pass;
use super::task::Setting;
use crate::distance::kernel::{AnyKernel, Kernel};
use crate::distance::operands::{Form, Shapes};
use crate::distance::options::Distances;
use crate::distance::pairing::paired_shape;
use crate::distance::parameters::Parameters;
use crate::runtime::array::buffer;
use crate::runtime::exec::operation;
use crate::runtime::simd::Real;
use crate::{ElementType, Float, Result, View};

/// The gradients of a loss with respect to `x` and `y`, each of that side's own shape. That of a
/// [constant](Distances::constant_y) side is empty.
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

/// Backward passes, for Minkowski's distance of every order, its names, sqeuclidean, cosine, correlation and
/// dot. Each takes what its forward pass took and gave, and `upstream`, the gradient of a loss with respect to the
/// distances. A search's empty slot adds nothing, whatever comes from upstream.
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
        self.of_both(x.into(), y.into(), pairs, false)
    }

    /// The backward pass of [`Self::paired`]. `distances` are of type `T`.
    pub fn paired_backward<'v, T: Float>(
        &self,
        x: impl Into<View<'v>>,
        y: impl Into<View<'v>>,
        distances: impl Into<View<'v>>,
        upstream: impl Into<View<'v>>,
    ) -> Result<Gradients<T>> {
        let pairs = Pairs { form: Some(Form::Full), found: distances.into(), upstream: upstream.into() };
        self.of_both(x.into(), y.into(), pairs, true)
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
        let pairs = Pairs { form: None, found: indices.into(), upstream: upstream.into() };
        self.of_both(x.into(), y.into(), pairs, false)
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

    /// Whether `x` needs no gradient. See [`Self::constant_y`].
    pub fn constant_x(mut self, is_constant: bool) -> Self {
        self.is_constant[0] = is_constant;
        self
    }

    /// Whether `y` needs no gradient. Then a backward pass of two sides spends no time or memory on one.
    ///
    /// ```
    /// # use {ndarray::array, tercet::*};
    /// let (x, table, options) = (array![[4.0]], array![[0.0], [5.0]], Distances::new().constant_y(true));
    /// let gradients = options.nearest_backward::<f64>(&x, &table, &array![[1]], &array![[1.0]])?;
    /// assert!(gradients.x[[0, 0]] == -1.0 && gradients.y.is_empty());
    /// # Ok::<(), tercet::Error>(())
    /// ```
    pub fn constant_y(mut self, is_constant: bool) -> Self {
        self.is_constant[1] = is_constant;
        self
    }

    fn of_both<T: Float>(
        &self,
        x: View,
        y: View,
        pairs: Pairs<View>,
        is_paired: bool,
    ) -> Result<Gradients<T>> {
        operation(|| {
            let [of_x, of_y] = backward(self, &[x.clone(), y.clone()], &pairs, is_paired, T::TYPE)?;
            let shape = |side: usize| if self.is_constant[side] { &[0] } else { &[&x, &y][side].shape[..] };
            Ok(Gradients { x: of_x.into_array(shape(0)), y: of_y.into_array(shape(1)) })
        })
    }

    fn of_one<T: Float>(&self, x: View, pairs: Pairs<View>) -> Result<ArrayD<T>> {
        operation(|| {
            let [of_x, _] = backward(self, std::slice::from_ref(&x), &pairs, false, T::TYPE)?;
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
fn backward(
    options: &Distances,
    sides: &[View],
    pairs: &Pairs<View>,
    is_paired: bool,
    result: ElementType,
) -> Result<[Values; 2]> {
    let (x, y) = (&sides[0], &sides[sides.len() - 1]);
    let check = if is_paired {
        pairs.require(&paired_shape(x, y)?, result)
    } else {
        pairs.check(&Shapes::new(x, y)?, result)
    };
    let parameters = Parameters::new(options, x.shape[x.ndim() - 1])?;
    // A metric without a gradient is the deeper fault.
    let order = Order::of(&parameters)?;
    check?;
    let wanted = options.is_constant.map(|is_constant| !is_constant || sides.len() == 1);
    let call = Call { order, parameters: &parameters, sides, wanted, pairs, is_paired };
    Ok(match parameters.kernel(result, [x.element, y.element], &[])? {
        AnyKernel::Single(kernel) => call.run(&kernel)?.map(Values::Single),
        AnyKernel::Double(kernel) => call.run(&kernel)?.map(Values::Double),
    })
}

struct Call<'a> {
    order: Order,
    parameters: &'a Parameters,
    sides: &'a [View<'a>],
    wanted: [bool; 2],
    pairs: &'a Pairs<View<'a>>,
    is_paired: bool,
}

impl Call<'_> {
    fn run<T: Real>(&self, kernel: &Kernel<T>) -> Result<[Vec<T>; 2]> {
        let Self { order, parameters, sides, wanted, pairs, is_paired } = *self;
        // Only the angles have a transform, which makes unit rows and takes their weights.
        let unit = kernel.transform.as_deref();
        let weights = parameters.given().filter(|_| unit.is_none());
        let rule = Rule { order, weights, sides: parameters.sides.as_deref() };
        let pending = wanted.map(|is_wanted| (unit.is_some() && !is_wanted).then_some(kernel));
        let setting = Setting { rule, limits: Limits::new(rule, pairs.found.element), wanted, pending };
        let run = |sides: &[View]| Pass::new(sides, pairs, is_paired)?.run(&setting);
        match unit {
            Some(unit) => cosine::gradients(unit, parameters, (sides, wanted), run),
            None => run(sides),
        }
    }
}
