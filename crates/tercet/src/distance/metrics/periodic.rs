//! Periodic space: each difference is wrapped round the box, in `f64`, and then measured from the origin.

use crate::distance::kernel::{
    Ahead, AnyKernel, Geometry, Kernel, MicroKernel, Pair, Panels, TILE_ROWS, k_block_width,
};
use crate::distance::operands::Entry;
use crate::runtime::array::buffer::{copy_of, filled, grow};
use crate::runtime::array::matrix::Rows;
use crate::runtime::exec::threads::ranges;
use crate::runtime::simd::{MAX_LANES, dispatch};

/// Differences are wrapped about this many at a time.
const GROUP_VALUES: usize = 1024;

/// The shortest difference between two coordinates on an axis of this length.
#[inline(always)]
pub fn shortest_diff(x: f64, y: f64, side: f64) -> f64 {
    let is_overflow = side.is_finite() && (x - y).is_infinite() && x.is_finite() && y.is_finite();
    wrap(if is_overflow { wrap(x, side) - wrap(y, side) } else { x - y }, side)
}

/// Has no branch, so that loops over it vectorise.
#[inline(always)]
fn wrap(diff: f64, side: f64) -> f64 {
    const ROUNDER: f64 = 1.5 * (1u64 << 52) as f64;
    let turns = (diff / side + ROUNDER) - ROUNDER;
    let (wrapped, half) = (turns.mul_add(-side, diff), 0.5 * side);
    // Where there are too many turns to count, the side is within a rounding of the coordinates.
    let wrapped = if wrapped.abs() > half { half.copysign(wrapped) } else { wrapped };
    if side == f64::INFINITY { diff } else { wrapped }
}

/// Makes a norm's kernel periodic. Its array of weights is followed by the sides, so that a k-block finds both.
pub fn periodic(mut kernel: Kernel<f64>, sides: &[f64]) -> AnyKernel {
    let inner = kernel.micro_kernels.pop().expect("a norm has one sum");
    kernel.micro_kernels.push(Box::new(Periodic { inner, sides_at: kernel.weights.len() }));
    grow(&mut kernel.weights, sides.len());
    kernel.weights.extend(sides);
    if let Some(Geometry::Norm(norm)) = &mut kernel.geometry {
        norm.sides = copy_of(sides);
    }
    if sides.iter().any(|&side| side < kernel.min_magnitude) {
        kernel.min_magnitude = f64::INFINITY;
    }
    let sides = copy_of(sides);
    let fallback = kernel.fallback.take().map(|fallback| {
        Box::new(move |pair: Pair| {
            let mut diffs = filled(0.0, 2 * sides.len());
            pair.fold((), |(), k, x, y| diffs[k] = shortest_diff(x, y, sides[k]));
            let rows = Rows::new(&diffs, 2, sides.len(), sides.len()).matrix();
            fallback(Pair { x: rows.row(0), y: rows.row(1) })
        }) as _
    });
    AnyKernel::Double(Kernel {
        finite_micro_kernel: None,
        product_tolerance: None,
        is_homogeneous: false,
        fallback,
        ..kernel
    })
}

struct Periodic {
    inner: Box<dyn MicroKernel<f64>>,
    sides_at: usize,
}

static ORIGIN: [f64; k_block_width::<f64>()] = [0.0; _];

/// Writes the shortest differences of some `(x, y, side)`.
#[inline(always)]
fn fill(out: &mut [f64], coordinates: impl Iterator<Item = (f64, f64, f64)> + Clone) {
    let mut overflows = false;
    for (out, (x, y, side)) in out.iter_mut().zip(coordinates.clone()) {
        *out = wrap(x - y, side);
        overflows |= (x - y).is_infinite();
    }
    if overflows {
        out.iter_mut().zip(coordinates).for_each(|(out, (x, y, side))| *out = shortest_diff(x, y, side));
    }
}

/// A call would cost more than the copy of a point.
#[inline(always)]
fn copy_row(row: &[f64], out: &mut [f64]) {
    match (row, out) {
        (&[a, b], [x, y]) => (*x, *y) = (a, b),
        (&[a, b, c], [x, y, z]) => (*x, *y, *z) = (a, b, c),
        (row, out) => out.copy_from_slice(row),
    }
}

impl MicroKernel<f64> for Periodic {
    fn step_cycles(&self) -> f64 {
        self.inner.step_cycles() + 10.0
    }

    fn is_maximum(&self) -> bool {
        self.inner.is_maximum()
    }

    fn panel_columns(&self) -> usize {
        self.inner.panel_columns()
    }

    fn tiles(&self, x: Rows<f64>, y: &Panels<f64>, weights: &[f64], out: &mut [f64], _: Ahead) {
        let (origin, sides) = (Rows::new(&ORIGIN, 1, x.columns(), 0), &weights[self.sides_at..]);
        let (mut diffs, mut sums) = (Panels::default(), filled(0.0, TILE_ROWS * y.padded_columns()));
        for (row, out) in out.chunks_exact_mut(y.padded_columns()).take(x.rows()).enumerate() {
            let x = x.row(row);
            dispatch!(diffs.map_from(
                y,
                #[inline(always)]
                |k, y, diffs| {
                    let (x, side) = (x[k], sides[k]);
                    fill(diffs, y.iter().map(|&y| (x, y, side)));
                }
            ));
            self.inner.tiles(origin, &diffs, weights, &mut sums, Ahead::NOTHING);
            out.copy_from_slice(&sums[..out.len()]);
        }
    }

    fn pairs(&self, x: Rows<f64>, y: Rows<f64>, weights: &[f64], out: &mut [f64]) {
        let entries = (0..x.rows()).flat_map(|row| (0..y.rows()).map(move |column| Entry { row, column }));
        self.indexed_pairs(x, y, weights, &entries.collect::<Vec<_>>(), out);
    }

    fn indexed_pairs(&self, x: Rows<f64>, y: Rows<f64>, weights: &[f64], entries: &[Entry], out: &mut [f64]) {
        let (width, sides) = (x.columns(), &weights[self.sides_at..]);
        let group_len = (GROUP_VALUES / width + 1).next_multiple_of(MAX_LANES);
        let len = group_len.min(entries.len()) * width;
        // Narrow rows are laid end to end, to be wrapped in whole vectors.
        let mut values = filled(0.0, 4 * len);
        let [xs, ys, periods, diffs] =
            values.get_disjoint_mut([0, 1, 2, 3].map(|n| n * len..(n + 1) * len)).expect("apart");
        periods.chunks_exact_mut(width).for_each(|periods| copy_row(&sides[..width], periods));
        for group in ranges(entries.len(), group_len) {
            let places = xs.chunks_exact_mut(width).zip(ys.chunks_exact_mut(width));
            for (entry, (xs, ys)) in entries[group.clone()].iter().zip(places) {
                copy_row(x.row(entry.row), xs);
                copy_row(y.row(entry.column), ys);
            }
            let coordinates = xs.iter().zip(&*ys).zip(&*periods).map(|((&x, &y), &side)| (x, y, side));
            dispatch!(fill(&mut diffs[..group.len() * width], coordinates));
            let (origin, diffs) =
                (Rows::new(&ORIGIN, 1, width, 0), Rows::new(diffs, group.len(), width, width));
            self.inner.pairs(origin, diffs, weights, &mut out[group.start..]);
        }
    }
}
