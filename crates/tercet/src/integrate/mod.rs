//! Integration of samples.
//!
//! A [`problem`] pairs y with x. Its [`lines`] are cut into batches, and each batch is walked in the order of
//! its memory: along each line, or across many at once. The [`forward`] and [`backward`] passes have the same
//! lines, and so do the bins and groups of [`runs`]. All arithmetic is in `f64`.

mod api;
mod backward;
#[cfg(feature = "cuda")]
pub mod cuda;
mod curve;
mod forward;
mod gaps;
mod lines;
mod operand;
mod options;
mod problem;
mod runs;
mod simpson;
mod steps;
mod tile;
mod tuning;

pub use self::api::{Area, Integral};
pub use self::options::{Missing, Variable};
pub use self::{curve::Interpolation, runs::Groups};
