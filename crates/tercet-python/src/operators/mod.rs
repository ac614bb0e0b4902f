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
        "sample_logits" => sampling::sample_logits(call),
        "integrate" | "integrate_backward" => integrate::run(operator, call),
        _ => distance::run(operator, call),
    }
}
