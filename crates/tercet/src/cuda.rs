//! The operators on NVIDIA GPUs, with the CPU's bounds and draws. **Experimental**: they have run only on an
//! emulated device.
//!
//! Building needs no toolkit. The driver and NVRTC are loaded at the first call, and each kernel is compiled at
//! its first use. Work is queued on a stream: only [`Gpu::download`], the sampling functions and Simpson's rules
//! with `x` wait for it. In a CUDA graph, sampling doesn't.
//!
//! ```no_run
//! use tercet::cuda::Gpu;
//! use tercet::{Distances, ElementType};
//!
//! let gpu = Gpu::new(0)?;
//! let x = gpu.upload(&ndarray::array![[0.0f32, 0.0], [3.0, 4.0]])?;
//! let distances = gpu.cdist(&Distances::new(), &x, &x, ElementType::F32)?;
//! assert_eq!(gpu.download::<f32>(&distances)?[[0, 1]], 5.0);
//! # Ok::<(), tercet::Error>(())
//! ```

pub use crate::distance::cuda::{DeviceGradients, DeviceNearest};
pub use crate::integrate::cuda::{DeviceIntegral, Rule};
pub use crate::runtime::cuda::Gpu;
pub use crate::runtime::cuda::array::{Allocation, Allocator, DeviceArray, DeviceView, Purpose};
pub use crate::sampling::cuda::{DeviceOptions, DeviceTokens};
