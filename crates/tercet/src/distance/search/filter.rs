//! Chooses a filter by rough costs, in cycles. The results are the same whichever it is.

use super::embedding::{SetAside, embedded_shape};
use super::part::Part;
use super::request::Context;
use super::{codes, tiles, tree};
use crate::Result;
use crate::distance::kernel::{AnyKernel, Geometry, with_kernel};
use crate::distance::operands::Size;
use crate::distance::search::codes::Codes;
use crate::distance::search::tree::AnyTree;
use crate::runtime::simd::bytes::ByteLevel;
use crate::runtime::simd::lanes;

/// A filter counts its rows in 32 bits. More are searched in several parts.
pub const MAX_PART_ROWS: usize = 1 << 30;

/// Any build reads the rows more slowly than fewer queries do.
const MIN_QUERIES: usize = 7;

/// What is built from a part's rows. The float tiles need nothing.
#[expect(clippy::large_enum_variant, reason = "each stands for thousands of rows")]
pub enum Filter {
    Codes(Codes),
    Tree(AnyTree),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Codes,
    Tree,
}

impl Filter {
    pub fn new(kind: Kind, kernel: &AnyKernel, part: &Part) -> Result<Self> {
        let geometry = kernel.geometry().expect("only a metric with a geometry admits a filter");
        Ok(match kind {
            Kind::Codes => Self::Codes(Codes::new(kernel, geometry, part, ByteLevel::chosen())?),
            Kind::Tree => Self::Tree(AnyTree::new(kernel, geometry, part)?),
        })
    }

    /// The one that an index keeps for these rows, if any.
    pub fn to_keep(kernel: &AnyKernel, part: &Part) -> Result<Option<Self>> {
        let width = embedded_shape(kernel, part.rows).1;
        let admitted = [Kind::Tree, Kind::Codes]
            .into_iter()
            .filter(|kind| kind.admits(kernel, width) && part.len >= (16_384 / width).clamp(128, 512));
        let cycles = |kind: &Kind| kind.query_cycles(kernel, part.len, width, 10, 64);
        admitted
            .min_by(|a, b| cycles(a).total_cmp(&cycles(b)))
            .map(|kind| Self::new(kind, kernel, part))
            .transpose()
    }

    pub fn kind(&self) -> Kind {
        if let Self::Codes(_) = self { Kind::Codes } else { Kind::Tree }
    }

    pub fn aside(&self) -> &SetAside {
        match self {
            Self::Codes(codes) => &codes.aside,
            Self::Tree(tree) => tree.aside(),
        }
    }
}

impl Kind {
    pub fn admits(self, kernel: &AnyKernel, width: usize) -> bool {
        match (self, kernel.geometry()) {
            (_, None) | (Self::Tree, Some(Geometry::Dot)) | (Self::Codes, Some(Geometry::Arc)) => false,
            (Self::Tree, Some(geometry)) => {
                width <= tree::MAX_WIDTH && geometry.norm().is_none_or(|norm| norm.p >= tree::MIN_ORDER)
            }
            (Self::Codes, Some(geometry)) => {
                (4..=codes::MAX_WIDTH).contains(&width)
                    && geometry.norm().is_none_or(|norm| norm.p == 2.0 && norm.sides.is_empty())
            }
        }
    }

    fn build_cycles(self, rows: usize, width: usize) -> f64 {
        let (rows, width) = (rows as f64, width as f64);
        match self {
            Self::Codes => 40_000.0 + 1000.0 * width + rows * (120.0 + 1.5 * width),
            Self::Tree => 60_000.0 + rows * (40.0 + 25.0 * width),
        }
    }

    /// For each of so many `queries` that want `count` neighbours.
    fn query_cycles(
        self,
        kernel: &AnyKernel,
        rows: usize,
        width: usize,
        count: usize,
        queries: usize,
    ) -> f64 {
        let (rows, width, count, lanes) = (rows as f64, width as f64, count as f64, lanes::<f32>() as f64);
        let (growth, refine) = (1.0 + (rows / (count + 1.0)).max(1.0).log2(), 40.0 + width);
        match self {
            Self::Codes => {
                let pair = (3.0 + width / 2.0 / ByteLevel::chosen().speedup()) / lanes
                    + (10.0 + width / 8.0) / queries as f64;
                3000.0 + 4.0 * width + rows * pair + count * (growth * (120.0 + count / lanes) + 3.0 * refine)
            }
            Self::Tree => {
                let step = with_kernel!(kernel, |kernel| kernel.micro_kernels[0].step_cycles());
                // Normal rows are the hard case: each further column doubles those that a query looks at.
                let near = (12.0 + 2.0 * count.powf(0.8)) * 2.15f64.powi(width as i32);
                let visited = near * rows / (near + rows);
                500.0
                    + visited * (1.0 + width * (2.0 + 4.0 * step) / lanes)
                    + count * (refine + 60.0 + 6.0 * count / lanes)
            }
        }
    }
}

/// How a part is searched.
#[derive(Clone, Copy)]
pub struct Choice {
    /// `None` for the float tiles.
    pub kind: Option<Kind>,
    /// Whether the filter must be built first.
    pub is_built: bool,
    /// For each query.
    pub cycles: f64,
}

/// The cheapest way for so many queries through a part, which may have a `kept` filter.
pub fn choose(context: &Context, queries: usize, part: &Part, kept: Option<Kind>) -> Choice {
    let (Context { kernel, request, .. }, size) =
        (*context, Size { rows: queries, columns: part.len, width: part.rows.columns() });
    let (count, width) = (request.count.min(part.len), embedded_shape(kernel, part.rows).1);
    let hits = (1 + count) as f64 * (1.0 + (part.len / (count + 1)).max(1).ilog2() as f64 / 2.0);
    let fetch = part.rows.row_bytes() as f64 / 6.0 / queries as f64;
    let cycles = part.len as f64 * (tiles::plan(context, size).entry_cycles + fetch)
        + hits * (100.0 + width as f64 / 8.0);
    let mut best = Choice { kind: None, is_built: false, cycles };
    let is_dot = matches!(kernel.geometry(), Some(Geometry::Dot));
    if request.largest && !is_dot || request.is_opposed() {
        return best;
    }
    // Where a build can't pay, not even its cost is worked out, which tiny calls would notice.
    let fresh = [Kind::Tree, Kind::Codes]
        .into_iter()
        .filter(|kind| queries >= MIN_QUERIES && queries as f64 * cycles > 1e5 && kind.admits(kernel, width));
    for (kind, is_built) in kept.map(|kind| (kind, false)).into_iter().chain(fresh.map(|kind| (kind, true))) {
        let cycles = match kind {
            _ if is_built => {
                kind.query_cycles(kernel, part.len, width, count, queries)
                    + kind.build_cycles(part.len, width) / queries as f64
            }
            // A kept tree still has the rows that are masked.
            Kind::Tree => {
                kind.query_cycles(kernel, part.rows.rows(), width, count, queries)
                    * (part.rows.rows() as f64 / part.len as f64).powf(0.8)
            }
            Kind::Codes => kind.query_cycles(kernel, part.len, width, count, queries),
        };
        if cycles < best.cycles {
            best = Choice { kind: Some(kind), is_built, cycles };
        }
    }
    best
}
