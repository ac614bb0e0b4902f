//! Searches of an index.

use smallvec::SmallVec;

use super::api::Index;
use super::state::Snapshot;
use crate::distance::options::{ComputeMode, SearchOptions};
use crate::distance::search::{
    Collector, Context, Destination, Driver, Mask, Nearest, NewArrays, Part, Request, Selection, Within,
    collect_nearest, collect_within,
};
use crate::runtime::array::batch::{Axis, Batch};
use crate::runtime::array::layout::Dims;
use crate::runtime::array::matrix::{Matrix, Rows};
use crate::runtime::exec::{operation, watch};
use crate::{Error, Float, Result, View};

/// The options of a search of an [`Index`], and the two searches. Their indices are row numbers.
///
/// ```
/// # use {ndarray::array, tercet::*};
/// let index = Distances::new().index(&array![[0], [4], [5], [9]])?;
/// let close = index.search().y_mask(&[true, true, false, true]).within::<f64>(&[6], 3.0)?;
/// assert_eq!(close.indices, [1, 3]);
/// # Ok::<(), tercet::Error>(())
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct IndexSearch<'a> {
    index: &'a Index,
    options: SearchOptions<'a>,
}

impl Index {
    /// Starts on a search.
    pub fn search(&self) -> IndexSearch<'_> {
        IndexSearch { index: self, options: SearchOptions::default() }
    }
}

impl<'a> IndexSearch<'a> {
    /// See [`Distances::largest`](crate::Distances::largest).
    pub fn largest(mut self, largest: bool) -> Self {
        self.options.largest = Some(largest);
        self
    }

    /// See [`Distances::radius`](crate::Distances::radius).
    pub fn radius(mut self, radius: impl Into<f64>) -> Self {
        self.options.radius = Some(radius.into());
        self
    }

    /// A boolean for each row number that has been given out: the rows that the search may find.
    pub fn y_mask(mut self, mask: impl Into<View<'a>>) -> Self {
        self.options.y_mask = Some(mask.into());
        self
    }

    /// The `k` rows closest to each row of `x`, `(..., M)`, as `(..., k)`. `k` may exceed the index's length.
    pub fn nearest<'v, T: Float>(&self, x: impl Into<View<'v>>, k: usize) -> Result<Nearest<T>> {
        self.top_k(NewArrays, x.into(), k)
    }

    /// Like [`Self::nearest`], into slices that have `k` places for each row of `x`, row after row.
    pub fn nearest_into<'v, T: Float>(
        &self,
        x: impl Into<View<'v>>,
        k: usize,
        distances: &mut [T],
        indices: &mut [usize],
    ) -> Result<()> {
        self.top_k((distances, indices), x.into(), k)
    }

    fn top_k<T: Float, D: Destination<T>>(&self, destination: D, x: View, k: usize) -> Result<D::Results> {
        operation(|| {
            let request = Request::new(self.index.metric(), self.options.radius, T::TYPE)?;
            let search = Search::new(self, &x)?;
            // Slots past the last row stay empty, and need no room on the way.
            let request = request.best(k.min(search.snapshot.len().max(1)), self.options.largest);
            let shape: Dims<_> = x.shape[..x.ndim() - 1].iter().copied().chain([k]).collect();
            collect_nearest(destination, &shape, search.rows.len, request, false, |deliver| {
                search.run(request, deliver)
            })
        })
    }

    /// The pairs of a row of `x`, `(P, M)` or `(M,)`, and a row of the index that are within `radius`.
    pub fn within<'v, T: Float>(&self, x: impl Into<View<'v>>, radius: impl Into<f64>) -> Result<Within<T>> {
        let (x, radius) = (x.into(), radius.into());
        operation(|| {
            if x.ndim() > 2 {
                return Err(Error::value(
                    "x",
                    format!("must have 1 or 2 dimensions, not shape {:?}", x.shape),
                ));
            }
            let (request, search) =
                (Request::new(self.index.metric(), Some(radius), T::TYPE)?, Search::new(self, &x)?);
            collect_within(search.rows.len, |deliver| {
                search.run(request, &|_, rows, collector| deliver(rows, collector))
            })
        })
    }
}

/// One checked call.
struct Search<'a> {
    index: &'a Index,
    snapshot: std::sync::Arc<Snapshot>,
    mask: Option<Mask<'a>>,
    x: &'a View<'a>,
    /// The last of x's leading axes, merged with those before it as far as can be, and the others.
    rows: Axis<1>,
    items: Batch<1>,
}

impl<'a> Search<'a> {
    fn new(IndexSearch { index, options }: &'a IndexSearch, x: &'a View) -> Result<Self> {
        x.require_real("x")?;
        let [ref leading @ .., width] = x.shape[..] else {
            return Err(Error::value("x", "must have at least 1 dimension, (..., columns), not shape []"));
        };
        index.require_width("x", width)?;
        let (snapshot, mut items) = (index.state.snapshot(), Batch::new(leading, [(leading, &x.strides)]));
        let mask =
            options.y_mask.as_ref().map(|view| Mask::new("y_mask", view, &[], snapshot.count)).transpose()?;
        watch::expect(&[items.len(), snapshot.len()]);
        let rows = items.axes.pop().unwrap_or(Axis { len: 1, strides: [0] });
        Ok(Self { index, snapshot, mask, x, rows, items })
    }

    fn run(
        &self,
        request: Request,
        deliver: &(dyn Fn(usize, &Selection, &mut Collector) -> Result<()> + Sync),
    ) -> Result<()> {
        let (Self { index, x, rows, .. }, segments) = (self, &self.snapshot.segments);
        let masked =
            self.mask.iter().flat_map(|mask| segments.iter().map(|segment| segment.masked(mask.row(0))));
        let masked = masked.collect::<Result<Vec<_>>>()?;
        let mut parts: SmallVec<[_; 4]> =
            segments.iter().map(|segment| (segment.part(), segment.filter())).collect();
        for ((part, _), set) in parts.iter_mut().zip(&masked) {
            *part = Part { numbers: part.numbers, ..Part::new(part.rows, set.live()) };
        }
        let sample = parts.first().map(|(part, _)| part.rows);
        let kernel = index.kernel(request.result, x.element, sample.as_slice())?;
        let mut driver = Driver::new(Context { kernel, mode: ComputeMode::Auto, request });
        (0..self.items.len()).try_for_each(|item| {
            let (data, columns) = (
                x.data.wrapping_offset(self.items.offsets(item)[0]),
                (index.width(), x.strides[x.ndim() - 1]),
            );
            let x = match index.width() {
                0 => Rows::new(&[0.0f32], rows.len, 1, 0).matrix(),
                // SAFETY: the items, the rows and the columns are all of x's axes.
                _ => unsafe { Matrix::from_raw_parts(data, x.element, (rows.len, rows.strides[0]), columns) },
            };
            driver.run(x, Default::default(), &parts, &|rows, collector| deliver(item, rows, collector))
        })
    }
}
