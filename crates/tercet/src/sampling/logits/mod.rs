//! A language model's next token.

mod across_rows;
pub mod api;
mod masses;
mod nucleus;
pub mod options;
mod survivors;
pub mod token;
mod top_k;
