//! The builder of an integral whose arrays are on a GPU.

use num_complex::Complex64;

use crate::integrate::options::{self, Arrays, Missing, Mode, Options};
use crate::runtime::cuda::Gpu;
use crate::runtime::cuda::{array::DeviceView, sums::Scalar};
use crate::{Error, Result};

/// One of [`Integral`](crate::Integral)'s four rules.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Rule {
    /// See [`Integral::trapezoid`](crate::Integral::trapezoid).
    Trapezoid,
    /// See [`Integral::cumulative_trapezoid`](crate::Integral::cumulative_trapezoid).
    CumulativeTrapezoid,
    /// See [`Integral::simpson`](crate::Integral::simpson).
    Simpson,
    /// See [`Integral::cumulative_simpson`](crate::Integral::cumulative_simpson).
    CumulativeSimpson,
}

impl Rule {
    pub(super) fn parts(self) -> (options::Rule, Mode) {
        match self {
            Self::Trapezoid => (options::Rule::Trapezoid, Mode::Total),
            Self::CumulativeTrapezoid => (options::Rule::Trapezoid, Mode::Cumulative),
            Self::Simpson => (options::Rule::Simpson, Mode::Total),
            Self::CumulativeSimpson => (options::Rule::Simpson, Mode::Cumulative),
        }
    }
}

/// An [`Integral`](crate::Integral) of samples on a GPU, for [`Gpu::integrate`].
#[derive(Debug, Clone)]
#[must_use]
pub struct DeviceIntegral<'a> {
    pub(super) arrays: Arrays<DeviceView<'a>>,
    pub(super) options: Options,
    /// Where one of these is given, `options` has a stand-in.
    dx: Option<DeviceView<'a>>,
    initial: Option<DeviceView<'a>>,
}

/// To the checks, a number on the device is complex if its type is.
fn stand_in(number: &DeviceView) -> Complex64 {
    if number.element().part().is_some() { Complex64::I } else { Complex64::ONE }
}

impl<'a> DeviceIntegral<'a> {
    /// See [`Integral::of`](crate::Integral::of).
    pub fn of(y: impl Into<DeviceView<'a>>) -> Self {
        let arrays = Arrays { y: y.into(), x: None, mask: None };
        Self { arrays, options: Options::DEFAULT, dx: None, initial: None }
    }

    /// See [`Integral::x`](crate::Integral::x).
    pub fn x(self, x: impl Into<DeviceView<'a>>) -> Self {
        Self { arrays: Arrays { x: Some(x.into()), ..self.arrays }, dx: None, ..self }
    }

    /// See [`Integral::dx`](crate::Integral::dx).
    pub fn dx(mut self, dx: impl Into<Complex64>) -> Self {
        (self.arrays.x, self.dx, self.options.dx[1]) = (None, None, dx.into());
        self
    }

    /// Like [`Self::dx`], from an array of no dimensions.
    pub fn device_dx(self, dx: impl Into<DeviceView<'a>>) -> Self {
        let dx = dx.into();
        let integral = self.dx(stand_in(&dx));
        Self { dx: Some(dx), ..integral }
    }

    /// See [`Integral::axis`](crate::Integral::axis).
    pub fn axis(self, axis: isize) -> Self {
        Self { options: Options { axis, ..self.options }, ..self }
    }

    /// See [`Integral::step_unit`](crate::Integral::step_unit).
    pub fn step_unit(self, numerator: f64, denominator: f64) -> Self {
        Self { options: Options { unit: [numerator, denominator], ..self.options }, ..self }
    }

    /// See [`Missing`].
    pub fn missing(self, missing: Missing) -> Self {
        Self { options: Options { missing, ..self.options }, ..self }
    }

    /// See [`Integral::empty`](crate::Integral::empty).
    pub fn empty(mut self, empty: impl Into<f64>) -> Self {
        self.options.empty[0].re = empty.into();
        self
    }

    /// See [`Integral::mask`](crate::Integral::mask).
    pub fn mask(self, mask: impl Into<DeviceView<'a>>) -> Self {
        Self { arrays: Arrays { mask: Some(mask.into()), ..self.arrays }, ..self }
    }

    /// See [`Integral::initial`](crate::Integral::initial).
    pub fn initial(mut self, initial: impl Into<Complex64>) -> Self {
        (self.initial, self.options.initial) = (None, Some([initial.into(), Complex64::ZERO]));
        self
    }

    /// Like [`Self::initial`], from an array of no dimensions.
    pub fn device_initial(self, initial: impl Into<DeviceView<'a>>) -> Self {
        let initial = initial.into();
        let integral = self.initial(stand_in(&initial));
        Self { initial: Some(initial), ..integral }
    }

    /// Checks that the arrays are on this GPU, and that the numbers are one each.
    pub(super) fn require_on(&self, gpu: &Gpu) -> Result<()> {
        let Arrays { y, x, mask } = &self.arrays;
        gpu.input("y", y.clone())?;
        for (argument, view) in [("x", x), ("mask", mask), ("dx", &self.dx), ("initial", &self.initial)] {
            let Some(view) = view else { continue };
            if gpu.input(argument, view.clone())?.ndim() > 0 && matches!(argument, "dx" | "initial") {
                let problem = format!("must be one number, not of shape {:?}", view.shape());
                return Err(Error::wrong_type(argument, problem));
            }
        }
        Ok(())
    }

    /// The step, unless there is an `x`.
    pub(super) fn even_step(&self) -> Option<Scalar> {
        self.arrays.x.is_none().then(|| scalar(self.options.dx[1], &self.dx))
    }

    pub(super) fn start(&self) -> Option<Scalar> {
        self.options.initial.map(|initial| scalar(initial[0], &self.initial))
    }
}

fn scalar(host: Complex64, device: &Option<DeviceView>) -> Scalar {
    let (data, element) = device.as_ref().map_or((0, 0), |view| (view.address, view.element() as u64));
    Scalar { data, element, value: [host.re, host.im] }
}
