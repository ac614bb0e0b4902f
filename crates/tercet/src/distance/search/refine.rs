//! The one function that gives a search's distances, whichever filter proposed the pair.

use super::collector::Collector;
use super::part::Part;
use crate::ElementType;
use crate::distance::engine::{Engine, Loaded, Method};
use crate::distance::kernel::{AnyKernel, Kernel, with_kernel};
use crate::distance::operands::Entry;
use crate::distance::tuning::{MAX_COPIED_BYTES, REFINED_BYTES};
use crate::runtime::array::buffer::Scratch;
use crate::runtime::array::matrix::{Matrix, Place};
use crate::runtime::simd::Real;

/// The distances of some entries, rounded to the `result` type. Each depends on its two rows alone.
pub fn refine<'b, T: Real>(block: &'b mut Loaded<T>, entries: &[Entry], result: ElementType) -> &'b [T] {
    let distances = block.refined_pairs(entries);
    if result != T::TYPE && result == ElementType::F32 {
        distances.iter_mut().for_each(|distance| *distance = T::of((distance.wide() as f32).into()));
    }
    distances
}

/// Whether there is room to convert all these rows, once that is cheaper than converting each candidate.
pub fn is_converted_once<T>(rows: Matrix) -> bool {
    rows.rows().saturating_mul(rows.columns()) <= MAX_COPIED_BYTES / size_of::<T>()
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
        Box::new(Refiner {
            kernel,
            engine,
            rows: Vec::new(),
            entries: Vec::new(),
            copy: Scratch::default(),
            gathered: (None, 0),
        })
    })
}

struct Refiner<'k, T> {
    kernel: &'k Kernel<T>,
    engine: Engine<'k, T>,
    rows: Vec<usize>,
    entries: Vec<Entry>,
    copy: Scratch<u64>,
    /// The last part, and how many of its rows have been converted one by one.
    gathered: (Option<Place>, usize),
}

impl<T: Real> Refine for Refiner<'_, T> {
    fn restart(&mut self) {
        self.engine.forget_x();
    }

    fn refine(&mut self, queries: Matrix, part: &Part, candidates: &[Entry], collector: &mut Collector) {
        let is_in_place = self.kernel.transform.is_none() && part.rows.in_place::<T>().is_some();
        if self.gathered.0.replace(part.rows.place()) != Some(part.rows.place()) {
            self.gathered.1 = 0;
        }
        self.gathered.1 += candidates.len();
        let is_whole = self.gathered.1 > part.rows.rows() && is_converted_once::<T>(part.rows);
        for batch in candidates.chunks((REFINED_BYTES / part.rows.row_bytes()).clamp(4, 256)) {
            let (rows, entries) = if is_in_place {
                part.rows.prefetch_rows(batch.iter().map(|entry| entry.column));
                (part.rows, batch)
            } else if is_whole {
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
