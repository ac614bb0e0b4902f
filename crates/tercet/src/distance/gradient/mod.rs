//! Gradients of distances with respect to both sides' rows.
//!
//! Every pair's share comes from its differences, so nothing cancels far from the origin. A [`task`] takes a
//! block through register [`tiles`], or one [`pair`] at a time, and [`totals`] adds the blocks up in order.

mod api;
mod cosine;
mod derivative;
mod pair;
mod pairs;
mod task;
mod tiles;
mod totals;

pub use self::api::Gradients;
#[cfg(feature = "cuda")]
pub use self::{derivative::Order, pairs::Pairs};
