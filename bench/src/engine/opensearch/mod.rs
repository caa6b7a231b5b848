//! OpenSearch: one shard, no replica, merged to one segment.

mod launch;

use std::fmt::Write;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::{Map, Value, json};

use super::{Answer, Engine, Launch, length};
use crate::corpus::{Corpus, Document, ValueType};
use crate::http::{Client, Request, excerpt, part};
use crate::query::{FACET_VALUES, Filter, HITS, Matching, Query, Text};

/// What ends a word. Java counts neither no-break nor zero-width spaces as white space.
const SEPARATORS: [&str; 8] =
    ["whitespace", "punctuation", "symbol", "\\u00A0", "\\u00AD", "\\u200B", "\\u202F", "\\uFEFF"];

/// Cuts words as Shrike does, so that their counts can be compared.
pub struct OpenSearch {
    pub index: String,
}

impl OpenSearch {
    fn post(&self, client: &Client, action: &str) -> Result<()> {
        let reply = client.json(&Request::new("POST", format!("/{}/{action}", self.index)))?;
        ensure!(reply["_shards"]["failed"] == 0, "{action} failed: {}", excerpt(&reply.to_string()));
        Ok(())
    }
}

fn text_clause(text: &Text) -> Value {
    let (words, field) = (text.words.join(" "), &text.fields[0]);
    match text.matching {
        Matching::All => json!({"match": {field: {"query": words, "operator": "and"}}}),
        Matching::Any => json!({"match": {field: words}}),
        Matching::Phrase => json!({"match_phrase": {field: words}}),
        // `AUTO:4,7` allows typos at the word lengths where Typesense does.
        Matching::Instant => json!({"multi_match": {
            "query": words, "fields": text.fields, "type": "bool_prefix", "operator": "and", "fuzziness": "AUTO:4,7",
        }}),
    }
}

fn filter_clause(filter: &Filter) -> Value {
    match filter {
        Filter::Equals { field, value } => json!({"term": {field: value}}),
        Filter::AtLeast { field, bound } => json!({"range": {field: {"gte": bound}}}),
        Filter::AtMost { field, bound } => json!({"range": {field: {"lte": bound}}}),
    }
}

impl Engine for OpenSearch {
    fn command(&self, launch: &Launch) -> Result<Command> {
        launch::command(launch)
    }

    fn authorization(&self, _api_key: &str) -> Option<(String, String)> {
        None
    }

    fn health(&self, client: &Client) -> Result<()> {
        client.text(&Request::new("GET", "/_cluster/health?wait_for_status=yellow")).map(drop)
    }

    fn version(&self, client: &Client) -> Result<String> {
        client.get("/", "/version/number")
    }

    /// The JIT compiler needs this long when it shares few cores with the load.
    fn warm_up(&self) -> Duration {
        Duration::from_secs(24)
    }

    fn create(&self, client: &Client, corpus: &Corpus) -> Result<()> {
        let schema = &corpus.schema;
        let mut properties = Map::new();
        for field in schema.searchable() {
            properties.insert(field.name.clone(), json!({"type": "text", "analyzer": "words"}));
        }
        for field in schema.facets.iter().chain(&schema.number) {
            let mapping = match field.value_type {
                ValueType::String | ValueType::StringArray => {
                    json!({"type": "keyword", "eager_global_ordinals": true})
                }
                ValueType::Int32 => json!({"type": "integer"}),
                ValueType::Int64 => json!({"type": "long"}),
                ValueType::Float => json!({"type": "float"}),
            };
            properties.insert(field.name.clone(), mapping);
        }
        let body = json!({
            "settings": {
                "number_of_shards": 1,
                "number_of_replicas": 0,
                "requests.cache.enable": false,
                // The makers' advice for bulk loads. Each batch is still synced before its reply.
                "refresh_interval": -1,
                "translog.flush_threshold_size": "1gb",
                "analysis": {
                    // `char_group` is much faster than a pattern that would do the same.
                    "tokenizer": {"words": {"type": "char_group", "tokenize_on_chars": SEPARATORS}},
                    "analyzer": {"words": {"tokenizer": "words", "filter": ["lowercase", "asciifolding"]}},
                },
            },
            "mappings": {"dynamic": false, "properties": properties},
        });
        client.text(&Request::json("PUT", format!("/{}", self.index), &body)).map(drop)
    }

    fn batch(&self, _first: usize, documents: &[Document]) -> Request {
        let mut body = String::new();
        for document in documents {
            let _ = writeln!(body, "{}\n{}", json!({"index": {"_id": document.id}}), document.json);
        }
        Request::lines(format!("/{}/_bulk?filter_path=errors,items.*.error", self.index), body)
    }

    fn check_batch(&self, reply: &str) -> Result<()> {
        let accepted = serde_json::from_str::<Value>(reply).is_ok_and(|reply| reply["errors"] == false);
        ensure!(accepted, "a document was refused: {}", excerpt(reply));
        Ok(())
    }

    fn finish_import(&self, client: &Client) -> Result<()> {
        self.post(client, "_refresh")
    }

    /// The refresh and flush release the old segments and the log, which would count as disk.
    fn settle(&self, client: &Client, _home: Option<&Path>) -> Result<()> {
        ["_forcemerge?max_num_segments=1", "_refresh", "_flush"]
            .iter()
            .try_for_each(|step| self.post(client, step))
    }

    fn document_count(&self, client: &Client) -> Result<u64> {
        client.get(&format!("/{}/_count", self.index), "/count")
    }

    fn search(&self, query: &Query) -> Option<Request> {
        let clause = match (&query.text, query.filters.as_slice()) {
            (Some(text), []) => text_clause(text),
            (text, filters) => json!({"bool": {
                "must": text.iter().map(text_clause).collect::<Value>(),
                "filter": filters.iter().map(filter_clause).collect::<Value>(),
            }}),
        };
        let mut body = json!({"size": HITS, "track_total_hits": true, "query": clause});
        if let Some(field) = &query.sort_descending {
            body["sort"] = json!([{field: "desc"}]);
        }
        for field in &query.facets {
            body["aggs"][field] = json!({"terms": {"field": field, "size": FACET_VALUES}});
        }
        for field in
            query.text.iter().filter(|text| text.matching == Matching::Instant).flat_map(|text| &text.fields)
        {
            body["highlight"]["fields"][field] = json!({});
        }
        Some(Request::json("POST", format!("/{}/_search", self.index), &body))
    }

    fn answer(&self, reply: &Value) -> Result<Answer> {
        let found = part(reply, "/hits/total/value")?;
        Ok(Answer { found, hits: length(reply, "/hits/hits"), facets: length(reply, "/aggregations") })
    }
}
