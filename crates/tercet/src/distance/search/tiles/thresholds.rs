//! Rules out pairs by their sums, with room for every error that a sum may have. It decides no result: a
//! filter that let everything through would only be slow.

use std::ops::Range;

use crate::distance::kernel::{Geometry, Kernel, PowerLaw};
use crate::distance::operands::Entry;
use crate::distance::search::embedding::result_range;
use crate::distance::search::request::Request;
use crate::runtime::array::buffer::{Scratch, grow};
use crate::runtime::simd::{Real, Vector, dispatch, set_bits};

/// Sums are negated where the largest are wanted, so that lower is always better.
pub struct Thresholds<T> {
    scale: Scale,
    /// How many neighbours each row wants. Zero for all within the limit.
    count: usize,
    /// For each row of x, the highest signed sum that may still matter.
    pub limits: Vec<T>,
    /// For each row of x, the column of the block that it must skip, or none. It may lie outside.
    pub own_columns: Vec<usize>,
    /// A term may overflow on the way to a sum that doesn't.
    suspects_infinity: bool,
    suspects_nan: bool,
    minima: Scratch<T>,
}

/// Converts between distances and signed sums, always to the safe side.
#[derive(Clone, Copy)]
struct Scale {
    law: PowerLaw,
    /// Distances grow by both these factors in the units that the sums are taken in.
    units: [f64; 2],
    sign: f64,
    /// Whether a distance is its sum, and may be negative.
    is_signed: bool,
    floor: f64,
    /// Relative, and far above the error of a distance.
    margin: f64,
    /// The range of the result's type. Distances that round to its ends are ties.
    smallest: f64,
    largest: f64,
    /// The signed sums whose distances are far from those ends, and three margins as a factor on them.
    ordinary_sums: [f64; 2],
    growth: f64,
}

impl Scale {
    #[inline]
    fn sum_of(&self, distance: f64) -> f64 {
        self.law.factor * power(distance * self.units[0] * self.units[1], self.law.order)
    }

    fn with_units(self, units: [f64; 2]) -> Self {
        let scale = Self { units, ..self };
        let [low, high] =
            [2.0 * self.smallest / self.margin, self.largest / 4.0].map(|end| scale.sum_of(end));
        Self { ordinary_sums: if self.sign < 0.0 { [-high, -low] } else { [low, high] }, ..scale }
    }

    /// No pair whose signed sum is higher has a distance as good as this.
    #[inline]
    fn limit(&self, distance: f64) -> f64 {
        if self.is_signed {
            let signed = (self.sign * distance).max(-self.largest);
            let widened = signed + signed.abs() * self.margin + self.smallest + self.floor;
            return if distance.is_nan() || widened >= self.largest { f64::INFINITY } else { widened };
        }
        let widened =
            distance.min(self.largest) * (1.0 + self.sign * self.margin) + self.sign * self.smallest;
        if distance.is_nan() || widened >= self.largest {
            return f64::INFINITY;
        }
        let sum = self.sum_of(widened.max(0.0));
        (self.sign * sum).max(f64::MIN) + self.floor
    }

    /// The same as the limit of the distance that has this signed sum, without a root and a power.
    #[inline]
    fn limit_of_sum(&self, signed_sum: f64) -> f64 {
        if self.is_signed {
            return self.limit(self.sign * (signed_sum + self.floor + self.smallest));
        }
        let (worst, [least, most]) = (signed_sum + self.floor, self.ordinary_sums);
        if worst < most { worst.max(least) * self.growth + self.floor } else { f64::INFINITY }
    }
}

#[inline]
fn power(base: f64, exponent: f64) -> f64 {
    match exponent {
        1.0 => base,
        2.0 => base * base,
        0.5 => base.sqrt(),
        _ => base.powf(exponent),
    }
}

impl<T: Real> Thresholds<T> {
    pub fn new(kernel: &Kernel<T>, request: Request) -> Self {
        let (law, count, wants_largest) = (kernel.finish.law(), request.rank(), request.largest);
        let (margin, smallest, largest) = result_range(request.result);
        let margin = if kernel.is_approximate { 4e-5 } else { margin } / law.order.min(1.0);
        let is_signed = matches!(kernel.geometry, Some(Geometry::Dot));
        let sign = if wants_largest { -1.0 } else { 1.0 };
        let floor = kernel.floor.wide() + T::min_positive_value().wide();
        let (units, ordinary_sums) = ([1.0; 2], [0.0; 2]);
        let growth = power((1.0 + 3.0 * sign * margin).max(0.0), law.order);
        let scale =
            Scale { law, units, sign, floor, margin, smallest, is_signed, largest, ordinary_sums, growth };
        let suspects_infinity = !kernel.weights.is_empty() || is_signed || law.order.fract() != 0.0;
        Self {
            scale: scale.with_units(units),
            count,
            limits: Vec::new(),
            own_columns: Vec::new(),
            suspects_infinity,
            suspects_nan: suspects_infinity || kernel.suspects_nan,
            minima: Scratch::default(),
        }
    }

    /// For the sums of rows that are multiplied by `scale`.
    pub fn set_scale(&mut self, kernel: &Kernel<T>, scale: f64) {
        if scale != self.scale.units[0] {
            let is_squared = kernel.degree != self.scale.law.order;
            self.scale = self.scale.with_units([scale, if is_squared { scale } else { 1.0 }]);
        }
    }

    /// Whether a sum of NaN is a distance of NaN. Two values that a scale has made infinite differ by NaN too.
    pub fn believes_nan(&self) -> bool {
        !self.suspects_nan && self.scale.units[0] <= 1.0
    }

    pub fn wants_largest(&self) -> bool {
        self.scale.sign < 0.0
    }

    pub fn count(&self) -> usize {
        self.count
    }

    /// Starts on new rows of x, each of which wants no distance worse than its own. NaN is the worst.
    pub fn start(&mut self, distances: impl Iterator<Item = f64>) {
        self.limits.clear();
        self.limits.extend(distances.map(|distance| Self::narrowed(self.scale.limit(distance))));
    }

    #[inline]
    pub fn tighten(&mut self, row: usize, distance: f64) {
        self.lower(row, self.scale.limit(distance));
    }

    #[inline]
    fn lower(&mut self, row: usize, limit: f64) {
        if limit < self.limits[row].wide() {
            self.limits[row] = Self::narrowed(limit);
        }
    }

    #[inline]
    fn narrowed(limit: f64) -> T {
        if limit < T::min_value().wide() { T::min_value() } else { T::of(limit) }
    }

    /// Lists the entries of `rows` that may matter. Their sums may be too good by the row's slack, if there
    /// are any. A NaN sum says nothing, so it passes.
    pub fn filter(
        &mut self,
        sums: &mut [T],
        stride: usize,
        columns: usize,
        rows: Range<usize>,
        slacks: &[T],
        entries: &mut Vec<Entry>,
    ) {
        if self.suspects_infinity {
            // Infinity becomes NaN.
            dispatch!(sums.iter_mut().for_each(|sum| *sum = *sum + *sum * T::zero()));
        }
        let row_block = RowBlock { sums, stride, columns, rows, slacks };
        if self.wants_largest() {
            dispatch!(S => self.filter_with::<T::Vector<S>, true>(row_block, entries));
        } else {
            dispatch!(S => self.filter_with::<T::Vector<S>, false>(row_block, entries));
        }
    }

    #[inline(always)]
    fn filter_with<V: Vector<Scalar = T>, const LARGEST: bool>(
        &mut self,
        row_block: RowBlock<T>,
        entries: &mut Vec<Entry>,
    ) {
        // Where many would pass, a row's own best sums set a limit first.
        let most = if self.count > 0 && 3 * self.count < row_block.columns {
            2 * self.count + 16
        } else {
            usize::MAX
        };
        for row in row_block.rows.clone() {
            if most < usize::MAX && self.limits[row] == T::infinity() {
                self.tighten_by_sums::<V, LARGEST>(&row_block, row);
            }
        }
        grow(entries, row_block.rows.len() * row_block.columns);
        for row in row_block.rows.clone() {
            let before = entries.len();
            self.list::<V, LARGEST>(row_block.row(row), row, entries);
            if entries.len() - before > most {
                self.tighten_by_sums::<V, LARGEST>(&row_block, row);
                entries.truncate(before);
                self.list::<V, LARGEST>(row_block.row(row), row, entries);
            }
        }
    }

    #[inline(always)]
    fn own_column(&self, row: usize) -> usize {
        self.own_columns.get(row).copied().unwrap_or(usize::MAX)
    }

    #[inline(always)]
    fn list<V: Vector<Scalar = T>, const LARGEST: bool>(
        &self,
        sums: &[T],
        row: usize,
        entries: &mut Vec<Entry>,
    ) {
        let limit = V::splat(if LARGEST { -self.limits[row] } else { self.limits[row] });
        let all = (1 << V::LANES) - 1;
        // Few words have an entry that passes. Finding those first spares a branch for each of the others.
        let (words, rest) = sums.as_chunks::<64>();
        let mut open_words = u64::from(!rest.is_empty()) << words.len();
        for (word, sums) in words.iter().enumerate() {
            let mut fails = V::with_bits(u64::MAX);
            for sums in sums.chunks_exact(V::LANES) {
                fails = fails & is_better::<V, LARGEST>(limit, V::load(sums));
            }
            open_words |= u64::from(fails.bits() != all) << word;
        }
        for word in set_bits(open_words) {
            let mut failed = 0;
            if let Some(sums) = words.get(word) {
                for (index, sums) in sums.chunks_exact(V::LANES).enumerate() {
                    failed |= is_better::<V, LARGEST>(limit, V::load(sums)).bits() << (index * V::LANES);
                }
            } else {
                failed = u64::MAX << rest.len();
                for (index, sums) in rest.chunks(V::LANES).enumerate() {
                    failed |=
                        is_better::<V, LARGEST>(limit, V::load_partial(sums)).bits() << (index * V::LANES);
                }
            }
            for column in set_bits(!failed).map(|bit| 64 * word + bit) {
                if column != self.own_column(row) {
                    entries.push(Entry { row, column });
                }
            }
        }
    }

    /// At least `count` entries are as good as the group that far down among the best of each group.
    #[inline(always)]
    fn tighten_by_sums<V: Vector<Scalar = T>, const LARGEST: bool>(
        &mut self,
        row_block: &RowBlock<T>,
        row: usize,
    ) {
        let sums = row_block.row(row);
        let rank = self.count - usize::from(self.own_column(row) >= sums.len());
        let (groups, sign) =
            (if rank == 0 { V::LANES } else { (2 * rank).next_multiple_of(V::LANES) }, self.scale.sign);
        let minima = self.minima.take(groups);
        for (group, minima) in minima.chunks_exact_mut(V::LANES).enumerate() {
            let worst = V::of(sign * f64::INFINITY);
            let (mut best, mut start) = (worst, group * V::LANES);
            while start + V::LANES <= sums.len() {
                let sum = V::load(&sums[start..]);
                let sum = is_better::<V, LARGEST>(sum, worst).select(sum, worst);
                best = if LARGEST { best.max(sum) } else { best.min(sum) };
                start += groups;
            }
            (best * V::of(sign)).store(minima);
        }
        let reached = if rank == 0 {
            V::load(minima).fold(V::min)
        } else {
            *minima.select_nth_unstable_by(rank, |a, b| a.wide().total_cmp(&b.wide())).1
        };
        let bound = reached.wide()
            + row_block.slacks.get(row - row_block.rows.start).map_or(0.0, |slack| slack.wide());
        if bound.is_finite() {
            self.lower(row, self.scale.limit_of_sum(bound));
        }
    }
}

#[inline(always)]
fn is_better<V: Vector, const LARGEST: bool>(sum: V, other: V) -> V {
    if LARGEST { other.lt(sum) } else { sum.lt(other) }
}

/// The sums of some rows, of fewer than 64 × 64 columns.
struct RowBlock<'s, T> {
    sums: &'s [T],
    stride: usize,
    columns: usize,
    rows: Range<usize>,
    slacks: &'s [T],
}

impl<T> RowBlock<'_, T> {
    #[inline(always)]
    fn row(&self, row: usize) -> &[T] {
        &self.sums[(row - self.rows.start) * self.stride..][..self.columns]
    }
}
