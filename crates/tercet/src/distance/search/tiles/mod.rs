//! The filter that serves every metric: all of a block's sums, from the float tiles.

mod scan;
mod thresholds;

pub use self::scan::{Scan, plan, scanner};
