//! Seeded property tests against naive references. `make test` runs them on every SIMD level.
//!
//! `TERCET_TEST_ROUNDS=100` runs a hundred times as many random cases, and `0.1` a tenth.

mod arguments;
mod cdist;
mod counts;
mod data;
mod distance_gradients;
mod draws;
mod forms;
#[cfg(feature = "cuda")]
mod gpu;
#[cfg(feature = "files")]
mod index;
#[cfg(feature = "files")]
mod index_file;
mod integral_gradients;
mod logits;
mod metrics;
mod multinomial;
mod neighbours;
mod paired;
mod periodic;
mod resample;
mod rules;
mod series;
mod trapezoid;
mod watch;
mod worst;
