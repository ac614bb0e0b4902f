//! One checked call: builds its kernels, and runs the operation in their type.

use std::mem::MaybeUninit;
use std::ops::Range;

use super::kernel::AnyKernel;
use super::matrix::{self, Form, Out};
use super::metrics::Parameters;
use super::operands::Operands;
use super::search::{Search, Wanted};
use super::{ComputeMode, Distances, Within, nearest, within};
use crate::runtime::exec::watch::{checkpoint, expect};
use crate::{ElementType, Error, Float, Result, View, ViewMut};

/// The rows that a default `V` or `VI` is estimated from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sample {
    Both,
    OnlyY,
}

pub struct Job<'a> {
    pub operands: Operands<'a>,
    parameters: Parameters,
    mode: ComputeMode,
}

macro_rules! with_kernel {
    ($any:expr, |$kernel:ident| $body:expr) => {
        match $any {
            AnyKernel::Single($kernel) => $body,
            AnyKernel::Double($kernel) => $body,
        }
    };
}

impl<'a> Job<'a> {
    pub fn new(options: &Distances, x: View<'a>, y: View<'a>) -> Result<Self> {
        let operands = Operands::new(x, y)?;
        Ok(Self { parameters: Parameters::new(options, operands.width)?, operands, mode: options.mode })
    }

    /// Runs `work` with one kernel for all items, or one for each where it is estimated from the item's rows.
    fn each_kernel(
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
            let rows = &[x, y][usize::from(sample == Sample::OnlyY)..];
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

    /// Writes every element of `out`, which has the result's shape.
    pub fn fill(&self, out: ViewMut, form: Form) -> Result<()> {
        expect(&out.layout.shape);
        if out.layout.shape.contains(&0) {
            return Ok(());
        }
        let (result, sample) =
            (out.layout.element, if form == Form::Full { Sample::Both } else { Sample::OnlyY });
        if self.parameters.are_estimated() && self.operands.items() > 1 {
            // A refused call writes nothing, and holding every item's kernel could outgrow the result.
            self.each_kernel(result, sample, |_, _| Ok(()))?;
        }
        let mut out = Out::new(out, form);
        self.each_kernel(result, sample, |kernel, items| {
            with_kernel!(kernel, |kernel| matrix::fill(kernel, self.mode, &self.operands, items, &mut out));
            Ok(())
        })
    }

    /// Writes every element of both, which have `wanted.count` for each query.
    pub fn nearest<O: Float>(
        &self,
        wanted: Wanted,
        distances: &mut [MaybeUninit<O>],
        indices: &mut [MaybeUninit<usize>],
    ) -> Result<()> {
        if distances.is_empty() {
            return Ok(());
        }
        self.each_kernel(O::TYPE, Sample::OnlyY, |kernel, items| {
            let first = items.start * self.operands.size.rows * wanted.count;
            with_kernel!(kernel, |kernel| {
                let search = Search::new(kernel, &self.operands, items, self.mode, wanted);
                nearest::fill(&search, wanted.count, &mut distances[first..], &mut indices[first..])
            })
        })
    }

    /// For one item, with rows on both sides.
    pub fn within<O: Float>(&self, wanted: Wanted) -> Result<Within<O>> {
        let mut found = Within::empty();
        self.each_kernel(O::TYPE, Sample::OnlyY, |kernel, items| {
            found = with_kernel!(kernel, |kernel| within::fill(&Search::new(
                kernel,
                &self.operands,
                items,
                self.mode,
                wanted
            )))?;
            Ok(())
        })?;
        Ok(found)
    }
}
