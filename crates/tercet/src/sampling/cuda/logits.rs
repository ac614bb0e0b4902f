//! A language model's next token.

use super::options::{Fetched, Setting, Settings};
use super::{DeviceOptions, Draws, RANDOM, row_error};
use crate::runtime::cuda::array::{DeviceArray, DeviceView};
use crate::runtime::cuda::compiler::sources;
use crate::runtime::cuda::{Gpu, WARP, is_narrow_float, real_name};
use crate::sampling::SampleLogits;
use crate::sampling::philox::Purpose;
use crate::sampling::rows::Input;
use crate::sampling::token::{Filters, Picker};
use crate::{ElementType, Error, Result};

sources! {
    TOKENS = "sampling/cuda/tokens.cuh", RANDOM;
    TOP_K = "sampling/cuda/top_k.cuh", TOKENS;
    LOGITS = "sampling/cuda/logits.cu", TOP_K;
}

const MAX_THREADS: usize = 1024;
/// With more, the masses of one of a row's 1024 chunks could overflow.
const MAX_TOKENS: usize = 1 << 33;

#[repr(C)]
struct Logits {
    draws: Draws,
    filters: [Setting; 4],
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
        let input = Input::new(self.input("logits", logits)?, "logits")?;
        let (rows, tokens, seed) =
            (input.leading_shape(), input.categories, options.checked_seed(input.rows())?);
        if tokens > MAX_TOKENS {
            return Err(Error::value(
                "logits",
                format!("has {tokens} tokens, too many for a GPU; move the data to the CPU"),
            ));
        }
        let (alarm, mut settings) = (self.alarm("sample_logits")?, Settings::new(self));
        let stream = [
            settings.pack("seed", seed, &on_device.seed, rows)?,
            settings.pack("step", options.step, &on_device.step, rows)?,
            settings.pack("first_row", options.first_row.into(), &on_device.first_row, &[])?,
        ];
        let filters = [
            settings.pack("temperature", options.temperature, &on_device.temperature, rows)?,
            settings.pack("top_k", options.top_k, &on_device.top_k, rows)?,
            settings.pack("top_p", options.top_p, &on_device.top_p, rows)?,
            settings.pack("min_p", options.min_p, &on_device.min_p, rows)?,
        ];
        let out = self.result(input.leading_shape(), ElementType::I64)?;
        let task = Logits {
            draws: Draws::new(&input, stream, Purpose::Logits, &alarm)?,
            filters,
            out: out.address(),
        };
        let name = format!("pick_tokens<{}>", real_name(is_narrow_float(input.view.element)));
        let threads = tokens.div_ceil(32).clamp(1, MAX_THREADS).next_multiple_of(WARP);
        // SAFETY: `out` and each option have a value for each row.
        unsafe { self.launch_blocks(LOGITS.kernel(&name), input.rows(), threads, &task) }?;

        let Some(refused) = alarm.wait()? else { return Ok(out) };
        on_device.check_stream(self)?;
        self.check_filters(on_device, input.rows())?;
        let greedy = Filters { temperature: 0.0, top_k: 0, top_p: 1.0, min_p: 0.0 };
        Err(row_error(self, &input, refused, |_, row| {
            Picker::<f64>::default().pick(row, greedy, |_| 0).map(drop)
        }))
    }

    fn check_filters(&self, on_device: &DeviceOptions, rows: usize) -> Result<()> {
        let fetch = |option| Fetched::from(self, option);
        let (temperature, top_p, min_p) =
            (fetch(&on_device.temperature)?, fetch(&on_device.top_p)?, fetch(&on_device.min_p)?);
        let options = temperature
            .iter()
            .map(Fetched::per_row)
            .fold(SampleLogits::new().seed(0), SampleLogits::temperature);
        let options = top_p.iter().map(Fetched::per_row).fold(options, SampleLogits::top_p);
        min_p.iter().map(Fetched::per_row).fold(options, SampleLogits::min_p).checked_seed(rows).map(drop)
    }
}
