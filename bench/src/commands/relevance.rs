//! `shrike-bench relevance`.

use std::path::PathBuf;

use anyhow::{Context, Result};

use super::WORK_DIR;
use super::target::Target;
use crate::http::Client;
use crate::relevance::{Ranking, Set};
use crate::report::table::{Table, whole};

const EXAMPLES: &str = "\
Examples:
  Every set in a folder:
    shrike-bench relevance sets
  Plain BM25, with title and body as one field:
    shrike-bench relevance sets --query-by text --query-by-weights 1 --proximity-weight 0
  On a server that is already running:
    shrike-bench relevance sets/cranfield --url http://127.0.0.1:8108 --api-key KEY";

/// Score Shrike's BM25 ranking against relevance judgements, as nDCG@10
///
/// A set is a folder of three files, any of which but the last may be gzipped. Ids are strings.
///   docs.jsonl     id, title and body
///   queries.jsonl  id and text
///   qrels.tsv      a query's id, a document's id and a grade; higher is better, unlisted is 0
///
/// Each set is imported with stemming into a collection that is dropped afterwards, and searched
/// with ranking=bm25&match=any. A hit gains its grade divided by log2(rank + 1). Queries without
/// a relevant document are left out.
#[derive(Debug, clap::Args)]
#[command(verbatim_doc_comment, after_long_help = EXAMPLES)]
pub struct Relevance {
    /// A set, or a folder of sets
    dir: PathBuf,
    #[command(flatten)]
    target: Target,
    /// Holds the started server's scratch data
    #[arg(long, value_name = "DIR", default_value = WORK_DIR)]
    work_dir: PathBuf,
    #[command(flatten)]
    ranking: Ranking,
}

impl Relevance {
    /// Runs the command.
    pub fn execute(self) -> Result<()> {
        let sets = Set::read_all(&self.dir)?;
        self.target.with_client(&self.work_dir, |client| self.report(client, &sets))
    }

    fn report(&self, client: &Client, sets: &[Set]) -> Result<()> {
        let mut rows = vec![["Set", "Documents", "Queries", "nDCG@10"].map(String::from).into()];
        let mut sum = 0.0;
        for set in sets {
            let ndcg = self.ranking.measure(client, set).with_context(|| set.name.clone())?;
            let [documents, queries] =
                [set.articles.len(), set.topics.len()].map(|count| whole(count as u64));
            rows.push(vec![set.name.clone(), documents, queries, format!("{ndcg:.4}")]);
            sum += ndcg;
        }
        rows.push(vec![
            "Mean".into(),
            String::new(),
            String::new(),
            format!("{:.4}", sum / sets.len() as f64),
        ]);
        print!("{}", Table(rows));
        Ok(())
    }
}
