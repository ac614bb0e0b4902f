//! A few cosine queries don't pay for making every row a unit row. One pass over the original rows rules most out.

use crate::distance::kernel::{Geometry, Kernel, Workspace};
use crate::distance::search::part::Selection;
use crate::distance::search::request::Request;
use crate::runtime::array::buffer::filled;
use crate::runtime::array::matrix::Matrix;
use crate::runtime::simd::{Bundle, CACHE_LINE, Lanes, READ_AHEAD, Real, Vector, dispatch, lanes, prefetch};

/// More queries share the unit rows' cost well enough.
const MAX_QUERIES: usize = 6;

pub struct Screen<T> {
    /// The queries as unit rows.
    units: Vec<T>,
    width: usize,
}

impl<T: Real> Screen<T> {
    pub fn new(kernel: &Kernel<T>, x: Matrix, y: Matrix, request: &Request) -> Option<Self> {
        let (width, is_plain) =
            (x.columns(), matches!(kernel.geometry, Some(Geometry::Chord { is_plain: true })));
        let is_worthwhile = x.rows() <= MAX_QUERIES && y.rows() > 128 && y.in_place::<T>().is_some();
        let transform = kernel
            .transform
            .as_ref()
            .filter(|_| is_plain && is_worthwhile && !request.largest && width <= 1 << 14)?;
        let mut units = filled(T::zero(), x.rows() * width);
        transform.apply(x, &mut units, &mut Workspace::default());
        Some(Self { units, width })
    }

    /// Lists those of some `rows` of `y` whose squared chord to a query may be within its limit.
    pub fn pass(&self, y: Matrix, rows: &Selection, limits: &[T], passed: &mut Vec<usize>) {
        let y = y.in_place::<T>().expect("`new` has checked");
        // Each of the two sums adds at most this many terms in a row, and the rest covers refinement.
        let slack = 4.0 * (self.width / lanes::<T>() + 200) as f64 * T::epsilon().wide();
        let (ordinary, later) = (
            T::min_positive_value().sqrt()..T::max_value().sqrt(),
            READ_AHEAD.div_ceil(size_of::<T>() * self.width),
        );
        dispatch!(S => for (index, row) in rows.iter().enumerate() {
            let next = y.prefetcher().skip_rows(if index + later < rows.len() { rows.get(index + later) } else { row + later });
            let mut is_wanted = false;
            for (unit, limit) in self.units.chunks_exact(self.width).zip(limits) {
                let (dot, square) = products::<T::Vector<S>>(unit, y.row(row), next.start.cast());
                let is_far = 2.0 - 2.0 * (dot / square.sqrt()).wide() - slack > limit.wide();
                is_wanted |= !(is_far && ordinary.contains(&square));
            }
            if is_wanted {
                passed.push(row);
            }
        });
    }
}

/// `x·y` and `y·y`.
#[inline(always)]
fn products<V: Vector>(x: &[V::Scalar], y: &[V::Scalar], later: *const V::Scalar) -> (V::Scalar, V::Scalar) {
    let (mut dot, mut square, step) = (Bundle::<V, 2>::zero(), Bundle::<V, 2>::zero(), 2 * V::LANES);
    for (index, (x, y)) in x.chunks_exact(step).zip(y.chunks_exact(step)).enumerate() {
        (0..step)
            .step_by(CACHE_LINE / size_of::<V::Scalar>())
            .for_each(|line| prefetch(later.wrapping_add(index * step + line)));
        let y = Bundle::load(y);
        (dot, square) = (y.mul_add(Bundle::load(x), dot), y.mul_add(y, square));
    }
    let (mut dot, mut square) = (dot.0[0] + dot.0[1], square.0[0] + square.0[1]);
    for start in (x.len() / step * step..x.len()).step_by(V::LANES) {
        let y = V::load_partial(&y[start..]);
        (dot, square) = (y.mul_add(V::load_partial(&x[start..]), dot), y.mul_add(y, square));
    }
    (dot.sum(), square.sum())
}
