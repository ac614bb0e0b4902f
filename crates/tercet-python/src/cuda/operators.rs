//! Each operator on a GPU, with the arguments that it has on the CPU.

use tercet::cuda::{DeviceGradients, DeviceIntegral, DeviceOptions};
use tercet::{ElementType, Interpolation};

use super::queue::{Operand, Queue};
use crate::call::{Call, Name, With};
use crate::errors::{Result, refusal};
use crate::operators::{distance, integrate, sampling};
use crate::python::array::Object;
use crate::python::call::PyCall;
use crate::python::dlpack::DeviceArray;

pub fn run<'py>(operator: &str, call: &PyCall<'_, 'py>, queue: &Queue) -> Result<Object<'py>> {
    match operator {
        "multinomial" => {
            let (options, input) = (sampling::multinomial_options(call)?, queue.operand(call, "input")?);
            let index = if call.is_wide("input")? { ElementType::I64 } else { ElementType::I32 };
            let on_gpu = device_options(call);
            queue.run(call.py(), |gpu| Ok([gpu.multinomial(&options, input.view(), &on_gpu, index)?]))
        }
        "sample_logits" => {
            let (logits, options) = (queue.operand(call, "logits")?, sampling::logits_options(call)?);
            let on_gpu = device_options(call);
            queue.run(call.py(), |gpu| Ok([gpu.sample_logits(&options, logits.view(), &on_gpu)?]))
        }
        "integrate" | "integrate_backward" | "simpson" | "simpson_backward" => {
            integrals(operator, call, queue)
        }
        "paired" | "paired_backward" => no_kernel("paired"),
        "multinomial_counts" => no_kernel("multinomial_counts"),
        "resample" => no_kernel("resample"),
        "binned_trapezoid" => no_kernel("binned_trapezoid"),
        "grouped_trapezoid" => no_kernel("grouped_trapezoid"),
        "sample_logprobs" => {
            let (logits, options) = (queue.operand(call, "logits")?, sampling::logits_options(call)?);
            let (kind, result) = (call.choice("logprobs", &sampling::LOGPROBS)?, float_type(call, false));
            let on_gpu = device_options(call);
            queue.run(call.py(), |gpu| {
                let tokens =
                    gpu.sample_logits_with_logprobs(&options, logits.view(), &on_gpu, kind, result)?;
                Ok([tokens.logprobs, tokens.indices])
            })
        }
        "filtered_softmax" => {
            let (logits, options) = (queue.operand(call, "logits")?, sampling::filter_options(call)?);
            let (on_gpu, result) = (device_options(call), float_type(call, false));
            queue
                .run(call.py(), |gpu| Ok([gpu.filtered_softmax(&options, logits.view(), &on_gpu, result)?]))
        }
        "sample_logprobs_backward" | "filtered_softmax_backward" => sampling::no_gradient(),
        _ => distances(operator, call, queue),
    }
}

fn no_kernel<R>(name: Name) -> Result<R> {
    Err(refusal(name, "has no GPU kernel; move the data to the CPU"))
}

fn float_type(call: &PyCall, is_complex: bool) -> ElementType {
    match (call.is_single(), is_complex) {
        (true, false) => ElementType::F32,
        (false, false) => ElementType::F64,
        (true, true) => ElementType::ComplexF32,
        (false, true) => ElementType::ComplexF64,
    }
}

fn device_options<'a>(call: &'a PyCall) -> DeviceOptions<'a> {
    let (mut options, on_gpu) = (DeviceOptions::default(), |name| call.on_gpu(name).map(DeviceArray::view));
    options.temperature = on_gpu("temperature");
    options.top_k = on_gpu("top_k");
    options.top_p = on_gpu("top_p");
    options.min_p = on_gpu("min_p");
    options.seed = on_gpu("seed");
    options.step = on_gpu("step");
    options.first_row = on_gpu("first_row");
    options
}

fn distances<'py>(operator: &str, call: &PyCall<'_, 'py>, queue: &Queue) -> Result<Object<'py>> {
    let given = distance::Arguments::read(operator, call, |name| queue.operand(call, name))?;
    let (options, x, y) = (&given.options, given.x.view(), given.y.as_ref().map(Operand::view));
    let masks = given.masks.each_ref().map(|mask| mask.as_ref().map(Operand::view));
    let (py, result) = (call.py(), float_type(call, false));
    match operator {
        "cdist" | "pdist" => queue.run(py, |gpu| match y {
            Some(y) => Ok([gpu.cdist(options, x, y, result)?]),
            None => Ok([gpu.pdist(options, x, result)?]),
        }),
        "nearest" => queue.run(py, |gpu| {
            let found = gpu.masked_nearest(options, x, y, masks, given.k, result)?;
            Ok([found.distances, found.indices])
        }),
        "cdist_backward" | "pdist_backward" | "nearest_backward" => {
            let (kept, upstream) = (queue.operand(call, "kept")?, queue.operand(call, "upstream")?);
            let (kept, upstream, wanted) = (kept.view(), upstream.view(), call.count("wanted")?);
            let both = |gradients: DeviceGradients| vec![gradients.x, gradients.y];
            queue.run(py, |gpu| {
                let gradients = match (operator == "nearest_backward", y) {
                    (false, Some(y)) => both(gpu.cdist_backward(options, x, y, kept, upstream)?),
                    (false, None) => vec![gpu.pdist_backward(options, x, kept, upstream)?],
                    (true, Some(y)) => both(gpu.nearest_backward(options, x, y, kept, upstream, result)?),
                    (true, None) => vec![gpu.nearest_others_backward(options, x, kept, upstream, result)?],
                };
                Ok(distance::only(wanted, gradients))
            })
        }
        _ => Err(refusal("operator", format!("can't be {operator:?}"))),
    }
}

fn integrals<'py>(operator: &str, call: &PyCall<'_, 'py>, queue: &Queue) -> Result<Object<'py>> {
    let (rule, given) =
        (integrate::rule(call)?, integrate::Arguments::read(call, |name| queue.operand(call, name))?);
    if given.interpolation != Interpolation::Linear {
        return no_kernel("interpolation");
    } else if given.max_gap != f64::INFINITY {
        return no_kernel("max_gap");
    }
    let on_gpu = |name| call.on_gpu(name).map(DeviceArray::view);
    let integral = DeviceIntegral::of(given.y.view())
        .with(given.x.as_ref().map(Operand::view), DeviceIntegral::x)
        .with(given.mask.as_ref().map(Operand::view), DeviceIntegral::mask)
        .axis(given.axis)
        .missing(given.missing)
        .empty(given.empty)
        .with(given.dx.filter(|_| on_gpu("dx").is_none()), DeviceIntegral::dx)
        .with(on_gpu("dx"), DeviceIntegral::device_dx)
        .with(given.initial.filter(|_| on_gpu("initial").is_none()), DeviceIntegral::initial)
        .with(on_gpu("initial"), DeviceIntegral::device_initial)
        .step_unit(given.tick, given.unit);
    if !operator.ends_with("_backward") {
        let result = float_type(call, given.is_complex);
        return queue.run(call.py(), |gpu| Ok([gpu.integrate(rule, &integral, result)?]));
    }
    let (upstream, wanted, result) =
        (queue.operand(call, "upstream")?, call.count("wanted")?, float_type(call, false));
    queue.run(call.py(), |gpu| {
        let gradient = |variable| gpu.integrate_backward(rule, &integral, variable, upstream.view(), result);
        integrate::variables(wanted).map(gradient).collect::<tercet::Result<Vec<_>>>()
    })
}
