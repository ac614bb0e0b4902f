//! The filter for wide rows: 8-bit codes, whose exact integer products bound each distance. The manual's page on
//! searches has the proof.

mod build;
mod kernel;
mod quantiser;
mod queries;
mod scan;

pub use self::build::Codes;
pub use self::quantiser::{MAX_WIDTH, code_bytes};
pub use self::queries::CodedQueries;
pub use self::scan::{Scan as CodeScan, Shortlists};
