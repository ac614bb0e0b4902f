//! What a `WeightedSampler` keeps.

use pyo3::prelude::*;
use tercet::{Multinomial, WeightedSampler};

use super::array::{Input, Object, to_numpy};
use super::scalar::whole;
use super::watch::released;
use crate::call::With;

#[pyclass(frozen)]
pub struct Tables(WeightedSampler);

#[pymethods]
impl Tables {
    #[new]
    fn new(weights: &Object, convert: &Object) -> PyResult<Self> {
        let input = Input::new("weights", weights, convert)?;
        let view = input.view();
        released(weights.py(), || WeightedSampler::new(view)).map(Self)
    }

    fn sample<'py>(
        &self,
        num_samples: &Object<'py>,
        seed: Option<&Object>,
        step: &Object,
    ) -> PyResult<Object<'py>> {
        let options = Multinomial::new(whole("num_samples", num_samples)?)
            .step(whole("step", step)?)
            .with(seed.map(|seed| whole("seed", seed)).transpose()?, Multinomial::seed);
        to_numpy(num_samples.py(), released(step.py(), || options.draw_from::<i64>(&self.0))?)
    }
}
