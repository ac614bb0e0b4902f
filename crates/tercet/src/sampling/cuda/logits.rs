//! A language model's next tokens, their log-probabilities, and their distribution.

use super::draws::{Draws, RANDOM, row_error};
use super::options::{DeviceOptions, FilterSettings, Settings};
use crate::runtime::array::layout::Dims;
use crate::runtime::cuda::array::{DeviceArray, DeviceView};
use crate::runtime::cuda::compiler::sources;
use crate::runtime::cuda::packed::Line;
use crate::runtime::cuda::{Gpu, REALS, THREADS, WARP, is_narrow_float, real_name, require_type};
use crate::sampling::logits::options::{Logprobs, SampleLogits};
use crate::sampling::logits::token::TokenSampler;
use crate::sampling::{philox::Purpose, rows::split_rows};
use crate::{ElementType, Error, Result};

sources! {
    TOKENS = "sampling/cuda/tokens.cuh", RANDOM;
    CUT = "sampling/cuda/cut.cuh", TOKENS;
    LOGITS = "sampling/cuda/logits.cu", CUT;
}

const MAX_THREADS: usize = 1024;
const MAX_CHUNKS: usize = 1024;
/// With more, the masses of one of a row's chunks could overflow.
const MAX_TOKENS: usize = 1 << 33;
const _: () = assert!(((MAX_TOKENS / MAX_CHUNKS) as u64).checked_mul(1 << 40).is_some());
/// The tokens that a warp reads at once, and that a block of a split row reads at least.
const STRIDE: usize = 16 * WARP;
const MIN_SPLIT: usize = STRIDE * THREADS / WARP;
/// The sizes of `State` and `Findings` in `logits.cu`.
const STATE_BYTES: usize = 256;
const FINDINGS_BYTES: usize = 40 << 10;

#[repr(C)]
#[derive(Clone, Copy)]
struct Logits {
    draws: Draws,
    filters: FilterSettings,
    count: usize,
    logprobs: u64,
    needs_survivors: u64,
    splits: usize,
    /// The states and findings that the last launch left, and then those that this one leaves.
    before: [u64; 2],
    after: [u64; 2],
    survivor_sums: u64,
    indices: u64,
    floats: Line,
}

/// See [`Tokens`](crate::Tokens).
#[derive(Debug)]
#[non_exhaustive]
pub struct DeviceTokens {
    /// As `I64`.
    pub indices: DeviceArray,
    /// In the same shape.
    pub logprobs: DeviceArray,
}

#[derive(Clone, Copy, PartialEq)]
enum Wanted {
    Tokens,
    Logprobs(Logprobs, ElementType),
    Probabilities(ElementType),
}

/// These wait for the GPU, to report bad values. In a CUDA graph they can't: a bad row gets the token -1, and NaN.
impl Gpu<'_> {
    /// See [`SampleLogits::draw`]. The tokens are `I64`.
    pub fn sample_logits<'v>(
        &self,
        options: &SampleLogits,
        logits: impl Into<DeviceView<'v>>,
        on_device: &DeviceOptions,
    ) -> Result<DeviceArray> {
        Ok(self.of_logits(options, logits.into(), on_device, Wanted::Tokens)?.remove(0))
    }

    /// See [`SampleLogits::draw_with_logprobs`]. `result` is `F32` or `F64`.
    pub fn sample_logits_with_logprobs<'v>(
        &self,
        options: &SampleLogits,
        logits: impl Into<DeviceView<'v>>,
        on_device: &DeviceOptions,
        kind: Logprobs,
        result: ElementType,
    ) -> Result<DeviceTokens> {
        let results = self.of_logits(options, logits.into(), on_device, Wanted::Logprobs(kind, result))?;
        let [indices, logprobs] = results.try_into().expect("both were wanted");
        Ok(DeviceTokens { indices, logprobs })
    }

    /// See [`SampleLogits::filtered_softmax`]. `result` is `F32` or `F64`.
    pub fn filtered_softmax<'v>(
        &self,
        options: &SampleLogits,
        logits: impl Into<DeviceView<'v>>,
        on_device: &DeviceOptions,
        result: ElementType,
    ) -> Result<DeviceArray> {
        let options = SampleLogits { num_samples: Some(0), ..options.clone().seed(0).step(0) };
        Ok(self.of_logits(&options, logits.into(), on_device, Wanted::Probabilities(result))?.remove(0))
    }

    fn of_logits(
        &self,
        options: &SampleLogits,
        logits: DeviceView,
        on_device: &DeviceOptions,
        wanted: Wanted,
    ) -> Result<Vec<DeviceArray>> {
        let input = self.input("logits", logits)?;
        let (&tokens, rows) = split_rows(&input, "logits")?;
        let row_count = rows.iter().product();
        on_device.refuse_frozen_seed(self, options.seed.is_some())?;
        let seed = options.checked_seed(row_count)?;
        if tokens > MAX_TOKENS {
            let problem = format!("has {tokens} tokens, too many for a GPU; move the data to the CPU");
            return Err(Error::value("logits", problem));
        }
        let (alarm, mut settings) = (self.alarm()?, Settings::new(self));
        let stream = [
            settings.pack("seed", seed, &on_device.seed, rows)?,
            settings.pack("step", options.step, &on_device.step, rows)?,
            settings.pack("first_row", options.first_row.into(), &on_device.first_row, &[])?,
        ];
        let filters = settings.pack_filters(options, on_device, rows)?;
        let shape: Dims<usize> = rows.iter().copied().chain(options.num_samples).collect();
        let floats =
            |shape, element| require_type(element, &REALS).and_then(|()| self.result(shape, element));
        let results = match wanted {
            Wanted::Tokens => vec![self.result(&shape, ElementType::I64)?],
            Wanted::Logprobs(_, element) => {
                vec![self.result(&shape, ElementType::I64)?, floats(&shape, element)?]
            }
            Wanted::Probabilities(element) => vec![floats(&input.shape, element)?],
        };
        let count = options.num_samples.unwrap_or(1);
        let (logprobs, is_filtered) = match wanted {
            Wanted::Tokens => (0, false),
            Wanted::Logprobs(Logprobs::Filtered, _) => (1, true),
            Wanted::Logprobs(Logprobs::Raw, _) => (2, false),
            Wanted::Probabilities(_) => (0, true),
        };
        let task = Logits {
            draws: Draws::new(&input, stream, Purpose::Logits, &alarm)?,
            filters,
            count,
            logprobs,
            needs_survivors: (count > 1 || is_filtered).into(),
            splits: 1,
            before: [0; 2],
            after: [0; 2],
            survivor_sums: 0,
            indices: results[0].address(),
            floats: Line::flat(&results[results.len() - 1]),
        };
        // SAFETY: the results are those that are wanted, and each option has a value for each row.
        unsafe { self.launch_stages(task, wanted, is_narrow_float(input.element)) }?;

        let Some(refused) = alarm.wait()? else { return Ok(results) };
        on_device.check_stream(self)?;
        on_device.check_filters(self, rows)?;
        let greedy = SampleLogits::new().temperature(0.0).filters(0);
        Err(row_error(self, "logits", &input, refused, |_, row| {
            TokenSampler::<f64>::default().draw(row, greedy, |_| 0).map(drop)
        }))
    }

    /// # Safety
    /// The task's options and results have a value for each row, and are those that are `wanted`.
    unsafe fn launch_stages(&self, mut task: Logits, wanted: Wanted, is_single: bool) -> Result<()> {
        let (rows, tokens) = (task.draws.rows.count, task.draws.rows.first.len);
        let splits =
            (self.multiprocessors().max(8) / rows.max(1)).min(tokens / MIN_SPLIT).min(MAX_CHUNKS / 2);
        let split_passes = if splits >= 4 { task.usual_passes(is_single) } else { 0 };
        let needs_states = wanted != Wanted::Tokens || task.count > 1;
        let room = |bytes: usize| (bytes > 0).then(|| self.scratch(&[bytes], ElementType::U8)).transpose();
        let states = room(((split_passes + usize::from(needs_states)) * rows).saturating_mul(STATE_BYTES))?;
        let findings =
            room(split_passes * rows * FINDINGS_BYTES)?.map(|array| self.zeroed(array)).transpose()?;
        let sums = room(if task.count > 1 {
            rows.saturating_mul(8 * tokens.div_ceil(STRIDE).min(MAX_CHUNKS))
        } else {
            0
        })?;
        let at = |array: &Option<DeviceArray>, offset: usize| {
            array.as_ref().map_or(0, |own| own.address() + offset as u64)
        };
        task.survivor_sums = at(&sums, 0);

        let launch = |name: &str, blocks, threads, task: &Logits| {
            let name = format!("{name}<{}>", real_name(is_single));
            // SAFETY: the caller's arrays, and scratch space made for these launches.
            unsafe { self.launch_blocks(LOGITS.kernel(&name), blocks, threads, task) }
        };
        for pass in 0..split_passes {
            task.after =
                [at(&states, pass * rows * STATE_BYTES), at(&findings, pass * rows * FINDINGS_BYTES)];
            launch("pick_tokens", rows * splits, THREADS, &Logits { splits, ..task })?;
            task.before = task.after;
        }
        // One block takes each row through the stages that are left.
        task.after = [if needs_states { at(&states, split_passes * rows * STATE_BYTES) } else { 0 }, 0];
        launch("pick_tokens", rows, tokens.div_ceil(32).clamp(1, MAX_THREADS).next_multiple_of(WARP), &task)?;
        match wanted {
            Wanted::Probabilities(_) => {
                launch("token_probabilities", task.floats.len.div_ceil(THREADS), THREADS, &task)
            }
            _ if needs_states => {
                launch("further_tokens", (rows * task.count).div_ceil(THREADS / WARP), THREADS, &task)
            }
            _ => Ok(()),
        }
    }
}

impl Logits {
    /// How many passes most rows take. Options on the device may have any value.
    fn usual_passes(&self, is_single: bool) -> usize {
        let [temperature, top_k, top_p, min_p] = self.filters;
        let (logit_digits, index_digits) = (if is_single { 3 } else { 6 }, 2);
        let (has_top_p, needs_survivors) = (top_p.may_differ_from(1.0), self.needs_survivors != 0);
        let stages = [
            (2, true),
            (logit_digits, top_k.may_differ_from(0usize)),
            (index_digits, top_k.may_differ_from(0usize) || !temperature.must_differ_from(0.0)),
            (2, self.count > 0 && (has_top_p || min_p.may_differ_from(0.0))),
            (logit_digits + index_digits, needs_survivors && has_top_p),
            (1, needs_survivors),
            (1, self.logprobs == 2),
        ];
        stages.into_iter().filter(|&(_, is_taken)| is_taken).map(|(passes, _)| passes).sum()
    }
}
