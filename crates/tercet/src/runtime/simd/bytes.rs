//! Dot products of bytes: each 32-bit lane multiplies four pairs of them and adds the products to its integer.
//!
//! Bytes and integers travel in the level's `f32` vectors, as bit patterns. One side's bytes are signed. The
//! other's are a code plus [`ByteLevel::offset`].
//!
//! x86 without VNNI has no such instruction. There each half of a lane sums two of the four products in 16 bits,
//! which may wrap, for a short *chain* of steps. The caller sees to it that the true sums fit.

#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::*;
use std::mem::transmute;
use std::sync::LazyLock;

use wide::{i16x8, i32x4};

#[cfg(target_arch = "x86_64")]
use super::{Avx2, Avx512};
use super::{Baseline, Simd, Vector, cap};

/// The steps of a chain in 16 bits.
pub const SHORT_CHAIN: usize = 16;

/// An instruction set's byte products. Only [`ByteLevel::run`] names one, so the CPU has it.
pub trait Bytes {
    type V: Vector<Scalar = f32>;
    /// A register tile, in broadcast rows and in vectors.
    const TILE: (usize, usize);
    /// How many times [`dot`](Self::dot) may add to its sums before they are widened.
    const CHAIN: usize;

    fn dot(sums: Self::V, offset: Self::V, signed: Self::V) -> Self::V;
    /// The 32-bit totals after a further chain. If the chain is endless, they are its sums.
    fn widen(totals: Self::V, sums: Self::V) -> Self::V;
    fn to_floats(sums: Self::V) -> Self::V;
}

/// Code that is generic over [`Bytes`]. `run` must be `#[inline(always)]`.
pub trait ByteKernel {
    type Output;
    fn run<B: Bytes>(self) -> Self::Output;
}

macro_rules! levels {
    ($($(#[$target:meta])? $name:ident($floats:ty, $register:ty) $(if $features:literal, $is_present:expr)?,
       cap $cap:literal, tile $tile:expr, codes $offset:literal +- $max_code:literal, $to_floats:expr,
       |$sums:ident, $a:ident, $b:ident| $dot:expr $(, chain $chain:expr, |$totals:ident| $widen:expr)?;)*) => {
        #[derive(Debug, Clone, Copy)]
        enum Kind {
            $($(#[$target])? $name,)*
        }

        $($(#[$target])? struct $name;

        $(#[$target])?
        #[allow(clippy::missing_transmute_annotations, reason = "the types are the macro's arguments")]
        impl Bytes for $name {
            type V = <$floats as Simd>::F32;
            const TILE: (usize, usize) = $tile;
            const CHAIN: usize = [$($chain,)? usize::MAX][0];

            #[inline(always)]
            fn dot(sums: Self::V, offset: Self::V, signed: Self::V) -> Self::V {
                // SAFETY: the CPU has this level, and a vector is its register, of which any bits are valid.
                unsafe {
                    let [$sums, $a, $b]: [$register; 3] = transmute([sums, offset, signed]);
                    transmute::<$register, _>($dot)
                }
            }

            #[inline(always)]
            fn widen(_totals: Self::V, sums: Self::V) -> Self::V {
                // SAFETY: as above.
                $(let sums = unsafe {
                    let [$totals, $sums]: [$register; 2] = transmute([_totals, sums]);
                    transmute::<$register, _>($widen)
                };)?
                sums
            }

            #[inline(always)]
            fn to_floats(sums: Self::V) -> Self::V {
                // SAFETY: as above.
                unsafe { transmute($to_floats(transmute::<_, $register>(sums))) }
            }
        })*

        impl ByteLevel {
            /// Those that this CPU has, best first, each with the cap that chooses it.
            pub fn all() -> Vec<(&'static str, Self)> {
                let mut all = Vec::new();
                $($(#[$target])? all.extend([true $(, $is_present)?].iter().all(|&holds| holds).then_some((
                    $cap,
                    Self { kind: Kind::$name, offset: $offset, max_code: $max_code, lanes: size_of::<$register>() / 4, vectors: $name::TILE.1, is_chained: $name::CHAIN == SHORT_CHAIN },
                )));)*
                all
            }

            pub fn run<K: ByteKernel>(self, kernel: K) -> K::Output {
                match self.kind {
                    $($(#[$target])? Kind::$name => {
                        $(#[target_feature(enable = $features)])?
                        unsafe fn enabled<K: ByteKernel>(kernel: K) -> K::Output {
                            kernel.run::<$name>()
                        }
                        // SAFETY: `all` found these features.
                        unsafe { enabled(kernel) }
                    })*
                }
            }
        }
    };
}

// Without VNNI, two products are added in 16 bits, which leaves seven for the unsigned side.
levels! {
    #[cfg(target_arch = "x86_64")]
    Vnni512(Avx512, __m512i) if "avx512f,avx512dq,avx512bw,avx512vl,avx512vnni,avx2,fma,bmi1,bmi2,popcnt", has_avx512_vnni(),
        cap "avx512", tile (6, 4), codes 128 +- 127, _mm512_cvtepi32_ps,
        |sums, a, b| _mm512_dpbusd_epi32(sums, a, b);
    #[cfg(target_arch = "x86_64")]
    Pairs512(Avx512, __m512i) if "avx512f,avx512dq,avx512bw,avx512vl,avx2,fma,bmi1,bmi2,popcnt", Avx512::detect().is_some(),
        cap "avx512", tile (6, 4), codes 64 +- 63, _mm512_cvtepi32_ps,
        |sums, a, b| add_pairs_512(sums, a, b),
        chain SHORT_CHAIN, |totals| _mm512_add_epi32(totals, _mm512_madd_epi16(sums, _mm512_set1_epi16(1)));
    #[cfg(target_arch = "x86_64")]
    AvxVnni(Avx2, __m256i) if "avxvnni,avx2,fma,bmi1,bmi2,popcnt", Avx2::detect().is_some() && is_x86_feature_detected!("avxvnni"),
        cap "avx2-vnni", tile (6, 2), codes 128 +- 127, _mm256_cvtepi32_ps,
        |sums, a, b| _mm256_dpbusd_avx_epi32(sums, a, b);
    #[cfg(target_arch = "x86_64")]
    Vnni256(Avx2, __m256i) if "avx512vl,avx512vnni,avx2,fma,bmi1,bmi2,popcnt", has_avx512_vnni(),
        cap "avx2-vnni", tile (6, 2), codes 128 +- 127, _mm256_cvtepi32_ps,
        |sums, a, b| _mm256_dpbusd_epi32(sums, a, b);
    #[cfg(target_arch = "x86_64")]
    Pairs256(Avx2, __m256i) if "avx2,fma,bmi1,bmi2,popcnt", Avx2::detect().is_some(),
        cap "avx2", tile (6, 2), codes 64 +- 63, _mm256_cvtepi32_ps,
        |sums, a, b| add_pairs_256(sums, a, b),
        chain SHORT_CHAIN, |totals| _mm256_add_epi32(totals, _mm256_madd_epi16(sums, _mm256_set1_epi16(1)));
    #[cfg(target_arch = "aarch64")]
    DotProduct(Baseline, i32x4) if "dotprod", std::arch::is_aarch64_feature_detected!("dotprod"),
        cap "avx512", tile (6, 4), codes 0 +- 127, i32x4::round_float,
        |sums, a, b| transmute(signed_dot(transmute(sums), transmute(a), transmute(b)));
    Widened(Baseline, i32x4),
        cap "baseline", tile (4, 2), codes 128 +- 127, i32x4::round_float,
        |sums, a, b| widened_dot(sums, transmute(a), transmute(b));
}

/// The byte products that this CPU has.
#[derive(Debug, Clone, Copy)]
pub struct ByteLevel {
    kind: Kind,
    /// What the first side adds to its codes.
    pub offset: i32,
    /// The largest size of those codes. The signed side's is 127.
    pub max_code: i32,
    pub lanes: usize,
    /// In a tile.
    pub vectors: usize,
    /// Whether it sums in 16 bits.
    pub is_chained: bool,
}

impl ByteLevel {
    /// The best that `TERCET_SIMD` allows.
    pub fn chosen() -> Self {
        static CHOSEN: LazyLock<ByteLevel> = LazyLock::new(|| {
            let rank = |cap: &str| {
                ["baseline", "avx2", "avx2-vnni", "avx512"]
                    .iter()
                    .position(|own| cap.eq_ignore_ascii_case(own))
            };
            let (all, cap) = (ByteLevel::all(), rank(&cap()).unwrap_or(0));
            all.iter().find(|(own, _)| rank(own) <= Some(cap)).expect("the baseline").1
        });
        *CHOSEN
    }

    /// How many times as many multiply-adds it does as the floats of its level.
    pub fn speedup(self) -> f64 {
        if matches!(self.kind, Kind::Widened) { 2.0 } else { 4.0 }
    }
}

#[cfg(target_arch = "x86_64")]
fn has_avx512_vnni() -> bool {
    Avx512::detect().is_some() && is_x86_feature_detected!("avx512vnni")
}

/// Given the two intrinsics, the compiler regroups the sums and runs out of registers.
macro_rules! add_pairs {
    ($name:ident, $feature:literal, $register:ty, $class:ident) => {
        #[cfg(target_arch = "x86_64")]
        #[inline]
        #[target_feature(enable = $feature)]
        fn $name(mut sums: $register, unsigned: $register, signed: $register) -> $register {
            // Without a type, LLVM misnames the upper 16 registers.
            let _pairs: $register;
            // SAFETY: the feature is enabled, and only registers are touched.
            unsafe {
                std::arch::asm!(
                    "vpmaddubsw {pairs}, {unsigned}, {signed}",
                    "vpaddw {sums}, {sums}, {pairs}",
                    sums = inout($class) sums,
                    pairs = out($class) _pairs,
                    unsigned = in($class) unsigned,
                    signed = in($class) signed,
                    options(pure, nomem, nostack, preserves_flags),
                );
            }
            sums
        }
    };
}

add_pairs!(add_pairs_256, "avx2", __m256i, ymm_reg);
add_pairs!(add_pairs_512, "avx512bw", __m512i, zmm_reg);

/// Takes the even bytes and the odd ones as 16-bit numbers.
#[inline(always)]
fn widened_dot(sums: i32x4, unsigned: i16x8, signed: i16x8) -> i32x4 {
    let low = i16x8::splat(0xff);
    sums + (unsigned & low).dot((signed << 8) >> 8) + ((unsigned >> 8u32) & low).dot(signed >> 8)
}

/// The intrinsic isn't stable.
#[cfg(target_arch = "aarch64")]
#[inline]
#[target_feature(enable = "dotprod")]
fn signed_dot(mut sums: Register, a: Register, b: Register) -> Register {
    // SAFETY: the feature is enabled, and only registers are touched.
    unsafe {
        std::arch::asm!("sdot {:v}.4s, {:v}.16b, {:v}.16b", inout(vreg) sums, in(vreg) a, in(vreg) b, options(pure, nomem, nostack, preserves_flags));
    }
    sums
}

#[cfg(target_arch = "aarch64")]
type Register = std::arch::aarch64::int32x4_t;
