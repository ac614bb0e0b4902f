//! Sizes that only tune. They may move a result's last bits, but keep no error bound. Each names the races in
//! `benchmarks/workloads.py` that it matters to.

/// Whole integrals: the "trapezoid" and "simpson" races.
pub mod total {
    /// About this many samples make a task.
    pub const TASK: usize = 1 << 16;
    /// Lines are cut into segments until there are this many tasks.
    pub const ENOUGH_TASKS: usize = 128;
    /// From this many evenly spaced samples on, adding them first is faster: "trapezoid 2²⁵ with dx".
    pub const MIN_EVEN_SAMPLES: usize = 384;
}

/// The "cumulative_trapezoid" and "cumulative_simpson" races.
pub mod cumulative {
    /// About this many panels make a tile.
    pub const TILE: usize = 8192;
    /// Fewer batches than this are shared between threads tile by tile.
    pub const ENOUGH_BATCHES: usize = 32;
}

/// No race times these.
pub mod backward {
    /// The values of a tile, whose several arrays stay in the first two caches.
    pub const TILE: usize = 1024;
    /// About this many samples make a task.
    pub const TASK: usize = 1 << 15;
}

/// The "binned_trapezoid" and "grouped_trapezoid" races.
pub mod runs {
    /// About this many panels make a tile, and a task.
    pub const TILE: usize = 1024;
    pub const TASK: usize = 1 << 16;
    /// Unsorted labels that change more often than this are taken for scattered groups.
    pub const MIN_MEAN_RUN: usize = 4;
}
