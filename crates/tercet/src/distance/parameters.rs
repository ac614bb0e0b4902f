//! A metric's own arguments, checked.

use super::kernel::AnyKernel;
use super::metrics::Metric;
use super::metrics::{Formula, Parameter, Setup};
use super::options::Distances;
use crate::runtime::array::buffer;
use crate::runtime::array::matrix::Matrix;
use crate::{ElementType, Error, Result, View};

/// A metric with its parameters checked.
pub struct Parameters {
    pub metric: Metric,
    p: f64,
    width: usize,
    /// `w`, `V` or `VI`, whichever the metric takes.
    given: Option<Vec<f64>>,
}

impl Parameters {
    pub fn new(options: &Distances, width: usize) -> Result<Self> {
        let Distances { metric, p, .. } = *options;
        if p.is_nan() || p < 0.0 {
            return Err(Error::value("p", format!("must be from 0 to inf, not {p}")));
        } else if p != 2.0 && metric != Metric::Minkowski {
            return Err(Error::value("p", format!("is {p}, but goes only with minkowski, not {metric}")));
        } else if let Some((columns, meaning)) = metric.properties().columns.filter(|own| own.0 != width) {
            let problem = format!("must have {columns} columns for {metric}, {meaning}, not {width}");
            return Err(Error::value("x", problem));
        }
        let mut given = None;
        for (argument, takes, view) in [
            ("w", Parameter::Weights, &options.w),
            ("V", Parameter::Variances, &options.v),
            ("VI", Parameter::InverseCovariance, &options.vi),
        ] {
            let Some(view) = view else { continue };
            if Some(takes) != metric.properties().parameter {
                return Err(Error::wrong_type(argument, format!("is not a parameter of {metric}")));
            }
            given = Some(read(argument, takes, view, width)?).filter(|_| width > 0);
        }
        Ok(Self { metric, p, width, given })
    }

    pub fn given(&self) -> Option<&[f64]> {
        self.given.as_deref()
    }

    /// With the order filled in.
    pub fn formula(&self) -> Option<Formula> {
        let formula = self.metric.properties().formula?;
        Some(if formula == Formula::Norm(None) { Formula::Norm(Some(self.p)) } else { formula })
    }

    pub fn are_estimated(&self) -> bool {
        self.given.is_none()
            && self.metric.properties().parameter.is_some_and(|own| own != Parameter::Weights)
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
        (self.metric.properties().build)(&Setup {
            p,
            width,
            given: self.given.as_deref(),
            result,
            inputs,
            sample,
        })
    }
}

fn read(argument: &'static str, takes: Parameter, view: &View, width: usize) -> Result<Vec<f64>> {
    view.require_real(argument)?;
    let shape = &[width, width][usize::from(takes != Parameter::InverseCovariance)..];
    if view.shape[..] != *shape {
        let problem = format!("must have shape {shape:?}, to match x's columns, not {:?}", view.shape);
        return Err(Error::value(argument, problem));
    }
    let mut values = Vec::new();
    buffer::resize(&mut values, shape.iter().product())?;
    view.as_matrix().copy_to(&mut values, width);
    let (expected, least) = match takes {
        Parameter::Weights => ("finite and not negative", 0.0),
        Parameter::Variances => ("finite and positive", f64::from_bits(1)),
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
