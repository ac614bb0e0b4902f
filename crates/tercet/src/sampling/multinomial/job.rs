//! One checked call, and the type of its result.

use crate::sampling::{philox::Stream, rows::Input};
use crate::{Error, Result};

pub struct Job<'a> {
    pub input: Input<'a>,
    pub count: usize,
    pub stream: Stream,
    pub first_row: u64,
}

impl Job<'_> {
    #[inline]
    pub fn row_number(&self, index: usize) -> u64 {
        self.first_row.wrapping_add(index as u64)
    }
}

pub trait Index: Copy + Send + 'static {
    const MAX_INDEX: u64;
    fn of(index: usize) -> Self;
}

pub fn require_room<I: Index>(argument: &'static str, categories: usize) -> Result<()> {
    if categories.saturating_sub(1) as u64 <= I::MAX_INDEX {
        return Ok(());
    }
    let name = std::any::type_name::<I>();
    Err(Error::value(argument, format!("has {categories} categories, too many for {name} indices")))
}
