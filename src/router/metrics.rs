//! Each core's own counters and latency histograms. They are merged only when someone asks.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use foldhash::HashMap;
use hdrhistogram::Histogram;

use super::Router;
use super::error::RouterError;
use super::messages::{Reply, Request, expect_reply};
use crate::runtime::CoreId;
use crate::shard::PartStats;
use crate::simd::SimdLevel;

const MAX_LATENCY_MICROS: u64 = 3_600_000_000;

/// The kinds of request whose latencies are kept apart.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "the names say it")]
pub enum Operation {
    Search,
    Read,
    Write,
    Import,
    Other,
}

impl Operation {
    /// Every name, in the order of the variants.
    pub const NAMES: [&str; 5] = ["search", "read", "write", "import", "other"];
}

/// A histogram of microseconds for each [`Operation`].
type Latencies = [Histogram<u64>; Operation::NAMES.len()];

/// What one core has served since it started.
#[derive(Debug)]
pub struct Metrics {
    latencies: RefCell<Latencies>,
    client_errors: Cell<u64>,
    server_errors: Cell<u64>,
    /// The connections that are open now.
    pub connections: Cell<usize>,
}

impl Default for Metrics {
    fn default() -> Self {
        let histogram = |_| Histogram::new_with_max(MAX_LATENCY_MICROS, 2).expect("the bounds are valid");
        let latencies = RefCell::new(std::array::from_fn(histogram));
        Self {
            latencies,
            client_errors: Cell::new(0),
            server_errors: Cell::new(0),
            connections: Cell::new(0),
        }
    }
}

impl Metrics {
    /// Notes a finished request.
    pub fn record(&self, operation: Operation, latency: Duration) {
        self.latencies.borrow_mut()[operation as usize].saturating_record(latency.as_micros() as u64);
    }

    /// Notes a request that failed.
    pub fn record_error(&self, is_clients_fault: bool) {
        let errors = if is_clients_fault { &self.client_errors } else { &self.server_errors };
        errors.set(errors.get() + 1);
    }
}

/// A copy of one core's figures.
#[derive(Debug)]
#[allow(missing_docs, reason = "the names are those of `/stats`")]
pub struct CoreStats {
    pub core: CoreId,
    /// The CPU that it is pinned to.
    pub cpu: Option<usize>,
    pub shards: Vec<u16>,
    pub connections: usize,
    pub client_errors: u64,
    pub server_errors: u64,
    pub latencies: Latencies,
    /// Each part that it holds, with its collection's name.
    pub parts: Vec<(String, PartStats)>,
}

impl Router {
    /// Every core's figures.
    pub async fn stats(&self) -> Result<Vec<CoreStats>, RouterError> {
        let replies = self.broadcast(|| Request::Stats).await?;
        replies.into_iter().map(|reply| Ok(expect_reply!(reply, Reply::Stats(stats) => *stats))).collect()
    }

    /// How long the server has been running.
    pub fn uptime(&self) -> Duration {
        self.node.time.uptime()
    }

    /// The instruction set that kernels use.
    pub fn simd(&self) -> SimdLevel {
        self.node.shard_options.index.simd
    }

    pub(super) fn own_stats(&self) -> CoreStats {
        let names: HashMap<_, _> = self
            .collections()
            .iter()
            .map(|collection| (collection.id, collection.schema.name().to_owned()))
            .collect();
        let parts = self.shards.iter().flat_map(|(_, shard)| shard.parts());
        CoreStats {
            core: self.mesh.core(),
            cpu: self.cpu,
            shards: self.shards.iter().map(|(id, _)| id.0).collect(),
            connections: self.metrics.connections.get(),
            client_errors: self.metrics.client_errors.get(),
            server_errors: self.metrics.server_errors.get(),
            latencies: self.metrics.latencies.borrow().clone(),
            parts: parts
                .filter_map(|part| Some((names.get(&part.collection())?.clone(), part.stats())))
                .collect(),
        }
    }
}
