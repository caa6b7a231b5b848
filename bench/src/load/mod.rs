//! The load generator: one thread, a fixed set of keep-alive connections, and requests that
//! were serialised beforehand.
//!
//! A closed loop sends a connection's next request as soon as its last is answered, and so finds
//! the top rate. Its latencies flatter a server that stalls, because it stops asking during the
//! stall. An open loop keeps a timetable and measures from the time that a request was due, so
//! every request that a stall delays is charged for it.

mod connection;
mod driver;
mod response;
#[cfg(test)]
mod tests;

use std::time::Duration;

use anyhow::{Context, Result, bail};
use hdrhistogram::Histogram;
use serde::Serialize;

use crate::http::Endpoint;
pub use driver::{CATCH_UP, drive};

/// Runs an unmeasured closed loop for `duration`, and then `plan`.
pub fn warm_up_and_drive(
    endpoint: &Endpoint,
    mut requests: Vec<Vec<u8>>,
    duration: Duration,
    plan: Plan,
) -> Result<Outcome> {
    warm_up(endpoint, &mut requests, duration, plan.connections)?;
    drive(endpoint, &requests, plan)
}

/// Runs an unmeasured closed loop, and leaves `requests` as they were.
pub fn warm_up(
    endpoint: &Endpoint,
    requests: &mut [Vec<u8>],
    duration: Duration,
    connections: usize,
) -> Result<()> {
    if !duration.is_zero() {
        // Backwards, so that a slow server is not measured on the very queries that warmed it.
        requests.reverse();
        let outcome = drive(endpoint, requests, Plan::new(Pace::Closed, duration, connections));
        requests.reverse();
        outcome?.all_answered().context("while warming up")?;
    }
    Ok(())
}

/// When requests are sent.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pace {
    /// As soon as a connection is free.
    Closed,
    /// Like `Closed`, but the load also ends once every request has been sent, so none is repeated.
    Once,
    /// At even intervals, this many a second.
    Open(f64),
}

/// One bounded load.
#[derive(Clone, Copy, Debug)]
pub struct Plan {
    pub pace: Pace,
    pub duration: Duration,
    pub connections: usize,
    /// How long after `duration` a reply is waited for before it counts as a failure.
    pub patience: Duration,
    /// Whether a 503 is counted as shed, and not as a failure.
    pub may_shed: bool,
}

impl Plan {
    /// A plan with the usual patience.
    pub fn new(pace: Pace, duration: Duration, connections: usize) -> Self {
        Self { pace, duration, connections, patience: Duration::from_secs(30), may_shed: false }
    }
}

/// What a load measured.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Outcome {
    /// Replies with a 2xx status.
    pub answered: u64,
    /// Those that came within the plan's duration, per second.
    pub per_second: f64,
    /// From the first request until the last reply.
    pub seconds: f64,
    pub mean_reply_bytes: u64,
    /// Replies of 503, if the plan allows them. They are not in `latency`.
    pub shed: u64,
    pub shed_latency: Option<Distribution>,
    /// Other statuses, broken connections, and replies that never came.
    pub failed: u64,
    pub first_failure: Option<String>,
    /// Requests of an open loop that were still waiting for a connection at the end. Each is in
    /// `latency` with its wait so far, which makes the percentiles lower bounds.
    pub unsent: u64,
    pub latency: Distribution,
    /// How late an open loop's requests left: the generator's own error, plus any wait for a
    /// free connection. It is part of `latency`.
    pub send_delay: Option<Distribution>,
}

impl Outcome {
    /// The number of requests, unless any failed.
    pub fn all_answered(&self) -> Result<u64> {
        match self.failure() {
            Some(failure) => bail!(failure),
            None => Ok(self.answered),
        }
    }

    /// Describes the failed requests, if there were any.
    pub fn failure(&self) -> Option<String> {
        let first = self.first_failure.as_ref()?;
        Some(format!(
            "{} of {} requests failed, the first with {first}",
            self.failed,
            self.failed + self.answered
        ))
    }
}

/// Percentiles of a duration, in milliseconds.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Distribution {
    pub samples: u64,
    pub mean_ms: f64,
    pub p50_ms: f64,
    pub p75_ms: f64,
    pub p90_ms: f64,
    pub p99_ms: f64,
    pub p999_ms: f64,
    pub p9999_ms: f64,
    pub max_ms: f64,
}

impl Distribution {
    fn of(nanoseconds: &Histogram<u64>) -> Self {
        let at = |quantile| nanoseconds.value_at_quantile(quantile) as f64 / 1e6;
        Self {
            samples: nanoseconds.len(),
            mean_ms: nanoseconds.mean() / 1e6,
            p50_ms: at(0.5),
            p75_ms: at(0.75),
            p90_ms: at(0.9),
            p99_ms: at(0.99),
            p999_ms: at(0.999),
            p9999_ms: at(0.9999),
            max_ms: at(1.0),
        }
    }
}
