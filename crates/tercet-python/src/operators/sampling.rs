//! The sampling operators. The library's builders hold their options.

use tercet::{Logprobs, Multinomial, MultinomialCounts, Resample, Resampling, SampleLogits};

use crate::call::{Call, With};
use crate::errors::{Result, refusal};

pub const LOGPROBS: [(&str, Logprobs); 2] = [("filtered", Logprobs::Filtered), ("raw", Logprobs::Raw)];
const METHODS: [(&str, Resampling); 2] =
    [("systematic", Resampling::Systematic), ("stratified", Resampling::Stratified)];

#[inline]
pub fn multinomial_options<C: Call>(call: &C) -> Result<Multinomial> {
    Ok(Multinomial::new(call.count("num_samples")?)
        .step(call.counter("step")?)
        .with(call.optional("seed", C::counter)?, Multinomial::seed)
        .replacement(call.flag("replacement")?)
        .first_row(call.counter("first_row")?))
}

#[inline]
pub fn filter_options<C: Call>(call: &C) -> Result<SampleLogits<'_>> {
    Ok(SampleLogits::new()
        .temperature(call.reals("temperature")?)
        .with(call.optional("top_k", C::counts)?, SampleLogits::top_k)
        .with(call.optional("top_p", C::reals)?, SampleLogits::top_p)
        .with(call.optional("min_p", C::reals)?, SampleLogits::min_p))
}

#[inline]
pub fn logits_options<C: Call>(call: &C) -> Result<SampleLogits<'_>> {
    let has_samples = call.optional("has_samples", C::flag)? == Some(true);
    Ok(filter_options(call)?
        .with(has_samples.then(|| call.count("num_samples")).transpose()?, SampleLogits::num_samples)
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

/// The log-probabilities come first, as the result that a gradient would go through.
pub fn sample_logprobs<C: Call>(call: &C) -> Result<C::Results> {
    let (logits, options) = (call.array("logits")?, logits_options(call)?);
    let kind = call.choice("logprobs", &LOGPROBS)?;
    if call.is_single() {
        call.compute(|| {
            options.draw_with_logprobs::<f32>(logits, kind).map(|t| [t.logprobs.into(), t.indices.into()])
        })
    } else {
        call.compute(|| {
            options.draw_with_logprobs::<f64>(logits, kind).map(|t| [t.logprobs.into(), t.indices.into()])
        })
    }
}

pub fn filtered_softmax<C: Call>(call: &C) -> Result<C::Results> {
    let (logits, options) = (call.array("logits")?, filter_options(call)?);
    if call.is_single() {
        call.compute(|| Ok([options.filtered_softmax::<f32>(logits)?.into()]))
    } else {
        call.compute(|| Ok([options.filtered_softmax::<f64>(logits)?.into()]))
    }
}

/// The backward passes exist only to refuse, so that the forward ones take tensors that require a gradient.
pub fn no_gradient<R>() -> Result<R> {
    Err(refusal(
        "filtered_softmax",
        "and logprobs have no gradient; detach the logits, or take your framework's softmax",
    ))
}

pub fn multinomial_counts<C: Call>(call: &C) -> Result<C::Results> {
    let input = call.array("input")?;
    let options = MultinomialCounts::new(call.counters("num_samples")?)
        .with(call.optional("seed", C::counter)?, MultinomialCounts::seed)
        .step(call.counter("step")?)
        .first_row(call.counter("first_row")?);
    call.compute(|| Ok([options.draw(input)?.into()]))
}

pub fn resample<C: Call>(call: &C) -> Result<C::Results> {
    let input = call.array("input")?;
    let options = Resample::new(call.count("num_samples")?)
        .method(call.choice("method", &METHODS)?)
        .with(call.optional("seed", C::counter)?, Resample::seed)
        .step(call.counter("step")?)
        .first_row(call.counter("first_row")?);
    call.compute(|| Ok([options.draw(input)?.into()]))
}
