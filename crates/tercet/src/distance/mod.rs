//! Pairwise distances and exact search. Each file or folder uses only those before it in this order:
//! `tuning`, `operands`, `pairing`, `kernel`, `metrics`, `options`, `parameters`, `call`, `engine`; then side
//! by side `pairwise`, `search` and `gradient`, each of which adds its methods to [`Distances`]; then `index` and
//! `cuda`.

mod call;
#[cfg(feature = "cuda")]
pub mod cuda;
mod engine;
mod gradient;
mod index;
mod kernel;
mod metrics;
mod operands;
mod options;
mod pairing;
mod pairwise;
mod parameters;
mod search;
mod tuning;

pub use self::gradient::Gradients;
pub use self::index::{Index, IndexSearch};
pub use self::metrics::{Formula, Metric, Parameter, Properties};
pub use self::options::{ComputeMode, Distances};
pub use self::search::{Nearest, Within};
