//! The operators for arrays on a GPU.

pub mod operators;
pub mod queue;
