//! Categorical sampling. `docs/draws.md` defines every draw, and each path here must give those bits.

mod api;
#[cfg(feature = "cuda")]
pub mod cuda;
mod logits;
mod multinomial;
mod philox;
mod rows;
mod tuning;

pub use self::api::DrawIndex;
pub use self::logits::options::{PerRow, SampleLogits};
pub use self::multinomial::{options::Multinomial, sampler::WeightedSampler};
