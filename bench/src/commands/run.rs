//! `shrike-bench run`.

use std::fs;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use super::{CLASSES, Work, positive_seconds, seconds};
use crate::engine::Kind;
use crate::host::{self, Machine, Scratch};
use crate::library;
use crate::query::Class;
use crate::race::{Race, Settings};
use crate::report::{Plot, Report};

const EXAMPLES: &str = "\
Examples:
  Everything:
    bench/fetch-peers.sh target/bench/peers
    shrike-bench run --shrike target/release/shrike --peers target/bench/peers
  Shrike alone, two classes:
    shrike-bench run --shrike target/release/shrike --engines shrike --classes term,phrase
  Your own documents:
    shrike-bench run --shrike target/release/shrike --corpus products.jsonl \\
        --text-field description --title-field name --facet-fields brand,colour --number-field price";

/// What a run can include.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
enum Entrant {
    Shrike,
    Opensearch,
    Meilisearch,
    Typesense,
    /// The comparison of indexes in process
    Tantivy,
}

/// Start, fill and measure each engine in turn, and print how they compare
///
/// Each server runs alone, on 127.0.0.1, with a scratch data directory. It imports the corpus,
/// settles, and is driven in a closed loop to find its top rate for each class. It is then
/// restarted and driven in an open loop, where every server gets half of the best peer's top
/// rate. Then come geo, group, join, nested, infix and highlight, in a closed loop only, on
/// collections derived from the corpus. Under root, the peers run as `nobody`.
///
/// Next, 64 clients write one document at a time to a new collection. The clock runs until all
/// are durable and searchable, and the collection must then hold every one that was acknowledged.
///
/// Last, the open loop of `and` is repeated for twice the duration, while copies of the corpus
/// are imported under new ids into the collection that it searches. The import is paced at
/// OpenSearch's top import rate; without OpenSearch at the best peer's, and without a peer at half
/// of Shrike's. A server that ends over a second behind either pace is marked with `>`.
///
/// The report goes to standard output as Markdown. The run fails if any reply is not 2xx, or if
/// Shrike's counts disagree with OpenSearch's or Tantivy's. Keep the machine otherwise idle.
#[derive(Debug, clap::Args)]
#[command(verbatim_doc_comment, after_long_help = EXAMPLES)]
pub struct Run {
    /// What to measure [default: every server whose program is given, and tantivy]
    #[arg(long, value_delimiter = ',')]
    engines: Vec<Entrant>,
    /// The kinds of query to measure
    #[arg(long, value_delimiter = ',', default_value = CLASSES)]
    classes: Vec<Class>,
    /// How long to measure each class, in each loop
    #[arg(long, value_name = "SECONDS", default_value = "4", value_parser = positive_seconds)]
    duration: Duration,
    /// Unmeasured load before each measurement [default: 24 for OpenSearch's JIT, or 10 in the last six classes; otherwise 1]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    warm_up: Option<Duration>,
    /// Skip the open loop, which nearly halves the run
    #[arg(long)]
    no_open_loop: bool,
    /// Skip the single writes, and the searches during an import
    #[arg(long)]
    no_writes: bool,
    /// Also draw latency against throughput, as SVG; adds about 3 minutes for four servers
    ///
    /// After each class's open loop, a server is driven at 1/8, 1/4, 1/2, 3/4 and all of its own
    /// top rate, each for 0.3 of the duration. Each class gets a panel of p99 against that rate.
    #[arg(long, value_name = "FILE", conflicts_with = "no_open_loop")]
    plot: Option<PathBuf>,
    /// Keep-alive connections, each with one search at a time
    #[arg(long, value_name = "N", default_value = "16")]
    connections: NonZeroUsize,
    /// Batches of 10,000 documents in flight during the import [default: one for each core]
    #[arg(long, value_name = "N")]
    import_clients: Option<NonZeroUsize>,
    /// Queries of each class whose counts are compared between servers
    #[arg(long, value_name = "N", default_value = "300")]
    count_sample: NonZeroUsize,
    /// Queries of each class that are timed in process
    #[arg(long, value_name = "N", default_value = "5000")]
    in_process_queries: NonZeroUsize,
    /// Where to save the raw results as JSON [default: results-SEED.json in the work directory]
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    programs: Programs,
    #[command(flatten)]
    work: Work,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Programs")]
struct Programs {
    /// The shrike program
    #[arg(long, value_name = "PATH")]
    shrike: Option<PathBuf>,
    /// Where bench/fetch-peers.sh installed OpenSearch and Meilisearch
    #[arg(long, value_name = "DIR")]
    peers: Option<PathBuf>,
    /// The bin/opensearch of an installation, in place of the one in --peers
    #[arg(long, value_name = "PATH")]
    opensearch: Option<PathBuf>,
    /// A meilisearch program, in place of the one in --peers
    #[arg(long, value_name = "PATH")]
    meilisearch: Option<PathBuf>,
    /// Any typesense-server program
    #[arg(long, value_name = "PATH")]
    typesense: Option<PathBuf>,
}

impl Run {
    /// Runs the command.
    pub fn execute(self) -> Result<()> {
        let servers = self.servers()?;
        host::cleanup::on_signals()?;
        let work = &self.work;
        let scratch = Scratch::create(&work.work_dir, servers.iter().any(|(kind, _)| *kind != Kind::Shrike))?;
        let corpus = work.read_corpus()?;
        let workloads = work.draw(&corpus, &self.classes)?;
        let settings = Settings {
            seconds: self.duration.as_secs_f64(),
            warm_up_seconds: self.warm_up.map(|warm_up| warm_up.as_secs_f64()),
            connections: self.connections.get(),
            import_clients: self.import_clients.map_or_else(host::cores, usize::from),
            count_sample: self.count_sample.get(),
            open_loop: !self.no_open_loop,
            writes: !self.no_writes,
            curves: self.plot.is_some(),
        };
        let race = Race { corpus: &corpus, workloads: &workloads, settings: &settings, scratch: &scratch };
        let mut report = Report {
            machine: Machine::detect(),
            corpus: work.corpus_path(),
            documents: corpus.documents.len(),
            corpus_bytes: corpus.bytes(),
            seed: work.seed,
            queries_per_class: work.queries.get(),
            query_note: work.query_note(),
            classes: workloads.iter().map(|workload| workload.class).collect(),
            servers: race.run(&servers),
            settings,
            ..Report::default()
        };
        if self.engines.is_empty() || self.engines.contains(&Entrant::Tantivy) {
            match library::measure_all(&corpus, &workloads, self.in_process_queries.get(), &scratch) {
                Ok(libraries) => report.libraries = libraries,
                Err(error) => report.failures.push(format!("{error:#}")),
            }
        }
        report.judge(&workloads);
        print!("{report}");

        let output = self.output.unwrap_or_else(|| work.work_dir.join(format!("results-{}.json", work.seed)));
        save("the raw results", &output, &serde_json::to_string_pretty(&report)?)?;
        if let Some(path) = &self.plot {
            save("the plots", path, &Plot(&report).to_string())?;
        }
        ensure!(report.failures.is_empty(), "the run failed; the reasons end the report");
        Ok(())
    }

    /// The chosen servers, each with its program.
    fn servers(&self) -> Result<Vec<(Kind, PathBuf)>> {
        let Programs { shrike, peers, opensearch, meilisearch, typesense } = &self.programs;
        let or_fetched = |given: &Option<PathBuf>, name| {
            given.clone().or_else(|| Some(peers.as_ref()?.join("bin").join(name)))
        };
        let mut servers = Vec::new();
        for (entrant, kind, program) in [
            (Entrant::Shrike, Kind::Shrike, shrike.clone()),
            (Entrant::Opensearch, Kind::OpenSearch, or_fetched(opensearch, "opensearch")),
            (Entrant::Meilisearch, Kind::Meilisearch, or_fetched(meilisearch, "meilisearch")),
            (Entrant::Typesense, Kind::Typesense, typesense.clone()),
        ] {
            match (program, self.engines.contains(&entrant)) {
                (Some(program), chosen) if chosen || self.engines.is_empty() => {
                    let found = program.canonicalize();
                    servers
                        .push((kind, found.with_context(|| format!("no {kind} at {}", program.display()))?));
                }
                (None, true) => bail!("to measure {kind}, give its program with --{} PATH", kind.slug()),
                _ => {}
            }
        }
        ensure!(
            !servers.is_empty() || !self.engines.is_empty(),
            "nothing to measure: give --shrike PATH, --peers DIR, or --engines tantivy"
        );
        Ok(servers)
    }
}

fn save(what: &str, path: &Path, content: &str) -> Result<()> {
    fs::write(path, content).with_context(|| format!("cannot write {what} to {}", path.display()))?;
    eprintln!("{what} are in {}", path.display());
    Ok(())
}
