//! The inner loops: a [`Term`] summed over the coordinates, for many pairs of rows.

use std::ops::Range;

use super::pack::Panels;
use super::rounding::CHAIN;
use super::term::{Term, merge, step};
use crate::distance::operands::Entry;
use crate::distance::tuning::GROUP_BYTES;
use crate::runtime::array::matrix::Rows;
use crate::runtime::exec::threads::ranges;
use crate::runtime::simd::{
    Bundle, Lanes, MAX_LANES, Prefetch, READ_AHEAD, Real, Simd, Vector, dispatch, fold_each,
};

pub const TILE_ROWS: usize = 6;

/// What is fetched while the tiles are at work, a row for each row of x.
#[derive(Clone, Copy)]
pub struct Ahead {
    /// The places that the results are bound for.
    pub places: Prefetch,
    /// The rows that will be read next.
    pub rows: Prefetch,
}

impl Ahead {
    pub const NOTHING: Self = Self { places: Prefetch::NOTHING, rows: Prefetch::NOTHING };
}

/// A term's loops, behind a pointer. Rows are one k-block long at most. `weights` start with theirs, and are
/// padded, or empty.
pub trait MicroKernel<T: Real>: Send + Sync {
    fn step_cycles(&self) -> f64;
    fn is_maximum(&self) -> bool;
    /// The panel width that [`Self::tiles`] reads.
    fn panel_columns(&self) -> usize;
    /// Fills rows of `y.padded_columns()` sums. `out` has room for whole tiles.
    fn tiles(&self, x: Rows<T>, y: &Panels<T>, weights: &[T], out: &mut [T], ahead: Ahead);
    /// Fills rows of `y.rows()` sums. `out` has room for whole vectors.
    fn pairs(&self, x: Rows<T>, y: Rows<T>, weights: &[T], out: &mut [T]);
    /// Like [`Self::pairs`], for some entries.
    fn indexed_pairs(&self, x: Rows<T>, y: Rows<T>, weights: &[T], entries: &[Entry], out: &mut [T]);
}

/// A long step fills the pipeline only when many are interleaved, and has no loads worth saving.
const fn is_heavy<K: Term>() -> bool {
    K::CYCLES > 4.0
}
type HeavyRow<V> = Bundle<V, 4>;

impl<T: Real, K: Term> MicroKernel<T> for K {
    fn step_cycles(&self) -> f64 {
        K::CYCLES
    }

    fn is_maximum(&self) -> bool {
        K::IS_MAXIMUM
    }

    fn panel_columns(&self) -> usize {
        dispatch!(S => {
            if is_heavy::<K>() { HeavyRow::<T::Vector<S>>::LANES } else { <S as Simd>::TileRow::<T::Vector<S>>::LANES }
        })
    }

    fn tiles(&self, x: Rows<T>, y: &Panels<T>, weights: &[T], out: &mut [T], ahead: Ahead) {
        dispatch!(S => {
            if const { is_heavy::<K>() } {
                let mut most = 0;
                // The longest steps keep values in memory, and need still more of them under way.
                if const { <T::Vector<S>>::HAS_16_REGISTERS && K::CYCLES > 10.0 } {
                    most = x.rows() / 2 * 2;
                    row_panel::<K, T::Vector<S>, HeavyRow<T::Vector<S>>, 2>(*self, x, y, weights, out, ahead, 0..most);
                }
                row_panel::<K, T::Vector<S>, HeavyRow<T::Vector<S>>, 1>(*self, x, y, weights, out, ahead, most..x.rows());
            } else if const { <T::Vector<S>>::HAS_16_REGISTERS && !K::NEEDS_FEW_REGISTERS } {
                row_panel::<K, T::Vector<S>, <S as Simd>::TileRow<T::Vector<S>>, { TILE_ROWS / 2 }>(*self, x, y, weights, out, ahead, 0..x.rows());
            } else {
                // One or two rows left over get a smaller tile.
                let most = if x.rows() % TILE_ROWS > 2 { x.rows() } else { x.rows() / TILE_ROWS * TILE_ROWS };
                row_panel::<K, T::Vector<S>, <S as Simd>::TileRow<T::Vector<S>>, TILE_ROWS>(*self, x, y, weights, out, ahead, 0..most);
                row_panel::<K, T::Vector<S>, <S as Simd>::TileRow<T::Vector<S>>, 2>(*self, x, y, weights, out, ahead, most..x.rows());
            }
        });
    }

    fn pairs(&self, x: Rows<T>, y: Rows<T>, weights: &[T], out: &mut [T]) {
        dispatch!(S => {
            let (mut row, mut column, rows_ahead) = (0, 0, READ_AHEAD.div_ceil(y.columns() * size_of::<T>()));
            let next = || {
                let entry = Entry { row, column };
                if row == 0 {
                    y.prefetcher().skip_rows(column + rows_ahead).prefetch(1, 0..y.columns());
                }
                (row, column) = if column + 1 == y.rows() { (row + 1, 0) } else { (row, column + 1) };
                entry
            };
            each_pair::<K, T::Vector<S>>(*self, (x, y, weights), x.rows() * y.rows(), next, out);
        });
    }

    fn indexed_pairs(&self, x: Rows<T>, y: Rows<T>, weights: &[T], entries: &[Entry], out: &mut [T]) {
        dispatch!(S => {
            let mut index = 0;
            let next = || {
                index += 1;
                entries[index - 1]
            };
            each_pair::<K, T::Vector<S>>(*self, (x, y, weights), entries.len(), next, out);
        });
    }
}

/// Covers `rows` with tiles of `ROWS` by `W`, and by fewer vectors `V` in a narrow last panel.
#[inline(always)]
fn row_panel<K: Term, V: Vector, W: Lanes<Scalar = V::Scalar>, const ROWS: usize>(
    term: K,
    x: Rows<V::Scalar>,
    y: &Panels<V::Scalar>,
    weights: &[V::Scalar],
    out: &mut [V::Scalar],
    mut ahead: Ahead,
    rows: Range<usize>,
) {
    let (stride, width) = (y.padded_columns(), x.columns());
    if stride <= 2 * W::LANES && ahead.rows.element_size == 0 {
        ahead.rows = x.prefetcher().skip_rows(4 * ROWS);
    }
    // One chain's worth of a group of panels stays in the first cache while all the rows pass.
    let columns = GROUP_BYTES / size_of::<V::Scalar>() / width.min(CHAIN).next_power_of_two();
    for group in ranges(stride, columns.max(W::LANES)) {
        for chain in ranges(width, CHAIN) {
            for first_row in rows.clone().step_by(ROWS) {
                let out = &mut out[first_row * stride..][..ROWS * stride];
                let mut x_rows = [std::ptr::null(); ROWS];
                for (offset, row) in x_rows.iter_mut().enumerate() {
                    *row = x.row((first_row + offset).min(x.rows() - 1)).as_ptr();
                }
                if group.start == 0 {
                    ahead.rows.skip_rows(first_row).prefetch(ROWS, chain.clone());
                }
                for first in group.clone().step_by(W::LANES) {
                    let ((panel, columns), out) = (y.panel(first), out[first..].as_mut_ptr());
                    assert!(panel.len() == columns * width && columns <= W::LANES && columns % V::LANES == 0);
                    if ahead.places.element_size > 0 && chain.end == width {
                        ahead.places.skip_rows(first_row).prefetch(ROWS, first..first + columns);
                    }
                    macro_rules! cover {
                        ($lanes:ty) => {
                            for lane in (0..columns).step_by(<$lanes>::LANES) {
                                let y = (panel.as_ptr().wrapping_add(lane), columns);
                                let out = (out.wrapping_add(lane), stride);
                                // SAFETY: x's rows and the panel have `width` coordinates, `out` has `ROWS` whole
                                // rows, and the lanes divide the panel's columns.
                                unsafe { tile::<K, $lanes, ROWS>(term, x_rows, weights, chain.clone(), y, out) };
                            }
                        };
                    }
                    // Single vectors wait for their own sums, which the quickest terms notice.
                    let has_part_tiles =
                        const { K::CYCLES <= 1.0 && ROWS == TILE_ROWS && W::LANES == 4 * V::LANES };
                    match columns / V::LANES {
                        _ if columns == W::LANES => cover!(W),
                        3 if has_part_tiles => cover!(Bundle<V, 3>),
                        2 if has_part_tiles => cover!(Bundle<V, 2>),
                        _ => cover!(V),
                    }
                }
            }
        }
    }
}

/// Adds the coordinates of `chain` to `out`, or starts it with them.
///
/// # Safety
/// Each row of `x` has those values, `y` has those vectors and `out` has `ROWS`, at the given strides.
#[inline(always)]
unsafe fn tile<K: Term, V: Lanes, const ROWS: usize>(
    term: K,
    x: [*const V::Scalar; ROWS],
    weights: &[V::Scalar],
    chain: Range<usize>,
    (y, y_stride): (*const V::Scalar, usize),
    (out, out_stride): (*mut V::Scalar, usize),
) {
    let mut sums = [V::zero(); ROWS];
    for k in chain.clone() {
        // SAFETY: `k` is in the chain.
        let y = unsafe { V::read(y.add(k * y_stride)) };
        let weight = if K::IS_WEIGHTED { V::splat(weights[k]) } else { y };
        let mut own = [y; ROWS];
        for row in 0..ROWS {
            // SAFETY: `k` is in the chain.
            own[row] = V::splat(unsafe { x[row].add(k).read() });
            if const { !is_heavy::<K>() } {
                sums[row] = step(term, sums[row], own[row], y, weight);
            }
        }
        if const { is_heavy::<K>() } {
            sums = step(term, Bundle(sums), Bundle(own), Bundle([y; ROWS]), Bundle([weight; ROWS])).0;
        }
    }
    for (row, sum) in sums.into_iter().enumerate() {
        // SAFETY: `row < ROWS`.
        unsafe {
            let (sum, out) = (K::to_float(sum), out.add(row * out_stride));
            if chain.start == 0 { sum } else { merge::<K, V>(V::read(out), sum) }.write(out);
        }
    }
}

type Operands<'a, T> = (Rows<'a, T>, Rows<'a, T>, &'a [T]);

/// Sums `count` pairs. Folding several at once changes no bit.
#[inline(always)]
fn each_pair<K: Term, V: Vector>(
    term: K,
    (x, y, weights): Operands<V::Scalar>,
    count: usize,
    mut next: impl FnMut() -> Entry,
    out: &mut [V::Scalar],
) {
    let mut sums = [V::zero(); MAX_LANES];
    for group in ranges(count, V::LANES) {
        for sum in &mut sums[..group.len()] {
            let Entry { row, column } = next();
            *sum = pair::<K, V>(term, x.row(row), y.row(column), weights);
        }
        fold_each(sums, merge::<K, V>).store(&mut out[group.start..]);
    }
}

/// The terms of two rows, yet to be folded.
#[inline(always)]
fn pair<K: Term, V: Vector>(term: K, x: &[V::Scalar], y: &[V::Scalar], weights: &[V::Scalar]) -> V {
    #[inline(always)]
    fn weight<K: Term, V: Lanes>(weights: &[V::Scalar], k: usize) -> V {
        if K::IS_WEIGHTED { V::load(&weights[k..]) } else { V::zero() }
    }
    let (y, mut k, mut merged) = (&y[..x.len()], 0, V::zero());
    if x.len() >= 4 * V::LANES {
        let mut sums = Bundle::<V, 4>::zero();
        while k + 4 * V::LANES <= x.len() {
            sums = step(term, sums, Lanes::load(&x[k..]), Lanes::load(&y[k..]), weight::<K, _>(weights, k));
            k += 4 * V::LANES;
        }
        let [a, b, c, d] = K::to_float(sums).0;
        merged = merge::<K, V>(merge::<K, V>(a, b), merge::<K, V>(c, d));
    }
    let mut sum = V::zero();
    while k < x.len() {
        sum = step(term, sum, V::load_partial(&x[k..]), V::load_partial(&y[k..]), weight::<K, _>(weights, k));
        k += V::LANES;
    }
    merge::<K, V>(merged, K::to_float(sum))
}
