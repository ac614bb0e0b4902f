//! The thread count and the instruction set, from the environment or the caller.

use std::num::NonZero;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::runtime::environment::variable;
use crate::runtime::simd::LEVEL;
use crate::{Error, Result};

static DEFAULT_THREADS: LazyLock<Result<usize>> = LazyLock::new(|| {
    let count = |text: &str| text.trim().parse().ok().map(NonZero::<usize>::get);
    if let Some(text) = variable("TERCET_NUM_THREADS") {
        return count(&text).ok_or_else(|| {
            Error::value("TERCET_NUM_THREADS", format!("must be a positive integer, not {text:?}"))
        });
    }
    // OpenMP's variable is a list, one entry for each level of nesting. Its faults aren't ours to report.
    let openmp = variable("OMP_NUM_THREADS").and_then(|list| count(list.split(',').next()?));
    Ok(openmp.unwrap_or_else(|| std::thread::available_parallelism().map_or(1, NonZero::get)))
});

/// Zero until [`set_num_threads`] is called.
static CHOSEN_THREADS: AtomicUsize = AtomicUsize::new(0);

/// Reports a faulty environment variable.
pub fn check() -> Result<()> {
    LEVEL.as_ref().map_err(Error::clone)?;
    num_threads().map(drop)
}

/// Sets how many threads a call may use, the calling one included. No result depends on it.
///
/// ```
/// # use tercet::*;
/// set_num_threads(3)?;
/// assert_eq!(num_threads()?, 3);
/// # Ok::<(), tercet::Error>(())
/// ```
///
/// # Errors
/// If `n` is zero.
pub fn set_num_threads(n: usize) -> Result<()> {
    if n == 0 {
        return Err(Error::value("n", "must be at least 1 thread, not 0"));
    }
    CHOSEN_THREADS.store(n, Ordering::Relaxed);
    Ok(())
}

/// How many threads a call may use: the number given to [`set_num_threads`], else `TERCET_NUM_THREADS`,
/// else `OMP_NUM_THREADS`, else the CPUs that the process may use.
///
/// ```
/// # use tercet::*;
/// assert!(num_threads()? >= 1);
/// # Ok::<(), tercet::Error>(())
/// ```
///
/// # Errors
/// If it comes from `TERCET_NUM_THREADS`, and that isn't a positive integer.
pub fn num_threads() -> Result<usize> {
    match CHOSEN_THREADS.load(Ordering::Relaxed) {
        0 => DEFAULT_THREADS.clone(),
        chosen => Ok(chosen),
    }
}

/// What this build runs on.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Info {
    /// tercet's version.
    pub version: &'static str,
    /// The instruction set in use: `avx512`, `avx2`, `neon` or `baseline`.
    pub simd: &'static str,
    /// See [`num_threads`].
    pub threads: usize,
}

/// The version, the instruction set and the number of threads.
///
/// ```
/// # use tercet::*;
/// let Info { simd, threads, .. } = info()?;
/// println!("{simd} on {threads} threads");
/// # Ok::<(), tercet::Error>(())
/// ```
///
/// # Errors
/// If `TERCET_SIMD` or `TERCET_NUM_THREADS` has a value that tercet doesn't know.
pub fn info() -> Result<Info> {
    Ok(Info { version: env!("CARGO_PKG_VERSION"), simd: LEVEL.clone()?.name(), threads: num_threads()? })
}
