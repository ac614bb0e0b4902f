//! The integration rules.

use ndarray::ArrayD;
use num_complex::{Complex32, Complex64};
use tercet::cuda::Rule;
use tercet::{Area, Error, Float, Integral, Missing, Variable, View};

use crate::call::{Call, Name, Output, With};
use crate::errors::Result;

const MISSING: [(&str, Missing); 3] =
    [("propagate", Missing::Propagate), ("drop", Missing::Drop), ("bridge", Missing::Bridge)];

const RULES: [(&str, Rule); 4] = [
    ("trapezoid", Rule::Trapezoid),
    ("cumulative_trapezoid", Rule::CumulativeTrapezoid),
    ("simpson", Rule::Simpson),
    ("cumulative_simpson", Rule::CumulativeSimpson),
];

/// With masks and dates already taken apart. An `Array` is on the CPU or on a GPU.
pub struct Arguments<Array> {
    pub rule: Rule,
    pub y: Array,
    pub x: Option<Array>,
    pub mask: Option<Array>,
    pub axis: isize,
    pub missing: Missing,
    pub dx: Option<Complex64>,
    pub initial: Option<Complex64>,
    pub tick: f64,
    pub unit: f64,
    pub is_complex: bool,
}

impl<Array> Arguments<Array> {
    #[inline]
    pub fn read<C: Call>(call: &C, array: impl Fn(Name) -> Result<Array>) -> Result<Self> {
        if call.has("x") && call.has("dx") {
            let problem = "and dx both give the spacing; pass only one".into();
            return Err(Error::Type { argument: "x", problem }.into());
        }
        let mut has_complex_number = false;
        let mut number = |call: &C, name| {
            let (number, is_complex) = call.number(name)?;
            has_complex_number |= is_complex;
            Ok(number)
        };
        Ok(Self {
            rule: call.choice("rule", &RULES)?,
            y: array("y")?,
            x: call.optional("x", |_, name| array(name))?,
            mask: call.optional("mask", |_, name| array(name))?,
            axis: call.axis("dim", "y")?,
            missing: call.choice("missing", &MISSING)?,
            dx: call.optional("dx", &mut number)?,
            initial: call.optional("initial", &mut number)?,
            tick: call.optional("tick", C::real)?.unwrap_or(1.0),
            unit: call.optional("unit", C::real)?.unwrap_or(1.0),
            is_complex: has_complex_number || call.is_complex("y") || call.is_complex("x"),
        })
    }
}

/// Those of `y`, `x` and `dx` whose bits are set in `wanted`.
pub fn variables(wanted: usize) -> impl Iterator<Item = Variable> {
    let all = [(Variable::Y, 0b001), (Variable::Spacing, 0b110)];
    all.into_iter().filter(move |(_, bits)| wanted & bits != 0).map(|(variable, _)| variable)
}

pub fn run<C: Call>(operator: &str, call: &C) -> Result<C::Results> {
    let given = Arguments::read(call, |name| call.array(name))?;
    let integral = Integral::of(given.y)
        .with(given.x, Integral::x)
        .with(given.mask, Integral::mask)
        .axis(given.axis)
        .missing(given.missing)
        .with(given.dx, Integral::dx)
        .with(given.initial, Integral::initial)
        .step_unit(given.tick, given.unit);
    let (rule, is_single) = (given.rule, call.is_single());
    if operator == "integrate_backward" {
        let (upstream, wanted) = (call.array("upstream")?, call.count("wanted")?);
        let backward = if is_single { backward::<f32> } else { backward::<f64> };
        let gradient = |variable| backward(rule, &integral, variable, upstream.clone());
        return call.compute(|| variables(wanted).map(gradient).collect::<tercet::Result<Vec<_>>>());
    }
    call.compute(|| {
        Ok([match (is_single, given.is_complex) {
            (true, false) => forward::<f32>(rule, &integral)?.into(),
            (false, false) => forward::<f64>(rule, &integral)?.into(),
            (true, true) => forward::<Complex32>(rule, &integral)?.into(),
            (false, true) => forward::<Complex64>(rule, &integral)?.into(),
        }])
    })
}

fn forward<A: Area>(rule: Rule, integral: &Integral) -> tercet::Result<ArrayD<A>> {
    match rule {
        Rule::Trapezoid => integral.trapezoid(),
        Rule::CumulativeTrapezoid => integral.cumulative_trapezoid(),
        Rule::Simpson => integral.simpson(),
        Rule::CumulativeSimpson => integral.cumulative_simpson(),
        _ => unreachable!("not in RULES"),
    }
}

fn backward<T: Float>(
    rule: Rule,
    integral: &Integral,
    variable: Variable,
    upstream: View,
) -> tercet::Result<Output>
where
    Output: From<ArrayD<T>>,
{
    let gradient: ArrayD<T> = match rule {
        Rule::Trapezoid => integral.trapezoid_backward(variable, upstream),
        Rule::CumulativeTrapezoid => integral.cumulative_trapezoid_backward(variable, upstream),
        Rule::Simpson => integral.simpson_backward(variable, upstream),
        Rule::CumulativeSimpson => integral.cumulative_simpson_backward(variable, upstream),
        _ => unreachable!("not in RULES"),
    }?;
    Ok(gradient.into())
}
