//! The tokens of a row that pass every filter: their probabilities, and the draws that follow the lone one.

use std::f64::consts::LN_2;
use std::mem::MaybeUninit;

use super::masses::{BLOCK, ONE, mass, masses_before, pace, rate, unrounded_sum};
use super::nucleus::{Band, Nucleus};
use super::token::Candidates;
use crate::Result;
use crate::runtime::array::buffer;
use crate::runtime::exec::{threads::share, watch::paced};
use crate::runtime::simd::{Real, dispatch};
use crate::sampling::philox::{BATCH, Stream};
use crate::sampling::tuning::survivors::{DRAW_CYCLES, GROUP};

#[derive(Default)]
pub struct SurvivorScratch<T> {
    pub band: Band<T>,
    group_ends: Vec<u128>,
}

impl<T: Real> Candidates<'_, T> {
    /// Clears the masses of the others, and gives the unrounded total. `None` if the logits have changed meanwhile.
    pub fn keep_survivors(&mut self, nucleus: Nucleus<T>) -> Option<f64> {
        let (last, least) = (self.after(nucleus)?, least_unrounded(self.filters.min_p * ONE));
        let total = dispatch!(S => {
            let (mut kept, mut total) = ([0.0; BLOCK], 0.0);
            for (block, (logits, masses)) in self.logits.chunks(BLOCK).zip(self.masses.chunks_mut(BLOCK)).enumerate() {
                pace(block);
                let kept = masses_before(last, block, logits, masses, &mut kept);
                for (mass, &kept) in masses.iter_mut().zip(&*kept) {
                    *mass = if kept >= least { kept } else { 0.0 };
                }
                total += unrounded_sum::<S>(masses);
            }
            total
        });
        (total >= ONE).then_some(total)
    }

    /// What [`Self::keep_survivors`] gives, to 5e-7, where that takes no pass.
    pub fn known_total(&self, nucleus: Nucleus<T>) -> Option<f64> {
        // Each mass is rounded by half a unit at most.
        (self.filters.min_p == 0.0 && self.logits.len() <= 1 << 20).then_some(nucleus.mass as f64)
    }

    /// What turns a difference of logits into one of log-probabilities: the masses' own `1 / temperature`.
    pub fn natural_rate(&self) -> f64 {
        f64::from(rate(self.filters.temperature)) * LN_2
    }

    /// Writes the whole row, given the survivors' `total`.
    pub fn write_probabilities<O: Real>(&self, total: f64, out: &mut [MaybeUninit<O>]) {
        let (scale, least) = (O::of(total.recip()), least_unrounded(1.0));
        let probability = move |mass: f32| O::of(if mass >= least { mass } else { 0.0 }.into()) * scale;
        for part in paced(out.len()) {
            if self.indices.is_empty() {
                let (out, masses) = (&mut out[part.clone()], &self.masses[part]);
                dispatch!(
                    out.iter_mut().zip(masses).for_each(|(out, &mass)| _ = out.write(probability(mass)))
                );
            } else {
                out[part].fill(MaybeUninit::new(O::zero()));
            }
        }
        for place in paced(self.indices.len()).flatten() {
            out[self.indices[place]].write(probability(self.masses[place]));
        }
    }

    /// The mass up to the end of each group of tokens. `None` if the logits have changed meanwhile.
    pub fn group_ends<'s>(&self, scratch: &'s mut SurvivorScratch<T>) -> Result<Option<&'s [u128]>> {
        let (ends, mut total) = (&mut scratch.group_ends, 0);
        buffer::resize(ends, self.masses.len().div_ceil(GROUP))?;
        for part in paced(ends.len()) {
            let (masses, ends) = (&self.masses[part.start * GROUP..], &mut ends[part]);
            dispatch!(for (end, masses) in ends.iter_mut().zip(masses.chunks(GROUP)) {
                total += u128::from(masses.iter().fold(0, |sum: u64, &own| sum.wrapping_add(mass(own))));
                *end = total;
            });
        }
        Ok((total > 0).then_some(ends))
    }

    /// The places of a row's draws from the second on.
    pub fn draw_further(&self, ends: &[u128], stream: Stream, row: u64, out: &mut [MaybeUninit<usize>]) {
        const TASK: usize = 8 * BATCH;
        let (masses, total, cycles) = (&*self.masses, ends[ends.len() - 1], DRAW_CYCLES * out.len() as f64);
        share(out.chunks_mut(TASK).enumerate(), cycles, |tasks| {
            let mut uniforms = [0.0; TASK];
            for (task, out) in tasks {
                stream.fill(row, task * TASK, &mut uniforms[..out.len().next_multiple_of(BATCH)]);
                for (out, uniform) in out.iter_mut().zip(uniforms.iter()) {
                    let target = u128::from((uniform / f64::EPSILON) as u64).wrapping_mul(total) >> 52;
                    let group = ends[..ends.len() - 1].partition_point(|&end| end <= target);
                    let rest = (target - ends[..group].last().unwrap_or(&0)) as u64;
                    // Prefixes never fall, so counting finds the first that passes, without a branch.
                    let (first, mut prefix, mut passed) = (group * GROUP, 0u64, 0);
                    for &own in &masses[first..masses.len().min(first + GROUP) - 1] {
                        prefix = prefix.wrapping_add(mass(own));
                        passed += usize::from(prefix <= rest);
                    }
                    out.write(first + passed);
                }
            }
        });
    }
}

/// The least unrounded mass that rounds to `at_least` or more.
fn least_unrounded(at_least: f64) -> f32 {
    let near = (at_least.ceil() - 0.5).max(0.0) as f32;
    if mass(near) as f64 >= at_least { near } else { near.next_up() }
}
