//! A language model's next token.

pub mod across_rows;
mod masses;
pub mod options;
pub mod token;
mod top_k;
