//! Measures how well Shrike's BM25 ranks, against people's judgements.

mod set;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::corpus::Document;
use crate::engine::{self, Kind};
use crate::http::{Client, Request, part};
use crate::query::HITS;
use crate::words;
pub use set::Set;

/// Lucene's English list, which published BM25 baselines leave out too.
const STOP_WORDS: [&str; 33] = [
    "a", "an", "and", "are", "as", "at", "be", "but", "by", "for", "if", "in", "into", "is", "it", "no",
    "not", "of", "on", "or", "such", "that", "the", "their", "then", "there", "these", "they", "this", "to",
    "was", "will", "with",
];

/// How the queries are put.
#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Ranking")]
pub struct Ranking {
    /// The fields to search: any of title, body and text, which is those two as one
    #[arg(long, value_name = "NAMES", default_value = "title,body")]
    query_by: String,
    /// A whole number for each field. Matches in a short title already score more, hence its lower weight
    #[arg(long, value_name = "WEIGHTS", default_value = "1,2")]
    query_by_weights: String,
    /// What neighbouring words of the query add when a document has them close together
    #[arg(long, value_name = "SHARE", default_value = "0.2")]
    proximity_weight: f64,
    /// Send "the", "of" and the 31 other English stop words too
    #[arg(long)]
    keep_stop_words: bool,
}

impl Ranking {
    /// The mean nDCG@10 of the set's queries. Uses a collection of its own, and then drops it.
    pub fn measure(&self, client: &Client, set: &Set) -> Result<f64> {
        let collection = format!("relevance_{:08x}", fastrand::u32(..));
        let fields =
            ["title", "body", "text"].map(|name| json!({"name": name, "type": "string", "stem": true}));
        let definition =
            json!({"name": collection, "fields": fields, "token_separators": engine::shrike_separators()});
        client.text(&Request::json("POST", "/collections", &definition))?;
        let mean = import(client, &collection, set).and_then(|()| {
            let scores = set.topics.iter().map(|topic| {
                let ranking = self.search(client, &collection, &topic.text);
                Ok(topic.ndcg(&ranking.with_context(|| format!("query {}", topic.id))?))
            });
            Ok(scores.sum::<Result<f64>>()? / set.topics.len() as f64)
        });
        let dropped = client.text(&Request::new("DELETE", format!("/collections/{collection}")));
        mean.and_then(|mean| dropped.map(|_| mean))
    }

    /// The ids of the best documents.
    fn search(&self, client: &Client, collection: &str, text: &str) -> Result<Vec<String>> {
        let q = self.plain_words(text);
        // An empty `q` would match everything.
        if q.is_empty() {
            return Ok(Vec::new());
        }
        let parameters = form_urlencoded::Serializer::new(String::new())
            .extend_pairs([("ranking", "bm25"), ("match", "any"), ("highlight_fields", "none")])
            .extend_pairs([("include_fields", "id"), ("per_page", &HITS.to_string()), ("q", &q)])
            .extend_pairs([("query_by", &self.query_by), ("query_by_weights", &self.query_by_weights)])
            .append_pair("proximity_weight", &self.proximity_weight.to_string())
            .finish();
        let target = format!("/collections/{collection}/documents/search?{parameters}");
        client.get::<Vec<Value>>(&target, "/hits")?.iter().map(|hit| part(hit, "/document/id")).collect()
    }

    /// The words of `text` without its punctuation, some of which would act as operators.
    fn plain_words(&self, text: &str) -> String {
        let mut words = words::folded(text);
        words.retain(|word| self.keep_stop_words || !STOP_WORDS.contains(&word.as_str()));
        words.join(" ")
    }
}

fn import(client: &Client, collection: &str, set: &Set) -> Result<()> {
    let document = |set::Article { id, title, body }: &set::Article| Document {
        json: json!({"id": id, "title": title, "body": body, "text": format!("{title} {body}")}).to_string(),
        ..Document::default()
    };
    let documents: Vec<_> = set.articles.iter().map(document).collect();
    engine::fill(&*Kind::Shrike.engine(collection), client, &documents, 1).map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_query_loses_its_operators_and_stop_words() {
        let words = |keep_stop_words| {
            let (query_by, query_by_weights) = Default::default();
            Ranking { query_by, query_by_weights, proximity_weight: 0.0, keep_stop_words }
                .plain_words(r#"-The "lift" of a wing -tip *"#)
        };
        assert_eq!([words(false), words(true)], ["lift wing tip", "the lift of a wing tip"]);
    }
}
