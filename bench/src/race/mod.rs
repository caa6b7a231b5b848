//! Measures servers over HTTP, each alone on the machine, in two rounds.
//!
//! 1. Import, settle, sample the counts, find each class's top rate, take memory and disk.
//! 2. Restart, warm up again, and measure each class's latency in an open loop. Then load and
//!    measure the feature classes, whose collections must not count in memory, disk or restart.
//!    Last come the figures that add documents.
//!
//! Latencies compare only at equal load, and that load follows from every peer's top rate. So
//! the first round ends for all servers before the second starts for any.

mod server;
mod wide;
mod writes;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde::Serialize;

use crate::corpus::Corpus;
use crate::engine::{self, Answer, Engine, Kind};
use crate::host::{self, Scratch};
use crate::http::{Client, Request};
use crate::load::{self, Outcome, Pace, Plan};
use crate::query::{Class, Query, Workload};
pub use server::{COLLECTION, Server};
pub use wide::{Figures, Scenario, Wide};
pub use writes::{CLASS_DURING_IMPORT, DuringImport, WRITE_CLIENTS};

/// The shares of a server's own top rate at which its latency curves are measured.
const CURVE_SHARES: [f64; 5] = [0.125, 0.25, 0.5, 0.75, 1.0];
/// A point of a curve lasts this share of the time of other figures, as there are over a hundred.
const CURVE_POINT_DURATION: f64 = 0.3;

/// How hard and how long each server is driven.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Settings {
    pub seconds: f64,
    /// Overrides each engine's own warm-up.
    pub warm_up_seconds: Option<f64>,
    pub connections: usize,
    pub import_clients: usize,
    /// Queries of each class whose counts are compared.
    pub count_sample: usize,
    pub open_loop: bool,
    /// Whether to measure single writes, and searches during an import.
    pub writes: bool,
    /// Whether to measure latency at several rates.
    pub curves: bool,
}

/// What one server measured. A failure leaves the later figures out.
#[derive(Debug, Serialize)]
pub struct ServerResult {
    pub engine: Kind,
    pub version: Option<String>,
    pub warm_up_seconds: f64,
    pub import_per_second: Option<f64>,
    pub settle_seconds: Option<f64>,
    pub memory_bytes: Option<u64>,
    pub disk_bytes: Option<u64>,
    pub restart_seconds: Option<f64>,
    /// Only the classes that the engine can express.
    pub classes: BTreeMap<Class, ClassResult>,
    pub writes_per_second: Option<f64>,
    pub during_import: Option<DuringImport>,
    pub error: Option<String>,
}

/// One server's figures for one class.
#[derive(Debug, Default, Serialize)]
pub struct ClassResult {
    /// `found` for each query of the sample.
    pub counts: Vec<u64>,
    pub closed_loop: Option<Outcome>,
    pub open_loop_rate: Option<f64>,
    pub open_loop: Option<Outcome>,
    /// By rising rate.
    pub curve: Vec<CurvePoint>,
}

/// An open loop at a share of the server's own top rate.
#[derive(Debug, Serialize)]
pub struct CurvePoint {
    pub rate: f64,
    pub outcome: Outcome,
}

impl ServerResult {
    /// A result with nothing measured yet.
    pub fn new(engine: Kind) -> Self {
        Self {
            engine,
            version: None,
            warm_up_seconds: 0.0,
            import_per_second: None,
            settle_seconds: None,
            memory_bytes: None,
            disk_bytes: None,
            restart_seconds: None,
            classes: BTreeMap::new(),
            writes_per_second: None,
            during_import: None,
            error: None,
        }
    }
}

/// Everything that the servers have in common.
pub struct Race<'a> {
    pub corpus: &'a Corpus,
    pub workloads: &'a [Workload],
    pub settings: &'a Settings,
    pub scratch: &'a Scratch,
}

impl Race<'_> {
    /// Measures each engine's program. One that fails drops out, with the reason in its result.
    pub fn run(&self, entrants: &[(Kind, PathBuf)]) -> Vec<ServerResult> {
        let mut results: Vec<_> = entrants.iter().map(|(kind, _)| ServerResult::new(*kind)).collect();
        for ((_, program), result) in entrants.iter().zip(&mut results) {
            attempt(result, |result| self.first_round(program, result));
        }
        let (rates, import_rate) = (open_loop_rates(&results), writes::import_rate(&results));
        for ((_, program), result) in entrants.iter().zip(&mut results) {
            attempt(result, |result| self.second_round(program, &rates, import_rate, result));
        }
        results
    }

    fn first_round(&self, program: &Path, result: &mut ServerResult) -> Result<()> {
        let kind = result.engine;
        let server = Server::new(kind, program, self.scratch)?;
        let engine = &*server.engine;
        result.warm_up_seconds = self.settings.warm_up_seconds.unwrap_or(engine.warm_up().as_secs_f64());
        eprintln!("{kind}: starting and importing");
        server.start(|client| engine.health(client))?.serve(|running| {
            let client = &running.client;
            result.version = Some(engine.version(client)?);
            let import = engine::import(engine, client, self.corpus, self.settings.import_clients)?;
            let per_second = self.corpus.documents.len() as f64 / import.as_secs_f64();
            result.import_per_second = Some(per_second);
            let start = Instant::now();
            engine.settle(client, Some(&server.home))?;
            result.settle_seconds = Some(start.elapsed().as_secs_f64());
            eprintln!("{kind}: {per_second:.0} documents a second; settled in {:.1?}", start.elapsed());

            for workload in self.workloads.iter().filter(|workload| !workload.class.is_feature()) {
                let Some(requests) = requests(engine, workload) else { continue };
                self.top_rate(engine, client, workload, &requests, result.warm_up_seconds, result)?;
            }
            result.memory_bytes = running.process.memory_bytes();
            Ok(())
        })?;
        result.disk_bytes = Some(host::disk_bytes(&server.data));
        Ok(())
    }

    fn second_round(
        &self,
        program: &Path,
        rates: &BTreeMap<Class, f64>,
        import_rate: Option<f64>,
        result: &mut ServerResult,
    ) -> Result<()> {
        let kind = result.engine;
        let server = Server::new(kind, program, self.scratch)?;
        let engine = &*server.engine;
        let holds_all = |client: &Client| {
            engine::ensure_holds(engine, client, self.corpus.documents.len() as u64)
                .context("after the restart")
        };
        let probe = self.restart_probe(&server, result);
        let answers_rightly = |client: &Client| {
            let Some((probe, expected)) = &probe else { return holds_all(client) };
            let found = ask(engine, client, probe)?.found;
            ensure!(
                found == *expected,
                "a search finds {found} documents, and found {expected} before the restart"
            );
            Ok(())
        };
        server.start(answers_rightly)?.serve(|running| {
            result.restart_seconds = probe.is_some().then_some(running.start_time.as_secs_f64());
            eprintln!("{kind}: restarted in {:.2?}", running.start_time);
            holds_all(&running.client)?;

            for workload in self.workloads.iter().filter(|_| self.settings.open_loop) {
                let class = workload.class;
                let (Some(requests), Some(&rate)) = (requests(engine, workload), rates.get(&class)) else {
                    continue;
                };
                let outcome =
                    self.measure(&running.client, &requests, result.warm_up_seconds, Pace::Open(rate));
                let figures = result.classes.entry(class).or_default();
                figures.open_loop_rate = Some(rate);
                let outcome = figures.open_loop.insert(outcome.with_context(|| class.to_string())?);
                eprintln!("{kind}: {class}: p99 {:.2} ms at {rate:.0} a second", outcome.latency.p99_ms);
                if let Some(top) = figures.closed_loop.as_ref().filter(|_| self.settings.curves) {
                    figures.curve = self
                        .curve(&running.client, &requests, top.per_second)
                        .with_context(|| class.to_string())?;
                }
            }
            self.features(&running.client, result)?;
            let Some(import_rate) = import_rate.filter(|_| self.settings.writes) else { return Ok(()) };
            self.single_writes(&running.client, result).context("single writes")?;
            self.search_during_import(engine, &running.client, import_rate, result)
                .context("searches during an import")
        })
    }

    /// Latency at rates up to `top_rate`, on a server that is warm.
    fn curve(&self, client: &Client, requests: &[Request], top_rate: f64) -> Result<Vec<CurvePoint>> {
        let wire = client.endpoint.serialize(requests);
        let duration = Duration::from_secs_f64(self.settings.seconds * CURVE_POINT_DURATION);
        let point = |share: &f64| {
            let rate = (top_rate * share).max(1.0);
            let plan = Plan::new(Pace::Open(rate), duration, self.settings.connections);
            Ok(CurvePoint { rate, outcome: load::drive(&client.endpoint, &wire, plan)? })
        };
        CURVE_SHARES.iter().map(point).collect()
    }

    /// Finds the top rate of each feature class, first loading the collection that it needs.
    fn features(&self, client: &Client, result: &mut ServerResult) -> Result<()> {
        for workload in self.workloads.iter().filter(|workload| workload.class.is_feature()) {
            let engine = &*result.engine.engine(&workload.collection(COLLECTION));
            let Some(requests) = requests(engine, workload) else { continue };
            if let Some(derived) = &workload.derived {
                engine::import(engine, client, derived, self.settings.import_clients)
                    .and_then(|_| engine.settle(client, None))
                    .with_context(|| format!("cannot load the collection for {}", workload.class))?;
            }
            self.top_rate(engine, client, workload, &requests, self.warm_up_seconds(engine, result), result)?;
        }
        Ok(())
    }

    /// The warm-up for a new kind of load in the second round, given what that has measured so far.
    fn warm_up_seconds(&self, engine: &dyn Engine, result: &ServerResult) -> f64 {
        let is_warm =
            result.classes.iter().any(|(class, figures)| class.is_feature() || figures.open_loop.is_some());
        let warm_up = if is_warm { engine.further_warm_up() } else { engine.warm_up() };
        self.settings.warm_up_seconds.unwrap_or(warm_up.as_secs_f64())
    }

    /// Samples a class's counts, and drives it in a closed loop.
    fn top_rate(
        &self,
        engine: &dyn Engine,
        client: &Client,
        workload: &Workload,
        requests: &[Request],
        warm_up_seconds: f64,
        result: &mut ServerResult,
    ) -> Result<()> {
        let (kind, class) = (result.engine, workload.class);
        let figures = result.classes.entry(class).or_default();
        let sample = &workload.queries[..workload.queries.len().min(self.settings.count_sample)];
        figures.counts = sample_counts(kind, engine, client, sample, requests)?;
        let outcome = self.measure(client, requests, warm_up_seconds, Pace::Closed);
        let outcome = figures.closed_loop.insert(outcome.with_context(|| class.to_string())?);
        eprintln!(
            "{kind}: {class}: {:.0} a second, p99 {:.2} ms",
            outcome.per_second, outcome.latency.p99_ms
        );
        Ok(())
    }

    /// A search and its count: of the first class's sample, the one with the most matches, which
    /// a half-loaded index is the least likely to get right.
    fn restart_probe(&self, server: &Server, result: &ServerResult) -> Option<(Request, u64)> {
        self.workloads.iter().find_map(|workload| {
            let counts = &result.classes.get(&workload.class)?.counts;
            let (query, &count) = workload.queries.iter().zip(counts).max_by_key(|(_, count)| **count)?;
            Some((server.engine.search(query)?, count))
        })
    }

    fn measure(
        &self,
        client: &Client,
        requests: &[Request],
        warm_up_seconds: f64,
        pace: Pace,
    ) -> Result<Outcome> {
        let wire = client.endpoint.serialize(requests);
        let plan = Plan::new(pace, Duration::from_secs_f64(self.settings.seconds), self.settings.connections);
        load::warm_up_and_drive(&client.endpoint, wire, Duration::from_secs_f64(warm_up_seconds), plan)
    }
}

fn attempt(result: &mut ServerResult, round: impl FnOnce(&mut ServerResult) -> Result<()>) {
    if result.error.is_none()
        && let Err(error) = round(result)
    {
        eprintln!("{}: failed: {error:#}", result.engine);
        result.error = Some(format!("{error:#}"));
    }
}

/// Also checks that the answers are whole, since the load generator reads only their status.
fn sample_counts(
    kind: Kind,
    engine: &dyn Engine,
    client: &Client,
    sample: &[Query],
    requests: &[Request],
) -> Result<Vec<u64>> {
    let count = |(query, request)| {
        let answer = ask(engine, client, request)?;
        ensure!(
            answer.is_whole(query) || !kind.counts_exactly(),
            "hits, snippets or facets are missing: {answer:?} for {query:?}"
        );
        Ok(answer.found)
    };
    sample.iter().zip(requests).map(count).collect()
}

fn ask(engine: &dyn Engine, client: &Client, request: &Request) -> Result<Answer> {
    engine.answer(&client.json(request)?)
}

/// The workload in the engine's terms, if it can express every query.
pub fn requests(engine: &dyn Engine, workload: &Workload) -> Option<Vec<Request>> {
    workload.queries.iter().map(|query| engine.search(query)).collect()
}

/// Half of the best peer's top rate for each class, or half of Shrike's where there is no peer.
fn open_loop_rates(results: &[ServerResult]) -> BTreeMap<Class, f64> {
    let (mut own, mut peers) = (BTreeMap::new(), BTreeMap::new());
    for result in results {
        let rates = if result.engine == Kind::Shrike { &mut own } else { &mut peers };
        for (&class, figures) in &result.classes {
            if let Some(outcome) = &figures.closed_loop {
                let rate = rates.entry(class).or_insert(1.0_f64);
                *rate = rate.max((outcome.per_second / 2.0).round());
            }
        }
    }
    own.extend(peers);
    own
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_open_loop_rate_is_half_of_the_best_peers_top_rate() {
        let result = |engine, rates: &[(Class, f64)]| {
            let figures = |per_second| ClassResult {
                closed_loop: Some(Outcome { per_second, ..Outcome::default() }),
                ..ClassResult::default()
            };
            let classes = rates.iter().map(|&(class, rate)| (class, figures(rate))).collect();
            ServerResult { classes, ..ServerResult::new(engine) }
        };
        let rates = open_loop_rates(&[
            result(Kind::Shrike, &[(Class::Term, 9_000.0), (Class::Or, 600.0)]),
            result(Kind::Meilisearch, &[(Class::Term, 400.0)]),
            result(Kind::Typesense, &[(Class::Term, 100.0)]),
        ]);
        assert_eq!(rates, BTreeMap::from([(Class::Term, 200.0), (Class::Or, 300.0)]));
    }
}
