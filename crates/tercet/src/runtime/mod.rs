//! What the three families share.

pub mod array;
#[cfg(feature = "cuda")]
pub mod cuda;
pub mod element;
mod environment;
pub mod exec;
pub mod simd;
