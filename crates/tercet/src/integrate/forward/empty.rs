//! Gives `empty` to the lines in which no panel counts.

use crate::integrate::gaps::{Search, is_present};
use crate::integrate::lines::{LineBatch, Lines};
use crate::integrate::options::Missing;
use crate::runtime::exec::{threads::share, watch::checkpoint};

/// Each line's own value of it is its `initial`.
pub fn fill(lines: &Lines) {
    let width = lines.width(256);
    let batches = lines.batches(width);
    share(0..batches, 50.0 * (batches * width) as f64, |tasks| {
        let (mut search, mut value) = (Search::default(), Default::default());
        for batch in tasks.map(|index| lines.batch(index, width)) {
            for line in (0..batch.inputs.y.rows()).filter(|&line| !has_panel(&mut search, &batch, line)) {
                let empty = batch.inputs.initial.expect("the value to give").row(line);
                // SAFETY: the line has one place, and is this task's.
                unsafe { batch.out.store::<f64>(0, line, empty.read(&mut value)) };
            }
        }
    });
}

/// It stops at the first, so most lines take no time.
fn has_panel(search: &mut Search, batch: &LineBatch, line: usize) -> bool {
    let mut last =
        if is_present(batch, line, 0) { Some(0) } else { search.next_present(batch, line, 0, true) };
    while let Some(start) = last {
        checkpoint(16);
        last = search.next_present(batch, line, start, true);
        let is_joined = |&end: &usize| end == start + 1 || batch.missing == Missing::Bridge;
        if last.filter(is_joined).is_some_and(|end| !batch.is_dropped_as_wide(line, start, end)) {
            return true;
        }
    }
    false
}
