//! `shrike-bench widen`.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;

use super::target::shrike_program;
use super::{Work, positive_seconds};
use crate::engine::Kind;
use crate::host::{self, Machine};
use crate::query::{self, Class, Page, QueryFile};
use crate::race::{Figures, Scenario, Wide};
use crate::report::Agreement;
use crate::report::table::{Table, figure, whole};

const EXAMPLES: &str = "\
Examples:
  Everything, in about 40 minutes:
    shrike-bench widen --peers target/bench/peers --query-file queries.jsonl
  Shrike alone, on two shapes:
    shrike-bench widen --scenarios long,catalogue";

/// Measure the seven classes on other shapes of data and load, beside OpenSearch
///
/// OpenSearch is the one peer that serves every class and counts exactly. After each start, a
/// server is warmed with all classes together, and again briefly before each figure. The run fails
/// if a reply is not 2xx or not whole, or if the two servers' counts disagree.
#[derive(Debug, clap::Args)]
#[command(verbatim_doc_comment, after_long_help = EXAMPLES)]
pub struct Widen {
    /// The shrike program to start [default: the one beside this program]
    #[arg(long, value_name = "PATH")]
    shrike: Option<PathBuf>,
    /// Where bench/fetch-peers.sh installed OpenSearch [default: measure Shrike alone]
    #[arg(long, value_name = "DIR")]
    peers: Option<PathBuf>,
    /// What to measure [default: all]
    #[arg(long, value_delimiter = ',')]
    scenarios: Vec<Scenario>,
    /// The kinds of query to measure, of the default seven
    #[arg(long, value_delimiter = ',', default_value = "term,and,or,phrase,facet,browse,instant")]
    classes: Vec<Class>,
    /// How long to measure each class
    #[arg(long, value_name = "SECONDS", default_value = "2", value_parser = positive_seconds)]
    duration: Duration,
    #[command(flatten)]
    work: Work,
}

impl Widen {
    /// Runs the command.
    pub fn execute(self) -> Result<()> {
        let (work, classes) = (&self.work, &self.classes);
        ensure!(!classes.iter().any(|class| class.is_feature()), "--classes takes only the default seven");
        ensure!(
            work.page() == Page::default(),
            "the scenarios choose the pages; leave out --page and --per-page"
        );
        let mut servers = vec![(Kind::Shrike, shrike_program(self.shrike.as_deref(), "--shrike PATH")?)];
        if let Some(peers) = &self.peers {
            let program = peers.join("bin/opensearch").canonicalize();
            servers.push((
                Kind::OpenSearch,
                program.with_context(|| format!("no OpenSearch in {}", peers.display()))?,
            ));
        }
        host::cleanup::on_signals()?;
        let corpus = &work.read_corpus()?;
        let draw = |&class| query::draw(corpus, class, work.queries.get(), work.seed);
        let workloads: Vec<_> = classes.iter().map(draw).collect::<Result<_>>()?;
        let file = work.query_file.as_deref().map(QueryFile::read).transpose()?;
        let from_file: Vec<_> =
            classes.iter().filter_map(|&class| file.as_ref()?.workload(corpus, class)?.ok()).collect();
        if from_file.is_empty() {
            ensure!(
                !self.scenarios.contains(&Scenario::QueryFile),
                "the scenario query-file needs a --query-file with lines of these classes"
            );
            eprintln!("no queries from a --query-file, so that scenario is left out");
        }
        let wide = Wide {
            corpus,
            workloads: &workloads,
            from_file: &from_file,
            scenarios: if self.scenarios.is_empty() { Scenario::value_variants() } else { &self.scenarios },
            seed: work.seed,
            duration: self.duration,
            work_dir: &work.work_dir,
        };

        let (mut figures, mut failures) = ([Figures::new(), Figures::new()], Vec::new());
        for ((kind, program), own) in servers.iter().zip(&mut figures) {
            failures
                .extend(wide.measure(*kind, program, own).err().map(|error| format!("{kind}: {error:#}")));
        }
        failures.extend(disagreements(&figures));
        for &class in classes {
            let counts = |scenario| figures[0].get(&(scenario, class)).map(|measured| &measured.counts);
            if counts(Scenario::Tenfold)
                .zip(counts(Scenario::Limited))
                .is_some_and(|(free, limited)| free != limited)
            {
                failures.push(format!("Shrike counts {class} differently under the memory limit"));
            }
        }
        let Machine { cpu, cores, .. } = Machine::detect();
        let documents = whole(corpus.documents.len() as u64);
        println!(
            "{documents} documents, seed {}. {cpu}, {cores} cores.\n\n{}",
            work.seed,
            table(classes, &figures)
        );
        ensure!(failures.is_empty(), "the run failed:\n{}", failures.join("\n"));
        Ok(())
    }
}

/// Every engine has its own idea of which typos and completions match, so instant is left out.
fn disagreements([own, peer]: &[Figures; 2]) -> impl Iterator<Item = String> {
    own.iter().filter_map(|(key @ &(scenario, class), own)| {
        let sides = (("Shrike", &*own.counts), ("OpenSearch", &*peer.get(key)?.counts));
        let failure =
            Agreement::new(class, &own.sample, sides.0, sides.1, class != Class::Instant).failure()?;
        Some(format!("{scenario:?}: {failure}"))
    })
}

fn table(classes: &[Class], [own, peer]: &[Figures; 2]) -> Table {
    let headings = classes.iter().map(Class::to_string).chain(["Mean".to_owned()]);
    let mut rows = vec![["Queries/s (vs OpenSearch)".to_owned()].into_iter().chain(headings).collect()];
    for &scenario in
        Scenario::value_variants().iter().filter(|&&scenario| own.keys().any(|key| key.0 == scenario))
    {
        let mut row = Vec::from_iter(scenario.to_possible_value().map(|value| value.get_name().to_owned()));
        let mut logarithms = Vec::new();
        for &class in classes {
            let rate = |figures: &Figures| Some(figures.get(&(scenario, class))?.outcome.per_second);
            row.push(match (rate(own), rate(peer)) {
                (Some(own), Some(peer)) => {
                    logarithms.push((own / peer).ln());
                    format!("{} ({}x)", figure(own), figure(own / peer))
                }
                (own, _) => own.map_or_else(|| "-".into(), figure),
            });
        }
        let mean = (logarithms.iter().sum::<f64>() / logarithms.len() as f64).exp();
        row.push(if logarithms.is_empty() { "-".into() } else { format!("{}x", figure(mean)) });
        rows.push(row);
    }
    Table(rows)
}
