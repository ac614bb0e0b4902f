//! The sampling operators. The library's builders hold their options.

use tercet::{Multinomial, SampleLogits};

use crate::call::{Call, With};
use crate::errors::Result;

#[inline]
pub fn multinomial_options<C: Call>(call: &C) -> Result<Multinomial> {
    Ok(Multinomial::new(call.count("num_samples")?)
        .step(call.counter("step")?)
        .with(call.optional("seed", C::counter)?, Multinomial::seed)
        .replacement(call.flag("replacement")?)
        .first_row(call.counter("first_row")?))
}

#[inline]
pub fn logits_options<C: Call>(call: &C) -> Result<SampleLogits<'_>> {
    Ok(SampleLogits::new()
        .temperature(call.reals("temperature")?)
        .with(call.optional("top_k", C::counts)?, SampleLogits::top_k)
        .with(call.optional("top_p", C::reals)?, SampleLogits::top_p)
        .with(call.optional("min_p", C::reals)?, SampleLogits::min_p)
        .with(call.optional("seed", C::counters)?, SampleLogits::seed)
        .step(call.counters("step")?)
        .first_row(call.counter("first_row")?))
}

pub fn multinomial<C: Call>(call: &C) -> Result<C::Results> {
    let (options, input) = (multinomial_options(call)?, call.array("input")?);
    if call.is_wide("input")? {
        call.compute(|| Ok([options.draw::<i64>(input)?.into()]))
    } else {
        call.compute(|| Ok([options.draw::<i32>(input)?.into()]))
    }
}

pub fn sample_logits<C: Call>(call: &C) -> Result<C::Results> {
    let (logits, options) = (call.array("logits")?, logits_options(call)?);
    call.compute(|| Ok([options.draw(logits)?.into()]))
}
