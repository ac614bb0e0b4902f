//! Finds equal rows, which tie for every query, so that no search looks at more of them than it wants.

use super::part::Part;
use crate::Result;
use crate::runtime::array::bits::BitSet;
use crate::runtime::array::buffer;
use crate::runtime::array::buffer::Scratch;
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
    /// The part has fewer than 2³² rows.
    pub fn find(part: &Part) -> Result<Option<Self>> {
        // With `4√n` of `n` rows, each copy that the average row has makes eight repeats.
        let (all, draws) = (part.rows, 4 * part.len.isqrt() * part.rows.rows() / part.len);
        let draws = (1..=draws as u64)
            .map(|draw| ((u128::from(mix(mix(0, draw), 1)) * all.rows() as u128) >> 64) as u32);
        let live = draws.filter(|&row| part.live.contains(row as usize));
        let mut sample = buffer::collect(live.clone().count(), live)?;
        sample.sort_unstable();
        sample.dedup();
        if sample.len() < label(all, &sample)?.1.len() + 24 {
            return Ok(None);
        }
        let rows = buffer::collect(part.len, part.live_rows().map(|row| row as u32))?;
        let (labels, mut starts) = label(all, &rows)?;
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

    /// The first `count` of each group, among so many `rows`.
    pub fn firsts(&self, count: usize, rows: usize) -> Result<BitSet> {
        let mut set = BitSet::empty(rows)?;
        (0..self.starts.len() - 1)
            .flat_map(|group| self.get(group).iter().take(count))
            .for_each(|&row| set.insert(row as usize));
        Ok(set)
    }

    pub fn get(&self, group: usize) -> &[u32] {
        &self.members[self.starts[group] as usize..self.starts[group + 1] as usize]
    }
}

/// Each row's group, and each group's size.
fn label(all: Matrix, rows: &[u32]) -> Result<(Vec<u32>, Vec<u32>)> {
    // Each place has a group's number plus one, its first row, and some of its hash.
    let (mut table, mut labels, mut sizes) = (Vec::<[u32; 3]>::new(), Vec::new(), Vec::<u32>::new());
    buffer::resize(&mut table, (2 * rows.len()).next_power_of_two())?;
    buffer::reserve(&mut labels, rows.len())?;
    buffer::reserve(&mut sizes, rows.len())?;
    let (mut own, mut other, words) =
        (Scratch::<u64>::default(), Scratch::<u64>::default(), all.row_bytes().div_ceil(8));
    let (own, other) = (own.take(words), other.take(words));
    for (index, &row) in rows.iter().enumerate() {
        checkpoint(16 + words);
        all.prefetch_rows(rows.get(index + 8).map(|&row| row as usize).filter(|_| words <= 32).into_iter());
        all.copy_bytes(std::iter::once(row as usize), bytemuck::cast_slice_mut(own));
        // Each word is mixed with its place alone, so that none waits for another.
        let hash = mix(
            (1..).zip(&*own).fold(0, |sum, (place, &word)| mix(mix(place, 0), word).wrapping_add(sum)),
            1,
        );
        let (mut place, tag) = (hash as usize & (table.len() - 1), (hash >> 32) as u32);
        let mut is_same = |[_, first, known]: [u32; 3]| {
            known == tag && {
                all.copy_bytes(std::iter::once(first as usize), bytemuck::cast_slice_mut(other));
                own == other
            }
        };
        while table[place][0] > 0 && !is_same(table[place]) {
            place = (place + 1) & (table.len() - 1);
        }
        if table[place][0] == 0 {
            sizes.push(0);
            table[place] = [sizes.len() as u32, row, tag];
        }
        labels.push(table[place][0] - 1);
        sizes[table[place][0] as usize - 1] += 1;
    }
    Ok((labels, sizes))
}
