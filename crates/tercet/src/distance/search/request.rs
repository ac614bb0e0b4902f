//! What a search is asked for.

use crate::distance::kernel::AnyKernel;
use crate::distance::metrics::Metric;
use crate::distance::options::ComputeMode;
use crate::{ElementType, Error, Result};

#[derive(Clone, Copy)]
pub struct Request {
    /// How many neighbours each query wants. Zero for all within the radius.
    pub count: usize,
    /// Rounded to the result's type. NaN for no limit.
    pub radius: f64,
    /// Whether the radius keeps the pairs above it.
    pub is_greater_nearer: bool,
    pub largest: bool,
    /// Whether y is x, and each row's own index is left out.
    pub skips_own: bool,
    /// Distances are rounded to this type before they are compared.
    pub result: ElementType,
}

impl Request {
    /// For all pairs within the radius, if there is one.
    pub fn new(metric: Metric, radius: Option<f64>, result: ElementType) -> Result<Self> {
        let is_greater_nearer = metric.properties().is_greater_nearer;
        if let Some(radius) = radius.filter(|radius| radius.is_nan() || *radius < 0.0 && !is_greater_nearer) {
            let least = if is_greater_nearer { "-inf" } else { "0" };
            return Err(Error::value("radius", format!("must be from {least} to inf, not {radius}")));
        }
        let radius = radius.unwrap_or(f64::NAN);
        let rounded = f64::from(radius as f32);
        let radius = if result == ElementType::F32 && rounded.is_finite() { rounded } else { radius };
        Ok(Self { count: 0, radius, is_greater_nearer, largest: is_greater_nearer, skips_own: false, result })
    }

    /// For the best `count` of them.
    pub fn best(self, count: usize, largest: Option<bool>) -> Self {
        Self { count, largest: largest.unwrap_or(self.largest), ..self }
    }

    #[inline]
    pub fn is_inside(&self, distance: f64) -> bool {
        self.radius.is_nan()
            || if self.is_greater_nearer { distance >= self.radius } else { distance <= self.radius }
    }

    /// Whether the radius leaves out the pairs that would come first.
    pub fn is_opposed(&self) -> bool {
        !self.radius.is_nan() && self.largest != self.is_greater_nearer
    }

    /// No worse distance is wanted. NaN if any may be.
    pub fn worst(&self) -> f64 {
        if self.is_opposed() { f64::NAN } else { self.radius }
    }

    /// A filter may rule out what is surely worse than this many other pairs. Zero if it may not.
    pub fn rank(&self) -> usize {
        if self.is_opposed() { 0 } else { self.count }
    }
}

/// What all the threads of a search share.
#[derive(Clone, Copy)]
pub struct Context<'k> {
    pub kernel: &'k AnyKernel,
    pub mode: ComputeMode,
    pub request: Request,
}
