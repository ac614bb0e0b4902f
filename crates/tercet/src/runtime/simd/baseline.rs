//! 128-bit vectors that need no detection: SSE2 on x86-64, NEON on AArch64.

use wide::{f32x4, f64x2, u64x2};

use super::{Bundle, Lanes, Simd, Vector, Words};

#[derive(Debug, Clone, Copy)]
pub struct Baseline;

impl Baseline {
    /// Keeps this level's code, and its stack frame, out of the dispatching function.
    #[inline(never)]
    pub fn run<R>(self, body: impl FnOnce() -> R) -> R {
        body()
    }
}

macro_rules! vector {
    ($name:ident($wide:ident) = [$scalar:ty; $lanes:literal]) => {
        #[derive(Clone, Copy)]
        #[repr(transparent)]
        pub struct $name($wide);

        operators! { [] $name:
            Add add |a, b| Self(a.0 + b.0);
            Sub sub |a, b| Self(a.0 - b.0);
            Mul mul |a, b| Self(a.0 * b.0);
            Div div |a, b| Self(a.0 / b.0);
            BitAnd bitand |a, b| Self(a.0 & b.0);
            BitOr bitor |a, b| Self(a.0 | b.0);
            BitXor bitxor |a, b| Self(a.0 ^ b.0);
        }

        // SAFETY: a transparent wrapper of one register.
        unsafe impl Lanes for $name {
            type Scalar = $scalar;
            const LANES: usize = $lanes;

            #[inline(always)]
            unsafe fn add_ones<const IS_NATIVE: bool>(self, bits: Self) -> Self {
                let [sums, bits]: [[u64; 2]; 2] = wide::bytemuck::cast([self.0, bits.0]);
                let sum = |word: usize| sums[word] + u64::from(bits[word].count_ones());
                Self(wide::bytemuck::cast([sum(0), sum(1)]))
            }

            methods! {
                fn splat(value: $scalar) -> Self = Self($wide::splat(value));
                fn mul_add(self, factor: Self, addend: Self) -> Self = Self(self.0.mul_add(factor.0, addend.0));
                fn sqrt(self) -> Self = Self(self.0.sqrt());
                fn min(self, other: Self) -> Self = Self(self.0.fast_min(other.0));
                fn max(self, other: Self) -> Self = Self(self.0.fast_max(other.0));
                fn lt(self, other: Self) -> Self = Self(self.0.simd_lt(other.0));
                fn le(self, other: Self) -> Self = Self(self.0.simd_le(other.0));
                fn eq(self, other: Self) -> Self = Self(self.0.simd_eq(other.0));
                fn ne(self, other: Self) -> Self = Self(self.0.simd_ne(other.0));
                fn select(self, set: Self, clear: Self) -> Self = Self(self.0.select(set.0, clear.0));
                fn bits(self) -> u64 = self.0.to_bitmask().into();
                fn shift_left(self, count: u32) -> Self = Self($wide::from_bits(self.0.to_bits() << count));
                fn shift_right(self, count: u32) -> Self = Self($wide::from_bits(self.0.to_bits() >> count));
            }
        }

        impl Vector for $name {
            const HAS_16_REGISTERS: bool = !cfg!(target_arch = "aarch64");

            methods! {
                fn load_partial(values: &[$scalar]) -> Self =
                    Self($wide::from_array(std::array::from_fn(|i| values.get(i).copied().unwrap_or(0.0))));
                fn interleave(self, other: Self) -> (Self, Self) =
                    (Self(self.0.interleave_low(other.0)), Self(self.0.interleave_high(other.0)));
                fn upper(self, half: usize) -> Self =
                    Self($wide::from_array(std::array::from_fn(|i| self.0.as_array()[i ^ half])));
                fn slide(self, before: Self) -> Self = Self($wide::from_array(std::array::from_fn(|i| {
                    if i == 0 { before.0.as_array()[$lanes - 1] } else { self.0.as_array()[i - 1] }
                })));
            }

            #[inline(always)]
            fn compress(self, bits: u64) -> Self {
                let (mut kept, mut len) = ([0.0; $lanes], 0);
                for (lane, &value) in self.0.as_array().iter().enumerate() {
                    kept[len % $lanes] = value;
                    len += (bits >> lane & 1) as usize;
                }
                Self($wide::from_array(kept))
            }
        }
    };
}

vector!(F32x4(f32x4) = [f32; 4]);
vector!(F64x2(f64x2) = [f64; 2]);

impl Words for F64x2 {
    #[inline(always)]
    fn add_words(self, other: Self) -> Self {
        Self(f64x2::from_bits(self.0.to_bits() + other.0.to_bits()))
    }

    #[inline(always)]
    fn mul_low_halves(self, other: Self) -> Self {
        let low = u64x2::splat(u32::MAX.into());
        Self(f64x2::from_bits((self.0.to_bits() & low) * (other.0.to_bits() & low)))
    }
}

impl Simd for Baseline {
    type F32 = F32x4;
    type F64 = F64x2;
    #[cfg(target_arch = "aarch64")]
    type TileRow<V: Lanes> = Bundle<V, 4>;
    #[cfg(not(target_arch = "aarch64"))]
    type TileRow<V: Lanes> = Bundle<V, 2>;
    type F64x16 = Bundle<F64x2, 8>;

    methods! {
        fn load_widened(values: &[f32]) -> F64x2 = F64x2(f64x2::from_array([values[0].into(), values[1].into()]));
        fn load_widened_partial(values: &[f32]) -> F64x2 = Self::load_widened(F32x4::load_partial(values).0.as_array());
    }
}
