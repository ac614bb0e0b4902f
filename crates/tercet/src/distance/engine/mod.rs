//! Takes one block from rows to packed panels, to sums, to distances.

mod block;
mod blocking;
mod direct;
mod exact;
mod fixup;
mod gemm;
mod k_blocks;
mod kinds;
mod memo;
mod pipeline;
mod recentre;
mod scale;

pub use self::block::Loader;
pub use self::blocking::{Method, Plan, summed_width};
pub use self::pipeline::{Engine, Loaded};
pub use self::scale::choose_scale;
