//! The forward pass, which reduces every case to real samples on lines. A [`total`] multiplies samples by
//! [`weights`]; a [`cumulative`] integral adds up [`areas`].

mod areas;
mod cumulative;
mod dots;
mod total;
mod weights;

use num_complex::{Complex, Complex64};

use super::lines::{Inputs, Lines};
use super::operand::Operand;
use super::options::{Arrays, Missing, Mode, Rule};
use super::problem::Problem;
use crate::runtime::array::{batch::c_strides, buffer, layout::Layout};
use crate::runtime::exec::watch::paced;
use crate::runtime::simd::Real;
use crate::{ElementType, Result, View};

/// # Safety
/// The problem is that of `arrays`, and `out` has room for its result, in C order.
pub unsafe fn solve(problem: &Problem, arrays: &Arrays<View>, out: *mut u8) -> Result<()> {
    let (len, part) = (problem.shape.iter().product(), problem.result.part().unwrap_or(problem.result));
    let has_parts = [problem.y.is_complex(), problem.x.is_complex()];
    let write = |area: &dyn Fn(usize) -> Complex64| {
        let write = if part == ElementType::F32 { write_each::<f32> } else { write_each::<f64> };
        // SAFETY: the caller's room, with its own type.
        unsafe { write(out, len, problem.result.part().is_some(), area) }
    };
    if len == 0 || problem.panels == 0 || problem.result.part().is_some() && has_parts == [false; 2] {
        write(&|_| problem.options.initial.map_or(Complex::ZERO, |initial| initial[0]));
        if len == 0 || problem.panels == 0 {
            return Ok(());
        }
    }
    if has_parts != [true; 2] {
        // SAFETY: the caller's room.
        return unsafe { solve_parts(problem, arrays, out, part, problem.result.size()) };
    }
    let mut products = buffer::uninit::<[f64; 4]>(&problem.shape)?;
    // SAFETY: `products` has room for the four real integrals of each entry, and gets them all.
    let products = unsafe {
        solve_parts(problem, arrays, products.as_mut_ptr().cast(), ElementType::F64, size_of::<[f64; 4]>())?;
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
/// As for [`solve`], but each entry of `out` has `entry_size` bytes, with room for that many `part`s.
unsafe fn solve_parts(
    problem: &Problem,
    arrays: &Arrays<View>,
    out: *mut u8,
    part: ElementType,
    entry_size: usize,
) -> Result<()> {
    let layout = Layout::new(part, &problem.shape, &c_strides(&problem.shape, entry_size));
    // SAFETY: the caller's room.
    let mut out = unsafe { problem.along_result(layout).at(out) };
    // SAFETY: the caller's arrays.
    let (mut inputs, mut means) = (unsafe { problem.inputs(arrays) }, Default::default());
    if let Some(initial) = &problem.options.initial {
        inputs.initial.insert(Operand::along(&View::from(&initial[..1]), 0)).element = ElementType::F64;
    }
    split_parts(problem, &mut inputs, &mut out, entry_size / part.size());
    let inputs = problem.stretch(inputs, &mut means)?;
    // SAFETY: the shapes were checked, and these strides keep the entries apart within the caller's room.
    let lines = unsafe { Lines::new(&inputs, &out, problem) };
    let has_gaps = problem.options.missing != Missing::Propagate || arrays.mask.is_some();
    let is_weighted_sum = problem.mode == Mode::Total && !has_gaps;
    let saw_repeat = if is_weighted_sum { total::fill(&lines)? } else { cumulative::fill(&lines) };
    problem.refuse_repeat(arrays.x.as_ref(), saw_repeat)
}

/// Gives every array a last axis for y's two parts, if it has them, and then one for x's.
fn split_parts(
    problem: &Problem,
    inputs: &mut Inputs<Operand>,
    out: &mut Operand<*mut u8>,
    mut parts: usize,
) {
    for is_y in [true, false] {
        if !(if is_y { &problem.y } else { &problem.x }).is_complex() {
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
                (own, other.filter(|_| problem.options.missing != Missing::Propagate));
        } else {
            (inputs.x, inputs.other_x) = (own, other.filter(|_| problem.rule == Rule::Simpson));
        }
        inputs.initial = initial;
    }
}

/// # Safety
/// `out` has room for `len` values of `T`, or of `Complex<T>`.
unsafe fn write_each<T: Real>(out: *mut u8, len: usize, is_complex: bool, area: &dyn Fn(usize) -> Complex64) {
    for index in paced(len).flatten() {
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
