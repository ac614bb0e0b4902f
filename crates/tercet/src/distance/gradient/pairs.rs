//! What a backward pass takes besides the rows.

use std::ops::Deref;

use crate::distance::operands::{Form, Shapes};
use crate::runtime::array::layout::Layout;
use crate::{ElementType, Error, Result};

/// The pairs that were measured, and the gradient of the loss with respect to each one's distance.
pub struct Pairs<V> {
    /// `None` for a search.
    pub form: Option<Form>,
    /// The distances, or a search's indices.
    pub found: V,
    pub upstream: V,
}

impl<V: Deref<Target = Layout>> Pairs<V> {
    pub fn check(&self, shapes: &Shapes, result: ElementType) -> Result<()> {
        let mut shape = shapes.result_shape(self.form.unwrap_or(Form::Full));
        if self.form.is_none() {
            shape.pop();
            shape.push(self.found.shape.last().copied().unwrap_or(1));
        }
        self.require(&shape, result)
    }

    pub fn require(&self, shape: &[usize], result: ElementType) -> Result<()> {
        let argument = if self.form.is_some() { "distances" } else { "indices" };
        if self.form.is_some() && self.found.element != result {
            let problem = format!("must be {result}, like the gradient, not {}", self.found.element);
            return Err(Error::wrong_type(argument, problem));
        }
        self.found.require_shape(argument, shape)?;
        self.found.require_real(argument)?;
        self.upstream.require_shape("upstream", shape)?;
        self.upstream.require_real("upstream")
    }
}
