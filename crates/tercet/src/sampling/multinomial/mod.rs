//! Draws from weights.

mod across_rows;
pub mod blocks;
pub mod job;
mod keys;
pub mod options;
pub mod sampler;
mod sort;
mod table;
pub mod with_replacement;
pub mod without_replacement;
