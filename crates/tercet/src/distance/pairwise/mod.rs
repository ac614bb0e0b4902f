//! Whole matrices of distances, and rows in pairs.

mod api;
mod matrix;
mod out;
mod paired;
