//! Gradients of distances with respect to both sides' rows.
//!
//! Every pair's share comes from its differences, so nothing cancels far from the origin. A [`pass`] is cut into
//! tasks: a [`block`] of a matrix goes through register [`tiles`], a [`diagonal`] row by row, and a search's
//! [`neighbours`] one [`pair`] at a time, as do all pairs beyond the vectors' [`limits`]. [`totals`] adds them up in order.

mod api;
mod block;
mod cosine;
mod derivative;
mod diagonal;
mod limits;
mod neighbours;
mod pair;
mod pairs;
mod pass;
mod task;
mod ties;
mod tiles;
mod totals;

pub use self::api::Gradients;
#[cfg(feature = "cuda")]
pub use self::{derivative::Order, pairs::Pairs};
