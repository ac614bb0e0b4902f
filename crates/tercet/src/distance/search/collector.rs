//! What a block of queries keeps of the distances that it is offered.

use super::radius::Radius;
use super::request::Request;
use super::top_k::TopK;

pub struct Collector {
    pub request: Request,
    pub kept: Kept,
}

pub enum Kept {
    TopK(TopK),
    Radius(Radius),
}

impl Collector {
    pub fn new(request: Request) -> Self {
        let kept = if request.count > 0 {
            Kept::TopK(TopK::new(request))
        } else {
            Kept::Radius(Radius::new(request))
        };
        Self { request, kept }
    }

    pub fn start(&mut self, queries: usize) {
        match &mut self.kept {
            Kept::TopK(best) => best.start(queries),
            Kept::Radius(close) => close.start(queries),
        }
    }

    /// Gives the query's new [`Self::worst`], if that has changed.
    #[inline(always)]
    pub fn offer(&mut self, slot: usize, index: usize, distance: f64) -> Option<f64> {
        match &mut self.kept {
            Kept::TopK(best) => best.offer(slot, index, distance),
            Kept::Radius(close) => {
                close.offer(slot, index, distance);
                None
            }
        }
    }

    #[inline]
    pub fn offer_all(&mut self, pairs: impl ExactSizeIterator<Item = (usize, usize, f64)>) {
        match &mut self.kept {
            Kept::TopK(best) => {
                pairs.for_each(|(slot, index, distance)| _ = best.offer(slot, index, distance))
            }
            Kept::Radius(close) => close.offer_all(pairs),
        }
    }

    /// The last of a query's best, once it has as many as it wants.
    #[inline]
    pub fn last(&mut self, slot: usize) -> Option<f64> {
        if let Kept::TopK(best) = &mut self.kept { best.last(slot) } else { None }
    }

    /// The query wants no worse distance. NaN if it may want any.
    #[inline]
    pub fn worst(&mut self, slot: usize) -> f64 {
        self.last(slot).unwrap_or(self.request.worst())
    }

    /// An empty one with the same thresholds, for another thread's share of the rows.
    pub fn fork(&self) -> Self {
        let kept = match &self.kept {
            Kept::TopK(best) => Kept::TopK(best.fork()),
            Kept::Radius(close) => Kept::Radius(close.fork()),
        };
        Self { kept, ..*self }
    }

    pub fn absorb(&mut self, fork: &Self) {
        match (&mut self.kept, &fork.kept) {
            (Kept::TopK(best), Kept::TopK(other)) => best.absorb(other),
            (Kept::Radius(close), Kept::Radius(other)) => close.absorb(other),
            _ => unreachable!("a fork is of the same kind"),
        }
    }
}
