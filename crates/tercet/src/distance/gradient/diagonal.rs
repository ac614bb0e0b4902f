//! Row with row: each pair's share is written once, with the coordinates across the lanes.

use super::derivative::{Derivative, Order, with_derivative};
use super::limits::Limits;
use super::task::{Buffers, Task};
use super::ties::share_ties;
use super::totals::Part;
use crate::Result;
use crate::distance::operands::Entry;
use crate::runtime::array::{buffer, matrix::Rows};
use crate::runtime::simd::{MAX_LANES, Real, Vector, dispatch};

pub fn fill<T: Real>(task: &Task<T>, buffers: &mut Buffers<T>, part: &mut Part<T>) -> Result<()> {
    let rule = task.setting.rule;
    let [x, y] = task.load([task.rows.clone(), task.rows.clone()], &mut buffers.loaders);
    let (len, width, upstream) = (x.rows(), x.columns(), task.upstream.slice_columns(task.rows.clone()));
    // A row's last vector spills into the next row, which is written later.
    let (plane, is_product) = ((len * width).saturating_add(MAX_LANES), rule.order == Order::Dot);
    // One plane serves both sides, unless their shares differ or one side's are added up.
    let is_repeated = [0, 1].map(|side| task.row_steps[side] == 0 && task.setting.wanted[side]);
    let second = if is_product || is_repeated != [false; 2] { plane } else { 0 };
    part.stride = width;
    part.values.reserve(plane.saturating_add(second))?;
    part.runs.extend(task.runs(
        is_repeated.map(|is_repeated| if is_repeated { 0..1 } else { task.rows.clone() }),
        [0, second],
    ));
    let (shares, suspects) = (part.values.take(plane + second), &mut buffers.suspects);
    buffer::reserve(suspects, len)?;

    let is_largest = rule.order == Order::Norm(f64::INFINITY);
    if let Some(limits) = task.setting.limits.as_ref().filter(|_| !is_largest || rule.weights.is_none()) {
        let padded = len.next_multiple_of(MAX_LANES);
        let (factors, distances) = buffers.pairs.take(2 * padded).split_at_mut(padded);
        factors[len..].fill(T::zero());
        upstream.copy_to(factors, len);
        task.found.slice_columns(task.rows.clone()).copy_to(distances, len);
        let [x_copy, y_copy] = &mut buffers.rows;
        let mut diagonal =
            Diagonal { x: x.read(x_copy), y: y.read(y_copy), limits, factors, distances, shares, suspects };
        if is_largest {
            dispatch!(S => diagonal.fill_largest::<T::Vector<S>>());
        } else {
            with_derivative!(
                rule.order,
                |derivative| dispatch!(S => diagonal.fill::<_, T::Vector<S>>(derivative))
            );
        }
    } else {
        shares.fill(T::zero());
        suspects.extend((0..len).map(|row| Entry { row, column: row }));
    }

    for &Entry { row, .. } in suspects.iter().filter(|entry| upstream.get(0, entry.row) != 0.0) {
        let both = buffers.share.of(rule, x.row(row), y.row(row), upstream.get(0, row));
        for (share, first) in both.into_iter().zip([0, second]) {
            shares[first + row * width..]
                .iter_mut()
                .zip(share)
                .for_each(|(value, &share)| *value = T::of(share));
        }
    }
    if second > 0 && !is_product {
        shares.copy_within(..plane, second);
    }
    for (first, _) in [0, second].into_iter().zip(is_repeated).filter(|&(_, is_repeated)| is_repeated) {
        sum_rows(&mut shares[first..][..len * width], width);
    }
    Ok(())
}

/// Adds all the rows to the first, half to half, so that nothing drifts.
fn sum_rows<T: Real>(mut rows: &mut [T], width: usize) {
    while rows.len() > width {
        let (kept, added) = rows.split_at_mut((rows.len() / width).div_ceil(2) * width);
        dispatch!(kept.iter_mut().zip(&*added).for_each(|(sum, &value)| *sum = *sum + value));
        rows = kept;
    }
}

struct Diagonal<'a, T> {
    x: Rows<'a, T>,
    y: Rows<'a, T>,
    limits: &'a Limits<T>,
    /// For each pair: what comes from upstream, and the distance.
    factors: &'a mut [T],
    distances: &'a mut [T],
    shares: &'a mut [T],
    suspects: &'a mut Vec<Entry>,
}

impl<T: Real> Diagonal<'_, T> {
    #[inline(always)]
    fn fill<K: Derivative, V: Vector<Scalar = T>>(&mut self, derivative: K) {
        let Self { x, y, limits, ref mut factors, ref mut distances, ref mut shares, ref mut suspects } =
            *self;
        let (width, second, weights) = (x.columns(), shares.len() / 2, &limits.weights[..]);
        limits.weigh::<K, V>(factors, distances, |row| suspects.push(Entry { row, column: row }));
        for row in 0..x.rows() {
            let (x, y, factor) = (x.row(row), y.row(row), V::splat(factors[row]));
            let (counts, mut is_hard) = (factor.ne(V::zero()), V::zero());
            for k in (0..width).step_by(V::LANES) {
                let (x, y) = (V::load_partial(&x[k..]), V::load_partial(&y[k..]));
                if K::IS_PRODUCT {
                    ((y * factor) & counts).store(&mut shares[row * width + k..]);
                    ((x * (factor ^ V::of(-0.0))) & counts).store(&mut shares[second + row * width + k..]);
                    continue;
                }
                let diff = if K::IS_RELATIVE { (x - y) * V::splat(distances[row]) } else { x - y };
                let mut share = derivative.at(diff) * factor;
                if !weights.is_empty() {
                    let weight = V::load(&weights[k..]);
                    share = (share * weight) & weight.ne(V::zero());
                }
                is_hard = is_hard | limits.excludes(x) | limits.excludes(y) | share.is_finite().not();
                (share & counts).store(&mut shares[row * width + k..]);
            }
            if (is_hard & counts).bits() != 0 {
                suspects.push(Entry { row, column: row });
            }
        }
    }

    #[inline(always)]
    fn fill_largest<V: Vector<Scalar = T>>(&mut self) {
        let width = self.x.columns();
        for row in 0..self.x.rows() {
            let (upstream, distance, shares) =
                (self.factors[row], self.distances[row], &mut self.shares[row * width..]);
            let is_idle = upstream == T::zero() || self.limits.is_idle(distance);
            let is_plain = !is_idle && distance > T::zero() && distance.is_finite();
            if !(is_plain
                && share_ties::<T, V>([self.x.row(row), self.y.row(row)], distance, upstream, shares))
            {
                shares[..width].fill(T::zero());
                self.suspects.extend((!is_idle).then_some(Entry { row, column: row }));
            }
        }
    }
}
