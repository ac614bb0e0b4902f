//! The table of metrics, and their parameters.

mod angles;
mod boolean;
mod covariance;
mod haversine;
mod jensen_shannon;
mod minkowski;
mod power;
mod ratios;
mod rows;
mod sample;

use std::fmt;
use std::str::FromStr;

pub use self::power::Power;
use super::Distances;
use super::gradient::Order;
use super::kernel::AnyKernel;
use crate::runtime::array::matrix::Matrix;
use crate::runtime::array::{buffer, reduce};
use crate::runtime::simd::dispatch;
use crate::{ElementType, Error, Result, View};

/// The parameter that a metric takes.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Takes {
    Nothing,
    W,
    V,
    Vi,
}

struct Line {
    metric: Metric,
    /// The name, then its aliases.
    names: &'static [&'static str],
    takes: Takes,
    build: fn(&Setup) -> Result<AnyKernel>,
}

macro_rules! metrics {
    ($($metric:ident $names:expr, $takes:ident, $build:expr, $doc:literal;)*) => {
        /// A named distance. The manual's page on distances has each one's formula and bound.
        ///
        /// It parses from its name or an alias, in any letter case.
        ///
        /// ```
        /// # use tercet::*;
        /// assert_eq!("L1".parse::<Metric>()?, Metric::Cityblock);
        /// # Ok::<(), tercet::Error>(())
        /// ```
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Metric {
            $(#[doc = $doc] $metric,)*
        }

        static TABLE: &[Line] = &[$(Line { metric: Metric::$metric, names: &$names, takes: Takes::$takes, build: $build },)*];
    };
}

metrics! {
    Minkowski ["minkowski", "mi", "m", "pnorm"], W, |s| minkowski::norm(s, s.p), "The p-norm of the difference.";
    Euclidean ["euclidean", "l2", "euclid", "eu", "e"], W, |s| minkowski::norm(s, 2.0), "The 2-norm.";
    Sqeuclidean ["sqeuclidean", "squaredeuclidean", "sqeuclid", "sqe"], W, minkowski::squared, "Its square.";
    Cityblock ["cityblock", "manhattan", "l1", "cblock", "cb", "c"], W, |s| minkowski::norm(s, 1.0), "The 1-norm.";
    Chebyshev ["chebyshev", "chebychev", "cheby", "cheb", "ch"], W, |s| minkowski::norm(s, f64::INFINITY), "The largest gap.";
    Seuclidean ["seuclidean", "se", "s"], V, covariance::seuclidean, "Euclidean, in standard deviations.";
    Mahalanobis ["mahalanobis", "mahal", "mah"], Vi, covariance::mahalanobis, "Euclidean, after whitening.";
    Canberra ["canberra"], W, ratios::canberra, "The sum of relative gaps.";
    Braycurtis ["braycurtis"], W, ratios::braycurtis, "The 1-norm of the difference over that of the sum.";
    Hamming ["hamming", "matching", "hamm", "ha", "h"], W, ratios::hamming, "The share of differing coordinates.";
    NanEuclidean ["nan_euclidean"], Nothing, ratios::nan_euclidean, "Euclidean without NaN, scaled to the full width.";
    Cosine ["cosine", "cos"], W, angles::cosine, "One less the cosine of the angle.";
    Correlation ["correlation", "co"], W, angles::correlation, "One less Pearson's correlation.";
    Spearman ["spearman"], Nothing, angles::spearman, "One less the correlation of the ranks.";
    Jensenshannon ["jensenshannon", "js"], Nothing, jensen_shannon::build, "The root of the Jensen-Shannon divergence.";
    Haversine ["haversine"], Nothing, haversine::build, "The angle between two (latitude, longitude) rows, in radians.";
    Jaccard ["jaccard", "jacc", "ja", "j"], W, boolean::build::<boolean::Jaccard>, "Boolean: `R / (a + R)`.";
    Dice ["dice"], W, boolean::build::<boolean::Dice>, "Boolean: `R / (2a + R)`.";
    Rogerstanimoto ["rogerstanimoto"], W, boolean::build::<boolean::RogersTanimoto>, "Boolean: `2R / (n + R)`.";
    Russellrao ["russellrao"], W, boolean::build::<boolean::RussellRao>, "Boolean: `(n - a) / n`.";
    Sokalsneath ["sokalsneath"], W, boolean::build::<boolean::SokalSneath>, "Boolean: `2R / (a + 2R)`.";
    Yule ["yule"], W, boolean::build::<boolean::Yule>, "Boolean: `2bc / (ad + bc)`.";
    Sokalmichener ["sokalmichener"], W, boolean::build::<boolean::RogersTanimoto>, "Boolean: `2R / (n + R)`.";
    Kulsinski ["kulsinski"], W, boolean::build::<boolean::Kulsinski>, "Boolean: `(R - a + n) / (R + n)`.";
    Kulczynski1 ["kulczynski1"], W, boolean::build::<boolean::Kulczynski1>, "Boolean: `a / R`, a similarity.";
}

impl Metric {
    fn line(self) -> &'static Line {
        &TABLE[self as usize]
    }
}

impl fmt::Display for Metric {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.line().names[0])
    }
}

impl FromStr for Metric {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let line = TABLE.iter().find(|line| line.names.iter().any(|known| known.eq_ignore_ascii_case(name)));
        line.map(|line| line.metric).ok_or_else(|| {
            let mut known: Vec<_> = TABLE.iter().map(|line| line.names[0]).collect();
            known.sort_unstable();
            Error::value("metric", format!("must be one of {}; not {name:?}", known.join(", ")))
        })
    }
}

/// A metric with its parameters checked.
pub struct Parameters {
    metric: Metric,
    p: f64,
    width: usize,
    /// `w`, `V` or `VI`, whichever the metric takes.
    given: Option<Vec<f64>>,
}

/// What a metric builds its kernel from.
#[derive(Clone, Copy)]
pub struct Setup<'a> {
    p: f64,
    /// May be 0, though the rows then come as one zero.
    width: usize,
    /// `w`, `V` or `VI`, in C order.
    given: Option<&'a [f64]>,
    result: ElementType,
    inputs: [ElementType; 2],
    /// The rows to estimate a missing `V` or `VI` from. y's come last.
    sample: &'a [Matrix<'a>],
}

impl Setup<'_> {
    /// Whether `f32` holds the result and the input, and the weights with room to spare.
    fn is_single(&self) -> bool {
        let is_moderate = |&weight: &f64| weight == 0.0 || (1e-12..1e12).contains(&weight);
        self.result.fits_f32()
            && self.inputs.iter().all(|input| input.fits_f32())
            && self.given.is_none_or(|weights| weights.iter().all(is_moderate))
    }

    /// For metrics that a common factor doesn't change: weights whose sum can't overflow.
    fn relative_weights(&self) -> Option<Vec<f64>> {
        let scale = unit_scale(self.given?.iter().fold(0.0, |most, &weight| weight.max(most)));
        // Where they span many orders, the heaviest moves up, as far as a product of two allows.
        let is_wide = self.given?.iter().any(|&weight| weight > 0.0 && weight * scale < 1e-50);
        let scale = if is_wide { (scale * 2f64.powi(400)).min(2f64.powi(1023)) } else { scale };
        Some(self.given?.iter().map(|weight| weight * scale).collect())
    }
}

fn total(weights: &[f64]) -> f64 {
    dispatch!(S => reduce::sum::<S>(weights, None))
}

/// The power of two that brings `size` close to 1.
#[inline]
pub fn unit_scale(size: f64) -> f64 {
    f64::from_bits((2046 - (size.to_bits() >> 52 & 0x7ff).clamp(1, 2045)) << 52)
}

impl Parameters {
    pub fn new(options: &Distances, width: usize) -> Result<Self> {
        let Distances { metric, p, .. } = *options;
        if p.is_nan() || p < 0.0 {
            return Err(Error::value("p", format!("must be from 0 to inf, not {p}")));
        } else if p != 2.0 && metric != Metric::Minkowski {
            return Err(Error::value("p", format!("is {p}, but goes only with minkowski, not {metric}")));
        } else if metric == Metric::Haversine && width != 2 {
            return Err(Error::value(
                "x",
                format!("must have 2 columns for haversine, latitude and longitude, not {width}"),
            ));
        }
        let mut given = None;
        for (argument, takes, view) in
            [("w", Takes::W, &options.w), ("V", Takes::V, &options.v), ("VI", Takes::Vi, &options.vi)]
        {
            let Some(view) = view else { continue };
            if takes != metric.line().takes {
                return Err(Error::wrong_type(argument, format!("is not a parameter of {metric}")));
            }
            given = Some(read(argument, takes, view, width)?).filter(|_| width > 0);
        }
        Ok(Self { metric, p, width, given })
    }

    pub fn given(&self) -> Option<&[f64]> {
        self.given.as_deref()
    }

    /// The function of the differences that has this metric's gradient. Cosine's are between unit rows.
    pub fn order(&self) -> Result<Order> {
        Ok(match self.metric {
            Metric::Minkowski => Order::Norm(self.p),
            Metric::Euclidean => Order::Norm(2.0),
            Metric::Cityblock => Order::Norm(1.0),
            Metric::Chebyshev => Order::Norm(f64::INFINITY),
            Metric::Sqeuclidean => Order::Squares(2.0),
            Metric::Cosine => Order::Squares(1.0),
            metric => {
                let known = "minkowski, euclidean, cityblock, chebyshev, sqeuclidean and cosine";
                return Err(Error::value("metric", format!("{metric} has no gradient; {known} do")));
            }
        })
    }

    pub fn are_estimated(&self) -> bool {
        self.given.is_none() && matches!(self.metric.line().takes, Takes::V | Takes::Vi)
    }

    pub fn kernel(
        &self,
        result: ElementType,
        inputs: [ElementType; 2],
        sample: &[Matrix],
    ) -> Result<AnyKernel> {
        let Self { p, width, .. } = *self;
        if width > 1 << 24 && self.metric != Metric::Minkowski {
            // Many metrics hold whole rows, and a broadcast one may be larger than memory.
            buffer::uninit::<f64>(&[2, width])?;
        }
        (self.metric.line().build)(&Setup { p, width, given: self.given.as_deref(), result, inputs, sample })
    }
}

fn read(argument: &'static str, takes: Takes, view: &View, width: usize) -> Result<Vec<f64>> {
    view.require_real(argument)?;
    let shape = &[width, width][usize::from(takes != Takes::Vi)..];
    if view.shape[..] != *shape {
        return Err(Error::value(
            argument,
            format!("must have shape {shape:?}, to match x's columns, not {:?}", view.shape),
        ));
    }
    let mut values = Vec::new();
    buffer::resize(&mut values, shape.iter().product())?;
    view.as_matrix().copy_to(&mut values, width);
    let (expected, least) = match takes {
        Takes::W => ("finite and not negative", 0.0),
        Takes::V => ("finite and positive", f64::from_bits(1)),
        _ => ("finite", f64::MIN),
    };
    match values.iter().position(|value| !(least..=f64::MAX).contains(value)) {
        Some(index) => Err(Error::value(
            argument,
            format!("must be {expected}, but has {:?} at index {index}", values[index]),
        )),
        None => Ok(values),
    }
}
