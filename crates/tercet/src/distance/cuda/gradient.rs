//! The backward passes. Each side's gradient is gathered by its own rows, so no two threads add to one place.

use super::measure::{Measure, Term, Tiles};
use super::units::{Rows, TERMS, project};
use crate::distance::Distances;
use crate::distance::gradient::{self, Order};
use crate::distance::operands::Form;
use crate::runtime::array::{batch::c_strides, layout::Dims};
use crate::runtime::cuda::array::{DeviceArray, DeviceView};
use crate::runtime::cuda::compiler::sources;
use crate::runtime::cuda::packed::{Batch, Line, Matrix, leading};
use crate::runtime::cuda::select::{Plan, SELECT, Selection};
use crate::runtime::cuda::{Gpu, THREADS, WARP, is_integer, real_name};
use crate::{ElementType, Error, Result};

sources! {
    ADJOINTS = "distance/cuda/adjoints.cuh", TERMS;
    TILES = "distance/cuda/gradient.cu", ADJOINTS;
    PAIRS = "distance/cuda/pairs.cu", ADJOINTS, SELECT;
}

/// The partners are cut into slices until there are about this many blocks.
const BLOCKS: usize = 1024;
/// A slice has a multiple of this many partners.
const MIN_SLICE: usize = 256;
/// More would add up too many rounding errors.
const MAX_SLICE: usize = 1 << 20;
/// Up to this width, a thread takes a row of its own.
const NARROW: usize = 16;

#[repr(C)]
#[derive(Clone, Copy)]
struct Side {
    batch: Batch<4>,
    items: usize,
    own: Matrix,
    other: Matrix,
    upstream: Matrix,
    found: Matrix,
    is_condensed: u64,
    term: Term,
    p: f64,
    squares: f64,
    ties_offset: u64,
    out: u64,
    has_suspect: u64,
}

#[repr(u64)]
enum Partners {
    FloatSuspects,
    DoubleSuspects,
    Neighbours,
    Queries,
}

type Pairs<'a> = gradient::Pairs<DeviceView<'a>>;

/// See [`Gradients`](crate::Gradients).
#[derive(Debug)]
#[non_exhaustive]
pub struct DeviceGradients {
    /// With respect to `x`.
    pub x: DeviceArray,
    /// With respect to `y`.
    pub y: DeviceArray,
}

impl DeviceGradients {
    fn of(sides: Vec<DeviceArray>) -> Self {
        let [x, y] = sides.try_into().expect("a gradient for each side");
        Self { x, y }
    }
}

/// The backward passes. Those of a matrix have the type of its `distances`. Those of a search don't wait to check
/// the `indices`: -1 marks an empty slot, and any other that names no row gives its query NaN.
impl Gpu<'_> {
    /// See [`Distances::cdist_backward`].
    pub fn cdist_backward<'v>(
        &self,
        options: &Distances,
        x: impl Into<DeviceView<'v>>,
        y: impl Into<DeviceView<'v>>,
        distances: impl Into<DeviceView<'v>>,
        upstream: impl Into<DeviceView<'v>>,
    ) -> Result<DeviceGradients> {
        let (sides, pairs) =
            (self.sides(x.into(), Some(y.into()))?, self.pairs(Some(Form::Full), distances, upstream)?);
        self.backward(options, &sides, &pairs, pairs.found.element).map(DeviceGradients::of)
    }

    /// See [`Distances::pdist_backward`].
    pub fn pdist_backward<'v>(
        &self,
        options: &Distances,
        x: impl Into<DeviceView<'v>>,
        distances: impl Into<DeviceView<'v>>,
        upstream: impl Into<DeviceView<'v>>,
    ) -> Result<DeviceArray> {
        let pairs = self.pairs(Some(Form::Condensed), distances, upstream)?;
        Ok(self.backward(options, &self.sides(x.into(), None)?, &pairs, pairs.found.element)?.remove(0))
    }

    /// See [`Distances::nearest_backward`].
    pub fn nearest_backward<'v>(
        &self,
        options: &Distances,
        x: impl Into<DeviceView<'v>>,
        y: impl Into<DeviceView<'v>>,
        indices: impl Into<DeviceView<'v>>,
        upstream: impl Into<DeviceView<'v>>,
        result: ElementType,
    ) -> Result<DeviceGradients> {
        let (sides, pairs) = (self.sides(x.into(), Some(y.into()))?, self.pairs(None, indices, upstream)?);
        self.backward(options, &sides, &pairs, result).map(DeviceGradients::of)
    }

    /// See [`Distances::nearest_others_backward`].
    pub fn nearest_others_backward<'v>(
        &self,
        options: &Distances,
        x: impl Into<DeviceView<'v>>,
        indices: impl Into<DeviceView<'v>>,
        upstream: impl Into<DeviceView<'v>>,
        result: ElementType,
    ) -> Result<DeviceArray> {
        let pairs = self.pairs(None, indices, upstream)?;
        Ok(self.backward(options, &self.sides(x.into(), None)?, &pairs, result)?.remove(0))
    }

    fn pairs<'v>(
        &self,
        form: Option<Form>,
        found: impl Into<DeviceView<'v>>,
        upstream: impl Into<DeviceView<'v>>,
    ) -> Result<Pairs<'v>> {
        let found = self.input(if form.is_some() { "distances" } else { "indices" }, found)?;
        if form.is_none() && !is_integer(found.element) {
            return Err(Error::wrong_type("indices", format!("must be integers, not {}", found.element)));
        }
        Ok(Pairs { form, found, upstream: self.input("upstream", upstream)? })
    }

    fn backward(
        &self,
        options: &Distances,
        sides: &[DeviceView],
        pairs: &Pairs,
        result: ElementType,
    ) -> Result<Vec<DeviceArray>> {
        let measure = Measure::new(options, sides, result, &[pairs.upstream.element])?;
        pairs.check(&measure.shapes, result)?;
        let is_wanted = |side: usize| sides.len() == 1 || !options.is_constant[side];
        let shape = |side: usize| if is_wanted(side) { &sides[side].shape[..] } else { &[0] };
        let gradients =
            (0..sides.len()).map(|side| self.result(shape(side), result)).collect::<Result<Vec<_>>>()?;
        if measure.shapes.width == 0 || measure.order == Order::Norm(0.0) || pairs.found.shape.contains(&0) {
            return gradients.into_iter().map(|gradient| self.zeroed(gradient)).collect();
        }
        let rows = measure.rows(self, false)?;
        let pass = Pass { gpu: self, measure: &measure, rows: &rows, pairs };
        let kept = pairs.form.map(|form| pass.distances_and_ties(form)).transpose()?;
        for (index, (side, out)) in
            sides.iter().zip(&gradients).enumerate().filter(|&(index, _)| is_wanted(index))
        {
            let slices = match &kept {
                Some(kept) => pass.of_matrix(index, kept)?,
                None => pass.of_search(index)?,
            };
            // SAFETY: the side's shape broadcasts to that of the slices, and the other arrays have it.
            unsafe {
                if measure.is_cosine {
                    let of_units = self.scratch(&side.shape, ElementType::F64)?;
                    self.sum_to(&slices.view(), 1.0, &of_units.view())?;
                    project(self, side, &of_units, out)?;
                } else {
                    self.sum_to(&slices.view(), 1.0, &out.view())?;
                }
            }
        }
        Ok(gradients)
    }
}

/// One checked call that has pairs. Its methods give slices in `f64`, which add up to a side's gradient.
struct Pass<'a> {
    gpu: &'a Gpu<'a>,
    measure: &'a Measure<'a>,
    rows: &'a Rows<'a>,
    pairs: &'a Pairs<'a>,
}

impl Pass<'_> {
    /// The distances again, unless the caller's are as the kernels need them, and for `p = inf` each pair's count
    /// of tied coordinates.
    fn distances_and_ties(&self, form: Form) -> Result<[Option<DeviceArray>; 2]> {
        let Self { gpu, measure, rows, pairs: Pairs { found, .. } } = *self;
        let matrix = |term, distances| {
            let out = gpu.scratch(&found.shape, measure.real)?;
            let mut tiles = Tiles::whole(measure, rows, form, &out)?;
            (tiles.norm.term, tiles.distances) = (term, distances);
            // SAFETY: `out` has the result's shape, as have any distances, in C order and of the same type.
            unsafe { measure.fill(gpu, &tiles) }.map(|()| out)
        };
        let has_ties = measure.order == Order::Norm(f64::INFINITY);
        let is_usable = found.element == measure.real
            && (!has_ties || found.strides == c_strides(&found.shape, found.element.size()));
        let again = (!is_usable).then(|| matrix(measure.norm.term, 0)).transpose()?;
        let distances = again.as_ref().map_or(found.address, DeviceArray::address);
        Ok([again, has_ties.then(|| matrix(Term::Tie, distances)).transpose()?])
    }

    /// Side 0 is x, and 1 is y.
    fn side(&self, index: usize, found: &DeviceView) -> Result<Side> {
        let (Self { measure, pairs, .. }, views) = (self, self.rows.views());
        let (own, other, is_condensed) =
            (&views[index], &views[1 - index], pairs.form == Some(Form::Condensed));
        let entries = |view: &DeviceView| match (is_condensed, index == 1 && pairs.form.is_some()) {
            (true, _) => Matrix { first_row: Line::along(view, view.ndim() - 1), rows: 1, row_stride: 0 },
            (false, true) => Matrix::last(view).transposed(),
            (false, false) => Matrix::last(view),
        };
        let axes = if is_condensed { 1 } else { 2 };
        let arrays =
            [leading(own, 2), leading(other, 2), leading(&pairs.upstream, axes), leading(found, axes)];
        let (term, p) = (measure.norm.term, measure.norm.p);
        Ok(Side {
            batch: Batch::new(&measure.shapes.batch_shape, arrays)?,
            items: measure.shapes.items(),
            own: Matrix::last(own),
            other: Matrix::last(other),
            upstream: entries(&pairs.upstream),
            found: entries(found),
            is_condensed: is_condensed.into(),
            term: if term == Term::Largest && p.is_finite() { Term::Power } else { term },
            p,
            squares: if let Order::Squares(factor) = measure.order { factor } else { 0.0 },
            ties_offset: 0,
            out: 0,
            has_suspect: 0,
        })
    }

    fn slices(&self, count: usize, side: &Side) -> Result<DeviceArray> {
        let (leading, own) =
            (self.measure.shapes.batch_shape.iter().copied(), [side.own.rows, side.own.first_row.len]);
        self.gpu
            .scratch(&[count].into_iter().chain(leading).chain(own).collect::<Dims<_>>(), ElementType::F64)
    }

    fn of_matrix(&self, index: usize, [again, ties]: &[Option<DeviceArray>; 2]) -> Result<DeviceArray> {
        #[repr(C)]
        struct Slices(Side, usize, usize);

        let found = again.as_ref().map_or_else(|| self.pairs.found.clone(), DeviceArray::view);
        let (gpu, mut side, is_single) = (self.gpu, self.side(index, &found)?, self.measure.is_single());
        let (rows, width, partners) = (side.own.rows, side.own.first_row.len, side.other.rows);
        let (across, tile_rows) = if width <= NARROW { (1, THREADS) } else { (16, 64) };
        let tiles = side.items * rows.div_ceil(tile_rows) * width.div_ceil(4 * across);
        let slice_len = partners.div_ceil(BLOCKS.div_ceil(tiles)).next_multiple_of(MIN_SLICE).min(MAX_SLICE);
        let count = partners.div_ceil(slice_len);

        let slices = self.slices(count, &side)?;
        let flags = gpu.zeroed(gpu.scratch(&[side.items, rows], ElementType::U32)?)?;
        (side.out, side.has_suspect) = (slices.address(), flags.address());
        side.ties_offset = ties.as_ref().map_or(0, |ties| ties.address().wrapping_sub(found.address));
        let name = format!("gradient_tiles<{},{across}>", real_name(is_single));
        // SAFETY: the shapes were checked, and the slices and flags were made for this side.
        unsafe {
            gpu.launch_blocks(TILES.kernel(&name), count * tiles, THREADS, &Slices(side, count, slice_len))?;
            self.add_pairs(
                side,
                if is_single { Partners::FloatSuspects } else { Partners::DoubleSuspects },
                0,
            )?;
        }
        Ok(slices)
    }

    fn of_search(&self, index: usize) -> Result<DeviceArray> {
        #[repr(C)]
        struct NeighbourKeys(Batch<1>, Matrix);

        let (gpu, indices) = (self.gpu, &self.pairs.found);
        let side = self.side(index, indices)?;
        let slices = gpu.zeroed(self.slices(1, &side)?)?;
        let side = Side { out: slices.address(), ..side };
        if index == 0 {
            // SAFETY: the shapes were checked, and the slice was made for this side.
            unsafe { self.add_pairs(side, Partners::Neighbours, 0) }?;
        }
        if index == self.measure.sides.len() - 1 {
            let (entries, items) = (side.found.rows * side.found.first_row.len, leading(indices, 2));
            let selection = Selection::new(gpu, Plan::new(gpu, side.items, entries, entries), side.items)?;
            let keys = NeighbourKeys(Batch::new(items.0, [items])?, side.found);
            // SAFETY: as above, and the selection has room for all entries of all items.
            unsafe {
                selection.take(PAIRS.kernel("select_runs<NeighbourKeys>"), keys, side.items, 0..entries)?;
                self.add_pairs(side, Partners::Queries, selection.merge(side.items)?)?;
            }
        }
        Ok(slices)
    }

    /// # Safety
    /// The side's `out` has a slice, and the arrays that these partners need are there.
    unsafe fn add_pairs(&self, side: Side, partners: Partners, by_neighbour: u64) -> Result<()> {
        #[repr(C)]
        struct Task(Side, Partners, u64);

        let threads = side.items * side.own.rows * WARP;
        // SAFETY: passed on.
        unsafe {
            self.gpu.launch(PAIRS.kernel("gradient_pairs"), threads, &Task(side, partners, by_neighbour))
        }
    }
}
