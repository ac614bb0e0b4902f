//! Integration on a GPU. The CPU's checks pair y with x, and each line's areas are the terms of a sum.

mod backward;
mod integral;
mod job;

pub use self::integral::{DeviceIntegral, Rule};
