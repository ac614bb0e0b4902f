//! The distance operators.

use ndarray::{Array1, ArrayD};
use tercet::{ComputeMode, Distances, Float, Gradients, View};

use crate::call::{Call, Name, Output, With};
use crate::errors::{Result, refusal};

const MODES: [(&str, ComputeMode); 3] = [
    ("use_mm_for_euclid_dist_if_necessary", ComputeMode::Auto),
    ("use_mm_for_euclid_dist", ComputeMode::Products),
    ("donot_use_mm_for_euclid_dist", ComputeMode::Differences),
];

/// An `Array` is on the CPU or on a GPU.
pub struct Arguments<'a, Array> {
    pub options: Distances<'a>,
    pub x: Array,
    pub y: Option<Array>,
    /// Of x and of y, for a search.
    pub masks: [Option<Array>; 2],
    pub k: usize,
    pub radius: f64,
}

impl<'a, Array> Arguments<'a, Array> {
    #[inline]
    pub fn read<C: Call>(operator: &str, call: &'a C, array: impl Fn(Name) -> Result<Array>) -> Result<Self> {
        let mut options = Distances::new()
            .metric(call.metric()?)
            .p(call.real("p")?)
            .with(call.optional("w", C::array)?, Distances::weights)
            .with(call.optional("V", C::array)?, Distances::variances)
            .with(call.optional("VI", C::array)?, Distances::inverse_covariance)
            .with(call.optional("boxsize", C::array)?, Distances::boxsize);
        let has_y = matches!(operator, "cdist" | "paired" | "paired_backward") || call.has("y");
        let (x, y) = (array("x")?, has_y.then(|| array("y")).transpose()?);
        let (mut k, mut radius) = (0, 0.0);
        match operator {
            "cdist" => options = options.compute_mode(call.choice("compute_mode", &MODES)?),
            "nearest" => {
                let radius = call.flag("has_radius")?.then(|| call.real("radius")).transpose()?;
                k = call.count("k")?;
                options = options
                    .with(call.optional("largest", C::flag)?, Distances::largest)
                    .with(radius, Distances::radius);
            }
            "within" => radius = call.real("radius")?,
            "pdist" | "paired" => {}
            _ => {
                let wanted = call.count("wanted")?;
                options = options.constant_x(wanted & 1 == 0).constant_y(wanted & 2 == 0);
            }
        }
        let mask = |name| {
            (matches!(operator, "nearest" | "within") && call.has(name)).then(|| array(name)).transpose()
        };
        Ok(Self { options, x, y, masks: [mask("x_mask")?, mask("y_mask")?], k, radius })
    }
}

/// Those of the gradients of `x` and `y` whose bits are set in `wanted`.
pub fn only<T>(wanted: usize, gradients: impl IntoIterator<Item = T>) -> Vec<T> {
    (0..).zip(gradients).filter(|(side, _)| wanted >> side & 1 == 1).map(|(_, gradient)| gradient).collect()
}

pub fn run<C: Call>(operator: &str, call: &C) -> Result<C::Results> {
    let arguments = Arguments::read(operator, call, |name| call.array(name))?;
    if call.is_single() {
        arguments.run::<f32, C>(operator, call)
    } else {
        arguments.run::<f64, C>(operator, call)
    }
}

impl<'a> Arguments<'a, View<'a>> {
    #[inline]
    fn run<T: Float, C: Call>(self, operator: &str, call: &C) -> Result<C::Results>
    where
        Output: From<ArrayD<T>>,
    {
        let Self { mut options, x, y, masks: [x_mask, y_mask], k, radius } = self;
        if x_mask.is_some() || y_mask.is_some() {
            options = options.with(x_mask, Distances::x_mask).with(y_mask, Distances::y_mask);
        }
        let options = &options;
        match operator {
            "cdist" | "pdist" if call.has_out() => call.fill(|out| match y {
                Some(y) => options.cdist_into(x, y, out),
                None => options.pdist_into(x, out),
            }),
            "cdist" | "pdist" => call.compute(|| match y {
                Some(y) => Ok([options.cdist::<T>(x, y)?.into()]),
                None => Ok([options.pdist::<T>(x)?.into()]),
            }),
            "paired" => call.compute(|| Ok([options.paired::<T>(x, y.expect("it is required"))?.into()])),
            "nearest" => call.compute(|| {
                let found = match y {
                    Some(y) => options.nearest::<T>(x, y, k),
                    None => options.nearest_others(x, k),
                }?;
                Ok([found.distances.into(), Output::Indices(found.indices)])
            }),
            "within" => call.compute(|| {
                let found = match y {
                    Some(y) => options.within::<T>(x, y, radius),
                    None => options.within_others(x, radius),
                }?;
                let flat = |indices: Vec<usize>| Output::Indices(Array1::from(indices).into_dyn());
                Ok([Array1::from(found.distances).into_dyn().into(), flat(found.indices), flat(found.indptr)])
            }),
            "cdist_backward" | "pdist_backward" | "paired_backward" | "nearest_backward" => {
                let (kept, upstream, wanted) =
                    (call.array("kept")?, call.array("upstream")?, call.count("wanted")?);
                let both = |gradients: Gradients<T>| vec![gradients.x, gradients.y];
                call.compute(|| {
                    let gradients = match (operator, y) {
                        ("nearest_backward", Some(y)) => {
                            both(options.nearest_backward(x, y, kept, upstream)?)
                        }
                        ("nearest_backward", None) => {
                            vec![options.nearest_others_backward(x, kept, upstream)?]
                        }
                        ("paired_backward", Some(y)) => both(options.paired_backward(x, y, kept, upstream)?),
                        (_, Some(y)) => both(options.cdist_backward(x, y, kept, upstream)?),
                        (_, None) => vec![options.pdist_backward(x, kept, upstream)?],
                    };
                    Ok(only(wanted, gradients.into_iter().map(Output::from)))
                })
            }
            _ => Err(refusal("operator", format!("can't be {operator:?}"))),
        }
    }
}
