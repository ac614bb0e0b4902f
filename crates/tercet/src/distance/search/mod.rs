//! Exact search. A filter ([`tiles`], [`leaves`]) proposes pairs, [`refine`] gives their distances, and a
//! [`collector`] keeps the best and tightens the filter's thresholds.

mod api;
mod collector;
mod leaves;
mod plan;
mod radius;
mod refine;
mod scan;
mod thresholds;
mod tiles;
mod top_k;

pub use self::radius::Within;
pub use self::top_k::Nearest;
