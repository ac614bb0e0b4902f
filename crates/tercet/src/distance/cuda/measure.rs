//! One checked call's metric, and the kernel that fills its matrix.

use super::units::{Rows, TERMS};
use crate::distance::operands::{Form, Shapes};
use crate::distance::parameters::Parameters;
use crate::distance::{Distances, Formula};
use crate::distance::{gradient::Order, kernel::AnyKernel};
use crate::runtime::cuda::array::{DeviceArray, DeviceView};
use crate::runtime::cuda::compiler::sources;
use crate::runtime::cuda::packed::{ABSENT, Batch, Line, Matrix, leading};
use crate::runtime::cuda::{Gpu, REALS, THREADS, is_narrow_float, real_name, require_type};
use crate::runtime::exec::operation;
use crate::{ElementType, Error, Result};

sources! {
    MATRIX = "distance/cuda/matrix.cu", TERMS;
}

/// As in `terms.cuh`, like the next two.
#[repr(u64)]
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Term {
    Mismatch,
    AbsDiff,
    Square,
    Cube,
    Power,
    Largest,
    Tie,
    Dot,
}

#[repr(u64)]
#[derive(Clone, Copy)]
enum Finish {
    Nothing,
    SquareRoot,
    CubeRoot,
    Root,
    Half,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Norm {
    pub term: Term,
    finish: Finish,
    pub p: f64,
    floor: f64,
    ceiling: f64,
    min_magnitude: f64,
}

pub struct Measure<'a> {
    /// x and y, or x alone if it is both.
    pub sides: &'a [DeviceView<'a>],
    pub shapes: Shapes,
    pub order: Order,
    pub norm: Norm,
    pub is_cosine: bool,
    /// The type that the arithmetic runs in.
    pub real: ElementType,
}

impl<'a> Measure<'a> {
    /// `others` are the types of any further arrays that the kernels must read.
    pub fn new(
        options: &Distances,
        sides: &'a [DeviceView],
        result: ElementType,
        others: &[ElementType],
    ) -> Result<Self> {
        require_type(result, &REALS)?;
        let (x, y) = (&sides[0], &sides[sides.len() - 1]);
        let shapes = Shapes::new(x, y)?;
        let parameters = Parameters::new(options, shapes.width)?;
        let order = Order::of(&parameters).ok().filter(|_| options.metric.properties().has_gpu_kernel);
        let problem = || format!("{} has no GPU kernel; move the data to the CPU", options.metric);
        let order = order.ok_or_else(|| Error::value("metric", problem()))?;
        let cpu_only = [("w", options.w.is_some()), ("boxsize", options.boxsize.is_some())];
        if let Some((argument, _)) = cpu_only.into_iter().find(|&(_, is_given)| is_given) {
            return Err(Error::value(argument, "has no GPU kernel; move the data to the CPU"));
        }

        // The CPU's kernel knows which type is enough, and where its sums can't be trusted.
        let widened = |element| if is_narrow_float(element) { element } else { ElementType::F64 };
        let are_narrow = others.iter().all(|&other| is_narrow_float(other));
        let (narrowest, inputs) =
            (if are_narrow { result } else { ElementType::F64 }, [x.element, y.element]);
        let (real, floor, min_magnitude) = match operation(|| {
            parameters.kernel(narrowest, inputs.map(widened), &[])
        })? {
            AnyKernel::Single(kernel) => (ElementType::F32, kernel.floor.into(), kernel.min_magnitude.into()),
            AnyKernel::Double(kernel) => (ElementType::F64, kernel.floor, kernel.min_magnitude),
        };
        let is_cosine = parameters.formula() == Some(Formula::Cosine);
        let (term, finish, p) = match order {
            Order::Squares(_) => (Term::Square, if is_cosine { Finish::Half } else { Finish::Nothing }, 2.0),
            Order::Norm(p @ 0.0) => (Term::Mismatch, Finish::Nothing, p),
            Order::Norm(p @ 1.0) => (Term::AbsDiff, Finish::Nothing, p),
            Order::Norm(p @ 2.0) => (Term::Square, Finish::SquareRoot, p),
            Order::Norm(p @ 3.0) => (Term::Cube, Finish::CubeRoot, p),
            // Where no sum is trusted, the largest diff settles zero and NaN.
            Order::Norm(p) if p.is_infinite() || floor.is_infinite() => (Term::Largest, Finish::Nothing, p),
            Order::Norm(p) => (Term::Power, Finish::Root, p),
            Order::Dot => (Term::Dot, Finish::Nothing, 2.0),
        };
        let max = if real == ElementType::F32 { f32::MAX.into() } else { f64::MAX };
        let ceiling = if term == Term::Power && p < 1.0 { (max / 2.0).powf(p) } else { max };
        let norm =
            Norm { term, finish, p, floor: if is_cosine { 0.0 } else { floor }, ceiling, min_magnitude };
        Ok(Self { sides, shapes, order, norm, is_cosine, real })
    }

    pub fn is_single(&self) -> bool {
        self.real == ElementType::F32
    }

    /// The rows whose differences are taken.
    pub fn rows(&self, gpu: &Gpu, keeps_squares: bool) -> Result<Rows<'a>> {
        if self.is_cosine {
            Rows::units(gpu, self.sides, self.real, keeps_squares)
        } else {
            Ok(Rows::given(self.sides))
        }
    }

    /// The largest tiles that keep the device busy, and aren't mostly padding. All give the same bits.
    ///
    /// # Safety
    /// The tiles' arrays are on the device, and `out` has room for their distances in C order.
    pub unsafe fn fill(&self, gpu: &Gpu, tiles: &Tiles) -> Result<()> {
        let (rows, columns) = (tiles.x.rows, tiles.y.rows);
        let count = |side: usize| tiles.items * rows.div_ceil(16 * side) * columns.div_ceil(16 * side);
        let suits = |side: usize| rows.min(columns) > 8 * side && count(side) >= gpu.multiprocessors();
        let is_large = self.is_single() && suits(8) && tiles.norm.floor.is_finite();
        let (side, term) = match tiles.norm.term {
            Term::Tie => (if self.is_single() { 4 } else { 2 }, "TIE"),
            Term::AbsDiff if is_large => (8, "ABS_DIFF"),
            Term::Square if is_large => (8, "SQUARE"),
            Term::Dot if is_large => (8, "DOT"),
            Term::Cube if is_large => (8, "CUBE"),
            Term::Largest if is_large => (8, "LARGEST"),
            _ => (if suits(4) { 4 } else { 2 }, "ANY_TERM"),
        };
        let name = format!("distance_matrix<{},{side},{term}>", real_name(self.is_single()));
        // SAFETY: passed on.
        unsafe { gpu.launch_blocks(MATRIX.kernel(&name), count(side), THREADS, tiles) }
    }
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Tiles {
    pub batch: Batch<4>,
    pub first_item: usize,
    pub items: usize,
    pub x: Matrix,
    pub y: Matrix,
    pub masks: [Line; 2],
    pub out: u64,
    element: u64,
    is_condensed: u64,
    pub distances: u64,
    pub norm: Norm,
}

impl Tiles {
    /// All of the matrix between `rows`.
    pub fn whole(measure: &Measure, rows: &Rows, form: Form, out: &DeviceArray) -> Result<Self> {
        let [x, y] = &rows.views();
        Ok(Self {
            batch: Batch::new(&measure.shapes.batch_shape, [leading(x, 2), leading(y, 2), ABSENT, ABSENT])?,
            first_item: 0,
            items: measure.shapes.items(),
            x: Matrix::last(x),
            y: Matrix::last(y),
            masks: Default::default(),
            out: out.address(),
            element: out.element as u64,
            is_condensed: (form == Form::Condensed).into(),
            distances: 0,
            norm: measure.norm,
        })
    }
}
