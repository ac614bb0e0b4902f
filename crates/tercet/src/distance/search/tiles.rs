//! The filter that serves every metric: all of a block's sums, from the float tiles.

use super::refine::refine;
use super::thresholds::Thresholds;
use crate::distance::engine::Loaded;
use crate::distance::kernel::Kernel;
use crate::distance::operands::Entry;
use crate::distance::tuning::MAX_CANDIDATES;
use crate::runtime::simd::Real;

/// Offers the pairs that `thresholds` can't rule out, and tightens them by the answers, which are a collector's.
pub fn search<T: Real>(
    mut block: Loaded<T>,
    kernel: &Kernel<T>,
    thresholds: &mut Thresholds<T>,
    mut offer: impl FnMut(usize, usize, f64) -> Option<f64>,
) {
    let (queries, columns) = (block.block.x.rows.rows(), block.block.y.rows.rows());
    let (mut candidates, mut has_bounds) = (std::mem::take(&mut thresholds.candidates), true);
    for rows in block.row_blocks() {
        let before = candidates.len();
        let bounds = has_bounds.then(|| block.bounds(rows.clone(), thresholds.wants_largest())).flatten();
        has_bounds = bounds.is_some_and(|(sums, stride, slacks)| {
            thresholds.filter(sums, stride, columns, rows.clone(), slacks, &mut candidates);
            // Within a tight cluster far from the centre, the bounds rule nothing out.
            candidates.len() - before <= rows.len() * (columns / 8 + 2 * thresholds.count())
        });
        if !has_bounds {
            candidates.truncate(before);
            let (sums, stride) = block.sums(rows.clone());
            thresholds.filter(sums, stride, columns, rows.clone(), &[], &mut candidates);
        }
        if candidates.len() >= MAX_CANDIDATES || rows.end == queries && !candidates.is_empty() {
            let (distances, mut worst) = (refine(&mut block, kernel, &candidates, thresholds.result), None);
            for (index, (&Entry { row, column }, distance)) in candidates.iter().zip(distances).enumerate() {
                worst = offer(row, column, distance.wide()).or(worst);
                if candidates.get(index + 1).is_none_or(|next| next.row != row)
                    && let Some(worst) = worst.take()
                {
                    thresholds.tighten(row, worst);
                }
            }
            candidates.clear();
        }
    }
    thresholds.candidates = candidates;
}
