//! The one function that gives a search's distances, whichever filter proposed the pair.

use crate::ElementType;
use crate::distance::engine::Loaded;
use crate::distance::kernel::Kernel;
use crate::distance::operands::Entry;
use crate::runtime::simd::Real;

/// The distances of some entries, rounded to the `result` type. Each depends on its two rows alone.
pub fn refine<'b, T: Real>(
    block: &'b mut Loaded<T>,
    kernel: &Kernel<T>,
    entries: &[Entry],
    result: ElementType,
) -> &'b [T] {
    let (rows, distances) = (block.block, block.indexed_pairs(entries));
    if let Some(exact) = &kernel.exact {
        for (distance, entry) in distances.iter_mut().zip(entries) {
            *distance = exact(rows.pair(entry.row, entry.column)).map_or(*distance, T::of);
        }
    }
    if result != T::TYPE && result == ElementType::F32 {
        distances.iter_mut().for_each(|distance| *distance = T::of((distance.wide() as f32).into()));
    }
    distances
}
