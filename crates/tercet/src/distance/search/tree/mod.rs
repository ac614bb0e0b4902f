//! The filter for narrow rows: a k-d tree. Four levels of splits make one node, which holds its children's boxes
//! side by side, so that a node is searched as a leaf is, in whole vectors.

mod build;
mod neighbourhood;
mod query;
mod space;
mod split;

pub use self::build::AnyTree;
pub use self::query::Walker;
pub use self::space::{MAX_WIDTH, MIN_ORDER};
