//! One vector interface over every instruction set, chosen at run time.
//!
//! A kernel is generic over [`Simd`] or [`Lanes`], and is entered through [`dispatch!`]. Everything between
//! the two must be `#[inline(always)]`, closures too: code left outside is compiled for the baseline.
//!
//! Only `dispatch!` names a level's type, and only after the CPU has been found to support it. That is
//! what makes the intrinsics behind these safe functions sound.

/// Implements operators for a vector type: each names its trait, its method and its expression.
macro_rules! operators {
    ($generics:tt $vector:ty: $($operator:ident $method:ident |$a:ident, $b:ident| $body:expr;)*) => {
        $(operators!(@one $generics $vector, $operator, $method, $a, $b, $body);)*
    };
    (@one [$($generics:tt)*] $vector:ty, $operator:ident, $method:ident, $a:ident, $b:ident, $body:expr) => {
        impl<$($generics)*> std::ops::$operator for $vector {
            type Output = Self;
            #[inline(always)]
            fn $method(self, $b: Self) -> Self {
                let $a = self;
                $body
            }
        }
    };
}

/// Defines always-inlined methods, one expression each.
macro_rules! methods {
    ($(fn $name:ident $parameters:tt -> $result:ty = $body:expr;)*) => {
        $(#[inline(always)] fn $name $parameters -> $result { $body })*
    };
}

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
mod baseline;
mod bundle;
pub mod bytes;
mod lanes;
mod level;

#[cfg(target_arch = "x86_64")]
pub use self::{avx2::Avx2, avx512::Avx512};
pub use self::{baseline::Baseline, bundle::Bundle, lanes::*, level::*};

pub const CACHE_LINE: usize = 64;
/// A loop that streams from memory asks for what lies this many bytes ahead.
pub const READ_AHEAD: usize = 4096;
/// The lanes of the widest register.
pub const MAX_LANES: usize = 16;

/// [`Lanes::two_sum`] of two numbers.
#[inline(always)]
pub fn two_sum(a: f64, b: f64) -> (f64, f64) {
    let sum = a + b;
    let error = (a - (sum - (sum - a))) + (b - (sum - a));
    (sum, if error.is_nan() { 0.0 } else { error })
}

/// `value` or 0, to be stored back. Adding zero keeps the compiler from a masked store, which is slow before Zen 4.
#[inline(always)]
pub fn kept_if(is_kept: bool, value: f64) -> f64 {
    if is_kept { value + 0.0 } else { 0.0 }
}

/// Marks a branch as rarely taken.
#[cold]
#[inline(always)]
pub fn cold_path() {}

/// Asks for the cache line at `address`, which need not be valid.
#[inline(always)]
pub fn prefetch<T>(address: *const T) {
    // SAFETY: SSE is part of x86-64, and a prefetch never faults.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

/// Rows of memory that will be needed soon. They need not exist.
#[derive(Clone, Copy)]
pub struct Prefetch {
    pub start: *const u8,
    pub row_stride: isize,
    /// Zero asks for nothing.
    pub element_size: usize,
}

impl Prefetch {
    pub const NOTHING: Self = Self { start: std::ptr::null(), row_stride: 0, element_size: 0 };

    #[inline(always)]
    pub fn skip_rows(self, rows: usize) -> Self {
        Self { start: self.start.wrapping_offset(self.row_stride.wrapping_mul(rows as isize)), ..self }
    }

    #[inline(always)]
    pub fn prefetch(self, rows: usize, columns: std::ops::Range<usize>) {
        let mut offset = columns.start * self.element_size;
        while offset < columns.end * self.element_size {
            for row in 0..rows {
                prefetch(self.skip_rows(row).start.wrapping_add(offset));
            }
            offset += CACHE_LINE;
        }
    }
}

/// Transposes the first `V::LANES` vectors.
#[inline(always)]
pub fn transpose<V: Vector>(mut square: [V; MAX_LANES]) -> [V; MAX_LANES] {
    for _ in 0..V::LANES.ilog2() {
        let before = square;
        for pair in 0..V::LANES / 2 {
            (square[2 * pair], square[2 * pair + 1]) = before[pair].interleave(before[pair + V::LANES / 2]);
        }
    }
    square
}

/// [`Vector::fold`] of each of the first `V::LANES` vectors, with the same bits, in half the instructions.
#[inline(always)]
pub fn fold_each<V: Vector>(mut vectors: [V; MAX_LANES], merge: impl Fn(V, V) -> V) -> V {
    for level in (0..V::LANES.ilog2()).rev() {
        for index in 0..1 << level {
            let (low, high) = vectors[index].interleave(vectors[index + (1 << level)]);
            vectors[index] = merge(low, high);
        }
    }
    vectors[0]
}

/// The positions of the set bits, lowest first.
#[inline(always)]
pub fn set_bits(mut bits: u64) -> impl Iterator<Item = usize> + Clone {
    std::iter::from_fn(move || {
        let lowest = (bits != 0).then_some(bits.trailing_zeros() as usize);
        bits &= bits.wrapping_sub(1);
        lowest
    })
}

#[cfg(test)]
mod tests;
