//! When work is no longer wanted: its time is up, or whoever asked for it has left.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

/// Whether a client has left. Its connection's core says so, once, and any thread may ask.
#[derive(Clone, Debug, Default)]
pub struct Departure(Arc<AtomicBool>);

impl Departure {
    /// Ends every deadline that was made from this.
    pub fn announce(&self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

/// It goes with a read to every shard and side thread, which look at it between steps.
#[derive(Clone, Debug)]
pub struct Deadline {
    time: Option<Instant>,
    departure: Option<Departure>,
}

impl Deadline {
    /// For work that must finish, as all that a write depends on.
    pub const NONE: Self = Self { time: None, departure: None };

    /// One that passes only when the client leaves.
    pub fn on(departure: Departure) -> Self {
        Self { time: None, departure: Some(departure) }
    }

    /// The same client's, which also passes at `time`.
    pub fn at(&self, time: Instant) -> Self {
        Self { time: Some(time), departure: self.departure.clone() }
    }

    /// This one, put off if need be so that `span` is left.
    pub fn leaving(&self, span: Duration) -> Self {
        self.time.map_or_else(|| self.clone(), |time| self.at(time.max(Instant::now() + span)))
    }

    /// Whether the client has left. It reads no clock.
    #[inline]
    pub fn is_abandoned(&self) -> bool {
        self.departure.as_ref().is_some_and(|departure| departure.0.load(Ordering::Relaxed))
    }

    /// Whether the work should stop.
    #[inline]
    pub fn has_passed(&self) -> bool {
        self.is_abandoned() || self.time.is_some_and(|time| Instant::now() >= time)
    }
}
