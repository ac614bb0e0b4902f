//! What a search's filters may know of a metric.

use crate::runtime::array::buffer::vec_of;

/// How a distance follows from two transformed rows.
#[derive(Clone)]
pub enum Geometry {
    Norm(Norm),
    /// Half the squared chord between unit rows. If it is plain, those are the original rows over their lengths.
    Chord {
        is_plain: bool,
    },
    /// The angle between them.
    Arc,
    /// Their inner product.
    Dot,
}

/// The `p`-norm of the scaled difference.
#[derive(Clone)]
pub struct Norm {
    pub p: f64,
    pub is_squared: bool,
    /// A factor for each coordinate, or none.
    pub scales: Vec<f64>,
    /// Each coordinate's period, which is infinite on an open axis, or none.
    pub sides: Vec<f64>,
}

impl Geometry {
    /// `None` unless `f32` holds each weight's root, with room to spare.
    pub fn of_norm(p: f64, is_squared: bool, weights: Option<&[f64]>) -> Option<Self> {
        let weights = weights.unwrap_or_default();
        let scale = |&weight: &f64| if weight == 0.0 { 0.0 } else { weight.powf(p.recip()) };
        let scales = vec_of(weights.iter().map(scale));
        let is_moderate = |(&weight, scale)| weight == 0.0 || (1e-7..1e7).contains(scale);
        let is_usable = weights.iter().zip(&scales).all(is_moderate);
        is_usable.then_some(Self::Norm(Norm { p, is_squared, scales, sides: Vec::new() }))
    }

    /// The norm that orders the pairs, unless it is the plain 2-norm.
    pub fn norm(&self) -> Option<&Norm> {
        if let Self::Norm(norm) = self { Some(norm) } else { None }
    }
}
