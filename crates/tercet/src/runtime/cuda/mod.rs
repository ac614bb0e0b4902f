//! What the families share on a GPU: the [`driver`], the [`compiler`], [arrays](mod@array) and their [`packed`] forms,
//! [`sums`] along lines, and the [`select`]ion of smallest keys.

pub mod array;
pub mod compiler;
mod driver;
mod gpu;
mod libraries;
pub mod packed;
pub mod select;
pub mod sums;

pub use self::gpu::{ARRAYS, Alarm, Gpu, REALS, THREADS, WARP};
pub use self::gpu::{is_integer, is_narrow_float, real_name, require_type};
