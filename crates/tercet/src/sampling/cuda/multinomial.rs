//! Draws from weights, with replacement and without.

use super::draws::{Draws, RANDOM, row_error};
use super::options::{DeviceOptions, Settings};
use crate::runtime::cuda::array::{DeviceArray, DeviceView};
use crate::runtime::cuda::compiler::sources;
use crate::runtime::cuda::packed::{Line, Matrix};
use crate::runtime::cuda::select::{Plan, SELECT, Selection};
use crate::runtime::cuda::{Gpu, WARP, is_narrow_float, real_name, require_type};
use crate::runtime::exec::threads::ranges;
use crate::sampling::multinomial::blocks::BLOCK;
use crate::sampling::multinomial::job::{Job, require_room};
use crate::sampling::multinomial::options::Multinomial;
use crate::sampling::multinomial::without_replacement::SmallestKeys;
use crate::sampling::philox::{Stream, seed_or_fresh};
use crate::sampling::rows::split_rows;
use crate::{ElementType, Result};

sources! {
    WITH_REPLACEMENT = "sampling/cuda/with_replacement.cu", RANDOM;
    WITHOUT_REPLACEMENT = "sampling/cuda/without_replacement.cu", RANDOM, SELECT;
}

/// With a draw for this many categories, a table of all sums costs less than walking a block for each draw.
const CATEGORIES_PER_DRAW: usize = 32;

impl Gpu<'_> {
    /// See [`Multinomial::draw`]. `index` is `I32` or `I64`. It waits for the GPU, to report bad values. In a CUDA
    /// graph it can't, and a bad row draws -1.
    pub fn multinomial<'v>(
        &self,
        options: &Multinomial,
        input: impl Into<DeviceView<'v>>,
        on_device: &DeviceOptions,
        index: ElementType,
    ) -> Result<DeviceArray> {
        require_type(index, &[ElementType::I32, ElementType::I64])?;
        on_device.refuse_filters()?;
        let input = self.input("input", input)?;
        let (&categories, leading) = split_rows(&input, "input")?;
        let rows = leading.iter().product();
        if index == ElementType::I32 {
            require_room::<i32>("input", categories)?;
        }
        on_device.refuse_frozen_seed(self, options.seed.is_some())?;
        let (alarm, mut settings) = (self.alarm()?, Settings::new(self));
        let stream = [
            settings.pack("seed", seed_or_fresh(options.seed)?.into(), &on_device.seed, &[])?,
            settings.pack("step", options.step.into(), &on_device.step, &[])?,
            settings.pack("first_row", options.first_row.into(), &on_device.first_row, &[])?,
        ];
        if options.lacks_categories(rows, categories) {
            return Err(row_error(self, "input", &input, 0, |_, row| options.refuse_categories(row)));
        }

        let (count, out) = (options.num_samples, self.result(&options.result_shape(&input), index)?);
        let draws = Draws::new(&input, stream, options.purpose(), &alarm)?;
        let rows = Matrix::dense(out.address(), index, rows, count);
        // SAFETY: these are the rows of `out`.
        unsafe {
            if options.replacement || out.len() == 0 {
                self.invert(draws, rows, is_narrow_float(input.element))?;
            } else {
                self.select_keys(draws, rows)?;
            }
        }
        let Some(refused) = alarm.wait()? else { return Ok(out) };
        on_device.check_stream(self)?;
        Err(row_error(self, "input", &input, refused, |input, row| {
            row.check_weights()?;
            let job = Job { input, count, stream: Stream::new(0, 0, options.purpose()), first_row: 0 };
            if options.replacement || count == 0 {
                Ok(())
            } else {
                SmallestKeys::<f64>::default().select(&job, row).map(drop)
            }
        }))
    }

    /// Checks the weights even if nothing is drawn.
    ///
    /// # Safety
    /// `out` is writable, and has a row for each of the weights'.
    unsafe fn invert(&self, draws: Draws, out: Matrix, is_single: bool) -> Result<()> {
        #[repr(C)]
        struct Inversion {
            draws: Draws,
            blocks: usize,
            ends: u64,
            scales: u64,
            table: u64,
            is_rescaling: u64,
            out: Matrix,
        }
        let (rows, categories, count) = (out.rows, draws.rows.first.len, out.first_row.len);
        let blocks = categories.div_ceil(BLOCK);
        let sums = self.scratch(&[rows, blocks + 1], ElementType::F64)?;
        let (ends, scales) = (sums.address(), sums.address() + (rows * blocks * size_of::<f64>()) as u64);
        let has_table = count >= (categories / CATEGORIES_PER_DRAW).max(BLOCK);
        let table = has_table.then(|| self.scratch(&[rows, categories], ElementType::F64)).transpose()?;
        let table_address = table.as_ref().map_or(0, DeviceArray::address);
        let (real, rescaled_rows) = (real_name(is_single), if is_single { 0 } else { rows });
        for (name, threads, is_rescaling) in [
            (format!("block_masses<{real}>"), 4 * rows * blocks, 0),
            ("block_ends".into(), WARP * rows, 0),
            (format!("block_masses<{real}>"), 4 * rescaled_rows * blocks, 1),
            ("block_ends".into(), WARP * rescaled_rows, 1),
            (format!("fill_table<{real}>"), if has_table { rows * blocks } else { 0 }, 0),
            (format!("invert<{real}>"), rows * count, 0),
        ] {
            let task = Inversion { draws, blocks, ends, scales, table: table_address, is_rescaling, out };
            // SAFETY: the caller's room, and scratch space made for these rows.
            unsafe { self.launch(WITH_REPLACEMENT.kernel(&name), threads, &task) }?;
        }
        Ok(())
    }

    /// # Safety
    /// `out` is writable, in C order and not empty, and has a row for each of the weights', of at most their length.
    unsafe fn select_keys(&self, draws: Draws, out: Matrix) -> Result<()> {
        #[repr(C)]
        struct Keys(Draws, usize);
        #[repr(C)]
        struct Selected {
            best: u64,
            out: Line,
            first_row: usize,
            count: usize,
            refused: u64,
        }
        let (categories, count) = (draws.rows.first.len, out.first_row.len);
        let plan = Plan::new(self, out.rows, categories, count);
        let max_rows = (self.window_bytes() / plan.row_bytes()).clamp(1, out.rows);
        let selection = Selection::new(self, plan, max_rows)?;
        for rows in ranges(out.rows, max_rows) {
            let out = out.first_row.part(rows.start * count, rows.len() * count);
            let (kernel, first_row) = (WITHOUT_REPLACEMENT.kernel("select_runs<Keys>"), rows.start);
            // SAFETY: the selection has room for these rows, and `out` is their part of the caller's.
            unsafe {
                selection.take(kernel, Keys(draws, first_row), rows.len(), 0..categories)?;
                let best = selection.merge(rows.len())?;
                let task = Selected { best, out, first_row, count, refused: draws.refused };
                self.launch(WITHOUT_REPLACEMENT.kernel("unpack_draws"), out.len, &task)?;
            }
        }
        Ok(())
    }
}
