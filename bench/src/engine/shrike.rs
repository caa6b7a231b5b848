//! Shrike, with its default settings but for where words end.

use std::path::Path;
use std::process::Command;

use anyhow::Result;
use serde_json::Value;

use super::typesense::{self, Typesense};
use super::{Answer, Engine, Launch, length, wait_until};
use crate::corpus::{Corpus, Document};
use crate::http::{Client, Request};
use crate::query::{Matching, Query};

/// Punctuation beyond ASCII that is common in English. Typesense takes only ASCII separators.
const TYPOGRAPHY: &str = "‘’‚“”„«»‹›‐‑‒–—―−…·•→";

/// The `token_separators` with which Shrike cuts words as OpenSearch and Tantivy do here. Across
/// other punctuation it also indexes the words joined, which is more work and finds more.
pub fn separators() -> Vec<char> {
    typesense::separators().chain(TYPOGRAPHY.chars()).collect()
}

/// A request to the route `autocomplete` or `spellcheck`.
pub fn suggestions(collection: &str, route: &str, q: &str, fields: &[String]) -> Request {
    let mut parameters = form_urlencoded::Serializer::new(String::new());
    parameters.append_pair("q", q).append_pair("query_by", &fields.join(","));
    Request::new("GET", format!("/collections/{collection}/{route}?{}", parameters.finish()))
}

/// Speaks Typesense's API, and adds BM25 and `or` to its searches.
pub struct Shrike(pub Typesense);

impl Engine for Shrike {
    fn command(&self, launch: &Launch) -> Result<Command> {
        let mut command = Command::new(launch.program);
        command.args(["serve", "--data-dir"]).arg(launch.data);
        command.args(["--api-key", launch.api_key, "--listen", &format!("127.0.0.1:{}", launch.port)]);
        Ok(command)
    }

    fn authorization(&self, api_key: &str) -> Option<(String, String)> {
        self.0.authorization(api_key)
    }

    fn version(&self, client: &Client) -> Result<String> {
        client.get("/stats", "/version")
    }

    fn create(&self, client: &Client, corpus: &Corpus) -> Result<()> {
        self.0.create_with(client, corpus, &separators())
    }

    /// It replaces a document of the same id, as OpenSearch's does.
    fn batch(&self, _first: usize, documents: &[Document]) -> Request {
        self.0.import_with("upsert", documents)
    }

    fn write(&self, position: usize, document: &Document) -> Request {
        self.0.write(position, document)
    }

    fn check_batch(&self, reply: &str) -> Result<()> {
        self.0.check_batch(reply)
    }

    fn settle(&self, client: &Client, _home: Option<&Path>) -> Result<()> {
        wait_until("merges to end", || client.get("/stats", "/settled"))
    }

    fn document_count(&self, client: &Client) -> Result<u64> {
        self.0.document_count(client)
    }

    fn search(&self, query: &Query) -> Option<Request> {
        if let Some(text) = query.text.as_ref().filter(|_| query.completes) {
            return Some(suggestions(
                &self.0.collection,
                "autocomplete",
                &text.words.join(" "),
                &text.fields,
            ));
        }
        let exact: &[_] = match query.text.as_ref().map(|text| text.matching) {
            // BM25 has no frequency for a part of a word, so this is ranked as Typesense ranks it.
            Some(Matching::Infix) => &typesense::NO_WIDENING,
            Some(Matching::Any) => &[("ranking", "bm25"), ("match", "any")],
            _ => &[("ranking", "bm25"), ("match", "all")],
        };
        Some(self.0.search_with(query, exact))
    }

    fn answer(&self, reply: &Value) -> Result<Answer> {
        if reply.get("suggestions").is_none() {
            return self.0.answer(reply);
        }
        let hits = length(reply, "/suggestions");
        Ok(Answer { found: hits as u64, hits, grouped_hits: 0, snippets: 0, facets: 0 })
    }
}
