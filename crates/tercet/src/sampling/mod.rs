//! Categorical sampling. `docs/draws.md` defines every draw, and each path here must give those bits.

#[cfg(feature = "cuda")]
pub mod cuda;
mod logits;
mod multinomial;
mod per_row;
mod philox;
mod rows;
mod tuning;

pub use self::logits::api::Tokens;
pub use self::logits::options::{Logprobs, SampleLogits};
pub use self::multinomial::api::DrawIndex;
pub use self::multinomial::resample::{Resample, Resampling};
pub use self::multinomial::{counts::MultinomialCounts, options::Multinomial, sampler::WeightedSampler};
pub use self::per_row::PerRow;
