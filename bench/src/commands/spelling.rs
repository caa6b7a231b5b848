//! `shrike-bench spelling`.

use std::collections::HashSet;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use super::Work;
use super::target::Target;
use crate::corpus::Corpus;
use crate::engine::{self, Kind};
use crate::http::{Client, part};
use crate::race::COLLECTION;
use crate::report::table::{Table, whole};
use crate::{host, words};

const EXAMPLES: &str = "\
Examples:
  Start Shrike, import the standard corpus, and score a list:
    shrike-bench spelling misspellings.tsv
  On a server that `shrike-bench load --import` has filled:
    shrike-bench spelling misspellings.tsv --url http://127.0.0.1:8108 --api-key KEY";

/// Score Shrike's spellcheck against a list of misspellings
///
/// Each line of the list is a wrong word, a tab and the right word. A line counts if the corpus's
/// title or text has the right word, and neither has the wrong one. Odd and even lines are also
/// scored apart, so that one half can be kept out of any tuning.
///
/// The corpus is imported as the collection `bench`, unless the server has that already.
#[derive(Debug, clap::Args)]
#[command(verbatim_doc_comment, after_long_help = EXAMPLES)]
pub struct Spelling {
    /// The list
    file: PathBuf,
    /// Print each line whose right word did not come first, with what did
    #[arg(long)]
    misses: bool,
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    work: Work,
}

impl Spelling {
    /// Runs the command.
    pub fn execute(self) -> Result<()> {
        let list = std::fs::read_to_string(&self.file)
            .with_context(|| format!("cannot read {}", self.file.display()))?;
        let corpus = self.work.read_corpus()?;
        let fields: Vec<_> = corpus.schema.searchable().map(|field| field.name.clone()).collect();
        let known = vocabulary(&corpus, &fields)?;
        let mut cases = Vec::new();
        for (number, line) in (1..).zip(list.lines()) {
            let (wrong, right) =
                line.split_once('\t').with_context(|| format!("line {number} has no tab"))?;
            cases.extend((known.contains(right) && !known.contains(wrong)).then_some((number, wrong, right)));
        }
        ensure!(
            !cases.is_empty(),
            "no line has a right word that is in the corpus and a wrong one that is not"
        );
        self.target.with_client(&self.work.work_dir, |client| {
            let engine = Kind::Shrike.engine(COLLECTION);
            if engine.document_count(client).is_err() {
                engine::import(&*engine, client, &corpus, host::cores())?;
            }
            self.report(client, &fields, &cases)
        })
    }

    fn report(&self, client: &Client, fields: &[String], cases: &[(usize, &str, &str)]) -> Result<()> {
        let mut places = Vec::new();
        for &(number, wrong, right) in cases {
            let reply = client.json(&engine::suggestions(COLLECTION, "spellcheck", wrong, fields))?;
            let offered: Vec<serde_json::Value> = part(&reply, "/suggestions")?;
            let offered: Vec<_> =
                offered.iter().filter_map(|suggestion| suggestion["text"].as_str()).collect();
            let place = offered.iter().position(|&text| text == right);
            if self.misses && place != Some(0) {
                println!("{number}\t{wrong}\t{right}\t{}", offered.join(", "));
            }
            places.push((number, place));
        }
        let mut rows =
            vec![["Lines", "Counted", "Right word first", "Right word offered"].map(String::from).into()];
        for (name, remainders) in [("Odd", 1..2), ("Even", 0..1), ("All", 0..2)] {
            let own = places.iter().filter(|(number, _)| remainders.contains(&(number % 2)));
            let own: Vec<_> = own.map(|&(_, place)| place).collect();
            let share = |count: usize| format!("{:.1}%", 100.0 * count as f64 / own.len().max(1) as f64);
            let first = own.iter().filter(|&&place| place == Some(0)).count();
            rows.push(vec![
                name.into(),
                whole(own.len() as u64),
                share(first),
                share(own.iter().flatten().count()),
            ]);
        }
        print!("{}", Table(rows));
        Ok(())
    }
}

/// The folded words of `fields`, found without asking the server.
fn vocabulary(corpus: &Corpus, fields: &[String]) -> Result<HashSet<String>> {
    let (mut known, mut folded) = (HashSet::new(), String::new());
    for document in &corpus.documents {
        let document: serde_json::Value = serde_json::from_str(&document.json)?;
        let values = fields.iter().map(|field| &document[field]);
        let values =
            values.flat_map(|value| value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice));
        for word in values.filter_map(|value| value.as_str()).flat_map(words::split) {
            words::fold_into(word, &mut folded);
            if !known.contains(&folded) {
                known.insert(folded.clone());
            }
        }
    }
    Ok(known)
}
