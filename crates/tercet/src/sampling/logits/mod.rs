//! A language model's next token.

mod masses;
pub mod options;
pub mod token;
mod top_k;
