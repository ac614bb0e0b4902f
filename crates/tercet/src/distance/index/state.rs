//! Which rows an index holds, and how that changes while others search it.

use std::sync::{Arc, Mutex, MutexGuard, TryLockError};
use std::time::Duration;

use super::segment::Segment;
use super::storage::Storage;
use crate::distance::kernel::AnyKernel;
use crate::distance::search::{Filter, MAX_PART_ROWS};
use crate::runtime::array::buffer;
use crate::runtime::array::matrix::Matrix;
use crate::runtime::exec::threads::{lock, ranges};
use crate::runtime::exec::watch::{before_commit, checkpoint, sort};
use crate::{ElementType, Error, Result};

/// New rows take in the segments before them that are at most this many times as large.
const MERGE_RATIO: usize = 3;
/// They always take in one this small, so that a search meets few.
const TAIL_BYTES: usize = 16 << 10;
/// Codes are scanned as fast in many parts, so their segments stop growing here, and a merge needs little memory.
const MAX_MERGED_BYTES: usize = 64 << 20;

#[derive(Clone, Default)]
pub struct Snapshot {
    /// By ascending number. Each has live rows.
    pub segments: Vec<Segment>,
    /// How many numbers have been given out.
    pub count: usize,
}

impl Snapshot {
    pub fn len(&self) -> usize {
        self.segments.iter().map(|segment| segment.len).sum()
    }

    /// The segment and the row of each number.
    pub fn find(&self, numbers: &[usize]) -> Result<Vec<(usize, usize)>> {
        let mut places = Vec::new();
        buffer::reserve(&mut places, numbers.len())?;
        for &number in numbers {
            checkpoint(16);
            let index = self.segments.partition_point(|segment| segment.first() <= number).checked_sub(1);
            places.push(
                index.and_then(|index| Some((index, self.segments[index].find(number)?))).ok_or_else(
                    || {
                        let cause =
                            if number < self.count { "has been removed" } else { "has not been given out" };
                        Error::value(
                            "numbers",
                            format!("must be those of the index's rows, but {number} {cause}"),
                        )
                    },
                )?,
            );
        }
        Ok(places)
    }
}

pub struct State {
    pub element: ElementType,
    pub width: usize,
    /// Held only to read or swap the pointer.
    current: Mutex<Arc<Snapshot>>,
    /// Held throughout a change.
    writer: Mutex<()>,
}

impl State {
    pub fn new(element: ElementType, width: usize, snapshot: Snapshot) -> Self {
        Self { element, width, current: Mutex::new(Arc::new(snapshot)), writer: Mutex::new(()) }
    }

    pub fn snapshot(&self) -> Arc<Snapshot> {
        lock(&self.current).clone()
    }

    /// Unlike a plain wait, this can be cancelled.
    fn take_turn(&self) -> MutexGuard<'_, ()> {
        loop {
            match self.writer.try_lock() {
                Ok(turn) => return turn,
                // A change that unwound has left nothing behind.
                Err(TryLockError::Poisoned(turn)) => return turn.into_inner(),
                Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_micros(20)),
            }
            checkpoint(1 << 12);
        }
    }

    /// Gives the first of the rows' numbers.
    pub fn add(&self, rows: Matrix, kernel: &AnyKernel) -> Result<usize> {
        let _turn = self.take_turn();
        let (before, row_bytes) = (self.snapshot(), self.width.saturating_mul(self.element.size()));
        let count = before.count.checked_add(rows.rows()).filter(|&count| isize::try_from(count).is_ok());
        let count =
            count.ok_or_else(|| Error::value("rows", "are more than the index has numbers left for"))?;
        buffer::checked_len(&[rows.rows(), self.width], self.element.size())?;

        let (mut kept, mut len) = (before.segments.len(), rows.rows());
        while let Some(last) = before.segments[..kept].last().filter(|_| len > 0) {
            let is_small = last.len <= len.saturating_mul(MERGE_RATIO)
                || last.len < 128 && last.len * row_bytes <= TAIL_BYTES;
            let is_scanned = last.filter().is_none_or(|filter| matches!(filter, Filter::Codes(_)));
            let is_too_large = count - last.first() > MAX_PART_ROWS
                || is_scanned && (len + last.len) * row_bytes > MAX_MERGED_BYTES;
            if !is_small || is_too_large || last.is_mapped() {
                break;
            }
            (kept, len) = (kept - 1, len + last.len);
        }
        let (mut segments, merged) = (before.segments[..kept].to_vec(), &before.segments[kept..]);
        let parts: Vec<_> = merged.iter().map(Segment::part).collect();
        // Rows that need several segments have taken in none.
        for piece in ranges(rows.rows(), MAX_PART_ROWS) {
            let storage =
                Storage::join(&parts, Some(rows.slice_rows(piece.clone())), self.element, self.width)?;
            let numbers = merged
                .iter()
                .flat_map(Segment::numbers)
                .chain(before.count + piece.start..before.count + piece.end);
            segments.push(Segment::new(storage, numbers, kernel)?);
        }
        before_commit();
        *lock(&self.current) = Arc::new(Snapshot { segments, count });
        Ok(before.count)
    }

    /// An empty index may have no kernel yet, and be too wide for one.
    pub fn remove<'k>(&self, numbers: &[usize], kernel: impl Fn() -> Result<&'k AnyKernel>) -> Result<()> {
        let _turn = self.take_turn();
        let before = self.snapshot();
        let mut places = before.find(numbers)?;
        sort(&mut places, Ord::cmp);
        if let Some(&[(index, row), _]) = places.array_windows().find(|[a, b]| a == b) {
            let number = before.segments[index].part().numbers.get(row);
            return Err(Error::value("numbers", format!("must be distinct, but {number} comes twice")));
        }

        // All that can fail comes first.
        let mut changes = Vec::new();
        for places in places.chunk_by(|a, b| a.0 == b.0) {
            let segment = &before.segments[places[0].0];
            let compacted =
                (places.len() < segment.len && segment.is_hollow_without(places.len())).then(|| {
                    let mut segment = segment.clone();
                    segment.remove(places.iter().map(|&(_, row)| row));
                    segment.compacted(self.width, self.element, kernel()?)
                });
            changes.push((places, compacted.transpose()?));
        }
        before_commit();
        // With no other snapshot about, the sets of live rows change in place.
        drop(before);
        let mut current = lock(&self.current);
        let segments = &mut Arc::make_mut(&mut current).segments;
        for (places, compacted) in changes {
            match compacted {
                Some(compacted) => segments[places[0].0] = compacted,
                None => segments[places[0].0].remove(places.iter().map(|&(_, row)| row)),
            }
        }
        segments.retain(|segment| segment.len > 0);
        Ok(())
    }
}
