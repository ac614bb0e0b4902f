//! Sorts keyed categories by radix, highest digit first: random keys need no comparison tree.

use crate::Result;
use crate::runtime::array::buffer;
use crate::runtime::exec::{
    threads::share,
    watch::{self, paced},
};
use crate::sampling::tuning::keys::{MAX_INSERTION, MAX_RADIX_BITS};

/// Ordered by key, then by index.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Keyed {
    pub key: u64,
    pub index: usize,
}

pub fn sort(items: &mut [Keyed], spare: &mut Vec<Keyed>) -> Result<()> {
    if items.len() <= MAX_INSERTION {
        insertion_sort(items);
    } else {
        buffer::resize(spare, items.len())?;
        radix_sort(items, spare, &mut Vec::new());
    }
    Ok(())
}

/// `ends` is scratch memory.
fn radix_sort(items: &mut [Keyed], spare: &mut [Keyed], ends: &mut Vec<usize>) {
    let (mut lowest, mut highest) = (u64::MAX, 0);
    for part in paced(items.len()) {
        (lowest, highest) =
            items[part].iter().fold((lowest, highest), |(a, b), item| (a.min(item.key), b.max(item.key)));
    }
    if lowest == highest {
        return watch::sort(items, Keyed::cmp);
    }
    let bits = (items.len().ilog2() + 2).min(MAX_RADIX_BITS);
    let shift = ((highest - lowest).ilog2() + 1).saturating_sub(bits);
    let bucket = move |item: &Keyed| ((item.key - lowest) >> shift) as usize;

    ends.clear();
    buffer::grow(ends, 1 << bits);
    ends.resize(((highest - lowest) >> shift) as usize + 1, 0);
    let places = ends.as_mut_slice();
    for part in paced(items.len()) {
        items[part].iter().for_each(|item| places[bucket(item)] += 1);
    }
    let (mut start, mut largest) = (0, 0);
    for place in places.iter_mut() {
        largest = largest.max(*place);
        start += std::mem::replace(place, start);
    }
    for part in paced(items.len()) {
        for item in &items[part] {
            let place = &mut places[bucket(item)];
            spare[*place] = *item;
            *place += 1;
        }
    }

    if largest <= MAX_INSERTION {
        items.copy_from_slice(spare);
        insertion_sort(items);
    } else {
        let (cycles, mut rest, mut start) = (20.0 * items.len() as f64, (items, spare), 0);
        let buckets = places.iter().filter_map(move |&end| {
            let len = end - std::mem::replace(&mut start, end);
            Some((rest.0.split_off_mut(..len)?, rest.1.split_off_mut(..len)?)).filter(|_| len > 0)
        });
        share(buckets, cycles, |buckets| {
            let mut ends = Vec::new();
            for (items, distributed) in buckets {
                paced(items.len()).for_each(|part| items[part.clone()].copy_from_slice(&distributed[part]));
                if items.len() <= MAX_INSERTION {
                    insertion_sort(items)
                } else {
                    radix_sort(items, distributed, &mut ends)
                }
            }
        });
    }
}

/// Fast when every item is close to its place.
fn insertion_sort(items: &mut [Keyed]) {
    for unsorted in 1..items.len() {
        let (item, mut place) = (items[unsorted], unsorted);
        while place > 0 && item < items[place - 1] {
            items[place] = items[place - 1];
            place -= 1;
        }
        items[place] = item;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn orders_by_key_then_index_however_keys_bunch() {
        for (len, spread) in [(5, 3), (100, 1), (3000, 7), (3000, 64), (200_000, 64)] {
            let key =
                |index: usize| (index as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (63 - index % spread);
            let mut items: Vec<_> = (0..len).rev().map(|index| Keyed { key: key(index), index }).collect();
            let mut want = items.clone();
            want.sort();
            sort(&mut items, &mut Vec::new()).unwrap();
            assert_eq!(items, want);
        }
    }
}
