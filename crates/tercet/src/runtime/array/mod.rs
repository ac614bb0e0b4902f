//! Arrays in the host's memory: borrowed views, batches of them, and buffers.

pub mod batch;
pub mod bits;
pub mod buffer;
pub mod fixed;
pub mod layout;
pub mod matrix;
pub mod reduce;
pub mod view;
pub mod view_mut;
pub mod window;
