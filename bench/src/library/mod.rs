//! Search indexes compared in process, on one thread, with no HTTP and no stored documents.

mod shrike;
mod tantivy;

use std::collections::BTreeMap;
use std::hint::black_box;
use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use serde::Serialize;

use crate::corpus::Corpus;
use crate::host::Scratch;
use crate::query::{Class, HITS, Text, Workload};

/// The classes that are nothing but exact text.
pub const CLASSES: [Class; 4] = [Class::Term, Class::And, Class::Or, Class::Phrase];
/// The fastest pass is reported: noise only ever adds time.
const PASSES: usize = 3;

/// An index that runs inside the bench.
pub trait Library: Sized {
    /// The column heading. Ratios are taken against the library named `Shrike`.
    const NAME: &'static str;

    /// A parsed query.
    type Query;

    /// The release that is linked in.
    fn version() -> String;

    /// Indexes each document's `text`, with positions, as one segment. `folder` is empty.
    fn build(corpus: &Corpus, folder: &Path) -> Result<Self>;

    /// Parses `text`, off the clock. Looking its words up belongs to the search.
    fn prepare(&self, text: &Text) -> Result<Self::Query>;

    /// Ranks by BM25, and returns how many of the best ten there are.
    fn top10(&mut self, query: &Self::Query) -> Result<usize>;

    /// Like [`Self::top10`], and also returns the exact number of matches.
    fn top10_and_count(&mut self, query: &Self::Query) -> Result<(usize, u64)>;
}

/// What one library measured.
#[derive(Debug, Serialize)]
pub struct LibraryResult {
    pub name: &'static str,
    pub version: String,
    pub build_seconds: f64,
    pub classes: BTreeMap<Class, Timing>,
}

/// One library's mean times for one class.
#[derive(Debug, Serialize)]
pub struct Timing {
    pub top10_micros: f64,
    pub top10_and_count_micros: f64,
    /// The number of matches of each query.
    #[serde(skip)]
    pub counts: Vec<u64>,
}

/// Measures every library, one after the other, on the first `limit` queries of each text class.
pub fn measure_all(
    corpus: &Corpus,
    workloads: &[Workload],
    limit: usize,
    scratch: &Scratch,
) -> Result<Vec<LibraryResult>> {
    let mut texts = Texts::new();
    for workload in workloads.iter().filter(|workload| CLASSES.contains(&workload.class)) {
        let queries = workload.queries.iter().take(limit);
        texts.insert(workload.class, queries.filter_map(|query| query.text.as_ref()).collect());
    }
    if texts.is_empty() {
        return Ok(Vec::new());
    }
    let libraries = [measure::<shrike::Shrike>, measure::<tantivy::Tantivy>];
    libraries.iter().map(|measure| measure(corpus, &texts, scratch)).collect()
}

type Texts<'a> = BTreeMap<Class, Vec<&'a Text>>;

fn measure<L: Library>(corpus: &Corpus, texts: &Texts, scratch: &Scratch) -> Result<LibraryResult> {
    eprintln!("{} in process: indexing", L::NAME);
    let folder = scratch.folder(&format!("{}-library", L::NAME.to_lowercase()))?;
    let start = Instant::now();
    let mut library =
        L::build(corpus, &folder).with_context(|| format!("{} cannot index the corpus", L::NAME))?;
    let build_seconds = start.elapsed().as_secs_f64();

    let mut classes = BTreeMap::new();
    for (&class, texts) in texts {
        let timing =
            time_class(&mut library, texts).with_context(|| format!("{} in process, {class}", L::NAME))?;
        let (top10, with_count) = (timing.top10_micros, timing.top10_and_count_micros);
        eprintln!("{} in process: {class}: {top10:.1} µs, {with_count:.1} µs with the count", L::NAME);
        classes.insert(class, timing);
    }
    Ok(LibraryResult { name: L::NAME, version: L::version(), build_seconds, classes })
}

fn time_class<L: Library>(library: &mut L, texts: &[&Text]) -> Result<Timing> {
    let queries = texts.iter().map(|text| library.prepare(text)).collect::<Result<Vec<_>>>()?;
    let (top10_micros, hits) = fastest_pass(&queries, |query| library.top10(query))?;
    let (top10_and_count_micros, counted) = fastest_pass(&queries, |query| library.top10_and_count(query))?;
    for ((text, hits), &(counted_hits, count)) in texts.iter().zip(hits).zip(&counted) {
        ensure!(
            hits as u64 == count.min(HITS as u64) && hits == counted_hits,
            "{:?} has {count} matches, but gave {hits} hits, and {counted_hits} with the count",
            text.words
        );
    }
    Ok(Timing {
        top10_micros,
        top10_and_count_micros,
        counts: counted.iter().map(|&(_, count)| count).collect(),
    })
}

/// The mean microseconds per query, and the answers.
fn fastest_pass<Q, A>(queries: &[Q], mut search: impl FnMut(&Q) -> Result<A>) -> Result<(f64, Vec<A>)> {
    let mut answers = Vec::with_capacity(queries.len());
    let mut seconds = f64::INFINITY;
    for _ in 0..PASSES {
        answers.clear();
        let start = Instant::now();
        for query in queries {
            answers.push(black_box(search(query)?));
        }
        seconds = seconds.min(start.elapsed().as_secs_f64());
    }
    Ok((seconds * 1e6 / queries.len() as f64, answers))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::query::{Matching, draw};
    use crate::words;

    #[test]
    fn every_library_counts_what_a_scan_of_the_documents_counts() {
        let vocabulary = ["Thorn", "café", "CAFE", "hedge_row", "of", "the", "shrike's", "prey"];
        let mut rng = fastrand::Rng::with_seed(1);
        let mut line = || {
            let body: Vec<_> = (0..rng.usize(0..8)).map(|_| *rng.choice(&vocabulary).unwrap()).collect();
            serde_json::json!({"body": body.join(" ")}).to_string()
        };
        let corpus = Corpus::of(&(0..300).map(|_| line()).collect::<Vec<_>>().join("\n")).unwrap();
        let documents: Vec<_> =
            corpus.documents.iter().map(|document| words::folded(&document.text)).collect();
        let scan = |text: &Text| {
            let matches = |words: &&Vec<String>| match text.matching {
                Matching::Any => text.words.iter().any(|word| words.contains(word)),
                Matching::Phrase => words.windows(text.words.len()).any(|run| run == text.words),
                _ => text.words.iter().all(|word| words.contains(word)),
            };
            documents.iter().filter(matches).count() as u64
        };

        let workloads = CLASSES.map(|class| draw(&corpus, class, 30, 1).unwrap());
        let folder = tempfile::tempdir().unwrap();
        let results =
            measure_all(&corpus, &workloads, 30, &Scratch::create(folder.path(), false).unwrap()).unwrap();
        assert!(!results.is_empty());
        for result in results {
            for Workload { class, queries, .. } in &workloads {
                let expected: Vec<_> =
                    queries.iter().map(|query| scan(query.text.as_ref().unwrap())).collect();
                assert_eq!(result.classes[class].counts, expected, "{} {class}", result.name);
            }
        }
    }
}
