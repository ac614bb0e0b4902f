//! Integrals over runs of panels, which are [`bins`] or [`groups`].
//!
//! A [`walk`] goes through a tile's runs. It hands on the whole panels of each together, and one by one the panels
//! that an edge cuts and the bridges. The forward pass [`sums`] their areas, and the [`gradient`] their weights.

mod api;
mod bins;
mod gradient;
mod groups;
mod order;
mod reorder;
mod run;
mod sums;
mod walk;

pub use self::groups::Groups;
