//! Simpson's rule, a panel at a time: each panel's area under the parabola through its pair's three samples.
//! Panels pair off from the start, and one that is left over borrows the panel before it.

use std::ops::Range;

use num_complex::Complex64;
use num_traits::Num;

use super::steps::{Grid, Steps};
use crate::runtime::array::buffer::Scratch;
use crate::runtime::simd::{Lanes, Real, Simd, dispatch};

/// Twelve times what three samples count for in each panel of a tile.
#[derive(Clone, Copy)]
pub struct Coefficients<'s> {
    pub left: &'s [f64],
    pub right: &'s [f64],
    pub far: &'s [f64],
    /// 1 where the far sample follows the panel, and 0 where it precedes it.
    pub is_ahead: &'s [f64],
}

impl Coefficients<'_> {
    /// What each sample counts for in all, from the coefficients of a tile with a margin of 2.
    pub fn add_by_sample(self, lines: usize, weights: &mut [f64]) {
        let (Self { left, right, far, is_ahead }, len) = (self, weights.len());
        dispatch!({
            // Sample i is the far one of panel i - 2 or i + 1, the right one of i - 1 and the left one of i.
            let (early, is_early_ahead) = (&far[..len], &is_ahead[..len]);
            let (right, left) = (&right[lines..][..len], &left[2 * lines..][..len]);
            let (late, is_late_ahead) = (&far[3 * lines..][..len], &is_ahead[3 * lines..][..len]);
            for (index, weight) in weights.iter_mut().enumerate() {
                let (early, late) = (early[index], late[index]);
                let early = if is_early_ahead[index] != 0.0 { early } else { 0.0 };
                let late = if is_late_ahead[index] != 0.0 { 0.0 } else { late };
                *weight = (early + right[index]) + (left[index] + late);
            }
        });
    }
}

#[derive(Default)]
pub struct Parabolas<'a> {
    steps: [Steps; 2],
    values: Scratch<f64>,
    cached: Option<(Grid<'a>, Range<usize>, usize)>,
    /// Whether a pair of panels has had a repeated x.
    pub saw_repeat: bool,
}

impl<'a> Parabolas<'a> {
    /// The coefficients of `panels`, with `margin` more on each side. Those beyond the ends of the line are 0.
    pub fn tile(&mut self, grid: Grid<'a>, panels: Range<usize>, margin: usize) -> Coefficients<'_> {
        let panels = grid.canonical(panels);
        let len = (panels.len() + 2 * margin) * grid.lines();
        let wanted = Some((grid, panels.clone(), margin));
        if self.cached != wanted {
            self.cached = wanted;
            self.fill(grid, panels, margin);
        }
        let [left, right, far, is_ahead] =
            std::array::from_fn(|part| &self.values.get()[part * pitch(len)..][..len]);
        Coefficients { left, right, far, is_ahead }
    }

    fn fill(&mut self, grid: Grid, panels: Range<usize>, margin: usize) {
        let (lines, count) = (grid.lines(), panels.len() + 2 * margin);
        let (len, first) = (count * lines, panels.start.wrapping_sub(margin));
        let mut parts = self.values.take(4 * pitch(len)).chunks_exact_mut(pitch(len));
        let [left, right, far, is_ahead] =
            std::array::from_fn(|_| &mut parts.next().expect("four parts")[..len]);
        let pairs_forward = |offset: usize| {
            let panel = first.wrapping_add(offset);
            f64::from((panel % 2 == 0) & (panel != grid.panels - 1))
        };
        if lines == 1 {
            dispatch!(
                is_ahead.iter_mut().enumerate().for_each(|(offset, flag)| *flag = pairs_forward(offset))
            );
        } else {
            is_ahead
                .chunks_exact_mut(lines)
                .enumerate()
                .for_each(|(offset, flags)| flags.fill(pairs_forward(offset)));
        }

        let [own, other] = &mut self.steps;
        let steps = &*own.tile(grid, panels.clone(), margin + 1);
        let real = margin.saturating_sub(panels.start) * lines
            ..len.min((grid.panels + margin - panels.start) * lines);
        let out = [left, right, far];
        self.saw_repeat |= if let Some(x) = grid.other_x {
            // Exchanging a complex x's parts exchanges the coefficients' parts, so the real one is always wanted.
            let others = &*other.tile(Grid { x, ..grid }, panels, margin + 1);
            dispatch!(fit::<Complex64>([steps, others], is_ahead, real, out))
        } else {
            dispatch!(fit::<f64>([steps, steps], is_ahead, real, out))
        };
    }
}

/// Keeps the four arrays aligned, and out of each other's cache sets.
fn pitch(len: usize) -> usize {
    len.next_multiple_of(8) + 40
}

/// A real or complex width.
pub trait Step: Num + Copy + From<f64> {
    /// A real one has no use for the second.
    fn of_parts(re: f64, im: f64) -> Self;
    fn real_part(self) -> f64;
    /// Without a branch, unlike `is_zero`.
    fn is_none(self) -> bool;
    fn over(self, divisor: Self) -> Self;
}

impl Step for f64 {
    #[inline(always)]
    fn of_parts(re: f64, _: f64) -> Self {
        re
    }

    #[inline(always)]
    fn real_part(self) -> f64 {
        self
    }

    #[inline(always)]
    fn is_none(self) -> bool {
        self == 0.0
    }

    #[inline(always)]
    fn over(self, divisor: Self) -> Self {
        self / divisor
    }
}

impl Step for Complex64 {
    #[inline(always)]
    fn of_parts(re: f64, im: f64) -> Self {
        Self::new(re, im)
    }

    #[inline(always)]
    fn real_part(self) -> f64 {
        self.re
    }

    #[inline(always)]
    fn is_none(self) -> bool {
        (self.re == 0.0) & (self.im == 0.0)
    }

    /// Complex division squares the divisor, so a power of two first brings that near 1.
    #[inline(always)]
    fn over(self, divisor: Self) -> Self {
        let exponent = |part: f64| (part.to_bits() >> 52) & 0x7ff;
        let scale = f64::from_bits((2046 - exponent(divisor.re).max(exponent(divisor.im)).min(2045)) << 52);
        let divisor = divisor.scale(scale);
        (self.scale(scale) * divisor.conj()).scale(divisor.norm_sqr().recip())
    }
}

/// A panel's width over its partner's, and over their sum.
#[inline(always)]
pub fn ratios<N: Step>(step: N, partner: N) -> [N; 2] {
    let ratios = [step.over(partner), step.over(step + partner)];
    // A lone panel is a trapezoid, and one of no width has no area.
    if partner.is_none() | step.is_none() { [N::zero(); 2] } else { ratios }
}

/// For a panel's outer sample, its pair's middle one, and the far one.
#[inline(always)]
fn coefficients<N: Step>(step: N, partner: N) -> [N; 3] {
    let ([ratio, share], six) = (ratios(step, partner), N::from(6.0));
    [
        step * (six - (share + share)),
        step * (six + (ratio + ratio)),
        N::zero() - step * ratio * (share + share),
    ]
}

/// Each part of the `steps` has one more panel on each side. Tells whether a `real` panel's pair has a repeated x.
#[inline(always)]
fn fit<N: Step>(
    steps: [&[f64]; 2],
    is_ahead: &[f64],
    real: Range<usize>,
    [left, right, far]: [&mut [f64]; 3],
) -> bool {
    let len = is_ahead.len();
    let lines = (steps[0].len() - len) / 2;
    let from = |start: usize| (&steps[0][start..][..len], &steps[1][start..][..len]);
    let (before, own, after) = (from(0), from(lines), from(2 * lines));
    let (left, right, far, mut has_repeat) = (&mut left[..len], &mut right[..len], &mut far[..len], false);
    for index in 0..len {
        let at = |(re, im): (&[f64], &[f64])| N::of_parts(re[index], im[index]);
        let (step, is_ahead, (before, after)) = (at(own), is_ahead[index] != 0.0, (at(before), at(after)));
        let partner = if is_ahead { after } else { before };
        let [outer, middle, third] = coefficients(step, partner);
        let (outer, middle) = (outer.real_part(), middle.real_part());
        (left[index], right[index]) = if is_ahead { (outer, middle) } else { (middle, outer) };
        far[index] = third.real_part();
        has_repeat |=
            (step.is_none() | (step + partner).is_none()) & (real.start <= index) & (index < real.end);
    }
    has_repeat
}

/// Twelve times the area of some whole pairs of panels, and of a last panel that is left over, straight from
/// a line's memory, with x times `scale`. It isn't finite if x repeats.
#[inline(always)]
pub fn area<S: Simd, T: Real>(y: &[T], x: &[T], scale: f64, panels: Range<usize>) -> f64 {
    let one_panel = |panel: usize| {
        let is_ahead = panel.is_multiple_of(2) && panel + 2 < y.len();
        let [outer, middle, far] =
            if is_ahead { [panel, panel + 1, panel + 2] } else { [panel + 1, panel, panel - 1] };
        let at = |sample: usize| x[sample].wide() * scale;
        let (step, partner) = (at(middle) - at(outer), at(far) - at(middle));
        let [a, b, c] = if is_ahead { coefficients(step, partner) } else { coefficients(-step, -partner) };
        if step == 0.0 || step + partner == 0.0 {
            f64::NAN
        } else {
            a * y[outer].wide() + b * y[middle].wide() + c * y[far].wide()
        }
    };
    let first = panels.start.max(2).min(panels.end);
    let end = first + panels.end.min(y.len() - 2).saturating_sub(first) / 16 * 16;
    let edges: f64 = (panels.start..first).chain(end..panels.end).map(one_panel).sum();

    // Within a whole pair, the far samples' coefficients can be moved to the panels that touch them, which leaves
    // one division for each panel.
    let (mut sums, two, factor) = (S::F64x16::zero(), S::F64x16::of(2.0), S::F64x16::splat(scale));
    let is_ahead =
        S::F64x16::load(&std::array::from_fn::<_, 16, _>(|lane| (lane % 2) as f64)).eq(Lanes::zero());
    for panel in (first..end).step_by(16) {
        let (x, y) = (&x[panel - 1..][..19], &y[panel..][..17]);
        let (before, start) = (S::load_sixteen(x) * factor, S::load_sixteen(&x[1..]) * factor);
        let (stop, after) = (S::load_sixteen(&x[2..]) * factor, S::load_sixteen(&x[3..]) * factor);
        let partner = is_ahead.select(after - stop, start - before);
        let (ratio, pair) = (partner / (stop - start), partner + (stop - start));
        let (left, right) = (S::load_sixteen(y), S::load_sixteen(&y[1..]));
        // Adding the heights first could overflow.
        let outer = is_ahead.select(left, right) * (pair * (two - ratio));
        let area = is_ahead.select(right, left).mul_add(pair.mul_add(ratio, pair), outer);
        sums = (sums + area) | pair.eq(Lanes::zero());
    }
    2.0 * S::sum_sixteen(sums) + edges
}

/// Whether a value equals one of the next two.
#[inline(always)]
pub fn may_repeat<T: Real>(x: &[T]) -> bool {
    let meets = |offset: usize| x.iter().zip(&x[offset..]).fold(false, |any, (a, b)| any | (a == b));
    meets(1) | meets(2)
}
