//! How a call runs: its settings, its threads, and its cancellation.

mod float_mode;
mod pool;
pub mod settings;
pub mod threads;
pub mod watch;

/// Runs the body of a public operation: under valid settings and the caller's watch, and with IEEE subnormals.
pub fn operation<R>(body: impl FnOnce() -> crate::Result<R>) -> crate::Result<R> {
    settings::check()?;
    watch::guarded(|| float_mode::with_subnormals(body))
}
