//! What each sample counts for in a whole integral.

use std::ops::Range;

use crate::integrate::steps::{Grid, Steps};
use crate::integrate::{options::Rule, simpson::Parabolas};
use crate::runtime::array::buffer::Scratch;
use crate::runtime::simd::{MAX_LANES, dispatch};

#[derive(Default)]
pub struct Weights<'a> {
    steps: Steps,
    parabolas: Option<Box<Parabolas<'a>>>,
    weights: Scratch<f64>,
    cached: Option<(Grid<'a>, Range<usize>)>,
    /// Set by the sums that read x themselves.
    pub may_repeat: bool,
}

impl<'a> Weights<'a> {
    /// The weights of `samples` times [`Rule::divisor`], followed by a vector of leftovers.
    #[inline]
    pub fn tile(&mut self, rule: Rule, grid: Grid<'a>, samples: Range<usize>) -> &[f64] {
        let samples = grid.canonical(samples);
        let wanted = Some((grid, samples.clone()));
        if self.cached != wanted {
            self.cached = wanted;
            self.fill(rule, grid, samples);
        }
        self.weights.get()
    }

    pub fn saw_repeat(&self) -> bool {
        self.may_repeat || self.parabolas.as_ref().is_some_and(|parabolas| parabolas.saw_repeat)
    }

    fn fill(&mut self, rule: Rule, grid: Grid<'a>, samples: Range<usize>) {
        let (lines, between) = (grid.lines(), samples.start..samples.end - 1);
        let len = samples.len() * lines;
        let weights = &mut self.weights.take(len + MAX_LANES)[..len];
        if rule == Rule::Trapezoid {
            let steps = self.steps.tile(grid, between, 1);
            return dispatch!({
                for ((weight, before), after) in weights.iter_mut().zip(&*steps).zip(&steps[lines..]) {
                    *weight = before + after;
                }
            });
        }
        self.parabolas.get_or_insert_default().tile(grid, between, 2).add_by_sample(lines, weights);
    }
}
