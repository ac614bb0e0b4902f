//! The table of metrics, and a file for each kind.

mod angles;
mod boolean;
mod covariance;
mod dot;
mod haversine;
mod jensen_shannon;
mod linear;
mod minkowski;
mod periodic;
mod power;
mod ratios;
mod rows;
mod sample;
mod setup;
mod table;
mod whole_angles;

pub use self::covariance::estimate;
pub use self::periodic::shortest_diff;
pub use self::power::Power;
pub use self::setup::{Setup, unit_scale};
pub use self::table::{Formula, Metric, Parameter, Properties};
