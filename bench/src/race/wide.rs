//! The seven classes on other shapes of data and load, in closed loops.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use anyhow::{Context, Result};

use super::{COLLECTION, Server, requests, sample_counts};
use crate::corpus::Corpus;
use crate::engine::{self, Engine, Kind};
use crate::host::{self, MemoryLimit, Scratch};
use crate::http::{Client, Request};
use crate::load::{self, Outcome, Pace, Plan};
use crate::query::{self, Class, Page, Query, Workload};

const CONNECTIONS: usize = 16;
const MANY_CONNECTIONS: usize = 1_000;
const COLLECTIONS: usize = 1_000;
const SMALL_COLLECTION_DOCUMENTS: usize = 200;
const GROWTH: usize = 10;
const REPLACED_ONE_IN: usize = 5;
/// Often enough that Shrike never finds itself at rest, when it would merge the deletes away.
const TRICKLE_INTERVAL: Duration = Duration::from_millis(250);
/// Enough that every shard gets some.
const TRICKLE_DOCUMENTS_PER_CORE: usize = 16;
/// Where a request may wait for seconds, a figure takes this many times as long.
const SLOW_DURATIONS: u32 = 4;
/// After a start, all classes are sent together for this many of an engine's usual warm-ups.
const FIRST_WARM_UPS: u32 = 3;
const MIN_WARM_UP: Duration = Duration::from_millis(500);
const COUNT_SAMPLE: usize = 100;

/// What differs from the usual run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub enum Scenario {
    /// The corpus as it is
    Usual,
    /// 100 hits in each answer
    Top100,
    /// Hits 991 to 1,000; a query with fewer matches gets an empty page
    Page100,
    /// 1,000 connections
    Connections,
    /// The queries of --query-file
    QueryFile,
    /// Every fifth document replaced, and a few again every 250 ms, so that nothing is merged away
    Replaced,
    /// The same text in documents of 3,000 words
    Long,
    /// 10,000 packages from apt's index
    Catalogue,
    /// 1,000 collections of 200 documents, searched in turn
    Collections,
    /// Ten times the documents
    Tenfold,
    /// The same, restarted under a memory limit of half their size; needs root
    Limited,
}

/// One server's figures for one class in one scenario.
pub struct Measured {
    /// The first queries, whose matches are in `counts`.
    pub sample: Vec<Query>,
    pub counts: Vec<u64>,
    pub outcome: Outcome,
}

pub type Figures = BTreeMap<(Scenario, Class), Measured>;

/// What every server is given.
pub struct Wide<'a> {
    pub corpus: &'a Corpus,
    /// Drawn from the corpus.
    pub workloads: &'a [Workload],
    pub from_file: &'a [Workload],
    pub scenarios: &'a [Scenario],
    pub seed: u64,
    pub duration: Duration,
    pub work_dir: &'a Path,
}

/// The queries of one class, and the request for each.
struct Searches {
    class: Class,
    queries: Vec<Query>,
    requests: Vec<Request>,
}

fn searches(engine: &dyn Engine, workloads: &[Workload], page: Page) -> Vec<Searches> {
    let of = |&Workload { class, ref queries, .. }: &Workload| {
        let queries = queries.iter().map(|query| Query { page, ..query.clone() }).collect();
        let paged = Workload { class, queries, derived: None };
        Some(Searches { class, requests: requests(engine, &paged)?, queries: paged.queries })
    };
    workloads.iter().filter_map(of).collect()
}

/// One server while it runs.
struct Session<'a> {
    wide: &'a Wide<'a>,
    kind: Kind,
    client: &'a Client,
    figures: &'a mut Figures,
    is_warm: bool,
}

impl Wide<'_> {
    /// Takes one server through the scenarios. What it has measured stays in `figures` if it fails.
    pub fn measure(&self, kind: Kind, program: &Path, figures: &mut Figures) -> Result<()> {
        let mut serve = |server: &Server, work: &mut dyn FnMut(&mut Session) -> Result<()>| {
            server.start(|client| server.engine.health(client))?.serve(|running| {
                work(&mut Session { wide: self, kind, client: &running.client, figures, is_warm: false })
            })
        };
        if self.scenarios.iter().any(|&scenario| scenario < Scenario::Tenfold) {
            let scratch = Scratch::create(self.work_dir, true)?;
            serve(&Server::new(kind, program, &scratch)?, &mut |session| {
                session.on_the_corpus()?;
                session.on_another(Scenario::Long, || self.corpus.long_documents())?;
                session.on_another(Scenario::Catalogue, Corpus::catalogue)?;
                session.on_many_collections()
            })?;
        }
        if self.scenarios.iter().any(|&scenario| scenario >= Scenario::Tenfold) {
            let scratch = Scratch::create(self.work_dir, true)?;
            let mut server = Server::new(kind, program, &scratch)?;
            let usual = searches(&*server.engine, self.workloads, Page::default());
            serve(&server, &mut |session| {
                session.grow()?;
                session.measure(Scenario::Tenfold, &usual)
            })?;
            if self.scenarios.contains(&Scenario::Limited) {
                host::evict(&server.data)?;
                server.memory_limit = Some(MemoryLimit::new(self.corpus.bytes() * GROWTH as u64 / 2)?);
                serve(&server, &mut |session| {
                    session.wait_for_all_documents(&*server.engine)?;
                    session.measure(Scenario::Limited, &usual)
                })?;
            }
        }
        Ok(())
    }

    fn draw(&self, corpus: &Corpus, count: usize, seed: u64) -> Result<Vec<Workload>> {
        self.workloads.iter().map(|like| query::draw(corpus, like.class, count, seed)).collect()
    }
}

impl Session<'_> {
    fn wants(&self, scenario: Scenario) -> bool {
        self.wide.scenarios.contains(&scenario)
    }

    fn load(&self, collection: &str, corpus: &Corpus) -> Result<Box<dyn Engine>> {
        let engine = self.kind.engine(collection);
        engine::import(&*engine, self.client, corpus, host::cores())?;
        Ok(engine)
    }

    fn on_the_corpus(&mut self) -> Result<()> {
        let Wide { corpus, workloads, from_file, scenarios, .. } = *self.wide;
        if scenarios.iter().all(|&scenario| scenario > Scenario::Replaced) {
            return Ok(());
        }
        let engine = &*self.load(COLLECTION, corpus)?;
        engine.settle(self.client, None)?;
        let usual = searches(engine, workloads, Page::default());
        self.measure(Scenario::Usual, &usual)?;
        self.measure(Scenario::Top100, &searches(engine, workloads, Page { size: 100, number: 1 }))?;
        self.measure(Scenario::Page100, &searches(engine, workloads, Page { size: 10, number: 100 }))?;
        self.measure(Scenario::Connections, &usual)?;
        self.measure(Scenario::QueryFile, &searches(engine, from_file, Page::default()))?;
        if !self.wants(Scenario::Replaced) {
            return Ok(());
        }

        let (client, replaced) =
            (self.client, Vec::from_iter(corpus.documents.iter().step_by(REPLACED_ONE_IN).cloned()));
        let (stop, stopped) = mpsc::channel::<()>();
        let one_more =
            engine.batch(0, &replaced[..replaced.len().min(TRICKLE_DOCUMENTS_PER_CORE * host::cores())]);
        std::thread::scope(|scope| {
            let trickle = scope.spawn(move || {
                while stopped.recv_timeout(TRICKLE_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                    engine.check_batch(&client.text(&one_more)?)?;
                }
                Ok(())
            });
            let measured = engine::replace(engine, client, &replaced, host::cores())
                .and_then(|()| self.measure(Scenario::Replaced, &usual));
            drop(stop);
            measured.and(trickle.join().expect("the writer panicked"))
        })?;
        // Or its merges would run during the next scenario.
        engine.settle(client, None)
    }

    fn on_another(&mut self, scenario: Scenario, corpus: impl FnOnce() -> Result<Corpus>) -> Result<()> {
        if !self.wants(scenario) {
            return Ok(());
        }
        let corpus = corpus()?;
        let engine = &*self.load(&format!("{scenario:?}").to_lowercase(), &corpus)?;
        engine.settle(self.client, None)?;
        let workloads = self.wide.draw(&corpus, self.wide.workloads[0].queries.len(), self.wide.seed)?;
        self.measure(scenario, &searches(engine, &workloads, Page::default()))
    }

    fn on_many_collections(&mut self) -> Result<()> {
        if !self.wants(Scenario::Collections) {
            return Ok(());
        }
        let Wide { corpus, workloads, seed, .. } = *self.wide;
        let count = workloads[0].queries.len().div_ceil(COLLECTIONS);
        let (mut engines, mut each) = (Vec::new(), Vec::new());
        for (number, documents) in
            (0..COLLECTIONS).zip(corpus.documents.chunks_exact(SMALL_COLLECTION_DOCUMENTS))
        {
            let small = Corpus { schema: corpus.schema.clone(), documents: documents.to_vec() };
            let engine = engines.push_mut(self.load(&format!("small_{number}"), &small)?);
            each.push(searches(
                &**engine,
                &self.wide.draw(&small, count, seed + number as u64)?,
                Page::default(),
            ));
        }
        engines.iter().try_for_each(|engine| engine.settle(self.client, None))?;
        let in_turn = |class: usize| {
            let turns = (0..count).flat_map(|turn| each.iter().map(move |own| (&own[class], turn)));
            let (queries, requests) =
                turns.map(|(own, turn)| (own.queries[turn].clone(), own.requests[turn].clone())).unzip();
            Searches { class: workloads[class].class, queries, requests }
        };
        self.measure(Scenario::Collections, &Vec::from_iter((0..workloads.len()).map(in_turn)))
    }

    fn grow(&self) -> Result<()> {
        let (corpus, engine) = (self.wide.corpus, &*self.kind.engine(COLLECTION));
        let mut time = engine::import(engine, self.client, corpus, host::cores())?;
        // Made first, or a server would merge unseen between the rounds.
        let rest: Vec<_> = (1..GROWTH).map(|round| corpus.spliced(round)).collect::<Result<_>>()?;
        time +=
            engine::fill(engine, self.client, &Vec::from_iter(rest.into_iter().flatten()), host::cores())?;
        let rate = (corpus.documents.len() * GROWTH) as f64 / time.as_secs_f64();
        eprintln!("{}: {rate:.0} documents a second", self.kind);
        engine.settle(self.client, None)
    }

    fn wait_for_all_documents(&self, engine: &dyn Engine) -> Result<()> {
        let expected = (self.wide.corpus.documents.len() * GROWTH) as u64;
        engine::wait_until("the documents to load", || {
            Ok(engine::ensure_holds(engine, self.client, expected).is_ok())
        })
    }

    fn measure(&mut self, scenario: Scenario, all: &[Searches]) -> Result<()> {
        if !self.wants(scenario) {
            return Ok(());
        }
        let (kind, endpoint, engine) = (self.kind, &self.client.endpoint, &*self.kind.engine(COLLECTION));
        if !std::mem::replace(&mut self.is_warm, true) {
            let mut mixed: Vec<_> = all.iter().flat_map(|each| endpoint.serialize(&each.requests)).collect();
            fastrand::Rng::with_seed(self.wide.seed).shuffle(&mut mixed);
            // Under a limit, a page cache needs as long to fill as a compiler does to finish.
            let slowest = if scenario == Scenario::Limited { Kind::OpenSearch } else { kind };
            load::warm_up(
                endpoint,
                &mut mixed,
                slowest.engine(COLLECTION).warm_up() * FIRST_WARM_UPS,
                CONNECTIONS,
            )?;
        }
        let connections = if scenario == Scenario::Connections { MANY_CONNECTIONS } else { CONNECTIONS };
        let is_slow = matches!(scenario, Scenario::Connections | Scenario::Limited);
        let plan = Plan::new(
            Pace::Closed,
            self.wide.duration * if is_slow { SLOW_DURATIONS } else { 1 },
            connections,
        );
        let warm_up = (engine.further_warm_up() / 2).max(MIN_WARM_UP);
        for Searches { class, queries, requests } in all {
            let measure = || {
                let sample = queries[..queries.len().min(COUNT_SAMPLE)].to_vec();
                let counts = sample_counts(kind, engine, self.client, &sample, requests)?;
                let outcome = load::warm_up_and_drive(endpoint, endpoint.serialize(requests), warm_up, plan)?;
                outcome.all_answered()?;
                anyhow::Ok(Measured { sample, counts, outcome })
            };
            let measured = measure().with_context(|| format!("{scenario:?}: {class}"))?;
            eprintln!("{kind}: {scenario:?}: {class}: {:.0} a second", measured.outcome.per_second);
            self.figures.insert((scenario, *class), measured);
        }
        Ok(())
    }
}
