//! Making an index, changing it, and reading it back.

use std::fmt;
use std::ops::Range;
use std::sync::OnceLock;

use ndarray::Array2;

use super::segment::Segment;
use super::state::{Snapshot, State};
use crate::distance::kernel::AnyKernel;
use crate::distance::metrics::Metric;
use crate::distance::options::Distances;
use crate::distance::parameters::Parameters;
use crate::runtime::array::buffer;
use crate::runtime::array::matrix::Matrix;
use crate::runtime::exec::operation;
use crate::runtime::exec::watch::checkpoint;
use crate::{Element, ElementType, Error, Result, View};

/// Rows that are kept for many exact searches. [`Distances::index`] makes one.
///
/// It gives bit for bit what [`Distances::nearest`] and [`Distances::within`] give for the same rows with the removed
/// ones masked, except that a default `V` or `VI` is estimated once, from the first rows. Any number of threads may
/// search while one adds or removes: each search sees the index before a change or after it. A change that fails or
/// is cancelled changes nothing.
///
/// ```
/// use ndarray::array;
///
/// let index = tercet::Distances::new().index(&array![[0.0f32, 0.0], [3.0, 4.0]])?;
/// assert_eq!(index.add(&array![[3.0, 3.0]])?, 2..3);
/// index.remove(&[1])?;
/// let found = index.search().nearest::<f32>(&[3.0f32, 5.0], 1)?;
/// assert_eq!((found.indices[0], found.distances[0]), (2, 2.0));
/// # Ok::<(), tercet::Error>(())
/// ```
pub struct Index {
    pub(super) parameters: Parameters,
    pub(super) state: State,
    /// For each type of result, and for queries that are boolean, that `f32` holds, or neither.
    kernels: [[OnceLock<AnyKernel>; 3]; 2],
}

impl Distances<'_> {
    /// An index of a copy of `y`, `(R, M)`, under this metric and its parameters. `R` may be 0.
    pub fn index<'v>(&self, y: impl Into<View<'v>>) -> Result<Index> {
        let y = y.into();
        operation(|| {
            let rows = rows_of("y", &y)?;
            let mut parameters = Parameters::new(self, rows.columns()).map_err(naming_y)?;
            parameters.estimate = parameters.estimate_from(&[rows])?;
            let index = Index::empty(parameters, y.element);
            index.state.add(rows, index.own_kernel(&[rows])?)?;
            Ok(index)
        })
    }
}

/// The functions take their width from `x`, and say so.
fn naming_y(error: Error) -> Error {
    match error {
        Error::Value { argument, problem } => {
            Error::value(if argument == "x" { "y" } else { argument }, problem.replace("x's", "y's"))
        }
        error => error,
    }
}

fn rows_of<'v>(argument: &'static str, view: &View<'v>) -> Result<Matrix<'v>> {
    view.require_real(argument)?;
    match view.ndim() {
        2 => Ok(view.as_matrix()),
        _ => Err(Error::value(
            argument,
            format!("must have 2 dimensions, (rows, columns), not shape {:?}", view.shape),
        )),
    }
}

impl Index {
    pub(super) fn empty(parameters: Parameters, element: ElementType) -> Self {
        Self {
            state: State::new(element, parameters.width, Snapshot::default()),
            parameters,
            kernels: Default::default(),
        }
    }

    /// The kernel that the functions would build. `sample` has some of the rows, or none.
    pub(super) fn kernel(
        &self,
        result: ElementType,
        queries: ElementType,
        sample: &[Matrix],
    ) -> Result<&AnyKernel> {
        let kind = usize::from(queries.fits_f32()) + usize::from(queries == ElementType::Bool);
        let known = &self.kernels[usize::from(result.fits_f32())][kind];
        if let Some(kernel) = known.get() {
            return Ok(kernel);
        }
        // Rows of no coordinates come as a zero of `f32`.
        let inputs = if self.width() == 0 { [ElementType::F32; 2] } else { [queries, self.element_type()] };
        let kernel = self.parameters.kernel(result, inputs, sample)?;
        Ok(known.get_or_init(|| kernel))
    }

    /// The one that filters are built with.
    pub(super) fn own_kernel(&self, sample: &[Matrix]) -> Result<&AnyKernel> {
        let element = self.element_type();
        self.kernel(if element.fits_f32() { ElementType::F32 } else { ElementType::F64 }, element, sample)
    }

    pub(super) fn require_width(&self, argument: &'static str, width: usize) -> Result<()> {
        let problem =
            || format!("must have as many columns as the index, which has {}, not {width}", self.width());
        if width == self.width() { Ok(()) } else { Err(Error::value(argument, problem())) }
    }

    /// Appends `rows`, `(N, M)`, and gives their numbers, which go on from the last that was given out.
    ///
    /// # Errors
    /// If the index's type can't hold a value. Rounding to a float type is no error.
    pub fn add<'v>(&self, rows: impl Into<View<'v>>) -> Result<Range<usize>> {
        let view = rows.into();
        operation(|| {
            let rows = rows_of("rows", &view)?;
            self.require_width("rows", rows.columns())?;
            self.state.add(rows, self.own_kernel(&[])?).map(|first| first..first + rows.rows())
        })
    }

    /// Removes the rows with these numbers. No row is renumbered.
    ///
    /// # Errors
    /// If a number is unknown, removed or repeated. Then none is removed.
    pub fn remove(&self, numbers: &[usize]) -> Result<()> {
        operation(|| self.state.remove(numbers, || self.own_kernel(&[])))
    }

    /// The numbers of the rows that remain, ascending.
    pub fn numbers(&self) -> Result<Vec<usize>> {
        let snapshot = self.state.snapshot();
        buffer::collect(snapshot.len(), snapshot.segments.iter().flat_map(Segment::numbers))
    }

    /// Copies of the rows with these numbers. `T` is their [`Self::element_type`].
    pub fn rows<T: Element>(&self, numbers: &[usize]) -> Result<Array2<T>> {
        operation(|| {
            if T::TYPE != self.element_type() {
                return Err(Error::wrong_type(
                    "T",
                    format!("must be the index's {}, not {}", self.element_type(), T::TYPE),
                ));
            }
            let (snapshot, shape) = (self.state.snapshot(), [numbers.len(), self.width()]);
            let (places, mut values) = (snapshot.find(numbers)?, buffer::uninit::<T>(&shape)?);
            let mut bytes =
                buffer::lazy_zeros(if numbers.is_empty() { 0 } else { self.width() * size_of::<T>() })?;
            for ((index, row), out) in places.into_iter().zip(values.chunks_exact_mut(self.width().max(1))) {
                checkpoint(out.len());
                snapshot.segments[index].part().rows.copy_bytes(row..row + 1, &mut bytes);
                if T::TYPE == ElementType::Bool {
                    bytes.iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
                }
                // SAFETY: both hold one row.
                unsafe {
                    out.as_mut_ptr().cast::<u8>().copy_from_nonoverlapping(bytes.as_ptr(), bytes.len())
                };
            }
            // SAFETY: each row has been written, with valid values of `T`.
            Ok(Array2::from_shape_vec(shape, unsafe { buffer::assume_init(values) }).expect("its shape"))
        })
    }

    /// How many rows remain.
    pub fn len(&self) -> usize {
        self.state.snapshot().len()
    }

    /// Whether none does.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// How many row numbers have been given out.
    pub fn next_number(&self) -> usize {
        self.state.snapshot().count
    }

    /// How many columns a row has.
    pub fn width(&self) -> usize {
        self.state.width
    }

    /// The type of the first rows, which all are kept in.
    pub fn element_type(&self) -> ElementType {
        self.state.element
    }

    /// Its metric.
    pub fn metric(&self) -> Metric {
        self.parameters.metric
    }

    /// Minkowski's order. It is 2 under any other metric.
    pub fn p(&self) -> f64 {
        self.parameters.p
    }
}

/// A clone changes apart from the original. It costs little, since they share the rows that both have.
impl Clone for Index {
    fn clone(&self) -> Self {
        let state = State::new(self.element_type(), self.width(), Snapshot::clone(&self.state.snapshot()));
        Self { state, ..Self::empty(self.parameters.clone(), self.element_type()) }
    }
}

impl fmt::Debug for Index {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("Index");
        fields
            .field("metric", &self.metric())
            .field("len", &self.len())
            .field("width", &self.width())
            .finish_non_exhaustive()
    }
}
