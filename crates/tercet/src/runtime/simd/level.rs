//! Chooses the instruction set, and enters code that is compiled for it.

use std::sync::LazyLock;

#[cfg(target_arch = "x86_64")]
use super::{Avx2, Avx512};
use super::{Lanes, Real};
use crate::runtime::environment::variable;
use crate::{Error, Result};

/// The highest level that the environment allows.
pub fn cap() -> String {
    variable("TERCET_SIMD").unwrap_or_else(|| "avx512".into())
}

pub static LEVEL: LazyLock<Result<Level>> = LazyLock::new(|| {
    let cap = cap();
    Level::best_up_to(&cap.to_lowercase())
        .ok_or_else(|| Error::value("TERCET_SIMD", format!("must be avx512, avx2 or baseline, not {cap:?}")))
});

#[inline]
pub fn level() -> Level {
    *LEVEL.as_ref().unwrap_or(&Level::Baseline)
}

/// An instruction set that this CPU has.
#[derive(Debug, Clone, Copy)]
pub enum Level {
    #[cfg(target_arch = "x86_64")]
    Avx512(Avx512),
    #[cfg(target_arch = "x86_64")]
    Avx2(Avx2),
    Baseline,
}

impl Level {
    /// `None` if `cap` names no level.
    pub fn best_up_to(cap: &str) -> Option<Self> {
        let best = match cap {
            #[cfg(target_arch = "x86_64")]
            "avx512" => Avx512::detect().map(Self::Avx512).or(Self::best_up_to("avx2")),
            #[cfg(target_arch = "x86_64")]
            "avx2-vnni" | "avx2" => Avx2::detect().map(Self::Avx2),
            _ if ["avx512", "avx2-vnni", "avx2", "baseline"].contains(&cap) => None,
            _ => return None,
        };
        best.or(Some(Self::Baseline))
    }

    pub fn name(self) -> &'static str {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Avx512(_) => "avx512",
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(_) => "avx2",
            Self::Baseline if cfg!(target_arch = "aarch64") => "neon",
            Self::Baseline => "baseline",
        }
    }
}

/// Evaluates an expression compiled for the level in use. `dispatch!(S => ...)` names that level `S`.
///
/// Each use has entry functions of its own. Shared ones would put every kernel in one unit of compilation, and
/// under one name in a profile.
macro_rules! dispatch {
    (@enter $proof:ident, $type:ident, $features:literal, $($level:ident)?, $body:block) => {{
        #[target_feature(enable = $features)]
        fn enabled<R>(body: impl FnOnce() -> R) -> R {
            body()
        }
        #[inline(always)]
        fn with_proof<R>(_: $crate::runtime::simd::$type, body: impl FnOnce() -> R) -> R {
            // SAFETY: only `detect` makes the first argument, when it has found these features.
            unsafe { enabled(body) }
        }
        $(type $level = $crate::runtime::simd::$type;)?
        with_proof($proof, #[inline(always)] || $body)
    }};
    ($($level:ident =>)? $body:block) => {{
        use $crate::runtime::simd;
        match simd::level() {
            #[cfg(target_arch = "x86_64")]
            simd::Level::Avx512(proof) => {
                simd::dispatch!(@enter proof, Avx512, "avx512f,avx512dq,avx512bw,avx512vl,avx2,fma,bmi1,bmi2,popcnt", $($level)?, $body)
            }
            #[cfg(target_arch = "x86_64")]
            simd::Level::Avx2(proof) => simd::dispatch!(@enter proof, Avx2, "avx2,fma,bmi1,bmi2,popcnt", $($level)?, $body),
            simd::Level::Baseline => {
                /// Keeps this level's code, and its stack frame, out of the dispatching function.
                #[inline(never)]
                fn baseline<R>(body: impl FnOnce() -> R) -> R {
                    body()
                }
                $(type $level = simd::Baseline;)?
                baseline(#[inline(always)] || $body)
            }
        }
    }};
    ($level:ident => $body:expr) => { dispatch!($level => { $body }) };
    ($body:expr) => { dispatch!({ $body }) };
}
pub(crate) use dispatch;

/// Whether [`Lanes::add_ones`](super::Lanes::add_ones) may use AVX-512's optional instruction.
pub fn counts_ones_natively() -> bool {
    #[cfg(target_arch = "x86_64")]
    return is_x86_feature_detected!("avx512vpopcntdq") && matches!(level(), Level::Avx512(_));
    #[cfg(not(target_arch = "x86_64"))]
    false
}

/// How many values of `T` a vector holds.
#[inline]
pub fn lanes<T: Real>() -> usize {
    dispatch!(S => <T::Vector<S>>::LANES)
}
