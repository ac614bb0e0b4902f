//! A search's pairs, one at a time.

use super::derivative::Order;
use super::task::{Buffers, Task};
use super::totals::Part;
use crate::runtime::array::buffer::grow;
use crate::runtime::simd::Real;
use crate::{Error, Result};

/// The indices of a slot with no neighbour, signed and unsigned.
const EMPTY: [f64; 2] = [-1.0, usize::MAX as f64];

/// The task's columns are ranks.
pub fn fill<T: Real>(task: &Task<T>, buffers: &mut Buffers<T>, part: &mut Part<T>) -> Result<()> {
    let (rule, searched, width) = (task.setting.rule, task.sides[1].rows(), task.sides[0].columns());
    // Other shares serve both sides.
    let copies = 1 + usize::from(rule.order == Order::Dot);
    let len = task.rows.len() * task.columns.len() * copies * width;
    part.stride = width;
    part.values.reserve(len)?;
    let (values, mut place) = (part.values.take(len), 0);
    for (row, rank) in task.rows.clone().flat_map(|row| task.columns.clone().map(move |rank| (row, rank))) {
        let (index, upstream) = (task.found.get(row, rank), task.upstream.get(row, rank));
        let column = index as usize;
        if EMPTY.contains(&index) {
            continue;
        } else if column as f64 != index || column >= searched {
            let problem = format!("must count the {searched} rows searched, but has {index}");
            return Err(Error::value("indices", problem));
        } else if upstream == 0.0 {
            continue;
        }
        let rows = [row..row + 1, column..column + 1];
        let [x, y] = task.load(rows.clone(), &mut buffers.loaders);
        grow(&mut part.runs, 2);
        part.runs.extend(task.runs(rows, [place, place + (copies - 1) * width]));
        for share in &buffers.share.of(rule, x, y, upstream)[..copies] {
            values[place..].iter_mut().zip(*share).for_each(|(value, &share)| *value = T::of(share));
            place += width;
        }
    }
    Ok(())
}
