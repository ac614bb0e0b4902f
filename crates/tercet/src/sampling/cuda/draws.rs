//! What every sampling kernel takes, and the error for a row that one refuses.

use super::options::Setting;
use crate::runtime::array::{batch::Batch, layout::Layout};
use crate::runtime::cuda::packed::{Rows, leading};
use crate::runtime::cuda::{ARRAYS, Alarm, Gpu};
use crate::runtime::cuda::{array::DeviceView, compiler::sources};
use crate::runtime::exec::operation;
use crate::sampling::philox::Purpose;
use crate::sampling::rows::{Input, Row};
use crate::{Error, Result};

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
    pub fn new(input: &DeviceView, stream: [Setting; 3], purpose: Purpose, alarm: &Alarm) -> Result<Self> {
        let (rows, has_own_seeds) = (Rows::of(input)?, stream[0].is_per_row().into());
        Ok(Self { rows, stream, has_own_seeds, purpose: purpose as u64, refused: alarm.address() })
    }
}

/// The error that `check` finds in a copy of one row.
pub fn row_error(
    gpu: &Gpu,
    argument: &'static str,
    input: &DeviceView,
    index: usize,
    check: impl FnOnce(Input, Row) -> Result<()>,
) -> Error {
    let (mut row, rows, last) = (input.clone(), leading(input, 1), input.ndim() - 1);
    row.address = row.address.wrapping_add_signed(Batch::new(rows.0, [rows]).offsets(index)[0] as i64);
    row.layout = Layout::new(input.element, &input.shape[last..], &input.strides[last..]);
    let outcome = gpu.inspect(&row, |copy| {
        let alone = Input::new(copy, argument)?;
        let mut row = alone.row(0);
        row.index = index;
        operation(|| check(alone, row))
    });
    outcome.err().unwrap_or_else(|| Error::value(argument, format!("row {index} changed during the call")))
}
