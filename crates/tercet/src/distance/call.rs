//! One checked call, and the kernels that it needs.

use std::ops::Range;

use super::kernel::AnyKernel;
use super::operands::Operands;
use super::options::{ComputeMode, Distances};
use super::parameters::Parameters;
use crate::runtime::array::bits::BitSet;
use crate::runtime::array::buffer;
use crate::runtime::array::buffer::Scratch;
use crate::runtime::exec::watch::checkpoint;
use crate::{ElementType, Error, Result, View};

/// The rows that a default `V` or `VI` is estimated from.
#[derive(Clone, Copy)]
pub enum Sample<'a> {
    Both,
    OnlyY,
    /// Those of y that take part in each batch item.
    LiveY(&'a dyn Fn(usize) -> Result<Option<BitSet>>),
}

pub struct Call<'a> {
    pub operands: Operands<'a>,
    pub parameters: Parameters,
    pub mode: ComputeMode,
}

impl<'a> Call<'a> {
    pub fn new(options: &Distances, x: View<'a>, y: View<'a>) -> Result<Self> {
        let operands = Operands::new(x, y)?;
        Ok(Self { parameters: Parameters::new(options, operands.width)?, operands, mode: options.mode })
    }

    /// Runs `work` with one kernel for all items, or one for each where it is estimated from the item's rows.
    pub fn each_kernel(
        &self,
        result: ElementType,
        sample: Sample,
        mut work: impl FnMut(&AnyKernel, Range<usize>) -> Result<()>,
    ) -> Result<()> {
        let items = self.operands.items();
        let step = if self.parameters.are_estimated() { 1 } else { items };
        for first in (0..items).step_by(step) {
            let (x, y) = self.operands.item(first);
            checkpoint(self.operands.width);
            let (mut copy, mut live_y) = (Scratch::default(), y);
            if let Sample::LiveY(live) = sample
                && self.parameters.are_estimated()
                && let Some(set) = live(first)?
            {
                live_y = y.gather(&buffer::collect(y.rows(), set.live().among(0..y.rows()))?, &mut copy);
            }
            let rows = &[x, live_y][usize::from(!matches!(sample, Sample::Both))..];
            match self.parameters.kernel(result, [x.element(), y.element()], rows) {
                Ok(ref kernel) => work(kernel, first..first + step)?,
                Err(Error::Value { argument, problem }) if step < items => {
                    return Err(Error::value(argument, format!("of batch item {first} {problem}")));
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}
