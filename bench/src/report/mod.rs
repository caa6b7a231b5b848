//! The results of a run: judged, saved as JSON, and shown as Markdown.

mod agreement;
mod comparison;
mod markdown;
mod plot;
pub mod table;

use std::path::PathBuf;

use serde::Serialize;

use crate::engine::Kind;
use crate::host::Machine;
use crate::library::LibraryResult;
use crate::query::{Class, Workload};
use crate::race::{ServerResult, Settings};
pub use agreement::Agreement;
pub use plot::Plot;

/// Everything that a run measured, and what is needed to repeat it.
#[derive(Debug, Default, Serialize)]
pub struct Report {
    pub machine: Machine,
    pub corpus: PathBuf,
    pub documents: usize,
    pub corpus_bytes: u64,
    pub seed: u64,
    pub queries_per_class: usize,
    /// How the queries differ from the usual ones, if they do.
    pub query_note: String,
    pub classes: Vec<Class>,
    pub settings: Settings,
    pub servers: Vec<ServerResult>,
    pub libraries: Vec<LibraryResult>,
    pub agreements: Vec<Agreement>,
    /// Why the run failed. Empty if it did not.
    pub failures: Vec<String>,
}

impl Report {
    /// Compares the engines' counts, and gathers every reason for the run to fail.
    pub fn judge(&mut self, workloads: &[Workload]) {
        for workload in workloads {
            self.compare_servers(workload);
            self.compare_libraries(workload);
        }
        for ServerResult { engine, error, classes, during_import, .. } in &self.servers {
            self.failures.extend(error.iter().map(|error| format!("{engine}: {error}")));
            for (class, figures) in classes {
                let curve = figures.curve.iter().map(|point| &point.outcome);
                let loads = figures.closed_loop.iter().chain(&figures.open_loop).chain(curve);
                let failures = loads.filter_map(|load| load.failure());
                self.failures.extend(failures.map(|failure| format!("{engine}: {class}: {failure}")));
            }
            let failure = during_import.as_ref().and_then(|during| during.searches.failure());
            self.failures.extend(failure.map(|failure| format!("{engine}: during an import: {failure}")));
        }
        self.failures.extend(self.agreements.iter().filter_map(Agreement::failure));
    }

    fn compare_servers(&mut self, Workload { class, queries, .. }: &Workload) {
        let mut sides: Vec<_> = (self.servers.iter())
            .filter_map(|server| Some((server.engine, server.classes.get(class)?.counts.as_slice())))
            .filter(|(_, counts)| !counts.is_empty())
            .collect();
        sides.sort_by_key(|(engine, _)| *engine != Kind::OpenSearch);
        let Some((&(reference, expected), others)) = sides.split_first() else { return };
        for &(engine, counts) in others {
            // Every engine has its own idea of which typos and completions match.
            let required = engine.counts_exactly() && reference.counts_exactly() && *class != Class::Instant;
            let (side, reference) = ((&*engine.to_string(), counts), (&*reference.to_string(), expected));
            self.agreements.push(Agreement::new(*class, queries, side, reference, required));
        }
    }

    fn compare_libraries(&mut self, Workload { class, queries, .. }: &Workload) {
        let mut sides: Vec<_> = (self.libraries.iter())
            .filter_map(|library| Some((library.name, library.classes.get(class)?.counts.as_slice())))
            .collect();
        sides.sort_by_key(|(name, _)| *name == "Shrike");
        let Some((&reference, others)) = sides.split_first() else { return };
        self.agreements
            .extend(others.iter().map(|&side| Agreement::new(*class, queries, side, reference, true)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::load::{Distribution, Outcome};
    use crate::query::Query;
    use crate::race::{ClassResult, DuringImport};

    fn server(engine: Kind, count: u64, outcome: Outcome) -> ServerResult {
        let figures =
            ClassResult { counts: vec![count], closed_loop: Some(outcome), ..ClassResult::default() };
        ServerResult { classes: [(Class::Term, figures)].into(), ..ServerResult::new(engine) }
    }

    fn judged(servers: Vec<ServerResult>) -> Report {
        let mut report = Report { servers, classes: vec![Class::Term], ..Report::default() };
        report.judge(&[Workload { class: Class::Term, queries: vec![Query::default()], derived: None }]);
        report
    }

    fn rate(per_second: f64) -> Outcome {
        Outcome { per_second, answered: 1, ..Outcome::default() }
    }

    #[test]
    fn only_shrike_and_opensearch_must_agree() {
        let failures = |peer| {
            judged(vec![server(Kind::Shrike, 5_000, rate(1.0)), server(peer, 1_000, rate(1.0))]).failures
        };
        assert!(failures(Kind::Meilisearch).is_empty());
        assert!(failures(Kind::OpenSearch)[0].starts_with("Shrike and OpenSearch disagree on term"));
    }

    #[test]
    fn one_failed_request_fails_the_run() {
        let outcome = Outcome { failed: 1, first_failure: Some("status 503".into()), ..rate(1.0) };
        let report = judged(vec![server(Kind::Typesense, 1, outcome)]);
        assert_eq!(report.failures, ["Typesense: term: 1 of 2 requests failed, the first with status 503"]);
    }

    #[test]
    fn a_server_that_falls_behind_the_searches_or_the_import_is_marked() {
        let during = |engine, unsent, import_seconds| {
            let latency = Distribution { samples: 1, p99_ms: 2.0, ..Distribution::default() };
            let searches = Outcome { unsent, latency, ..Outcome::default() };
            let during = DuringImport {
                search_rate: 50.0,
                searches,
                import_rate: 900.0,
                seconds: 8.0,
                import_seconds,
            };
            ServerResult { during_import: Some(during), ..ServerResult::new(engine) }
        };
        let report = judged(vec![
            during(Kind::Shrike, 0, 8.5),
            during(Kind::OpenSearch, 1, 8.0),
            during(Kind::Meilisearch, 0, 9.5),
        ]);
        let markdown = report.to_string().split_whitespace().collect::<Vec<_>>().join(" ");
        assert!(
            markdown.contains("| and, p99 ms at 50/s, importing 900/s | 2.00 | >2.00 | >2.00 |"),
            "{markdown}"
        );
    }

    #[test]
    fn the_markdown_holds_figures_leads_and_agreement() {
        let report =
            judged(vec![server(Kind::Shrike, 9, rate(30_000.0)), server(Kind::OpenSearch, 9, rate(5_000.0))]);
        let markdown = report.to_string().split_whitespace().collect::<Vec<_>>().join(" ");
        assert!(markdown.contains("| term, queries/s | 30,000 | 5,000 | 6.00x |"), "{markdown}");
        assert!(markdown.contains("| term | 100%* |"), "{markdown}");
    }
}
