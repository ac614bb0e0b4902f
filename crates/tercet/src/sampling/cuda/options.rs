//! Options whose values are on the GPU.

use crate::runtime::array::batch::c_strides;
use crate::runtime::array::buffer;
use crate::runtime::array::layout::Dims;
use crate::runtime::cuda::array::{DeviceArray, DeviceView, Purpose};
use crate::runtime::cuda::packed::Line;
use crate::runtime::cuda::{Gpu, is_integer};
use crate::sampling::logits::options::SampleLogits;
use crate::sampling::per_row::{PerRow, Values};
use crate::{Element, Error, Result, View};

/// Options of a draw that are on the GPU already. Each takes the place of the builder's own.
///
/// An array has no dimensions, or for [`Gpu::sample_logits`], some that broadcast to the leading ones of the logits. The first
/// four go only with the functions of logits. A negative `top_k` is off.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the builders' methods describe them")]
pub struct DeviceOptions<'a> {
    pub temperature: Option<DeviceView<'a>>,
    pub top_k: Option<DeviceView<'a>>,
    pub top_p: Option<DeviceView<'a>>,
    pub min_p: Option<DeviceView<'a>>,
    pub seed: Option<DeviceView<'a>>,
    pub step: Option<DeviceView<'a>>,
    pub first_row: Option<DeviceView<'a>>,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Setting {
    /// One value for all rows has no length.
    values: Line,
    bits: u64,
}

impl Setting {
    pub fn is_per_row(self) -> bool {
        self.values.len > 0
    }

    pub fn may_differ_from(self, value: impl Value) -> bool {
        self.values.data != 0 || self.bits != value.bits()
    }

    pub fn must_differ_from(self, value: impl Value) -> bool {
        self.values.data == 0 && self.bits != value.bits()
    }
}

/// In the order of `Logits` in `logits.cu`.
pub type FilterSettings = [Setting; 4];

pub trait Value: Element {
    const IS_WHOLE: bool = true;
    fn bits(self) -> u64;
}

impl Value for f64 {
    const IS_WHOLE: bool = false;
    fn bits(self) -> u64 {
        self.to_bits()
    }
}

impl Value for u64 {
    fn bits(self) -> u64 {
        self
    }
}

impl Value for usize {
    fn bits(self) -> u64 {
        self as u64
    }
}

/// Packs one call's options, and keeps the copies that it had to make.
pub struct Settings<'a> {
    gpu: &'a Gpu<'a>,
    copies: Vec<DeviceArray>,
}

impl<'a> Settings<'a> {
    pub fn new(gpu: &'a Gpu) -> Self {
        Self { gpu, copies: Vec::new() }
    }

    /// `rows` are the leading dimensions, or none for an option that all rows share.
    pub fn pack<T: Value>(
        &mut self,
        argument: &'static str,
        host: PerRow<T>,
        device: &Option<DeviceView>,
        rows: &[usize],
    ) -> Result<Setting> {
        let view = match (device, host.0) {
            (Some(view), _) => self.gpu.input(argument, view.clone())?,
            (None, Values::All(value)) => return Ok(Setting { values: Line::default(), bits: value.bits() }),
            (None, Values::Singles(values, _)) => {
                return Ok(self.keep(self.gpu.upload_for(&values.into(), Purpose::Scratch)?));
            }
            (None, Values::Each(values)) => {
                return Ok(self.keep(self.gpu.upload_for(&values.into(), Purpose::Scratch)?));
            }
        };
        view.require_real(argument)?;
        if T::IS_WHOLE && !is_integer(view.element) {
            return Err(Error::wrong_type(argument, format!("must be an integer, not {}", view.element)));
        }
        if view.ndim() == 0 {
            return Ok(Setting { values: Line::new(view.address, view.element, 0, 0), bits: 0 });
        }
        let mut view = view;
        view.layout = view.broadcast_to(argument, rows)?;
        Ok(if view.ndim() == 1 {
            Setting { values: Line::along(&view, 0), bits: 0 }
        } else {
            self.keep(self.gpu.gathered(&view)?)
        })
    }

    pub fn pack_filters(
        &mut self,
        host: &SampleLogits,
        device: &DeviceOptions,
        rows: &[usize],
    ) -> Result<FilterSettings> {
        Ok([
            self.pack("temperature", host.temperature, &device.temperature, rows)?,
            self.pack("top_k", host.top_k, &device.top_k, rows)?,
            self.pack("top_p", host.top_p, &device.top_p, rows)?,
            self.pack("min_p", host.min_p, &device.min_p, rows)?,
        ])
    }

    fn keep(&mut self, copy: DeviceArray) -> Setting {
        let values = Line::flat(&copy);
        self.copies.push(copy);
        Setting { values, bits: 0 }
    }
}

/// An option's values, for wording an error.
struct Fetched {
    values: Vec<f64>,
    is_per_row: bool,
}

impl Fetched {
    fn from(gpu: &Gpu, option: &Option<DeviceView>) -> Result<Option<Self>> {
        let copy = |mut view: View| {
            let (is_per_row, len, mut values) = (view.ndim() > 0, view.shape.iter().product(), Vec::new());
            // The copy is in C order.
            (view.layout.shape, view.layout.strides) =
                (Dims::from_slice(&[len]), c_strides(&[len], view.element.size()));
            buffer::resize(&mut values, len)?;
            view.as_matrix().copy_to(&mut values, len);
            Ok(Self { values, is_per_row })
        };
        option.as_ref().map(|view| gpu.inspect(view, copy)).transpose()
    }

    fn per_row(&self) -> PerRow<'_, f64> {
        if self.is_per_row { (&self.values).into() } else { self.values[0].into() }
    }
}

impl DeviceOptions<'_> {
    pub(super) fn refuse_filters(&self) -> Result<()> {
        match self {
            Self {
                temperature: None,
                top_k: None,
                top_p: None,
                min_p: None,
                seed: _,
                step: _,
                first_row: _,
            } => Ok(()),
            _ => Err(Error::wrong_type("on_device", "has an option that goes only with sample_logits")),
        }
    }

    /// A graph would repeat a fresh seed from the host on every replay.
    pub(super) fn refuse_frozen_seed(&self, gpu: &Gpu, has_host_seed: bool) -> Result<()> {
        if has_host_seed || self.seed.is_some() {
            Ok(())
        } else {
            gpu.refuse_capture("a fresh seed is drawn on the CPU")
        }
    }

    pub(super) fn check_filters(&self, gpu: &Gpu, rows: &[usize]) -> Result<()> {
        let fetch = |option: &Option<DeviceView>| {
            let mut option = option.clone();
            if let Some(view) = option.as_mut().filter(|view| view.ndim() > 0) {
                view.layout = view.broadcast_to("an option", rows)?;
            }
            Fetched::from(gpu, &option)
        };
        let (temperature, top_p, min_p) =
            (fetch(&self.temperature)?, fetch(&self.top_p)?, fetch(&self.min_p)?);
        let mut options = SampleLogits::new();
        options.temperature = temperature.as_ref().map_or(options.temperature, Fetched::per_row);
        options.top_p = top_p.as_ref().map_or(options.top_p, Fetched::per_row);
        options.min_p = min_p.as_ref().map_or(options.min_p, Fetched::per_row);
        options.check_filters(rows.iter().product())
    }

    /// Refuses a negative `seed`, `step` or `first_row`.
    pub(super) fn check_stream(&self, gpu: &Gpu) -> Result<()> {
        for (argument, option) in [("seed", &self.seed), ("step", &self.step), ("first_row", &self.first_row)]
        {
            let Some(Fetched { values, is_per_row }) = Fetched::from(gpu, option)? else { continue };
            if let Some(row) = values.iter().position(|&value| value < 0.0) {
                let place = if is_per_row { format!(" in row {row}") } else { String::new() };
                let problem = format!("must be from 0 to 2**64 - 1, not {}{place}", values[row]);
                return Err(Error::value(argument, problem));
            }
        }
        Ok(())
    }
}
