//! A metric's own arguments, checked.

use super::kernel::AnyKernel;
use super::metrics::{Formula, Metric, Parameter, Setup, estimate};
use super::options::Distances;
use crate::runtime::array::buffer;
use crate::runtime::array::matrix::Matrix;
use crate::{ElementType, Error, Result, View};

/// A metric with its parameters checked.
#[derive(Clone)]
pub struct Parameters {
    pub metric: Metric,
    pub p: f64,
    pub width: usize,
    /// `w`, `V` or `VI`, whichever the metric takes.
    given: Option<Vec<f64>>,
    /// What stands for a missing `V` or `VI`, once an index has fixed it.
    pub estimate: Option<Vec<f64>>,
    /// The periodic box: a length for each coordinate.
    pub sides: Option<Vec<f64>>,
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
        let sides = options.boxsize.as_ref().map(|view| read_sides(view, metric, width)).transpose()?;
        Ok(Self { metric, p, width, given, estimate: None, sides: sides.filter(|_| width > 0) })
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
            && self.estimate.is_none()
            && self.metric.properties().parameter.is_some_and(|own| own != Parameter::Weights)
    }

    /// What stands for a missing `V` or `VI`, if the metric needs one.
    pub fn estimate_from(&self, sample: &[Matrix]) -> Result<Option<Vec<f64>>> {
        let is_diagonal = self.metric.properties().parameter == Some(Parameter::Variances);
        (self.are_estimated() && self.width > 0).then(|| estimate(sample, is_diagonal)).transpose()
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
        let fresh = self.estimate_from(sample)?;
        let (given, estimate, sides) =
            (self.given(), fresh.as_deref().or(self.estimate.as_deref()), self.sides.as_deref());
        (self.metric.properties().build)(&Setup { p, width, given, estimate, sides, result, inputs, sample })
    }
}

fn read_sides(view: &View, metric: Metric, width: usize) -> Result<Vec<f64>> {
    if !matches!(metric.properties().formula, Some(Formula::Norm(_) | Formula::Squares)) {
        return Err(Error::wrong_type("boxsize", format!("is not a parameter of {metric}")));
    }
    view.require_real("boxsize")?;
    let mut sides = Vec::new();
    buffer::resize(&mut sides, width.max(1))?;
    match view.shape[..] {
        [] | [1] => {
            // SAFETY: the view has one element.
            sides.fill(unsafe { Matrix::from_raw_parts(view.data, view.element, (1, 0), (1, 0)) }.get(0, 0))
        }
        [len] if len == width => view.as_matrix().copy_to(&mut sides, width),
        _ => {
            let problem = format!(
                "must be one side, or one for each of x's {width} columns, not shape {:?}",
                view.shape
            );
            return Err(Error::value("boxsize", problem));
        }
    }
    match sides.iter().position(|side| side.is_nan() || *side <= 0.0).filter(|_| view.shape[..] != [0]) {
        Some(index) => Err(Error::value(
            "boxsize",
            format!("must be positive, but has {:?} at index {index}", sides[index]),
        )),
        None => Ok(sides),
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
