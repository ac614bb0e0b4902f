//! `nearest` and `within`.

use super::collector::Collector;
use super::driver::Driver;
use super::mask::Mask;
use super::part::{Part, Selection};
use super::request::{Context, Request};
use super::results::{Destination, Nearest, NewArrays, Within, collect_nearest, collect_within};
use crate::distance::call::{Call, Sample};
use crate::distance::operands::Size;
use crate::distance::options::Distances;
use crate::distance::tuning::TASK_CYCLES;
use crate::runtime::array::bits::BitSet;
use crate::runtime::exec::threads::{allowed, is_worth_sharing, ranges, try_share_with};
use crate::runtime::exec::{operation, watch};
use crate::{Error, Float, Result, View};

impl Distances<'_> {
    /// The `k` rows of `y` closest to each row of `x`, exactly. Ties go to the lower index, and NaN comes
    /// last. `k` may be at most the number of rows in `y`.
    pub fn nearest<'v, T: Float>(
        &self,
        x: impl Into<View<'v>>,
        y: impl Into<View<'v>>,
        k: usize,
    ) -> Result<Nearest<T>> {
        self.top_k(NewArrays, x.into(), Some(y.into()), k)
    }

    /// Like [`Self::nearest`], into slices that have `k` places for each row of `x`, row after row.
    ///
    /// ```
    /// let (mut distances, mut indices) = ([0.0f32; 2], [0; 2]);
    /// tercet::Distances::new().nearest_into(&[[4]], &[[0], [3], [9]], 2, &mut distances, &mut indices)?;
    /// assert_eq!((distances, indices), ([1.0, 4.0], [1, 0]));
    /// # Ok::<(), tercet::Error>(())
    /// ```
    pub fn nearest_into<'v, T: Float>(
        &self,
        x: impl Into<View<'v>>,
        y: impl Into<View<'v>>,
        k: usize,
        distances: &mut [T],
        indices: &mut [usize],
    ) -> Result<()> {
        self.top_k((distances, indices), x.into(), Some(y.into()), k)
    }

    /// Like [`Self::nearest`] among the rows of `x`, without each row's own index.
    ///
    /// ```
    /// # use {ndarray::array, tercet::*};
    /// let farthest = Distances::new().largest(true).nearest_others::<f64>(&array![[0], [1], [5]], 1)?;
    /// assert_eq!(farthest.indices, array![[2], [2], [0]].into_dyn());
    /// # Ok::<(), tercet::Error>(())
    /// ```
    pub fn nearest_others<'v, T: Float>(&self, x: impl Into<View<'v>>, k: usize) -> Result<Nearest<T>> {
        self.top_k(NewArrays, x.into(), None, k)
    }

    /// Like [`Self::nearest_others`], into the slices of [`Self::nearest_into`].
    pub fn nearest_others_into<'v, T: Float>(
        &self,
        x: impl Into<View<'v>>,
        k: usize,
        distances: &mut [T],
        indices: &mut [usize],
    ) -> Result<()> {
        self.top_k((distances, indices), x.into(), None, k)
    }

    /// The pairs of a row of `x` and a row of `y` whose distance is at most `radius`, rounded to `T`.
    /// Both have two dimensions.
    pub fn within<'v, T: Float>(
        &self,
        x: impl Into<View<'v>>,
        y: impl Into<View<'v>>,
        radius: f64,
    ) -> Result<Within<T>> {
        self.in_radius(x.into(), Some(y.into()), radius)
    }

    /// Like [`Self::within`] among the rows of `x`, without each row's own index.
    ///
    /// ```
    /// # use {ndarray::array, tercet::*};
    /// assert_eq!(Distances::new().within_others::<f64>(&array![[0], [0], [5]], 1.0)?.indices, [1, 0]);
    /// # Ok::<(), tercet::Error>(())
    /// ```
    pub fn within_others<'v, T: Float>(&self, x: impl Into<View<'v>>, radius: f64) -> Result<Within<T>> {
        self.in_radius(x.into(), None, radius)
    }

    fn top_k<T: Float, D: Destination<T>>(
        &self,
        destination: D,
        x: View,
        y: Option<View>,
        k: usize,
    ) -> Result<D::Results> {
        operation(|| {
            let request =
                Request::new(self.metric, self.search.radius, T::TYPE)?.best(k, self.search.largest);
            let search = Search::new(self, x, y, request)?;
            let shape = search.call.operands.nearest_shape(k, search.request.skips_own)?;
            collect_nearest(
                destination,
                &shape,
                search.call.operands.size.rows,
                request,
                search.masks[0].is_some(),
                |deliver| search.run(deliver),
            )
        })
    }

    fn in_radius<T: Float>(&self, x: View, y: Option<View>, radius: f64) -> Result<Within<T>> {
        operation(|| {
            for (argument, view) in [("x", &x), ("y", y.as_ref().unwrap_or(&x))] {
                if view.ndim() != 2 {
                    let problem = format!("must have 2 dimensions, not shape {:?}", view.shape);
                    return Err(Error::value(argument, problem));
                }
            }
            let search = Search::new(self, x, y, Request::new(self.metric, Some(radius), T::TYPE)?)?;
            let Size { rows, columns, .. } = search.call.operands.size;
            collect_within(rows, |deliver| match rows.min(columns) {
                0 => Ok(()),
                _ => search.run(&|_, rows, collector| deliver(rows, collector)),
            })
        })
    }
}

/// One checked call.
struct Search<'a> {
    call: Call<'a>,
    /// Of x and of y.
    masks: [Option<Mask<'a>>; 2],
    request: Request,
}

impl<'a> Search<'a> {
    fn new(options: &'a Distances, x: View<'a>, y: Option<View<'a>>, request: Request) -> Result<Self> {
        let request = Request { skips_own: y.is_none(), ..request };
        let call = Call::new(options, x.clone(), y.unwrap_or(x))?;
        let (Size { rows, columns, .. }, batch) = (call.operands.size, &call.operands.batch_shape);
        let mask = |argument, view: &'a Option<View>, len| {
            view.as_ref().map(|view| Mask::new(argument, view, batch, len)).transpose()
        };
        let masks =
            [mask("x_mask", &options.search.x_mask, rows)?, mask("y_mask", &options.search.y_mask, columns)?];
        watch::expect(&[call.operands.items(), rows, columns]);
        Ok(Self { call, masks, request })
    }

    /// The rows of x and of y that take part in a batch item, unless all do.
    fn live(&self, item: usize) -> Result<[Option<BitSet>; 2]> {
        let [x, y] = self.masks.each_ref().map(|mask| mask.as_ref().map(|mask| mask.item(item)).transpose());
        let (x, mut y) = (x?, y?);
        if let Some(x) = x.as_ref().filter(|_| self.request.skips_own) {
            y.get_or_insert_with(|| x.clone()).intersect(x);
        }
        Ok([x, y])
    }

    /// Both sides have rows.
    fn run(&self, deliver: &(dyn Fn(usize, &Selection, &mut Collector) -> Result<()> + Sync)) -> Result<()> {
        let (Self { call, request, .. }, Size { rows, columns, width }) = (self, self.call.operands.size);
        let search = |driver: &mut Driver, item: usize| {
            let ((x, y), live) = (call.operands.item(item), self.live(item)?);
            let [x_live, y_live] =
                live.each_ref().map(|set| set.as_ref().map(BitSet::live).unwrap_or_default());
            driver.run(x, x_live, &[(Part::new(y, y_live), None)], &|rows, collector| {
                deliver(item, rows, collector)
            })
        };
        let sample = |item| self.live(item).map(|[_, y]| y);
        call.each_kernel(request.result, Sample::LiveY(&sample), |kernel, items| {
            let context = Context { kernel, mode: call.mode, request: *request };
            // The threads divide the items if those are many or small, and otherwise each item.
            let cycles = 1000.0
                + rows as f64 * (columns as f64 * (1.0 + width as f64 / 16.0) + 100.0 * request.count as f64);
            let is_divided = items.len() >= 4 * allowed() || !is_worth_sharing(cycles);
            let all_cycles = if is_divided { cycles * items.len() as f64 } else { 0.0 };
            try_share_with(
                ranges(items.len(), 1 + (TASK_CYCLES / cycles) as usize),
                all_cycles,
                || Driver::new(context),
                |driver, some| some.into_iter().try_for_each(|item| search(driver, items.start + item)),
            )
        })
    }
}
