//! Some of an index's rows, with their numbers and their filter.

use std::sync::Arc;

use super::storage::Storage;
use crate::distance::kernel::AnyKernel;
use crate::distance::search::{Filter, Numbers, Part};
use crate::runtime::array::bits::BitSet;
use crate::runtime::array::buffer;
use crate::runtime::array::matrix::Matrix;
use crate::{ElementType, Result};

/// Cloning one is cheap.
#[derive(Clone)]
pub struct Segment {
    fixed: Arc<Fixed>,
    live: Arc<BitSet>,
    /// How many rows are live.
    pub len: usize,
}

struct Fixed {
    storage: Storage,
    first: usize,
    offsets: Vec<u32>,
    filter: Option<Filter>,
    /// How many rows were live when the filter was built.
    built_len: usize,
}

impl Segment {
    /// There is a number for each row, and at least one. They ascend, and span less than 2³².
    pub fn new(
        storage: Storage,
        numbers: impl Iterator<Item = usize> + Clone,
        kernel: &AnyKernel,
    ) -> Result<Self> {
        let (len, first) = (storage.matrix().rows(), numbers.clone().next().expect("a segment has rows"));
        let has_gaps = numbers.clone().last() != Some(first + len - 1);
        let offsets = has_gaps
            .then(|| buffer::collect(len, numbers.map(|number| (number - first) as u32)))
            .transpose()?;
        Self::build(storage, first, offsets.unwrap_or_default(), Arc::new(BitSet::full(len)?), kernel)
    }

    fn build(
        storage: Storage,
        first: usize,
        offsets: Vec<u32>,
        live: Arc<BitSet>,
        kernel: &AnyKernel,
    ) -> Result<Self> {
        let part = Part::new(storage.matrix(), live.live());
        let (filter, len) = (Filter::to_keep(kernel, &part)?, part.len);
        Ok(Self { fixed: Arc::new(Fixed { storage, first, offsets, filter, built_len: len }), live, len })
    }

    pub fn part(&self) -> Part<'_> {
        let Fixed { storage, first, offsets, .. } = &*self.fixed;
        let live = if self.len < storage.matrix().rows() { self.live.live() } else { Default::default() };
        Part { rows: storage.matrix(), live, len: self.len, numbers: Numbers { first: *first, offsets } }
    }

    pub fn filter(&self) -> Option<&Filter> {
        self.fixed.filter.as_ref()
    }

    pub fn first(&self) -> usize {
        self.fixed.first
    }

    pub fn is_mapped(&self) -> bool {
        self.fixed.storage.is_mapped()
    }

    /// The live rows' numbers.
    pub fn numbers(&self) -> impl Iterator<Item = usize> + Clone {
        let part = self.part();
        part.live_rows().map(move |row| part.numbers.get(row))
    }

    /// The live row with this number, which is no less than the first.
    pub fn find(&self, number: usize) -> Option<usize> {
        let (part, offset) = (self.part(), number - self.first());
        let row = match part.numbers.offsets {
            [] => Some(offset).filter(|&row| row < part.rows.rows()),
            offsets => offsets.binary_search(&offset.try_into().ok()?).ok(),
        };
        row.filter(|&row| part.live.contains(row))
    }

    /// The live rows that a mask over all the numbers keeps.
    pub fn masked(&self, mask: Matrix) -> Result<BitSet> {
        let part = self.part();
        let mut kept = match part.numbers.offsets {
            [] => BitSet::of(mask.slice_columns(self.first()..self.first() + part.rows.rows()))?,
            offsets @ [.., last] => {
                BitSet::of(mask.slice_columns(self.first()..self.first() + *last as usize + 1))?
                    .select(offsets)?
            }
        };
        kept.intersect(&self.live);
        Ok(kept)
    }

    /// The rows are live and distinct. Searches that are under way keep their own set.
    pub fn remove(&mut self, rows: impl Iterator<Item = usize>) {
        let live = Arc::make_mut(&mut self.live);
        rows.for_each(|row| {
            live.remove(row);
            self.len -= 1;
        });
    }

    /// Whether removed rows would outnumber the rest, once `more` are gone.
    pub fn is_hollow_without(&self, more: usize) -> bool {
        2 * (self.len - more) < self.fixed.built_len
    }

    /// Without the memory of its removed rows. It has live ones.
    pub fn compacted(&self, width: usize, element: ElementType, kernel: &AnyKernel) -> Result<Self> {
        let Fixed { storage, first, offsets, .. } = &*self.fixed;
        if storage.is_mapped() {
            let offsets = buffer::collect(offsets.len(), offsets.iter().copied())?;
            return Self::build(storage.clone(), *first, offsets, self.live.clone(), kernel);
        }
        Self::new(Storage::join(&[self.part()], None, element, width)?, self.numbers(), kernel)
    }
}
