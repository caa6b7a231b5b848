//! The commands, and the flags that they share.

mod corpus;
mod load;
mod queries;
mod relevance;
mod run;
mod shards;
mod spelling;
mod target;
mod widen;

use std::num::{NonZeroU16, NonZeroUsize};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use ureq::http::Uri;

use crate::corpus::{Corpus, FieldNames, debian};
use crate::http::Endpoint;
use crate::query::{self, Class, HITS, Page, QueryFile, Workload};

pub use corpus::BuildCorpus;
pub use load::Load;
pub use queries::PrintQueries;
pub use relevance::Relevance;
pub use run::Run;
pub use shards::Shards;
pub use spelling::Spelling;
pub use widen::Widen;

const WORK_DIR: &str = "target/bench";
const CORPUS_FILE: &str = "corpus.jsonl";
const CLASSES: &str =
    "term,and,or,phrase,facet,browse,instant,autocomplete,geo,group,join,nested,infix,highlight";

/// The documents, and how queries are drawn from them.
#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Documents and queries")]
struct Work {
    /// A JSON Lines file of documents [default: the standard corpus, built on first use]
    #[arg(long, value_name = "FILE")]
    corpus: Option<PathBuf>,
    /// Use only the first N documents
    #[arg(long, value_name = "N")]
    documents: Option<NonZeroUsize>,
    /// Queries to draw for each class
    #[arg(long, value_name = "N", default_value = "20000")]
    queries: NonZeroUsize,
    /// Take term, and, or and phrase from a JSON Lines file of {"query": TEXT}
    ///
    /// A line's form decides its class: `a` is term, `+a +b` is and, `a b` is or, and `"a b"` is
    /// phrase. Lines of any other form are skipped. The other classes are still drawn.
    #[arg(long, value_name = "FILE")]
    query_file: Option<PathBuf>,
    /// Hits in each answer over HTTP, in the classes from term to instant; at most 250
    #[arg(long, value_name = "N", default_value_t = HITS as u8, value_parser = clap::value_parser!(u8).range(1..=250))]
    per_page: u8,
    /// Which page of those hits to ask for
    ///
    /// Meilisearch serves no hit past the 1,000th and OpenSearch none past the 10,000th, so they
    /// are not measured on such a page. A query with too few matches gets an empty page.
    #[arg(long, value_name = "N", default_value = "1")]
    page: NonZeroU16,
    /// Repeats an earlier run's queries [default: random, and printed]
    #[arg(long, value_name = "N", default_value_t = u64::from(fastrand::u32(..)), hide_default_value = true)]
    seed: u64,
    /// Holds the standard corpus, scratch data and results
    #[arg(long, value_name = "DIR", default_value = WORK_DIR)]
    work_dir: PathBuf,
    #[command(flatten)]
    fields: FieldNames,
}

impl Work {
    fn corpus_path(&self) -> PathBuf {
        self.corpus.clone().unwrap_or_else(|| self.work_dir.join(CORPUS_FILE))
    }

    fn page(&self) -> Page {
        Page { size: self.per_page.into(), number: self.page.get().into() }
    }

    /// Lines for a report, on how its queries differ from the usual ones.
    fn query_note(&self) -> String {
        let note =
            |path: &PathBuf| format!("Term, and, or and phrase are the lines of {}.\n", path.display());
        let mut lines = self.query_file.as_ref().map(note).unwrap_or_default();
        if self.page() != Page::default() {
            let Page { size, number } = self.page();
            lines += &format!("Over HTTP, term to instant ask for page {number}, at {size} hits a page.\n");
        }
        lines
    }

    fn read_corpus(&self) -> Result<Corpus> {
        let path = self.corpus_path();
        if self.corpus.is_none() && !path.exists() {
            debian::build(&self.work_dir, &path, debian::STANDARD_SEED, false)?;
        }
        Corpus::read(&path, &self.fields, self.documents.map_or(usize::MAX, usize::from))
    }

    /// Draws each class that the corpus can serve, and says why it skips any other.
    fn draw(&self, corpus: &Corpus, classes: &[Class]) -> Result<Vec<Workload>> {
        eprintln!("{} documents; drawing queries with seed {}", corpus.documents.len(), self.seed);
        let file = self.query_file.as_deref().map(QueryFile::read).transpose()?;
        if let Some(file) = file.as_ref().filter(|file| file.skipped > 0) {
            eprintln!("skipping {} lines of the query file, whose form fits no class", file.skipped);
        }
        let mut workloads = Vec::new();
        for (index, &class) in classes.iter().enumerate() {
            if classes[..index].contains(&class) {
                continue;
            }
            let read = file.as_ref().and_then(|file| file.workload(corpus, class));
            match read.unwrap_or_else(|| query::draw(corpus, class, self.queries.get(), self.seed)) {
                Ok(workload) => workloads.push(workload),
                Err(reason) => eprintln!("skipping the {class} class: {reason}"),
            }
        }
        for workload in workloads.iter_mut().filter(|workload| !workload.class.is_feature()) {
            workload.queries.iter_mut().for_each(|query| query.page = self.page());
        }
        ensure!(!workloads.is_empty(), "the corpus can serve none of the chosen classes");
        Ok(workloads)
    }
}

/// Parses a number of seconds, up to a day.
fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().filter(|seconds| (0.0..=86_400.0).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("expected seconds from 0 to 86400, such as 2.5")
}

fn positive_seconds(text: &str) -> Result<Duration, &'static str> {
    Some(seconds(text)?)
        .filter(|duration| !duration.is_zero())
        .ok_or("a measurement needs more than 0 seconds")
}

/// Splits a URL into its server and, if it has one, its path and query.
fn split_url(url: &str) -> Result<(Endpoint, Option<String>)> {
    let uri = url.parse::<Uri>().ok().filter(|uri| matches!(uri.scheme_str(), Some("http" | "https")));
    let expected = || format!("expected a URL like http://127.0.0.1:8108, not {url:?}");
    let uri = uri.with_context(expected)?;
    let authority = uri.authority().with_context(expected)?;
    let tls = (uri.scheme_str() == Some("https")).then(crate::tls::config);
    let default_port = if tls.is_some() { 443 } else { 80 };
    // Taking a mistyped port for the default would send the load to some other server.
    let port = if authority.as_str() == authority.host() { Some(default_port) } else { authority.port_u16() };
    let target = uri.path_and_query().map(ToString::to_string).filter(|target| target != "/");
    let authority = format!("{}:{}", authority.host(), port.with_context(expected)?);
    Ok((Endpoint { tls, ..Endpoint::plain(authority) }, target))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_is_split_or_refused() {
        let split =
            |url| split_url(url).map(|(server, target)| (server.authority, server.tls.is_some(), target));
        assert_eq!(split("http://localhost/").unwrap(), ("localhost:80".into(), false, None));
        assert_eq!(split("https://localhost").unwrap(), ("localhost:443".into(), true, None));
        assert_eq!(
            split("http://[::1]:81/a?b=c").unwrap(),
            ("[::1]:81".into(), false, Some("/a?b=c".into()))
        );
        for url in ["ftp://localhost", "localhost:8108", "http://localhost:81080", "http://"] {
            assert!(split_url(url).is_err(), "{url}");
        }
    }
}
