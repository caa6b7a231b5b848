//! Stamps: unique across cores, increasing on each, and close to real time.
//!
//! The high 54 bits count quarter microseconds since 2025, and the low 10 name the core. A core
//! cannot parse documents faster than the count runs, so one that is acknowledged is older than
//! any sent afterwards, to whichever core.

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant, SystemTime};

use crate::runtime::CoreId;
use crate::schema::Stamp;

const CORE_BITS: u32 = 10;
/// The most cores that stamps can tell apart.
pub const MAX_CORES: usize = 1 << CORE_BITS;
const TICK_NANOS: u64 = 250;
const EPOCH: Duration = Duration::from_secs(1_735_689_600);

/// The wall clock.
pub fn unix_time() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

/// The wall clock, in whole seconds.
pub fn unix_seconds() -> u64 {
    unix_time().as_secs()
}

fn ticks(duration: Duration) -> u64 {
    duration.as_nanos() as u64 / TICK_NANOS
}

/// The time that all cores share. It follows the monotonic clock, and is written only at start.
#[derive(Debug)]
pub(super) struct TimeBase {
    started: Instant,
    ticks_at_start: AtomicU64,
}

impl TimeBase {
    pub fn new() -> Self {
        let since_epoch = unix_time().saturating_sub(EPOCH);
        Self { started: Instant::now(), ticks_at_start: AtomicU64::new(ticks(since_epoch)) }
    }

    /// Makes every later stamp follow a stored one, even if the wall clock has gone back since.
    pub fn resume_after(&self, stamp: Stamp) {
        self.ticks_at_start.fetch_max((stamp.0 >> CORE_BITS) + 1, Ordering::SeqCst);
    }

    pub fn uptime(&self) -> Duration {
        self.started.elapsed()
    }
}

/// One core's source of stamps.
#[derive(Debug)]
pub(super) struct Clock {
    core: CoreId,
    last_tick: Cell<u64>,
}

impl Clock {
    pub fn new(core: CoreId) -> Self {
        Self { core, last_tick: Cell::new(0) }
    }

    pub fn next(&self, base: &TimeBase) -> Stamp {
        let now = base.ticks_at_start.load(Ordering::Relaxed) + ticks(base.uptime());
        self.last_tick.set(now.max(self.last_tick.get() + 1));
        Stamp(self.last_tick.get() << CORE_BITS | self.core.0 as u64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stamps_follow_stored_ones_from_the_future() {
        let (base, clock) = (TimeBase::new(), Clock::new(CoreId(3)));
        let stored = Stamp(clock.next(&base).0 + (ticks(Duration::from_secs(86_400)) << CORE_BITS) + 7);
        base.resume_after(stored);
        let stamps: Vec<_> = (0..1000).map(|_| clock.next(&base)).collect();
        assert!(stamps[0] > stored);
        assert!(stamps.is_sorted_by(|a, b| a < b));
    }
}
