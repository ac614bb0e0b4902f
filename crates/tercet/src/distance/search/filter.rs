//! Chooses a filter by rough costs, in cycles. The results are the same whichever it is.

use super::costs::Costs;
use super::embedding::{SetAside, embedded_shape};
use super::part::Part;
use super::request::Context;
use super::{codes, tiles, tree};
use crate::Result;
use crate::distance::kernel::{AnyKernel, Geometry};
use crate::distance::operands::Size;
use crate::distance::search::codes::Codes;
use crate::distance::search::tree::AnyTree;
use crate::runtime::simd::bytes::ByteLevel;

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
        let cycles = |kind: &Kind| kind.query_cycles(&Costs::new(kernel, part, 64, 10));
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

    fn build_cycles(self, costs: &Costs) -> f64 {
        if self == Self::Codes { costs.build_codes() } else { costs.build_tree() }
    }

    fn query_cycles(self, costs: &Costs) -> f64 {
        if self == Self::Codes { costs.codes() } else { costs.tree() }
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
    let (costs, width) =
        (Costs::new(kernel, part, queries, request.count), embedded_shape(kernel, part.rows).1);
    let cycles = costs.tiles(&tiles::plan(context, size));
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
            // The tiles depend less on the data, so a build must win clearly.
            _ if is_built => 1.3 * (kind.query_cycles(&costs) + kind.build_cycles(&costs) / queries as f64),
            // A kept tree still has the rows that are masked.
            Kind::Tree if part.len < part.rows.rows() => {
                costs.tree() * (part.rows.rows() as f64 / part.len as f64).powf(0.8)
            }
            _ => kind.query_cycles(&costs),
        };
        if cycles < best.cycles {
            best = Choice { kind: Some(kind), is_built, cycles };
        }
    }
    best
}
