//! The one function that gives a search's distances, whichever filter proposed the pair.

use super::collector::Collector;
use super::part::Part;
use crate::ElementType;
use crate::distance::engine::{Engine, Loaded, Method};
use crate::distance::kernel::{AnyKernel, Kernel, with_kernel};
use crate::distance::operands::Entry;
use crate::distance::tuning::REFINED_BYTES;
use crate::runtime::array::buffer::Scratch;
use crate::runtime::array::matrix::Matrix;
use crate::runtime::simd::Real;

/// The distances of some entries, rounded to the `result` type. Each depends on its two rows alone.
pub fn refine<'b, T: Real>(block: &'b mut Loaded<T>, entries: &[Entry], result: ElementType) -> &'b [T] {
    let distances = block.refined_pairs(entries);
    if result != T::TYPE && result == ElementType::F32 {
        distances.iter_mut().for_each(|distance| *distance = T::of((distance.wide() as f32).into()));
    }
    distances
}

/// Refines candidates that lie anywhere in a part.
pub trait Refine {
    /// Must be called when the queries change.
    fn restart(&mut self);
    /// Offers each candidate, a query's slot and a row of the part, to `collector`.
    fn refine(&mut self, queries: Matrix, part: &Part, candidates: &[Entry], collector: &mut Collector);
}

pub fn refiner(kernel: &AnyKernel) -> Box<dyn Refine + '_> {
    with_kernel!(kernel, |kernel| {
        let engine = Engine::new(kernel, Method::Pairs);
        Box::new(Refiner { kernel, engine, rows: Vec::new(), entries: Vec::new(), copy: Scratch::default() })
    })
}

struct Refiner<'k, T> {
    kernel: &'k Kernel<T>,
    engine: Engine<'k, T>,
    rows: Vec<usize>,
    entries: Vec<Entry>,
    copy: Scratch<u64>,
}

impl<T: Real> Refine for Refiner<'_, T> {
    fn restart(&mut self) {
        self.engine.restart(Method::Pairs);
    }

    fn refine(&mut self, queries: Matrix, part: &Part, candidates: &[Entry], collector: &mut Collector) {
        let is_in_place = self.kernel.transform.is_none() && part.rows.in_place::<T>().is_some();
        for batch in candidates.chunks((REFINED_BYTES / part.rows.row_bytes()).clamp(4, 256)) {
            let (rows, entries) = if is_in_place {
                part.rows.prefetch_rows(batch.iter().map(|entry| entry.column));
                (part.rows, batch)
            } else {
                self.rows.clear();
                self.rows.extend(batch.iter().map(|entry| entry.column));
                self.entries.clear();
                self.entries.extend(batch.iter().zip(0..).map(|(&entry, column)| Entry { column, ..entry }));
                self.engine.forget_y();
                (part.rows.gather(&self.rows, &mut self.copy), &self.entries[..])
            };
            let mut block = self.engine.load(queries, rows);
            let pairs = batch.iter().zip(refine(&mut block, entries, collector.request.result));
            collector.offer_all(
                pairs.map(|(entry, distance)| (entry.row, part.numbers.get(entry.column), distance.wide())),
            );
        }
    }
}
