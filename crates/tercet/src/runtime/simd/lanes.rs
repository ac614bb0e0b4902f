//! What every instruction set provides: its vectors, their operations, and the two floats that they hold.

use std::fmt::Debug;
use std::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Sub};

use crate::runtime::element::Element;

/// An instruction set.
pub trait Simd: Copy + 'static {
    type F32: Vector<Scalar = f32>;
    type F64: Vector<Scalar = f64> + Words;
    /// As many vectors side by side as leave registers for a tile of six rows.
    type TileRow<V: Lanes>: Lanes<Scalar = V::Scalar>;
    /// Sixteen `f64`s, for sums whose order must be the same on every level.
    type F64x16: Words + AsRef<[Self::F64]> + AsMut<[Self::F64]>;

    /// The first `F64::LANES` values.
    fn load_widened(values: &[f32]) -> Self::F64;
    /// Fewer values than that, followed by zeros.
    fn load_widened_partial(values: &[f32]) -> Self::F64;

    /// The first sixteen values, as `f64`.
    #[inline(always)]
    fn load_sixteen<T: Real>(values: &[T]) -> Self::F64x16 {
        let (values, mut sixteen) = (&values[..16], Self::F64x16::zero());
        for (index, vector) in sixteen.as_mut().iter_mut().enumerate() {
            *vector = T::load_wide::<Self>(&values[index * Self::F64::LANES..]);
        }
        sixteen
    }

    /// Fewer values than that, followed by zeros.
    #[inline(always)]
    fn load_sixteen_partial<T: Real>(values: &[T]) -> Self::F64x16 {
        let mut sixteen = Self::F64x16::zero();
        for (index, vector) in sixteen.as_mut().iter_mut().enumerate() {
            *vector = T::load_wide_partial::<Self>(&values[values.len().min(index * Self::F64::LANES)..]);
        }
        sixteen
    }

    /// Adds as [`fold_halves`] does, so the result is the same on every level.
    #[inline(always)]
    fn sum_sixteen(mut sixteen: Self::F64x16) -> f64 {
        fold_halves(sixteen.as_mut()).sum()
    }
}

/// A type that arithmetic runs in.
pub trait Real: Element + num_traits::Float + bytemuck::Zeroable + Default + Debug {
    type Vector<S: Simd>: Vector<Scalar = Self>;
    const FRACTION_BITS: u32;
    const EXPONENT_BIAS: i32;
    const IS_F32: bool = size_of::<Self>() == 4;

    fn of(value: f64) -> Self;
    fn wide(self) -> f64;
    /// The value whose bit pattern is the low bits of `bits`.
    fn with_bits(bits: u64) -> Self;
    fn bits(self) -> u64;
    /// The first `S::F64::LANES` values, as `f64`.
    fn load_wide<S: Simd>(values: &[Self]) -> S::F64;
    /// Fewer values than that, followed by zeros.
    fn load_wide_partial<S: Simd>(values: &[Self]) -> S::F64;
}

macro_rules! real {
    ($scalar:ty, $vector:ident, $load_wide:expr, $load_wide_partial:expr) => {
        impl Real for $scalar {
            type Vector<S: Simd> = S::$vector;
            const FRACTION_BITS: u32 = <$scalar>::MANTISSA_DIGITS - 1;
            const EXPONENT_BIAS: i32 = <$scalar>::MAX_EXP - 1;

            #[inline(always)]
            fn of(value: f64) -> Self {
                value as Self
            }
            #[inline(always)]
            fn wide(self) -> f64 {
                self.into()
            }
            #[inline(always)]
            fn with_bits(bits: u64) -> Self {
                Self::from_bits(bits as _)
            }
            #[inline(always)]
            fn bits(self) -> u64 {
                self.to_bits().into()
            }
            #[inline(always)]
            fn load_wide<S: Simd>(values: &[Self]) -> S::F64 {
                $load_wide(values)
            }
            #[inline(always)]
            fn load_wide_partial<S: Simd>(values: &[Self]) -> S::F64 {
                $load_wide_partial(values)
            }
        }
    };
}

real!(f32, F32, S::load_widened, S::load_widened_partial);
real!(f64, F64, Lanes::load, Vector::load_partial);

/// Floats side by side, each treated alone. A comparison gives a mask: all ones in the lanes where it holds.
///
/// # Safety
/// The type is laid out as an array of `LANES` scalars, of which any bits are valid.
pub unsafe trait Lanes:
    Copy
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + BitAnd<Output = Self>
    + BitOr<Output = Self>
    + BitXor<Output = Self>
{
    type Scalar: Real;
    const LANES: usize;
    const HAS_EXPONENT_OPS: bool = false;

    fn splat(value: Self::Scalar) -> Self;
    /// `self * factor + addend`. Fused on some levels only, so no draw may use it.
    fn mul_add(self, factor: Self, addend: Self) -> Self;
    fn sqrt(self) -> Self;
    /// Either operand, if one is NaN.
    fn min(self, other: Self) -> Self;
    /// Either operand, if one is NaN.
    fn max(self, other: Self) -> Self;
    fn lt(self, other: Self) -> Self;
    fn le(self, other: Self) -> Self;
    fn eq(self, other: Self) -> Self;
    /// Holds for NaN, unlike the other comparisons.
    fn ne(self, other: Self) -> Self;
    /// `self` is a mask.
    fn select(self, if_set: Self, if_clear: Self) -> Self;
    /// One bit for each lane of a mask.
    fn bits(self) -> u64;
    /// Shifts each lane's bit pattern.
    fn shift_left(self, count: u32) -> Self;
    /// Shifts each lane's bit pattern, filling with zeros.
    fn shift_right(self, count: u32) -> Self;

    /// Reads each 64 bits of `self` as an integer, and adds the number of ones in those of `bits`.
    ///
    /// # Safety
    /// `IS_NATIVE` only if [`super::counts_ones_natively`].
    unsafe fn add_ones<const IS_NATIVE: bool>(self, bits: Self) -> Self;

    /// # Safety
    /// `LANES` values are readable there.
    #[inline(always)]
    unsafe fn read(address: *const Self::Scalar) -> Self {
        // SAFETY: the trait promises this layout.
        unsafe { address.cast::<Self>().read_unaligned() }
    }

    /// # Safety
    /// `LANES` values are writable there.
    #[inline(always)]
    unsafe fn write(self, address: *mut Self::Scalar) {
        // SAFETY: the trait promises this layout.
        unsafe { address.cast::<Self>().write_unaligned(self) }
    }

    #[inline(always)]
    fn load(values: &[Self::Scalar]) -> Self {
        // SAFETY: slicing checks the length.
        unsafe { Self::read(values[..Self::LANES].as_ptr()) }
    }

    #[inline(always)]
    fn store(self, values: &mut [Self::Scalar]) {
        // SAFETY: slicing checks the length.
        unsafe { self.write(values[..Self::LANES].as_mut_ptr()) }
    }

    #[inline(always)]
    fn first(self) -> Self::Scalar {
        // SAFETY: the first lane comes first.
        unsafe { std::mem::transmute_copy(&self) }
    }

    #[inline(always)]
    fn of(value: f64) -> Self {
        Self::splat(Real::of(value))
    }

    #[inline(always)]
    fn with_bits(bits: u64) -> Self {
        Self::splat(Real::with_bits(bits))
    }

    #[inline(always)]
    fn zero() -> Self {
        Self::of(0.0)
    }

    #[inline(always)]
    fn abs(self) -> Self {
        self & Self::with_bits(u64::MAX >> (65 - 8 * size_of::<Self::Scalar>()))
    }

    /// The larger of `self`, which isn't negative, and `|other|`. Neither is NaN.
    #[inline(always)]
    fn max_abs(self, other: Self) -> Self {
        self.max(other.abs())
    }

    #[inline(always)]
    fn is_nan(self) -> Self {
        self.ne(self)
    }

    #[inline(always)]
    fn is_finite(self) -> Self {
        self.abs().lt(Self::of(f64::INFINITY))
    }

    /// Inverts a mask.
    #[inline(always)]
    fn not(self) -> Self {
        self ^ Self::with_bits(u64::MAX)
    }

    /// The polynomial with these coefficients, highest degree first, by [`Self::mul_add`].
    #[inline(always)]
    fn polynomial(self, coefficients: &[f64]) -> Self {
        let mut value = Self::of(coefficients[0]);
        for &coefficient in &coefficients[1..] {
            value = value.mul_add(self, Self::of(coefficient));
        }
        value
    }

    /// `(m, e - less)` with `self = m * 2^e` and `1 <= m < 2`, for a positive normal number.
    #[inline(always)]
    fn split_exponent_less(self, less: f64) -> (Self, Self) {
        let fraction_bits = Self::Scalar::FRACTION_BITS;
        let mantissa = self & Self::with_bits((1 << fraction_bits) - 1) | Self::of(1.0);
        // At this power of two, the fraction's bits count whole numbers.
        let whole = (1u64 << fraction_bits) as f64;
        let biased = self.shift_right(fraction_bits) | Self::of(whole);
        (mantissa, biased - Self::of(whole + f64::from(Self::Scalar::EXPONENT_BIAS) + less))
    }

    /// Like [`Self::split_exponent_less`] of `|self|`, for any number. Only if [`Self::HAS_EXPONENT_OPS`].
    fn split_exponent(self) -> (Self, Self) {
        unreachable!("this level has no such instruction")
    }

    /// `self * 2^exponent`, which is 0 or infinite for an infinite exponent even if `self` is NaN. Only if
    /// [`Self::HAS_EXPONENT_OPS`].
    fn scale(self, _exponent: Self) -> Self {
        unreachable!("this level has no such instruction")
    }

    /// The rounded sum and its rounding error (Knuth's two-sum). The error is 0 if the sum isn't finite.
    #[inline(always)]
    fn two_sum(self, other: Self) -> (Self, Self) {
        let sum = self + other;
        let from_other = sum - self;
        let error = (self - (sum - from_other)) + (other - from_other);
        (sum, error & error.eq(error))
    }
}

/// One register, with the operations that cross lanes.
pub trait Vector: Lanes {
    /// Whether the level has 16 registers rather than 32.
    const HAS_16_REGISTERS: bool;

    /// At most `LANES` values, followed by zeros.
    fn load_partial(values: &[Self::Scalar]) -> Self;
    /// `a0 b0 a1 b1 ...`, over two vectors.
    fn interleave(self, other: Self) -> (Self, Self);
    /// Lanes `half..2 * half`, moved to the front. `half` is a power of two.
    fn upper(self, half: usize) -> Self;

    /// The last lane of `before`, followed by all but the last of these.
    fn slide(self, before: Self) -> Self;
    /// The lanes whose bits are set, moved to the front. Anything may follow them.
    fn compress(self, bits: u64) -> Self;

    /// Merges the upper half of the lanes into the lower, until one is left.
    #[inline(always)]
    fn fold(mut self, merge: impl Fn(Self, Self) -> Self) -> Self::Scalar {
        for level in (0..Self::LANES.ilog2()).rev() {
            self = merge(self, self.upper(1 << level));
        }
        self.first()
    }

    #[inline(always)]
    fn sum(self) -> Self::Scalar {
        self.fold(
            #[inline(always)]
            |a, b| a + b,
        )
    }
}

/// Reads the bits of `f64` lanes as `u64`s.
pub trait Words: Lanes<Scalar = f64> {
    /// Wraps.
    fn add_words(self, other: Self) -> Self;
    /// The full product of each lane's low 32 bits.
    fn mul_low_halves(self, other: Self) -> Self;
}

/// Adds the upper half of the values to the lower, until one is left.
#[inline(always)]
pub fn fold_halves<V: Lanes>(values: &mut [V]) -> V {
    for level in (0..values.len().ilog2()).rev() {
        for index in 0..1 << level {
            values[index] = values[index] + values[index + (1 << level)];
        }
    }
    values[0]
}
