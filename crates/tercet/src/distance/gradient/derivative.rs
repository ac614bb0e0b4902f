//! How a coordinate's term changes with its difference.

use crate::distance::metrics::Metric;
use crate::distance::metrics::{Formula, Power};
use crate::distance::parameters::Parameters;
use crate::runtime::simd::Lanes;
use crate::{Error, Result};

/// Above this order, a derivative would magnify the rounding of its distance beyond the bound.
pub const LARGEST_PLAIN_ORDER: f64 = 32.0;

#[derive(Clone, Copy, PartialEq)]
pub enum Order {
    Norm(f64),
    /// The sum of squares, times half this number.
    Squares(f64),
    /// The inner product, which is no function of the differences.
    Dot,
}

/// The function that is differentiated.
#[derive(Clone, Copy)]
pub struct Rule<'a> {
    pub order: Order,
    pub weights: Option<&'a [f64]>,
    /// The periodic box.
    pub sides: Option<&'a [f64]>,
}

/// `sign(diff) * |diff|^(p - 1)`, and 0 where the difference is.
pub trait Derivative: Copy {
    /// Whether differences must come divided by the distance, to keep their powers in range.
    const IS_RELATIVE: bool = false;
    const IS_HEAVY: bool = false;
    /// Whether each side's derivative is the other side's value instead.
    const IS_PRODUCT: bool = false;

    fn at<V: Lanes>(self, diff: V) -> V;
}

/// Evaluates an expression with the [`Derivative`] of an order.
macro_rules! with_derivative {
    ($order:expr, |$derivative:ident| $body:expr) => {{
        use $crate::distance::gradient::derivative::*;
        match $order {
            Order::Squares(_) | Order::Norm(2.0) => {
                let $derivative = Linear;
                $body
            }
            Order::Dot => {
                let $derivative = Product;
                $body
            }
            Order::Norm(1.0) => {
                let $derivative = Sign;
                $body
            }
            Order::Norm(3.0) => {
                let $derivative = SignedSquare;
                $body
            }
            Order::Norm(p) => {
                let $derivative = SignedPower::new(p);
                $body
            }
        }
    }};
}
pub(super) use with_derivative;

#[derive(Clone, Copy)]
pub struct Linear;

impl Derivative for Linear {
    #[inline(always)]
    fn at<V: Lanes>(self, diff: V) -> V {
        diff
    }
}

#[derive(Clone, Copy)]
pub struct Product;

impl Derivative for Product {
    const IS_PRODUCT: bool = true;

    #[inline(always)]
    fn at<V: Lanes>(self, diff: V) -> V {
        diff
    }
}

#[derive(Clone, Copy)]
pub struct Sign;

impl Derivative for Sign {
    #[inline(always)]
    fn at<V: Lanes>(self, diff: V) -> V {
        with_sign_of(diff, V::of(1.0))
    }
}

#[derive(Clone, Copy)]
pub struct SignedSquare;

impl Derivative for SignedSquare {
    const IS_RELATIVE: bool = true;

    #[inline(always)]
    fn at<V: Lanes>(self, diff: V) -> V {
        diff * diff.abs()
    }
}

#[derive(Clone, Copy)]
pub struct SignedPower(Power);

impl SignedPower {
    pub fn new(p: f64) -> Self {
        Self(Power::new(p - 1.0))
    }
}

impl Derivative for SignedPower {
    const IS_RELATIVE: bool = true;
    const IS_HEAVY: bool = true;

    #[inline(always)]
    fn at<V: Lanes>(self, diff: V) -> V {
        with_sign_of(diff, self.0.add_power(V::of(-0.0), diff))
    }
}

#[inline(always)]
fn with_sign_of<V: Lanes>(diff: V, size: V) -> V {
    (diff & V::of(-0.0) | size) & diff.ne(V::zero())
}

impl Order {
    /// The function of the differences that has a metric's gradient. The angles' are between unit rows.
    pub fn of(parameters: &Parameters) -> Result<Self> {
        match parameters.formula() {
            Some(Formula::Norm(Some(p))) => Ok(Self::Norm(p)),
            Some(Formula::Squares) => Ok(Self::Squares(2.0)),
            Some(Formula::Cosine | Formula::Correlation) => Ok(Self::Squares(1.0)),
            Some(Formula::Dot) => Ok(Self::Dot),
            _ => {
                let known = Metric::all().filter(|metric| metric.properties().formula.is_some());
                let known = known.map(|metric| metric.to_string()).collect::<Vec<_>>().join(", ");
                Err(Error::value("metric", format!("{} has no gradient; {known} do", parameters.metric)))
            }
        }
    }

    #[inline(always)]
    pub fn needs_distances(self) -> bool {
        matches!(self, Self::Norm(p) if p != 1.0)
    }

    /// A rough cost of one vector's step, for both sides.
    pub fn cycles(self) -> f64 {
        match self {
            Self::Squares(_) | Self::Norm(2.0) | Self::Dot => 1.5,
            Self::Norm(1.0 | 3.0 | f64::INFINITY) => 3.0,
            Self::Norm(_) => 16.0,
        }
    }
}
