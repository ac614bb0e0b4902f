//! Exact search. A filter ([`tiles`], [`codes`], [`tree`]) proposes pairs, [`refine`] gives their distances, and a
//! [`collector`] keeps the best and tightens the filter's thresholds. A filter never misses a pair and decides no
//! result, so all give the same bits.

mod api;
mod codes;
mod collector;
mod costs;
mod driver;
mod duplicates;
mod embedding;
mod filter;
mod mask;
mod part;
mod radius;
mod refine;
mod request;
mod results;
mod searcher;
mod sorting;
#[cfg(test)]
mod tests;
mod tiles;
mod top_k;
mod tree;

pub use self::collector::Collector;
pub use self::driver::Driver;
pub use self::filter::{Filter, MAX_PART_ROWS};
pub use self::mask::Mask;
pub use self::part::{Numbers, Part, Selection};
pub use self::request::{Context, Request};
pub use self::results::{Destination, Nearest, NewArrays, Within, collect_nearest, collect_within};
