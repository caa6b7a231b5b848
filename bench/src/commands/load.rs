//! `shrike-bench load`.

use std::num::NonZeroUsize;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde_json::json;
use ureq::http::{HeaderName, HeaderValue};

use super::{Work, positive_seconds, seconds, split_url};
use crate::corpus::Corpus;
use crate::engine::{self, Engine, Kind};
use crate::host;
use crate::http::{Client, Endpoint, Request};
use crate::load::{self, Outcome, Pace, Plan};
use crate::query::{Class, Workload};
use crate::report::table::{Table, figure, whole};

const EXAMPLES: &str = "\
Examples:
  Import the standard corpus into a running Shrike, and find its top rate for two classes:
    shrike-bench load http://127.0.0.1:8108 --api-key KEY --import --classes term,phrase
  Latency at 2,000 queries a second, on a collection that holds your own documents:
    shrike-bench load http://127.0.0.1:8108 --api-key KEY --rate 2000 \\
        --collection products --corpus products.jsonl --text-field description
  One request, over and over:
    shrike-bench load http://127.0.0.1:8108/health";

/// Drive a server that is already running, and print its latency percentiles
///
/// Without --rate the loop is closed: each connection asks again as soon as it is answered. That
/// finds the top rate, but understates latency, because a stalled server is sent nothing. With
/// --rate the loop is open: requests keep a timetable and are timed from when they were due.
///
/// An https URL is driven over TLS with HTTP/1.1. The server's certificate is not checked.
///
/// A reply other than 2xx fails the command, except a 503 with --allow-shed.
#[derive(Debug, clap::Args)]
#[command(verbatim_doc_comment, after_long_help = EXAMPLES)]
pub struct Load {
    /// http[s]://HOST:PORT to send drawn queries, or a URL with a path to GET only that
    url: String,
    /// Requests a second, in an open loop
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=10_000_000))]
    rate: Option<u32>,
    /// Count replies of 503 as shed, apart from the answered ones and their latencies
    #[arg(long)]
    allow_shed: bool,
    /// How long to measure each class
    #[arg(long, value_name = "SECONDS", default_value = "10", value_parser = positive_seconds)]
    duration: Duration,
    /// Unmeasured closed-loop load before each class
    #[arg(long, value_name = "SECONDS", default_value = "0", value_parser = seconds)]
    warm_up: Duration,
    /// Keep-alive connections, each with one request at a time
    #[arg(long, value_name = "N", default_value = "16")]
    connections: NonZeroUsize,
    /// The kinds of query to send, one kind after another
    #[arg(long, value_delimiter = ',', default_value = "term")]
    classes: Vec<Class>,
    /// Whose API the server speaks
    #[arg(long, default_value = "shrike")]
    engine: Kind,
    /// The collection or index to search; a class with a derived one adds its name, as in bench_geo
    #[arg(long, value_name = "NAME", default_value = "bench")]
    collection: String,
    /// The server's key
    #[arg(long, value_name = "KEY")]
    api_key: Option<String>,
    /// A further header for every request; may be repeated
    #[arg(long, value_name = "NAME: VALUE", value_parser = header)]
    header: Vec<(String, String)>,
    /// First create and fill the collections that the classes search, which must not exist
    #[arg(long)]
    import: bool,
    /// Print a line of JSON for each class in place of the table
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    work: Work,
}

impl Load {
    /// Runs the command.
    pub fn execute(self) -> Result<()> {
        let (endpoint, target) = split_url(&self.url)?;
        let collection: String = form_urlencoded::byte_serialize(self.collection.as_bytes()).collect();
        ensure!(collection == self.collection, "a collection's name may hold only letters, digits and `-_.`");
        let engine = self.engine.engine(&collection);
        let authorization = self.api_key.as_deref().and_then(|key| engine.authorization(key));
        let endpoint =
            Endpoint { headers: authorization.into_iter().chain(self.header.clone()).collect(), ..endpoint };
        let loads = match target {
            Some(_) if self.import => bail!("--import needs the server's URL without a path"),
            Some(target) => vec![("GET".to_owned(), vec![Request::new("GET", target)])],
            None => self.drawn_requests(&*engine, &Client::new(endpoint.clone()))?,
        };

        let pace = self.rate.map_or(Pace::Closed, |rate| Pace::Open(rate.into()));
        let plan =
            Plan { may_shed: self.allow_shed, ..Plan::new(pace, self.duration, self.connections.get()) };
        let mut outcomes = Vec::new();
        for (name, requests) in loads {
            let wire = endpoint.serialize(&requests);
            outcomes.push((name, load::warm_up_and_drive(&endpoint, wire, self.warm_up, plan)?));
        }
        self.print(&outcomes);
        match outcomes.iter().find_map(|(name, outcome)| Some((name, outcome.failure()?))) {
            Some((name, failure)) => bail!("{name}: {failure}"),
            None => Ok(()),
        }
    }

    fn drawn_requests(&self, engine: &dyn Engine, client: &Client) -> Result<Vec<(String, Vec<Request>)>> {
        engine.health(client).context("the server is not ready")?;
        let corpus = self.work.read_corpus()?;
        let workloads = self.work.draw(&corpus, &self.classes)?;
        let engine_of = |workload: &Workload| self.engine.engine(&workload.collection(&self.collection));
        let mut loads = Vec::new();
        for workload in &workloads {
            let engine = engine_of(workload);
            let requests: Option<_> = workload.queries.iter().map(|query| engine.search(query)).collect();
            let requests =
                requests.with_context(|| format!("{} has no `{}` query", self.engine, workload.class))?;
            loads.push((workload.class.to_string(), requests));
        }
        if self.import {
            let import = |engine: &dyn Engine, corpus: &Corpus| {
                let time = engine::import(engine, client, corpus, host::cores())?;
                eprintln!(
                    "imported {:.0} documents a second",
                    corpus.documents.len() as f64 / time.as_secs_f64()
                );
                engine.settle(client, None)
            };
            if workloads.iter().any(|workload| workload.derived.is_none()) {
                import(engine, &corpus)?;
            }
            for workload in &workloads {
                workload.derived.iter().try_for_each(|derived| import(&*engine_of(workload), derived))?;
            }
        }
        Ok(loads)
    }

    fn print(&self, outcomes: &[(String, Outcome)]) {
        if self.json {
            for (name, outcome) in outcomes {
                println!("{}", json!({"class": name, "rate": self.rate, "outcome": outcome}));
            }
            return;
        }
        let corner =
            self.rate.map_or("Closed loop".into(), |rate| format!("Open loop at {}/s", whole(rate.into())));
        let mut rows =
            vec![[corner].into_iter().chain(outcomes.iter().map(|(name, _)| name.clone())).collect()];
        let mut row = |label: &str, cell: fn(&Outcome) -> String| {
            rows.push(
                [label.to_owned()].into_iter().chain(outcomes.iter().map(|(_, load)| cell(load))).collect(),
            );
        };
        row("Replies/s", |load| figure(load.per_second));
        row("Mean, ms", |load| figure(load.latency.mean_ms));
        row("p50, ms", |load| figure(load.latency.p50_ms));
        row("p75, ms", |load| figure(load.latency.p75_ms));
        row("p90, ms", |load| figure(load.latency.p90_ms));
        row("p99, ms", |load| figure(load.latency.p99_ms));
        row("p99.9, ms", |load| figure(load.latency.p999_ms));
        row("p99.99, ms", |load| figure(load.latency.p9999_ms));
        row("Max, ms", |load| figure(load.latency.max_ms));
        row("Mean reply, bytes", |load| whole(load.mean_reply_bytes));
        row("Answered", |load| whole(load.answered));
        if self.allow_shed {
            row("Shed", |load| whole(load.shed));
            row("Shed after, p50 ms", |load| figure(load.shed_latency.unwrap_or_default().p50_ms));
            row("Shed after, p99 ms", |load| figure(load.shed_latency.unwrap_or_default().p99_ms));
        }
        row("Failed", |load| whole(load.failed));
        if self.rate.is_some() {
            row("Never sent", |load| whole(load.unsent));
            row("Sent late by, p50 ms", |load| figure(load.send_delay.unwrap_or_default().p50_ms));
            row("Sent late by, p99 ms", |load| figure(load.send_delay.unwrap_or_default().p99_ms));
        }
        print!("{}", Table(rows));
        if outcomes.iter().any(|(_, outcome)| outcome.unsent > 0) {
            println!("\nThe server fell behind the rate, so its latencies are lower bounds.");
        }
    }
}

fn header(text: &str) -> Result<(String, String), &'static str> {
    let parts = text.split_once(':').map(|(name, value)| (name.trim().to_owned(), value.trim().to_owned()));
    let valid = |(name, value): &(String, String)| {
        name.parse::<HeaderName>().is_ok() && value.parse::<HeaderValue>().is_ok()
    };
    parts.filter(valid).ok_or("expected a header such as \"Accept: text/plain\"")
}
