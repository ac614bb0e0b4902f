//! Sizes and rough costs that change no draw. Each names the races in `benchmarks/workloads.py` that it matters to.

/// The work in a task of whole rows: "multinomial 1 of 16, in 65,536 rows".
pub const TASK_CYCLES: f64 = 50_000.0;
/// The blocks of weights that a thread sums at a time: "multinomial 1 of 128,256".
pub const TASK_BLOCKS: usize = 64;

/// Rows that lie interleaved: the "Fortran order" races in `benchmarks/awkward.py`.
pub mod band {
    /// A band of rows is copied at a time. It should stay in the second cache, but use whole cache lines.
    pub const BYTES: usize = 1 << 19;
    pub const MIN_ROWS: usize = 16;
    pub const MAX_BYTES: usize = 1 << 24;
    /// The rows whose blocks are summed together, where no copy pays.
    pub const SUMMED_ROWS: usize = 128;
    /// Reading a weight on its own costs as much as this many in order.
    pub const SCATTER_COST: usize = 20;
}

/// Logits of up to this many tokens are drawn with a row in each lane: the "actions" races in
/// `benchmarks/awkward.py`. Top-k takes a pass for each token that it keeps, so it has a limit of its own.
pub const MAX_ACTIONS: usize = 128;
pub const MAX_TOP_K_WORK: usize = 2048;

/// A row's filtered distribution: the "top-p" races of probabilities, log-probabilities and a thousand tokens.
pub mod survivors {
    /// The logits that a pivot is chosen from.
    pub const SAMPLE: usize = 24;
    /// A further draw searches for its group of so many tokens, and then scans it.
    pub const GROUP: usize = 16;
    pub const DRAW_CYCLES: f64 = 80.0;

    pub fn row_cycles(tokens: usize, draws: usize) -> f64 {
        1000.0 + 3.0 * tokens as f64 + DRAW_CYCLES * draws as f64
    }
}

/// The cost of a category in the races "multinomial_counts" and "resample".
pub const BINOMIAL_CYCLES: f64 = 120.0;
pub const RESAMPLE_CYCLES: f64 = 8.0;

/// The guide table: "multinomial 1,000,000 of 1,000,000" and "multinomial 10,000,000 of 1000".
pub mod table {
    /// The cost of building it, for each category, and of a draw.
    pub const CATEGORY_CYCLES: f64 = 6.0;
    pub const DRAW_CYCLES: f64 = 8.0;
    /// Draws go through each stage this many at a time, so that their cache misses overlap.
    pub const GROUP: usize = 8 * crate::sampling::philox::BATCH;
    pub const TASK: usize = 1 << 14;
    /// A table of more categories doesn't stay in the nearer caches.
    pub const MAX_CACHED: usize = 1 << 14;
    /// With this many buckets for each category, few draws pass two thresholds.
    pub const FINE: usize = 6;
    /// A sampler keeps no tables for many rows of up to this many: the "WeightedSampler" races in
    /// `benchmarks/awkward.py`.
    pub const MAX_UNTABLED: usize = 32;
    /// A sampler of more weights, in all its rows, has coarse tables.
    pub const MAX_FINE_WEIGHTS: usize = 1 << 16;
}

/// Selecting and sorting keys: "multinomial 1000 of 1,000,000, without replacement".
pub mod keys {
    /// The categories that go through each stage together.
    pub const GROUP: usize = 512;
    pub const TASK: usize = 32 * GROUP;
    /// A longer run is sorted by radix.
    pub const MAX_INSERTION: usize = 20;
    pub const MAX_RADIX_BITS: u32 = 11;
}
