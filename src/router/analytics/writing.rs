//! Writes counts to the collections that rules name, as ordinary atomic increments.

use std::cmp::Reverse;

use foldhash::HashMap;
use serde_json::{Value, json};

use super::Query;
use super::ledger::Unwritten;
use super::rule::AnalyticsRule;
use crate::query::SearchRequest;
use crate::router::catalog::Collection;
use crate::router::error::RouterError;
use crate::router::{Action, Router, WriteError};
use crate::runtime::Deadline;
use crate::runtime::pace;
use crate::schema::DocumentReader;
use crate::search::SnippetOptions;

const LINES_PER_BATCH: usize = 1000;
/// The counts of this many times a rule's limit are remembered, of queries that are not in its
/// destination. Otherwise a new query could never add up to more than the least one there.
const RUNNERS_UP: usize = 4;
const MIN_RUNNERS_UP: usize = 1000;
/// The most queries that one flush looks up to complete.
const MAX_EXPANSIONS: usize = 10_000;

type Counts = HashMap<Query, u64>;
/// For each rule, the counts of queries that did not make its destination.
pub(super) type RunnersUp = HashMap<String, Counts>;

impl Query {
    fn id(&self) -> String {
        let texts = [&*self.q, &self.filter_by, &self.analytics_tag].join("\0");
        format!("{:032x}", xxhash_rust::xxh3::xxh3_128(texts.as_bytes()))
    }
}

/// Keeps the `most` greatest, and returns the rest.
fn keep_greatest(counts: &mut Counts, most: usize) -> Vec<(Query, u64)> {
    if counts.len() <= most {
        return Vec::new();
    }
    let mut all: Vec<_> = counts.drain().collect();
    all.select_nth_unstable_by_key(most, |(_, count)| Reverse(*count));
    counts.extend(all.drain(..most));
    all
}

impl Router {
    /// Counts that cannot be written are logged, and added to `lost`.
    pub(super) async fn write_counts(
        &self,
        unwritten: Unwritten,
        runners_up: &mut RunnersUp,
        lost: &mut u64,
    ) {
        let rules = self.registry().analytics_rules.clone();
        runners_up.retain(|name, _| rules.contains_key(name.as_str()));
        let warn = |rule: &str, written: Result<(), RouterError>| {
            written
                .unwrap_or_else(|error| tracing::warn!(rule, %error, "analytics counts could not be written"))
        };
        for (name, counts) in unwritten.queries {
            let Some(rule) = rules.get(name.as_str()) else { continue };
            warn(
                &rule.name,
                self.write_queries(rule, counts, runners_up.entry(name).or_default(), lost).await,
            );
        }
        for (name, counts) in unwritten.documents {
            let Some(rule) = rules.get(name.as_str()) else { continue };
            warn(&name, self.write_counters(rule, counts, lost).await);
        }
    }

    async fn write_counters(
        &self,
        rule: &AnalyticsRule,
        counts: HashMap<Box<str>, u64>,
        lost: &mut u64,
    ) -> Result<(), RouterError> {
        let destination =
            self.collection(rule.destination()).inspect_err(|_| *lost += counts.values().sum::<u64>())?;
        let field = rule.params.counter_field.as_deref().unwrap_or_default();
        let weight = i64::from(rule.params.weight.unwrap_or(1));
        let line = |(id, count): (_, u64)| {
            (json!({"id": id, "$operations": {"increment": {field: weight * count as i64}}}), count)
        };
        self.write_lines(&destination, Action::Update, counts.into_iter().map(line), lost).await
    }

    async fn write_queries(
        &self,
        rule: &AnalyticsRule,
        mut counts: Counts,
        runners_up: &mut Counts,
        lost: &mut u64,
    ) -> Result<(), RouterError> {
        let total: u64 = counts.values().sum();
        let destination = self.collection(rule.destination()).inspect_err(|_| *lost += total)?;
        if rule.params.expand_query == Some(true) {
            counts = self.completed(rule, counts).await.inspect_err(|_| *lost += total)?;
        }
        let (mut waiting, limit) = (std::mem::take(runners_up), rule.limit());
        let choose = move |_: &mut _| {
            counts.iter_mut().for_each(|(query, count)| *count += waiting.remove(query).unwrap_or(0));
            waiting.extend(keep_greatest(&mut counts, 2 * limit));
            keep_greatest(&mut waiting, (RUNNERS_UP * limit).max(MIN_RUNNERS_UP));
            (counts, waiting)
        };
        (counts, *runners_up) = self.compute(true, choose).await;
        let line = |(query, count): (Query, u64)| {
            let mut line = json!(query);
            (line["id"], line["$operations"]) = (query.id().into(), json!({"increment": {"count": count}}));
            (line, count)
        };
        self.write_lines(&destination, Action::Emplace, counts.into_iter().map(line), lost).await?;
        self.trim(&*self.collection(rule.destination())?, limit, runners_up).await
    }

    /// Deletes the counted queries past the `limit` commonest. Documents of any other origin stay.
    async fn trim(
        &self,
        destination: &Collection,
        limit: usize,
        runners_up: &mut Counts,
    ) -> Result<(), RouterError> {
        let request = SearchRequest {
            sort_by: "count:desc",
            offset: limit as u64,
            limit: 2 * limit,
            ..Default::default()
        };
        let (results, mut batch) = (
            self.search(destination, &request, &SnippetOptions::default(), &Deadline::NONE).await?,
            self.batch(destination, None),
        );
        for hit in results.hits() {
            let document: Value = serde_json::from_slice(&hit.json()).unwrap_or_default();
            let query = serde_json::from_slice::<Query>(&hit.json())
                .ok()
                .filter(|query| document["id"] == query.id());
            if let Some(query) = query {
                batch.delete(&query.id());
                *runners_up.entry(query).or_default() +=
                    document["count"].as_f64().unwrap_or_default() as u64;
            }
            pace().await;
        }
        Ok(batch.submit().await.wait().await.try_for_each(|outcome| outcome.map(drop))?)
    }

    /// Each line comes with the number of events that it stands for.
    async fn write_lines(
        &self,
        collection: &Collection,
        action: Action,
        mut lines: impl ExactSizeIterator<Item = (Value, u64)>,
        lost: &mut u64,
    ) -> Result<(), RouterError> {
        let mut failure = None;
        while lines.len() > 0 {
            let (mut batch, mut counts) = (self.batch(collection, None), Vec::new());
            for (line, count) in lines.by_ref().take(LINES_PER_BATCH) {
                counts.push(count);
                batch.add(action, line.to_string().into(), None).await;
                pace().await;
            }
            for (outcome, count) in batch.submit().await.wait().await.zip(counts) {
                // An event may name a document that has been deleted since.
                if let Some(error) = outcome.err().filter(|error| !matches!(**error, WriteError::NotFound(_)))
                {
                    *lost += count;
                    failure.get_or_insert(error);
                }
            }
        }
        failure.map_or(Ok(()), |error| Err(error.into()))
    }

    /// The same counts, with each unfinished last word completed.
    async fn completed(&self, rule: &AnalyticsRule, counts: Counts) -> Result<Counts, RouterError> {
        let (collection, mut completed) = (self.collection(&rule.collection)?, Counts::default());
        for (at, (mut query, count)) in counts.into_iter().enumerate() {
            if at < MAX_EXPANSIONS {
                query.q = self.finish_query(&collection, &query.q).await?.unwrap_or(query.q);
            }
            *completed.entry(query).or_default() += count;
            pace().await;
        }
        Ok(completed)
    }

    /// `q` with its last word as the best hit has it, if that is longer.
    async fn finish_query(&self, collection: &Collection, q: &str) -> Result<Option<Box<str>>, RouterError> {
        let request = SearchRequest { q, limit: 1, ..Default::default() };
        let Ok(results) =
            self.search(collection, &request, &SnippetOptions::default(), &Deadline::NONE).await
        else {
            return Ok(None);
        };
        let Some((text, hit)) = results.search.text.as_ref().zip(results.hits().next()) else {
            return Ok(None);
        };
        let (head, last) = q.split_at(q.rfind(' ').map_or(0, |space| space + 1));
        let (mut reader, mut tokenizer, mut completions) =
            (DocumentReader::default(), self.tokenizer.borrow_mut(), Vec::new());
        for field in text.fields.iter().map(|(field, _)| results.schema.field(*field)) {
            reader.any_string(&hit.json(), field, |value| {
                tokenizer.tokenize(&field.word_rules, value, |token| {
                    let word = token.accented.unwrap_or(token.written());
                    completions.extend(word.starts_with(last).then(|| word.to_owned()));
                });
                false
            });
        }
        Ok(completions.into_iter().min_by_key(String::len).map(|word| format!("{head}{word}").into()))
    }
}
