//! 512-bit vectors: AVX-512 F, DQ, BW and VL (x86-64-v4).
//!
//! Comparisons widen their bit mask to a vector, as on the other levels. The compiler undoes that.

use std::arch::x86_64::*;

use super::{Avx2, Bundle, Lanes, Simd, Vector, Words};

/// Proof that the CPU has this level.
#[derive(Debug, Clone, Copy)]
pub struct Avx512(());

impl Avx512 {
    pub fn detect() -> Option<Self> {
        let has_floats = is_x86_feature_detected!("avx512f") && is_x86_feature_detected!("avx512dq");
        let has_narrow = is_x86_feature_detected!("avx512bw") && is_x86_feature_detected!("avx512vl");
        (has_floats && has_narrow && Avx2::detect().is_some()).then_some(Self(()))
    }

    #[inline(always)]
    pub fn run<R>(self, body: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "avx512f,avx512dq,avx512bw,avx512vl,avx2,fma,bmi1,bmi2,popcnt")]
        fn enabled<R>(body: impl FnOnce() -> R) -> R {
            body()
        }
        // SAFETY: `detect` found these features.
        unsafe { enabled(body) }
    }
}

/// Evaluates intrinsics that touch no memory.
macro_rules! avx512 {
    ($intrinsics:expr) => {
        // SAFETY: these types are reachable only through `dispatch!`, which holds an `Avx512`.
        unsafe { $intrinsics }
    };
}

macro_rules! vector {
    ($name:ident($register:ty) = [$scalar:ty; $lanes:literal], $splat:ident, $add:ident, $sub:ident, $mul:ident,
     $div:ident, $and:ident, $or:ident, $xor:ident, $fma:ident, $sqrt:ident, $min:ident, $max:ident,
     $compare:ident, $blend:ident, $to_mask:ident, $from_mask:ident, $left:ident, $right:ident,
     $masked_load:ident, $permute:ident, $to_integer:ident, $from_integer:ident,
     $range:ident, $mantissa:ident, $exponent:ident, $scale:ident, $low:expr, $high:expr) => {
        #[derive(Clone, Copy)]
        #[repr(transparent)]
        pub struct $name($register);

        operators! { [] $name:
            Add add |a, b| Self(avx512!($add(a.0, b.0)));
            Sub sub |a, b| Self(avx512!($sub(a.0, b.0)));
            Mul mul |a, b| Self(avx512!($mul(a.0, b.0)));
            Div div |a, b| Self(avx512!($div(a.0, b.0)));
            BitAnd bitand |a, b| Self(avx512!($and(a.0, b.0)));
            BitOr bitor |a, b| Self(avx512!($or(a.0, b.0)));
            BitXor bitxor |a, b| Self(avx512!($xor(a.0, b.0)));
        }

        impl $name {
            #[inline(always)]
            fn compare<const HOW: i32>(self, other: Self) -> Self {
                Self(avx512!($from_integer($from_mask($compare::<HOW>(self.0, other.0)))))
            }
        }

        // SAFETY: a transparent wrapper of one register.
        unsafe impl Lanes for $name {
            type Scalar = $scalar;
            const LANES: usize = $lanes;
            const HAS_EXPONENT_OPS: bool = true;

            #[inline(always)]
            unsafe fn add_ones<const IS_NATIVE: bool>(self, bits: Self) -> Self {
                let bits = avx512!($to_integer(bits.0));
                // SAFETY: the caller vouches for the instruction.
                let ones = if IS_NATIVE { unsafe { native_ones_in_words(bits) } } else { ones_in_words(bits) };
                Self(avx512!($from_integer(_mm512_add_epi64($to_integer(self.0), ones))))
            }

            methods! {
                fn splat(value: $scalar) -> Self = Self(avx512!($splat(value)));
                fn mul_add(self, factor: Self, addend: Self) -> Self = Self(avx512!($fma(self.0, factor.0, addend.0)));
                fn sqrt(self) -> Self = Self(avx512!($sqrt(self.0)));
                fn min(self, other: Self) -> Self = Self(avx512!($min(self.0, other.0)));
                fn max(self, other: Self) -> Self = Self(avx512!($max(self.0, other.0)));
                fn max_abs(self, other: Self) -> Self = Self(avx512!($range::<0b1011>(self.0, other.0)));
                fn split_exponent(self) -> (Self, Self) = avx512!((
                    Self($mantissa::<_MM_MANT_NORM_1_2, _MM_MANT_SIGN_ZERO>(self.0)),
                    Self($exponent(self.0))
                ));
                fn scale(self, exponent: Self) -> Self = Self(avx512!($scale(self.0, exponent.0)));
                fn lt(self, other: Self) -> Self = self.compare::<_CMP_LT_OQ>(other);
                fn le(self, other: Self) -> Self = self.compare::<_CMP_LE_OQ>(other);
                fn eq(self, other: Self) -> Self = self.compare::<_CMP_EQ_OQ>(other);
                fn ne(self, other: Self) -> Self = self.compare::<_CMP_NEQ_UQ>(other);
                fn select(self, set: Self, clear: Self) -> Self = Self(avx512!($blend(self.bits() as _, clear.0, set.0)));
                fn bits(self) -> u64 = avx512!($to_mask($to_integer(self.0))).into();
                fn shift_left(self, count: u32) -> Self =
                    Self(avx512!($from_integer($left($to_integer(self.0), _mm_cvtsi32_si128(count as i32)))));
                fn shift_right(self, count: u32) -> Self =
                    Self(avx512!($from_integer($right($to_integer(self.0), _mm_cvtsi32_si128(count as i32)))));
            }
        }

        impl Vector for $name {
            const HAS_16_REGISTERS: bool = false;

            #[inline(always)]
            fn load_partial(values: &[$scalar]) -> Self {
                let mask = (1u32 << values.len().min($lanes)) - 1;
                // SAFETY: the level is present, and the mask leaves out everything past the slice.
                Self(unsafe { $masked_load(mask as _, values.as_ptr()) })
            }

            #[inline(always)]
            fn interleave(self, other: Self) -> (Self, Self) {
                avx512!((Self($permute(self.0, $low, other.0)), Self($permute(self.0, $high, other.0))))
            }

            #[inline(always)]
            fn slide(self, before: Self) -> Self {
                Self(avx512!($from_integer(_mm512_alignr_epi32::<{ 16 - 16 / $lanes }>($to_integer(self.0), $to_integer(before.0)))))
            }

            #[inline(always)]
            fn compress(self, bits: u64) -> Self {
                let own = avx512!($to_integer(self.0));
                Self(avx512!($from_integer(match $lanes {
                    16 => _mm512_mask_compress_epi32(own, bits as u16, own),
                    _ => _mm512_mask_compress_epi64(own, bits as u8, own),
                })))
            }

            #[inline(always)]
            fn upper(self, half: usize) -> Self {
                let bits = avx512!($to_integer(self.0));
                Self(avx512!($from_integer(match half * size_of::<$scalar>() {
                    32 => _mm512_shuffle_i32x4::<0b1110>(bits, bits),
                    16 => _mm512_shuffle_i32x4::<0b01>(bits, bits),
                    8 => _mm512_shuffle_epi32::<0b1110>(bits),
                    _ => _mm512_shuffle_epi32::<0b01>(bits),
                })))
            }
        }
    };
}

vector! {
    F32x16(__m512) = [f32; 16], _mm512_set1_ps, _mm512_add_ps, _mm512_sub_ps, _mm512_mul_ps, _mm512_div_ps,
    _mm512_and_ps, _mm512_or_ps, _mm512_xor_ps, _mm512_fmadd_ps, _mm512_sqrt_ps, _mm512_min_ps, _mm512_max_ps,
    _mm512_cmp_ps_mask, _mm512_mask_blend_ps, _mm512_movepi32_mask, _mm512_movm_epi32, _mm512_sll_epi32,
    _mm512_srl_epi32, _mm512_maskz_loadu_ps, _mm512_permutex2var_ps, _mm512_castps_si512, _mm512_castsi512_ps,
    _mm512_range_ps, _mm512_getmant_ps, _mm512_getexp_ps, _mm512_scalef_ps,
    _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23),
    _mm512_setr_epi32(8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31)
}

vector! {
    F64x8(__m512d) = [f64; 8], _mm512_set1_pd, _mm512_add_pd, _mm512_sub_pd, _mm512_mul_pd, _mm512_div_pd,
    _mm512_and_pd, _mm512_or_pd, _mm512_xor_pd, _mm512_fmadd_pd, _mm512_sqrt_pd, _mm512_min_pd, _mm512_max_pd,
    _mm512_cmp_pd_mask, _mm512_mask_blend_pd, _mm512_movepi64_mask, _mm512_movm_epi64, _mm512_sll_epi64,
    _mm512_srl_epi64, _mm512_maskz_loadu_pd, _mm512_permutex2var_pd, _mm512_castpd_si512, _mm512_castsi512_pd,
    _mm512_range_pd, _mm512_getmant_pd, _mm512_getexp_pd, _mm512_scalef_pd,
    _mm512_setr_epi64(0, 8, 1, 9, 2, 10, 3, 11),
    _mm512_setr_epi64(4, 12, 5, 13, 6, 14, 7, 15)
}

/// Looks up each half of each byte, and sums the bytes of each word.
#[inline(always)]
fn ones_in_words(bits: __m512i) -> __m512i {
    avx512!({
        let table = _mm512_broadcast_i32x4(_mm_setr_epi8(0, 1, 1, 2, 1, 2, 2, 3, 1, 2, 2, 3, 2, 3, 3, 4));
        let low = _mm512_and_si512(bits, _mm512_set1_epi8(15));
        let high = _mm512_and_si512(_mm512_srli_epi16::<4>(bits), _mm512_set1_epi8(15));
        let bytes = _mm512_add_epi8(_mm512_shuffle_epi8(table, low), _mm512_shuffle_epi8(table, high));
        _mm512_sad_epu8(bytes, _mm512_setzero_si512())
    })
}

/// The intrinsic would not be inlined into code for CPUs that may lack it.
///
/// # Safety
/// The CPU has AVX512-VPOPCNTDQ.
#[inline]
#[target_feature(enable = "avx512f")]
unsafe fn native_ones_in_words(mut bits: __m512i) -> __m512i {
    // SAFETY: passed on.
    unsafe {
        std::arch::asm!("vpopcntq {0}, {0}", inout(zmm_reg) bits, options(pure, nomem, nostack, preserves_flags))
    };
    bits
}

impl F64x8 {
    methods! {
        fn words(self) -> __m512i = avx512!(_mm512_castpd_si512(self.0));
        fn from_words(words: __m512i) -> Self = Self(avx512!(_mm512_castsi512_pd(words)));
    }
}

impl Words for F64x8 {
    methods! {
        fn add_words(self, other: Self) -> Self = Self::from_words(avx512!(_mm512_add_epi64(self.words(), other.words())));
        fn mul_low_halves(self, other: Self) -> Self =
            Self::from_words(avx512!(_mm512_mul_epu32(self.words(), other.words())));
    }
}

impl Simd for Avx512 {
    type F32 = F32x16;
    type F64 = F64x8;
    type TileRow<V: Lanes> = Bundle<V, 4>;
    type F64x16 = Bundle<F64x8, 2>;

    #[inline(always)]
    fn load_widened(values: &[f32]) -> F64x8 {
        // SAFETY: the level is present, and slicing checks the length.
        F64x8(unsafe { _mm512_cvtps_pd(_mm256_loadu_ps(values[..8].as_ptr())) })
    }

    #[inline(always)]
    fn load_widened_partial(values: &[f32]) -> F64x8 {
        F64x8(avx512!(_mm512_cvtps_pd(_mm512_castps512_ps256(F32x16::load_partial(values).0))))
    }
}
