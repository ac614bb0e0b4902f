#![doc = include_str!("../README.md")]
#![cfg_attr(not(test), warn(clippy::disallowed_methods))]

#[cfg(feature = "cuda")]
pub mod cuda;
mod distance;
mod error;
mod integrate;
mod runtime;
mod sampling;

pub use distance::{ComputeMode, Distances, Gradients, Index, IndexSearch, Metric, Nearest, Within};
#[doc(hidden)]
pub use distance::{Formula, Parameter, Properties};
pub use error::{Error, Result};
pub use integrate::{Area, Groups, Integral, Interpolation, Missing, Variable};
pub use ndarray;
pub use runtime::array::{fixed::FixedDimensions, view::View, view_mut::ViewMut};
pub use runtime::element::{Element, ElementType, Float};
pub use runtime::exec::settings::{Info, info, num_threads, set_num_threads};
pub use runtime::exec::watch::{CancelToken, Watch};
pub use sampling::{
    DrawIndex, Logprobs, Multinomial, MultinomialCounts, PerRow, Resample, Resampling, SampleLogits, Tokens,
    WeightedSampler,
};
