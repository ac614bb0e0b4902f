//! Checks the arrays' layouts against each other, for the CPU and the GPU alike.

use super::curve::Interpolation;
use super::operand::Axes;
use super::options::{Arrays, Missing, Mode, Options, Rule};
use crate::runtime::array::batch::broadcast;
use crate::runtime::array::layout::{Dims, Layout};
use crate::{ElementType, Error, Result, View};

pub struct Problem<'a> {
    pub layouts: Arrays<&'a Layout>,
    pub options: &'a Options,
    pub rule: Rule,
    pub mode: Mode,
    pub y: Axes,
    /// That of [`Options::dx`] if there is no x.
    pub x: Axes,
    pub mask: Option<Axes>,
    pub panels: usize,
    pub result: ElementType,
    /// The result's shape, and where in it the integrated axis is or was.
    pub shape: Dims<usize>,
    pub axis: usize,
    /// How many axes follow that one.
    after: usize,
}

impl<'a> Problem<'a> {
    pub fn new(
        layouts: Arrays<&'a Layout>,
        options: &'a Options,
        rule: Rule,
        mode: Mode,
        result: ElementType,
    ) -> Result<Self> {
        options.check(rule, mode, layouts.mask.is_some())?;
        let ndim = layouts.y.ndim();
        let axis = if options.axis < 0 { options.axis + ndim as isize } else { options.axis };
        if !(0..ndim as isize).contains(&axis) {
            return Err(Error::Axis { axis: options.axis, ndim });
        }
        let (y, after) = (Axes::of(layouts.y, axis as usize), ndim - 1 - axis as usize);
        let misfit = |argument, array: &Layout, expected: &str| {
            let (own, whole, samples) = (&array.shape, &layouts.y.shape, y.samples);
            let problem =
                format!("has shape {own:?}, but y has {whole:?}, with {samples} samples: {expected}");
            Error::value(argument, problem)
        };
        let beside_y = |argument, array: &Layout| match array.ndim() {
            1 if array.shape[0] == y.samples => Ok(Axes::of(array, 0)),
            1 => Err(misfit(argument, array, "one dimension must be as long")),
            ndim if ndim > after => Ok(Axes::of(array, ndim - 1 - after)),
            _ => Err(misfit(argument, array, &format!("{argument} must have that axis too"))),
        };

        let (x, mut shape, panels) = match layouts.x {
            None => {
                let mut x = Axes::of(&View::from(&options.dx), 0);
                if options.dx[1].im == 0.0 {
                    x.element = ElementType::F64;
                }
                (x, y.shape.clone(), y.samples.saturating_sub(1))
            }
            Some(array) => {
                let x = beside_y("x", array)?;
                let panels = broadcast(&[y.samples.saturating_sub(1)], &[x.samples.saturating_sub(1)]);
                let both = panels.zip(broadcast(&y.shape, &x.shape));
                let (panels, shape) =
                    both.ok_or_else(|| misfit("x", array, "their differences must broadcast"))?;
                (x, shape, panels[0])
            }
        };
        let mask = layouts.mask.map(|array| {
            array.require_real("mask")?;
            let mask = beside_y("mask", array)?;
            let fits = mask.samples == y.samples && broadcast(&shape, &mask.shape).as_ref() == Some(&shape);
            if fits {
                Ok(mask)
            } else {
                Err(misfit("mask", array, "it must have as many, and broadcast to y"))
            }
        });
        let mask = mask.transpose()?;

        let complex =
            [("y", y.is_complex()), ("x", x.is_complex()), ("initial", options.has_complex_initial())];
        if let Some((argument, _)) =
            complex.iter().find(|(_, is_complex)| *is_complex && result.part().is_none())
        {
            return Err(Error::wrong_type(argument, format!("is complex, so the result can't be {result}")));
        }
        if y.is_complex() && options.interpolation == Interpolation::LogDown {
            return Err(Error::wrong_type("y", "must be real for log-down interpolation"));
        } else if x.is_complex() && options.max_gap < f64::INFINITY {
            return Err(Error::wrong_type("max_gap", "goes only with a real x or dx"));
        }
        let axis = shape.len() - after;
        if mode == Mode::Cumulative {
            shape.insert(axis, panels + usize::from(options.initial.is_some() && y.samples > 0));
        } else if let Mode::Runs(count) = mode {
            shape.insert(axis, count);
        }
        Ok(Self { layouts, options, rule, mode, y, x, mask, panels, result, shape, axis, after })
    }

    /// Whether any sample may be left out.
    pub fn has_gaps(&self) -> bool {
        self.options.missing != Missing::Propagate || self.mask.is_some()
    }

    /// The integrated axis of y or x.
    pub fn axis_of(&self, array: &Layout) -> usize {
        if array.ndim() == 1 { 0 } else { array.ndim() - 1 - self.after }
    }

    /// An array of the result's shape. A whole integral counts as one sample.
    pub fn along_result(&self, mut array: Layout) -> Axes {
        if self.mode == Mode::Total {
            array.shape.insert(self.axis, 1);
            array.strides.insert(self.axis, 0);
        }
        Axes::of(&array, self.axis)
    }

    /// Likewise without the initial value, which belongs to no panel, and the bytes that this skips.
    pub fn along_panels(&self, array: Layout) -> (Axes, isize) {
        let mut axes = self.along_result(array);
        let has_initial = self.mode == Mode::Cumulative && axes.samples > self.panels;
        axes.samples -= usize::from(has_initial);
        let skipped = if has_initial { axes.sample_stride } else { 0 };
        (axes, skipped)
    }
}
