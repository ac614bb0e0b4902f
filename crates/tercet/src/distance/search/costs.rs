//! Rough costs of the filters, in cycles. They are fitted to timings of normal rows, to within about a fifth.

use super::embedding::embedded_shape;
use super::part::Part;
use super::refine::is_converted_once;
use crate::distance::engine::{Method, Plan};
use crate::distance::kernel::{AnyKernel, Kernel, with_kernel};
use crate::runtime::simd::bytes::ByteLevel;
use crate::runtime::simd::{Real, lanes};

/// A query for a radius is taken to find this many rows.
const USUAL_COUNT: usize = 16;

/// Some queries, and the rows that they search.
#[derive(Clone, Copy)]
pub struct Costs {
    rows: f64,
    queries: f64,
    /// The neighbours of each query.
    count: f64,
    width: f64,
    row_bytes: f64,
    /// Those of the kernel's type, and what its term takes for a vector.
    lanes: f64,
    step: f64,
    is_euclidean: bool,
    is_radius: bool,
    /// What it takes to get a row ready for the kernel, and whether refinement may keep them all.
    conversion: f64,
    keeps_rows: bool,
}

impl Costs {
    pub fn new(kernel: &AnyKernel, part: &Part, queries: usize, count: usize) -> Self {
        fn typed<T: Real>(kernel: &Kernel<T>, part: &Part, [queries, count, width]: [f64; 3]) -> Costs {
            let transform = kernel.transform.as_ref().map_or(0.0, |own| 65.0 + 2.0 * own.cycles() * width);
            let norm = kernel.geometry.as_ref().and_then(|geometry| geometry.norm());
            Costs {
                rows: part.len as f64,
                queries,
                count,
                width,
                row_bytes: part.rows.row_bytes() as f64,
                lanes: lanes::<T>() as f64,
                step: kernel.micro_kernels[0].step_cycles(),
                is_radius: false,
                is_euclidean: norm
                    .is_none_or(|norm| norm.p == 2.0 && norm.scales.len() + norm.sides.len() == 0),
                conversion: transform + if part.rows.in_place::<T>().is_some() { 0.0 } else { 0.8 * width },
                keeps_rows: is_converted_once::<T>(part.rows),
            }
        }
        let (is_radius, count) = (count == 0, if count == 0 { USUAL_COUNT } else { count }.min(part.len));
        let sizes = [queries, count, embedded_shape(kernel, part.rows).1].map(|size| size as f64);
        Self { is_radius, ..with_kernel!(kernel, |kernel| typed(kernel, part, sizes)) }
    }

    /// About how many rows are among a query's best when they are met.
    fn hits(&self) -> f64 {
        self.count * f64::from(1 + ((self.rows / (self.count + 1.0)) as u64).max(1).ilog2())
    }

    /// For each query, of converting so many scattered rows.
    fn gathering(&self, rows: f64) -> f64 {
        let rows = if self.keeps_rows { rows.min(2.0 * self.rows / self.queries) } else { rows };
        if self.conversion > 0.0 { rows * (25.0 + self.conversion) } else { 0.0 }
    }

    /// For each query.
    pub fn tiles(&self, plan: &Plan) -> f64 {
        let Self { rows, queries, count, width, lanes, .. } = *self;
        let pair = if plan.method == Method::Gemm { (7.7 + 0.57 * width) / lanes } else { plan.entry_cycles };
        let row = (self.row_bytes / 6.0 + self.conversion) / queries.min(plan.block_rows as f64);
        200.0 + rows * (pair + row) + self.hits() * (36.0 + width / lanes + 0.3 * count.min(64.0))
    }

    pub fn build_codes(&self) -> f64 {
        let sample = (self.rows / 32.0).clamp(27.0, 128.0);
        20_000.0 + 6.0 * self.width * sample + self.rows * (130.0 + 0.2 * self.row_bytes + self.conversion)
    }

    /// For each query.
    pub fn codes(&self) -> f64 {
        let (Self { rows, queries, count, width, lanes, .. }, level) = (*self, ByteLevel::chosen());
        let pair =
            (8.4 + 1.17 * width / level.speedup()) / level.lanes as f64 + (10.0 + width / 8.0) / queries;
        // Many rows lie just past the last neighbour, but few need lie just past a radius.
        let refined =
            if self.is_radius { count } else { count * (1.5 + width.sqrt() / 8.0) + width.sqrt() / 4.0 };
        // A wide radius costs the codes more than the tiles, and nothing tells of it beforehand.
        let doubt = if self.is_radius { 0.7 * rows } else { 0.0 };
        let refinement = refined * 2.0 * width / lanes + self.gathering(refined) + doubt;
        740.0 + 7.7 * width + rows * pair + self.hits() * (90.0 + 0.2 * count) + refinement
    }

    pub fn build_tree(&self) -> f64 {
        let splits = (self.rows / 16.0).max(1.0).log2() * (1.0 + 14.0 * self.width / self.lanes);
        25_000.0 + self.rows * (20.0 + 5.6 * self.width + splits + self.conversion)
    }

    /// For each query.
    pub fn tree(&self) -> f64 {
        let Self { rows, count, width, lanes, .. } = *self;
        // Normal rows are the hard case: each further column doubles those that a query looks at.
        let near = (12.0 + 2.0 * count.powf(0.8)) * 1.9f64.powi(width as i32);
        let step = if self.is_euclidean { 1.9 } else { 6.0 + 5.0 * self.step };
        let walk = 23.0 * rows.log2() + near * rows / (near + rows) * (3.8 + step * width / lanes);
        walk + self.hits() * (5.0 + 1.2 * count / lanes) + 112.0 * count + self.gathering(count)
    }
}
