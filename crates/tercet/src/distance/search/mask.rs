//! Which rows of each batch item take part in a search.

use crate::runtime::array::batch::{Batch, broadcast};
use crate::runtime::array::bits::BitSet;
use crate::runtime::array::{layout::Layout, matrix::Matrix};
use crate::{ElementType, Error, Result, View};

pub struct Mask<'a> {
    view: &'a View<'a>,
    batch: Batch<1>,
}

impl<'a> Mask<'a> {
    /// For a side of `len` rows in each item of a batch.
    pub fn new(argument: &'static str, view: &'a View<'a>, batch: &[usize], len: usize) -> Result<Self> {
        Self::check(argument, view, batch, len)?;
        Ok(Self { view, batch: Batch::new(batch, [(&view.shape[..view.ndim() - 1], &view.strides)]) })
    }

    pub fn check(argument: &'static str, view: &Layout, batch: &[usize], len: usize) -> Result<()> {
        if view.element != ElementType::Bool && !view.shape.contains(&0) {
            return Err(Error::wrong_type(argument, format!("must be boolean, not {}", view.element)));
        }
        match view.shape[..] {
            [ref leading @ .., own]
                if own == len && broadcast(leading, batch).is_some_and(|both| both[..] == *batch) =>
            {
                Ok(())
            }
            _ => {
                let leading = if batch.is_empty() {
                    ", and no other axis".into()
                } else {
                    format!(", and broadcast over the batches {batch:?}")
                };
                let problem = format!(
                    "must have an entry for each of the {len} rows{leading}, not shape {:?}",
                    view.shape
                );
                Err(Error::value(argument, problem))
            }
        }
    }

    pub fn row(&self, item: usize) -> Matrix<'a> {
        assert!(item < self.batch.len());
        // SAFETY: the batch was built from the view's leading axes.
        unsafe { self.view.last_row(self.batch.offsets(item)[0]) }
    }

    pub fn item(&self, item: usize) -> Result<BitSet> {
        BitSet::of(self.row(item))
    }
}
