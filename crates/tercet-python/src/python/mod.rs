//! Python as a caller: its arguments, its arrays, and its signals.

pub mod array;
pub mod call;
pub mod dlpack;
pub mod metric;
pub mod scalar;
pub mod tables;
pub mod watch;
