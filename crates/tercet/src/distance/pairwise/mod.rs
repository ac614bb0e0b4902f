//! Whole matrices of distances.

mod api;
mod matrix;
mod out;
