//! The backward passes of the four rules.

mod derivatives;
mod pass;
mod target;

#[cfg(feature = "cuda")]
pub use self::derivatives::Wrt;
pub use self::{pass::Destination, target::Target};
