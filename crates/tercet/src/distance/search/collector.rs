//! What a search is asked for, and what keeps its results.

use crate::ElementType;

/// What a block of queries keeps of the distances that it is offered.
pub trait Collector: Default + Send {
    fn start(&mut self, rows: usize, request: Request);
    /// Offers a pair. Gives the row's new worst distance worth keeping, if that has changed.
    fn offer(&mut self, row: usize, column: usize, distance: f64) -> Option<f64>;
    /// Takes in what another kept of other columns for the same rows.
    fn absorb(&mut self, other: &mut Self);
}

#[derive(Clone, Copy)]
pub struct Request {
    /// Zero for all within the radius.
    pub count: usize,
    /// NaN for no limit.
    pub radius: f64,
    pub largest: bool,
    /// Whether y is x, and each row's own index is left out.
    pub skips_own: bool,
    /// Distances are rounded to this type before they are compared.
    pub result: ElementType,
}
