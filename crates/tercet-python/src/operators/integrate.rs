//! The integration rules.

use num_complex::{Complex32, Complex64};
use tercet::cuda::Rule;
use tercet::{Error, Groups, Integral, Interpolation, Missing, Variable};

use crate::call::{Call, Name, Output, With};
use crate::errors::Result;

const MISSING: [(&str, Missing); 3] =
    [("propagate", Missing::Propagate), ("drop", Missing::Drop), ("bridge", Missing::Bridge)];

const CURVES: [(&str, Interpolation); 4] = [
    ("linear", Interpolation::Linear),
    ("previous", Interpolation::Previous),
    ("next", Interpolation::Next),
    ("log-down", Interpolation::LogDown),
];

const RULES: [(&str, Rule); 4] = [
    ("trapezoid", Rule::Trapezoid),
    ("cumulative_trapezoid", Rule::CumulativeTrapezoid),
    ("simpson", Rule::Simpson),
    ("cumulative_simpson", Rule::CumulativeSimpson),
];

/// With masks and dates already taken apart. An `Array` is on the CPU or on a GPU.
pub struct Arguments<Array> {
    pub y: Array,
    pub x: Option<Array>,
    pub mask: Option<Array>,
    pub axis: isize,
    pub missing: Missing,
    pub interpolation: Interpolation,
    pub max_gap: f64,
    pub empty: f64,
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
            y: array("y")?,
            x: call.optional("x", |_, name| array(name))?,
            mask: call.optional("mask", |_, name| array(name))?,
            axis: call.axis("dim", "y")?,
            missing: call.choice("missing", &MISSING)?,
            interpolation: call
                .optional("interpolation", |call, name| call.choice(name, &CURVES))?
                .unwrap_or_default(),
            max_gap: call.optional("max_gap", C::real)?.unwrap_or(f64::INFINITY),
            empty: call.optional("empty", C::real)?.unwrap_or(0.0),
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

#[inline]
pub fn rule<C: Call>(call: &C) -> Result<Rule> {
    call.choice("rule", &RULES)
}

/// The integral, and whether it is complex.
#[inline(always)]
fn integral<C: Call>(call: &C) -> Result<(Integral<'_>, bool)> {
    let given = Arguments::read(call, |name| call.array(name))?;
    let integral = Integral::of(given.y)
        .with(given.x, Integral::x)
        .with(given.mask, Integral::mask)
        .axis(given.axis)
        .missing(given.missing)
        .interpolation(given.interpolation)
        .max_gap(given.max_gap)
        .empty(given.empty)
        .with(given.dx, Integral::dx)
        .with(given.initial, Integral::initial)
        .step_unit(given.tick, given.unit);
    Ok((integral, given.is_complex))
}

/// Calls a method that is generic over the result's type.
macro_rules! areas {
    ($is_single:expr, $is_complex:expr, $integral:ident.$method:ident$arguments:tt) => {
        match ($is_single, $is_complex) {
            (true, false) => Output::from($integral.$method::<f32>$arguments?),
            (false, false) => $integral.$method::<f64>$arguments?.into(),
            (true, true) => $integral.$method::<Complex32>$arguments?.into(),
            (false, true) => $integral.$method::<Complex64>$arguments?.into(),
        }
    };
}

macro_rules! gradient {
    ($is_single:expr, $integral:ident.$method:ident$arguments:tt) => {
        if $is_single { Output::from($integral.$method::<f32>$arguments?) } else { $integral.$method::<f64>$arguments?.into() }
    };
}

pub fn run<C: Call>(operator: &str, call: &C) -> Result<C::Results> {
    let (rule, (integral, is_complex)) = (rule(call)?, integral(call)?);
    let is_single = call.is_single();
    if operator.ends_with("_backward") {
        let (upstream, wanted) = (call.array("upstream")?, call.count("wanted")?);
        let gradient = |variable| {
            let upstream = upstream.clone();
            Ok(match rule {
                Rule::Trapezoid => gradient!(is_single, integral.trapezoid_backward(variable, upstream)),
                Rule::CumulativeTrapezoid => {
                    gradient!(is_single, integral.cumulative_trapezoid_backward(variable, upstream))
                }
                Rule::Simpson => gradient!(is_single, integral.simpson_backward(variable, upstream)),
                Rule::CumulativeSimpson => {
                    gradient!(is_single, integral.cumulative_simpson_backward(variable, upstream))
                }
                _ => unreachable!("not in RULES"),
            })
        };
        return call.compute(|| variables(wanted).map(gradient).collect::<tercet::Result<Vec<_>>>());
    }
    call.compute(|| {
        Ok([match rule {
            Rule::Trapezoid => areas!(is_single, is_complex, integral.trapezoid()),
            Rule::CumulativeTrapezoid => areas!(is_single, is_complex, integral.cumulative_trapezoid()),
            Rule::Simpson => areas!(is_single, is_complex, integral.simpson()),
            Rule::CumulativeSimpson => areas!(is_single, is_complex, integral.cumulative_simpson()),
            _ => unreachable!("not in RULES"),
        }])
    })
}

pub fn binned_trapezoid<C: Call>(call: &C, is_backward: bool) -> Result<C::Results> {
    let ((integral, is_complex), edges) = (integral(call)?, call.array("edges")?);
    let is_single = call.is_single();
    if !is_backward {
        return call.compute(|| Ok([areas!(is_single, is_complex, integral.binned_trapezoid(edges))]));
    }
    let upstream = call.array("upstream")?;
    call.compute(|| Ok([gradient!(is_single, integral.binned_trapezoid_backward(edges, upstream))]))
}

/// A caller that doesn't know the `count` of the labels gets them too.
pub fn grouped_trapezoid<C: Call>(call: &C, is_backward: bool) -> Result<C::Results> {
    let ((integral, is_complex), groups) = (integral(call)?, call.array("groups")?);
    let (is_single, gives_labels) = (call.is_single(), !call.has("count"));
    let upstream = is_backward.then(|| call.array("upstream")).transpose()?;
    call.compute(|| {
        let groups = Groups::new(groups)?;
        let first = match upstream {
            None => areas!(is_single, is_complex, integral.grouped_trapezoid(&groups)),
            Some(upstream) => gradient!(is_single, integral.grouped_trapezoid_backward(&groups, upstream)),
        };
        Ok(Vec::from_iter([first].into_iter().chain(gives_labels.then(|| labels(groups)))))
    })
}

fn labels(groups: Groups) -> Output {
    ndarray::Array1::from(groups.into_labels()).into_dyn().into()
}

pub fn group_labels<C: Call>(call: &C) -> Result<C::Results> {
    let groups = call.array("groups")?;
    call.compute(|| Ok([labels(Groups::new(groups)?)]))
}
