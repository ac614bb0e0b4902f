//! 256-bit vectors: AVX2 with FMA (x86-64-v3).

use std::arch::x86_64::*;

use super::{Bundle, Lanes, Simd, Vector, Words};

/// Proof that the CPU has this level.
#[derive(Debug, Clone, Copy)]
pub struct Avx2(());

impl Avx2 {
    pub fn detect() -> Option<Self> {
        let has_vectors = is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma");
        let has_bits = is_x86_feature_detected!("bmi1") && is_x86_feature_detected!("bmi2");
        (has_vectors && has_bits && is_x86_feature_detected!("popcnt")).then_some(Self(()))
    }

    #[inline(always)]
    pub fn run<R>(self, body: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "avx2,fma,bmi1,bmi2,popcnt")]
        fn enabled<R>(body: impl FnOnce() -> R) -> R {
            body()
        }
        // SAFETY: `detect` found these features.
        unsafe { enabled(body) }
    }
}

/// Evaluates intrinsics that touch no memory.
macro_rules! avx2 {
    ($intrinsics:expr) => {
        // SAFETY: these types are reachable only through `dispatch!`, which holds an `Avx2`.
        unsafe { $intrinsics }
    };
}

macro_rules! vector {
    ($name:ident($register:ty) = [$scalar:ty; $lanes:literal], $splat:ident, $add:ident, $sub:ident, $mul:ident,
     $div:ident, $and:ident, $or:ident, $xor:ident, $fma:ident, $sqrt:ident, $min:ident, $max:ident,
     $compare:ident, $blend:ident, $bits:ident, $left:ident, $right:ident, $masked_load:ident,
     $unpack_low:ident, $unpack_high:ident, $halves:ident, $to_integer:ident, $from_integer:ident) => {
        #[derive(Clone, Copy)]
        #[repr(transparent)]
        pub struct $name($register);

        operators! { [] $name:
            Add add |a, b| Self(avx2!($add(a.0, b.0)));
            Sub sub |a, b| Self(avx2!($sub(a.0, b.0)));
            Mul mul |a, b| Self(avx2!($mul(a.0, b.0)));
            Div div |a, b| Self(avx2!($div(a.0, b.0)));
            BitAnd bitand |a, b| Self(avx2!($and(a.0, b.0)));
            BitOr bitor |a, b| Self(avx2!($or(a.0, b.0)));
            BitXor bitxor |a, b| Self(avx2!($xor(a.0, b.0)));
        }

        // SAFETY: a transparent wrapper of one register.
        unsafe impl Lanes for $name {
            type Scalar = $scalar;
            const LANES: usize = $lanes;

            #[inline(always)]
            unsafe fn add_ones<const IS_NATIVE: bool>(self, bits: Self) -> Self {
                let ones = ones_in_words(avx2!($to_integer(bits.0)));
                Self(avx2!($from_integer(_mm256_add_epi64($to_integer(self.0), ones))))
            }

            methods! {
                fn splat(value: $scalar) -> Self = Self(avx2!($splat(value)));
                fn mul_add(self, factor: Self, addend: Self) -> Self = Self(avx2!($fma(self.0, factor.0, addend.0)));
                fn sqrt(self) -> Self = Self(avx2!($sqrt(self.0)));
                fn min(self, other: Self) -> Self = Self(avx2!($min(self.0, other.0)));
                fn max(self, other: Self) -> Self = Self(avx2!($max(self.0, other.0)));
                fn lt(self, other: Self) -> Self = Self(avx2!($compare::<_CMP_LT_OQ>(self.0, other.0)));
                fn le(self, other: Self) -> Self = Self(avx2!($compare::<_CMP_LE_OQ>(self.0, other.0)));
                fn eq(self, other: Self) -> Self = Self(avx2!($compare::<_CMP_EQ_OQ>(self.0, other.0)));
                fn ne(self, other: Self) -> Self = Self(avx2!($compare::<_CMP_NEQ_UQ>(self.0, other.0)));
                fn select(self, set: Self, clear: Self) -> Self = Self(avx2!($blend(clear.0, set.0, self.0)));
                fn bits(self) -> u64 = avx2!($bits(self.0)) as u64;
                fn shift_left(self, count: u32) -> Self =
                    Self(avx2!($from_integer($left($to_integer(self.0), _mm_cvtsi32_si128(count as i32)))));
                fn shift_right(self, count: u32) -> Self =
                    Self(avx2!($from_integer($right($to_integer(self.0), _mm_cvtsi32_si128(count as i32)))));
            }
        }

        impl Vector for $name {
            const HAS_16_REGISTERS: bool = true;

            #[inline(always)]
            fn load_partial(values: &[$scalar]) -> Self {
                let words = (values.len().min($lanes) * size_of::<$scalar>() / 4) as i32;
                let mask = avx2!(_mm256_cmpgt_epi32(_mm256_set1_epi32(words), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7)));
                // SAFETY: the level is present, and the mask leaves out everything past the slice.
                Self(unsafe { $masked_load(values.as_ptr(), mask) })
            }

            #[inline(always)]
            fn interleave(self, other: Self) -> (Self, Self) {
                let (low, high) = avx2!(($unpack_low(self.0, other.0), $unpack_high(self.0, other.0)));
                avx2!((Self($halves::<0x20>(low, high)), Self($halves::<0x31>(low, high))))
            }

            #[inline(always)]
            fn slide(self, before: Self) -> Self {
                let (own, middle) = avx2!(($to_integer(self.0), $to_integer($halves::<0x21>(before.0, self.0))));
                Self(avx2!($from_integer(_mm256_alignr_epi8::<{ 16 - 32 / $lanes }>(own, middle))))
            }

            #[inline(always)]
            fn compress(self, bits: u64) -> Self {
                static ORDERS: [u64; 1 << $lanes] = compressions();
                let order = ORDERS[bits as usize % ORDERS.len()].cast_signed();
                let order = avx2!(_mm256_cvtepu8_epi32(_mm_cvtsi64_si128(order)));
                Self(avx2!($from_integer(_mm256_permutevar8x32_epi32($to_integer(self.0), order))))
            }

            #[inline(always)]
            fn upper(self, half: usize) -> Self {
                Self(avx2!(match half * size_of::<$scalar>() {
                    16 => $halves::<1>(self.0, self.0),
                    8 => $from_integer(_mm256_shuffle_epi32::<0b1110>($to_integer(self.0))),
                    _ => $from_integer(_mm256_shuffle_epi32::<0b01>($to_integer(self.0))),
                }))
            }
        }
    };
}

vector! {
    F32x8(__m256) = [f32; 8], _mm256_set1_ps, _mm256_add_ps, _mm256_sub_ps, _mm256_mul_ps, _mm256_div_ps,
    _mm256_and_ps, _mm256_or_ps, _mm256_xor_ps, _mm256_fmadd_ps, _mm256_sqrt_ps, _mm256_min_ps, _mm256_max_ps,
    _mm256_cmp_ps, _mm256_blendv_ps, _mm256_movemask_ps, _mm256_sll_epi32, _mm256_srl_epi32, _mm256_maskload_ps,
    _mm256_unpacklo_ps, _mm256_unpackhi_ps, _mm256_permute2f128_ps, _mm256_castps_si256, _mm256_castsi256_ps
}

vector! {
    F64x4(__m256d) = [f64; 4], _mm256_set1_pd, _mm256_add_pd, _mm256_sub_pd, _mm256_mul_pd, _mm256_div_pd,
    _mm256_and_pd, _mm256_or_pd, _mm256_xor_pd, _mm256_fmadd_pd, _mm256_sqrt_pd, _mm256_min_pd, _mm256_max_pd,
    _mm256_cmp_pd, _mm256_blendv_pd, _mm256_movemask_pd, _mm256_sll_epi64, _mm256_srl_epi64, _mm256_maskload_pd,
    _mm256_unpacklo_pd, _mm256_unpackhi_pd, _mm256_permute2f128_pd, _mm256_castpd_si256, _mm256_castsi256_pd
}

/// For each set of lanes, a byte for each of their 32-bit words, which holds its position.
const fn compressions<const SETS: usize>() -> [u64; SETS] {
    let (mut orders, mut index) = ([0; SETS], 0);
    while index < 8 * SETS {
        let (set, word) = (index / 8, 7 - index % 8);
        if set >> (word * SETS.ilog2() as usize / 8) & 1 == 1 {
            orders[set] = orders[set] << 8 | word as u64;
        }
        index += 1;
    }
    orders
}

/// Looks up each half of each byte, and sums the bytes of each word.
#[inline(always)]
fn ones_in_words(bits: __m256i) -> __m256i {
    avx2!({
        let table =
            _mm256_broadcastsi128_si256(_mm_setr_epi8(0, 1, 1, 2, 1, 2, 2, 3, 1, 2, 2, 3, 2, 3, 3, 4));
        let low = _mm256_and_si256(bits, _mm256_set1_epi8(15));
        let high = _mm256_and_si256(_mm256_srli_epi16::<4>(bits), _mm256_set1_epi8(15));
        let bytes = _mm256_add_epi8(_mm256_shuffle_epi8(table, low), _mm256_shuffle_epi8(table, high));
        _mm256_sad_epu8(bytes, _mm256_setzero_si256())
    })
}

impl F64x4 {
    methods! {
        fn words(self) -> __m256i = avx2!(_mm256_castpd_si256(self.0));
        fn from_words(words: __m256i) -> Self = Self(avx2!(_mm256_castsi256_pd(words)));
    }
}

impl Words for F64x4 {
    methods! {
        fn add_words(self, other: Self) -> Self = Self::from_words(avx2!(_mm256_add_epi64(self.words(), other.words())));
        fn mul_low_halves(self, other: Self) -> Self =
            Self::from_words(avx2!(_mm256_mul_epu32(self.words(), other.words())));
    }
}

impl Simd for Avx2 {
    type F32 = F32x8;
    type F64 = F64x4;
    type TileRow<V: Lanes> = Bundle<V, 2>;
    type F64x16 = Bundle<F64x4, 4>;

    #[inline(always)]
    fn load_widened(values: &[f32]) -> F64x4 {
        // SAFETY: the level is present, and slicing checks the length.
        F64x4(unsafe { _mm256_cvtps_pd(_mm_loadu_ps(values[..4].as_ptr())) })
    }

    #[inline(always)]
    fn load_widened_partial(values: &[f32]) -> F64x4 {
        F64x4(avx2!(_mm256_cvtps_pd(_mm256_castps256_ps128(F32x8::load_partial(values).0))))
    }
}
