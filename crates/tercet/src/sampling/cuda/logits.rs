//! A language model's next token.

use super::draws::{Draws, RANDOM, row_error};
use super::options::{DeviceOptions, FilterSettings, Settings};
use crate::runtime::cuda::array::{DeviceArray, DeviceView};
use crate::runtime::cuda::compiler::sources;
use crate::runtime::cuda::{Gpu, WARP, is_narrow_float, real_name};
use crate::sampling::logits::options::SampleLogits;
use crate::sampling::logits::token::TokenSampler;
use crate::sampling::{philox::Purpose, rows::split_rows};
use crate::{ElementType, Error, Result};

sources! {
    TOKENS = "sampling/cuda/tokens.cuh", RANDOM;
    TOP_K = "sampling/cuda/top_k.cuh", TOKENS;
    LOGITS = "sampling/cuda/logits.cu", TOP_K;
}

const MAX_THREADS: usize = 1024;
/// With more, the masses of one of a row's 1024 chunks could overflow.
const MAX_TOKENS: usize = 1 << 33;
const _: () = assert!(((MAX_TOKENS / 1024) as u64).checked_mul(1 << 40).is_some());

#[repr(C)]
struct Logits {
    draws: Draws,
    filters: FilterSettings,
    out: u64,
}

impl Gpu<'_> {
    /// See [`SampleLogits::draw`]. The tokens are `I64`. It waits for the GPU, to report bad values.
    pub fn sample_logits<'v>(
        &self,
        options: &SampleLogits,
        logits: impl Into<DeviceView<'v>>,
        on_device: &DeviceOptions,
    ) -> Result<DeviceArray> {
        let input = self.input("logits", logits)?;
        if options.num_samples.is_some() {
            return Err(Error::value("num_samples", "has no GPU kernel; move the data to the CPU"));
        }
        let (&tokens, rows) = split_rows(&input, "logits")?;
        let row_count = rows.iter().product();
        let seed = options.checked_seed(row_count)?;
        if tokens > MAX_TOKENS {
            let problem = format!("has {tokens} tokens, too many for a GPU; move the data to the CPU");
            return Err(Error::value("logits", problem));
        }
        let (alarm, mut settings) = (self.alarm("sample_logits")?, Settings::new(self));
        let stream = [
            settings.pack("seed", seed, &on_device.seed, rows)?,
            settings.pack("step", options.step, &on_device.step, rows)?,
            settings.pack("first_row", options.first_row.into(), &on_device.first_row, &[])?,
        ];
        let filters = settings.pack_filters(options, on_device, rows)?;
        let out = self.result(rows, ElementType::I64)?;
        let draws = Draws::new(&input, stream, Purpose::Logits, &alarm)?;
        let task = Logits { draws, filters, out: out.address() };
        let name = format!("pick_tokens<{}>", real_name(is_narrow_float(input.element)));
        let threads = tokens.div_ceil(32).clamp(1, MAX_THREADS).next_multiple_of(WARP);
        // SAFETY: `out` and each option have a value for each row.
        unsafe { self.launch_blocks(LOGITS.kernel(&name), row_count, threads, &task) }?;

        let Some(refused) = alarm.wait()? else { return Ok(out) };
        on_device.check_stream(self)?;
        on_device.check_filters(self, row_count)?;
        let greedy = SampleLogits::new().temperature(0.0).filters(0);
        Err(row_error(self, "logits", &input, refused, |_, row| {
            TokenSampler::<f64>::default().draw(row, greedy, |_| 0).map(drop)
        }))
    }
}
