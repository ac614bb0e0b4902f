//! The binned and grouped rules, and their backward passes.

use std::sync::atomic::AtomicBool;

use ndarray::ArrayD;

use super::groups::Groups;
use super::order::descent_in_groups;
use super::reorder::Reordered;
use super::run::Runs;
use super::{bins, gradient, sums};
use crate::integrate::api::{Area, Integral};
use crate::integrate::backward::{Destination, Target};
use crate::integrate::forward;
use crate::integrate::operand::Operand;
use crate::integrate::options::{Arrays, Mode, Rule, Variable};
use crate::integrate::problem::Problem;
use crate::runtime::array::buffer;
use crate::runtime::exec::{operation, watch::paced};
use crate::{ElementType, Error, Float, Result, View};

/// Takes the arrays to integrate, their runs, and the samples' places if they have moved.
type Body<'b, R> = &'b mut dyn FnMut(&Arrays<View>, Runs, Option<&[usize]>) -> Result<R>;

#[derive(Clone, Copy)]
enum Cut<'c> {
    Bins(&'c View<'c>),
    Groups(&'c Groups<'c>),
}

impl Integral<'_> {
    /// The area between each two neighbouring `edges`, along the axis. A panel is cut where an edge falls inside it, so
    /// two edges are limits, and the bins add up to the whole. Nothing counts outside the range of `x`.
    ///
    /// Each area is within the bound of the panels that it touches.
    ///
    /// ```
    /// let integral = tercet::Integral::of(&[0, 4, 4]).x(&[0, 2, 3]);
    /// let areas = integral.binned_trapezoid::<f64>(&[0.0, 1.0, f64::INFINITY])?;
    /// assert_eq!(areas.as_slice(), Some(&[1.0, 7.0][..]));
    /// # Ok::<(), tercet::Error>(())
    /// ```
    ///
    /// # Errors
    /// Unless `x` and `edges` are real, have one dimension and never descend, and `x` is finite.
    pub fn binned_trapezoid<'v, A: Area>(&self, edges: impl Into<View<'v>>) -> Result<ArrayD<A>> {
        self.run_areas(Cut::Bins(&edges.into()))
    }

    /// Each group's integral, along the axis and in the order of [`Groups::labels`]. See [`Groups`] for an example.
    ///
    /// # Errors
    /// Unless `x` is real, and never descends within a group, and each sample has an `x` and a label.
    pub fn grouped_trapezoid<A: Area>(&self, groups: &Groups) -> Result<ArrayD<A>> {
        self.run_areas(Cut::Groups(groups))
    }

    /// The backward pass of [`Self::binned_trapezoid`], with respect to `y`.
    ///
    /// ```
    /// let integral = tercet::Integral::of(&[5, 9]).x(&[0, 2]);
    /// let gradient = integral.binned_trapezoid_backward::<f64>(&[0, 1], &[1.0])?;
    /// assert_eq!(gradient.as_slice(), Some(&[0.75, 0.25][..]));
    /// # Ok::<(), tercet::Error>(())
    /// ```
    pub fn binned_trapezoid_backward<'v, T: Float>(
        &self,
        edges: impl Into<View<'v>>,
        upstream: impl Into<View<'v>>,
    ) -> Result<ArrayD<T>> {
        let (edges, upstream) = (edges.into(), upstream.into());
        operation(|| {
            Ok(buffer::rounded_array(self.run_gradient(Cut::Bins(&edges), &upstream)?, &self.arrays.y.shape))
        })
    }

    /// The backward pass of [`Self::grouped_trapezoid`], with respect to `y`.
    pub fn grouped_trapezoid_backward<'v, T: Float>(
        &self,
        groups: &Groups,
        upstream: impl Into<View<'v>>,
    ) -> Result<ArrayD<T>> {
        let upstream = upstream.into();
        operation(|| {
            Ok(buffer::rounded_array(
                self.run_gradient(Cut::Groups(groups), &upstream)?,
                &self.arrays.y.shape,
            ))
        })
    }

    fn run_areas<A: Area>(&self, cut: Cut) -> Result<ArrayD<A>> {
        operation(|| {
            let shape = self.problem(&self.arrays, cut, A::TYPE)?.shape;
            let mut values = buffer::uninit::<A>(&shape)?;
            // SAFETY: `values` has the problem's shape and type, and is then all written.
            unsafe {
                self.fill_areas(cut, A::TYPE, values.as_mut_ptr().cast())?;
                Ok(buffer::into_array(values, &shape))
            }
        })
    }

    /// # Safety
    /// `out` has room for the result.
    unsafe fn fill_areas(&self, cut: Cut, result: ElementType, out: *mut u8) -> Result<()> {
        // One line's x is checked as it is integrated, which spares a pass over memory.
        let Problem { x, y, shape, axis, panels, .. } = self.problem(&self.arrays, cut, result)?;
        let is_one_line = panels > 0
            && shape[axis] > 0
            && shape.iter().product::<usize>() == shape[axis]
            && !y.is_complex();
        let keeps_signs =
            self.options.unit == [1.0; 2] || matches!(x.element, ElementType::I64 | ElementType::U64);
        let fill = |saw_descent: Option<&AtomicBool>| {
            self.with_runs(cut, saw_descent.is_none(), &mut |arrays, runs, _| {
                let problem = self.problem(arrays, cut, result)?;
                // SAFETY: the problem is that of these arrays, whose order changes no shape.
                unsafe {
                    forward::solve(&problem, arrays, out, &|lines| sums::fill(lines, runs, saw_descent))
                }
            })
        };
        if is_one_line && keeps_signs {
            let saw_descent = AtomicBool::new(false);
            fill(Some(&saw_descent))?;
            if !saw_descent.into_inner() {
                return Ok(());
            }
        }
        fill(None)
    }

    fn run_gradient(&self, cut: Cut, upstream: &View) -> Result<Vec<f64>> {
        self.with_runs(cut, true, &mut |arrays, runs, places| {
            let problem = self.problem(arrays, cut, ElementType::ComplexF64)?;
            let target = Target::new(&problem, Variable::Y, upstream)?;
            let (mut sums, are_apart) =
                (buffer::zeros::<f64>(&target.shape)?, target.destination == Destination::Own);
            // SAFETY: the target's own arrays, and zeros of its shape.
            unsafe {
                target.with_lines(arrays, upstream, sums.as_mut_ptr().cast(), ElementType::F64, &|lines| {
                    gradient::fill(lines, runs, are_apart);
                    Ok(())
                })
            }?;
            let Some(places) = places else { return Ok(sums) };
            let together = ndarray::ArrayView::from_shape(&target.shape[..], &sums).expect("its own shape");
            // SAFETY: these are the groups' places.
            let apart =
                unsafe { Reordered::new(&together.into(), problem.axis_of(&arrays.y), places, true) }?;
            paced(sums.len()).for_each(|part| apart.copy_to(part.start, &mut sums[part]));
            Ok(sums)
        })
    }

    fn problem<'p>(&'p self, arrays: &'p Arrays<View>, cut: Cut, result: ElementType) -> Result<Problem<'p>> {
        let x =
            arrays.x.as_ref().ok_or_else(|| Error::wrong_type("x", "must be given, for bins or groups"))?;
        x.require_real("x")?;
        let count = match cut {
            Cut::Bins(edges) => bins::check_shapes(x, edges)?,
            Cut::Groups(groups) => groups.labels().len(),
        };
        let problem =
            Problem::new(arrays.layouts(), &self.options, Rule::Trapezoid, Mode::Runs(count), result)?;
        let rows = if let Cut::Groups(groups) = cut { groups.rows() } else { problem.y.samples };
        match [("x", problem.x.samples), ("groups", rows)]
            .into_iter()
            .find(|&(_, len)| len != problem.y.samples)
        {
            Some((argument, len)) => Err(Error::value(
                argument,
                format!("must have a value for each of y's {} samples, not {len}", problem.y.samples),
            )),
            None => Ok(problem),
        }
    }

    /// Unless it `checks_all` of x, the order within the runs is left to `body`.
    fn with_runs<R>(&self, cut: Cut, checks_all: bool, body: Body<R>) -> Result<R> {
        let problem = self.problem(&self.arrays, cut, ElementType::ComplexF64)?;
        let groups = match (cut, &self.arrays.x) {
            (Cut::Bins(edges), Some(x)) => {
                let runs =
                    Runs { all: &bins::find_runs(x, edges, checks_all)?, edges: Some(edges.as_matrix()) };
                return body(&self.arrays, runs, None);
            }
            (Cut::Groups(groups), _) => groups,
            _ => unreachable!("a problem has an x"),
        };
        let (places, Arrays { y, x, mask }) = (groups.places()?, &self.arrays);
        let moved = |view: Option<&View>| {
            // SAFETY: these are the groups' places.
            let new = |(view, places): (&View, &[usize])| unsafe {
                Reordered::new(view, problem.axis_of(view), places, false)
            };
            view.zip(places.as_deref()).map(new).transpose()
        };
        let (y, x, mask) = (moved(Some(y))?, moved(x.as_ref())?, moved(mask.as_ref())?);
        let [x, mask] = [&x, &mask].map(|copy| copy.as_ref().map(Reordered::view));
        let arrays = y.as_ref().map_or_else(|| self.arrays.clone(), |y| Arrays { y: y.view(), x, mask });

        let (x, runs) = (arrays.x.as_ref().expect("a problem has an x"), groups.runs());
        if checks_all
            && let Some((line, sample)) =
                descent_in_groups(&Operand::along(x, problem.axis_of(x)), problem.panels, runs)
        {
            let label = groups.labels()[runs.all[runs.all.partition_point(|run| run.end < sample)].slot];
            let row = if x.ndim() == 1 { String::new() } else { format!("row {line} ") };
            let index = places.iter().flatten().position(|&place| place == sample).unwrap_or(sample);
            return Err(Error::value(
                "x",
                format!("{row}descends at index {index}, in group {label}; sort by x first"),
            ));
        }
        body(&arrays, runs, places.as_deref())
    }
}
