//! `shrike-bench shards`.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::target::shrike_program;
use super::{Work, positive_seconds};
use crate::corpus::Corpus;
use crate::engine::{self, Kind};
use crate::host::{self, Machine, Process, Scratch};
use crate::http::Endpoint;
use crate::load::{self, Pace, Plan};
use crate::query::{Class, Workload};
use crate::race::{self, Server};
use crate::report::table::{Table, figure, whole};

const EXAMPLES: &str = "\
Examples:
  The standard corpus:
    shrike-bench shards --shrike target/release/shrike
  A quick look:
    shrike-bench shards --shards 1,4,16 --classes term,and --documents 50000 --queries 2000";

const MODEL_CORES: f64 = 64.0;
const WARM_UP: Duration = Duration::from_millis(500);
const PASS_TIMEOUT: Duration = Duration::from_secs(3_600);

/// Measure Shrike's CPU time per query at several shard counts, and model a 64-core machine
///
/// For each count, Shrike is started with that many cores, however few the machine has, so the
/// corpus is imported into that many shards. Spinning is off, so that CPU time is work. Each class
/// is sent in a closed loop, in whole passes over the same queries, and the server's user and
/// system time is read from /proc.
///
/// A line, fitted by least squares of relative errors, gives a fixed cost and a cost per shard.
/// The predicted rate is 64 cores divided by the cost at 64 shards: the line's, or the measured
/// one if that is higher. It is a model, not a measurement.
#[derive(Debug, clap::Args)]
#[command(verbatim_doc_comment, after_long_help = EXAMPLES)]
pub struct Shards {
    /// The shrike program to start [default: the one beside this program]
    #[arg(long, value_name = "PATH")]
    shrike: Option<PathBuf>,
    /// The shard counts to measure, at least two
    #[arg(long, value_name = "N", value_delimiter = ',', default_value = "1,2,8,32,64")]
    shards: Vec<NonZeroUsize>,
    /// The kinds of query to measure, of the default seven
    #[arg(long, value_delimiter = ',', default_value = "term,and,or,phrase,facet,browse,instant")]
    classes: Vec<Class>,
    /// Repeat a class's queries until this much time has passed
    #[arg(long, value_name = "SECONDS", default_value = "2", value_parser = positive_seconds)]
    duration: Duration,
    /// Keep-alive connections, each with one search at a time; enough to keep every shard busy
    #[arg(long, value_name = "N", default_value = "256")]
    connections: NonZeroUsize,
    #[command(flatten)]
    work: Work,
}

impl Shards {
    /// Runs the command.
    pub fn execute(self) -> Result<()> {
        ensure!(
            self.shards.iter().any(|&count| count != self.shards[0]),
            "a line needs two different counts in --shards"
        );
        ensure!(
            !self.classes.iter().any(|class| class.is_feature()),
            "--classes takes only the default seven"
        );
        let program = shrike_program(self.shrike.as_deref(), "--shrike PATH")?;
        host::cleanup::on_signals()?;
        let corpus = self.work.read_corpus()?;
        let workloads = self.work.draw(&corpus, &self.classes)?;
        let mut columns = Vec::new();
        for shards in &self.shards {
            let column = self.measure(&program, shards.get(), &corpus, &workloads);
            columns.push(column.with_context(|| format!("with {shards} shards"))?);
        }
        let Machine { cpu, cores, .. } = Machine::detect();
        println!(
            "{} documents, {} queries a class, {} connections, seed {}. {cpu}, {cores} cores.\n{}\n{}\n\
             The last column is a model, not a measurement: {MODEL_CORES} cores divided by the cost at {MODEL_CORES} shards,\n\
             which is the line's, or the measured one if that is higher.\n\
             It assumes cores like these, all busy, and no limit in memory or the network. Shards that share a core\n\
             pay for switching, and do not pay for reaching a distant core. A fixed cost below zero means that the cost\n\
             grows faster than a line.",
            whole(corpus.documents.len() as u64),
            whole(self.work.queries.get() as u64),
            self.connections,
            self.work.seed,
            self.work.query_note(),
            self.table(&workloads, &columns)
        );
        Ok(())
    }

    /// The CPU microseconds per query of each workload, on a new server.
    fn measure(
        &self,
        program: &Path,
        shards: usize,
        corpus: &Corpus,
        workloads: &[Workload],
    ) -> Result<Vec<f64>> {
        let scratch = Scratch::create(&self.work.work_dir, false)?;
        let mut server = Server::new(Kind::Shrike, program, &scratch)?;
        server.arguments = vec![format!("--cores={shards}"), "--spin-us=0".into()];
        let (engine, mut costs) = (&*server.engine, Vec::new());
        server.start(|client| engine.health(client))?.serve(|running| {
            let client = &running.client;
            let cores = client.get::<Vec<Value>>("/stats", "/cores")?.len();
            ensure!(cores == shards, "the server started {cores} cores");
            engine::import(engine, client, corpus, host::cores())?;
            engine.settle(client, None)?;
            for workload in workloads {
                let requests = race::requests(engine, workload).context("Shrike cannot express a query")?;
                let wire = client.endpoint.serialize(&requests);
                let micros = self
                    .cpu_micros(&running.process, &client.endpoint, wire)
                    .with_context(|| workload.class.to_string())?;
                eprintln!("{shards} shards: {}: {micros:.1} µs a query", workload.class);
                costs.push(micros);
            }
            Ok(())
        })?;
        Ok(costs)
    }

    /// Whole passes give every shard count the same mix of cheap and costly queries.
    fn cpu_micros(&self, server: &Process, endpoint: &Endpoint, mut wire: Vec<Vec<u8>>) -> Result<f64> {
        load::warm_up(endpoint, &mut wire, WARM_UP, self.connections.get())?;
        let pass = Plan::new(Pace::Once, PASS_TIMEOUT, self.connections.get());
        let (start, before, mut answered) = (Instant::now(), server.cpu_time()?, 0);
        while answered == 0 || start.elapsed() < self.duration {
            answered += load::drive(endpoint, &wire, pass)?.all_answered()?;
        }
        Ok((server.cpu_time()? - before).as_secs_f64() * 1e6 / answered as f64)
    }

    fn table(&self, workloads: &[Workload], columns: &[Vec<f64>]) -> Table {
        let mut headings = vec!["CPU µs a query, by shards".to_owned()];
        headings.extend(self.shards.iter().map(ToString::to_string));
        headings.extend(["Fixed", "Per shard", "Worst misfit"].map(String::from));
        headings.push(format!("Model: queries/s on {MODEL_CORES} cores"));
        let mut rows = vec![headings];
        for (index, workload) in workloads.iter().enumerate() {
            let points: Vec<_> = self
                .shards
                .iter()
                .zip(columns)
                .map(|(shards, column)| (shards.get() as f64, column[index]))
                .collect();
            let line = Line::fit(&points);
            let mut row = vec![workload.class.to_string()];
            row.extend(points.iter().map(|&(_, micros)| figure(micros)));
            row.extend([figure(line.fixed), figure(line.per_shard)]);
            row.push(format!("{:.0}%", line.worst_misfit(&points) * 100.0));
            row.push(line.queries_per_second(MODEL_CORES, &points).map_or_else(|| "-".into(), figure));
            rows.push(row);
        }
        Table(rows)
    }
}

/// CPU microseconds a query, as a function of the number of shards.
struct Line {
    fixed: f64,
    per_shard: f64,
}

impl Line {
    /// Least squares over pairs of shards and microseconds, with at least two different counts.
    /// Errors count relative to the cost, or noise at 64 shards would swamp the fixed cost.
    fn fit(points: &[(f64, f64)]) -> Self {
        let sum =
            |term: &dyn Fn(f64, f64) -> f64| points.iter().map(|&(x, y)| term(x, y) / (y * y)).sum::<f64>();
        let mean = |term: &dyn Fn(f64, f64) -> f64| sum(term) / sum(&|_, _| 1.0);
        let (mean_x, mean_y) = (mean(&|x, _| x), mean(&|_, y| y));
        let per_shard = mean(&|x, y| (x - mean_x) * (y - mean_y)) / mean(&|x, _| (x - mean_x).powi(2));
        Self { fixed: mean_y - per_shard * mean_x, per_shard }
    }

    fn micros(&self, shards: f64) -> f64 {
        self.fixed + self.per_shard * shards
    }

    /// The line's greatest distance from a point, as a share of that point's cost.
    fn worst_misfit(&self, points: &[(f64, f64)]) -> f64 {
        points.iter().map(|&(shards, micros)| (self.micros(shards) / micros - 1.0).abs()).fold(0.0, f64::max)
    }

    /// With a shard on each core. `None` if noise has tilted the line down to no cost at all.
    /// The line may not promise more than a point that was measured with that many shards.
    fn queries_per_second(&self, cores: f64, points: &[(f64, f64)]) -> Option<f64> {
        let measured = points.iter().filter(|&&(shards, _)| shards == cores).map(|&(_, micros)| micros);
        let micros = measured.fold(self.micros(cores), f64::max);
        (micros > 0.0).then(|| cores * 1e6 / micros)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_fit_minimises_relative_errors() {
        let points = [(1.0, 30.0), (1.0, 60.0), (9.0, 116.0)];
        let line = Line::fit(&points);
        let found = [
            line.fixed,
            line.per_shard,
            line.worst_misfit(&points),
            line.queries_per_second(7.0, &points).unwrap(),
        ];
        assert_eq!(found.map(figure), ["26.0", "10.0", "0.400", "72,917"]);
        assert_eq!(line.queries_per_second(1.0, &points), Some(1e6 / 60.0));
    }

    #[test]
    fn a_falling_line_predicts_nothing() {
        assert_eq!(Line::fit(&[(1.0, 50.0), (2.0, 40.0)]).queries_per_second(64.0, &[]), None);
    }
}
