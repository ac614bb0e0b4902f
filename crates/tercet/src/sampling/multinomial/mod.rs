//! Draws from weights.

mod across_rows;
pub mod api;
mod binomial;
pub mod blocks;
pub mod counts;
mod elementary;
pub mod job;
mod keys;
pub mod options;
pub mod resample;
pub mod sampler;
mod sort;
mod table;
pub mod with_replacement;
pub mod without_replacement;
