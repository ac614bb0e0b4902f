//! Checks the arrays against each other, and reduces every case to real samples on lines.

use num_complex::{Complex, Complex64};

use super::lines::{Inputs, Lines, Operand};
use super::running::{self, Keep};
use super::steps::Grid;
use super::{Integral, Missing, Rule, Spacing, total};
use crate::runtime::array::batch::{broadcast, c_strides};
use crate::runtime::array::buffer;
use crate::runtime::array::layout::Dims;
use crate::runtime::simd::Real;
use crate::{ElementType, Error, Result, View};

pub struct Problem<'a> {
    pub integral: &'a Integral<'a>,
    pub rule: Rule,
    pub keep: Keep,
    pub y: Operand<'a>,
    pub x: Operand<'a>,
    pub mask: Option<Operand<'a>>,
    pub panels: usize,
    result: ElementType,
    /// The result's shape, and where in it the integrated axis is or was.
    pub shape: Dims<usize>,
    pub axis: usize,
}

impl<'a> Problem<'a> {
    pub fn new(integral: &'a Integral, rule: Rule, keep: Keep, result: ElementType) -> Result<Self> {
        integral.check_options(rule, keep)?;
        let ndim = integral.y.ndim();
        let axis = if integral.axis < 0 { integral.axis + ndim as isize } else { integral.axis };
        if !(0..ndim as isize).contains(&axis) {
            return Err(Error::Axis { axis: integral.axis, ndim });
        }
        let (y, after) = (Operand::along(&integral.y, axis as usize), ndim - 1 - axis as usize);
        let misfit = |argument, view: &View, expected: &str| {
            let (own, whole, samples) = (&view.shape, &integral.y.shape, y.samples);
            Error::value(
                argument,
                format!("has shape {own:?}, but y has {whole:?}, with {samples} samples: {expected}"),
            )
        };
        let beside_y = |argument, view: &View<'a>| match view.ndim() {
            1 if view.shape[0] == y.samples => Ok(Operand::along(view, 0)),
            1 => Err(misfit(argument, view, "one dimension must be as long")),
            ndim if ndim > after => Ok(Operand::along(view, ndim - 1 - after)),
            _ => Err(misfit(argument, view, &format!("{argument} must have that axis too"))),
        };

        let (x, mut shape, panels) = match &integral.spacing {
            Spacing::Even(points) => {
                let mut x = Operand::along(&View::from(points), 0);
                if points[1].im == 0.0 {
                    x.element = ElementType::F64;
                }
                (x, y.shape.clone(), y.samples.saturating_sub(1))
            }
            Spacing::Points(view) => {
                let x = beside_y("x", view)?;
                let panels = broadcast(&[y.samples.saturating_sub(1)], &[x.samples.saturating_sub(1)]);
                let both = panels.zip(broadcast(&y.shape, &x.shape));
                let (panels, shape) =
                    both.ok_or_else(|| misfit("x", view, "their differences must broadcast"))?;
                (x, shape, panels[0])
            }
        };
        let mask = integral.mask.as_ref().map(|view| {
            view.require_real("mask")?;
            let mask = beside_y("mask", view)?;
            let fits = mask.samples == y.samples && broadcast(&shape, &mask.shape).as_ref() == Some(&shape);
            if fits {
                Ok(mask)
            } else {
                Err(misfit("mask", view, "it must have as many, and broadcast to y"))
            }
        });
        let mask = mask.transpose()?;

        let has_complex_start = integral.initial.is_some_and(|initial| initial[0].im != 0.0);
        let complex = [("y", y.is_complex()), ("x", x.is_complex()), ("initial", has_complex_start)];
        if let Some((argument, _)) =
            complex.iter().find(|(_, is_complex)| *is_complex && result.part().is_none())
        {
            return Err(Error::wrong_type(argument, format!("is complex, so the result can't be {result}")));
        }
        let axis = shape.len() - after;
        if keep == Keep::Every {
            shape.insert(axis, panels + usize::from(integral.initial.is_some() && y.samples > 0));
        }
        Ok(Self { integral, rule, keep, y, x, mask, panels, result, shape, axis })
    }

    /// # Safety
    /// `out` has room for the result, in C order.
    pub unsafe fn solve(&self, out: *mut u8) -> Result<()> {
        let (len, part) = (self.shape.iter().product(), self.result.part().unwrap_or(self.result));
        let has_parts = [self.y.is_complex(), self.x.is_complex()];
        let write = |area: &dyn Fn(usize) -> Complex64| {
            let write = if part == ElementType::F32 { write_each::<f32> } else { write_each::<f64> };
            // SAFETY: the caller's room, with its own type.
            unsafe { write(out, len, self.result.part().is_some(), area) }
        };
        if len == 0 || self.panels == 0 || self.result.part().is_some() && has_parts == [false; 2] {
            write(&|_| self.integral.initial.map_or(Complex::ZERO, |initial| initial[0]));
            if len == 0 || self.panels == 0 {
                return Ok(());
            }
        }
        if has_parts != [true; 2] {
            // SAFETY: the caller's room.
            return unsafe { self.solve_parts(out, part, self.result.size()) };
        }
        let mut products = buffer::uninit::<[f64; 4]>(&self.shape)?;
        // SAFETY: `products` has room for the four real integrals of each entry, and gets them all.
        let products = unsafe {
            self.solve_parts(products.as_mut_ptr().cast(), ElementType::F64, size_of::<[f64; 4]>())?;
            buffer::assume_init(products)
        };
        write(&|index| {
            let [re_re, re_im, im_re, im_im] = products[index];
            Complex::new(re_re - im_im, re_im + im_re)
        });
        Ok(())
    }

    /// Integrates each real part of y against each of x.
    ///
    /// # Safety
    /// `out` has an entry of `entry_size` bytes, with room for that many `part`s, for each of the result's.
    unsafe fn solve_parts(&self, out: *mut u8, part: ElementType, entry_size: usize) -> Result<()> {
        let integral = self.integral;
        // SAFETY: the caller's room. It is only written.
        let mut out = self.along_result(unsafe {
            View::from_raw_parts(out, part, &self.shape, &c_strides(&self.shape, entry_size))
        });
        let mut initial =
            integral.initial.as_ref().map(|initial| Operand::along(&View::from(&initial[..1]), 0));
        initial.iter_mut().for_each(|initial| initial.element = ElementType::F64);
        let (mut inputs, mut means) = (Inputs { initial, ..self.inputs() }, Default::default());
        self.split_parts(&mut inputs, &mut out, entry_size / part.size());
        let inputs = self.stretch(inputs, &mut means)?;
        // SAFETY: the shapes were checked, and these strides keep the entries apart within the caller's room.
        let lines = unsafe { Lines::new(&inputs, &out, self.rule, integral.unit) };
        let saw_repeat = if self.keep == Keep::Last && !integral.has_gaps() {
            total::fill(&lines)?
        } else {
            running::fill(&lines, integral.missing, self.keep)
        };
        self.refuse_repeat(saw_repeat)
    }

    pub fn inputs(&self) -> Inputs<Operand<'a>> {
        let (y, x, mask) = (self.y.clone(), self.x.clone(), self.mask.clone());
        Inputs { y, x, other_y: None, other_x: None, mask, initial: None, upstream: None }
    }

    /// An array of the result's shape. A whole integral counts as one sample.
    pub fn along_result<'v>(&self, mut view: View<'v>) -> Operand<'v> {
        if self.keep == Keep::Last {
            view.layout.shape.insert(self.axis, 1);
            view.layout.strides.insert(self.axis, 0);
        }
        Operand::along(&view, self.axis)
    }

    /// Where one panel of y broadcasts against many of x, gives y as many, of its mean height.
    #[inline]
    pub fn stretch<'m>(
        &self,
        mut inputs: Inputs<Operand<'m>>,
        means: &'m mut [Vec<f64>; 3],
    ) -> Result<Inputs<Operand<'m>>> {
        if self.y.samples <= self.panels {
            let own = [Some(&mut inputs.y), inputs.other_y.as_mut(), inputs.mask.as_mut()];
            for (input, means) in own.into_iter().flatten().zip(means) {
                *input = input.mean_of_two(self.panels + 1, means)?;
            }
        }
        Ok(inputs)
    }

    /// Gives every array a last axis for y's two parts, if it has them, and then one for x's.
    fn split_parts(&self, inputs: &mut Inputs<Operand<'a>>, out: &mut Operand, mut parts: usize) {
        for is_y in [true, false] {
            if !(if is_y { &self.y } else { &self.x }).is_complex() {
                continue;
            }
            parts /= 2;
            out.push_axis(2, (parts * out.element.size()) as isize);
            let (mut own, mut initial) =
                (if is_y { &inputs.y } else { &inputs.x }.clone(), inputs.initial.take());
            // The initial value is followed by zeros, for the parts that it has no share in.
            initial.iter_mut().for_each(|initial| initial.push_axis(2, (parts * size_of::<f64>()) as isize));
            inputs.each_mut().for_each(|input| input.push_axis(1, 0));
            let other = own.split_parts();
            if is_y {
                (inputs.y, inputs.other_y) =
                    (own, other.filter(|_| self.integral.missing != Missing::Propagate));
            } else {
                (inputs.x, inputs.other_x) = (own, other.filter(|_| self.rule == Rule::Simpson));
            }
            inputs.initial = initial;
        }
    }

    /// Names the first sample that repeats one of the parabola's others, if one may.
    pub fn refuse_repeat(&self, saw_repeat: bool) -> Result<()> {
        if !saw_repeat || matches!(self.integral.spacing, Spacing::Even(_)) {
            return Ok(());
        }
        let mut x = self.x.clone();
        let other = x.split_parts();
        // A complex x's lines alternate between its parts, as do the other part's.
        let parts = 1 + usize::from(other.is_some());
        let lines = x.each_line().zip(other.as_ref().unwrap_or(&x).each_line()).step_by(parts);
        for (row, parts) in lines.map(<[_; 2]>::from).enumerate() {
            let grid = |x| Grid { x, other_x: None, panels: self.x.samples - 1, scale: 1.0, unit: [1.0; 2] };
            let are_same = |from, to| parts.iter().all(|&part| grid(part).between(from, to) == 0.0);
            let ends_pair =
                |sample: usize| sample > 1 && (sample.is_multiple_of(2) || sample + 1 == self.x.samples);
            if let Some(at) =
                (1..self.x.samples).find(|&at| are_same(at - 1, at) || ends_pair(at) && are_same(at - 2, at))
            {
                let row = if self.x.shape.is_empty() { String::new() } else { format!("row {row} ") };
                return Err(Error::value(
                    "x",
                    format!("{row}repeats a value at index {at}; Simpson's rule needs distinct points"),
                ));
            }
        }
        Ok(())
    }
}

/// # Safety
/// `out` has room for `len` values of `T`, or of `Complex<T>`.
unsafe fn write_each<T: Real>(out: *mut u8, len: usize, is_complex: bool, area: &dyn Fn(usize) -> Complex64) {
    for index in 0..len {
        let area = area(index);
        let area = Complex::new(T::of(area.re), T::of(area.im));
        // SAFETY: the caller's room.
        unsafe {
            if is_complex {
                out.cast::<Complex<T>>().add(index).write(area)
            } else {
                out.cast::<T>().add(index).write(area.re)
            }
        }
    }
}
