//! The rows whose differences are taken: the caller's own, or for cosine, copies of length 1.

use crate::runtime::cuda::array::{DeviceArray, DeviceView};
use crate::runtime::cuda::compiler::sources;
use crate::runtime::cuda::packed::{self, Matrix};
use crate::runtime::cuda::{ARRAYS, Gpu, WARP};
use crate::{ElementType, Result};

sources! {
    pub TERMS = "distance/cuda/terms.cuh", ARRAYS;
    UNITS = "distance/cuda/units.cu", TERMS;
}

#[repr(C)]
struct Units {
    rows: packed::Rows,
    out: Matrix,
    whole_squares: u64,
    gradient: u64,
}

impl Units {
    fn new(side: &DeviceView, out: &DeviceArray) -> Result<Self> {
        let (rows, layout) = (packed::Rows::of(side)?, out.view().layout);
        let out = Matrix::dense(out.address(), layout.element, rows.count, layout.shape[layout.ndim() - 1]);
        Ok(Self { rows, out, whole_squares: 0, gradient: 0 })
    }

    /// # Safety
    /// Each array has a row or a value for each of the side's rows.
    unsafe fn run(&self, gpu: &Gpu) -> Result<()> {
        // SAFETY: passed on.
        unsafe { gpu.launch(UNITS.kernel("unit_rows"), self.rows.count * WARP, self) }
    }
}

pub struct Rows<'a> {
    sides: &'a [DeviceView<'a>],
    /// One for each side, or none, like the next.
    units: Vec<DeviceArray>,
    squares: Vec<DeviceArray>,
}

impl<'a> Rows<'a> {
    pub fn given(sides: &'a [DeviceView]) -> Self {
        Self { sides, units: Vec::new(), squares: Vec::new() }
    }

    pub fn units(gpu: &Gpu, sides: &'a [DeviceView], real: ElementType, keeps_squares: bool) -> Result<Self> {
        let mut rows = Self::given(sides);
        for side in sides {
            let mut shape = side.shape.clone();
            shape[side.ndim() - 1] = side.shape[side.ndim() - 1].max(1);
            let units = gpu.scratch(&shape, real)?;
            let mut task = Units::new(side, &units)?;
            if keeps_squares {
                let squares = gpu.scratch(&[task.rows.count], ElementType::F64)?;
                task.whole_squares = squares.address();
                rows.squares.push(squares);
            }
            // SAFETY: both were made for this side.
            unsafe { task.run(gpu) }?;
            rows.units.push(units);
        }
        Ok(rows)
    }

    /// Of x and y.
    pub fn views(&self) -> [DeviceView<'_>; 2] {
        self.both()
            .map(|side| self.units.get(side).map_or_else(|| self.sides[side].clone(), DeviceArray::view))
    }

    /// For each row of x and of y, its exact sum of squares if it is whole. Null unless they were kept.
    pub fn whole_squares(&self) -> [u64; 2] {
        self.both().map(|side| self.squares.get(side).map_or(0, DeviceArray::address))
    }

    fn both(&self) -> [usize; 2] {
        [0, self.sides.len() - 1]
    }
}

/// Turns the gradient with respect to a side's unit rows into that with respect to the side.
///
/// # Safety
/// Both arrays have the side's shape, and `of_units` holds `f64`.
pub unsafe fn project(gpu: &Gpu, side: &DeviceView, of_units: &DeviceArray, out: &DeviceArray) -> Result<()> {
    // SAFETY: passed on.
    unsafe { Units { gradient: of_units.address(), ..Units::new(side, out)? }.run(gpu) }
}
