//! Each query's best few.

use super::request::Request;
use crate::runtime::array::buffer::{Scratch, grow};
use crate::runtime::exec::watch::{select_nth, sort};

/// This many are kept in order. More are gathered, and culled when their room is full.
const MAX_SORTED: usize = 64;

/// A distance's key above its index, so that lower is better and ties go to the lower index.
type Ranked = u128;

pub struct TopK {
    request: Request,
    rows: Vec<Row>,
    /// `capacity` for each row.
    entries: Scratch<Ranked>,
    capacity: usize,
    /// Reverses the order of distances, if the largest are wanted.
    flip: u64,
}

#[derive(Clone, Copy)]
struct Row {
    len: usize,
    /// Only what is better than this can be among the best.
    threshold: Ranked,
}

/// Takes a float's bits to an integer of the same order.
#[inline]
fn key(distance: f64, flip: u64) -> u64 {
    let bits = (distance + 0.0).to_bits();
    if distance.is_nan() {
        u64::MAX
    } else {
        bits ^ ((bits.cast_signed() >> 63).cast_unsigned() | 1 << 63) ^ flip
    }
}

#[inline]
fn distance(entry: Ranked, flip: u64) -> f64 {
    let key = (entry >> 64) as u64;
    let bits = key ^ flip;
    if key == u64::MAX {
        f64::NAN
    } else {
        f64::from_bits(bits ^ ((!bits.cast_signed() >> 63).cast_unsigned() | 1 << 63))
    }
}

impl TopK {
    pub fn new(request: Request) -> Self {
        let k = request.count;
        let capacity = if k <= MAX_SORTED { k } else { k.saturating_add(k / 2) };
        let flip = if request.largest { u64::MAX } else { 0 };
        Self { request, rows: Vec::new(), entries: Scratch::default(), capacity, flip }
    }

    pub fn start(&mut self, rows: usize) {
        self.entries.take(rows.saturating_mul(self.capacity));
        self.rows.clear();
        grow(&mut self.rows, rows);
        self.rows.resize(rows, Row { len: 0, threshold: Ranked::MAX });
    }

    pub fn fork(&self) -> Self {
        let mut fork = Self::new(self.request);
        fork.start(self.rows.len());
        fork.rows.iter_mut().zip(&self.rows).for_each(|(row, own)| row.threshold = own.threshold);
        fork
    }

    #[inline]
    pub fn offer(&mut self, row: usize, index: usize, distance: f64) -> Option<f64> {
        let entry = Ranked::from(key(distance, self.flip)) << 64 | index as Ranked;
        let is_tighter = self.request.is_inside(distance) && self.insert(row, entry);
        is_tighter.then(|| self::distance(self.rows[row].threshold, self.flip))
    }

    /// Tells whether the row's threshold has changed.
    #[inline]
    fn insert(&mut self, index: usize, entry: Ranked) -> bool {
        let (row, k) = (&mut self.rows[index], self.request.count);
        if entry >= row.threshold {
            return false;
        }
        let entries = &mut self.entries.get_mut()[index * self.capacity..][..self.capacity];
        if k > MAX_SORTED {
            entries[row.len] = entry;
            row.len += 1;
            return row.len == entries.len() && self.cull(index);
        }
        let mut place = row.len.min(k - 1);
        row.len = place + 1;
        while place > 0 && entry < entries[place - 1] {
            entries[place] = entries[place - 1];
            place -= 1;
        }
        entries[place] = entry;
        if row.len == k {
            row.threshold = entries[k - 1];
        }
        row.len == k
    }

    /// Keeps only the best of a gathered row. Tells whether it has as many as are wanted.
    fn cull(&mut self, index: usize) -> bool {
        let (row, k) = (&mut self.rows[index], self.request.count);
        if k > MAX_SORTED && (row.len > k || row.len == k && row.threshold == Ranked::MAX) {
            let entries = &mut self.entries.get_mut()[index * self.capacity..][..row.len];
            *row = Row { len: k, threshold: *select_nth(entries, k - 1, Ranked::cmp) };
        }
        row.threshold != Ranked::MAX
    }

    /// The last of the row's best, once it has as many as are wanted.
    #[inline]
    pub fn last(&mut self, row: usize) -> Option<f64> {
        self.cull(row).then(|| distance(self.rows[row].threshold, self.flip))
    }

    pub fn absorb(&mut self, other: &Self) {
        for (index, (row, entries)) in
            other.rows.iter().zip(other.entries.get().chunks(other.capacity)).enumerate()
        {
            entries[..row.len].iter().for_each(|&entry| _ = self.insert(index, entry));
        }
    }

    /// A row's indices and distances, best first.
    #[inline]
    pub fn sorted(&mut self, row: usize) -> impl Iterator<Item = (usize, f64)> {
        self.cull(row);
        let entries = &mut self.entries.get_mut()[row * self.capacity..][..self.rows[row].len];
        if self.request.count > MAX_SORTED {
            sort(entries, Ranked::cmp);
        }
        entries.iter().map(|&entry| (entry as usize, distance(entry, self.flip)))
    }
}
