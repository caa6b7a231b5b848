//! The figures that add documents: single writes, and searches during an import.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde::Serialize;

use super::{COLLECTION, Race, ServerResult, requests};
use crate::engine::{self, Engine, Import, Kind};
use crate::http::Client;
use crate::load::{self, CATCH_UP, Outcome, Pace, Plan};
use crate::query::Class;

/// Connections that each write one document at a time.
pub const WRITE_CLIENTS: usize = 64;
/// The class that is searched during an import.
pub const CLASS_DURING_IMPORT: Class = Class::And;
/// Writes are serialised beforehand. A server that takes them all is timed over a shorter span.
const WRITES_MAX: usize = 200_000;
/// The import lasts this many times as long as other figures, to take in merges and checkpoints.
const IMPORT_DURATIONS: f64 = 2.0;

/// An open loop of searches, and the paced import that went on meanwhile.
#[derive(Debug, Default, Serialize)]
pub struct DuringImport {
    pub search_rate: f64,
    pub searches: Outcome,
    /// Documents a second that were offered.
    pub import_rate: f64,
    /// How long the searches lasted, and the import should have.
    pub seconds: f64,
    /// How long it took until every document was durable and searchable.
    pub import_seconds: f64,
}

impl DuringImport {
    /// Whether the import ended late, by more than an open loop may.
    pub fn import_fell_behind(&self) -> bool {
        self.import_seconds > self.seconds + CATCH_UP.as_secs_f64()
    }
}

impl Race<'_> {
    /// Writes to a new collection, so that the corpus's stays the same on every server.
    pub(super) fn single_writes(&self, client: &Client, result: &mut ServerResult) -> Result<()> {
        let engine = &*result.engine.engine(&format!("{COLLECTION}_writes"));
        engine.create(client, self.corpus)?;
        let mut held = 0;
        let mut write_for = |seconds: f64, first: usize| {
            let documents = self.corpus.copies(first..first + WRITES_MAX)?;
            let writes =
                documents.iter().zip(first..).map(|(document, position)| engine.write(position, document));
            let wire = client.endpoint.serialize(&writes.collect::<Vec<_>>());
            let plan = Plan::new(Pace::Once, Duration::from_secs_f64(seconds), WRITE_CLIENTS);
            let outcome = load::drive(&client.endpoint, &wire, plan)?;
            let (written, acknowledged) = (outcome.all_answered()?, Instant::now());
            engine.finish_import(client)?;
            let seconds = outcome.seconds + acknowledged.elapsed().as_secs_f64();
            held += written;
            engine::ensure_holds(engine, client, held)?;
            anyhow::Ok(written as f64 / seconds)
        };
        write_for(self.warm_up_seconds(engine, result), 0).context("while warming up")?;
        let per_second = write_for(self.settings.seconds, WRITES_MAX)?;
        result.writes_per_second = Some(per_second);
        eprintln!("{}: {per_second:.0} single writes a second", result.engine);
        engine.settle(client, None)
    }

    /// Grows the corpus's collection, so nothing may be measured after it.
    pub(super) fn search_during_import(
        &self,
        engine: &dyn Engine,
        client: &Client,
        import_rate: f64,
        result: &mut ServerResult,
    ) -> Result<()> {
        let workload = self.workloads.iter().find(|workload| workload.class == CLASS_DURING_IMPORT);
        let requests = workload.and_then(|workload| requests(engine, workload));
        let idle_rate = result.classes.get(&CLASS_DURING_IMPORT).and_then(|figures| figures.open_loop_rate);
        let (Some(requests), Some(search_rate)) = (requests, idle_rate) else { return Ok(()) };

        let (seconds, connections) = (self.settings.seconds * IMPORT_DURATIONS, self.settings.connections);
        let first = self.corpus.documents.len();
        let documents = self.corpus.copies(first..first + (import_rate * seconds).ceil() as usize)?;
        let import = Import::prepare(engine, client, first, &documents, Some(import_rate))?;
        let mut wire = client.endpoint.serialize(&requests);
        let warm_up = Duration::from_secs_f64(self.warm_up_seconds(engine, result));
        load::warm_up(&client.endpoint, &mut wire, warm_up, connections)?;

        let plan = Plan::new(Pace::Open(search_rate), Duration::from_secs_f64(seconds), connections);
        let (searches, sent) = std::thread::scope(|scope| {
            let importer = scope.spawn(|| import.send(self.settings.import_clients));
            (load::drive(&client.endpoint, &wire, plan), importer.join().expect("the importer panicked"))
        });
        let (searches, import_seconds) = (searches?, import.verify(sent?)?.as_secs_f64());
        eprintln!(
            "{}: p99 {:.2} ms during an import of {seconds} s, which took {import_seconds:.1} s",
            result.engine, searches.latency.p99_ms
        );
        result.during_import =
            Some(DuringImport { search_rate, searches, import_rate, seconds, import_seconds });
        Ok(())
    }
}

/// OpenSearch's top import rate; without that the best peer's, and without a peer half of Shrike's.
pub(super) fn import_rate(results: &[ServerResult]) -> Option<f64> {
    let best = |among: fn(Kind) -> bool| {
        let results = results.iter().filter(|result| among(result.engine));
        results.filter_map(|result| result.import_per_second).reduce(f64::max)
    };
    let rate = best(|kind| kind == Kind::OpenSearch)
        .or_else(|| best(|kind| kind != Kind::Shrike))
        .or_else(|| Some(best(|_| true)? / 2.0));
    rate.map(f64::ceil)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_import_is_paced_by_opensearch_or_else_the_best_peer() {
        let results = [
            (Kind::Shrike, 900.0),
            (Kind::Meilisearch, 100.0),
            (Kind::Typesense, 300.0),
            (Kind::OpenSearch, 200.0),
        ]
        .map(|(kind, rate)| ServerResult { import_per_second: Some(rate), ..ServerResult::new(kind) });
        let rates = [4, 3, 1, 0].map(|entrants| import_rate(&results[..entrants]));
        assert_eq!(rates, [Some(200.0), Some(300.0), Some(450.0), None]);
    }
}
