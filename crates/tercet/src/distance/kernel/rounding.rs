//! The constants that keep a sum within its error bound.
//!
//! A sum of `n` terms of one sign, added one after another, is off by at most `n` units of rounding. So a tile adds
//! only a chain of terms at a time, a k-block adds a few such chains, and k-blocks are merged with compensation.

/// The most terms added one after another.
pub const CHAIN: usize = 64;
/// The bytes of each row that are summed without compensation.
const K_BLOCK_BYTES: usize = 4096;

// `f32`'s bound is 167 units. Half is left for the terms and the root.
const _: () = assert!(CHAIN + k_block_width::<f32>() / CHAIN <= 80);

pub const fn k_block_width<T>() -> usize {
    K_BLOCK_BYTES / size_of::<T>()
}

/// The error allowed in a squared distance `s`, in units of rounding.
#[derive(Clone, Copy)]
pub enum Tolerance {
    /// This many of `s`.
    Relative(f64),
    /// This many of `√(2s)`, which suits the angle between unit rows.
    Angular(f64),
}
