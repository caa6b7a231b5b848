//! A test collection: documents, queries, and people's judgements of which answers which.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use flate2::read::MultiGzDecoder;
use serde::Deserialize;

use crate::query::HITS;

const JUDGEMENTS: &str = "qrels.tsv";

/// One line of `docs.jsonl`.
#[derive(Deserialize)]
pub struct Article {
    pub id: String,
    #[serde(default)]
    pub title: String,
    #[serde(default)]
    pub body: String,
}

/// One line of `queries.jsonl`, with its judgements.
#[derive(Deserialize)]
pub struct Topic {
    pub id: String,
    pub text: String,
    /// The grade of each relevant document, by its id.
    #[serde(skip)]
    grades: HashMap<String, u32>,
}

impl Topic {
    /// The normalised discounted cumulative gain of the first [`HITS`] ids of `ranking`.
    pub fn ndcg(&self, ranking: &[String]) -> f64 {
        let mut ideal: Vec<_> = self.grades.values().copied().collect();
        ideal.sort_unstable_by(|a, b| b.cmp(a));
        discounted(ranking.iter().map(|id| self.grades.get(id).copied().unwrap_or(0))) / discounted(ideal)
    }
}

fn discounted(grades: impl IntoIterator<Item = u32>) -> f64 {
    let gains = grades.into_iter().take(HITS).zip(1..);
    gains.fold(0.0, |sum, (grade, rank)| sum + f64::from(grade) / f64::from(rank + 1).log2())
}

/// One folder's files.
pub struct Set {
    pub name: String,
    pub articles: Vec<Article>,
    /// Those with a relevant document, without which nDCG is undefined. Never empty.
    pub topics: Vec<Topic>,
}

impl Set {
    /// Reads the set in `folder`, or else the one in each of its folders.
    pub fn read_all(folder: &Path) -> Result<Vec<Self>> {
        let list = || -> std::io::Result<Vec<PathBuf>> {
            if folder.join(JUDGEMENTS).exists() {
                return Ok(vec![folder.canonicalize()?]);
            }
            fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect()
        };
        let mut folders = list().with_context(|| format!("cannot read {}", folder.display()))?;
        folders.retain(|folder| folder.join(JUDGEMENTS).exists());
        folders.sort();
        ensure!(!folders.is_empty(), "neither {} nor any folder in it holds {JUDGEMENTS}", folder.display());
        folders.iter().map(|folder| Self::read(folder)).collect()
    }

    fn read(folder: &Path) -> Result<Self> {
        let articles = read_lines(&folder.join("docs.jsonl"), |line| Ok(serde_json::from_str(line)?))?;
        let mut topics: Vec<Topic> =
            read_lines(&folder.join("queries.jsonl"), |line| Ok(serde_json::from_str(line)?))?;
        let mut grades = HashMap::<_, HashMap<_, _>>::new();
        for (topic, article, grade) in read_lines(&folder.join(JUDGEMENTS), judgement)? {
            // Some sets mark what was judged irrelevant with 0 or less.
            if let Ok(grade @ 1..) = u32::try_from(grade) {
                grades.entry(topic).or_default().insert(article, grade);
            }
        }
        topics.retain_mut(|topic| grades.remove(&topic.id).map(|grades| topic.grades = grades).is_some());
        ensure!(!topics.is_empty(), "no query in {} has a relevant document", folder.display());
        Ok(Self { name: folder.file_name().unwrap_or_default().to_string_lossy().into(), articles, topics })
    }
}

fn judgement(line: &str) -> Result<(String, String, i32)> {
    match line.split('\t').collect::<Vec<_>>()[..] {
        [topic, article, grade] if let Ok(grade) = grade.parse() => Ok((topic.into(), article.into(), grade)),
        _ => bail!("expected a query's id, a document's id and a whole grade, with tabs between"),
    }
}

/// Parses each line of the file at `path` or, failing that, of its gzipped twin.
fn read_lines<T>(path: &Path, parse: impl Fn(&str) -> Result<T>) -> Result<Vec<T>> {
    let input: Box<dyn Read> = match (File::open(path), File::open(path.with_added_extension("gz"))) {
        (Err(_), Ok(gzipped)) => Box::new(MultiGzDecoder::new(gzipped)),
        (plain, _) => Box::new(plain.with_context(|| format!("cannot read {}", path.display()))?),
    };
    let mut items = Vec::new();
    for (line, number) in BufReader::new(input).lines().zip(1usize..) {
        let place = || format!("{}, line {number}", path.display());
        let line = line.with_context(place)?;
        let line = line.trim_start_matches('\u{feff}').trim();
        if !line.is_empty() {
            items.push(parse(line).with_context(place)?);
        }
    }
    Ok(items)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(judgements: &str) -> Result<Vec<Set>> {
        let parent = tempfile::tempdir()?;
        let folder = parent.path().join("birds");
        fs::create_dir(&folder)?;
        fs::write(folder.join("docs.jsonl"), r#"{"id":"a","body":"shrike"}"#)?;
        fs::write(
            folder.join("queries.jsonl"),
            "{\"id\":\"1\",\"text\":\"x\"}\n{\"id\":\"2\",\"text\":\"y\"}",
        )?;
        fs::write(folder.join(JUDGEMENTS), judgements)?;
        Set::read_all(parent.path())
    }

    #[test]
    fn ndcg_discounts_grades_by_rank_and_stops_at_ten() {
        let set = read("1\ta\t3\r\n1\tb\t1\n1\tc\t-1\n2\ta\t0\n").unwrap().remove(0);
        assert_eq!((set.name.as_str(), set.topics.len()), ("birds", 1));
        let ndcg = |ids: &str| set.topics[0].ndcg(&ids.chars().map(String::from).collect::<Vec<_>>());
        assert_eq!(ndcg("abc"), 1.0);
        assert!((ndcg("bca") - (1.0 + 3.0 / 2.0) / (3.0 + 1.0 / 3f64.log2())).abs() < 1e-12);
        assert_eq!([ndcg(""), ndcg("0123456789a")], [0.0; 2]);
    }

    #[test]
    fn a_bad_judgement_is_reported_with_its_line() {
        let error = format!("{:#}", read("1\ta\t1\n1 b 1").err().unwrap());
        assert!(error.contains("qrels.tsv, line 2: expected"), "{error}");
    }
}
