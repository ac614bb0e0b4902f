//! What a metric is made of, and the register tiles that run it.

mod centre;
mod finish;
mod geometry;
mod micro;
mod pack;
mod pair;
mod parts;
mod rounding;
mod term;

pub use self::{
    centre::*, finish::*, geometry::*, micro::*, pack::*, pair::*, parts::*, rounding::*, term::*,
};
