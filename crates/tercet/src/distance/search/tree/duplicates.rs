//! Finds equal rows, so that a tree holds each once and a query takes no more of them than it wants.

use crate::Result;
use crate::runtime::array::buffer;
use crate::runtime::array::matrix::Matrix;
use crate::runtime::exec::watch::checkpoint;

/// Rows that are equal bit for bit.
pub struct Groups {
    /// Group after group, each ascending.
    pub members: Vec<u32>,
    /// Where each group starts there, and where the last ends.
    pub starts: Vec<u32>,
}

fn mix(hash: u64, word: u64) -> u64 {
    let product = u128::from(hash ^ word) * 0x9e37_79b9_7f4a_7c15;
    (product >> 64) as u64 ^ product as u64
}

impl Groups {
    /// `None` if a sample shows that a row has only a few copies on average.
    pub fn find(all: Matrix, rows: &[u32]) -> Result<Option<Self>> {
        // With `4√n` of `n` rows, each copy that the average row has makes eight repeats.
        let draws =
            (1..=4 * rows.len().isqrt() as u64).map(|draw| rows[mix(mix(0, draw), 1) as usize % rows.len()]);
        let mut sample: Vec<_> = draws.collect();
        sample.sort_unstable();
        sample.dedup();
        if sample.len() < label(all, &sample)?.1.len() + 24 {
            return Ok(None);
        }
        let (labels, mut starts) = label(all, rows)?;
        buffer::grow(&mut starts, 1);
        starts.push(0);
        starts.iter_mut().fold(0, |end, count| {
            *count += end;
            *count
        });
        let mut members = Vec::new();
        buffer::resize(&mut members, rows.len())?;
        for (&row, label) in rows.iter().zip(labels).rev() {
            starts[label as usize] -= 1;
            members[starts[label as usize] as usize] = row;
        }
        Ok(Some(Self { members, starts }))
    }

    pub fn get(&self, group: usize) -> &[u32] {
        &self.members[self.starts[group] as usize..self.starts[group + 1] as usize]
    }
}

/// Each row's group, and each group's size.
fn label(all: Matrix, rows: &[u32]) -> Result<(Vec<u32>, Vec<u32>)> {
    // Each place has a group's number plus one, and its first row.
    let (mut table, mut labels, mut sizes) = (Vec::<(u32, u32)>::new(), Vec::new(), Vec::<u32>::new());
    buffer::resize(&mut table, (2 * rows.len()).next_power_of_two())?;
    buffer::reserve(&mut labels, rows.len())?;
    buffer::reserve(&mut sizes, rows.len())?;
    let bits = |row: u32| (0..all.columns()).map(move |column| all.get(row as usize, column).to_bits());
    for &row in rows {
        checkpoint(16);
        let mut place = mix(bits(row).fold(0, mix), 1) as usize & (table.len() - 1);
        while table[place].0 > 0 && !bits(table[place].1).eq(bits(row)) {
            place = (place + 1) & (table.len() - 1);
        }
        if table[place].0 == 0 {
            sizes.push(0);
            table[place] = (sizes.len() as u32, row);
        }
        labels.push(table[place].0 - 1);
        sizes[table[place].0 as usize - 1] += 1;
    }
    Ok((labels, sizes))
}
