//! Sampling on a GPU. Its kernels give the bits of `docs/draws.md`, and tell which row is the lowest that they
//! can't draw from. The CPU's own checks then say why.

mod draws;
mod logits;
mod multinomial;
mod options;

pub use self::{logits::DeviceTokens, options::DeviceOptions};
