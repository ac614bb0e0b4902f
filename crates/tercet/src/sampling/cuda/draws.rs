//! What every sampling kernel takes, and the error for a row that one refuses.

use super::options::Setting;
use crate::runtime::cuda::compiler::sources;
use crate::runtime::cuda::packed::Rows;
use crate::runtime::cuda::{ARRAYS, Alarm, Gpu};
use crate::runtime::exec::operation;
use crate::sampling::philox::Purpose;
use crate::sampling::rows::{Input, Row};
use crate::{Error, Result, View};

sources! {
    pub RANDOM = "sampling/cuda/random.cuh", ARRAYS;
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Draws {
    pub rows: Rows,
    /// `seed`, `step` and `first_row`.
    stream: [Setting; 3],
    has_own_seeds: u64,
    purpose: u64,
    pub refused: u64,
}

impl Draws {
    pub fn new(input: &Input, stream: [Setting; 3], purpose: Purpose, alarm: &Alarm) -> Result<Self> {
        let (rows, has_own_seeds) = (Rows::of(&input.view)?, stream[0].is_per_row().into());
        Ok(Self { rows, stream, has_own_seeds, purpose: purpose as u64, refused: alarm.address() })
    }
}

/// The error that `check` finds in a copy of one row.
pub fn row_error(
    gpu: &Gpu,
    input: &Input,
    index: usize,
    check: impl FnOnce(Input, Row) -> Result<()>,
) -> Error {
    let (view, last) = (&input.view, input.view.ndim() - 1);
    let data = view.data.wrapping_offset(input.batch.offsets(index)[0]);
    // SAFETY: one of the view's own rows, which only the device reads.
    let row = unsafe { View::from_raw_parts(data, view.element, &view.shape[last..], &view.strides[last..]) };
    let outcome = gpu.inspect(&row, |copy| {
        let alone = Input::new(copy, input.argument)?;
        let mut row = alone.row(0);
        row.index = index;
        operation(|| check(alone, row))
    });
    outcome
        .err()
        .unwrap_or_else(|| Error::value(input.argument, format!("row {index} changed during the call")))
}
