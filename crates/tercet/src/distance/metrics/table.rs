//! The table of metrics: each one's names, properties and kernel.

use std::fmt;
use std::str::FromStr;

use super::setup::Setup;
use super::{angles, boolean, covariance, dot, haversine, jensen_shannon, minkowski, ratios};
use crate::distance::kernel::AnyKernel;
use crate::{Error, Result};

/// The array that a metric takes. The last two are estimated from the rows if they are missing.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Parameter {
    /// `w`.
    Weights,
    /// `V`.
    Variances,
    /// `VI`.
    InverseCovariance,
}

/// The closed forms that gradients and GPU kernels are written for.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub enum Formula {
    /// A norm of the difference, of this order or else the caller's `p`.
    Norm(Option<f64>),
    /// The squared 2-norm of the difference.
    Squares,
    /// Half of that, between rows scaled to length 1.
    Cosine,
    /// The same, once each row's mean is taken away.
    Correlation,
    /// The inner product.
    Dot,
}

/// A metric's line of the table. Every metric is symmetric.
#[derive(Debug)]
#[non_exhaustive]
pub struct Properties {
    metric: Metric,
    /// The name, then its aliases.
    names: &'static [&'static str],
    pub(crate) build: fn(&Setup) -> Result<AnyKernel>,
    /// The array that it takes.
    pub parameter: Option<Parameter>,
    /// Present if it has a gradient.
    pub formula: Option<Formula>,
    /// Whether a GPU can compute it, without weights.
    pub has_gpu_kernel: bool,
    /// Whether it is a similarity that may be negative, whose searches look for the greatest.
    pub is_greater_nearer: bool,
    /// The one width that its rows may have, and what they hold.
    pub(crate) columns: Option<(usize, &'static str)>,
}

/// What a line has unless it says otherwise.
const USUAL: Properties = Properties {
    metric: Metric::Minkowski,
    names: &[],
    build: minkowski::squared,
    parameter: Some(Parameter::Weights),
    formula: None,
    has_gpu_kernel: false,
    is_greater_nearer: false,
    columns: None,
};

macro_rules! metrics {
    ($($metric:ident $names:expr, $build:expr, $doc:literal $(, $property:ident: $value:expr)*;)*) => {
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

        static TABLE: &[Properties] =
            &[$(Properties { metric: Metric::$metric, names: &$names, build: $build, $($property: $value,)* ..USUAL },)*];
    };
}

metrics! {
    Minkowski ["minkowski", "mi", "m", "pnorm"], |s| minkowski::norm(s, s.p), "The p-norm of the difference.",
        formula: Some(Formula::Norm(None)), has_gpu_kernel: true;
    Euclidean ["euclidean", "l2", "euclid", "eu", "e"], |s| minkowski::norm(s, 2.0), "The 2-norm.",
        formula: Some(Formula::Norm(Some(2.0))), has_gpu_kernel: true;
    Sqeuclidean ["sqeuclidean", "squaredeuclidean", "sqeuclid", "sqe"], minkowski::squared, "Its square.",
        formula: Some(Formula::Squares), has_gpu_kernel: true;
    Cityblock ["cityblock", "manhattan", "l1", "cblock", "cb", "c"], |s| minkowski::norm(s, 1.0), "The 1-norm.",
        formula: Some(Formula::Norm(Some(1.0))), has_gpu_kernel: true;
    Chebyshev ["chebyshev", "chebychev", "cheby", "cheb", "ch"], |s| minkowski::norm(s, f64::INFINITY), "The largest difference.",
        formula: Some(Formula::Norm(Some(f64::INFINITY))), has_gpu_kernel: true;
    Seuclidean ["seuclidean", "se", "s"], covariance::seuclidean, "Euclidean, in standard deviations.",
        parameter: Some(Parameter::Variances);
    Mahalanobis ["mahalanobis", "mahal", "mah"], covariance::mahalanobis, "Euclidean, after whitening.",
        parameter: Some(Parameter::InverseCovariance);
    Canberra ["canberra"], ratios::canberra, "The sum of relative differences.";
    Braycurtis ["braycurtis"], ratios::braycurtis, "The 1-norm of the difference over that of the sum.";
    Hamming ["hamming", "matching", "hamm", "ha", "h"], ratios::hamming, "The share of differing coordinates.";
    NanEuclidean ["nan_euclidean"], ratios::nan_euclidean, "Euclidean without NaN, scaled to the full width.",
        parameter: None;
    Cosine ["cosine", "cos"], angles::cosine, "One less the cosine of the angle.",
        formula: Some(Formula::Cosine), has_gpu_kernel: true;
    Correlation ["correlation", "co"], angles::correlation, "One less Pearson's correlation.",
        formula: Some(Formula::Correlation);
    Spearman ["spearman"], angles::spearman, "One less the correlation of the ranks.",
        parameter: None;
    Jensenshannon ["jensenshannon", "js"], jensen_shannon::build, "The root of the Jensen-Shannon divergence.",
        parameter: None;
    Haversine ["haversine"], haversine::build, "The angle between two (latitude, longitude) rows, in radians.",
        parameter: None, columns: Some((2, "latitude and longitude"));
    Jaccard ["jaccard", "jacc", "ja", "j"], boolean::build::<boolean::Jaccard>, "Boolean: `R / (a + R)`.";
    Dice ["dice"], boolean::build::<boolean::Dice>, "Boolean: `R / (2a + R)`.";
    Rogerstanimoto ["rogerstanimoto"], boolean::build::<boolean::RogersTanimoto>, "Boolean: `2R / (n + R)`.";
    Russellrao ["russellrao"], boolean::build::<boolean::RussellRao>, "Boolean: `(n - a) / n`.";
    Sokalsneath ["sokalsneath"], boolean::build::<boolean::SokalSneath>, "Boolean: `2R / (a + 2R)`.";
    Yule ["yule"], boolean::build::<boolean::Yule>, "Boolean: `2bc / (ad + bc)`.";
    Sokalmichener ["sokalmichener"], boolean::build::<boolean::RogersTanimoto>, "Boolean: `2R / (n + R)`.";
    Kulsinski ["kulsinski"], boolean::build::<boolean::Kulsinski>, "Boolean: `(R - a + n) / (R + n)`.";
    Kulczynski1 ["kulczynski1"], boolean::build::<boolean::Kulczynski1>, "Boolean: `a / R`, a similarity.";
    Dot ["dot", "inner_product", "ip"], dot::build, "The inner product. Greater is nearer.",
        parameter: None, formula: Some(Formula::Dot), has_gpu_kernel: true, is_greater_nearer: true;
}

impl Metric {
    /// For the bindings to other languages. It may change in any release.
    #[doc(hidden)]
    pub fn properties(self) -> &'static Properties {
        &TABLE[self as usize]
    }

    pub(crate) fn all() -> impl Iterator<Item = Self> {
        TABLE.iter().map(|line| line.metric)
    }
}

impl fmt::Display for Metric {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.properties().names[0])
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
