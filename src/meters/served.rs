//! The requests of some span of time.

use std::collections::BTreeMap;
use std::ops::{AddAssign, RangeBounds};
use std::time::Duration;

use hdrhistogram::Histogram;

use super::Timing;

/// The kinds of request whose percentiles are kept apart.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "the names say it")]
pub enum Operation {
    Search,
    Read,
    Write,
    Delete,
    Import,
    Other,
}

impl Operation {
    /// Every name, in the order of the variants.
    pub const NAMES: [&str; 6] = ["search", "read", "write", "delete", "import", "other"];
}

/// What one core, or several, served in some span of time.
#[derive(Clone, Debug)]
pub struct Served {
    /// The time that it covers, summed over the cores.
    pub span: Duration,
    /// How much of that was spent working, and not polling for work or asleep.
    pub busy: Duration,
    /// The latencies of each [`Operation`], in microseconds and to 1%.
    pub operations: [Histogram<u64>; Operation::NAMES.len()],
    /// By place in the route table, up to the last route that was called.
    pub routes: Vec<Timing>,
    /// The error replies of each status.
    pub errors: BTreeMap<u16, u64>,
    /// Those of them that were refusals for overload.
    pub shed: u64,
}

impl Default for Served {
    fn default() -> Self {
        Self {
            span: Duration::ZERO,
            busy: Duration::ZERO,
            // They grow to fit, so those of a quiet second stay small.
            operations: std::array::from_fn(|_| Histogram::new(2).expect("two digits are allowed")),
            routes: Vec::new(),
            errors: BTreeMap::new(),
            shed: 0,
        }
    }
}

impl Served {
    pub(super) fn note_request(&mut self, route: usize, operation: Operation, latency: Duration) {
        self.operations[operation as usize].record(latency.as_micros() as u64).ok();
        self.route(route).note(latency);
    }

    fn route(&mut self, route: usize) -> &mut Timing {
        if route >= self.routes.len() {
            self.routes.resize_with(route + 1, Timing::default);
        }
        &mut self.routes[route]
    }

    /// One operation's latencies.
    pub fn of(&self, operation: Operation) -> &Histogram<u64> {
        &self.operations[operation as usize]
    }

    /// The latencies of all operations.
    pub fn all(&self) -> Histogram<u64> {
        self.operations.iter().cloned().sum()
    }

    /// The error replies with any of these statuses.
    pub fn errors_in(&self, statuses: impl RangeBounds<u16>) -> u64 {
        self.errors.range(statuses).map(|(_, count)| count).sum()
    }
}

impl AddAssign<&Self> for Served {
    fn add_assign(&mut self, other: &Self) {
        self.span += other.span;
        self.busy += other.busy;
        self.shed += other.shed;
        for (own, more) in self.operations.iter_mut().zip(&other.operations) {
            // It grows to fit, so this cannot fail.
            own.add(more).ok();
        }
        other.routes.iter().enumerate().for_each(|(route, timing)| *self.route(route) += timing);
        other.errors.iter().for_each(|(&status, count)| *self.errors.entry(status).or_default() += count);
    }
}

impl<'a> std::iter::Sum<&'a Self> for Served {
    fn sum<I: Iterator<Item = &'a Self>>(spans: I) -> Self {
        let mut sum = Self::default();
        spans.for_each(|served| sum += served);
        sum
    }
}
