//! Sizes that only tune. Each names the race of `make bench` that it matters to most.

/// A row panel of x stays in the first-level cache, with its sums (`euclidean`).
pub const ROW_PANEL_BYTES: usize = 12 << 10;
/// One chain's worth of a group of y's panels stays there too (`euclidean`).
pub const GROUP_BYTES: usize = 16 << 10;
/// This much of y streams from the second-level cache as fast as a tile needs it (`euclidean`, wide rows).
pub const CACHED_BYTES: usize = 256 << 10;
/// Rows of x are read, and for products shifted, once for each block of this many rows of y (`euclidean`).
pub const MAX_COLUMNS: usize = 512;
/// Enough rows to pay for packing y, in whole tiles and whole panels (`euclidean`).
pub const BLOCK_ROWS: usize = 192;
/// A larger side that can't be read in place is converted a k-block at a time (`cosine`).
pub const MAX_COPIED_BYTES: usize = 4 << 20;
/// What it costs to start on a block, however small (`batched`).
pub const ITEM_CYCLES: f64 = 800.0;
/// Small blocks are claimed several at a time, about this much work (`batched`).
pub const TASK_CYCLES: f64 = 50_000.0;
/// This many values of each side are paired at a time, so that their copies stay in the cache (`paired`).
pub const PAIRED_VALUES: usize = 8192;
/// A matrix is finished about this many rows at a time, so that a file's pages are written once.
pub const STORED_ROWS: usize = 2048;
/// A search refines its candidates when it has this many, and at the end of a block (`nearest`).
pub const MAX_CANDIDATES: usize = 2048;
/// A leaf of a tree has at most this many rows (`points`).
pub const LEAF_ROWS: usize = 32;
/// Queries go down a tree, and are refined, this many at a time (`points`).
pub const TREE_QUERIES: usize = 256;
/// This many bytes of codes stay in the second-level cache while all the queries pass (`embeddings`).
pub const CODE_BLOCK_BYTES: usize = 128 << 10;
/// A function holds at most this many bytes of codes, so that its memory stays flat (`embeddings`).
pub const MAX_CODE_BYTES: usize = 32 << 20;
/// A function holds a tree, or a table of equal rows, of at most this many rows, unless it has millions of queries.
pub const MAX_TREE_ROWS: usize = 1 << 24;
/// Up to this many queries take the codes one by one rather than side by side (`embeddings`, one query).
pub const MAX_LONE_QUERIES: usize = 2;
/// Rows are fetched for refinement about this many bytes at a time (`embeddings`).
pub const REFINED_BYTES: usize = 16 << 10;
