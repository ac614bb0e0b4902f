//! Each operator, once for every caller: it reads its arguments by name, and runs on the CPU.

pub mod distance;
pub mod integrate;
pub mod sampling;

use crate::call::Call;
use crate::errors::Result;

/// The names are those of the Python package's table.
pub fn run<C: Call>(operator: &str, call: &C) -> Result<C::Results> {
    match operator {
        "multinomial" => sampling::multinomial(call),
        "multinomial_counts" => sampling::multinomial_counts(call),
        "resample" => sampling::resample(call),
        "sample_logits" => sampling::sample_logits(call),
        "sample_logprobs" => sampling::sample_logprobs(call),
        "filtered_softmax" => sampling::filtered_softmax(call),
        "sample_logprobs_backward" | "filtered_softmax_backward" => sampling::no_gradient(),
        "integrate" | "integrate_backward" | "simpson" | "simpson_backward" => integrate::run(operator, call),
        "binned_trapezoid" => integrate::binned_trapezoid(call, false),
        "binned_trapezoid_backward" => integrate::binned_trapezoid(call, true),
        "grouped_trapezoid" => integrate::grouped_trapezoid(call, false),
        "grouped_trapezoid_backward" => integrate::grouped_trapezoid(call, true),
        "group_labels" => integrate::group_labels(call),
        _ => distance::run(operator, call),
    }
}
