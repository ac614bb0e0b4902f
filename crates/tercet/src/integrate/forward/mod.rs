//! The forward pass, which reduces every case to real samples on lines. A [`total`] multiplies samples by
//! [`weights`]; a [`cumulative`] integral adds up [`areas`].

mod areas;
mod cumulative;
mod dots;
mod empty;
mod total;
mod weights;

use num_complex::{Complex, Complex64};

pub use self::areas::Areas;
use super::lines::{Inputs, Lines};
use super::operand::Operand;
use super::options::{Arrays, Missing, Mode, Rule};
use super::problem::Problem;
use crate::runtime::array::{batch::c_strides, buffer, layout::Layout};
use crate::runtime::exec::watch::paced;
use crate::runtime::simd::Real;
use crate::{ElementType, Result, View};

/// Writes every value of the result, for real lines of two samples or more.
type Fill<'f> = &'f dyn Fn(&Lines) -> Result<()>;

/// The four rules' way to fill the lines of these arrays.
pub fn fill_by_rule(lines: &Lines, arrays: &Arrays<View>) -> Result<()> {
    let Problem { options, mode, .. } = lines.problem;
    let is_weighted_sum = *mode == Mode::Total && !lines.problem.has_gaps() && options.has_plain_panels();
    let saw_repeat = if is_weighted_sum { total::fill(lines)? } else { cumulative::fill(lines) };
    lines.problem.refuse_repeat(arrays.x.as_ref(), saw_repeat)
}

/// # Safety
/// The problem is that of `arrays`, and `out` has room for its result, in C order.
pub unsafe fn solve(problem: &Problem, arrays: &Arrays<View>, out: *mut u8, fill: Fill) -> Result<()> {
    let (len, part) = (problem.shape.iter().product(), problem.result.part().unwrap_or(problem.result));
    let has_parts = [problem.y.is_complex(), problem.x.is_complex()];
    let write = |area: &dyn Fn(usize) -> Complex64| {
        let write = if part == ElementType::F32 { write_each::<f32> } else { write_each::<f64> };
        // SAFETY: the caller's room, with its own type.
        unsafe { write(out, len, problem.result.part().is_some(), area) }
    };
    if len == 0 || problem.panels == 0 || problem.result.part().is_some() && has_parts == [false; 2] {
        write(&|_| problem.options.initial.unwrap_or(problem.options.empty)[0]);
        if len == 0 || problem.panels == 0 {
            return Ok(());
        }
    }
    if has_parts != [true; 2] {
        // SAFETY: the caller's room.
        return unsafe { solve_parts(problem, arrays, out, part, problem.result.size(), fill) };
    }
    let mut products = buffer::uninit::<[f64; 4]>(&problem.shape)?;
    // SAFETY: `products` has room for the four real integrals of each entry, and gets them all.
    let products = unsafe {
        solve_parts(
            problem,
            arrays,
            products.as_mut_ptr().cast(),
            ElementType::F64,
            size_of::<[f64; 4]>(),
            fill,
        )?;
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
    fill: Fill,
) -> Result<()> {
    let layout = Layout::new(part, &problem.shape, &c_strides(&problem.shape, entry_size));
    // SAFETY: the caller's room.
    let mut out = unsafe { problem.along_result(layout).at(out) };
    // SAFETY: the caller's arrays.
    let (mut inputs, mut means) = (unsafe { problem.inputs(arrays) }, Default::default());
    // No rule has both, and both are a number whose parts go to the lines of the result's parts.
    let (options, is_total) = (problem.options, problem.mode == Mode::Total);
    let has_empty = matches!(problem.mode, Mode::Runs(_)) || options.has_empty() && problem.has_gaps();
    if let Some(initial) = options.initial.as_ref().or(has_empty.then_some(&options.empty)) {
        inputs.initial.insert(Operand::along(&View::from(&initial[..1]), 0)).element = ElementType::F64;
    }
    split_parts(problem, &mut inputs, &mut out, entry_size / part.size());
    let mut inputs = problem.stretch(inputs, &mut means)?;
    let empty = inputs.initial.take_if(|_| is_total);
    // SAFETY: the shapes were checked, and these strides keep the entries apart within the caller's room.
    fill(&unsafe { Lines::new(&inputs, &out, problem) })?;
    if empty.is_some() {
        inputs.initial = empty;
        // SAFETY: as above.
        empty::fill(&unsafe { Lines::new(&inputs, &out, problem) });
    }
    Ok(())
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
